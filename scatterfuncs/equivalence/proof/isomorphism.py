"""The proof of "identical": both programs, written out in an order that owes nothing to names, are equal.

Nodes are numbered as a walk back from the outputs meets them. Inputs are ordered, so that walk is the
same in any renamed or reordered copy. Hashes only choose where to start among dead nodes: a collision
could hide a match, and never make one.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Hashable

from scatterfuncs.equivalence.model.attributes import Attribute
from scatterfuncs.equivalence.model.graphs import Function, FunctionId, Graph, Node, Program
from scatterfuncs.equivalence.model.signatures import signature_key

_REFINEMENTS = 3


def identical(a: Program, b: Program) -> bool:
    table: dict[Hashable, int] = {}
    return _Forms(table).program(a) == _Forms(table).program(b)


class _Forms:
    """Gives equal forms the same number in `table`."""

    def __init__(self, table: dict[Hashable, int]) -> None:
        self._table = table
        self._functions: dict[FunctionId, int] = {}

    def _number(self, form: Hashable) -> int:
        return self._table.setdefault(form, len(self._table))

    def program(self, program: Program) -> Hashable:
        for key, function in program.functions.items():
            self._functions[key] = self._function(function)
        main = program.main.body
        overridable = bool(main.defaults) and program.ir_version >= 4
        return self._function(program.main), signature_key(main, main.inputs + main.outputs), overridable

    def _function(self, function: Function) -> int:
        parameters = tuple(
            (name, default and self._attribute(default, ChainMap(), []))
            for name, default in sorted(function.parameters.items())
        )
        return self._number((parameters, self._graph(function.body, ChainMap())[0]))

    def _attribute(self, attribute: Attribute, colours: ChainMap[str, int], operands: list[str]) -> Hashable:
        """What a subgraph captures joins `operands`, as further inputs of its node."""
        if not attribute.holds_graphs:
            return attribute.key
        forms = [self._graph(graph, colours) for graph in attribute.items]
        operands += [name for _, captured in forms for name in captured]
        return attribute.type, *(form for form, _ in forms)

    def _graph(self, graph: Graph, outer: ChainMap[str, int]) -> tuple[int, list[str]]:
        colours = {name: outer[name] for name in graph.captured}
        colours |= {name: hash((len(outer.maps), i)) for i, name in enumerate(graph.inputs)}
        scope = outer.new_child(colours)
        walk = _Walk(graph, colours)
        for node in graph.nodes:
            operands = list(node.inputs)
            attributes = tuple(
                (name, self._attribute(value, scope, operands))
                for name, value in sorted(node.attributes.items())
            )
            operator = self._functions.get(node.function_id, (node.function_id, node.opset))
            label = self._number((operator, attributes, len(node.inputs), tuple(map(bool, node.outputs))))
            walk.add(node, label, operands)
        defaults = tuple(graph.defaults[n].key if n in graph.defaults else None for n in graph.inputs)
        return self._number((defaults, walk.written())), list(walk.captured)


class _Walk:
    def __init__(self, graph: Graph, colours: dict[str, int]) -> None:
        self._graph = graph
        self._colours = colours
        self._parts: dict[Node, tuple[int, list[str]]] = {}
        self._places: dict[str, tuple[int, int]] = {name: (-1, i) for i, name in enumerate(graph.inputs)}
        self._places[""] = (-3, 0)
        self._met: set[Node] = set()
        self._order: list[Node] = []
        self._lines: list[Hashable] = []
        self.captured: list[str] = []

    def add(self, node: Node, label: int, operands: list[str]) -> None:
        self._parts[node] = label, operands
        self._paint(node, hash((label, *(self._colours.get(name, 0) for name in operands))))

    def written(self) -> Hashable:
        outputs = tuple(map(self._place, self._graph.outputs))
        self._write({})
        dead = [node for node in self._graph.nodes if node not in self._met]
        users = defaultdict(list)
        for node in dead:
            for slot, name in enumerate(self._parts[node][1]):
                if name not in self._places and name in self._graph.producers:
                    users[name].append((slot, node))
        shades = self._shades(dead, users)
        followers = {
            name: [node for _, node in sorted(uses, key=lambda use: (use[0], shades[use[1]]))]
            for name, uses in users.items()
        }
        for node in sorted(dead, key=shades.__getitem__):
            self._meet(node)
            self._write(followers)
        return outputs, tuple(self._lines)

    def _paint(self, node: Node, colour: int) -> None:
        for i, name in enumerate(node.outputs):
            if name:
                self._colours[name] = hash((colour, i))

    def _shades(self, dead: list[Node], users: dict[str, list[tuple[int, Node]]]) -> dict[Node, int]:
        """Tell dead nodes apart by all that they use, and all that uses them."""
        shades = {node: self._parts[node][0] for node in dead}
        for _ in range(_REFINEMENTS):
            for node in dead:
                operands = (self._places.get(name) or self._colours[name] for name in self._parts[node][1])
                shades[node] = hash((shades[node], *operands))
                self._paint(node, shades[node])
            for node in reversed(dead):
                uses = [
                    (i, slot, shades[user])
                    for i, name in enumerate(node.outputs)
                    for slot, user in users.get(name, ())
                ]
                shades[node] = hash((shades[node], *sorted(uses)))
        return shades

    def _meet(self, node: Node) -> None:
        if node not in self._met:
            self._met.add(node)
            self._places.update((name, (len(self._order), i)) for i, name in enumerate(node.outputs) if name)
            self._order.append(node)

    def _place(self, name: str) -> tuple[int, int]:
        if name not in self._places:
            if name in self._graph.producers:
                self._meet(self._graph.producers[name])
            else:
                self._places[name] = (-2, len(self.captured))
                self.captured.append(name)
        return self._places[name]

    def _write(self, followers: dict[str, list[Node]]) -> None:
        """Write the nodes met so far, and those connected to them."""
        while len(self._lines) < len(self._order):
            node = self._order[len(self._lines)]
            label, operands = self._parts[node]
            self._lines.append((label, *map(self._place, operands)))
            for name in node.outputs:
                for follower in followers.get(name, ()):
                    self._meet(follower)
