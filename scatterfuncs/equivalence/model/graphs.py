"""A light, sorted, read-only view of a model's protos.

onnx-ir drops or refuses sparse tensors and map types, and a proof must see everything, so the checker
reads protos itself.
"""

from __future__ import annotations

import dataclasses
import functools
import graphlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import onnx

from scatterfuncs.equivalence.model.attributes import Attribute, Sparse, Tensor
from scatterfuncs.limits import MAX_NESTING

INITIALIZER = "<initializer>"
"""The operator of the node that stands for an initializer."""

FunctionId = tuple[str, str, str]


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Attribute] = dataclasses.field(default_factory=dict)
    opset: int = 0
    domain: str = ""
    overload: str = ""
    name: str = ""
    scope: str = ""
    """The calls and subgraphs that lead here, once functions are inlined."""

    @property
    def function_id(self) -> FunctionId:
        return self.domain, self.op, self.overload

    @property
    def standard_op(self) -> str:
        """The operator, or "" if it is not of ONNX's default domain."""
        return "" if self.domain else self.op

    @property
    def schema(self) -> onnx.defs.OpSchema | None:
        return find_schema(self.op, self.opset, self.domain)

    def subgraphs(self) -> list[Graph]:
        return [graph for value in self.attributes.values() if value.holds_graphs for graph in value.items]

    def with_subgraphs(self, edit: Callable[[Graph], Graph]) -> Node:
        edited = {
            name: Attribute(value.type, edit(value.value))
            for name, value in self.attributes.items()
            if isinstance(value.value, Graph)
        }
        return dataclasses.replace(self, attributes=self.attributes | edited) if edited else self

    def needs(self) -> list[str]:
        """The inputs, and the values that subgraphs capture."""
        names = [name for name in self.inputs if name]
        for graph in self.subgraphs():
            names += graph.captured
        return names


@dataclasses.dataclass(eq=False)
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    declared: dict[str, onnx.TypeProto] = dataclasses.field(default_factory=dict)
    defaults: dict[str, Attribute] = dataclasses.field(default_factory=dict)
    """The initializers of inputs, which a caller may override."""

    @functools.cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @functools.cached_property
    def captured(self) -> list[str]:
        used = dict.fromkeys([*(name for node in self.nodes for name in node.needs()), *self.outputs])
        inputs = set(self.inputs)
        return [name for name in used if name not in self.producers and name not in inputs]

    @property
    def required(self) -> list[str]:
        return [name for name in self.inputs if name not in self.defaults]

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs included."""
        for node in self.nodes:
            for graph in node.subgraphs():
                yield from graph.walk()
            yield node

    def ordered(self, roots: Iterable[Node]) -> list[Node]:
        """`roots` and the nodes that they need, each after its producers."""
        finished: dict[Node, None] = {}
        entered: set[Node] = set()
        stack = [(root, False) for root in roots][::-1]
        while stack:
            node, leaving = stack.pop()
            if leaving:
                finished[node] = None
            elif node not in finished:
                if node in entered:
                    raise ValueError(f"its nodes form a cycle through {node.op} {list(node.outputs)}")
                entered.add(node)
                stack.append((node, True))
                stack += [(self.producers[n], False) for n in reversed(node.needs()) if n in self.producers]
        return list(finished)

    def needed_for(self, outputs: list[str]) -> Graph:
        """The part of the graph that computes `outputs`, in its own order."""
        needed = set(self.ordered(self.producing(outputs)))
        return dataclasses.replace(self, outputs=outputs, nodes=[n for n in self.nodes if n in needed])

    def producing(self, names: Iterable[str]) -> list[Node]:
        return [self.producers[name] for name in names if name in self.producers]


@dataclasses.dataclass(eq=False)
class Function:
    body: Graph
    parameters: dict[str, Attribute | None]
    """Its attributes, each with its default if it has one."""


@dataclasses.dataclass(eq=False)
class Program:
    main: Function
    functions: dict[FunctionId, Function]
    """Those that `main` calls, directly or not; callees come first."""
    opsets: dict[str, int]
    ir_version: int
    folder: str


@functools.cache
def find_schema(op: str, opset: int, domain: str = "") -> onnx.defs.OpSchema | None:
    """None also for an opset newer than the onnx package, where the operator may have changed."""
    if opset > onnx.defs.C.schema_version_map().get(domain, (0, 0))[1]:
        return None
    return onnx.defs.get_schema(op, opset, domain) if onnx.defs.has(op, opset, domain) else None


def read_program(model: onnx.ModelProto, folder: str, entry: onnx.FunctionProto | None) -> Program:
    """If the main graph is the body of a function, `entry` declares that function's attributes."""
    opsets = _opsets(model.opset_import)
    reader = Reader(opsets, folder)
    main = Function(reader.graph(model.graph), reader.parameters(entry) if entry else {})
    _require_closed(main.body, "the graph")

    protos: dict[FunctionId, onnx.FunctionProto] = {}
    for proto in model.functions:
        if protos.setdefault((_domain(proto.domain), proto.name, proto.overload), proto) != proto:
            raise ValueError(f"it has two different functions named {proto.domain}::{proto.name}")

    def callees(function: Function) -> list[FunctionId]:
        defaults = [value for value in function.parameters.values() if value and value.holds_graphs]
        graphs = [function.body, *(graph for value in defaults for graph in value.items)]
        calls = [node for graph in graphs for node in graph.walk() if node.function_id in protos]
        for node in calls:
            if node.schema:
                raise ValueError(f"its function {node.op} has the name of a standard operator")
        return [node.function_id for node in calls]

    functions: dict[FunctionId, Function] = {}
    calls: dict[FunctionId, list[FunctionId]] = {}
    pending = callees(main)
    while pending:
        if (key := pending.pop()) not in functions:
            functions[key] = Reader(opsets | _opsets(protos[key].opset_import), folder).function(protos[key])
            _require_closed(functions[key].body, f"function {key[1]}")
            calls[key] = callees(functions[key])
            pending += calls[key]
    try:
        functions = {key: functions[key] for key in graphlib.TopologicalSorter(calls).static_order()}
    except graphlib.CycleError as error:
        cycle = " -> ".join(key[1] for key in reversed(error.args[1]))
        raise ValueError(f"its functions are recursive ({cycle}), which ONNX does not allow") from None
    return Program(main, functions, opsets, model.ir_version, folder)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets: dict[str, int] = {}
    for entry in imports:
        if opsets.setdefault(_domain(entry.domain), entry.version) != entry.version:
            raise ValueError(f"it imports two versions of the domain {entry.domain!r}")
    return opsets


def _require_closed(graph: Graph, what: str) -> None:
    if graph.captured:
        raise ValueError(f"{what} uses the value {graph.captured[0]!r}, which nothing defines")


@dataclasses.dataclass
class Reader:
    opsets: dict[str, int]
    folder: str
    depth: int = 0

    def graph(self, proto: onnx.GraphProto) -> Graph:
        if self.depth > MAX_NESTING:
            raise ValueError(f"its subgraphs are nested more than {MAX_NESTING} deep")
        inputs = [value.name for value in proto.input]
        stored = [(t.name, Attribute(onnx.AttributeProto.TENSOR, self._item(t))) for t in proto.initializer]
        stored += [
            (t.values.name, Attribute(onnx.AttributeProto.SPARSE_TENSOR, self._item(t)))
            for t in proto.sparse_initializer
        ]
        overridable = set(inputs)
        defaults, nodes = {}, []
        for name, value in stored:
            if name in overridable:
                overridable.remove(name)
                defaults[name] = value
            else:
                nodes.append(Node(INITIALIZER, (), (name,), {"value": value}))
        nodes += map(self._node, proto.node)
        declared = _declared([*proto.value_info, *proto.output, *proto.input])
        return _sorted(Graph(inputs, [value.name for value in proto.output], nodes, declared, defaults))

    def function(self, proto: onnx.FunctionProto) -> Function:
        body = Graph(list(proto.input), list(proto.output), list(map(self._node, proto.node)))
        return Function(_sorted(body), self.parameters(proto))

    def parameters(self, proto: onnx.FunctionProto) -> dict[str, Attribute | None]:
        defaults = {value.name: self.attribute(value) for value in proto.attribute_proto}
        return {name: defaults.get(name) for name in [*proto.attribute, *defaults]}

    def attribute(self, proto: onnx.AttributeProto) -> Attribute:
        if proto.ref_attr_name:
            return Attribute(proto.type, None, proto.ref_attr_name)
        value = onnx.helper.get_attribute_value(proto)
        if value is None:
            raise ValueError(f"its attribute {proto.name!r} has no type")
        items = list(map(self._item, value)) if isinstance(value, list) else self._item(value)
        return Attribute(proto.type, items)

    def _item(self, item: Any) -> Any:
        if isinstance(item, onnx.TensorProto):
            return Tensor(item, self.folder)
        if isinstance(item, onnx.SparseTensorProto):
            return Sparse(self._item(item.values), self._item(item.indices), tuple(item.dims))
        if isinstance(item, onnx.GraphProto):
            return dataclasses.replace(self, depth=self.depth + 1).graph(item)
        return item

    def _node(self, proto: onnx.NodeProto) -> Node:
        domain = _domain(proto.domain)
        attributes = {value.name: self.attribute(value) for value in proto.attribute}
        if len(attributes) != len(proto.attribute):
            raise ValueError(f"its {proto.op_type} node {proto.name!r} has an attribute twice")
        opset = self.opsets.get(domain, 0)
        return Node(
            proto.op_type,
            proto.input[:],
            proto.output[:],
            attributes,
            opset,
            domain,
            proto.overload,
            proto.name,
        )


def _declared(values: Iterable[onnx.ValueInfoProto]) -> dict[str, onnx.TypeProto]:
    return {value.name: value.type for value in values if value.type.WhichOneof("value")}


def _sorted(graph: Graph) -> Graph:
    defined: set[str] = set()
    for name in [*graph.inputs, *(name for node in graph.nodes for name in node.outputs)]:
        if name and name in defined:
            raise ValueError(f"it defines the value {name!r} twice")
        defined.add(name)
    graph.nodes = graph.ordered(graph.nodes)
    return graph
