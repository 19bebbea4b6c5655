"""Where the kernels' shared library is."""

from __future__ import annotations

import sys
from pathlib import Path

_LIBRARY = "scatterfuncs/kernels/_operators" + (".dll" if sys.platform == "win32" else ".abi3.so")


def library_path() -> str:
    """The shared library to give to `SessionOptions.register_custom_ops_library`, from any language.

    Raises:
        FileNotFoundError: if the package was installed without a C++ compiler.

    Example:
        >>> import onnxruntime
        >>> options = onnxruntime.SessionOptions()
        >>> options.register_custom_ops_library(sf.kernels.library_path())
    """
    # In a clone, Python imports the sources, while the library is with the installed copy.
    for folder in [str(Path(__file__).parents[2]), *sys.path]:
        if (path := Path(folder, _LIBRARY)).is_file():
            return str(path.resolve())
    raise FileNotFoundError(
        "scatterfuncs was installed without its kernels, which need a C++17 compiler; install one, "
        "then install scatterfuncs again. Every exported model also runs without them."
    )
