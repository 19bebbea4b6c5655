"""Functions that put arrays together, or repeat and move their elements."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import (
    at_least,
    axis_of,
    count_to,
    emit,
    flat,
    integer,
    larger,
    product,
    require,
    reshaped,
    shape_text,
    size,
    sizes_of,
    unsqueezed,
)
from scatterfuncs.numpy.entries.creation import from_slice, full, ones
from scatterfuncs.numpy.entries.elementwise import where
from scatterfuncs.numpy.entries.indexing import index_by_mode
from scatterfuncs.numpy.entries.views import along, at_least_rank
from scatterfuncs.numpy.promotion import (
    BOOL,
    asarray,
    assignable,
    cast_by_rule,
    from_sequence,
    is_weak,
    promote,
)
from scatterfuncs.numpy.table import entry
from scatterfuncs.scripting.joining import is_growing


@entry("concat")
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    if is_growing(arrays) and axis is not None:
        joined = from_sequence(arrays, axis, new_axis=False)
    elif isinstance(arrays, Array) and axis == 0:
        joined = reshaped(arrays, [size(arrays, 0) * size(arrays, 1), *arrays.shape[2:]])
    else:
        parts = [flat(asarray(x)) if axis is None else asarray(x) for x in _some(arrays)]
        if dtype is not None or casting != "same_kind":
            parts = [
                cast_by_rule(x, promote(*parts)[0].dtype if dtype is None else dtype, casting) for x in parts
            ]
        parts = promote(*parts)
        axis = axis_of(parts[0], axis or 0)
        shapes = [x.fact.shape for x in parts if x.fact.shape is not None]
        for i, sizes in enumerate(itertools.zip_longest(*shapes)):
            if None in sizes or (i != axis and sum(isinstance(each, int) for each in set(sizes)) > 1):
                shown = " and ".join(map(shape_text, parts))
                raise ValueError(f"the arrays must have one shape, except along axis {axis}; got {shown}")
        return emit("Concat", *parts, axis=axis)
    return joined if dtype is None else cast_by_rule(joined, dtype, casting)


def _some(arrays: Any) -> list[Any]:
    if is_growing(arrays):
        raise TypeError("a list whose length only a run knows must be joined by np.stack or np.concatenate")
    if not (listed := list(arrays)):
        raise ValueError("there must be at least one array to join; got none")
    return listed


@entry()
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    if is_growing(arrays):
        stacked = from_sequence(arrays, axis, new_axis=True)
        return stacked if dtype is None else cast_by_rule(stacked, dtype, casting)
    parts = map(asarray, _some(arrays))
    return concatenate(
        [unsqueezed(x, [axis_of(x, axis, 1)]) for x in parts], axis, dtype=dtype, casting=casting
    )


def _item_rank(items: list[Any]) -> int:
    return stack(items).ndim - 1


@entry("row_stack")
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    if is_growing(tup):
        return (
            at_least_rank(2, stack(tup, dtype=dtype, casting=casting).T).T
            if _item_rank(tup) < 2
            else concatenate(tup, dtype=dtype, casting=casting)
        )
    return concatenate([at_least_rank(2, x) for x in tup], dtype=dtype, casting=casting)


@entry()
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    if is_growing(tup):
        return (
            concatenate(tup, int(rank > 1), dtype=dtype, casting=casting)
            if (rank := _item_rank(tup))
            else stack(tup, dtype=dtype, casting=casting)
        )
    parts = [at_least_rank(1, x) for x in _some(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@entry()
def dstack(tup: Any) -> Array:
    return concatenate([at_least_rank(3, x) for x in _some(tup)], 2)


@entry()
def column_stack(tup: Any) -> Array:
    return concatenate([at_least_rank(2, x).T if x.ndim < 2 else x for x in map(asarray, _some(tup))], 1)


def by_brackets(key: Any, *, columns: bool) -> Array:
    """`np.r_[key]`, or with `columns` `np.c_[key]`. Python numbers are weak here."""
    parts = promote(
        *(from_slice(x) if isinstance(x, slice) else x for x in (key if isinstance(key, tuple) else [key]))
    )
    return column_stack(parts) if columns else concatenate([at_least_rank(1, x) for x in parts])


@entry()
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@entry()
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = (flat(arr), 0) if axis is None else (arr, axis_of(arr, axis))
    if is_weak(obj) and not isinstance(obj, bool):
        position, length = integer(obj, "obj"), size(arr, axis)
        require((position < length) & (position >= -length), "obj must be within the dimension", IndexError)
        cut = position if at_least(position, 0) else position % larger(length, 1)
        return concatenate([arr[along(axis, slice(cut))], arr[along(axis, slice(cut + 1, None))]], axis)
    kept = ones(size(arr, axis), bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return arr[along(axis, kept)]


@entry()
def insert(arr: Array, obj: Any, values: Any, axis: int | None = None) -> Array:
    arr, axis = (flat(arr), 0) if axis is None else (arr, axis_of(arr, axis))
    if arr.ndim == 1 and not is_weak(obj) and asarray(obj).fact.shape == (1,):
        obj = asarray(obj)[0]
    position, values = integer(obj, "obj"), assignable(values, arr)
    require(abs(position) <= size(arr, axis), "obj must be within the dimension", IndexError)
    if values.ndim >= arr.ndim > 1:
        raise TypeError("np.insert is supported for one position and one slice of values; use np.concatenate")
    shape = [*arr.shape[:axis], *arr.shape[axis + 1 :]]
    new = flat(values) if arr.ndim == 1 else unsqueezed(full(shape, values), [axis])
    return concatenate(
        [arr[along(axis, slice(position))], new, arr[along(axis, slice(position, None))]], axis
    )


@entry()
def tile(A: Array, reps: Any) -> Array:
    repeats = sizes_of(reps)
    x = unsqueezed(A, range(len(repeats) - A.ndim) if len(repeats) > A.ndim else [])
    return emit("Tile", x, [*[1] * (x.ndim - len(repeats)), *repeats]) if x.ndim else x


@entry()
def resize(a: Array, new_shape: Any) -> Array:
    sizes = sizes_of(new_shape)
    for each in sizes:
        require(each >= 0, "new_shape must have no negative size")
    ended = concatenate([flat(a), full(1, 0, a.dtype)])  # an empty array gives zeros
    return reshaped(ended[count_to(product(sizes)) % larger(a.size, 1)], sizes)


@entry()
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return reshaped(roll(flat(a), sum(sizes_of(shift)), 0), a.shape)
    shifts, axes = sizes_of(shift), [axis_of(a, each) for each in np.atleast_1d(axis)]
    if 1 not in (len(shifts), len(axes)) and len(shifts) != len(axes):
        raise ValueError(f"shift must have one item, or one for each of {len(axes)} axes; got {len(shifts)}")
    for amount, each in zip(
        shifts * len(axes) if len(shifts) == 1 else shifts, itertools.cycle(axes), strict=False
    ):
        is_short = isinstance(amount, int) and abs(amount) <= 1
        cut = -amount if is_short else -amount % larger(size(a, each), 1)
        a = emit(
            "Concat", a[along(each, slice(cut, None))], a[along(each, slice(cut))], axis=each, shape=a.shape
        )
    return a


@entry(views=lambda a, n=1, *_, **__: n == 0)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    require(n >= 0, f"n must not be negative; got {n}")
    if not n:
        return a
    axis = axis_of(a, axis)
    if prepend is not None or append is not None:
        parts = [asarray(x) for x in (prepend, a, append) if x is not None]
        a = concatenate(
            [x if x.ndim else full([*a.shape[:axis], 1, *a.shape[axis + 1 :]], x) for x in parts], axis
        )
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.type == BOOL else later - earlier
    return a


@entry(method=True)
def choose(a: Array, choices: Any, *, mode: str = "raise") -> Array:
    options = promote(*choices)
    picked = index_by_mode(a, len(options), mode)
    if mode == "raise":
        require((picked >= 0) & (picked < len(options)), "each index must name one of the choices")
    return functools.reduce(
        lambda rest, pair: where(picked == pair[0], pair[1], rest), enumerate(options), options[0]
    )
