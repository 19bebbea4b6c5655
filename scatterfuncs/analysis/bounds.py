"""The least and the greatest value that the elements of an integer tensor can have."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

import onnx_ir as ir

from scatterfuncs.analysis.facts import VIEWS, Bounds, Fact, constant_tensor, read
from scatterfuncs.analysis.sizes import at_least
from scatterfuncs.graph.walking import made_by

LARGEST_SIZE = 2**36
"""Taken as the most elements in a tensor of symbolic size."""

MOVING = (*VIEWS, "Expand", "Gather", "GatherElements", "GatherND", "Slice", "Tile", "Transpose")
"""The operators whose result has only elements of their first operand."""

# The position of the result that holds positions.
_POSITIONS = {"ArgMax": 0, "ArgMin": 0, "NonZero": 0, "Shape": 0, "Size": 0, "TopK": 1}
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Max": max,
    "Min": min,
}


def bounds_of(fact: Fact) -> Bounds:
    """What the elements, the operators before them or else the type allow."""
    if fact.array is not None and fact.array.size and fact.array.dtype.kind in "biu":
        return int(fact.array.min()), int(fact.array.max())
    if fact.bounds is not None:
        return fact.bounds
    if fact.sizes is not None and fact.array is None and all(at_least(size, 0) for size in fact.sizes):
        return 0, LARGEST_SIZE
    return _type_bounds(fact.dtype)


def result_bounds(node: ir.Node, position: int, given: Sequence[Fact | None], result: Fact) -> Bounds | None:
    """The bounds of the node's output at `position`, or None if they are only those of its type."""
    if result.dtype is None or not result.dtype.is_integer():
        return None
    found = (0, LARGEST_SIZE) if _POSITIONS.get(node.op_type) == position else _bounds(node, given)
    lowest, highest = _type_bounds(result.dtype)
    # Beyond the type's range, a result wraps.
    fits = found is not None and lowest <= found[0] and found[1] <= highest and found != (lowest, highest)
    return found if fits else None


def _bounds(node: ir.Node, given: Sequence[Fact | None]) -> Bounds | None:
    operands = [bounds_of(fact or Fact()) for fact in given]
    if node.op_type in (*MOVING, "Cast", "CastLike"):
        return operands[0]
    if node.op_type == "Concat":
        return _hull(operands)
    if node.op_type == "Where":
        low, high = operands[2]
        return _hull([operands[1], (max(low, 0) if _replaces_negatives(node) else low, high)])
    if node.op_type == "Range" and operands[0][0] >= 0 and operands[2][0] > 0:
        return 0, min(max(operands[1][1], 0), operands[0][1] + LARGEST_SIZE * operands[2][1])
    if node.op_type == "Clip" and len(given) == 3:
        return _combined(min, _combined(max, *operands[:2]) if given[1] else operands[0], operands[2])
    if node.op_type == "Mod" and operands[1][0] >= 0 and not node.attributes.get_int("fmod"):
        return 0, operands[1][1]
    if node.op_type in _MONOTONIC and len(operands) == 2:
        return _combined(_MONOTONIC[node.op_type], *operands)
    return None


def _combined(combine: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    corners = list(itertools.starmap(combine, itertools.product(a, b)))
    return min(corners), max(corners)


def _hull(operands: Sequence[Bounds]) -> Bounds:
    return min(low for low, _ in operands), max(high for _, high in operands)


def _replaces_negatives(where: ir.Node) -> bool:
    """Whether it is `Where(x < 0, other, x)`."""
    if (test := made_by(where.inputs[0], "Less")) is None or test.inputs[0] is not where.inputs[2]:
        return False
    zero = read(constant_tensor(test.inputs[1]))
    return zero is not None and zero.size == 1 and zero.item() == 0


@functools.cache
def _type_bounds(dtype: ir.DataType | None) -> Bounds:
    if dtype == ir.DataType.BOOL:
        return 0, 1
    if dtype is not None and dtype.is_integer():
        return int(dtype.min), int(dtype.max)
    return -(2**64), 2**64  # which no integer type holds
