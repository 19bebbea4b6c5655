"""A program as one graph without calls, in which every value has a name of its own.

onnx-ir's inliner takes quadratic time to name the values of many like calls, and refuses graph attributes.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping

from scatterfuncs.equivalence.model.attributes import Attribute
from scatterfuncs.equivalence.model.graphs import INITIALIZER, FunctionId, Graph, Node, Program
from scatterfuncs.limits import MAX_NESTING, MAX_NODES


def references(program: Program) -> dict[str, Attribute]:
    """The attributes of the main function that its body refers to."""
    values = (value for node in program.main.body.walk() for value in node.attributes.values())
    return {value.reference: value for value in values if value.reference}


def inline(program: Program, bindings: Mapping[str, Attribute]) -> Graph:
    """`bindings` gives the attributes of the main function; any other stays a reference."""
    sizes: dict[FunctionId, int] = {}

    def size(graph: Graph) -> int:
        return sum(sizes.get(node.function_id, 1) for node in graph.walk())

    for key, function in program.functions.items():
        sizes[key] = size(function.body) + 1
    if size(program.main.body) > MAX_NODES:
        raise ValueError(f"it has more than {MAX_NODES:,} nodes once its functions are inlined")
    graph = _Inliner(program).graph(program.main.body, _Frame({}, {**references(program), **bindings}))
    if program.ir_version < 4:  # every initializer had to be listed as an input, and none can be fed
        stored = [Node(INITIALIZER, (), (name,), {"value": value}) for name, value in graph.defaults.items()]
        return Graph(graph.required, graph.outputs, stored + graph.nodes, graph.declared)
    return graph


@dataclasses.dataclass(frozen=True)
class _Frame:
    names: dict[str, str]
    bindings: Mapping[str, Attribute]
    prefix: str = ""
    scope: str = ""
    depth: int = 0

    def enter(self, step: str, names: dict[str, str]) -> _Frame:
        if self.depth >= MAX_NESTING:
            raise ValueError(f"its calls and subgraphs are nested more than {MAX_NESTING} deep")
        scope = f"{self.scope} > {step}" if self.scope else step
        return _Frame(names, self.bindings, self.prefix, scope, self.depth + 1)


class _Inliner:
    def __init__(self, program: Program) -> None:
        self._program = program
        main = program.main.body
        self._reserved = {*main.inputs, *main.producers}
        self._taken: set[str] = set()
        self._copies: Counter[str] = Counter()

    def _fresh(self, wanted: str, *, own: bool = False) -> str:
        """The main graph's `own` values keep their names."""
        name = wanted
        while name in self._taken or (name in self._reserved and not (own and name == wanted)):
            self._copies[wanted] += 1
            name = f"{wanted}#{self._copies[wanted] + 1}"
        self._taken.add(name)
        return name

    def _define(self, name: str, frame: _Frame) -> str:
        if name:
            frame.names[name] = self._fresh(frame.prefix + name, own=frame.depth == 0)
        return name and frame.names[name]

    def graph(self, graph: Graph, frame: _Frame) -> Graph:
        inputs = [self._define(name, frame) for name in graph.inputs]
        nodes: list[Node] = []
        self._copy(graph, frame, nodes)
        declared = {name: graph.declared[name] for name in graph.declared if name in frame.names}
        defaults = {frame.names[name]: value for name, value in graph.defaults.items()}
        outputs = [frame.names[name] for name in graph.outputs]
        return Graph(inputs, outputs, nodes, {frame.names[n]: t for n, t in declared.items()}, defaults)

    def _copy(self, graph: Graph, frame: _Frame, nodes: list[Node]) -> None:
        for node in graph.nodes:
            inputs = [name and frame.names[name] for name in node.inputs]
            attributes = {}
            for name, value in node.attributes.items():
                if (bound := self._attribute(value, f"{node.op}.{name}", frame)) is not None:
                    attributes[name] = bound
            if node.function_id in self._program.functions:
                self._call(node, inputs, attributes, frame, nodes)
            else:
                outputs = [self._define(name, frame) for name in node.outputs]
                identity = node.opset, node.domain, node.overload, node.name, frame.scope
                nodes.append(Node(node.op, inputs, outputs, attributes, *identity))

    def _attribute(self, value: Attribute, step: str, frame: _Frame) -> Attribute | None:
        bound = frame.bindings.get(value.reference) if value.reference else value
        if bound is None or not bound.holds_graphs:
            return bound
        graphs = []
        for graph in bound.items:
            # A graph that was passed to the function already has the final names of what it captures.
            names = {name: name if value.reference else frame.names[name] for name in graph.captured}
            graphs.append(self.graph(graph, frame.enter(step, names)))
        return Attribute(bound.type, graphs if isinstance(bound.value, list) else graphs[0])

    def _call(
        self, call: Node, inputs: list[str], given: dict[str, Attribute], frame: _Frame, nodes: list[Node]
    ) -> None:
        function = self._program.functions[call.function_id]
        body = function.body
        if len(inputs) > len(body.inputs) or len(call.outputs) > len(body.outputs):
            raise ValueError(f"it calls {call.op} with more inputs or outputs than that function has")
        defaults = {name: value for name, value in function.parameters.items() if value is not None}
        names = dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, inputs, strict=False))
        inner = dataclasses.replace(
            frame.enter(call.op, names), bindings=defaults | given, prefix=f"{call.op}/"
        )
        self._copy(body, inner, nodes)
        for name, result in zip(call.outputs, body.outputs, strict=False):
            if name:
                opset = self._program.opsets.get("", 18)
                output = self._define(name, frame)
                nodes.append(Node("Identity", [names[result]], [output], opset=opset, scope=frame.scope))
