"""The proof of "equivalent": the outputs of both inlined graphs are the same terms.

Names, order, dead nodes and repeated nodes vanish in a term. Beyond that:

- an operator is its version, whichever opset it comes from, with its default attributes filled in;
- a Constant in any spelling is the initializer with the same bits;
- Identity, and a cast to the type that a value has already, are that value;
- CastLike is Cast where the type is known, and a cast of a constant is the constant that it gives;
- the operands of an exactly commutative operator are sorted.

A random or unknown operator is never merged with another.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Hashable, Sequence

import onnx

from scatterfuncs.equivalence.model.attributes import Attribute, constant_tensor
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Node, find_schema
from scatterfuncs.equivalence.model.signatures import element_type
from scatterfuncs.equivalence.proof.constant_folding import FLOATS, fold_cast
from scatterfuncs.equivalence.proof.terms import (
    ABSENT,
    BODY,
    INPUT,
    MISDECLARED,
    OUTPUT,
    Term,
    Terms,
    output_type,
    schema_defaults,
)

_COMMUTATIVE = {"Add", "Mul", "Sum", "Mean", "And", "Or", "Xor", "Equal"}
_COMMUTATIVE |= {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}
_RANDOM = {
    "RandomNormal",
    "RandomUniform",
    "RandomNormalLike",
    "RandomUniformLike",
    "Bernoulli",
    "Multinomial",
}


def is_random(node: Node) -> bool:
    if node.standard_op == "Dropout":
        return node.opset < 7 or any(node.inputs[2:])
    return node.standard_op in _RANDOM


class NormalForm:
    """The term of every value of an inlined graph."""

    def __init__(self, graph: Graph, terms: Terms) -> None:
        self.graph = graph
        self.terms = terms
        self.values: dict[str, int] = {"": ABSENT}
        self.nodes: dict[int, Node] = {}
        """For each term, the first node that gives it."""
        self.names: dict[int, str] = {}
        self.misdeclared = False
        self.commuted: set[int] = set()
        self._declared: dict[str, int] = {}
        self._draws: Counter[Term] = Counter()
        types = [element_type(graph.declared.get(name)) for name in graph.inputs]
        self.outputs = self._graph(graph, types, 0)

    def type_of(self, name: str) -> int:
        """The element type of a value, or 0 if it is not known."""
        return max(self.terms.types[self.values.get(name, ABSENT)], 0) or self._declared.get(name, 0)

    def _graph(self, graph: Graph, input_types: Sequence[int], depth: int) -> tuple[int, ...]:
        positions: Counter[bool] = Counter()
        for i, name in enumerate(graph.inputs):
            known = input_types[i] if i < len(input_types) else 0
            default = graph.defaults[name].key if name in graph.defaults else None
            optional = default is not None and depth == 0
            term = Term(INPUT, detail=(positions[optional], known, default), depth=depth)
            positions[optional] += 1
            self._define(name, self.terms.add(term, known), graph)
        # Live nodes first, in the order of need, so that draws are counted alike in a reordered copy.
        for node in graph.ordered([*graph.producing(graph.outputs), *graph.nodes]):
            for name, number in zip(node.outputs, self._node(node, depth), strict=True):
                if name:
                    self._define(name, number, graph, node)
        return tuple(self.values[name] for name in graph.outputs)

    def _define(self, name: str, number: int, graph: Graph, node: Node | None = None) -> None:
        declared, actual = element_type(graph.declared.get(name)), self.terms.types[number]
        numbers = [number]
        if declared and actual > 0 and declared != actual:  # a runtime refuses this
            self.misdeclared = True
            numbers.append(self.terms.add(Term(MISDECLARED, (number,), detail=declared), actual))
        for number in numbers:
            if self.names.setdefault(number, name) == name and node:
                self.nodes.setdefault(number, node)
        self.values[name] = number
        if declared:
            self._declared[name] = declared

    def _node(self, node: Node, depth: int) -> list[int]:
        terms, schema = self.terms, node.schema
        operands = [self.values[name] for name in node.inputs]
        attributes = node.attributes
        if schema:
            attributes = schema_defaults(schema) | attributes
            while operands and operands[-1] == ABSENT and not _is_variadic(schema):
                operands.pop()
        if len(node.outputs) == 1 and (schema or node.op == INITIALIZER):
            simpler = self._simplified(node, operands, attributes, depth)
            if simpler is not None:
                return [simpler]
        if commutes := self._commutes(node, operands):
            operands.sort()

        types = [terms.types[operand] for operand in operands]
        keys: list[tuple[str, Hashable]] = []
        bodies: list[int] = []
        body_types: dict[str, list[int]] = {}
        for name, value in sorted(attributes.items()):
            keys.append((name, len(value.items) if value.holds_graphs else value.key))
            for graph in value.items if value.holds_graphs else ():
                outputs = self._graph(graph, _body_input_types(node, types), depth + 1)
                bodies.append(terms.add(Term(BODY, outputs, detail=len(graph.inputs))))
                body_types[name] = [terms.types[output] for output in outputs]

        term = Term(
            f"{node.domain}::{node.op}" if node.domain else node.op,
            tuple(operands),
            tuple(keys),
            schema.since_version if schema else node.opset,
            tuple(bodies),
            (node.overload, *map(bool, node.outputs)),
            depth,
        )
        if not schema or is_random(node):
            self._draws[term] += 1
            term = term._replace(draw=self._draws[term])
        first = terms.add(term, output_type(node, 0, types, body_types))
        self.nodes.setdefault(first, node)
        if commutes:
            self.commuted.add(first)
        return [
            terms.add(Term(OUTPUT, (first,), detail=i), output_type(node, i, types, body_types))
            if i
            else first
            for i in range(len(node.outputs))
        ]

    def _simplified(
        self, node: Node, operands: list[int], attributes: dict[str, Attribute], depth: int
    ) -> int | None:
        op, terms = node.standard_op, self.terms
        if ABSENT in operands or (node.schema and not attributes.keys() <= _attribute_names(node.schema)):
            return None
        if op in ("Constant", INITIALIZER) and not operands:
            tensor = constant_tensor(attributes)
            return terms.constant(tensor) if tensor else None
        if op == "Identity" and len(operands) == 1:
            return operands[0]
        if op == "CastLike" and len(operands) == 2:
            to = terms.types[operands[1]]
        elif op == "Cast" and len(operands) == 1 and "to" in attributes:
            to = attributes["to"].value
            if not isinstance(to, int) or to <= 0:
                return None
        else:
            return None
        source = operands[0]
        if terms.types[source] == to:
            return source
        if source in terms.tensors and (folded := fold_cast(terms.tensors[source], to)):
            return terms.constant(folded)
        cast = find_schema("Cast", node.opset)
        assert cast
        keys = {name: value.key for name, value in (schema_defaults(cast) | attributes).items()}
        if to > 0:
            keys["to"] = Attribute(onnx.AttributeProto.INT, to).key
        op, sources = ("Cast", (source,)) if to > 0 else ("CastLike", (source, -to))
        return terms.add(Term(op, sources, tuple(sorted(keys.items())), cast.since_version, depth=depth), to)

    def _commutes(self, node: Node, operands: list[int]) -> bool:
        if not node.schema or node.opset < 8:  # broadcasting used to go one way only
            return False
        if node.standard_op in ("Max", "Min"):  # on floats, order decides between 0.0 and -0.0
            known = max((self.terms.types[operand] for operand in operands), default=0)
            return known > 0 and known not in FLOATS
        return node.standard_op in _COMMUTATIVE and len(operands) == 2


@functools.cache
def _attribute_names(schema: onnx.defs.OpSchema) -> frozenset[str]:
    return frozenset(schema.attributes)


@functools.cache
def _is_variadic(schema: onnx.defs.OpSchema) -> bool:
    return any(formal.option == onnx.defs.OpSchema.FormalParameterOption.Variadic for formal in schema.inputs)


def _body_input_types(node: Node, types: list[int]) -> list[int]:
    if node.standard_op == "Loop":
        return [onnx.TensorProto.INT64, onnx.TensorProto.BOOL, *types[2:]]
    return types if node.standard_op == "Scan" and node.opset >= 9 else []
