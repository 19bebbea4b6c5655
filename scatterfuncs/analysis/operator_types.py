"""What an operator's schema and attributes say about element types."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence

import onnx
import onnx_ir as ir

from scatterfuncs.limits import MAX_NESTING

Attributes = Mapping[str, ir.Attr]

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


def is_operator(node: ir.Node | None, *op_types: str) -> bool:
    """Whether `node` is one of these standard operators."""
    return node is not None and node.op_type in op_types and not node.domain


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS and not attribute.is_ref():
            yield from attribute.as_graphs()


def bound_attributes(node: ir.Node, bindings: Attributes | None) -> dict[str, ir.Attr]:
    """The node's attributes with references resolved. With no `bindings`, references stay as they are."""
    bound = {}
    for name, attribute in node.attributes.items():
        if attribute.ref_attr_name is None or bindings is None:
            bound[name] = attribute
        elif attribute.ref_attr_name in bindings:
            bound[name] = bindings[attribute.ref_attr_name]
    return bound


def call_bindings(node: ir.Node, callee: ir.Function, bindings: Attributes | None) -> dict[str, ir.Attr]:
    """The attributes that `callee` sees in this call."""
    defaults = {name: given for name, given in callee.attributes.items() if given.value is not None}
    return defaults | bound_attributes(node, bindings)


def bindings_key(bindings: Attributes) -> Hashable:
    """All of `bindings` that can bear on an element type."""

    def essence(attribute: ir.Attr) -> Hashable:
        if attribute.type == ir.AttributeType.INT:
            return attribute.value  # type: ignore[no-any-return]
        return getattr(attribute.value, "dtype", None)

    return frozenset((name, essence(attribute)) for name, attribute in bindings.items())


def check_call(callee: ir.Function, callers: Sequence[ir.Function]) -> None:
    """Refuse a call that would never end, or would exhaust the stack."""
    if callee in callers:
        cycle = " -> ".join(function.name for function in [*callers[callers.index(callee) :], callee])
        raise ValueError(f"functions must not be recursive; got {cycle}")
    if len(callers) >= MAX_NESTING:
        raise ValueError(f"function calls must nest at most {MAX_NESTING} deep; got more at {callee.name}")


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
