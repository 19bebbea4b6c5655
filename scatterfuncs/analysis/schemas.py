"""What an operator's schema and attributes say about element types."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.graph.nodes import Attributes, bound_attributes, is_operator

Binding = Mapping[str, DataType]
"""The element type of each of a schema's type parameters, where it is known."""

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "output_type", "stash_type")
_CONSTANT_TYPES = {"float": ir.DataType.FLOAT, "int": ir.DataType.INT64, "string": ir.DataType.STRING}


@dataclasses.dataclass(frozen=True)
class Formal:
    """A formal input or output. Those with the same `variable` have the same type; None shares with none."""

    variable: str | None
    allowed: frozenset[ir.DataType]

    @property
    def only_type(self) -> ir.DataType | None:
        return next(iter(self.allowed)) if len(self.allowed) == 1 else None


@dataclasses.dataclass(frozen=True)
class OperatorTypes:
    """The type constraints of one version of an operator."""

    inputs: tuple[Formal, ...]
    outputs: tuple[Formal, ...]
    schema: onnx.defs.OpSchema

    def input(self, index: int) -> Formal:
        return _formal_at(self.inputs, index)

    def output(self, index: int) -> Formal:
        return _formal_at(self.outputs, index)


def _formal_at(formals: tuple[Formal, ...], index: int) -> Formal:
    # A variadic parameter is the last one.
    return formals[min(index, len(formals) - 1)] if formals else Formal(None, frozenset())


def operator_types(node: ir.Node, opset_imports: Mapping[str, int]) -> OperatorTypes | None:
    """The constraints on `node`, or None if ONNX has no schema for it."""
    version = opset_imports.get(node.domain) or (opset_imports.get("ai.onnx") if not node.domain else None)
    return None if version is None else _look_up(node.domain, node.op_type, version)


@functools.cache
def _look_up(domain: str, op_type: str, version: int) -> OperatorTypes | None:
    try:
        schema = onnx.defs.get_schema(op_type, version, domain)
    except onnx.defs.SchemaError:
        return None
    variables = {constraint.type_param_str for constraint in schema.type_constraints}

    def formal(parameter: onnx.defs.OpSchema.FormalParameter) -> Formal:
        # "seq(tensor(float))" and "tensor(float)" both have float elements.
        names = (text.rstrip(")").rpartition("(")[2].upper() for text in parameter.types)
        allowed = frozenset(ir.DataType[name] for name in names if name in ir.DataType.__members__)
        shared = parameter.type_str in variables and parameter.is_homogeneous
        return Formal(parameter.type_str if shared else None, allowed)

    return OperatorTypes(tuple(map(formal, schema.inputs)), tuple(map(formal, schema.outputs)), schema)


def bindings_key(bindings: Attributes) -> Hashable:
    """All of `bindings` that can bear on an element type."""

    def essence(attribute: ir.Attr) -> Hashable:
        if attribute.type == ir.AttributeType.INT:
            return attribute.value  # type: ignore[no-any-return]
        return getattr(attribute.value, "dtype", None)

    return frozenset((name, essence(attribute)) for name, attribute in bindings.items())


def type_from_attributes(
    node: ir.Node, operator: OperatorTypes, bindings: Attributes | None
) -> ir.DataType | int | None:
    """The type of an output whose type variable no input binds, or the index of the input that it follows."""
    attributes = bound_attributes(node, bindings)
    declared = operator.schema.attributes
    if is_operator(node, "Constant", "ConstantOfShape"):
        for name, attribute in attributes.items():
            if name in ("value", "sparse_value"):
                return getattr(attribute.value, "dtype", None)
            return _CONSTANT_TYPES.get(name.removeprefix("value_").removesuffix("s"))
        return ir.DataType.FLOAT
    for name in _TYPE_ATTRIBUTES:
        if name in attributes and attributes[name].is_ref():
            return None
        if name in declared:
            code = attributes[name].value if name in attributes else declared[name].default_value.i
            if code:
                return ir.DataType.__members__.get(code) if isinstance(code, str) else ir.DataType(code)
    if is_operator(node, "QuantizeLinear"):
        return ir.DataType.UINT8
    if is_operator(node, "DequantizeLinear"):
        return 1
    if is_operator(node, "SequenceEmpty"):
        return ir.DataType.FLOAT
    holds_elements = not node.domain and ("Sequence" in node.op_type or "Optional" in node.op_type)
    return 0 if node.inputs and (holds_elements or "dtype" in declared) else None


def schema_of(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    """The schema of a standard operator, or None if `opset` has no such operator."""
    operator = None if node.domain else _look_up("", node.op_type, opset)
    return None if operator is None else operator.schema


def parameters(values: Sequence[object], formals: Sequence[Any]) -> Iterator[str | None]:
    """The type parameter of each input or output. Operands that need not share a type have none."""
    for position in range(len(values)):
        formal = formals[min(position, len(formals) - 1)] if formals else None
        yield formal.type_str if formal is not None and formal.is_homogeneous else None


def bind(node: ir.Node, schema: onnx.defs.OpSchema, types: Mapping[ir.Value, DataType]) -> Binding:
    """The types of the node's tensor parameters. A fixed type, `tensor(int64)`, is its own parameter."""
    binding: dict[str, DataType] = {}
    for values, formals in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for value, parameter in zip(values, parameters(values, formals), strict=True):
            if value is not None and value in types and parameter is not None and admitted(schema, parameter):
                binding.setdefault(parameter, types[value])
    return binding


@functools.cache
def admitted(schema: onnx.defs.OpSchema, parameter: str) -> frozenset[DataType]:
    """The tensor types that the schema allows for a parameter."""
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    return tensor_types(allowed.get(parameter, [parameter]))


def tensor_types(names: Sequence[str]) -> frozenset[DataType]:
    return frozenset(dtype for dtype in DataType if f"tensor({dtype.name.lower()})" in names)


def same_type_inputs(node: ir.Node, opset_imports: Mapping[str, int]) -> list[list[int]]:
    """The positions of an operator's inputs, grouped by the type variable that they share."""
    groups: dict[str, list[int]] = {}
    if (operator := operator_types(node, opset_imports)) is not None:
        for slot, value in enumerate(node.inputs):
            if value is not None and (variable := operator.input(slot).variable) is not None:
                groups.setdefault(variable, []).append(slot)
    return list(groups.values())
