"""Which values count as literals, and what a type can hold of them."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.graph.marks import LITERAL
from scatterfuncs.graph.nodes import is_operator

Array = npt.NDArray[Any]

FLOATS = frozenset({ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE})
INTEGERS = frozenset(ir.DataType[f"{sign}INT{bits}"] for sign in ("", "U") for bits in (8, 16, 32, 64))
NUMBERS = FLOATS | INTEGERS | {ir.DataType.BOOL}

MAX_LITERAL_SIZE = 64
"""A Constant node whose tensor has more elements than this is a weight."""

_NUMBER_ATTRIBUTES = {
    "value_float": ir.DataType.FLOAT,
    "value_floats": ir.DataType.FLOAT,
    "value_int": ir.DataType.INT64,
    "value_ints": ir.DataType.INT64,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Literal:
    """A constant that may take the type of what it meets."""

    value: ir.Value
    dtype: ir.DataType
    array: Array | None
    """None for a function's attribute, and for data in an external file."""
    typed: bool
    """Whether its author chose the type, as for a tensor, or only wrote a number."""
    location: str | None = None


def as_literal(value: ir.Value) -> Literal | None:
    """`value` as a literal, if it is a small Constant node or a one-element initializer that is no input."""
    node = value.producer()
    if node is None:
        if not value.is_initializer() or value.is_graph_input():
            return None
        return _tensor_literal(value, value.const_value, limit=1)
    if not is_operator(node, "Constant"):
        return None
    location = node.metadata_props.get(LITERAL)
    for name, attribute in node.attributes.items():
        if dtype := _NUMBER_ATTRIBUTES.get(name):
            array = None if attribute.is_ref() else np.array(attribute.value, dtype.numpy())
            return Literal(value, dtype, array, typed=False, location=location)
        if name == "value":
            return _tensor_literal(
                value, attribute.value, math.inf if location else MAX_LITERAL_SIZE, location
            )
    return None


def _tensor_literal(
    value: ir.Value, tensor: ir.TensorProtocol | None, limit: float, location: str | None = None
) -> Literal | None:
    if tensor is None or tensor.dtype not in NUMBERS or tensor.size > limit:
        return None
    array = None if isinstance(tensor, ir.ExternalTensor) else tensor.numpy()
    return Literal(value, tensor.dtype, array, typed=location is None, location=location)


def numbers_of(array: Array) -> list[Any]:
    """The elements as Python numbers, which compare exactly across types."""
    return list((array if array.dtype.kind in "biu" else array.astype(np.float64)).ravel().tolist())


def holds(dtype: ir.DataType, number: float) -> bool:
    """Whether `dtype` has exactly this number."""
    if dtype == ir.DataType.BOOL:
        return number in (0, 1)
    if dtype.is_integer():
        return bool(dtype.min <= number <= dtype.max) and number == int(number)
    if not dtype.is_floating_point() or math.isnan(number):
        return True
    with np.errstate(over="ignore"):
        return float(np.array(float(number)).astype(dtype.numpy())) == number


def loses_digits(array: Array, dtype: ir.DataType) -> bool:
    return not all(holds(dtype, number) for number in numbers_of(array))


def converted(array: Array, dtype: ir.DataType) -> Array:
    """`array` in another type; a float too large for it becomes infinite."""
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy())


def constant_node(array: Array, location: str | None = None) -> ir.Node:
    metadata = {LITERAL: location} if location else None
    return ir.node("Constant", [], {"value": ir.Tensor(array)}, metadata_props=metadata)


def type_name(dtype: ir.DataType) -> str:
    return "string" if dtype == ir.DataType.STRING else dtype.numpy().name
