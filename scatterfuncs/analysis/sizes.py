"""Symbolic sizes, and the operators through which exporters compute them."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

Size = int | str
"""A number, or a symbol. Equal symbols stand for equal numbers, none of them negative."""
Sizes = tuple[Size, ...]

MOST_SIZES = 16
"""A longer vector is not taken for a shape."""

_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Where", "Equal", "Less", "Greater")
_TO_THE_END = 2**63 - 1


@dataclasses.dataclass(frozen=True)
class Fact:
    """A value's shape and, for a short integer vector or a scalar, its elements; None where not known."""

    shape: Sizes | None = None
    contents: Sizes | None = None

    @property
    def numbers(self) -> list[int] | None:
        """The elements, if none is a symbol."""
        numbers = [size for size in self.contents or () if isinstance(size, int)]
        return numbers if self.contents is not None and len(numbers) == len(self.contents) else None


def shape_of(op_type: str, inputs: Sequence[Fact], attributes: Mapping[str, Any]) -> Sizes | None:
    """The shape of a node's result, for the operators of which more can be said than ONNX does."""
    shapes = [fact.shape for fact in inputs if fact.shape is not None]
    if op_type.startswith("Scatter"):
        return inputs[0].shape
    if op_type == "ConstantOfShape":
        return inputs[0].contents
    if op_type == "Reshape" and len(inputs) == 2 and inputs[1].contents is not None:
        return _reshaped(inputs[0].shape, inputs[1].contents, bool(attributes.get("allowzero")))
    if not shapes or len(shapes) < len(inputs):
        return None
    if op_type in _ELEMENTWISE and "broadcast" not in attributes:
        return _broadcast(shapes)
    if op_type == "Expand" and inputs[1].contents is not None:
        return _broadcast([shapes[0], inputs[1].contents])
    if op_type == "Concat" and shapes[0] and len(set(map(len, shapes))) == 1:
        axis = attributes["axis"] % len(shapes[0])
        return tuple(_sum(s) if i == axis else s[0] for i, s in enumerate(zip(*shapes, strict=True)))
    if op_type == "Slice" and _takes_all(inputs):
        return shapes[0]
    return None


def contents_of(
    op_type: str, inputs: Sequence[Fact], attributes: Mapping[str, Any], dtype: ir.DataType
) -> Sizes | None:
    """The elements of a node's int64 or bool result."""
    if op_type in ("Shape", "Size") and (shape := inputs[0].shape) is not None:
        return (
            (_product(shape),)
            if op_type == "Size"
            else shape[attributes.get("start") : attributes.get("end")]
        )
    parts = [fact.contents for fact in inputs if fact.contents is not None]
    if not parts or len(parts) < len(inputs):
        return None
    first, numbers = parts[0], [fact.numbers for fact in inputs]
    if op_type in ("Identity", "Reshape", "Squeeze", "Unsqueeze") or (
        op_type == "Cast" and dtype.is_integer()
    ):
        return first
    if op_type == "Concat" and all(len(fact.shape or ()) == 1 for fact in inputs):
        joined = tuple(size for part in parts for size in part)
        return joined if len(joined) <= MOST_SIZES else None
    if op_type in ("Gather", "Slice") and len(inputs[0].shape or ()) == 1 and all(numbers[1:]):
        if op_type == "Gather" and all(-len(first) <= i < len(first) for i in numbers[1] or ()):
            return tuple(first[i] for i in numbers[1] or ())
        if op_type == "Slice" and len(parts) > 1 and parts[4:] in ([], [(1,)]):
            return first[int(parts[1][0]) : int(parts[2][0])]
    if len(parts) == 2 and len(first) == len(parts[1]):
        pairs = list(zip(*parts, strict=True))
        if op_type == "Equal" and all(numbers):
            return tuple(int(a == b) for a, b in pairs)
        if op_type == "Add" and all(isinstance(size, str) or size >= 0 for size in (*first, *parts[1])):
            return tuple(map(_sum, pairs))
    return None


def _symbol(operation: str, *operands: Size) -> str:
    """A name for the result of a commutative operation. A digest, since nested names would double in length."""
    return "#" + hashlib.sha256(repr((operation, sorted(map(repr, operands)))).encode()).hexdigest()[:24]


def _sum(sizes: Sequence[Size]) -> Size:
    number = sum(size for size in sizes if isinstance(size, int))
    symbols = [size for size in sizes if isinstance(size, str)]
    if not symbols:
        return number
    return symbols[0] if len(symbols) == 1 and number == 0 else _symbol("+", number, *symbols)


def _product(sizes: Sequence[Size]) -> Size:
    number = math.prod(size for size in sizes if isinstance(size, int))
    symbols = [size for size in sizes if isinstance(size, str)]
    if not symbols or number == 0:
        return number
    return symbols[0] if len(symbols) == 1 and number == 1 else _symbol("*", number, *symbols)


def _broadcast(shapes: Sequence[Sizes]) -> Sizes:
    rank = max(map(len, shapes))
    result: list[Size] = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        others = set(column) - {1} or {1}
        numbers = [size for size in others if isinstance(size, int)]
        result.append(
            max(numbers) if numbers else others.pop() if len(others) == 1 else _symbol("|", *others)
        )
    return tuple(result)


def _reshaped(shape: Sizes | None, request: Sizes, allow_zero: bool) -> Sizes | None:
    if 0 in request and not allow_zero:
        if shape is None or 0 in request[len(shape) :]:
            return None
        request = tuple(shape[i] if size == 0 else size for i, size in enumerate(request))
    if -1 not in request:
        return request
    if shape is None:
        return None
    have, spent = collections.Counter(shape), collections.Counter(size for size in request if size != -1)
    rest, divisors = list((have - spent).elements()), list((spent - have).elements())
    number, divisor = math.prod(size for size in rest if isinstance(size, int)), _product(divisors)
    if isinstance(divisor, str) or divisor <= 0 or number % divisor:
        return None
    free = _product([number // divisor, *(size for size in rest if isinstance(size, str))])
    return tuple(free if size == -1 else size for size in request)


def _takes_all(inputs: Sequence[Fact]) -> bool:
    """Whether a Slice is the whole of its input."""
    shape = inputs[0].shape
    if not shape or len(inputs) < 3 or (ends := inputs[2].contents) is None:
        return False
    axes = inputs[3].numbers if len(inputs) > 3 else list(range(len(ends)))
    if axes is None or inputs[1].contents != (0,) * len(ends):
        return False
    if len(inputs) > 4 and inputs[4].contents != (1,) * len(ends):
        return False
    return all(end in (shape[axis % len(shape)], _TO_THE_END) for axis, end in zip(axes, ends, strict=False))
