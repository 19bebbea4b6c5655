"""Round constants that are cast to a half type beforehand, because onnxruntime may not."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import TypedPass, mark_settled, places
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.passes.constants import as_literal, constant_node, converted, loses_digits

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


class RoundLiteralsPass(TypedPass):
    """Feed each cast of a literal to a half type the very number that it should give, as a float32.

    onnxruntime skips the rounding of a CastLike that feeds an operator which it computes in float32, so that
    `x == 0.1` is false for the float16 0.1. It also rounds a float64 twice, by way of float32.
    Run this once each function has one set of types.
    """

    def edit(self, model: ir.Model, types: Types) -> bool:
        replaced = []
        for node, scope, _, names in places(model):
            if not is_operator(node, "Cast", "CastLike") or types.get(node.outputs[0]) not in _HALVES:
                continue
            dtype = types[node.outputs[0]]
            literal = None if node.inputs[0] is None else as_literal(node.inputs[0])
            if literal is None or literal.array is None or not loses_digits(literal.array, dtype):
                continue
            rounded = constant_node(converted(converted(literal.array, dtype), ir.DataType.FLOAT))
            rounded.name = rounded.outputs[0].name = names.fresh(f"{literal.value.name}_rounded")
            node.prepend(rounded)
            node.replace_input_with(0, rounded.outputs[0])
            replaced.append(literal.value)
            mark_settled(scope, types)
        remove_unused(replaced)
        return bool(replaced)
