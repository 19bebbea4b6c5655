"""`prepare`."""

from __future__ import annotations

import onnx

from scatterfuncs.export import interface
from scatterfuncs.export.models import finish
from scatterfuncs.graph.files import read_model, to_proto
from scatterfuncs.lowering.targets import target_named
from scatterfuncs.repair.raising import raise_scatters
from scatterfuncs.repair.stored.definitions import restore_definitions


def prepare(model: onnx.ModelProto, *, target: str = "onnxruntime", inline: bool = False) -> onnx.ModelProto:
    """Do for a model from `to_model_proto()` what `to_model` does after building one, in the model's own opset.

    The result is a new model: its functions suit its element types, its shapes and `target`, and it has been
    checked. A model that was exported before, by any release, can be prepared again for another target.

    Args:
        model: Not modified.
        target: "onnxruntime", "plain", "native", "portable" or "kernels".
        inline: Whether to replace the calls by the functions' bodies.

    Example:
        >>> model = sf.to_model(sf.scatter_nd.function(), FLOAT[4], INT64[2, 1], FLOAT[2])
        >>> len(sf.prepare(model, target="portable", inline=True).functions)
        0
    """
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto; got {type(model).__name__}")
    chosen = target_named(target)
    copy = read_model(model)
    interface.require_typed_inputs(copy.graph)
    if chosen.runs_kernels:
        raise_scatters(copy)
    restore_definitions(copy, chosen)
    return to_proto(finish(copy, target=chosen, opset=copy.opset_imports.get("", 18), inline=inline))
