"""Max, Min and their kin on int64, for releases of onnxruntime that get them wrong.

Release 1.23 on x86-64 compares the lower halves as signed numbers, so 2**31 comes out less than 0. Less is right there.
"""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.model_types import mark_settled, model_types, places
from scatterfuncs.graph.editing import Replacement
from scatterfuncs.graph.nodes import is_operator


def order_int64_by_less(model: ir.Model) -> bool:
    """Returns whether the model changed."""
    types, modified = model_types(model), False
    for node, scope, _, names in places(model):
        selects = is_operator(node, "Max", "Min", "Clip") and any(node.inputs[1:])
        if (selects or is_operator(node, "ReduceMax", "ReduceMin")) and types.get(
            node.outputs[0]
        ) == ir.DataType.INT64:
            build = Replacement(node, names, types)
            build.commit([_reduce(build) if node.op_type.startswith("Reduce") else _select(build)])
            mark_settled(scope, types)
            modified = True
    return modified


def _select(build: Replacement) -> ir.Value:
    result, *others = build.node.inputs
    for position, other in enumerate(others):
        larger = build.node.op_type == "Max" or (build.node.op_type == "Clip" and position == 0)
        if other is not None:
            result = build.op(
                "Where", build.op("Less", *((result, other) if larger else (other, result))), other, result
            )
    assert result is not None
    return result


def _reduce(build: Replacement) -> ir.Value:
    """Floats find the extreme roughly, and then exactly among the small offsets of those that tie."""
    x, *axes = build.node.inputs
    assert x is not None
    double, limit = ir.DataType.DOUBLE, 2**63 - 1024

    def reduced(value: ir.Value, **changes: int) -> ir.Value:
        return build.op(build.node.op_type, value, *axes, **{**build.node.attributes, **changes})

    def whole(value: ir.Value) -> ir.Value:
        bounds = [build.constant(bound, double) for bound in (-limit, limit)]
        return build.cast(build.op("Clip", value, *bounds), ir.DataType.INT64)

    rough = build.cast(x, double)
    extreme = reduced(rough, keepdims=1)
    loser = build.constant(-4096 if build.node.op_type == "ReduceMax" else 4096)
    offsets = build.op("Where", build.op("Equal", rough, extreme), build.op("Sub", x, whole(extreme)), loser)
    return build.op(
        "Add",
        whole(reduced(rough)),
        build.cast(reduced(build.cast(offsets, ir.DataType.INT32)), ir.DataType.INT64),
    )
