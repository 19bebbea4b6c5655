"""`x[key]`, read and written. Integers, slices and None make a view, and index arrays and masks a copy."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import lacks_negative_zero
from scatterfuncs.functions.guards import as_index
from scatterfuncs.functions.onnx import scatter_nd
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.steps import choose
from scatterfuncs.graph import marks
from scatterfuncs.limits import INT64_MAX
from scatterfuncs.numpy.array import TABLE, Array
from scatterfuncs.numpy.core import (
    Size,
    at_least,
    broadcast,
    call,
    cast,
    count_to,
    emit,
    flat,
    gathered,
    integer,
    larger,
    moved,
    rank,
    require,
    reshaped,
    reshaped_like,
    same,
    shape_of,
    shape_text,
    size,
    unsqueezed,
    weak,
)
from scatterfuncs.numpy.entries.elementwise import clip, where
from scatterfuncs.numpy.promotion import (
    BOOL,
    IN_ENTRY,
    INT64,
    asarray,
    assignable,
    is_number,
    operand,
    result_type,
)
from scatterfuncs.numpy.table import in_numpy, is_known, leaves, mapped, member, unwrapped
from scatterfuncs.scripting.memory import View
from scatterfuncs.scripting.tracing import current

_WHOLE = slice(None)
_FEW_PARTS = 16


@dataclasses.dataclass(frozen=True)
class Key:
    """A subscript, with one entry for each dimension that it covers. Where the rank is open, `...` stays.

    Attributes:
        entries: A size, a slice of sizes, an int64 tensor, None or `...`.
        apart: Whether the index arrays are not side by side, so that their dimensions come first in the result.
        mask: If the only entry that is not `:` was a mask: its first axis, and the mask.
    """

    entries: tuple[Any, ...]
    apart: bool = False
    mask: tuple[int, Array] | None = None

    def by_axis(self) -> dict[int, Any]:
        """The entries that select something. After `...`, axes count from the end."""
        covering = [entry for entry in self.entries if entry is not None]
        end = next((i for i, entry in enumerate(covering) if entry is ...), len(covering))
        return {
            i if i < end else i - len(covering): e
            for i, e in enumerate(covering)
            if e is not ... and not _is_whole(e)
        }

    @property
    def arrays(self) -> dict[int, Array]:
        return {axis: entry for axis, entry in self.by_axis().items() if _is_array(entry)}

    def identity(self) -> Hashable:
        def part(x: Any) -> Hashable:
            if isinstance(x, slice):
                return tuple(map(part, (x.start, x.stop, x.step)))
            return x.content if isinstance(x, Array) else x

        return "index", *map(part, self.entries)


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _is_array(entry: Any) -> bool:
    return isinstance(entry, Array) and not entry.weak


def _is_position(entry: Any) -> bool:
    return isinstance(entry, int) or (isinstance(entry, Array) and entry.weak)


def as_indices(x: Any) -> Array:
    """An array of integers as int64."""
    index = asarray(x, is_typed=True)
    if index.fact.dtype is None or index.type == np.uint64:
        return call(as_index, index)
    if index.type.kind not in "iu" and index.fact.size != 0:
        raise IndexError(f"an index must have an integer type or bool; got {index.type}")
    return cast(index, INT64).frozen()


def index_by_mode(indices: Any, length: Size, mode: str) -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip'; got {mode!r}")
    index = asarray(indices)
    index = as_indices(cast(index, INT64) if index.type == BOOL else index)
    if mode == "wrap":
        return index % larger(length, 1)
    return index if mode == "raise" else clip(index, 0, length - 1)


def _entry(part: Any) -> Any:
    if part is None or part is ...:
        return part
    if isinstance(part, slice):
        bounds = [
            b if b is None else integer(b, "a slice's bound") for b in (part.start, part.stop, part.step)
        ]
        start, stop, step = (max(-INT64_MAX, min(b, INT64_MAX)) if isinstance(b, int) else b for b in bounds)
        if step is not None:
            require(step != 0, "a slice's step must not be 0")
        step = None if isinstance(step, int) and step == 1 else step
        return slice(None if step is None and isinstance(start, int) and start == 0 else start, stop, step)
    index = part if isinstance(part, Array) else None
    if not isinstance(part, Array | str | float):
        index = asarray(part, is_typed=True)
    if index is None or (
        index.fact.rank == 0 and index.fact.dtype is not None and index.type.kind not in "iu"
    ):
        got = repr(part) if index is None else f"a scalar of the type {index.type}"
        raise TypeError(f"an index must be an integer, a slice, None, `...` or an array; got {got}")
    if index.fact.dtype == ir.DataType.BOOL:
        return index
    return weak(as_indices(index)) if index.fact.rank == 0 else as_indices(index)


def parse(x: Array, key: Any, outer: Sequence[Any] = ()) -> Key:
    """`outer` are positions that come before `key`, as in `x[i][key]`."""
    entries = [_entry(part) for part in (key if isinstance(key, tuple) else [key])]
    if sum(entry is ... for entry in entries) > 1:
        raise IndexError("a subscript must have at most one `...`; got more")
    advanced = [i for i, entry in enumerate(entries) if isinstance(entry, int | Array)]
    apart = any(map(_is_array, entries)) and advanced[-1] - advanced[0] >= len(advanced)
    entries = [*outer, *entries]
    if x.fact.rank is not None:
        count = sum(rank(e) if _is_mask(e) else e is not None and e is not ... for e in entries)
        if count > x.ndim:
            raise IndexError(f"a subscript must cover at most the tensor's {x.ndim} dimensions; got {count}")
        end = next((i for i, entry in enumerate(entries) if entry is ...), len(entries))
        entries[end : end + 1] = [_WHOLE] * (x.ndim - count)
    masks, parsed = [], list[Any]()
    for entry in entries:
        if _is_mask(entry):
            masks.append((sum(each is not None for each in parsed), entry))
            parsed += _positions(x, *masks[-1])
        else:
            parsed.append(entry)
    is_lone = len(masks) == 1 and all(_is_whole(entry) or _is_mask(entry) for entry in entries)
    result = Key(tuple(parsed), apart, masks[0] if is_lone else None)
    for axis, entry in result.by_axis().items():
        _check_bounds(x, axis, entry)
    return result


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Array) and entry.fact.dtype == ir.DataType.BOOL


def _positions(x: Array, axis: int, mask: Array) -> list[Array]:
    rank(x)
    for offset, own in enumerate(shape_of(mask)):
        if not same(own, size(x, axis + offset)):
            got = f"{shape_text(mask)} for {shape_text(x)}"
            message = f"a mask must have the shape of the dimensions that it covers; got {got}"
            require(own == size(x, axis + offset), message, IndexError)
    return list(nonzero(mask))


def nonzero(x: Array) -> tuple[Array, ...]:
    if x.known is not None:
        return in_numpy(np.nonzero, x)
    found = emit("NonZero", cast(x, BOOL))
    return (
        (emit("Squeeze", found, [0]),)
        if x.ndim == 1
        else tuple(emit("Gather", found, i) for i in range(x.ndim))
    )


def _check_bounds(x: Array, axis: int, entry: Any) -> None:
    length = None if x.fact.shape is None else x.fact.shape[axis]
    known = np.array(entry) if isinstance(entry, int) else entry.known if _is_array(entry) else None
    if isinstance(length, int) and known is not None and known.size:
        for extreme in (int(known.min()), int(known.max())):
            if not -length <= extreme < length:
                raise IndexError(f"an index must be in [{-length}, {length}); got {extreme}")


def _bounds(x: Array, axis: int, part: slice) -> tuple[Size, Size, Size]:
    """The start, the end and the step with which Slice does what `part` does."""
    start, stop, step = part.start, part.stop, 1 if part.step is None else part.step
    if at_least(step, 0):
        return 0 if start is None else start, INT64_MAX if stop is None else stop, step
    backwards = step < 0
    if stop is None:
        stop = -INT64_MAX if backwards is True else weak(where(backwards, -INT64_MAX, INT64_MAX))
    elif not isinstance(stop, int) or stop >= 2**31 - 1:
        stop = weak(
            where(stop > size(x, axis), size(x, axis), stop)
        )  # onnxruntime reads the largest as "no end"
    if start is None:
        return -1 if backwards is True else weak(where(backwards, -1, 0)), stop, step
    if not at_least(
        start, -1
    ):  # going backwards from before the beginning, Slice would give the first element
        stop = weak(where(backwards & (start + size(x, axis) < 0), 0, stop))
    return start, stop, step


def sliced(x: Array, slices: dict[int, slice]) -> Array:
    # onnx 1.19 infers one element for an empty dimension that is reversed.
    slices = {axis: part for axis, part in slices.items() if x.fact.shape is None or x.fact.shape[axis] != 0}
    if not slices:
        return x
    starts, ends, steps = zip(*(_bounds(x, axis, part) for axis, part in slices.items()), strict=True)
    has_steps = any(part.step is not None for part in slices.values())
    return emit("Slice", x, starts, ends, list(slices), *[steps] * has_steps)


def shortcut_to(x: Array) -> Any:
    """What can give a part of `x` without computing all of it, or None.

    Its `part` takes a position or a slice for some axes. It gives a tensor and what is left to select of it, or None.
    """
    return current().shortcuts.get(x.content) if x.known is None else None


def _read_basic(x: Array, key: Key) -> Array:
    if all(entry is ... or _is_whole(entry) for entry in key.entries):
        return x
    if is_known((x, key.entries)):
        return Array(np.asarray(x.known[mapped(unwrapped, key.entries)]), scalar=False)  # type: ignore[index]
    selecting = key.by_axis()
    positions = [axis for axis, entry in selecting.items() if _is_position(entry)]
    if (shortcut := shortcut_to(x)) and (found := shortcut.part(selecting)) is not None:
        x, selecting = found

    def after(axis: int, gone: Sequence[int]) -> int:
        return axis - sum(0 <= other < axis for other in gone) + sum(axis < other < 0 for other in gone)

    # In a Loop, a Gather for each position would copy a whole plane for the first.
    at_once = (
        current().loops
        and positions[1:]
        and positions == list(range(len(positions)))
        and (x.fact.rank or 0) > 2
    )
    if at_once:
        place = _tuples([asarray(selecting[axis]) for axis in positions])
        x = emit("GatherND", x, place, shape=x.shape[len(positions) :])
    for count, axis in enumerate(() if at_once else positions):
        x = emit("Gather", x, selecting[axis], axis=after(axis, positions[:count]) or None)
    x = sliced(
        x, {after(axis, positions): part for axis, part in selecting.items() if isinstance(part, slice)}
    )
    kept = [entry for entry in key.entries if not _is_position(entry)]
    end = next((i for i, entry in enumerate(kept) if entry is ...), len(kept))
    return unsqueezed(x, [i if i < end else i - len(kept) for i, entry in enumerate(kept) if entry is None])


def _split(key: Key) -> tuple[Key, dict[int, Array]]:
    """A key without its index arrays, and those by their axes in its result."""
    basic = Key(tuple(_WHOLE if _is_array(entry) else entry for entry in key.entries))
    return basic, Key(tuple(_WHOLE if e is None else e for e in key.entries if not _is_position(e))).arrays


def broadcast_shape(arrays: Sequence[Array]) -> tuple[Size, ...]:
    return shape_of(functools.reduce(operator.eq, arrays))


def _tuples(arrays: Sequence[Array]) -> Array:
    shape = broadcast_shape(arrays)
    columns = [unsqueezed(broadcast(index, shape), [len(shape)]) for index in arrays]
    return columns[0] if len(columns) == 1 else emit("Concat", *columns, axis=len(shape))


def read(x: Array, key: Key) -> Array:
    basic, arrays = _split(key)
    x, axes = _read_basic(x, basic), list(arrays)
    if not arrays:
        return x
    first = 0 if key.apart else axes[0]
    if len(arrays) == 1:
        found = gathered(x, arrays[axes[0]], axes[0])
        found = moved(found, range(axes[0], axes[0] + arrays[axes[0]].ndim), 0) if first != axes[0] else found
    else:
        tuples = _tuples(list(arrays.values()))
        found = moved(emit("GatherND", moved(x, axes, 0), tuples), range(tuples.ndim - 1), first)
    return Array(found.content, ordered=x.ordered and not axes[0])


def _write_runs(x: Array, runs: Sequence[tuple[int, slice]], values: Array) -> Array:
    """By Slice, Concat and Gather, which every back end has."""
    if not runs:
        return values
    (axis, part), length = runs[0], 0
    parts = [_write_runs(sliced(x, {axis: part}), runs[1:], values) if runs[1:] else values]
    if part.step is not None:
        picks = _stepped_picks(size(x, axis), part)
        return emit(
            "Gather", emit("Concat", x, *parts, axis=axis), picks, axis=axis, shape=_shape_if_known(x)
        )
    if part.start is not None:
        parts.insert(0, sliced(x, {axis: slice(None, part.start)}))
        length = size(parts[0], axis)
    if part.stop is not None:
        parts.append(sliced(x, {axis: slice(length + size(parts[-1], axis), None)}))
    parts = [each for each in parts if each.fact.shape is None or each.fact.shape[axis] != 0] or parts[:1]
    return parts[0] if len(parts) == 1 else emit("Concat", *parts, axis=axis, shape=_shape_if_known(x))


def _stepped_picks(length: Size, part: slice) -> Array:
    """Each position itself or, if `part` names it, that of its new value behind the old ones."""
    positions = count_to(length)
    named = sliced(positions, {0: part})
    offsets = positions - emit("ReduceSum", sliced(named, {0: slice(None, 1)}))
    turns = emit("Div", offsets, asarray(part.step))
    chosen = (turns * part.step == offsets) & (turns >= 0) & (turns < size(named, 0))
    return emit("Where", chosen, turns + length, positions)


def _shape_if_known(x: Array) -> tuple[Size, ...] | None:
    return None if x.fact.rank is None else shape_of(x)


def _fitted(values: Array, like: Array) -> Array:
    """`values`, broadcast to the shape of `like`."""
    if like.fact.rank is None:
        return reshaped_like(emit("Expand", values, emit("Shape", like)), like)
    return broadcast(values, shape_of(like))


def _along_mask(x: Array, key: Key, values: Array) -> Array | None:
    """The mask, aligned with `x`, if `values` do not vary along it. Then no size depends on the mask's values."""
    if key.mask is None or values.fact.rank is None:
        return None
    axis, mask = key.mask
    after = x.ndim - axis - mask.ndim
    if values.ndim > after:
        return None
    if not all(
        same(a, 1) or same(a, b) for a, b in zip(shape_of(values)[::-1], shape_of(x)[::-1], strict=False)
    ):
        return None
    return unsqueezed(mask, range(mask.ndim, mask.ndim + after) if after else [])


def _chosen(mask: Array, new: Array, old: Array) -> Array:
    """`new` where `mask` holds, with the sign of each zero, which onnxruntime's Where loses in its first choice."""
    if new.type.kind in "biu" or lacks_negative_zero(new.fact.array):
        return emit("Where", mask, new, old, shape=old.shape)
    return call(choose, mask, new, old, new, shape=old.shape)


def written(x: Array, key: Key, values: Array, reduction: str = "none") -> Array:
    """`x` with `values`, which have its type, in the places that `key` selects."""
    selecting, sets = key.by_axis(), reduction == "none"
    if sets and is_known((x, key.entries, values)) and not key.apart:
        changed = np.array(x.known)
        changed[mapped(unwrapped, key.entries)] = values.known
        return Array(changed, scalar=False)
    if sets and (mask := _along_mask(x, key, values)) is not None:
        return _chosen(mask, values, x)
    if _is_a_part_for_a_loop(x, key):
        return _write_tuples(x, key, values, reduction)
    values = _fitted(values, read(x, key))
    if any(entry is None for entry in key.entries):
        key = Key(tuple(entry for entry in key.entries if entry is not None), key.apart)
        values = reshaped_like(values, read(x, key))
    if sets and all(isinstance(entry, int | slice) for entry in selecting.values()):
        positions = {axis: entry for axis, entry in selecting.items() if isinstance(entry, int)}
        for axis, position in positions.items():
            require(size(x, axis) > max(position, -1 - position), "an index must be in range", IndexError)
        runs = selecting | {axis: slice(at or None, at + 1 or None) for axis, at in positions.items()}
        return _write_runs(x, list(runs.items()), unsqueezed(values, list(positions)))
    if len(selecting) != 1 or key.apart:
        return _write_tuples(x, key, values, reduction)
    ((axis, entry),) = selecting.items()
    index = flat(sliced(count_to(size(x, axis)), {0: entry}) if isinstance(entry, slice) else asarray(entry))
    if not (_is_array(entry) and entry.fact.rank == 1):
        values = reshaped_like(values, emit("Gather", x, index, axis=axis))
    result = call(scatter_rows, x, index, values, axis=axis, reduction=reduction, shape=_shape_if_known(x))
    return (
        result
        if axis or x.fact.rank is None
        else _marked(result, index[:, None], values, reduction, is_unique=False)
    )


def _is_a_part_for_a_loop(x: Array, key: Key) -> bool:
    """Whether a write in a Loop by integers and slices may be to a small part of `x`, so that a copy would not do."""
    if (
        not current().loops
        or x.fact.shape is None
        or key.arrays
        or any(entry is None for entry in key.entries)
    ):
        return False
    # A slice whose bounds are fixed, as in a stencil, takes most of its dimension.
    sizes = [
        x.fact.shape[axis]
        for axis, entry in key.by_axis().items()
        if _is_position(entry) or not is_known(entry)
    ]
    return not isinstance(count := math.prod(sizes), int) or count > _FEW_PARTS


def _marked(result: Array, tuples: Array, updates: Array, reduction: str, *, is_unique: bool) -> Array:
    """Describe a scatter in a Loop, for the passes that make it cost no more than it writes."""
    tracer, (*sizes, depth), elements = current(), tuples.fact.shape or (0,), updates.fact.size
    if tracer.loops and isinstance(depth, int) and depth:
        count, holders = (
            math.prod(sizes),
            [tracer.holder(size) for size in sizes if not isinstance(size, int)],
        )
        is_steady = all(found and tracer.is_outermost(found[0]) for found in holders)
        is_small = isinstance(elements, int) and elements <= _FEW_PARTS
        write = marks.Write(
            depth, reduction, count if isinstance(count, int) else None, is_steady, is_small, is_unique
        )
        result.content.producer().metadata_props[marks.WRITE] = json.dumps(write)
    return result


def _write_tuples(x: Array, key: Key, values: Array, reduction: str) -> Array:
    """One scatter of index tuples, which are laid out as the values are, so that nothing is transposed."""
    selecting, arrays = key.by_axis(), _split(key)[1]
    if not selecting:
        return _write_tuples(x[None], Key((0,)), values, reduction)[0]
    rank(x)
    entries = [entry for entry in key.entries if entry is not None][: max(selecting) + 1]
    span = max((index.ndim for index in arrays.values()), default=0)
    slices = [axis for axis, entry in enumerate(entries) if isinstance(entry, slice)]
    first = 0 if key.apart else sum(axis < min(key.arrays, default=0) for axis in slices)
    depth, indices = len(slices) + span, []
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice):
            index, place = (
                sliced(count_to(size(x, axis)), {} if _is_whole(entry) else {0: entry}),
                slices.index(axis),
            )
            later = depth - 1 - (place if place < first else place + span)
        else:
            index, later = asarray(entry), (depth - first - span) * _is_array(entry)
        indices.append(unsqueezed(index, range(index.ndim, index.ndim + later) if later else []))
    tuples = _tuples(indices)
    shape = [*shape_of(tuples)[:-1], *shape_of(x)[len(entries) :]]
    updates = reshaped(values, shape) if arrays else broadcast(values, shape)
    result = call(
        scatter_nd, x, tuples, updates, reduction=reduction, unique_indices=not arrays, shape=shape_of(x)
    )
    return _marked(result, tuples, updates, reduction, is_unique=not arrays and x.type != BOOL)


def _view_of(key: Key) -> View:
    operands = tuple(x.content for x in leaves(key.entries) if isinstance(x, Array) and x.known is None)
    return View(key.identity(), lambda x: _read_basic(x, key), lambda x, v: written(x, key, v), operands)


def _subscript(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(x: Array, *args: Any) -> Any:
        token = IN_ENTRY.set(True)
        try:
            return function(asarray(x), *args)
        finally:
            IN_ENTRY.reset(token)

    return run


def _trimmed_twice(*keys: Any) -> Key | None:
    """One key for two views that each cut known numbers of elements off the ends of their dimensions."""
    parts = [part for key in keys for part in (key[1:] if key[0] == "index" else [None])]
    for part in parts:
        if not (isinstance(part, tuple) and all(isinstance(n, int | None) for n in part)):
            return None
        if (part[0] or 0) < 0 or (part[1] is not None and part[1] >= 0) or part[2] is not None:
            return None
    pairs = itertools.zip_longest(keys[0][1:], keys[1][1:], fillvalue=(None, None, None))
    sums = [[(m or 0) + (n or 0) or None for m, n in zip(*pair, strict=True)] for pair in pairs]
    return Key(tuple(_entry(slice(*bounds)) for bounds in sums))


@_subscript
def getitem(x: Array, subscript: Any) -> Array:
    key = parse(x, subscript)
    if key.arrays:
        return in_numpy(operator.getitem, x, subscript) if is_known((x, subscript)) else read(x, key)
    # Positions, then one slice without a step, then whole dimensions leave no gaps.
    first, *others = [*itertools.dropwhile(_is_position, (e for e in key.entries if e is not None)), _WHOLE]
    has_no_gaps = getattr(first, "step", 0) is None and all(map(_is_whole, others))
    if x.views and (both := _trimmed_twice(x.views[-1].key, key.identity())):
        # One view in place of two, or each write would pass through every earlier slice.
        view = x.base_view().view_by(_view_of(both), contiguous=has_no_gaps)
    else:
        view = x.view_by(_view_of(key), contiguous=has_no_gaps)
    has_ellipsis = any(part is ... for part in leaves(subscript))
    # An integer that is a 0-d array, and not a scalar, makes NumPy copy.
    is_copy = any(
        isinstance(part, Array) and not part.scalar
        for part in (subscript if isinstance(subscript, tuple) else [subscript])
    )
    is_copy |= bool(x.views) and x.views[-1].key == ("flat",)  # and so does any subscript of `x.flat`
    return Array(view.content) if is_copy or (view.fact.rank == 0 and not has_ellipsis) else view


@_subscript
def setitem(x: Array, subscript: Any, values: Any) -> None:
    if x.scalar:
        raise TypeError("a scalar cannot be assigned to by a subscript; make it an array")
    key = parse(x, subscript)
    if (
        isinstance(values, Array)
        and values.buffer is x.buffer
        and not key.arrays
        and values.views == (*x.views, _view_of(key))
    ):
        return  # `x[key] += 1` has already written through its view
    values = assignable(values, x)
    if (rows := _row_positions(x)) and not key.apart:
        # `x[i][j] = v` is one write, and not one to the row and another to `x`.
        x = x.base_view()
        key = parse(x, subscript, rows)
    x.write(written(x.frozen(), key, values))


def _row_positions(x: Array) -> list[Size]:
    """`[i, j]` if `x` is the view `base[i, j]`."""
    key = x.views[-1].key if x.views else ()
    parts = [part for part in key[1:] if part != (None, None, None)] if key[:1] == ("index",) else []  # type: ignore[index]
    is_row = all(isinstance(part, int | ir.Value) for part in key[1 : 1 + len(parts)])  # type: ignore[index]
    return [part if isinstance(part, int) else Array(part, weak=True) for part in parts] if is_row else []


def accumulate_in_loop(x: Array, subscript: Any, values: Any, *, subtracts: bool) -> bool:
    """`x[key] += values` in a Loop, without a read of `x`. Returns whether the subscript and the types allow that."""
    if x.views or x.scalar or x.fact.dtype in (None, ir.DataType.BOOL) or not current().loops:
        return False
    if not (
        isinstance(values, Array | int | float | np.generic) and result_type(x, operand(values)) == x.type
    ):
        return False
    return _accumulate(x, subscript, values, subtracts)


@_subscript
def _accumulate(x: Array, subscript: Any, values: Any, subtracts: bool) -> bool:
    key, values = parse(x, subscript), assignable(values, x)
    # Unlike an assignment, `+=` takes no values with more dimensions than their place.
    fits = _is_a_part_for_a_loop(x, key) and values.ndim <= sum(
        isinstance(entry, slice) for entry in key.entries
    )
    if fits:
        x.write(written(x.frozen(), key, -values if subtracts else values, "add"))
    return fits


def has_mask(subscript: Any) -> bool:
    return any(map(_is_mask, subscript if isinstance(subscript, tuple) else [subscript]))


def update_by_mask(x: Array, subscript: Any, operate: Callable[[Array], Array], values: Any) -> bool:
    """`x[mask] += values` as a Where. Returns whether the subscript and the values allow that."""
    if x.fact.rank is None or x.scalar:
        return False
    mask = _along_mask(x, parse(x, subscript), asarray(values))
    if mask is not None:
        x.write(_chosen(mask, operate(x.frozen()), x))
    return mask is not None


TABLE[operator.getitem], TABLE[operator.setitem] = getitem, setitem


@dataclasses.dataclass(frozen=True, repr=False)
class At:
    """`x.at`, and then `x.at[key]`, whose methods give a new tensor in which repeated indices all count."""

    x: Array
    key: Any = dataclasses.field(default=(), kw_only=True)

    def __repr__(self) -> str:
        return "`x.at` without its `[key].set(values)`"

    def __getitem__(self, key: Any) -> At:
        return At(self.x, key=key)

    def __getattr__(self, name: str) -> Callable[[Any], Array]:
        reductions = {
            "set": "none",
            "add": "add",
            "subtract": "add",
            "multiply": "mul",
            "max": "max",
            "min": "min",
        }
        if name not in reductions:
            raise AttributeError(f"`x.at[key]` has {', '.join(reductions)}; got `{name}`")

        @_subscript
        def update(x: Array, values: Any) -> Array:
            if name != "set" and x.fact.dtype is not None and x.type.kind in "biu" and _is_fraction(values):
                raise TypeError(
                    f"the values must be integers, as the tensor is {x.type}; convert it with .astype"
                )
            values = assignable(values, x)
            changed = written(
                x, parse(x, self.key), -values if name == "subtract" else values, reductions[name]
            )
            return Array(changed.content, scalar=False)

        return functools.partial(update, self.x)


def _is_fraction(values: Any) -> bool:
    return isinstance(values, float) if is_number(values) else asarray(values).type.kind not in "biu"


member("at")(At)
