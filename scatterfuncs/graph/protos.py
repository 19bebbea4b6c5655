"""Convert between ModelProto and onnx-ir, with the parts that onnx-ir drops, duplicates or refuses.

- A sparse tensor becomes a `SparseTensor`, in an ordinary initializer or attribute.
- A map type, such as that of a ZipMap's result, becomes an opaque type whose name encodes it.
- A tensor's metadata and a value's quantisation annotation are written once.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import onnx
import onnx_ir as ir
from onnx import AttributeProto

from scatterfuncs.graph.call_graph import bodies
from scatterfuncs.graph.editing import Names
from scatterfuncs.graph.size import TOO_DEEP, check_size
from scatterfuncs.graph.tensors import (
    SparseTensor,
    Tensor,
    graphs_of,
    in_memory,
    is_weight,
    map_tensors,
    placed,
    stored_bytes,
    tensors_of,
)
from scatterfuncs.limits import MAX_PROTO_BYTES, MAX_SUBGRAPH_NESTING

_MAP = "scatterfuncs.map"
# ONNX's checker does not look for a data file whose location starts with "#".
_SPARSE, _ELSEWHERE = "#sparse", "#elsewhere"


class UndefinedValueError(ValueError):
    def __str__(self) -> str:
        return f"model must define every value that it uses; got none for {self.args[0]!r}"


def from_proto(
    given: onnx.ModelProto, *, locate: Callable[[Tensor], Tensor] | None = None, consume: bool = False
) -> ir.Model:
    """The model, within the limits, with its nodes in order and the standard domain under its usual name.

    Args:
        given: Not modified, unless `consume` says that nobody needs it any more.
        locate: Is given each tensor, and gives the one to use.
    """
    parts = _Parts(given)  # refuses deep nesting, which even a copy may not survive
    if not consume:
        parts = _Parts(given := copy.deepcopy(given))
    sparse = _hide_sparse_tensors(parts)
    for declared in parts.types():
        if declared.HasField("map_type"):
            name = declared.map_type.SerializeToString().hex()
            declared.opaque_type.domain, declared.opaque_type.name = _MAP, name
    try:
        model = ir.serde.deserialize_model(given)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise ValueError(f"model must be valid ONNX; got: {cause}") from error

    def wrap(tensor: Tensor) -> Tensor:
        if isinstance(tensor, ir.ExternalTensor) and tensor.location == _SPARSE:
            stored = sparse[tensor.offset or 0]
            values, indices = (wrap(ir.serde.deserialize_tensor(t)) for t in (stored.values, stored.indices))
            return SparseTensor(in_memory(values), in_memory(indices), tensor.shape)
        return tensor if locate is None else locate(tensor)

    map_tensors(model, wrap)
    check_size(model)
    for graph in bodies(model):
        graph.sort()
        _rename_shadowing_weights(graph)
        if (version := graph.opset_imports.pop("ai.onnx", None)) is None:
            continue
        if (other := graph.opset_imports.setdefault("", version)) != version:
            raise ValueError(f'the domains "" and "ai.onnx" must have one opset; got {other} and {version}')
    return model


def _rename_shadowing_weights(graph: ir.Graph) -> None:
    """onnx-ir's passes rename a subgraph's weight that repeats a name, and fail if it has the new name too."""
    names = Names(graph)
    for weight in [weight for inner in graph.subgraphs() for weight in inner.initializers.values()]:
        if weight.name and names.is_repeated(weight.name):
            weight.name = names.fresh(weight.name)


def require_definitions(model: ir.Model) -> None:
    """Refuse a value that is read or given as an output, but is no input, initializer or node's result."""
    for graph in graphs_of(model):
        for value in (*graph.outputs, *(value for node in graph for value in node.inputs)):
            if value and value.producer() is None and not (value.is_graph_input() or value.is_initializer()):
                raise UndefinedValueError(value.name)


def to_proto(model: ir.Model, place: Callable[[Tensor], Tensor] = in_memory) -> onnx.ModelProto:
    """The model as a proto. `place` gives each tensor as it is to be written; by default, data files are read in."""
    originals = tensors_of(model)
    written = list(map(place, originals))
    size = sum(stored_bytes(t) for t in written if not isinstance(t, ir.ExternalTensor))
    if size > MAX_PROTO_BYTES:
        raise ValueError(
            f"a ModelProto holds at most 2 GB; got {size / 1e9:.1f} GB of weights. Write a script to a file with "
            "scatterfuncs.save and external data, and edit a stored model with the command line"
        )
    sparse = {i: tensor for i, tensor in enumerate(written) if isinstance(tensor, SparseTensor)}
    stand_ins = (placed(t, _SPARSE, i) if i in sparse else t for i, t in enumerate(written))
    try:
        map_tensors(model, lambda _: next(stand_ins))
        proto = ir.serde.serialize_model(model)
    finally:
        restored = iter(originals)
        map_tensors(model, lambda _: next(restored))
    parts = _Parts(proto)
    for tensor in parts.tensors():
        _keep_last(tensor.metadata_props, "key")
    for graph in parts.graphs:
        _keep_last(graph.quantization_annotation, "tensor_name")
    for declared in parts.types():
        if declared.opaque_type.domain == _MAP:
            declared.map_type.ParseFromString(bytes.fromhex(declared.opaque_type.name))
    if sparse:
        _restore_sparse_tensors(parts, sparse)
    return proto


def outline(model: ir.Model) -> onnx.ModelProto:
    """The model without its weights' bytes, for ONNX's checker and shape inference, at any size."""

    def place(tensor: Tensor) -> Tensor:
        left_out = is_weight(tensor) or isinstance(tensor, SparseTensor)
        if left_out or (isinstance(tensor, ir.ExternalTensor) and not tensor.base_dir):
            return placed(tensor, _ELSEWHERE)
        return in_memory(tensor)

    return to_proto(model, place)


class _Parts:
    """All the graphs and attributes of a ModelProto."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = model.functions
        self.graphs = [model.graph]
        self.attributes = [a for function in model.functions for a in function.attribute_proto]
        self.constants: list[AttributeProto] = []
        scopes: list[tuple[Any, int]] = [(scope, 0) for scope in (model.graph, *model.functions)]
        for scope, depth in scopes:
            if depth > MAX_SUBGRAPH_NESTING:
                raise ValueError(TOO_DEEP)
            attributes = [a for node in scope.node for a in node.attribute if not a.ref_attr_name]
            inner = [graph for a in attributes for graph in _items(a, "g", "graphs")]
            constants = (node for node in scope.node if node.op_type == "Constant")
            self.constants += (a for node in constants for a in node.attribute if not a.ref_attr_name)
            self.attributes += attributes
            self.graphs += inner
            scopes += ((graph, depth + 1) for graph in inner)

    def tensors(self) -> Iterator[onnx.TensorProto]:
        yield from (tensor for graph in self.graphs for tensor in graph.initializer)
        yield from (tensor for a in self.attributes for tensor in _items(a, "t", "tensors"))

    def types(self) -> Iterator[onnx.TypeProto]:
        """Each declared type, or for a sequence or an optional, that of its elements."""
        values = [v for graph in self.graphs for v in (*graph.input, *graph.output, *graph.value_info)]
        values += (value for function in self._functions for value in function.value_info)
        listed = (declared for a in self.attributes for declared in _items(a, "tp", "type_protos"))
        for declared in (*(value.type for value in values), *listed):
            while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type"):
                declared = getattr(declared, kind).elem_type
            yield declared


def _items(attribute: AttributeProto, one: Any, several: str) -> Any:
    return [getattr(attribute, one)] if attribute.HasField(one) else getattr(attribute, several)


def _keep_last(entries: Any, key: str) -> None:
    last = {getattr(entry, key): position for position, entry in enumerate(entries)}
    for position in sorted(set(range(len(entries))) - set(last.values()), reverse=True):
        del entries[position]


def _hide_sparse_tensors(parts: _Parts) -> list[onnx.SparseTensorProto]:
    """Put a reference in the place of each sparse tensor. Its offset is a position in the list that is returned."""
    hidden: list[onnx.SparseTensorProto] = []

    def hide(sparse: onnx.SparseTensorProto, tensor: onnx.TensorProto) -> None:
        tensor.name, tensor.data_type = sparse.values.name, sparse.values.data_type
        tensor.dims.extend(sparse.dims)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=_SPARSE)
        tensor.external_data.add(key="offset", value=str(len(hidden)))
        hidden.append(copy.deepcopy(sparse))

    for graph in parts.graphs:
        for sparse in graph.sparse_initializer:
            hide(sparse, graph.initializer.add())
    for attribute in parts.attributes:
        if attribute.type == AttributeProto.SPARSE_TENSOR:
            attribute.type = AttributeProto.TENSOR
            hide(attribute.sparse_tensor, attribute.t)
        elif attribute.type == AttributeProto.SPARSE_TENSORS:
            attribute.type = AttributeProto.TENSORS
            for sparse in attribute.sparse_tensors:
                hide(sparse, attribute.tensors.add())
    for attribute in parts.constants:
        if attribute.name == "sparse_value":
            attribute.name = "value"
    return hidden


def _restore_sparse_tensors(parts: _Parts, hidden: dict[int, SparseTensor]) -> None:
    def is_hidden(tensor: onnx.TensorProto) -> bool:
        return any(entry.value == _SPARSE for entry in tensor.external_data)

    def restore(tensor: onnx.TensorProto, sparse: onnx.SparseTensorProto) -> None:
        stored = hidden[next(int(entry.value) for entry in tensor.external_data if entry.key == "offset")]
        sparse.dims.extend(tensor.dims)
        for part, source in ((sparse.values, stored.values), (sparse.indices, stored.indices)):
            ir.serde.serialize_tensor_into(part, source)
            _keep_last(part.metadata_props, "key")
        if tensor.name:
            sparse.values.name = tensor.name

    for graph in parts.graphs:
        names = {tensor.name for tensor in graph.initializer if is_hidden(tensor)}
        for tensor in filter(is_hidden, graph.initializer):
            restore(tensor, graph.sparse_initializer.add())
        # onnx-ir declares every initializer as a dense tensor.
        for entries in (graph.initializer, graph.value_info):
            for position in reversed([i for i, entry in enumerate(entries) if entry.name in names]):
                del entries[position]
    for attribute in parts.attributes:
        if is_hidden(attribute.t):
            restore(attribute.t, attribute.sparse_tensor)
            attribute.ClearField("t")
            attribute.type = AttributeProto.SPARSE_TENSOR
        elif any(map(is_hidden, attribute.tensors)):
            for tensor in attribute.tensors:
                restore(tensor, attribute.sparse_tensors.add())
            attribute.ClearField("tensors")
            attribute.type = AttributeProto.SPARSE_TENSORS
    for attribute in parts.constants:
        if attribute.type == AttributeProto.SPARSE_TENSOR:
            attribute.name = "sparse_value"
