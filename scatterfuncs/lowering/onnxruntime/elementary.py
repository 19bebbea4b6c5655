"""Mend the elementary functions whose kernels in onnxruntime are further off than a few units in the last place.

- Tanh and Sigmoid of float32 exceed 1, so that `1 - tanh(x) ** 2` is negative. They are scaled back,
  since the Clip of other runtimes loses NaN.
- Sin and Cos of float64 lose every digit near their zeros, and release 1.23 has no such Cos. Both become the Sin of
  the distance to the nearest zero.
"""

from __future__ import annotations

import math

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import mark_settled, places
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import Replacement
from scatterfuncs.graph.nodes import is_operator

# These add up to pi. The first two have 30 bits, so that their products with up to 2**22 half turns are exact.
_PI = 3.141592651605606, 1.9841871583270443e-09, 1.034036596358821e-18
_MOST_TURNS = 2**22


def mend_elementary(model: ir.Model, types: Types) -> None:
    for node, scope, _, names in places(model):
        if not is_operator(node, "Sin", "Cos", "Tanh", "Sigmoid") or marks.MENDED in (node.name or ""):
            continue
        build, is_wave = Replacement(node, names, types), node.op_type in ("Sin", "Cos")
        if types.get(node.outputs[0]) == (DataType.DOUBLE if is_wave else DataType.FLOAT):
            result = _wave(build) if is_wave else _within_one(build)
            build.commit([result], tag=marks.MENDED)
            mark_settled(scope, types)


def _within_one(build: Replacement) -> ir.Value:
    (y,) = build.again(*build.node.inputs)
    return build.op("Div", y, build.op("Max", build.op("Abs", y), build.constant(1, DataType.FLOAT)))


def _wave(build: Replacement) -> ir.Value:
    def op(op_type: str, *operands: ir.Value | float | None) -> ir.Value:
        numbers = (build.constant(x, DataType.DOUBLE) if isinstance(x, int | float) else x for x in operands)
        return build.op(op_type, *numbers)

    x, is_cos = build.node.inputs[0], build.node.op_type == "Cos"
    turns = op("Mul", x, 1 / math.pi)
    whole = op("Ceil" if is_cos else "Round", turns)
    zero, rest = op("Sub", whole, 0.5) if is_cos else whole, x
    for part in _PI:
        rest = op("Sub", rest, op("Mul", zero, part))
    is_odd = op("Less", op("Floor", half := op("Mul", whole, 0.5)), half)
    rest = op("Mul", rest, op("Where", is_odd, -1, 1))
    # Further out the kernel's own reduction serves. It serves near 0 too, where a sine keeps the sign of a zero.
    size = op("Abs", turns)
    is_reduced = op("And", op("Less", 0.25, size), op("Less", size, _MOST_TURNS))
    sine = op("Sin", op("Where", is_reduced, rest, op("Mul", x, 0.5) if is_cos else x))
    return (
        op("Where", is_reduced, sine, op("Sub", 1, op("Mul", op("Mul", sine, sine), 2))) if is_cos else sine
    )
