"""`at`, `reduce`, `accumulate`, `reduceat` and `outer`, for every ufunc of two operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from scatterfuncs.functions.segment import segment_reduce
from scatterfuncs.numpy.array import TABLE, Array
from scatterfuncs.numpy.core import (
    axis_of,
    broadcast,
    call,
    cast,
    count_to,
    flat,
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
from scatterfuncs.numpy.entries.views import along, copy_of
from scatterfuncs.numpy.promotion import BOOL, asarray, assignable, astype, operand, result_type
from scatterfuncs.numpy.table import entry

_SCATTERS: dict[Any, str] = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
_ON_BOOL: dict[Any, str] = {
    np.logical_or: "max",
    np.logical_and: "min",
    np.bitwise_or: "max",
    np.bitwise_and: "min",
}
_REDUCERS: dict[np.ufunc, Any] = {
    **{
        np.add: reductions.sum_,
        np.multiply: reductions.prod,
        np.maximum: reductions.max_,
        np.minimum: reductions.min_,
    },
    **{np.logical_or: reductions.any_, np.logical_and: reductions.all_},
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


@entry(name="ufunc.at", views=True)
def at(ufunc: np.ufunc, a: Array, indices: Any, b: Any = None) -> None:
    operands = [] if b is None else [operand(b)]
    if ufunc is np.subtract and a.type != BOOL:
        ufunc, operands = (
            np.add,
            [-assignable(b, a) if floats(a) or result_type(a, *operands) == a.type else -asarray(b)],
        )
    reduction = _scatter_reduction(ufunc, a)
    wraps = reduction in ("add", "mul") and a.type != BOOL and not any(floats(asarray(x)) for x in operands)
    if reduction and (floats(a) or wraps or result_type(a, *operands) == a.type):
        a.write(written(a.frozen(), parse(a, indices), assignable(operands[0], a), reduction))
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
    if ufunc in _ASSOCIATIVE:
        return copy_of(reductions.scan(TABLE[ufunc], x, axis))

    def step(turn: Any, state: Array) -> list[Array]:
        state = copy_of(state)
        state[along(axis, turn + 1)] = TABLE[ufunc](state[along(axis, turn)], state[along(axis, turn + 1)])
        return [state]

    return repeat_turns(size(x, axis) - 1, step, x)[0]


@entry(name="ufunc.reduce", views=True)
def reduce(
    ufunc: np.ufunc, array: Array, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False, **options: Any
) -> Array:
    x = _in_result_type(ufunc, array, dtype)
    if ufunc in _REDUCERS:
        found = astype(_REDUCERS[ufunc](x, axis, keepdims=keepdims, **options), x.type)
    elif options:
        raise TypeError(f"np.{ufunc.__name__}.reduce is not supported with `{min(options)}`")
    elif ufunc in _ASSOCIATIVE:
        identity = np.array(ufunc.identity).astype(x.type)[()]
        found = reductions.fold(TABLE[ufunc], x, axis, keepdims, identity)
    else:
        found = reductions.with_dimensions(take(accumulate(ufunc, x, axis), -1, axis), x, axis, keepdims)
    return Array(found.content)


@entry(name="ufunc.reduceat", views=True)
def reduceat(ufunc: np.ufunc, array: Array, indices: Any, axis: int = 0, dtype: Any = None) -> Array:
    x, axis, starts = _in_result_type(ufunc, array, dtype), axis_of(array, axis), as_indices(indices)
    if (reduction := _scatter_reduction(ufunc, x)) is None:
        raise TypeError(
            f"reduceat is supported for add, multiply, maximum, minimum and logic; got np.{ufunc.__name__}"
        )
    require((starts >= 0) & (starts < size(x, axis)), "each index must be within the dimension", IndexError)
    # Ranges may overlap, and one that would be empty stands for its first element.
    lengths = maximum(reshaped(concatenate([starts, [size(x, axis)]])[1:], starts.shape) - starts, 1)
    ids = run_numbers(lengths)
    positions = count_to(ids.size) + (starts - (reductions.cumsum(lengths) - lengths))[ids]
    shape = [*x.shape[:axis], starts.size, *x.shape[axis + 1 :]]
    options = {"reduction": reduction, "axis": axis, "empty": "identity", "sorted_indices": True}
    return call(segment_reduce, take(x, positions, axis), ids, starts.size, shape=shape, **options)


@entry(name="ufunc.outer", views=True)
def outer(ufunc: np.ufunc, A: Array, B: Array, **options: Any) -> Array:
    return TABLE[ufunc](unsqueezed(A, range(A.ndim, A.ndim + B.ndim) if B.ndim else []), B, **options)
