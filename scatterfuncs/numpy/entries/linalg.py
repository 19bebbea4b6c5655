"""Systems of equations, determinants and Cholesky factors, for batches of small matrices.

Inside, a matrix has its rows and columns first and the batch last, so that each operator runs over long contiguous
stretches. Each turn removes a row and a column. NumPy too computes all of these in float64.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array, DType
from scatterfuncs.numpy.core import (
    Size,
    broadcast,
    cast,
    count_to,
    emit,
    moved,
    product,
    repeat_turns,
    require,
    reshaped,
    same,
    shape_text,
    size,
)
from scatterfuncs.numpy.entries.assembly import concatenate
from scatterfuncs.numpy.entries.creation import eye, zeros
from scatterfuncs.numpy.entries.elementwise import exp, floats, log, sign, sqrt, where
from scatterfuncs.numpy.entries.products import matmul
from scatterfuncs.numpy.entries.reductions import prod, sum_
from scatterfuncs.numpy.entries.views import broadcast_shapes, copy_of
from scatterfuncs.numpy.promotion import FLOAT64
from scatterfuncs.numpy.table import entry

_UNROLLED = 8  # larger matrices, and those of a symbolic size, take a Loop

SlogdetResult = collections.namedtuple("SlogdetResult", ["sign", "logabsdet"])


def _result_type(*arrays: Array) -> DType:
    for x in arrays:
        require(
            not floats(x) or x.type.itemsize > 2,
            f"np.linalg needs float32 or float64; got {x.type}",
            TypeError,
        )
    return arrays[0].type if all(x.type == np.float32 for x in arrays) else FLOAT64


def _square(a: Array) -> Array:
    """`a`, whose last two sizes are then known to be equal."""
    message = f"a must be a square matrix, or a batch of them; got the shape {shape_text(a)}"
    require(a.ndim > 1 and size(a, -1) == size(a, -2), message, np.linalg.LinAlgError)
    length = size(a, -1) if isinstance(size(a, -1), int) else size(a, -2)
    return reshaped(a, [*a.shape[:-2], length, length])


def _batch_last(x: Array) -> Array:
    batch, matrix = x.shape[:-2], x.shape[-2:]
    if batch:
        # onnxruntime would move a Transpose past a Reshape and all the arithmetic, which puts the batch first again.
        columns = reshaped(x, [product(batch), product(matrix)]).T
        x = reshaped(emit("Gather", columns, reshaped(count_to(product(matrix)), matrix)), [*matrix, *batch])
    return cast(x, FLOAT64)


def _batch_first(x: Array, shape: Any, dtype: DType) -> Array:
    return copy_of(reshaped(moved(cast(x, dtype), [0, 1], x.ndim - 2), shape))


def _turns(count: Size, turn: Callable[..., Any], *state: Any) -> tuple[Any, ...]:
    if not isinstance(count, int) or count > _UNROLLED:
        return repeat_turns(count, turn, *state)
    for counter in range(count):
        state = turn(counter, *state)
    return state


def _joined(*parts: Array) -> Array:
    filled = [x for x in parts if not same(size(x), 0)] or [parts[0]]
    return concatenate(filled) if len(filled) > 1 else filled[0]


def _with_row(rows: Array, row: Array, indent: Size) -> Array:
    """A triangular matrix with one more row, which starts with `indent` zeros."""
    if not same(indent, 0):
        row = emit("Pad", row, [0, indent, *[0] * (2 * row.ndim - 2)], shape=[1, *rows.shape[1:]])
    return _joined(rows, row)


def _eliminated(x: Array, *, for_det: bool) -> tuple[Array, Array]:
    """Gaussian elimination with partial pivoting: the triangular rows, and the pivots.

    `for_det` negates the pivot of each swap, and goes on past one that is 0, below which there are only zeros.
    """
    batch = x.shape[2:]

    def turn(counter: Size, rest: Array, upper: Array, pivots: Array) -> tuple[Array, Array, Array]:
        if same(size(rest), 1):
            return rest, _with_row(upper, rest, counter), _joined(pivots, rest[:, :1])
        best = emit("ArgMax", abs(rest[:, :1]), axis=0, shape=[1, 1, *batch])
        numbers = reshaped(count_to(size(rest)), [size(rest), *[1] * (x.ndim - 1)])
        order = _joined(best, numbers[1:] * (numbers[1:] != best))
        rest = emit("GatherElements", rest, broadcast(order, rest.shape), axis=0, shape=rest.shape)
        row, pivot = rest[:1], rest[:1, :1]
        factors = rest[1:, :1] / (where(pivot == 0, 1, pivot) if for_det else pivot)
        pivot = where(best == 0, pivot, -pivot) if for_det else pivot
        return rest[1:, 1:] - factors * row[:, 1:], _with_row(upper, row, counter), _joined(pivots, pivot)

    return _turns(size(x), turn, x, zeros([0, *x.shape[1:]]), zeros([0, 1, *batch]))[1:]


@entry(name="linalg.solve")
def solve(a: Array, b: Array) -> Array:
    a, dtype = _square(a), _result_type(a, b)
    require(b.ndim > 0, "b must be a vector or a matrix; got a scalar")
    columns, length = b[:, None] if b.ndim == 1 else b, size(a, -1)
    require(
        size(columns, -2) == length, f"b must have as many rows as a; got {shape_text(b)} for {shape_text(a)}"
    )
    batch = broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    shape = [*batch, length, size(columns, -1)]
    sides = broadcast(a, [*batch, length, length]), broadcast(columns, shape)
    upper, pivots = _eliminated(concatenate([*map(_batch_last, sides)], 1), for_det=False)
    require(pivots != 0, "the matrix must not be singular", np.linalg.LinAlgError)

    def substitute(counter: Size, rest: Array, solved: Array) -> tuple[Array, Array]:
        last = length - 1 - counter
        row = rest[-1:] / upper[last : last + 1, last : last + 1]
        return rest[:-1] - upper[:last, last : last + 1] * row, _joined(row, solved)

    rest = upper[:, length:]
    x = _batch_first(_turns(length, substitute, rest, zeros([0, *rest.shape[1:]]))[1], shape, dtype)
    return x[..., 0] if b.ndim == 1 else x


@entry(name="linalg.inv")
def inv(a: Array) -> Array:
    a = _square(a)
    return solve(a, eye(size(a, -1), dtype=_result_type(a)))


def _signed_logarithm(a: Array) -> tuple[Array, Array]:
    a = _square(a)
    pivots = reshaped(_eliminated(_batch_last(a), for_det=True)[1], [size(a, -1), *a.shape[:-2]])
    return prod(sign(pivots), 0), sum_(log(abs(pivots)), 0)


@entry(name="linalg.slogdet")
def slogdet(a: Array) -> tuple[Array, Array]:
    return SlogdetResult(*(cast(x, _result_type(a)) for x in _signed_logarithm(a)))


@entry(name="linalg.det")
def det(a: Array) -> Array:
    signs, logarithms = _signed_logarithm(a)  # since a product of the pivots could overflow halfway
    return cast(signs * exp(logarithms), _result_type(a))


@entry(name="linalg.cholesky")
def cholesky(a: Array, *, upper: bool = False) -> Array:
    a = _square(a)
    x = _batch_last(a if upper else a.mT)

    def turn(counter: Size, rest: Array, rows: Array, pivots: Array) -> tuple[Array, Array, Array]:
        row = rest[:1] / sqrt(rest[:1, :1])
        update = reshaped(row[:, 1:], [size(row[:, 1:], 1), 1, *x.shape[2:]]) * row[:, 1:]
        return rest[1:, 1:] - update, _with_row(rows, row, counter), _joined(pivots, rest[:1, :1])

    _, rows, pivots = _turns(size(x), turn, x, zeros([0, *x.shape[1:]]), zeros([0, 1, *x.shape[2:]]))
    require(~(pivots <= 0), "the matrix must be positive definite", np.linalg.LinAlgError)
    return _batch_first(rows if upper else rows.swapaxes(0, 1), a.shape, _result_type(a))


@entry(name="linalg.matrix_power", views=lambda a, n: n == 1)
def matrix_power(a: Array, n: int) -> Array:
    if n < 0:
        return matrix_power(inv(a), -n)
    square = _square(a)
    power = a if n else broadcast(eye(size(a, -1), dtype=a.type), square.shape)
    for bit in f"{n:b}"[1:]:
        power = matmul(matmul(power, power), a) if bit == "1" else matmul(power, power)
    return power
