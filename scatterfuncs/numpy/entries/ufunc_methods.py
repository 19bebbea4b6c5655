"""`at`, `reduce`, `accumulate`, `reduceat` and `outer`, for every ufunc of two operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from scatterfuncs.functions.segment import segment_csr, segment_reduce
from scatterfuncs.numpy.array import TABLE, Array, DType
from scatterfuncs.numpy.core import (
    axis_of,
    broadcast,
    call,
    cast,
    count_to,
    flat,
    moved,
    repeat_turns,
    require,
    reshaped,
    size,
    unsqueezed,
)
from scatterfuncs.numpy.entries import reductions
from scatterfuncs.numpy.entries.assembly import concatenate
from scatterfuncs.numpy.entries.elementwise import floats, maximum
from scatterfuncs.numpy.entries.grouping import run_numbers, take
from scatterfuncs.numpy.entries.indexing import as_indices, parse, written
from scatterfuncs.numpy.entries.views import copy_of
from scatterfuncs.numpy.promotion import BOOL, asarray, assignable, operand, result_type
from scatterfuncs.numpy.table import entry
from scatterfuncs.scripting.control_flow import branch


def _sum(x: Array, axis: Any, **options: Any) -> Array:
    return reductions.sum_(x, axis, x.type, **options)


def _product(x: Array, axis: Any, **options: Any) -> Array:
    return reductions.prod(x, axis, x.type, **options)


_SCATTERS: dict[Any, str] = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
_ON_BOOL: dict[Any, str] = {
    np.logical_or: "max",
    np.logical_and: "min",
    np.bitwise_or: "max",
    np.bitwise_and: "min",
}
_REDUCERS: dict[np.ufunc, Any] = {
    **{
        np.add: _sum,
        np.multiply: _product,
        np.maximum: reductions.max_,
        np.minimum: reductions.min_,
    },
    **{np.logical_or: _sum, np.logical_and: _product},
    **{np.fmax: reductions.nanmax, np.fmin: reductions.nanmin},
}
_ASSOCIATIVE = (
    *_REDUCERS,
    np.logical_xor,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
    np.logaddexp,
    np.hypot,
)


def _scatter_reduction(ufunc: np.ufunc, x: Array) -> str | None:
    return _SCATTERS.get(ufunc) or (_ON_BOOL.get(ufunc) if x.type == BOOL else None)


def _in_result_type(ufunc: np.ufunc, x: Array, dtype: Any) -> Array:
    if dtype is None and ufunc not in (np.add, np.multiply):
        return cast(x, TABLE[ufunc](x, x).type)
    return reductions.accumulator(x, dtype)


def _scatter_type(a: Array, b: Any, reduction: str) -> DType | None:
    """The type in which a scatter gives what NumPy does, which converts each result and not each update."""
    common, accumulates = result_type(a, b), reduction in ("add", "mul")
    if not floats(a):
        wraps = accumulates and a.type != BOOL and common.kind in "iu"  # type: ignore[union-attr]
        return a.type if wraps or common == a.type else None
    if a.type.itemsize < 4 and accumulates:
        return result_type(a, asarray(b))
    return common if accumulates and floats(asarray(b)) else a.type


@entry(name="ufunc.at", views=True)
def at(ufunc: np.ufunc, a: Array, indices: Any, b: Any = None) -> None:
    operands = [] if b is None else [operand(b)]
    reduction = "add" if ufunc is np.subtract and a.type != BOOL else _scatter_reduction(ufunc, a)
    if reduction and (own := _scatter_type(a, operands[0], reduction)):
        x = cast(a.frozen(), own)
        values = -assignable(b, x) if ufunc is np.subtract else assignable(b, x)
        a.write(cast(written(x, parse(a, indices), values, reduction), a.type))
        return
    # No scatter has this reduction, so the updates are applied one by one.
    places = reshaped(count_to(a.size), a.shape)[indices]
    updates = [flat(broadcast(asarray(x), places.shape)) for x in operands]

    def apply(turn: Any, state: Array) -> list[Array]:
        place, state = flat(places)[turn], copy_of(state)
        state[place] = TABLE[ufunc](state[place], *(x[turn] for x in updates))
        return [state]

    a.write(reshaped(repeat_turns(places.size, apply, flat(a))[0], a.shape))


@entry(name="ufunc.accumulate", views=True)
def accumulate(ufunc: np.ufunc, array: Array, axis: int = 0, dtype: Any = None) -> Array:
    x, axis = copy_of(_in_result_type(ufunc, array, dtype)), axis_of(array, axis)
    if ufunc is np.add and x.type != BOOL:
        return reductions.cumsum(x, axis, x.type)
    if ufunc is np.multiply:
        return copy_of(reductions.cumprod(x, axis, x.type))
    if ufunc in _ASSOCIATIVE:
        return copy_of(reductions.scan(TABLE[ufunc], x, axis))
    return copy_of(reductions.one_by_one(TABLE[ufunc], x, x, axis, size(x, axis) - 1))


@entry(name="ufunc.reduce", views=True)
def reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    x = _in_result_type(ufunc, array, dtype)
    start = None if initial is None else assignable(initial, x)
    if ufunc in _REDUCERS:
        found = _REDUCERS[ufunc](x, axis, keepdims=keepdims, initial=start, where=where)
    elif ufunc in _ASSOCIATIVE:
        identity = np.array(ufunc.identity).astype(x.type)[()]
        found = reductions.fold(TABLE[ufunc], reductions.masked(x, where, identity), axis, keepdims, identity)
        found = found if start is None else TABLE[ufunc](start, found)
    else:
        require(where is True, f"np.{ufunc.__name__}.reduce is not supported with `where`", TypeError)
        if start is not None:
            x = concatenate(
                [broadcast(start, [1 if i == axis_of(x, axis) else n for i, n in enumerate(x.shape)]), x],
                axis,
            )
        rows = moved(x, [axis_of(x, axis)], 0)
        (found,) = repeat_turns(size(rows) - 1, lambda i, total: [TABLE[ufunc](total, rows[i + 1])], rows[0])
        found = reductions.with_dimensions(found, x, axis, keepdims)
    return Array(found.content, ordered=array.ordered)


@entry(name="ufunc.reduceat", views=True)
def reduceat(ufunc: np.ufunc, array: Array, indices: Any, axis: int = 0, dtype: Any = None) -> Array:
    x, axis, starts = _in_result_type(ufunc, array, dtype), axis_of(array, axis), as_indices(indices)
    if (reduction := _scatter_reduction(ufunc, x)) is None:
        raise TypeError(
            f"reduceat is supported for add, multiply, maximum, minimum and logic; got np.{ufunc.__name__}"
        )
    require((starts >= 0) & (starts < size(x, axis)), "each index must be within the dimension", IndexError)
    pointers = concatenate([starts, [size(x, axis)]])
    lengths = reshaped(pointers[1:], starts.shape) - starts
    shape = [*x.shape[:axis], starts.size, *x.shape[axis + 1 :]]
    options = {"reduction": reduction, "axis": axis, "empty": "identity"}

    def in_order() -> Array:
        return call(segment_csr, x, pointers, shape=shape, **options)

    def in_any_order() -> Array:
        # Ranges may overlap, and one that would be empty stands for its first element.
        ids = run_numbers(counts := maximum(lengths, 1))
        rows = take(x, count_to(ids.size) + (starts - (reductions.cumsum(counts) - counts))[ids], axis)
        return call(
            segment_reduce,
            rows,
            ids,
            starts.size,
            shape=shape,
            sorted_indices=True,
            **options,
        )

    if starts.known is not None and (np.diff(starts.known) > 0).all():
        return in_order()
    rises = reductions.all_(lengths > 0)
    return branch(rises, in_order, in_any_order) if rises.known is None else in_any_order()


@entry(name="ufunc.outer", views=True)
def outer(ufunc: np.ufunc, A: Array, B: Array, **options: Any) -> Array:
    return TABLE[ufunc](unsqueezed(A, range(A.ndim, A.ndim + B.ndim) if B.ndim else []), B, **options)
