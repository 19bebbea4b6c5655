"""The versions at which an operator changed by more than its element types, from ONNX's schemas."""

from __future__ import annotations

import functools

import onnx

_REVIEWED = {
    14: "Add Div GRU Identity LSTM Mul RNN Sub",
    15: "BatchNormalization",
    16: "Loop",
    18: "LpPool Resize",
    19: "AveragePool Cast CastLike DequantizeLinear QuantizeLinear",
    20: "ReduceMax ReduceMin",
    21: "DequantizeLinear QLinearMatMul QuantizeLinear Transpose",
    22: "Dropout EyeLike LSTM",
    23: "DequantizeLinear QuantizeLinear Squeeze Unsqueeze",
    24: "QuantizeLinear",
    25: "Attention QuantizeLinear Transpose",
    27: "Range",
    28: "QuantizeLinear SpaceToDepth",
    29: "CausalConvWithState GatherND",
}
COMPATIBLE = frozenset(
    (op_type, version) for version, names in _REVIEWED.items() for op_type in names.split()
)
"""Changes that need no adapter: new wording, more types, or new operands whose defaults mean what the old did."""


@functools.cache
def changed_at(op_type: str, version: int) -> bool:
    """Whether this opset changed the operator's attributes, defaults, operands or the text that gives its rules."""
    if not onnx.defs.has(op_type, version - 1):
        return False
    before, after = (onnx.defs.get_schema(op_type, v) for v in (version - 1, version))
    return _meaning(before) != _meaning(after)


def _meaning(schema: onnx.defs.OpSchema) -> object:
    attributes = {
        name: (a.required, a.default_value.SerializeToString(), a.description.split())
        for name, a in schema.attributes.items()
    }
    operands = [(p.option, p.type_str, p.description.split()) for p in (*schema.inputs, *schema.outputs)]
    return (schema.doc or "").split(), attributes, operands
