"""`to_model` and `save`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir

from scatterfuncs.equivalence.export_check import check_export
from scatterfuncs.export.models import RUNS_IN_NUMPY, export
from scatterfuncs.graph.files import save_model
from scatterfuncs.graph.linking import AnyFunction
from scatterfuncs.graph.protos import to_proto
from scatterfuncs.numpy.script import Script


def to_model(
    function: AnyFunction,
    *inputs: Any,
    opset: int | None = None,
    target: str = "onnxruntime",
    inline: bool = False,
    output_names: Sequence[str] | None = None,
    check: bool = True,
) -> onnx.ModelProto:
    """Export a script function, with every function that it calls, as a checked model.

    Args:
        function: From `script`, `onnxscript.script` or a variant's `function`.
        *inputs: For each input, an example array or an onnxscript type such as `FLOAT["N", 64]`. With none,
            the annotations serve. For `script`, an input may also be None, a Python number, the value of an
            attribute, or a list, tuple or dict of inputs.
        opset: From 13 to the newest that onnxruntime loads. By default 18, or that of a called model if it is higher.
        target: "onnxruntime", "plain", "native", "portable" or "kernels".
        inline: Whether to replace the calls by the functions' bodies.
        output_names: One for each output, in place of the names of the variables and keys that are returned.
        check: If every input is an example array, run the export on them beside the undecorated function, and warn
            of a difference, with the variable and the line at which the two part.

    Example:
        >>> @sf.script()
        ... def halve(x):
        ...     return x * 0.5
        >>> model = sf.to_model(halve, FLOAT["N"], output_names=["half"])
        >>> [value.name for value in model.graph.output]
        ['half']
    """
    options = {"opset": opset, "target": target, "inline": inline, "output_names": output_names}
    return to_proto(_checked(function, inputs, check=check, **options))


def save(
    function: AnyFunction,
    path: str | os.PathLike[str],
    *inputs: Any,
    external_data: bool = True,
    **options: Any,
) -> None:
    """`to_model` into a file, at any size. The weights go to a data file beside it, `NAME.data`.

    The file is written whole or not at all. An existing data file with other contents is never overwritten, since
    another model may depend on it: the new one is then `NAME.1.data`, and so on.

    Args:
        function: As for `to_model`.
        path: Its extension gives the format, which is binary by default.
        *inputs: As for `to_model`.
        external_data: With False there is one file, which holds at most 2 GB.
        **options: Those of `to_model`.

    Example:
        >>> sf.save(sf.scatter_nd.function(), "scatter.onnx", FLOAT[4], INT64[2, 1], FLOAT[2], opset=21)
        >>> onnx.checker.check_model("scatter.onnx")
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path; got {type(path).__name__}")
    save_model(_checked(function, inputs, **options), path, external_data=bool(external_data))


def _checked(function: AnyFunction, inputs: Sequence[Any], *, check: bool = True, **options: Any) -> ir.Model:
    if not isinstance(check, bool):
        raise TypeError(f"check must be True or False; got {check!r}")
    model = export(function, *inputs, **options)
    if check and isinstance(function, Script) and model.meta.get(RUNS_IN_NUMPY):
        check_export(function, inputs, model)
    return model
