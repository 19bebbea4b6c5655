"""Whatever `compare` is given, as a model proto that holds no more data than a proto can."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import onnx
import onnx_ir as ir
import onnxscript
from onnx_ir.passes.common import NameFixPass

from scatterfuncs.graph.files import load_model, save_model
from scatterfuncs.graph.linking import IR_VERSION, link_open, original
from scatterfuncs.graph.parsing import format_of, read_proto
from scatterfuncs.graph.protos import from_proto, to_proto
from scatterfuncs.graph.tensors import external_tensors, stored_bytes, tensors_of

Comparable: TypeAlias = (
    "onnxscript.OnnxFunction[..., Any] | onnx.ModelProto | onnx.FunctionProto | onnx.GraphProto"
    " | ir.Model | ir.Function | ir.Graph | ir.GraphView | str | os.PathLike[str]"
)

DEFAULT_OPSET = 18
_EMBEDDED_BYTES = 2**30
_DIRECT_BYTES = 2**28
"""A file up to this size is used as it is parsed, and the back end reads the file itself."""
_COPIED_BYTES = 2**24
"""More weights than this are written to a file once, which costs less than copying them from proto to proto."""


@dataclasses.dataclass
class Source:
    model: onnx.ModelProto
    label: str
    folder: str = ""
    """Where its external data lies."""
    path: str = ""
    """The binary file that it was read from, if any."""
    entry: onnx.FunctionProto | None = None
    """The function whose body the main graph is."""
    partial: bool = False
    """A lone graph or function, which comes without the functions that it calls."""
    generic: bool = False
    """Whether its input types were chosen for it."""
    order: tuple[list[str], list[str]] | None = None
    """Its inputs and outputs, in the order in which they stand for those of the other side."""


def read_source(given: Comparable, side: str, stack: contextlib.ExitStack) -> Source:
    """`given` is left as it is. Temporary files last as long as `stack`."""
    if isinstance(given, str | os.PathLike):
        return _from_file(Path(given), os.fspath(given), stack)
    if isinstance(given, onnxscript.OnnxFunction):
        given = original(given)
        model = link_open(given)
        return dataclasses.replace(_from_model(model, given.name, stack), entry=given.to_function_proto())
    if isinstance(given, ir.Model):
        return _from_model(_well_named(given), given.graph.name or "", stack)
    if isinstance(given, ir.Graph | ir.GraphView):
        model = ir.Model(given.clone(), ir_version=IR_VERSION)
        return dataclasses.replace(read_source(model, side, stack), partial=True)
    if isinstance(given, ir.Function):
        source = read_source(given.graph, side, stack)
        return dataclasses.replace(source, label=given.name, entry=ir.serde.serialize_function(given))
    if isinstance(given, onnx.FunctionProto):
        return _from_function(given)
    if isinstance(given, onnx.GraphProto):
        model_proto = onnx.ModelProto(ir_version=IR_VERSION)
        model_proto.graph.CopyFrom(given)
        return dataclasses.replace(read_source(model_proto, side, stack), partial=True)
    if isinstance(given, onnx.ModelProto):
        if not given.HasField("graph"):
            raise ValueError(f"{side} must be a model with a graph; got one without")
        if sum(ir.serde.deserialize_tensor(t).nbytes for t in _numeric(given.graph)) > _EMBEDDED_BYTES:
            return _from_model(from_proto(given), given.graph.name, stack)
        return Source(given, given.graph.name, os.getcwd())
    hint = "; a variant's .function() gives its script function" if hasattr(given, "function") else ""
    raise TypeError(
        f"{side} must be a script function, the path of a model, or a model, function or graph as a proto"
        f" or an onnx-ir object; got {type(given).__name__}{hint}"
    )


def lend_opsets(source: Source, other: Source) -> str | None:
    """Give a lone graph, which states no opset, those of the other side. Returns a note if it did."""
    if not source.partial or source.model.opset_import:
        return None
    source.model.opset_import.extend(
        other.model.opset_import or [onnx.helper.make_opsetid("", DEFAULT_OPSET)]
    )
    opsets = ", ".join(f"{entry.domain} {entry.version}".strip() for entry in source.model.opset_import)
    return f"states no opset, and was read at opset {opsets}"


def _well_named(model: ir.Model) -> ir.Model:
    """In onnx-ir two values may have one name, or none; in a proto the name is all there is."""
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        values = {
            value
            for graph in (root, *root.subgraphs())
            for value in (
                *graph.inputs,
                *graph.initializers.values(),
                *(v for node in graph for v in node.outputs),
            )
            if value.name or value.uses() or value.is_graph_output()
        }
        if len({value.name for value in values if value.name}) < len(values):
            return NameFixPass()(model.clone()).model
    return model


def _numeric(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in graph.initializer if tensor.data_type != onnx.TensorProto.STRING]


def _from_function(function: onnx.FunctionProto) -> Source:
    declared = {value.name: value for value in function.value_info}
    inputs, outputs = (
        [declared.get(name, onnx.ValueInfoProto(name=name)) for name in names]
        for names in (function.input, function.output)
    )
    graph = onnx.helper.make_graph(function.node, function.name, inputs, outputs)
    model = onnx.ModelProto(ir_version=IR_VERSION, graph=graph, opset_import=function.opset_import)
    return Source(model, function.name, entry=function, partial=True)


def _from_file(path: Path, label: str, stack: contextlib.ExitStack) -> Source:
    proto = read_proto(path) if path.is_file() and path.stat().st_size <= _DIRECT_BYTES else None
    if proto and not any(map(onnx.external_data_helper.uses_external_data, proto.graph.initializer)):
        source = Source(proto, label, str(path.absolute().parent))
    else:
        source = _from_model(load_model(path, read_only=True), label, stack)
    return dataclasses.replace(source, path=str(path.absolute()) if format_of(path) == "protobuf" else "")


def _from_model(model: ir.Model, label: str, stack: contextlib.ExitStack) -> Source:
    external = external_tensors(model)
    folders = {os.path.abspath(tensor.base_dir) for tensor in external}
    embedded = sum(stored_bytes(t) for t in tensors_of(model) if not isinstance(t, ir.ExternalTensor))
    relative = not any(os.path.isabs(tensor.location) for tensor in external)
    if len(folders) <= 1 and relative and embedded <= (_EMBEDDED_BYTES if folders else _COPIED_BYTES):
        return Source(to_proto(model, lambda tensor: tensor), label, "".join(folders))
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="scatterfuncs-"))
    save_model(model, path := Path(folder, "model.onnx"), external_data=True)
    return Source(read_proto(path), label, folder)
