"""Matrix products and norms."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.functions.operators import numpy_convolve
from scatterfuncs.numpy.array import OPERATORS, TABLE, Array
from scatterfuncs.numpy.core import (
    Size,
    at_least,
    axes_of,
    axis_of,
    call,
    cast,
    count_to,
    emit,
    flat,
    integer,
    is_small,
    larger,
    moved,
    product,
    repeat_turns,
    require,
    reshaped,
    same,
    shape_text,
    size,
    smaller,
    unsqueezed,
    weak,
)
from scatterfuncs.numpy.entries.creation import zeros
from scatterfuncs.numpy.entries.elementwise import floats, sqrt, where
from scatterfuncs.numpy.entries.reductions import count_nonzero, max_, min_, sum_
from scatterfuncs.numpy.entries.views import diagonal, moveaxis
from scatterfuncs.numpy.promotion import FLOAT64, asarray, cast_by_rule, promote, result_type
from scatterfuncs.numpy.table import entry


def _multiplied(a: Array, b: Array) -> Array:
    a, b = promote(a, b)
    if a.fact.dtype == ir.DataType.BOOL:
        return emit("MatMul", cast(a, np.float32), cast(b, np.float32)) > 0
    return emit("MatMul", a, b)


def _sums_faster(a: Array, b: Array) -> bool:
    """Whether a product of vectors is better a Mul and a ReduceSum than a MatMul."""
    return not is_small(a) and str(result_type(a, b)) in ("float32", "float64")


@entry("linalg.matmul")
def matmul(x1: Array, x2: Array, *, dtype: Any = None) -> Array:
    if dtype is not None:
        x1, x2 = (cast_by_rule(x, dtype, "same_kind") for x in (x1, x2))
    if 0 in (x1.fact.rank, x2.fact.rank):
        raise ValueError("the operands of @ must have at least one dimension; got a scalar")
    if x1.fact.rank == x2.fact.rank == 1 and _sums_faster(x1, x2):
        return vecdot(x1, x2)
    if ((x1.fact.rank or 1) > 1 and x2.fact.rank == 1) or (x1.fact.rank == 1 and x2.fact.rank is not None):
        # With a vector, and not a matrix, onnxruntime is slow, and wrong if it is transposed or has no elements.
        shape = [*x1.shape[:-1]] if x2.ndim == 1 else [*x2.shape[:-2], x2.shape[-1]]
        if not (x1.ordered and all(is_small(x) and x.fact.size for x in (x1, x2))):
            rows, columns = (x1[None] if x1.ndim == 1 else x1), (x2[:, None] if x2.ndim == 1 else x2)
            return reshaped(_multiplied(rows, columns), shape)
    return _multiplied(x1, x2)


OPERATORS[np.matmul] = TABLE[np.matmul]


@entry("linalg.tensordot")
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    first, second = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    first, second = (
        axes_of(x, [*own] if isinstance(own, range) else own) for x, own in ((a, first), (b, second))
    )
    a, b = moved(a, first, a.ndim - len(first)), moved(b, second, 0)
    rows, inner, columns = a.shape[: a.ndim - len(first)], b.shape[: len(second)], b.shape[len(second) :]
    for ours, theirs in zip(a.shape[len(rows) :], inner, strict=True):
        require(
            ours == theirs,
            f"the summed dimensions must have equal sizes; got {shape_text(a)} and {shape_text(b)}",
        )
    matrices = reshaped(a, [product(rows), product(inner)]), reshaped(b, [product(inner), product(columns)])
    return reshaped(matmul(*matrices), [*rows, *columns])


@entry(method=True)
def dot(a: Array, b: Array) -> Array:
    if 0 in (a.ndim, b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@entry()
def inner(a: Array, b: Array) -> Array:
    return a * b if 0 in (a.ndim, b.ndim) else tensordot(a, b, (-1, -1))


@entry("linalg.vecdot")
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    x1, x2 = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if not _sums_faster(x1, x2):
        return matmul(x1[..., None, :], x2[..., None])[..., 0, 0][()]
    require(
        size(x1, -1) == size(x2, -1),
        f"the vectors must have one size; got {shape_text(x1)} and {shape_text(x2)}",
    )
    return sum_(x1 * x2, -1)


@entry()
def outer(a: Array, b: Array) -> Array:
    return flat(a)[:, None] * flat(b)


@entry(name="linalg.outer")
def outer_of_vectors(x1: Array, x2: Array) -> Array:
    require(x1.ndim == x2.ndim == 1, f"x1 and x2 must be vectors; got {shape_text(x1)} and {shape_text(x2)}")
    return outer(x1, x2)


entry(name="matvec")(lambda x1, x2: matmul(asarray(x1)[..., :, :], asarray(x2)[..., :, None])[..., 0])
entry(name="vecmat")(lambda x1, x2: matmul(asarray(x1)[..., None, :], asarray(x2)[..., :, :])[..., 0, :])
entry(name="vdot")(lambda a, b: matmul(flat(asarray(a)), flat(asarray(b))))


@entry(name="linalg.multi_dot")
def multi_dot(arrays: Any) -> Array:
    *others, last = map(asarray, arrays)
    if last.ndim == 1:  # from that end, no two matrices meet
        return functools.reduce(lambda vector, matrix: dot(matrix, vector), others[::-1], last)
    return functools.reduce(dot, [*others, last])


@entry()
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if same(size(a, -1), 2) and same(size(b, -1), 2):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    require(
        (size(a, -1) == 3) & (size(b, -1) == 3), "the vectors of a cross product must have three elements"
    )
    return moveaxis(a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]], -1, axisc)


@entry(name="linalg.cross")
def cross_in_space(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    require(size(x1, axis_of(x1, axis)) == 3, "the vectors of a cross product must have three elements")
    return cross(x1, x2, axis=axis)


@entry()
def kron(a: Array, b: Array) -> Array:
    a, b = (unsqueezed(x, range(count) if (count := max(a.ndim, b.ndim) - x.ndim) else []) for x in (a, b))
    blocks = unsqueezed(a, range(1, 2 * a.ndim, 2)) * unsqueezed(b, range(0, 2 * b.ndim, 2))
    return reshaped(blocks, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


@entry(method=True)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return sum_(diagonal(a, offset, axis1, axis2), -1, dtype)


entry(name="linalg.trace")(lambda x, *, offset=0, dtype=None: trace(asarray(x), offset, -2, -1, dtype))


@entry(name="linalg.vector_norm")
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x, options = x if floats(x) else cast(x, FLOAT64), {"axis": axis, "keepdims": keepdims}
    if ord == 2:
        return sqrt(sum_(x * x, **options))
    if abs(ord) == math.inf:
        return max_(abs(x), initial=0, **options) if ord > 0 else min_(abs(x), **options)
    if ord == 0:
        return cast(count_nonzero(x, **options), x.type)
    return sum_(abs(x), **options) if ord == 1 else sum_(abs(x) ** ord, **options) ** (1 / ord)


@entry(name="linalg.norm")
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    count = x.fact.rank if axis is None else len(axes_of(x, axis))
    if (ord == "fro" and count not in (2, None)) or (axis is not None and count not in (1, 2)):
        raise ValueError(f"axis must name one dimension or two, and two for 'fro'; got {count}")
    if ord in (None, "fro") or len(axes := axes_of(x, axis)) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord in (None, "fro") else ord)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"a matrix norm's ord must be None, 'fro', 1, -1, inf or -inf; got {ord!r}")
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return (max_ if ord > 0 else min_)(sums, tuple(axes), keepdims=keepdims)


@entry(name="linalg.matrix_norm")
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


def _convolved(a: Array, v: Array, mode: str, middle: Size) -> Array:
    """`middle` is where the mode "same" starts in the full result."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid'; got {mode!r}")
    require((size(a) > 0) & (size(v) > 0), "the vectors must not be empty")
    (a, v), short, long = promote(a, v), smaller(size(a), size(v)), larger(size(a), size(v))
    if not (isinstance(size(v), int) or at_least(size(a), size(v))):  # the shorter one becomes the filter
        both, cut = emit("Concat", a, v, a, axis=0), weak(where(size(v) > size(a), size(a), 0))
        a, v = (
            reshaped(both[cut : cut + long], [long]),
            reshaped(both[cut + long : cut + long + short], [short]),
        )
    wide = np.int32 if a.type.kind == "b" else np.float32 if floats(a) and a.type.itemsize < 4 else a.type
    whole = cast(call(numpy_convolve, cast(a, wide), cast(v, wide), shape=[size(a) + size(v) - 1]), a.type)
    return whole if mode == "full" else whole[middle:][:long] if mode == "same" else whole[short - 1 : long]


@entry()
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    # For a second vector that is the longer one, NumPy rounds the middle the other way.
    return _convolved(a, v[::-1], mode, (smaller(size(a), size(v)) - 1 + (size(v) > size(a))) // 2)


@entry()
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _convolved(a, v, mode, (smaller(size(a), size(v)) - 1) // 2)


@entry()
def polyval(p: Array, x: Array) -> Array:
    if isinstance(size(p), int):
        return functools.reduce(lambda total, factor: total * x + factor, p, zeros(x.shape, x.type))
    start = zeros(x.shape, result_type(p, x))
    return repeat_turns(size(p), lambda i, total: [total * x + p[i]], start)[0]


@entry()
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    require(x.ndim == 1, f"x must be a vector; got {x.ndim} dimensions")
    powers = count_to(size(x) if N is None else integer(N, "N"))
    return x[:, None] ** (powers if increasing else powers[::-1])
