"""Functions that put arrays together, or repeat and move their elements."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import (
    axes_of,
    axis_of,
    cast,
    count_to,
    emit,
    flat,
    integer,
    larger,
    reshaped,
    same,
    shape_text,
    size,
    sizes_of,
    unsqueezed,
)
from scatterfuncs.numpy.entries.creation import from_slice, full, ones
from scatterfuncs.numpy.entries.elementwise import clip, minimum, where
from scatterfuncs.numpy.entries.views import along, at_least_rank
from scatterfuncs.numpy.promotion import BOOL, asarray, assignable, astype, from_sequence, promote
from scatterfuncs.numpy.table import entry
from scatterfuncs.scripting.joining import is_growing


@entry("concat")
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Array:
    if is_growing(arrays) and axis is not None:
        joined = from_sequence(arrays, axis, new_axis=False)
    elif isinstance(arrays, Array) and axis == 0:
        joined = reshaped(arrays, [size(arrays, 0) * size(arrays, 1), *arrays.shape[2:]])
    else:
        parts = promote(*(flat(asarray(x)) if axis is None else asarray(x) for x in _some(arrays)))
        axis = axis_of(parts[0], axis or 0)
        shapes = [x.fact.shape for x in parts if x.fact.shape is not None]
        for i, sizes in enumerate(itertools.zip_longest(*shapes)):
            if None in sizes or (i != axis and sum(isinstance(each, int) for each in set(sizes)) > 1):
                shown = " and ".join(map(shape_text, parts))
                raise ValueError(f"the arrays must have one shape, except along axis {axis}; got {shown}")
        joined = emit("Concat", *parts, axis=axis)
    return joined if dtype is None else astype(joined, dtype)


def _some(arrays: Any) -> list[Any]:
    if is_growing(arrays):
        raise TypeError("a list whose length only a run knows must be joined by np.stack or np.concatenate")
    if not (listed := list(arrays)):
        raise ValueError("there must be at least one array to join; got none")
    return listed


@entry()
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    if is_growing(arrays):
        stacked = from_sequence(arrays, axis, new_axis=True)
        return stacked if dtype is None else astype(stacked, dtype)
    parts = promote(*map(asarray, _some(arrays)))
    return concatenate([unsqueezed(x, [axis_of(x, axis, 1)]) for x in parts], axis, dtype=dtype)


def _item_rank(items: list[Any]) -> int:
    return stack(items).ndim - 1


@entry("row_stack")
def vstack(tup: Any, *, dtype: Any = None) -> Array:
    if is_growing(tup):
        return at_least_rank(2, stack(tup).T).T if _item_rank(tup) < 2 else concatenate(tup, dtype=dtype)
    return concatenate([at_least_rank(2, x) for x in tup], dtype=dtype)


@entry()
def hstack(tup: Any, *, dtype: Any = None) -> Array:
    if is_growing(tup):
        return (
            concatenate(tup, int(rank > 1), dtype=dtype)
            if (rank := _item_rank(tup))
            else stack(tup, dtype=dtype)
        )
    parts = [at_least_rank(1, x) for x in _some(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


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
    kept = ones(size(arr, axis), bool)
    kept[obj] = False
    return arr[along(axis, kept)]


@entry()
def insert(arr: Array, obj: Any, values: Any, axis: int | None = None) -> Array:
    arr, axis = (flat(arr), 0) if axis is None else (arr, axis_of(arr, axis))
    position, values = integer(obj, "obj"), assignable(values, arr)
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
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return reshaped(roll(flat(a), sum(sizes_of(shift)), 0), a.shape)
    shifts, axes = sizes_of(shift), [axis_of(a, each) for each in np.atleast_1d(axis)]
    for amount, each in zip(
        shifts * len(axes) if len(shifts) == 1 else shifts, itertools.cycle(axes), strict=False
    ):
        is_short = isinstance(amount, int) and abs(amount) <= 1
        cut = -amount if is_short else -amount % larger(size(a, each), 1)
        a = emit(
            "Concat", a[along(each, slice(cut, None))], a[along(each, slice(cut))], axis=each, shape=a.shape
        )
    return a


def _padded_positions(mode: str, length: Any, before: Any, after: Any) -> Array:
    positions = count_to(length + before + after) - before
    if mode == "edge":
        return clip(positions, 0, length - 1)
    if mode == "wrap":
        return positions % larger(length, 1)
    period = larger(2 * length - 2 * (mode == "reflect"), 1)
    return minimum(positions % period, period - (mode == "symmetric") - positions % period)


def _pairs(values: Any, count: int) -> list[list[Any]]:
    """A value for each end of each dimension, from any of the short forms that np.pad takes."""
    values = values.known.tolist() if isinstance(values, Array) and values.known is not None else values
    rows = list(values) if isinstance(values, list | tuple) else [values]
    rows = rows if isinstance(rows[0], list | tuple) else [rows]
    return [list(row) * (2 // len(row)) for row in rows] * (count if len(rows) == 1 else 1)


@entry()
def pad(array: Array, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    if mode not in (modes := ("constant", "edge", "reflect", "symmetric", "wrap")):
        raise ValueError(f"mode must be one of {', '.join(modes)}; got {mode!r}")
    widths = [[integer(width, "pad_width") for width in pair] for pair in _pairs(pad_width, array.ndim)]
    if len(widths) != array.ndim or any(isinstance(w, int) and w < 0 for pair in widths for w in pair):
        raise ValueError(
            f"pad_width must be a pair of sizes for each of {array.ndim} dimensions; got {pad_width}"
        )
    if mode == "constant" and not isinstance(constant_values, list | tuple):
        return emit(
            "Pad", array, [*itertools.chain(*zip(*widths, strict=True))], assignable(constant_values, array)
        )
    for axis, (ends, fills) in enumerate(zip(widths, _pairs(constant_values, array.ndim), strict=True)):
        if mode == "constant":
            shapes = ([*array.shape[:axis], width, *array.shape[axis + 1 :]] for width in ends)
            head, tail = (full(shape, fill, array.type) for shape, fill in zip(shapes, fills, strict=True))
            array = concatenate([head, array, tail], axis)
        elif not (same(ends[0], 0) and same(ends[1], 0)):
            array = emit("Gather", array, _padded_positions(mode, size(array, axis), *ends), axis=axis)
    return array


@entry()
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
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


@entry()
def gradient(f: Array, *varargs: Any, axis: Any = None) -> Any:
    f, axes = f if f.type.kind not in "biu" else cast(f, np.float64), axes_of(f, axis)
    if any(asarray(spacing).ndim for spacing in varargs):
        raise TypeError("np.gradient is supported with scalar spacings; got an array of coordinates")

    def derivative(axis: int, spacing: Any) -> Array:
        def at(start: int, stop: int | None) -> Any:
            return f[along(axis, slice(start, stop))]

        ends = at(1, 2) - at(0, 1), (at(2, None) - at(0, -2)) / 2, at(-1, None) - at(-2, -1)
        return cast(reshaped(concatenate(ends, axis), f.shape) / spacing, f.type)

    slopes = tuple(map(derivative, axes, itertools.cycle(varargs or [1.0])))
    return slopes[0] if len(slopes) == 1 else slopes


@entry(method=True)
def choose(a: Array, choices: Any) -> Array:
    options = promote(*map(asarray, choices))
    picked = count_to(len(options))[where(a < 0, len(options), a)]  # which fails for an index out of range
    return functools.reduce(
        lambda rest, pair: where(picked == pair[0], pair[1], rest), enumerate(options), options[0]
    )
