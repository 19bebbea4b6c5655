"""New arrays, whose sizes may be symbolic."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array, TypeOf
from scatterfuncs.numpy.core import (
    Size,
    broadcast,
    cast,
    count_to,
    emit,
    flat,
    in_order,
    integer,
    larger,
    node,
    require,
    reshaped,
    sizes_of,
)
from scatterfuncs.numpy.entries.elementwise import ceil, floats, floor, where
from scatterfuncs.numpy.entries.indexing import nonzero
from scatterfuncs.numpy.entries.views import (
    as_array,
    broadcast_arrays,
    copy_of,
    diagonal,
    expand_dims,
    moveaxis,
    reshape,
)
from scatterfuncs.numpy.promotion import (
    BOOL,
    FLOAT64,
    INT64,
    as_type,
    asarray,
    assignable,
    astype,
    convert,
    is_float,
    is_number,
    operand,
    promote_types,
    result_type,
    type_of,
)
from scatterfuncs.numpy.table import entry
from scatterfuncs.scripting.tracing import current


@entry(views=lambda *_, copy=True, **__: not copy)
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", ndmin: int = 0
) -> Array:
    x = as_array(object, dtype, order, copy=copy)
    return expand_dims(x, tuple(range(ndmin - x.ndim))) if ndmin and ndmin > x.ndim else x


@entry()
def copy(a: Array, order: Any = "K") -> Array:
    return as_array(a, None, order, copy=True)


def _typed(value: Any, dtype: Any) -> Array:
    if dtype is None:
        return asarray(value)
    if isinstance(dtype, TypeOf) and is_number(value) and dtype.tensor.known is None:
        return Array(node("CastLike", [current().literal(value), dtype.tensor.value], {}))
    return assignable(
        value, dtype.tensor if isinstance(dtype, TypeOf) else Array(np.zeros((), as_type(dtype)))
    )


@entry()
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    return in_order(copy_of(broadcast(_typed(fill_value, dtype), sizes_of(shape))), order)


@entry()
def full_like(a: Array, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    dtype = a.dtype if dtype is None else dtype
    if shape is None and a.fact.rank is None:
        return in_order(emit("Expand", _typed(fill_value, dtype), emit("Shape", a)), order)
    return full(a.shape if shape is None else shape, fill_value, dtype, order)


@entry("empty", "ndarray")
def zeros(shape: Any, dtype: Any = None, *, order: Any = "C") -> Array:
    return full(shape, 0, FLOAT64 if dtype is None else dtype, order)


@entry()
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    return full(shape, 1, FLOAT64 if dtype is None else dtype, order)


@entry("empty_like")
def zeros_like(a: Array, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return full_like(a, 0, dtype, order, shape=shape)


@entry()
def ones_like(a: Array, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return full_like(a, 1, dtype, order, shape=shape)


@entry()
def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    bounds = (0, start) if stop is None else (start, stop)
    start, stop, step = map(operand, (*bounds, 1 if step is None else step))
    require(step != 0, "step must not be 0", ZeroDivisionError)
    own = functools.reduce(promote_types, map(type_of, (start, stop, step)), INT64)
    if all(type_of(bound).kind in "biu" for bound in (start, stop, step)):
        start, stop, step = (bound if is_number(bound) else integer(bound) for bound in (start, stop, step))
        is_plain = isinstance(start, int) and isinstance(step, int) and (start, step) == (0, 1)
        steps = count_to(stop) if is_plain else emit("Range", start, stop, step)
        return astype(steps, own if dtype is None else dtype)
    # NumPy finds the length and the second element in the bounds' own types, and only then converts.
    own = own if dtype is None else as_type(dtype)
    wide = promote_types(own, np.dtype(np.float32)) if is_float(own) else own
    first, second = (cast(cast(asarray(x), own), wide) for x in (start, start + step))
    steps = count_to(integer(cast(ceil(asarray((stop - start) / step)), INT64)))
    return cast(first + cast(steps, wide) * (second - first), own)


@entry()
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    own, num = result_type(operand(start), operand(stop), 1.0), integer(num, "num")
    assert own is not None
    own = own if own.kind not in "biu" else FLOAT64
    start, stop = convert(operand(start), own), convert(operand(stop), own)
    require(num >= 0, "num must not be negative")
    intervals = num - 1 if endpoint else num
    step = (stop - start) / larger(intervals, 1)
    counter = reshaped(count_to(num), [num, *[1] * step.ndim])
    values = cast(counter, own) * step + start
    if step.ndim and dtype is not None and as_type(dtype).kind in "iu":
        # If any step is 0 NumPy divides first, and the last bit decides how a value is rounded down.
        shares = cast(counter, own) / larger(intervals, 1)
        values = where((step == 0).any(), shares * (stop - start) + start, values)
    values = moveaxis(
        where((counter == intervals) & (counter > 0), stop, values) if endpoint else values, 0, axis
    )
    if dtype is not None:
        values = astype(floor(values) if as_type(dtype).kind in "iu" else values, dtype)
    return (values, where(intervals > 0, step, math.nan)) if retstep else values


@entry()
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    require(not asarray(base).ndim, "base must be a scalar; got an array", TypeError)
    values = operand(base) ** linspace(start, stop, num, endpoint, axis=axis)
    return values if dtype is None else astype(values, dtype)


def _offsets(rows: Any, columns: Any, k: Any) -> tuple[Array, Array]:
    """Each row's column on diagonal `k`, and each column."""
    rows = integer(rows, "N")
    return (count_to(rows) + k if not isinstance(k, int) or k else count_to(rows))[:, None], count_to(
        rows if columns is None else integer(columns, "M")
    )


@entry()
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Array:
    on, columns = _offsets(N, M, k)
    return in_order(astype(columns == on, dtype), order)


@entry()
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


@entry()
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    on, columns = _offsets(N, M, k)
    return astype(columns <= on, dtype)


def _triangle(upper: bool, m: Any, k: Any = 0) -> Array:
    m = asarray(m)
    m = broadcast(m, m.shape * 2) if m.fact.rank == 1 else m
    on, columns = _offsets(m.shape[-2], m.shape[-1], k)
    return where(columns < on if upper else columns > on, False, m)


entry(name="triu")(functools.partial(_triangle, True))
entry(name="tril")(functools.partial(_triangle, False))
entry(name="tril_indices")(lambda n, k=0, m=None: nonzero(tri(n, m, k, bool)))
entry(name="triu_indices")(lambda n, k=0, m=None: nonzero(~tri(n, m, k - 1, bool)))
entry(name="diag_indices")(lambda n, ndim=2: (count_to(integer(n)),) * ndim)
entry(name="tril_indices_from")(lambda arr, k=0: nonzero(tri(*_matrix_shape(arr), k, bool)))
entry(name="triu_indices_from")(lambda arr, k=0: nonzero(~tri(*_matrix_shape(arr), k - 1, bool)))
entry(name="isreal")(lambda x: ones_like(asarray(x), bool)[()])
entry(name="iscomplex")(lambda x: zeros_like(asarray(x), bool)[()])


def _matrix_shape(arr: Array) -> tuple[Size, Size]:
    require(arr.ndim == 2, f"arr must be a matrix; got {arr.ndim} dimensions")
    return arr.shape


@entry()
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    require(arr.ndim > 1, f"arr must have at least two dimensions; got {arr.ndim}")
    for length in arr.shape[1:]:
        require(length == arr.shape[0], "all dimensions of the array must have one size")
    return (count_to(arr.shape[0]),) * arr.ndim


@entry(views=True)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"v must be a vector or a matrix; got {v.ndim} dimensions")
    steps, matrix = count_to(v.shape[0]), zeros((v.shape[0] + abs(k),) * 2, v.dtype)
    matrix[steps + max(-k, 0), steps + max(k, 0)] = v
    return matrix


entry(name="diagflat")(lambda v, k=0: diag(flat(asarray(v)), k))


@entry(name="ix_", views=True)
def ix(*args: Any) -> tuple[Array, ...]:
    vectors = [nonzero(x)[0] if x.type == BOOL else x for x in map(asarray, args)]
    return _crossed(vectors)


def _crossed(vectors: Sequence[Array]) -> tuple[Array, ...]:
    """Each vector along a dimension of its own."""
    axes = range(len(vectors))
    return tuple(expand_dims(x, tuple(i for i in axes if i != own)) for own, x in enumerate(vectors))


@entry(views=lambda *_, copy=True, **__: not copy)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij'; got {indexing!r}")
    order = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = _crossed([reshape(asarray(xi[i]), -1) for i in order])
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(copy_of(grids[i]) if copy else grids[i] for i in order)


@entry()
def indices(dimensions: Sequence[Size], dtype: Any = int, sparse: bool = False) -> Any:
    grids = meshgrid(*(arange(size, dtype=dtype) for size in dimensions), sparse=sparse, indexing="ij")
    return grids if sparse else asarray(grids)


def grid(key: Any, *, sparse: bool) -> Any:
    """`np.mgrid[key]`, or with `sparse` `np.ogrid[key]`."""
    axes = [from_slice(part) for part in (key if isinstance(key, tuple) else [key])]
    axes = [cast(x, FLOAT64) for x in axes] if any(map(floats, axes)) else axes
    grids = meshgrid(*axes, sparse=sparse, indexing="ij")
    return axes[0] if not isinstance(key, tuple) else grids if sparse else asarray(grids)


def from_slice(part: slice) -> Array:
    """As `np.r_` reads it: an imaginary step is a number of points."""
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return linspace(start, part.stop, int(abs(part.step)))
    return arange(start, part.stop, 1 if part.step is None else part.step)
