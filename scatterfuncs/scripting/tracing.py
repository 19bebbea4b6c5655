"""The graph that grows while a script is read, and the objects that stand for its tensors."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnxscript.values import Op

from scatterfuncs.analysis.element_types import output_types
from scatterfuncs.analysis.operator_types import subgraphs
from scatterfuncs.graph import marks
from scatterfuncs.passes import script_marks
from scatterfuncs.scripting.literals import is_literal, literal_array


@dataclasses.dataclass(eq=False, repr=False)
class Traced:
    """A tensor of the graph.

    Attributes:
        value: Its place in the graph.
        dtype: Its type if known. Until literals are promoted, this only tells bool from the numbers.
        attribute: The function's attribute that it holds.
        is_static: Whether it depends on a rank or a string attribute, which export knows.
        is_shape: Whether it stands for a tuple of sizes, as `x.shape` does.
    """

    value: ir.Value
    dtype: ir.DataType | None = None
    attribute: ir.Attr | None = None
    is_static: bool = False
    is_shape: bool = False

    def __repr__(self) -> str:
        return "a tensor"

    def __bool__(self) -> bool:
        raise TypeError("Python cannot tell whether a tensor is true; write `and`, `or`, `if` or op.Where")

    @property
    def node(self) -> ir.Node:
        node = self.value.producer()
        assert node is not None
        return node


def is_tensor(value: object) -> bool:
    return isinstance(value, Traced)


def holds_tensors(value: object) -> bool:
    return isinstance(value, list | tuple) and any(is_tensor(item) for item in value)


class Tracer:
    """Adds nodes to one function and its subgraphs. Literals stay bare: the promotion pass casts them.

    Args:
        name: Of the graph.
        opset: Of the standard operators, or None to take that of the first one called.
        located: Whether each node records its line, for export to check its operands.
    """

    def __init__(self, name: str, opset: int | None, *, located: bool) -> None:
        self.graph = ir.Graph([], [], nodes=[], name=name)
        self.opset = opset
        self.location = ""
        """The line that is being read, as `file.py:line`."""
        self.sizes: dict[ir.Value, str] = {}
        """The int64 values that follow the tensor they meet, as Python's integers do, each with its line."""
        self.labels: dict[int, str] = {}
        """The name by which a captured array was first read, by its `id`."""
        self._located = located
        self._unnamed: set[ir.Value] = set()
        self._node_numbers, self._output_numbers = itertools.count(), itertools.count()
        self._arrays: dict[int, tuple[object, ir.TensorProtocol]] = {}

    def name(self, tensor: Traced, stem: str) -> None:
        """Name a result after the first variable that holds it."""
        if tensor.value in self._unnamed:
            self._unnamed.remove(tensor.value)
            tensor.value.name = stem

    def input(self, name: str, dtype: ir.DataType | None = None) -> Traced:
        self.graph.inputs.append(ir.Value(name=name))
        return Traced(self.graph.inputs[-1], dtype)

    def output(self, result: Any, stem: str) -> Traced:
        """End the current graph with `result`. Each output needs a node of its own there."""
        tensor = self.tensor(result)
        producer = tensor.value.producer()
        if producer is None or producer.graph is not self.graph or tensor.value in self.graph.outputs:
            tensor = self.op("Identity", tensor)
        self.name(tensor, stem)
        self.graph.outputs.append(tensor.value)
        return tensor

    @contextlib.contextmanager
    def inside(self, graph: ir.Graph) -> Iterator[ir.Graph]:
        outer, self.graph = self.graph, graph
        yield graph
        self.graph = outer

    def subgraph(self, name: str) -> contextlib.AbstractContextManager[ir.Graph]:
        return self.inside(ir.Graph([], [], nodes=[], name=name))

    def tensor(self, value: Any) -> Traced:
        """`value` itself, or a Constant that holds it."""
        if isinstance(value, Traced):
            return value
        if holds_tensors(value):
            raise TypeError("a list of tensors is not a tensor; join them with op.Concat")
        if is_literal(value):
            constant = self.op("Constant", value=ir.tensor(literal_array(value)))
            constant.node.metadata_props[marks.LITERAL] = self.location
            return constant
        if not isinstance(value, str | list | np.ndarray | np.generic | onnx.TensorProto):
            raise TypeError(f"an operand must be a tensor, a number, a list or an array; got {value!r}")
        tensor = ir.tensor(value if isinstance(value, onnx.TensorProto) else np.array(value))
        known = self._arrays.get(id(value))
        if known and tensor.dtype != ir.DataType.STRING and known[1].tobytes() == tensor.tobytes():
            tensor = known[1]  # one copy serves every use
        self._arrays[id(value)] = value, tensor
        constant = self.op("Constant", value=tensor)
        if self._located:
            constant.node.metadata_props[script_marks.CAPTURED] = self.labels.get(id(value), "weight")
        return constant

    def size(self, tensor: Traced) -> Traced:
        """Let an int64 value follow the tensor that it meets."""
        self.sizes[tensor.value] = self.location
        return tensor

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> Traced:
        """A standard operator with one output."""
        return self.node(op_type, inputs, attributes)[0]

    def node(
        self, callee: Op | str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int = 1
    ) -> list[Traced]:
        operands = [None if value is None else self.tensor(value) for value in inputs]
        node = ir.node(
            callee if isinstance(callee, str) else callee.name,
            [None if operand is None else operand.value for operand in operands],
            attributes,
            num_outputs=0,
            name=f"n{next(self._node_numbers)}",
        )
        if isinstance(callee, Op):
            node.domain, node.version, node.meta["callee"] = callee.opset.domain, callee.opset.version, callee
        if self._located and node.op_type != "Constant":
            node.metadata_props[script_marks.SOURCE] = self.location
        self.graph.append(node)
        results = self.results(node, outputs)
        dtypes = [None if operand is None else operand.dtype for operand in operands]
        opsets = {"": self.opset or marks.OPSET}
        for result, dtype in zip(results, output_types(node, dtypes, opsets, None), strict=True):
            result.dtype = dtype
            result.is_static = any(operand is not None and operand.is_static for operand in operands)
        return results

    def results(self, node: ir.Node, count: int) -> list[Traced]:
        """The outputs of `node`, once it has `count` of them."""
        node.resize_outputs(count)
        for value in node.outputs:
            if value.name is None:
                value.name = "const" if node.op_type == "Constant" else "tmp"
                self._unnamed.add(value)
        results = [Traced(value) for value in node.outputs]
        for result in results if count > 1 and "callee" in node.meta else ():
            self.name(result, f"output_{next(self._output_numbers)}")
        return results


def number_names(graph: ir.Graph) -> None:
    """Make the names of values unique as onnxscript does, since programs fetch a model's outputs by them."""
    taken, numbers = set[str | None](), itertools.count()

    def values(graph: ir.Graph) -> Iterator[ir.Value]:
        yield from graph.inputs
        for node in graph:
            for body in subgraphs(node):
                yield from values(body)
            yield from node.outputs

    for value in values(graph):
        stem = value.name
        while value.name in taken:
            value.name = f"{stem}_{next(numbers)}"
        taken.add(value.name)
