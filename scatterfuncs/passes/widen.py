"""The body of `widened`, which library code calls on a value before accumulating it."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import turn_into

_ACCUMULATORS = {
    **dict.fromkeys((DataType.FLOAT16, DataType.BFLOAT16), DataType.FLOAT),
    **dict.fromkeys((DataType.INT8, DataType.INT16, DataType.UINT8, DataType.UINT16), DataType.INT32),
    **dict.fromkeys((DataType.UINT32, DataType.BOOL), DataType.INT64),
}


def is_widened(function: ir.Function) -> bool:
    names = (function.name, function.metadata_props.get(marks.TEMPLATE))
    return function.domain == marks.DOMAIN and marks.WIDENED in names


def widened_type(dtype: DataType) -> DataType:
    """The type in which values of `dtype` accumulate."""
    return _ACCUMULATORS.get(dtype, dtype)


def widen(function: ir.Function, dtype: DataType) -> bool:
    """Give `widened` its body for `dtype`: a Cast, or Identity. Returns whether it changed."""
    function.metadata_props[marks.TEMPLATE] = marks.WIDENED  # a renamed copy must be known again
    wide = widened_type(dtype)
    op_type, attributes = ("Identity", {}) if wide == dtype else ("Cast", {"to": int(wide)})
    body = [(node.op_type, {name: a.value for name, a in node.attributes.items()}) for node in function]
    if body == [(op_type, attributes)]:
        return False
    turn_into(function[0], op_type, function.inputs[0], **attributes)
    return True
