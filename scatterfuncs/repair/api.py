"""`lint` and `rewrite`."""

from __future__ import annotations

import copy
import os
import warnings

import onnx
import onnx_ir as ir

from scatterfuncs.export.files import external_tensors, read_model
from scatterfuncs.repair.findings import Finding
from scatterfuncs.repair.mending import repair

_MOST_LOADED_BYTES = 2**30 + 2**29  # leaves room below protobuf's 2 GB for the rest of the model


def lint(model: onnx.ModelProto | str | os.PathLike[str], *, target: str = "onnxruntime") -> list[Finding]:
    """The wrong, unrunnable and slow scatters of a model, and what else keeps it from running.

    Args:
        model: A model or the path of one.
        target: "onnxruntime", "plain", "native" or "portable": the kind of back end that will run it.
    """
    return list(repair(read_model(model), target=target).findings)


def rewrite(
    model: onnx.ModelProto | str | os.PathLike[str], *, target: str = "onnxruntime"
) -> onnx.ModelProto:
    """A new model in which all that `lint` finds is mended, if that takes no guess. A warning lists the rest.

    Args:
        model: A model, which is not modified, or the path of one. A file's external data is read into the
            result, unless it exceeds 1.5 GB: the result then refers to it, and belongs in the same folder.
        target: "onnxruntime", "plain", "native" or "portable".
    """
    result = repair(read_model(model), target=target)
    if result.left:
        warnings.warn("\n".join(map(str, result.left)), stacklevel=2)
    if isinstance(model, onnx.ModelProto):
        if not result.mended:
            return copy.deepcopy(model)
        if model.graph.sparse_initializer or model.training_info:
            raise ValueError("model must have no sparse initializers or training information; got some")
        return ir.to_proto(result.model)
    proto = ir.to_proto(result.model)
    if sum(tensor.nbytes for tensor in external_tensors(result.model)) <= _MOST_LOADED_BYTES:
        onnx.load_external_data_for_model(proto, os.path.dirname(os.path.abspath(model)))
    return proto
