"""The element types in which onnxruntime's CPU provider runs an operator."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.baseline_kernels import MISSING
from scatterfuncs.analysis.schemas import Binding, admitted, tensor_types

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


def runs(node: ir.Node, schema: onnx.defs.OpSchema, binding: Binding, *, installed: bool = True) -> bool:
    """Whether the node would be valid with these types, and run in the `installed` release or else in every one."""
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
    expands = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    if not installed and node.op_type not in _NEED_NO_KERNEL:
        unlisted = {DataType.BFLOAT16} if expands else set()
        return not any(t in MISSING.get(f"{node.op_type}.{p}", unlisted) for p, t in binding.items())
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
            found.append({name: tensor_types(names) for name, names in kernel.type_constraints.items()})
    return found


@functools.cache
def _registry() -> defaultdict[str, list[Any]]:
    from onnxruntime.capi import _pybind_state

    registry = defaultdict(list)
    for kernel in _pybind_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain == "":
            registry[kernel.op_name].append(kernel)
    return registry
