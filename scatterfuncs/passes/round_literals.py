"""Round constants that are cast to a half type beforehand, because onnxruntime may not."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from scatterfuncs.passes.literals import as_literal, constant_node, converted, drop_if_unused, loses_digits
from scatterfuncs.passes.operator_types import is_operator
from scatterfuncs.passes.replacement import Names

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def round_literals(graph_or_function: ir.Graph | ir.Function, types: Mapping[ir.Value, ir.DataType]) -> bool:
    """Feed each cast of a literal to a half type the number that it should give. Returns whether any changed.

    onnxruntime skips the rounding of a CastLike that feeds an operator which it computes in float32, so that
    `x == 0.1` is false for the float16 0.1. It also rounds a float64 twice, by way of float32. The body must
    serve `types` alone. The new constants are float32, and are not in `types`.
    """
    names = None
    for node in list(ir.traversal.RecursiveGraphIterator(graph_or_function)):
        if not is_operator(node, "Cast", "CastLike") or (dtype := types.get(node.outputs[0])) not in _HALVES:
            continue
        literal = None if node.inputs[0] is None else as_literal(node.inputs[0])
        if literal is None or literal.array is None or not loses_digits(literal.array, dtype):
            continue
        names = names or Names(graph_or_function)
        rounded = constant_node(
            converted(converted(literal.array, dtype), ir.DataType.FLOAT), literal.location
        )
        rounded.name = rounded.outputs[0].name = names.fresh(f"{literal.value.name}_rounded")
        node.prepend(rounded)
        node.replace_input_with(0, rounded.outputs[0])
        drop_if_unused(literal.value)
    return names is not None
