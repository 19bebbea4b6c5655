"""A session in which the kernels run every scatter that they can."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InferenceSession, InvalidGraph

from scatterfuncs.graph.files import loadable, read_model
from scatterfuncs.graph.parsing import format_of
from scatterfuncs.repair.raising import lower_for_kernels
from scatterfuncs.runtime.kernel_library import library_path
from scatterfuncs.runtime.session import load

_FATAL_ONLY = 4


def session(
    model: onnx.ModelProto | str | os.PathLike[str], options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    """An onnxruntime session on the CPU with the kernels loaded.

    The kernels take our exports for any target, inlined or not, and the scatters that other exporters wrote, with
    the Gather and the Mul that make their updates. `report` lists them. The model itself is not changed.

    Args:
        model: A model or the path of one. One with external data is loaded from a temporary file beside its data,
            or from a copy if that folder cannot be written.
        options: They are copied, and onnxruntime copies no libraries of custom operators. If you register one of
            your own with them, register `library_path()` too; the options are then used as they are.

    Raises:
        FileNotFoundError: if the package was installed without a C++ compiler.

    Example:
        >>> model = sf.to_model(sf.segment_reduce.function(size=False), FLOAT["E"], INT64["E"])
        >>> feeds = {"values": np.float32([2, 6, 4]), "index": np.int64([0, 0, 2])}
        >>> sf.kernels.session(model).run(None, feeds)[0].tolist()
        [8.0, 0.0, 4.0]
    """
    if options is None:
        options = onnxruntime.SessionOptions()
    elif not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"options must be onnxruntime.SessionOptions or None; got {type(options).__name__}")
    library, read = library_path(), read_model(model, read_only=True)
    source: contextlib.AbstractContextManager[bytes | str]
    if lower_for_kernels(read) or isinstance(model, onnx.ModelProto) or format_of(Path(model)) != "protobuf":
        source = loadable(read)
    else:
        source = contextlib.nullcontext(os.fspath(model))
    with source as loaded:
        return load(loaded, _with_kernels(options, library))


def _with_kernels(options: onnxruntime.SessionOptions, library: str) -> onnxruntime.SessionOptions:
    """`options` if they have the kernels, and otherwise a copy that does.

    Only a session can copy options. It copies everything but the libraries of custom operators.
    """
    profiles, severity = options.enable_profiling, options.log_severity_level
    options.enable_profiling, options.log_severity_level = False, _FATAL_ONLY  # or the trials leave traces
    try:
        with contextlib.suppress(Fail, InvalidGraph):
            _unstarted_session(options, "scatterfuncs.sort_rows")
            return options
        copy = _unstarted_session(options, "Identity").session_options
    finally:
        options.enable_profiling, options.log_severity_level = profiles, severity
    copy.enable_profiling, copy.log_severity_level = profiles, severity
    copy.register_custom_ops_library(library)
    return copy


def _unstarted_session(options: onnxruntime.SessionOptions, operator: str) -> Any:
    """A session of one node that is loaded but not initialised, so options that name a model's parts do not apply."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13, "scatterfuncs": 1]>
        trial (int64[N] x) => (int64[M] y) {{ y = {operator}(x) }}""")
    return InferenceSession(options, model.SerializeToString(), False, False)
