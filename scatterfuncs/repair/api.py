"""`lint` and `rewrite`."""

from __future__ import annotations

import copy
import os
import warnings

import onnx
import onnx_ir as ir

from scatterfuncs.export.files import external_tensors, load_model, undefined_value
from scatterfuncs.repair.findings import Finding
from scatterfuncs.repair.mending import repair

_MOST_LOADED_BYTES = 2**30 + 2**29  # leaves room below protobuf's 2 GB for the rest of the model


def lint(model: onnx.ModelProto | str | os.PathLike[str], *, target: str = "onnxruntime") -> list[Finding]:
    """The wrong, unrunnable and slow scatters of a model, and what else keeps it from running.

    Args:
        model: A model or the path of one.
        target: "onnxruntime", "native" or "portable": the kind of back end that will run it.
    """
    return list(repair(_read(model), target=target).findings)


def rewrite(
    model: onnx.ModelProto | str | os.PathLike[str], *, target: str = "onnxruntime"
) -> onnx.ModelProto:
    """A new model in which all that `lint` finds is mended, if that takes no guess. A warning lists the rest.

    Args:
        model: A model, which is not modified, or the path of one. A file's external data is read into the
            result, unless it exceeds 1.5 GB: the result then refers to it, and belongs in the same folder.
        target: "onnxruntime", "native" or "portable".
    """
    result = repair(_read(model), target=target)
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


def _read(model: object) -> ir.Model:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto or a path; got {type(model).__name__}")
    if not model.HasField("graph") or not model.opset_import:
        raise ValueError("model must have a graph and an opset; got a ModelProto without")
    # onnx-ir writes names into the tensors that it wraps.
    read = ir.serde.deserialize_model(copy.deepcopy(model))
    if not model.graph.sparse_initializer and (name := undefined_value(read)) is not None:
        raise ValueError(f"model must define every value that it uses; got none for {name!r}")
    return read
