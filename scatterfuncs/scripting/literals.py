"""The constant tensor that holds a Python literal without losing a digit."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.errors import LiteralError


def is_literal(value: object) -> bool:
    """Whether `value` is a Python number, or a nested list of them, and so has no element type yet."""
    if isinstance(value, list | tuple):
        return all(is_literal(item) for item in value)
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def weak_type(number: Any) -> ir.DataType:
    """The type in which a Python number is computed."""
    if isinstance(number, bool):
        return ir.DataType.BOOL
    return ir.DataType.INT64 if isinstance(number, int) else ir.DataType.DOUBLE


def kind_of(dtype: ir.DataType) -> int:
    """0 for bool, 1 for an integer and 2 for a float. A Python number never takes a type of a lower kind."""
    return 0 if dtype == ir.DataType.BOOL else 1 if dtype.is_integer() else 2


def literal_array(value: Any) -> npt.NDArray[Any]:
    """A literal as bool, int64, uint64, float32 or float64: the first that holds it exactly."""
    numbers = np.array(value, dtype=object)
    if numbers.size and all(isinstance(number, bool) for number in numbers.flat):
        return numbers.astype(np.bool_)
    if all(isinstance(number, int) for number in numbers.flat):
        for integer in (np.int64, np.uint64):
            if all(np.iinfo(integer).min <= number <= np.iinfo(integer).max for number in numbers.flat):
                return numbers.astype(integer)
    wide = numbers.astype(np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    return narrow if np.array_equal(narrow, wide, equal_nan=True) else wide


def literal_argument(name: str, value: Any) -> npt.NDArray[Any]:
    """`literal_array` for the argument `name` of a call."""
    if type(value) is int and abs(value) < 2**63:
        return np.array(value, np.int64)  # the usual `size`, ten times as fast
    try:
        return literal_array(value)
    except ValueError:
        raise ValueError(f"{name} must be nested lists of equal lengths; got {reprlib.repr(value)}") from None


def literal_as(name: str, value: Any, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """A literal argument in the element type that it meets."""
    exact = literal_array(value)
    with np.errstate(all="ignore"):
        converted = exact.astype(dtype)
    if dtype.kind in "biu" and converted.tolist() != exact.tolist():
        raise LiteralError(f"{name} must hold numbers that {dtype} can represent; got {value!r}")
    return converted
