"""Which element types an operator runs in: by its schema, and on onnxruntime's CPU provider."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir import DataType

Binding = Mapping[str, DataType]
"""The element type of each of a schema's type parameters, where it is known."""

# The scatter kernels are registered for every type, and fail on these only when they run.
_HALVES = (DataType.FLOAT16, DataType.BFLOAT16)
_MISSING_REDUCTIONS = {
    ("ScatterElements", "add"): _HALVES,
    ("ScatterElements", "mul"): _HALVES,
    ("ScatterElements", "max"): (DataType.BFLOAT16, DataType.BOOL),
    ("ScatterElements", "min"): (DataType.BFLOAT16, DataType.BOOL),
    ("ScatterND", "add"): _HALVES,
    ("ScatterND", "mul"): _HALVES,
    ("ScatterND", "max"): (*_HALVES, DataType.BOOL),
    ("ScatterND", "min"): (*_HALVES, DataType.BOOL),
}
# onnxruntime turns these into an initializer and a Cast.
_NEED_NO_KERNEL = ("Constant", "CastLike")
# onnxruntime's float64 kernels for the first three only raise, and it expands the others into ones that have none.
_NO_FLOAT64 = ("GRU", "LSTM", "RNN", "HardSwish", "Mish")
_OPEN_ENDED = 2**31 - 1


def has_kernel(node: ir.Node, types: Mapping[ir.Value, DataType], opset: int) -> bool:
    """Whether `opset` admits the node's element types and onnxruntime's CPU provider runs them.

    Nothing is held against a node for a type that `types` lacks, or for being outside the standard domain.
    """
    schema = schema_of(node, opset)
    return schema is None or runs(node, schema, bind(node, schema, types))


def schema_of(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    """The schema of a standard operator, or None if `opset` has no such operator."""
    return _schema(node.op_type, opset) if node.domain == "" else None


@functools.cache
def _schema(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op_type, opset) if onnx.defs.has(op_type, opset) else None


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
    return _tensor_types(allowed.get(parameter, [parameter]))


def runs(node: ir.Node, schema: onnx.defs.OpSchema, binding: Binding) -> bool:
    """Whether the node would be valid, and would run, with these types."""
    if any(dtype not in admitted(schema, parameter) for parameter, dtype in binding.items()):
        return False
    if (reduction := node.attributes.get("reduction")) is not None:
        for (op_type, name), missing in _MISSING_REDUCTIONS.items():
            # A function's attribute may turn out to be any reduction.
            if op_type == node.op_type and reduction.value in (name, None) and binding.get("T") in missing:
                return False
    has_doubles = DataType.DOUBLE in binding.values()
    if has_doubles and node.op_type in _NO_FLOAT64:
        return False
    if node.op_type in _NEED_NO_KERNEL or _is_registered(schema, binding):
        return True
    # An operator that has a float32 kernel is not reliably expanded into its definition for float64.
    narrowed = {p: DataType.FLOAT if t == DataType.DOUBLE else t for p, t in binding.items()}
    if has_doubles and _is_registered(schema, narrowed):
        return False
    # onnxruntime itself runs a float16 node that has no kernel in float32.
    promoted = {p: DataType.FLOAT if t == DataType.FLOAT16 else t for p, t in binding.items()}
    if _is_registered(schema, promoted):
        return True
    # It also expands an operator that is defined as a function, into ones that have these types.
    expands = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    floats = {t for t in promoted.values() if t.is_floating_point()}
    return bool(expands) and bool(floats) and floats <= {DataType.FLOAT, DataType.DOUBLE}


def _is_registered(schema: onnx.defs.OpSchema, binding: Binding) -> bool:
    return any(
        all(dtype in kernel[parameter] for parameter, dtype in binding.items() if parameter in kernel)
        for kernel in _kernels(schema.name, schema.since_version)
    )


@functools.cache
def _kernels(op_type: str, version: int) -> list[dict[str, frozenset[DataType]]]:
    found = []
    for kernel in _registry()[op_type]:
        first, last = kernel.version_range
        # An open-ended kernel serves the version that it was written for, and no later one.
        if first == version or first < version <= last < _OPEN_ENDED:
            found.append({name: _tensor_types(names) for name, names in kernel.type_constraints.items()})
    return found


@functools.cache
def _registry() -> defaultdict[str, list[Any]]:
    from onnxruntime.capi import _pybind_state

    registry = defaultdict(list)
    for kernel in _pybind_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain == "":
            registry[kernel.op_name].append(kernel)
    return registry


def _tensor_types(names: Sequence[str]) -> frozenset[DataType]:
    return frozenset(dtype for dtype in DataType if f"tensor({dtype.name.lower()})" in names)
