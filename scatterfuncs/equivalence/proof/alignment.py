"""Lines up two normal forms from their outputs back, and finds the first pair of nodes that differ."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scatterfuncs.equivalence.model.attributes import Attribute, Tensor
from scatterfuncs.equivalence.model.formatting import attribute_text, element_text, listed, node_text
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Node
from scatterfuncs.equivalence.model.signatures import type_name, type_text
from scatterfuncs.equivalence.proof.normal_form import NormalForm
from scatterfuncs.equivalence.proof.terms import (
    ABSENT,
    BODY,
    CONSTANT,
    INPUT,
    MISDECLARED,
    OUTPUT,
    schema_defaults,
)
from scatterfuncs.equivalence.report.excerpts import excerpt
from scatterfuncs.equivalence.report.findings import Difference, Place

Pair = tuple[int, int]
_REACH = 12


class Alignment:
    def __init__(self, a: NormalForm, b: NormalForm) -> None:
        self.a, self.b, self._terms = a, b, a.terms
        self.roots = [(p, q) for p, q in zip(a.outputs, b.outputs, strict=False) if p != q]
        self.children: dict[Pair, list[Pair]] = {}
        """For each pair of unequal terms that play the same part, such pairs among their operands."""
        self.causes: dict[Pair, int | None] = {}
        """The pairs that differ in themselves; with the position of an operand, if that is the cause."""
        visits: Counter[int] = Counter()
        pending = self.roots[::-1]
        while pending:
            pair = pending.pop()
            # A few partners for each term keep the time linear, however the two graphs are wired.
            if pair not in self.children and visits[pair[0]] < 4:
                visits[pair[0]] += 1
                self.children[pair] = self._descend(pair)
                pending += self.children[pair]

    def _operands(self, pair: Pair) -> list[Pair]:
        first, second = (self._terms[number] for number in pair)
        left, right = [*first.operands], [*second.operands]
        if pair[0] in self.a.commuted and len(left) == len(right) == 2:

            def likeness(partners: list[int]) -> int:
                pairs = zip(left, partners, strict=True)
                return sum(4 * (p == q) + (self._terms[p].op == self._terms[q].op) for p, q in pairs)

            right = max(right, right[::-1], key=likeness)
        return [*zip(left, right, strict=False), *zip(first.bodies, second.bodies, strict=False)]

    def _descend(self, pair: Pair) -> list[Pair]:
        first, second = (self._terms[number] for number in pair)
        operands = self._operands(pair)
        unequal = [(p, q) for p, q in operands if p != q]
        alike = len(first.operands) == len(second.operands) and all(
            getattr(first, field) == getattr(second, field)
            for field in ("op", "attributes", "version", "detail")
        )
        if not alike or not unequal:
            self.causes[pair] = None
            if pair[0] in self.b.names or pair[1] in self.a.names:  # one side has a node more
                return []
            similar = [(p, q) for p, q in unequal if self._terms[p].op == self._terms[q].op != INPUT]
            if first.op == second.op:
                return similar
            # Operands of different operators play different parts, so their constants are not paired.
            similar = [(p, q) for p, q in similar if p not in self._terms.tensors]
            return self._rejoined(pair) or similar or [child for child in unequal if self._are_linked(*child)]
        rewired = [(p, q) for p, q in unequal if self._is_rewired(p, q) and first.op != BODY]
        if rewired:
            self.causes[pair] = operands.index(rewired[0])
        return [child for child in unequal if child not in rewired]

    def _rejoined(self, pair: Pair) -> list[Pair]:
        """Beyond a stretch that was rewritten, the nearest like nodes that share an operand or a name."""

        def upstream(number: int, other: NormalForm) -> list[int]:
            found = [number]
            for term in found:
                fresh = (
                    n for n in self._terms[term].operands[:_REACH] if n not in other.names and n not in found
                )
                if len(found) < _REACH:
                    found += dict.fromkeys(fresh)
            return found[1:]

        candidates = upstream(pair[1], self.a)
        for p in upstream(pair[0], self.b):
            for q in candidates:
                if self._terms[p].op == self._terms[q].op and self._are_linked(p, q):
                    return [(p, q)]
        return []

    def _are_linked(self, p: int, q: int) -> bool:
        first, second = self._terms[p].operands, self._terms[q].operands
        if not first or not second or p in self.b.names or q in self.a.names:
            return False
        return bool({*first} & {*second}) or self.a.names.get(p) == self.b.names.get(q)

    def _is_rewired(self, p: int, q: int) -> bool:
        if ABSENT in (p, q):
            return True
        return (
            p in self.b.names
            and q in self.a.names
            and not (p in self._terms.tensors and q in self._terms.tensors)
        )

    def first_difference(self) -> Difference | None:
        if not self.causes:
            return None
        order = {name: i for i, node in enumerate(self.a.graph.walk()) for name in node.outputs}
        parents = {child: pair for pair, children in self.children.items() for child in children}

        def position(pair: Pair) -> tuple[int, int]:
            """An input or a constant counts where it is used."""
            leaf = self._terms[pair[0]].op in (INPUT, CONSTANT, BODY)
            user = parents.get(pair, pair) if leaf else pair
            return order.get(self.a.names.get(user[0], ""), len(order)), not leaf

        pair = min(self.causes, key=position)
        shown = parents[pair] if self._terms[pair[0]].op == BODY else pair
        parent = parents.get(shown)
        while parent and self._terms[parent[0]].op in (BODY, OUTPUT):
            parent = parents.get(parent)
        users = parent or (ABSENT, ABSENT)
        return Difference(
            self._how(pair), place(self.a, shown[0], users[0]), place(self.b, shown[1], users[1])
        )

    def _how(self, pair: Pair) -> str:
        p, q = pair
        first, second = self._terms[p], self._terms[q]

        def contrast(what: str, in_a: object, in_b: object) -> str:
            return f"{what} is {in_a} in a and {in_b} in b"

        if (slot := self.causes[pair]) is not None:
            x, y = self._operands(pair)[slot]
            what = "an operand" if p in self.a.commuted else f"input {slot}"
            return contrast(
                f"{what} of {first.op}", self.a.names.get(x, "absent"), self.b.names.get(y, "absent")
            )
        if first.op == second.op == CONSTANT:
            return _constant_change(self._terms.tensors[p], self._terms.tensors[q])
        if first.op == second.op == BODY:
            return "the subgraphs have different numbers of inputs or outputs"
        if first.op != second.op or first.op.startswith("<"):
            return f"a has {self._noun(self.a, p)} where b has {self._noun(self.b, q)}"
        if first.version != second.version:
            return contrast(f"the version of {first.op}", first.version, second.version)
        left, right = dict(first.attributes), dict(second.attributes)
        for name in sorted(left.keys() | right.keys()):
            if left.get(name) != right.get(name):
                texts = (self._attribute(form, number, name) for form, number in ((self.a, p), (self.b, q)))
                return contrast(f"attribute {name} of {first.op}", *texts)
        if len(first.operands) != len(second.operands):
            return contrast(f"the number of inputs of {first.op}", len(first.operands), len(second.operands))
        if first.detail != second.detail:
            return f"{first.op} has other outputs in a than in b"
        if first.depth != second.depth:
            return f"{first.op} lies within a subgraph on one side and outside it on the other"
        return (
            f"one side repeats {first.op}, which may give another value each time, where the other reuses it"
        )

    def _attribute(self, form: NormalForm, number: int, name: str) -> str:
        if name == "to" and self._terms.types[number] > 0:
            return type_name(self._terms.types[number])
        node = form.nodes[number]
        defaults: dict[str, Attribute] = schema_defaults(node.schema) if node.schema else {}
        return attribute_text(node.attributes.get(name, defaults.get(name)))

    def _noun(self, form: NormalForm, number: int) -> str:
        term = self._terms[number]
        if term.op == INPUT:
            name = form.names[number]
            default = form.graph.defaults.get(name)
            return f"the input {name}" + (f" with the default {attribute_text(default)}" if default else "")
        if term.op == OUTPUT:
            return f"output {term.detail} of {self._terms[term.operands[0]].op}"
        if term.op == MISDECLARED:
            assert isinstance(term.detail, int)
            return f"a {type_name(self._terms.types[number])} value declared as {type_name(term.detail)}"
        return "a constant" if term.op in (CONSTANT, INITIALIZER) else term.op


def interface_difference(a: NormalForm, b: NormalForm, how: str | None) -> Difference:
    """For graphs that differ in what they declare, rather than in a node."""

    def signature(form: NormalForm) -> Place:
        graph = form.graph
        inputs, outputs = (
            listed(
                [
                    f"{name}: {type_text(graph.declared.get(name))}" + " = ..." * (name in graph.defaults)
                    for name in names
                ]
            )
            for names in (graph.inputs, graph.outputs)
        )
        return Place("graph", "", "", "", f"({inputs}) -> ({outputs})")

    return Difference(how or "they declare other shapes or defaults", signature(a), signature(b))


def place(form: NormalForm, number: int, user: int = ABSENT) -> Place:
    """The node that gives a term, after two that feed it and before `user`."""
    name = form.names.get(number, "")

    def line(number: int) -> str:
        if number in form.nodes:
            return node_text(form.nodes[number])
        name = form.names[number]
        return f"{name}: {type_text(form.graph.declared[name])}" if name in form.graph.declared else name

    node = form.nodes.get(number)
    feeding = dict.fromkeys(form.values[name] for name in node.inputs if name) if node else {}
    return Place(
        op_type="input" if node is None else node.op.strip("<>"),
        node=node.name if node else "",
        value=name,
        scope=node.scope if node else "",
        text=line(number) if name or node else "absent",
        before=tuple(line(operand) for operand in list(feeding)[:3] if operand != number),
        after=(line(user),) if user in form.nodes else (),
        excerpt=excerpt(form.graph, name) if name else (),
    )


def node_place(form: NormalForm, node: Node, name: str) -> Place:
    return Place(node.op, node.name, name, node.scope, node_text(node), excerpt=excerpt(form.graph, name))


def _constant_change(a: Tensor, b: Tensor) -> str:
    kinds = [f"{type_name(tensor.proto.data_type)}{list(tensor.proto.dims)}" for tensor in (a, b)]
    if kinds[0] != kinds[1]:
        return f"a constant is {kinds[0]} in a and {kinds[1]} in b"
    first, second = (np.ascontiguousarray(tensor.array()).reshape(-1) for tensor in (a, b))
    if first.dtype.kind in "OSU":
        changed = first != second
    else:
        changed = (first.view(np.uint8) != second.view(np.uint8)).reshape(first.size, -1).any(axis=1)
    at = int(changed.argmax())
    values = f"{element_text(first[at])} in a and {element_text(second[at])} in b"
    if first.size == 1:
        return f"a constant is {values}"
    index = [int(i) for i in np.unravel_index(at, tuple(a.proto.dims))]
    return (
        f"a constant differs in {int(changed.sum()):,} of {first.size:,} elements: at {index} it is {values}"
    )
