"""Values as terms: two values with the same term number are always equal."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import onnx

from scatterfuncs.equivalence.model.attributes import Attribute, Tensor
from scatterfuncs.equivalence.model.graphs import Node, Reader

ABSENT = 0
"""The term of an optional input that is left out."""

INPUT, CONSTANT, OUTPUT, BODY, MISDECLARED = "<input>", "<constant>", "<output>", "<body>", "<misdeclared>"


class Term(NamedTuple):
    op: str
    operands: tuple[int, ...] = ()
    attributes: tuple[tuple[str, Hashable], ...] = ()
    version: int = 0
    bodies: tuple[int, ...] = ()
    detail: Hashable = None
    """Which input or constant this is, or which outputs a node has."""
    depth: int = 0
    """How many subgraphs lie around it. Moving a node across one changes whether and how often it runs."""
    draw: int = 0
    """Tells apart like nodes that may give different values."""


class Terms:
    """The terms of both sides.

    A term's type is an ONNX element type or, where that is not known, the negated number of a term that
    has the same type.
    """

    def __init__(self) -> None:
        self._numbers: dict[Term, int] = {}
        self.terms: list[Term] = []
        self.types: list[int] = []
        self.tensors: dict[int, Tensor] = {}
        self.add(Term("<absent>"))

    def __getitem__(self, number: int) -> Term:
        return self.terms[number]

    def add(self, term: Term, element_type: int = 0) -> int:
        number = self._numbers.setdefault(term, len(self.terms))
        if number == len(self.terms):
            self.terms.append(term)
            self.types.append(element_type or -number)
        return number

    def constant(self, tensor: Tensor) -> int:
        number = self.add(Term(CONSTANT, detail=tensor.key), tensor.proto.data_type)
        self.tensors.setdefault(number, tensor)
        return number


@functools.cache
def schema_defaults(schema: onnx.defs.OpSchema) -> dict[str, Attribute]:
    defaults = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {name: Reader({}, "").attribute(proto) for name, proto in defaults.items() if proto.type}


ELEMENT_TYPES = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


@functools.cache
def _type_rules(schema: onnx.defs.OpSchema) -> list[tuple[int, list[int]]]:
    """For each formal output: its only possible element type or 0, and the inputs that share its type."""
    rules = []
    for output in schema.outputs:
        fixed = ELEMENT_TYPES.get(next(iter(output.types)), 0) if len(output.types) == 1 else 0
        shared = [i for i, formal in enumerate(schema.inputs) if formal.type_str == output.type_str]
        rules.append((fixed, shared if output.is_homogeneous else []))
    return rules


def output_type(node: Node, index: int, inputs: Sequence[int], bodies: dict[str, list[int]]) -> int:
    """The type of an output, from those of the inputs and of the subgraphs' outputs; 0 if it is not known."""
    if not node.schema or not (rules := _type_rules(node.schema)):
        return 0
    if node.standard_op in ("If", "Loop", "Scan"):
        position = index + (node.op == "Loop")  # the body gives its condition first
        types = {body[position] if position < len(body) else 0 for body in bodies.values()}
        return max(types) if len(types) == 1 or (types and max(types) > 0) else 0
    fixed, shared = rules[min(index, len(rules) - 1)]
    if fixed:
        return fixed
    if types := {inputs[i] for i in shared if i < len(inputs) and inputs[i]}:
        return max(types)
    if node.standard_op == "ConstantOfShape":
        value = node.attributes.get("value")
        if value is None:
            return onnx.TensorProto.FLOAT
        return value.value.proto.data_type if isinstance(value.value, Tensor) else 0
    if not node.domain and len(node.outputs) == 1 and not node.op.startswith("Sequence"):
        for name in _TYPE_ATTRIBUTES:
            if name in node.attributes and isinstance(value := node.attributes[name].value, int):
                return max(value, 0)
    return 0
