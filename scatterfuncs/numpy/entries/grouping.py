"""Counting, sorting, searching and writing by index. These are calls of the library, so they get its lowerings."""

from __future__ import annotations

import collections
import functools
import operator
from typing import Any

import numpy as np

from scatterfuncs.functions import sorting
from scatterfuncs.functions.onnx import scatter_elements
from scatterfuncs.functions.segment import segment_reduce
from scatterfuncs.numpy.array import TABLE, Array
from scatterfuncs.numpy.core import (
    Size,
    axis_of,
    broadcast,
    call,
    cast,
    count_to,
    emit,
    flat,
    gathered,
    integer,
    larger,
    product,
    repeat_turns,
    require,
    reshaped,
    size,
    sizes_of,
    smaller,
    unsqueezed,
    weak,
)
from scatterfuncs.numpy.entries import elementwise
from scatterfuncs.numpy.entries.assembly import concatenate
from scatterfuncs.numpy.entries.creation import ones, zeros
from scatterfuncs.numpy.entries.elementwise import floats
from scatterfuncs.numpy.entries.heads import with_heads
from scatterfuncs.numpy.entries.indexing import as_indices, broadcast_shape, index_by_mode, nonzero
from scatterfuncs.numpy.entries.reductions import any_, cumsum, max_, sum_
from scatterfuncs.numpy.entries.views import elements
from scatterfuncs.numpy.promotion import (
    BOOL,
    FLOAT64,
    INT64,
    asarray,
    assignable,
    cast_by_rule,
    operand,
    promote,
)
from scatterfuncs.numpy.table import entry, member

_FEW = 16  # this many values or repeats each get a node


def _along(a: Array, axis: int | None) -> tuple[Array, int]:
    return (flat(a), 0) if axis is None else (a, axis_of(a, axis))


@entry(method=True)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, axis = _along(a, axis)
    return gathered(a, index_by_mode(indices, size(a, axis), mode), axis)


def _lanes(arr: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    """Broadcast `arr` and `indices` against each other on every axis but `axis`."""
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices must have the rank of the array, {arr.ndim}; got {indices.ndim}")
    shape = list(
        broadcast_shape(
            [zeros([1 if i == axis else n for i, n in enumerate(x.shape)], BOOL) for x in (arr, indices)]
        )
    )
    return tuple(
        broadcast(x, [*shape[:axis], size(x, axis), *shape[axis + 1 :]]) for x in (arr, as_indices(indices))
    )  # type: ignore[return-value]


@entry()
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = _along(arr, axis)
    return emit("GatherElements", *_lanes(arr, indices, axis), axis=axis)


@entry(views=True)
def put_along_axis(arr: Array, indices: Array, values: Any, axis: int | None) -> None:
    arr, axis = (elements(arr), 0) if axis is None else (arr, axis_of(arr, axis))
    index = _lanes(arr, indices, axis)[1]
    arr.write(
        call(
            scatter_elements,
            arr,
            index,
            broadcast(assignable(values, arr), index.shape),
            axis=axis,
            shape=arr.shape,
        )
    )


def _cycled(values: Any, like: Array, positions: Array) -> Array:
    """`values`, repeated as often as `positions` need."""
    values = assignable(values, like)
    return reshaped(values, []) if values.fact.size == 1 else flat(values)[positions % values.size]


@entry(method=True, views=True)
def put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    index = flat(index_by_mode(ind, a.size, mode))
    elements(a)[index] = _cycled(v, a, count_to(index.size))


@entry(views=True)
def putmask(a: Array, mask: Array, values: Any) -> None:
    mask = reshaped(cast(mask, BOOL), [a.size])
    elements(a)[mask] = _cycled(values, a, nonzero(mask)[0])


@entry(views=True)
def place(arr: Array, mask: Array, vals: Any) -> None:
    put(arr, flatnonzero(reshaped(mask, [arr.size])), vals)


@entry(views=True)
def copyto(dst: Array, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    src = cast_by_rule(operand(src), dst.dtype, casting)
    dst[...] = src if where is True else elementwise.where(elementwise.as_mask(where), src, dst)


@entry(views=True)
def fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError(f"a must have at least two dimensions; got {a.ndim}")
    for length in a.shape if a.ndim > 2 else ():
        require(length == a.shape[0], "all dimensions of the array must have one size")
    steps = count_to(functools.reduce(smaller, a.shape))
    a[(steps,) * a.ndim] = _cycled(val, a, steps)


@entry(name="nonzero", method=True)
def nonzero_(a: Array) -> tuple[Array, ...]:
    require(a.ndim > 0, "nonzero must be given at least one dimension")
    return nonzero(a)


@entry()
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if (x is None) != (y is None):
        raise ValueError("np.where must be given both x and y, or neither; got one")
    return nonzero_(asarray(condition)) if x is None else elementwise.where(condition, x, y)


@entry()
def flatnonzero(a: Array) -> Array:
    return nonzero(flat(a))[0]


@entry()
def argwhere(a: Array) -> Array:
    if a.fact.rank == 0:
        return argwhere(a[None])[:, :0]
    return Array(emit("Transpose", emit("NonZero", cast(a, BOOL))).content, ordered=False)


@entry()
def compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    require(condition.ndim == 1, f"condition must be a vector; got {condition.ndim} dimensions")
    return take(a, flatnonzero(condition), axis)


member("compress")(
    lambda x: lambda condition, *args, **options: TABLE[np.compress](condition, x, *args, **options)
)
entry(name="extract")(lambda condition, arr: compress(flat(asarray(condition)), asarray(arr)))


def _direction(order: str) -> int:
    require(order in ("C", "F"), f"order must be 'C' or 'F'; got {order!r}")
    return 1 if order == "C" else -1


@entry()
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    sizes, total = sizes_of(dims), None
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    count = size(multi_index) if isinstance(multi_index, Array) else len(multi_index)
    require(count == len(sizes), f"multi_index must have an array for each of {len(sizes)} dimensions")
    for axis, (length, each) in [*enumerate(zip(sizes, modes, strict=True))][:: _direction(order)]:
        index = index_by_mode(multi_index[axis], length, each)
        if each == "raise":
            require((index >= 0) & (index < length), "each index must be within its dimension")
        total = index if total is None else total * length + index
    return asarray(total)


@entry()
def unravel_index(indices: Array, shape: Any, order: str = "C") -> tuple[Array, ...]:
    index, sizes = as_indices(indices), sizes_of(shape)[:: _direction(order)]
    require((index >= 0) & (index < product(sizes)), "each index must be within the shape")
    return tuple(
        index // larger(product(sizes[axis + 1 :]), 1) % larger(length, 1)
        for axis, length in enumerate(sizes)
    )[:: _direction(order)]


def segment_sums(values: Array | None, ids: Array, count: Size, **options: Any) -> Array:
    """The sum of the rows, or their number, for each id below `count`. Other ids are dropped."""
    values = ones(ids.shape, INT64) if values is None else values
    return call(segment_reduce, values, ids, count, shape=[count, *values.shape[1:]], **options)


@entry()
def bincount(x: Array, weights: Array | None = None, minlength: Any = 0) -> Array:
    if x.ndim != 1:
        raise ValueError(f"x must be a vector; got {x.ndim} dimensions")
    ids = index_by_mode(x, 0, "raise")
    require(ids >= 0, "bincount must be given no negative number")
    count = weak(max_(ids, initial=integer(minlength, "minlength") - 1) + 1)
    return segment_sums(None if weights is None else reshaped(cast(weights, FLOAT64), ids.shape), ids, count)


def run_numbers(lengths: Array) -> Array:
    """For runs of these lengths, the number of the run that each position is in."""
    return cumsum(segment_sums(None, cumsum(lengths), weak(sum_(lengths)), sorted_indices=True))


@entry(method=True)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    (a, axis), counts = _along(a, axis), as_indices(repeats)
    require(counts >= 0, "repeats must not be negative")
    if counts.fact.size != 1:
        return take(a, run_numbers(broadcast(counts, [size(a, axis)])), axis)
    before, after, count = a.shape[:axis], a.shape[axis + 1 :], weak(reshaped(counts, []))
    if not after and isinstance(count, int) and 0 < count <= _FEW:  # Expand is slow for short rows
        spread = emit("Concat", *[a[..., None]] * count, axis=-1)
    else:
        spread = broadcast(unsqueezed(a, [axis + 1]), [*before, size(a, axis), count, *after])
    return reshaped(spread, [*before, size(a, axis) * count, *after])


@entry(method=True)
def argsort(a: Array, axis: int | None = -1) -> Array:
    a, axis = _along(a, axis)
    if a.fact.size == 0:
        return zeros(a.shape, INT64)
    order = call(sorting.argsort, a, axis=axis, shape=None if a.fact.rank is None else a.shape)
    return with_heads(order, a, axis, gives_values=False)


@entry()
def sort(a: Array, axis: int | None = -1) -> Array:
    a, axis = _along(a, axis)
    if a.fact.size == 0:
        return a
    return with_heads(emit("GatherElements", a, argsort(a, axis), axis=axis), a, axis, gives_values=True)


def _check_kth(a: Array, kth: Any, axis: int | None) -> None:
    """A sort is a partition at every position."""
    length, kth = size(*_along(a, axis)), asarray(kth)
    require((kth < length) & (kth >= -length) | (length == 0), "kth must be within the dimension")


@entry(method=True)
def argpartition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    _check_kth(a, kth, axis)
    return argsort(a, axis)


@entry()
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    _check_kth(a, kth, axis)
    return sort(a, axis)


def _sort_in_place(x: Array, axis: int = -1, *args: Any, **options: Any) -> None:
    x.write(TABLE[np.sort](x, operator.index(axis), *args, **options))


def _partition_in_place(x: Array, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
    x.write(TABLE[np.partition](x, kth, operator.index(axis), *args, **options))


member("sort")(lambda x: functools.partial(_sort_in_place, x))
member("partition")(lambda x: functools.partial(_partition_in_place, x))


@entry()
def lexsort(keys: Any, axis: int = -1) -> Array:
    def refine(order: Array, key: Array) -> Array:
        return take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)

    if isinstance(keys, Array):
        first = argsort(keys[0], axis)
        return repeat_turns(
            size(keys) - 1, lambda i, order: [reshaped(refine(order, keys[i + 1]), first.shape)], first
        )[0]
    return functools.reduce(refine, map(asarray, keys[1:]), argsort(asarray(keys[0]), axis))


@entry(method=True)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array | None = None) -> Array:
    if a.ndim != 1:
        raise ValueError(f"a must be a vector; got {a.ndim} dimensions")
    sequence, values = promote(a if sorter is None else a[sorter], v)
    return call(sorting.searchsorted, sequence, values, side=side, shape=v.shape)


@entry()
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    count, side = size(bins), "left" if right else "right"
    if (falls := any_(bins[:1] > bins[-1:])).known is None and bins.known is not None:
        falls = asarray(bool(bins.known[0] > bins.known[-1]))
    rising = (
        bins if falls.known is not None and not falls.known else elementwise.where(falls, bins[::-1], bins)
    )
    require(rising[1:] >= rising[:-1], "bins must rise or fall throughout")
    found = searchsorted(rising, x, side)
    return found if rising is bins else elementwise.where(falls, count - found, found)


@entry()
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    if axis is not None and ar.fact.rank == 1 and not axis_of(ar, axis):
        axis = None
    wanted: dict[str, Any] = {"return_index": True, "return_inverse": True, "return_counts": True}
    if not equal_nan and axis is None and floats(ar):
        ordered = gathered(flat(ar), order := argsort(ar, None))
        index, inverse, counts = call(sorting.group_by_order, order, ordered[1:] != ordered[:-1])
        values, inverse = gathered(flat(ar), index), reshaped(inverse, ar.shape)
    else:
        values, index, inverse, counts = call(sorting.unique, ar, axis=axis, **wanted)
    # The analysis cannot see that all of these have one length.
    count = size(index)
    shape = (
        [count] if axis is None else [count if i == axis_of(ar, axis) else n for i, n in enumerate(ar.shape)]
    )
    values, counts = (emit("Identity", x, shape=own) for x, own in ((values, shape), (counts, [count])))
    inverse = emit("Identity", inverse, shape=ar.shape if axis is None else [size(ar, axis)])
    extra = [*[index] * return_index, *[inverse] * return_inverse, *[counts] * return_counts]
    return (values, *extra) if extra else values


def _unique_with(name: str, *fields: str) -> None:
    kind = collections.namedtuple("UniqueResult", ["values", *fields])  # type: ignore[misc]
    flags = [field in fields for field in ("indices", "inverse_indices", "counts")]
    entry(name=name)(lambda x: kind(*unique(asarray(x), *flags, equal_nan=False)))


_unique_with("unique_all", "indices", "inverse_indices", "counts")
_unique_with("unique_inverse", "inverse_indices")
_unique_with("unique_counts", "counts")
entry(name="unique_values")(lambda x: unique(asarray(x), equal_nan=False))


@entry()
def isin(element: Array, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    values, known = promote(
        element, flat(asarray(list(test_elements) if isinstance(test_elements, range) else test_elements))
    )
    if isinstance(count := size(known), int) and 0 < count <= _FEW:
        found = functools.reduce(operator.or_, (values == each for each in known))
    else:
        known = sort(known)
        position = searchsorted(known, values)
        found = (position < count) & (concatenate([known, zeros(1, known.type)])[position] == values)
    return ~found if invert else found


@entry()
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = flat(ar1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@entry()
def intersect1d(ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False) -> Any:
    ar1, ar2 = promote(ar1, ar2)
    values, first = unique(ar1, True)
    shared = isin(values, ar2)
    if not return_indices:
        return values[shared]
    others, second = unique(ar2, True)
    return values[shared], first[shared], second[searchsorted(others, values[shared])]


@entry()
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    return sort(concatenate([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))


entry(name="in1d")(
    lambda ar1, ar2, assume_unique=False, invert=False: isin(flat(asarray(ar1)), ar2, invert=invert)
)
entry(name="union1d")(lambda ar1, ar2: unique(concatenate([ar1, ar2], None)))
