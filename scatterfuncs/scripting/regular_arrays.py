"""A large array that a script computes at export is stored as a few operators, if its elements follow a pattern.

The pattern is read from the elements and checked bit for bit, so it does not matter how NumPy made them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.passes.constants import MAX_LITERAL_SIZE
from scatterfuncs.scripting.tracing import current

_LARGE = 2**16
_RANGE_OPSET = 11


def by_operators(array: npt.NDArray[Any]) -> ir.Value | None:
    """For one number, copies along a dimension, a progression of whole numbers, or constant diagonals."""
    if array.size <= MAX_LITERAL_SIZE or array.dtype.kind in "OSU":
        return None
    tracer, bits = current(), array.view(f"u{array.itemsize}")
    if _equal(bits, bits.flat[0]):
        return tracer.op("ConstantOfShape", _integers(array.shape), value=ir.Tensor(array.flat[:1]))
    if array.size < _LARGE or tracer.opset < _RANGE_OPSET:
        return None
    for axis in range(array.ndim):
        if array.shape[axis] > 1 and _equal(bits, bits.take([0], axis)):
            return tracer.op("Expand", _stored(array.take([0], axis)), _integers(array.shape))
    found = _progression(array.reshape(-1)) or _diagonals(array.squeeze(), bits.squeeze())
    has_shape = found is None or tracer.shapes[found].shape == array.shape
    return found if has_shape else tracer.op("Reshape", found, _integers(array.shape))


def _progression(vector: npt.NDArray[Any]) -> ir.Value | None:
    first, second, last = (float(vector[at]) for at in (0, 1, -1))
    if (
        first == second
        or last != first + (second - first) * (len(vector) - 1)
        or not abs(first) + abs(last) < 2**53
    ):
        return None
    start, step = int(first), int(second - first)
    stop = start + step * len(vector)
    expected, bits = np.arange(start, stop, step or 1).astype(vector.dtype, copy=False), f"u{vector.itemsize}"
    if not np.array_equal(expected.view(bits), vector.view(bits)):
        return None
    return current().op("Cast", _range(start, stop, step), to=int(ir.DataType.from_numpy(vector.dtype)))


def _diagonals(matrix: npt.NDArray[Any], bits: npt.NDArray[Any]) -> ir.Value | None:
    if matrix.ndim != 2 or not _equal(bits[1:, 1:], bits[:-1, :-1]):
        return None
    tracer, (rows, columns) = current(), matrix.shape
    starts = tracer.op("Reshape", _range(rows - 1, -1, -1), _integers([rows, 1]))
    positions = tracer.op("Add", starts, _range(0, columns, 1))
    return tracer.op("Gather", _stored(np.concatenate([matrix[:0:-1, 0], matrix[0]])), positions)


def _equal(a: npt.NDArray[Any], b: Any) -> bool:
    """A look at one corner settles it for most arrays."""
    b, corner = np.broadcast_to(b, a.shape), (slice(8),) * a.ndim
    return bool((a[corner] == b[corner]).all() and (a == b).all())


def _stored(array: npt.NDArray[Any]) -> ir.Value:
    return by_operators(array) or current().constant(array)


def _integers(numbers: Any) -> ir.Value:
    return current().constant(numbers, ir.DataType.INT64)


def _range(*bounds: int) -> ir.Value:
    return current().op("Range", *map(_integers, bounds))
