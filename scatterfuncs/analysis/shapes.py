"""What can be proved of a graph's values before it runs: shapes, sizes held as tensors, and equalities.

ONNX's inference of a whole model loses a size at the first Reshape or Slice that computes one, and believes
the shapes that exporters declare, which can be wrong. Here it is asked about one node at a time.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Hashable, MutableMapping, Sequence
from typing import Any

import numpy.typing as npt
import onnx
import onnx_ir as ir

from scatterfuncs.analysis import sizes
from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.kernel_support import schema_of
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.operator_types import (
    Attributes,
    bound_attributes,
    call_bindings,
    is_operator,
    subgraphs,
)
from scatterfuncs.analysis.sizes import MOST_SIZES, Fact, Size, Sizes

# Operators that compute indices. Two such nodes on equal operands give equal results.
_INDEXING = (
    *("Cast", "Concat", "ConstantOfShape", "Equal", "Expand", "Gather", "GatherND", "NonZero", "Not"),
    *("Range", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
_Seen = MutableMapping[Hashable, ir.Value]


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor behind `value`, unless it is computed or a caller may override it."""
    if value is None or value.is_graph_input():
        return None
    node = value.producer()
    if node is not None and any(a.is_ref() or a.name == "sparse_value" for a in node.attributes.values()):
        return None
    if node is not None and is_operator(node, "Constant") and "value" in node.attributes:
        return node.attributes["value"].as_tensor()  # get_const_tensor would rename it
    return ir.convenience.get_const_tensor(value)


def read(tensor: ir.TensorProtocol | None) -> npt.NDArray[Any] | None:
    """The elements, unless they are in a file whose folder is not known."""
    if tensor is None or (isinstance(tensor, ir.ExternalTensor) and not tensor.base_dir):
        return None
    return tensor.numpy()


class Facts:
    """The facts of the main graph and its subgraphs. Nodes must be in topological order."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._opset = standard_opset(model.graph, model)
        self.types = infer_element_types(
            model.graph, opset_imports=model.opset_imports, functions=model.functions
        )
        self._facts: dict[ir.Value | None, Fact] = {}
        self._origins: dict[ir.Value, ir.Value] = {}
        self._symbols = (f"#{number}" for number in itertools.count())
        for value in model.graph.inputs:
            self._facts[value] = Fact(self._sizes(value.shape))
        self._visit(model.graph, None, {})

    def __getitem__(self, value: ir.Value | None) -> Fact:
        return self._facts.get(value, Fact())

    def origin(self, value: ir.Value | None) -> ir.Value:
        """The earliest value in scope that is known to equal `value`."""
        assert value is not None
        return self._origins.get(value, value)

    def _sizes(self, shape: ir.Shape | None) -> Sizes | None:
        return None if shape is None else tuple(map(self._size, shape))

    def _size(self, size: int | ir.SymbolicDim) -> Size:
        if isinstance(size, int):
            return size if size >= 0 else next(self._symbols)
        return next(self._symbols) if size.value in (None, "", "?") else str(size.value)

    def _visit(self, graph: ir.Graph, bindings: Attributes | None, outer: _Seen) -> None:
        seen = collections.ChainMap({}, outer)
        for value in graph.initializers.values():
            if (tensor := constant_tensor(value)) is not None:
                self._facts[value] = _constant_fact(tensor)
        for node in graph:
            for value, fact in zip(node.outputs, self._infer(node, bindings, seen), strict=False):
                self._facts[value] = fact
            if bindings is None and (origin := self._equal_value(node, seen)) is not None:
                self._origins[node.outputs[0]] = origin
                self._facts[node.outputs[0]] = self[origin]

    def _infer(self, node: ir.Node, bindings: Attributes | None, seen: _Seen) -> Sequence[Fact]:
        inputs = [self[value] for value in node.inputs]
        if (callee := self._model.functions.get(node.op_identifier())) is not None:
            return self._call(node, callee, inputs, bindings)
        if is_operator(node, "Constant") and (tensor := constant_tensor(node.outputs[0])) is not None:
            return [_constant_fact(tensor)]
        if bodies := list(subgraphs(node)):
            for body in bodies:
                for value in body.inputs:
                    self._facts[value] = self._carried(node, body, value)
                self._visit(body, bindings, seen)
            return self._branch(node) if is_operator(node, "If") else self._declared(node)
        if (schema := schema_of(node, self._opset)) is None:
            return self._declared(node)
        attributes = bound_attributes(node, bindings)
        values = {name: attribute.value for name, attribute in attributes.items()}
        shape = sizes.shape_of(node.op_type, inputs, values)
        shapes = [shape] if shape is not None else self._ask_onnx(node, schema, attributes)
        contents = None
        if self.types.get(node.outputs[0]) in (ir.DataType.INT64, ir.DataType.BOOL):
            contents = sizes.contents_of(node.op_type, inputs, values, self.types[node.outputs[0]])
        return [Fact(shapes[0], contents), *map(Fact, shapes[1:])]

    def _call(
        self, node: ir.Node, callee: ir.Function, inputs: Sequence[Fact], bindings: Attributes | None
    ) -> Sequence[Fact]:
        self.types |= infer_element_types(
            callee,
            opset_imports=callee.opset_imports,
            functions=self._model.functions,
            input_types=[self.types.get(value) if value else None for value in node.inputs],
        )
        self._facts.update(
            zip(callee.inputs, itertools.chain(inputs, itertools.repeat(Fact())), strict=False)
        )
        self._visit(callee.graph, call_bindings(node, callee, bindings), {})
        return [self[value] for value in callee.outputs]

    def _declared(self, node: ir.Node) -> list[Fact]:
        return [Fact(self._sizes(value.shape)) for value in node.outputs]

    def _carried(self, node: ir.Node, body: ir.Graph, value: ir.Value) -> Fact:
        """A body's input is as declared. Failing that, what a Loop carries keeps its rank, but not its sizes."""
        if value.shape is None and is_operator(node, "Loop"):
            start = self[node.inputs[body.inputs.index(value)]].shape
            return Fact(None if start is None else tuple(next(self._symbols) for _ in start))
        return Fact(self._sizes(value.shape))

    def _branch(self, node: ir.Node) -> list[Fact]:
        then, otherwise = (node.attributes[name].as_graph() for name in ("then_branch", "else_branch"))
        if (condition := self[node.inputs[0]].contents) in ((0,), (1,)):
            taken = then if condition == (1,) else otherwise
            for output, result in zip(node.outputs, taken.outputs, strict=False):
                if self.origin(result).graph is not taken:
                    self._origins[output] = self.origin(result)
            return [self[value] for value in taken.outputs]
        return [self._either(a, b) for a, b in zip(then.outputs, otherwise.outputs, strict=False)]

    def _either(self, first: ir.Value, second: ir.Value) -> Fact:
        a, b = self[first].shape, self[second].shape
        if a is None or b is None or len(a) != len(b):
            return Fact()
        return Fact(tuple(x if x == y else next(self._symbols) for x, y in zip(a, b, strict=True)))

    def _ask_onnx(
        self, node: ir.Node, schema: onnx.defs.OpSchema, attributes: Attributes
    ) -> list[Sizes | None]:
        inputs = ["" if value is None else f"in{i}" for i, value in enumerate(node.inputs)]
        outputs = [f"out{i}" for i in range(len(node.outputs))]
        proto = onnx.NodeProto(op_type=node.op_type, input=inputs, output=outputs)
        for name, attribute in attributes.items():
            proto.attribute.append(ir.serde.serialize_attribute(attribute))
            proto.attribute[-1].name = name
        types, data, inferred = {}, {}, {}
        for name, value in zip(inputs, node.inputs, strict=True):
            if value is not None:
                fact, dtype = self[value], self.types.get(value, ir.DataType.FLOAT)
                types[name] = onnx.helper.make_tensor_type_proto(dtype, fact.shape)
                if fact.numbers is not None and fact.shape is not None:
                    data[name] = onnx.helper.make_tensor(name, dtype, fact.shape, fact.numbers)  # type: ignore[arg-type]
        # Nothing is known of the result of a node that ONNX refuses.
        with contextlib.suppress(
            onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError
        ):
            imports = [onnx.helper.make_opsetid("", self._opset)]
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, proto, types, data, opset_imports=imports
            )
        return [
            self._sizes(ir.serde.deserialize_type_proto_for_shape(inferred[name]))
            if name in inferred and inferred[name].HasField("tensor_type")
            else None
            for name in outputs
        ]

    def _equal_value(self, node: ir.Node, seen: _Seen) -> ir.Value | None:
        if not is_operator(node, "Identity", *_INDEXING):
            return None
        source, output = node.inputs[0], node.outputs[0]
        keeps_shape = self[output].shape is not None and self[output].shape == self[source].shape
        if (
            node.op_type == "Identity"
            or (node.op_type in ("Reshape", "Expand") and keeps_shape)
            or (node.op_type == "Slice" and keeps_shape and not any(node.inputs[4:]))
            or (
                node.op_type == "Cast"
                and source in self.types
                and self.types[source] == self.types.get(output)
            )
        ):
            return self.origin(source)
        operands = tuple(
            value
            and (self.origin(value) if self[value].contents is None else (self[value], self.types.get(value)))
            for value in node.inputs
        )
        attributes = sorted(
            ir.serde.serialize_attribute(a).SerializeToString() for a in node.attributes.values()
        )
        return _earlier(node, (node.op_type, operands, *attributes), seen)


def _earlier(node: ir.Node, key: Hashable, seen: _Seen) -> ir.Value | None:
    first = seen.setdefault(key, node.outputs[0])
    return None if first is node.outputs[0] else first


def forget_false_shapes(model: ir.Model) -> None:
    """Drop the declared shapes of the wrong rank, which torch's TorchScript exporter leaves in branches."""
    facts = Facts(model)
    for value in (value for node in model.graph.all_nodes() for value in node.outputs):
        shape = facts[value].shape
        if (
            value not in model.graph.outputs
            and None not in (shape, value.shape)
            and len(shape or ()) != len(value.shape or ())
        ):
            value.shape = None


def _constant_fact(tensor: ir.TensorProtocol) -> Fact:
    shape = tuple(tensor.shape.numpy())
    holds_sizes = tensor.dtype in (ir.DataType.INT64, ir.DataType.INT32) and len(shape) <= 1
    array = read(tensor) if holds_sizes and tensor.size <= MOST_SIZES else None
    return Fact(shape, None if array is None else tuple(array.ravel().tolist()))
