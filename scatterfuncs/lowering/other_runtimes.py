"""Respell the operators that OpenVINO or the WebGPU provider get wrong at edge values.

- WebGPU's Asinh and Acosh overflow in a square.
- Its logical operators take the shader of a broadcast column for that of a broadcast row, if a model has both.
- OpenVINO's Expand refuses an empty shape that is computed, which is how a result waits for a script's checks.
- Its Exp, Max, Min and Cast to bool lose NaN, and it makes a float64 constant finite.
- It holds uint64 as int32, so a negative count for a shift stays negative.
- Its IsNaN spoils the nodes that it is fused with.
"""

from __future__ import annotations

import math

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.call_sites import shapes_by_call
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import Array, constant_tensor, read
from scatterfuncs.analysis.model_types import mark_settled, places
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import Replacement
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by, skip_back


def suit_other_runtimes(model: ir.Model, types: Types, *, loses_nan: bool) -> None:
    columns = _boolean_columns(model)
    for node, scope, _, names in places(model):
        if node.domain or getattr(scope, "domain", "") == marks.DOMAIN or marks.MENDED in (node.name or ""):
            continue
        build = Replacement(node, names, types)
        result = _widened(build, columns[node]) if node in columns else _respelled(build, loses_nan)
        if result is not None:
            build.commit([result], tag=marks.MENDED)
            mark_settled(scope, types)


def _boolean_columns(model: ir.Model) -> dict[ir.Node, int]:
    """The position of each operand of a logical operator that is repeated along the last axis."""
    found = {}
    for graph, shapes in shapes_by_call(model):
        for node in (node for node in graph.all_nodes() if is_operator(node, "And", "Or", "Xor")):
            widths = [(shapes[value].shape or (1,))[-1] for value in node.inputs]
            if widths.count(1) == 1 and shapes[node.inputs[slot := widths.index(1)]].size != 1:
                found[node] = slot
    return found


def _widened(build: Replacement, slot: int) -> ir.Value:
    column, other = build.node.inputs[slot], build.node.inputs[1 - slot]
    return build.again(build.op("Expand", column, build.op("Shape", other)), other)[0]


def _respelled(build: Replacement, loses_nan: bool) -> ir.Value | None:
    node, op = build.node, build.op
    if (
        node.op_type == "Expand"
        and (cut := made_by(node.inputs[1], "Slice"))
        and cut.inputs[1] is cut.inputs[2]
    ):
        return build.again(node.inputs[0], op("Concat", node.inputs[1], op("Shape", node.inputs[0]), axis=0))[
            0
        ]
    x = node.inputs[0] if node.inputs else None
    if node.op_type == "Less" and (signed := _made_unsigned(x, _constant(node.inputs[1]), build.types)):
        is_natural = op("GreaterOrEqual", signed, build.constant(0, build.types[signed]))
        return op("And", *build.again(*node.inputs), is_natural)
    if x is None or not (dtype := build.types.get(x, DataType.UNDEFINED)).is_floating_point():
        return None
    if node.op_type in ("Asinh", "Acosh"):
        size = op("Abs", x) if node.op_type == "Asinh" else x
        far = op("Mul", op("Add", op("Log", size), build.constant(math.log(2), dtype)), op("Sign", x))
        return op(
            "Where", op("Greater", size, build.constant(4**dtype.itemsize * 10, dtype)), far, *build.again(x)
        )
    if loses_nan and node.op_type == "Cast" and build.types.get(node.outputs[0]) == DataType.BOOL:
        return op("Not", op("Equal", x, build.constant(0, dtype)))
    if loses_nan and node.op_type == "Equal" and dtype == DataType.DOUBLE:
        limit = _constant(node.inputs[1])
        if limit is not None and not limit.ndim and math.isinf(limit):
            is_fixed = op("Equal", x, op("Mul", x, build.constant(0.25, dtype)))
            return op("And", is_fixed, op("Less" if limit < 0 else "Greater", x, build.constant(0, dtype)))
    if loses_nan and node.op_type == "IsNaN":
        return op("Not", op("Equal", x, x))
    if not loses_nan or node.op_type not in ("Exp", "Max", "Min"):
        return None
    (result,) = build.again(*node.inputs)
    for operand in filter(_may_be_nan, node.inputs):  # subtracting 0 keeps the sign of a zero
        is_number = op("Equal", operand, operand)
        result = op("Sub", result, op("Where", is_number, build.constant(0, dtype), operand))
    return result


def _made_unsigned(value: ir.Value | None, bound: Array | None, types: Types) -> ir.Value | None:
    """The signed integers behind `value`, if a cast to uint64 has put the negative ones above `bound`."""
    if value is None or types.get(value) != DataType.UINT64 or bound is None or bound.ndim or bound > 2**63:
        return None
    source = cast.inputs[0] if (cast := made_by(value, "Cast")) else None
    return source if source is not None and types.get(source) == DataType.INT64 else None


def _constant(value: ir.Value | None) -> Array | None:
    return read(constant_tensor(value and skip_back(value, "Cast", "CastLike")))


def _may_be_nan(value: ir.Value | None) -> bool:
    array = _constant(value)
    return array is None or bool((array != array).any())
