"""Sums, extremes and their running forms, with NumPy's types and its results for NaN and for no elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from scatterfuncs.functions.operators import numpy_count, numpy_sum_rows
from scatterfuncs.numpy.array import Array, DType
from scatterfuncs.numpy.core import (
    Size,
    axes_of,
    axis_of,
    bit_length,
    call,
    cast,
    element_count,
    emit,
    flat,
    is_small,
    moved,
    product,
    repeat_turns,
    require,
    reshaped,
    size,
    unsqueezed,
    vector,
    weak,
)
from scatterfuncs.numpy.entries.assembly import concatenate
from scatterfuncs.numpy.entries.creation import full
from scatterfuncs.numpy.entries.elementwise import (
    Ufunc,
    as_mask,
    floats,
    isclose,
    isnan,
    maximum,
    minimum,
    multiply,
    sqrt,
    where as choose,
)
from scatterfuncs.numpy.entries.views import along, broadcast_to, copy_of
from scatterfuncs.numpy.entries.windows import over_windows
from scatterfuncs.numpy.promotion import BOOL, FLOAT64, INT64, as_type, asarray, assignable, astype
from scatterfuncs.numpy.table import entry


def _reduced(op_type: str, x: Array, axis: Any, keepdims: bool) -> Array:
    axes = None if axis is None else axes_of(x, axis)
    if axes == [] or x.fact.rank == 0:
        return x
    if axes is None:
        return emit(op_type, x, keepdims=int(keepdims), shape=None if keepdims else ())
    return emit(op_type, x, axes, keepdims=int(keepdims))


def _count(x: Array, axis: Any) -> Size:
    return element_count(x) if axis is None else product([size(x, each) for each in axes_of(x, axis)])


def as_rows(x: Array, axis: Any) -> Array:
    """`x` with the dimensions to be reduced as one, which comes last."""
    axes = axes_of(x, axis)
    kept = [each for i, each in enumerate(x.shape) if i not in axes]
    return reshaped(moved(x, axes, len(kept)), [*kept, _count(x, axis)])


def with_dimensions(result: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """With `keepdims`, `result` with a 1 for each dimension of `x` that was reduced."""
    return unsqueezed(result, [each - x.ndim for each in axes_of(x, axis)]) if keepdims else result


def accumulator(x: Array, dtype: Any) -> Array:
    """`x` in the type of its sum."""
    if dtype is not None:
        return astype(x, dtype)
    return x if x.fact.dtype is None or floats(x) else cast(x, np.uint64 if x.type.kind == "u" else INT64)


def masked(x: Array, where: Any, filler: Any) -> Array:
    """`x` with `filler` in the places that a reduction's `where` leaves out."""
    if where is True:
        return x
    kept = choose(as_mask(where), x, filler)
    return kept if x.fact.rank is None else reshaped(kept, x.shape)  # since the mask must not be larger


@entry(method=True)
def sum_(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    x = accumulator(masked(a, where, False), dtype)
    if x.fact.dtype == ir.DataType.BOOL:
        total = any_(x, axis, keepdims=keepdims)
    elif where is True and (slid := _sum_of_windows(a, axis, x)) is not None:
        total = with_dimensions(slid, x, axis, keepdims)
    elif x.fact.dtype is None or floats(x):
        total = _reduced("ReduceSum", x, axis, keepdims)
    elif a.type.itemsize < 4 and x.type == INT64 and not floats(a):
        total = _small_total(masked(a, where, False), axis, keepdims)
    else:
        rows = cast(as_rows(x, axis), INT64)
        *shape, count = rows.shape
        rows = reshaped(rows, [product(shape), count])
        sums = call(numpy_sum_rows, rows, shape=[product(shape), 1])
        total = with_dimensions(cast(reshaped(sums, shape), x.type), x, axis, keepdims)
    return total if initial is None else total + assignable(initial, total)


def _sum_of_windows(a: Array, axis: Any, like: Array) -> Array | None:
    if like.fact.dtype is None:
        return None
    wide = np.dtype(np.float32) if floats(like) and like.type.itemsize < 4 else like.type
    total = over_windows(a, axis, lambda total, x: total + astype(x, wide), cast(asarray(0), wide))
    return None if total is None else cast(total, like.type)


def _small_total(x: Array, axis: Any, keepdims: bool) -> Array:
    """The int64 sum of integers so small that it stays exact in float64."""
    plain = _reduced("ReduceSum", cast(x, INT64), axis, keepdims)
    if is_small(x) or not x.fact.rank or not (axes := axes_of(x, axis)):
        return plain
    return call(numpy_count, x, vector(axes), keepdims=keepdims, shape=plain.shape)


@entry(method=True)
def prod(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    x = accumulator(masked(a, where, True), dtype)
    if floats(x):
        total = _reduced("ReduceProd", x, axis, keepdims)
    elif x.type == BOOL:
        total = all_(x, axis, keepdims=keepdims)
    else:
        total = fold(multiply, x, axis, keepdims, 1)
    return total if initial is None else total * assignable(initial, total)


def scan(combine: Ufunc, x: Array, axis: int) -> Array:
    """The running results of an associative ufunc, in log2(n) steps."""

    def double(_: Any, y: Array, reach: Size) -> tuple[Array, Size]:
        combined = combine(y[along(axis, slice(-reach))], y[along(axis, slice(reach, None))])
        return emit("Concat", y[along(axis, slice(reach))], combined, axis=axis, shape=x.shape), reach * 2

    return repeat_turns(bit_length(size(x, axis) - 1), double, x, 1)[0]


def one_by_one(combine: Ufunc, start: Array, x: Array, axis: int, turns: Size) -> Array:
    """`start`, in which the `turns` elements after the first become the running results of any ufunc over `x`."""

    def step(turn: Size, state: Array) -> list[Array]:
        state = copy_of(state)
        state[along(axis, turn + 1)] = combine(state[along(axis, turn)], x[along(axis, turn + 1)])
        return [state]

    return repeat_turns(turns, step, start)[0]


def fold(combine: Ufunc, x: Array, axis: Any, keepdims: bool, identity: Any) -> Array:
    """The result of an associative and commutative ufunc. Each of log2(n) steps combines two halves."""

    def halve(_: Any, y: Array) -> list[Array]:
        half = size(y, -1) // 2
        pairs = combine(y[..., :half], y[..., half : 2 * half])
        return [emit("Concat", pairs, y[..., 2 * half :], axis=-1, shape=[*y.shape[:-1], size(y, -1) - half])]

    rows = as_rows(x, axis)
    rows = concatenate([full([*rows.shape[:-1], 1], identity, x.type), rows], -1)
    (rest,) = repeat_turns(bit_length(_count(x, axis)), halve, rows)
    return with_dimensions(reshaped(rest, rows.shape[:-1]), x, axis, keepdims)


def _extreme(
    largest: bool, a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    a = asarray(a)
    if initial is None:
        require(where is True, "a maximum or a minimum with `where` must be given `initial`")
        require(_count(a, axis) > 0, "a maximum or a minimum must have at least one element")
    elif where is not True:
        a = masked(a, where, assignable(initial, a))
    if initial is None and (slid := over_windows(a, axis, maximum if largest else minimum)) is not None:
        return with_dimensions(slid, a, axis, keepdims)
    if a.fact.dtype == ir.DataType.BOOL:
        found = (any_ if largest else all_)(a, axis, keepdims=keepdims)
    else:
        found = _reduced("ReduceMax" if largest else "ReduceMin", a, axis, keepdims)
    if a.fact.dtype is None or floats(a):
        # Runtimes skip NaN here. A sum of magnitudes is NaN just where an element is.
        # ReduceL1 is slow along an axis, and onnxruntime 1.23's crashes on float16 with no elements.
        is_quick = (axis is None or is_small(a)) and a.fact.dtype != ir.DataType.FLOAT16
        magnitudes = _reduced(*(("ReduceL1", a) if is_quick else ("ReduceSum", abs(a))), axis, keepdims)
        found = choose(isnan(magnitudes), magnitudes, found)
    return found if initial is None else (maximum if largest else minimum)(found, assignable(initial, a))


max_ = entry("amax", name="max", method=True)(functools.partial(_extreme, True))
min_ = entry("amin", name="min", method=True)(functools.partial(_extreme, False))


def _position(op_type: str, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Array:
    a = asarray(a)
    x, own = (flat(a), 0) if axis is None else (a, axis_of(a, axis))
    require(size(x, own) > 0, "an argmax or an argmin must have at least one element")
    options: dict[str, Any] = {"axis": own, "keepdims": int(keepdims and axis is not None)}
    found = emit(op_type, cast(x, np.uint8) if x.fact.dtype == ir.DataType.BOOL else x, **options)
    if x.fact.dtype is None or floats(x):
        marks = cast(isnan(x), np.float32)
        found = choose(
            _reduced("ReduceMax", marks, own, bool(options["keepdims"])) > 0,
            emit("ArgMax", marks, **options),
            found,
        )
    return with_dimensions(found, a, None, keepdims and axis is None)


argmax = entry(name="argmax", method=True)(functools.partial(_position, "ArgMax"))
argmin = entry(name="argmin", method=True)(functools.partial(_position, "ArgMin"))


@entry()
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _small_total(cast(a, BOOL), axis, keepdims)


def _tally(marks: Array, axis: Any, keepdims: bool, where: Any) -> Array:
    """Positive where any of `marks` is true. Few back ends reduce bool, or take the maximum of no elements."""
    return _reduced("ReduceSum", cast(masked(marks, where, False), np.float32), axis, keepdims)


@entry(method=True)
def any_(a: Array, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Array:
    return cast(_tally(cast(a, BOOL), axis, keepdims, where), BOOL)


@entry(method=True)
def all_(a: Array, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Array:
    return _tally(~cast(a, BOOL), axis, keepdims, where) == np.float32(0)


def _mean_type(x: Array, dtype: Any) -> DType:
    return as_type(dtype) if dtype is not None else x.type if floats(x) else FLOAT64


@entry(method=True)
def mean_(
    a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Array:
    own = _mean_type(a, dtype)
    x = cast(a, np.float32 if own.itemsize < 4 else own)  # as NumPy does, so that the sum does not overflow
    count = (
        _count(x, axis)
        if where is True
        else count_nonzero(broadcast_to(asarray(where), x.shape), axis, keepdims=keepdims)
    )
    if where is True and (slid := _sum_of_windows(a, axis, x)) is not None:
        return cast(with_dimensions(slid, x, axis, keepdims) / assignable(count, x), own)
    if isinstance(count, int) and count and floats(x):
        return cast(_reduced("ReduceMean", x, axis, keepdims), own)
    return cast(sum_(x, axis, keepdims=keepdims, where=where) / assignable(count, x), own)


@entry(method=True)
def var(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Array | None = None,
    correction: Any = None,
) -> Array:
    require(correction is None or ddof == 0, "only one of ddof and correction must be given; got both")
    own, ddof = _mean_type(a if mean is None else a - mean, dtype), ddof if correction is None else correction
    x = cast(a, np.float32 if own.itemsize < 4 else own)
    deviations = x - (mean_(x, axis, keepdims=True, where=where) if mean is None else cast(mean, x.type))
    if isinstance(ddof, int) and not ddof:
        return cast(mean_(deviations * deviations, axis, keepdims=keepdims, where=where), own)
    count = (
        _count(x, axis)
        if where is True
        else count_nonzero(broadcast_to(asarray(where), x.shape), axis, keepdims=keepdims)
    )
    squares = sum_(deviations * deviations, axis, keepdims=keepdims, where=where)
    return cast(squares / assignable(maximum(count - ddof, 0), x), own)


@entry(name="std", method=True)
@functools.wraps(var)
def std(*args: Any, **kwargs: Any) -> Array:
    return sqrt(var(*args, **kwargs))


@entry()
def ptp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


@entry(method=True)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    x = accumulator(flat(a) if axis is None else a, dtype)
    return emit("CumSum", x, axis_of(x, axis or 0))


@entry(method=True)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    x = accumulator(flat(a) if axis is None else a, dtype)
    running = scan(multiply, x, axis := axis_of(x, axis or 0))
    if not floats(x):
        return running
    # The scan multiplies stretches that NumPy never does, which may overflow or underflow where it does not. So
    # if some result is far from the one before it times its factor, all are computed again in order.
    factors, found = x[along(axis, slice(1, None))], running[along(axis, slice(1, None))]
    due = running[along(axis, slice(-1))] * factors
    slack = cast(abs(factors) <= 1, x.type) * float(ml_dtypes.finfo(x.type).tiny)
    agrees = (abs(found - due) - slack < abs(due) / 8) | (found == due) | (isnan(found) & isnan(due))
    return one_by_one(multiply, running, x, axis, weak(choose(all_(agrees), 0, size(x, axis) - 1)))


def _cumulative(
    running: Callable[..., Array],
    start: int,
    x: Any,
    *,
    axis: Any = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Array:
    require(axis is not None or x.ndim <= 1, "axis must be given for an array of more than one dimension")
    result = running(asarray(x), axis, dtype)
    shape = [1 if i == axis_of(result, axis or 0) else each for i, each in enumerate(result.shape)]
    return concatenate([full(shape, start, result.type), result], axis or 0) if include_initial else result


entry(name="cumulative_sum")(functools.partial(_cumulative, cumsum, 0))
entry(name="cumulative_prod")(functools.partial(_cumulative, cumprod, 1))


def _without_nan(reduce: Callable[..., Array], filler: float | None) -> Callable[..., Array]:
    """`reduce`, with NaN replaced by `filler`, or left out if that is None."""

    @functools.wraps(reduce)
    def reduce_numbers(a: Any, *args: Any, **kwargs: Any) -> Array:
        if not floats(a := asarray(a)):
            return reduce(a, *args, **kwargs)
        if filler is None:
            return reduce(a, *args, **{**kwargs, "where": ~isnan(a) & kwargs.get("where", True)})
        return reduce(choose(isnan(a), filler, a), *args, **kwargs)

    return reduce_numbers


def _nan_extreme(
    largest: bool,
    a: Array,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    options = {"keepdims": keepdims, "initial": initial, "where": where}
    found = _without_nan(max_ if largest else min_, -math.inf if largest else math.inf)(a, axis, **options)
    return (
        choose(all_(isnan(a), axis, keepdims=keepdims), math.nan, found)
        if floats(a) and initial is None
        else found
    )


def _nan_position(largest: bool, a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    if floats(a):
        require(~all_(isnan(a), axis), "a nanargmax or a nanargmin must have an element that is not NaN")
    return _without_nan(argmax if largest else argmin, -math.inf if largest else math.inf)(
        a, axis, keepdims=keepdims
    )


for _name, _reduce, _filler in [
    *(("sum", sum_, 0), ("prod", prod, 1), ("cumsum", cumsum, 0), ("cumprod", cumprod, 1)),
    *(("mean", mean_, None), ("var", var, None), ("std", std, None)),
]:
    entry(name=f"nan{_name}")(_without_nan(_reduce, _filler))  # type: ignore[arg-type]
nanmax = entry(name="nanmax")(functools.partial(_nan_extreme, True))
nanmin = entry(name="nanmin")(functools.partial(_nan_extreme, False))
entry(name="nanargmax")(functools.partial(_nan_position, True))
entry(name="nanargmin")(functools.partial(_nan_position, False))


@entry()
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    return all_(asarray(isclose(a, b, rtol, atol, equal_nan)))


@entry()
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    if a1.ndim != a2.ndim:
        return False
    x, y = flat(a1)[: a2.size], flat(a2)[: a1.size]
    fits = all_(asarray([a == b for a, b in zip(a1.shape, a2.shape, strict=True)] or True))
    return fits & all_((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y)
