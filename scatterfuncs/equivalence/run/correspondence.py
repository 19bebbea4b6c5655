"""Pairs the inner values of two graphs by structure and by name, looking through changes of precision."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.model.floats import float_info
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Node

_CONVERSIONS = ("Identity", "Cast", "CastLike", "QuantizeLinear", "DequantizeLinear")
_QUANTISED = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits")
_INT8_STEP = 2.0**-8


def _epsilon(element: int) -> float:
    """0 for a type that is not floating, or not known."""
    info = element and float_info(onnx.helper.tensor_dtype_to_np_dtype(element))
    return float(info.eps) if info else 0.0


def is_quantised(side: Side) -> bool:
    live = side.graph.needed_for(side.graph.outputs)
    return any(word in op for op in {node.op for node in live.walk()} for word in _QUANTISED)


def precision(side: Side) -> float:
    """The relative step of the coarsest type in which it computes; 0 if that is no float."""
    if is_quantised(side):
        return _INT8_STEP
    terms = side.terms
    elements = {terms.types[number] for number in side.form.names if number not in terms.tensors}
    return max((_epsilon(element) for element in elements if element > 0), default=0.0)


def differ_in_precision(a: Side, b: Side) -> bool:
    first, second = precision(a), precision(b)
    return bool(first and second) and first != second


class Pair(NamedTuple):
    a: str
    b: str


class Flow:
    """The producers of one side's values, those in subgraphs included."""

    def __init__(self, side: Side) -> None:
        self._form = side.form
        self.nodes = {name: node for node in side.graph.walk() for name in node.outputs if name}
        self._sources: dict[str, str] = {}
        self._converted: dict[str, str] = {}
        for name, node in self.nodes.items():
            if self._converts(node, name):
                source = self._sources[name] = self.source(node.inputs[0])
                if _epsilon(side.form.type_of(name)) and node.op != "Identity":
                    self._converted[source] = name

    def _converts(self, node: Node, name: str) -> bool:
        if node.op not in _CONVERSIONS or not node.inputs or not node.inputs[0] or name != node.outputs[0]:
            return False
        types = (self._form.type_of(each) for each in (node.inputs[0], name))
        return not node.op.startswith("Cast") or all(map(_epsilon, types))

    def source(self, name: str) -> str:
        """The value before any conversion."""
        return self._sources.get(name, name)

    def as_used(self, source: str) -> str:
        """The value after quantisation, if any. Quantisers leave a Relu to the clipping of QuantizeLinear."""
        name = self._converted.get(source, source)
        return name if self.nodes.get(name) and self.nodes[name].op == "DequantizeLinear" else source

    def op(self, name: str) -> str:
        node = self.nodes.get(self.source(name))
        return "" if node is None else INITIALIZER if node.op == "Constant" else node.op


@dataclasses.dataclass
class Correspondence:
    a: Flow
    b: Flow
    partners: dict[str, str] = dataclasses.field(default_factory=dict)
    """For a computed value of `a`, the one that plays its part in `b`; both before any conversion."""

    def __post_init__(self) -> None:
        self._taken: set[str] = set()

    @classmethod
    def of(cls, a: Side, b: Side) -> Correspondence:
        """From the outputs back as far as the structure is alike, then from each value of the same name."""
        found = cls(Flow(a), Flow(b))
        found._extend(list(map(Pair, a.graph.outputs, b.graph.outputs)))
        for name in reversed(found.a.nodes):
            if name in found.b.nodes:
                found._extend([Pair(name, name)])
        return found

    def _extend(self, pending: list[Pair]) -> None:
        while pending:
            pair = pending.pop()
            x, y = self.a.source(pair.a), self.b.source(pair.b)
            ops = {self.a.op(x), self.b.op(y)}
            if x not in self.partners and y not in self._taken and not ops & {"", INITIALIZER}:
                self.partners[x] = y
                self._taken.add(y)
                pending += self._operands(self.a.nodes[x], self.b.nodes[y])

    def _operands(self, first: Node, second: Node) -> list[Pair]:
        def likeness(pairs: list[Pair]) -> int:
            return sum(
                2 * (self.a.source(x) == self.b.source(y)) + (self.a.op(x) == self.b.op(y)) for x, y in pairs
            )

        pairs = list(map(Pair, first.inputs, second.inputs))
        if first.op != second.op:  # one changed operator, or the end of a stretch that was rewritten
            alike = len(first.inputs) == len(second.inputs) and all(
                self.a.op(x) == self.b.op(y) for x, y in pairs
            )
            return pairs if alike else []
        if first.op in ("Add", "Mul"):
            pairs = max(pairs, list(map(Pair, first.inputs, second.inputs[::-1])), key=likeness)
        for name, value in first.attributes.items():
            if value.holds_graphs and name in second.attributes and second.attributes[name].holds_graphs:
                for left, right in zip(value.items, second.attributes[name].items, strict=False):
                    pairs += map(Pair, left.outputs, right.outputs)
        # A value whose name says that it has another partner waits for that one.
        return [
            (pair) for pair in pairs if self.a.op(pair.a) == self.b.op(pair.b) or not self._has_namesake(pair)
        ]

    def _has_namesake(self, pair: Pair) -> bool:
        x = self.a.source(pair.a)
        return (
            x in self.b.nodes and self.b.source(x) != self.b.source(pair.b) and self.b.op(x) == self.a.op(x)
        )
