"""Views in which an element stands many times. Only the part that a script reads is built."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import (
    Size,
    at_least,
    axes_of,
    axis_of,
    broadcast,
    count_to,
    flat,
    gathered,
    product,
    repeat_turns,
    require,
    reshaped,
    size,
    sizes_of,
)
from scatterfuncs.numpy.entries.indexing import shortcut_to
from scatterfuncs.numpy.entries.views import along, moveaxis, view_of
from scatterfuncs.numpy.promotion import asarray
from scatterfuncs.numpy.table import entry
from scatterfuncs.scripting.tracing import current


def _picked(positions: Array, selecting: dict[int, Any], axis: int) -> Array:
    chosen = positions[selecting.get(axis, slice(None))]
    return chosen if chosen.ndim else chosen[None]


def _positions_left(selecting: dict[int, Any]) -> dict[int, Any]:
    return {axis: 0 for axis, part in selecting.items() if not isinstance(part, slice)}


@dataclasses.dataclass(frozen=True)
class _Windows:
    """Along each of `axes`, a window of one of `sizes` slides over `source`."""

    source: Array
    axes: Sequence[int]
    sizes: Sequence[Size]

    def part(self, selecting: dict[int, Any]) -> tuple[Array, dict[int, Any]]:
        x, rank = self.source, self.source.ndim
        for turn, (axis, window) in enumerate(zip(self.axes, self.sizes, strict=True)):
            starts = count_to(size(x, axis) - window + 1)
            starts = starts if axis in self.axes[turn + 1 :] else _picked(starts, selecting, axis)
            positions = starts[:, None] + _picked(count_to(window), selecting, rank + turn)
            x = moveaxis(gathered(x, positions, axis), axis + 1, -1)
        others = {axis: part for axis, part in selecting.items() if axis < rank and axis not in self.axes}
        return x, dict(sorted((_positions_left(selecting) | others).items()))


@entry(name="lib.stride_tricks.sliding_window_view", views=True)
def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Array:
    sizes = sizes_of(window_shape)
    axes = axes_of(x, axis) if not isinstance(axis, tuple) else [axis_of(x, each) for each in axis]

    def read(x: Array) -> Array:
        lengths = list(x.shape)
        for each, window in zip(axes, sizes, strict=True):
            require(lengths[each] >= window, "a window must be no larger than the array")
            lengths[each] = lengths[each] - window + 1
        return _with_shortcut(_Windows(x, axes, sizes))

    return view_of(x, ("windows", *axes, *sizes), read, None, ordered=False)


def _with_shortcut(shortcut: Any) -> Array:
    whole = shortcut.part({})[0].frozen()
    if whole.known is None:
        current().shortcuts[whole.content] = shortcut
    return whole


def over_windows(
    x: Array, axis: Any, combine: Callable[[Array, Array], Array], start: Array | None = None
) -> Array | None:
    """If `x` is a view of windows and `axis` names theirs: `start` or the first element, combined with each one."""
    if not isinstance(windows := shortcut_to(x), _Windows):
        return None
    total = windows.source
    if sorted(axes_of(x, axis)) != list(range(total.ndim, x.ndim)):
        return None
    for each, window in zip(windows.axes, windows.sizes, strict=True):
        total = _slid(total, each, window, combine, start)
    return total


def _slid(x: Array, axis: int, window: Size, combine: Callable[..., Array], start: Array | None) -> Array:
    count = size(x, axis) - window + 1
    shape = [*x.shape[:axis], count, *x.shape[axis + 1 :]]

    def shifted(offset: Size) -> Array:
        return reshaped(x[along(axis, slice(offset, offset + count))], shape)

    first = shifted(0) if start is None else broadcast(start, shape)
    return repeat_turns(window, lambda offset, total: [combine(total, shifted(offset))], first)[0]


@dataclasses.dataclass(frozen=True)
class _Strided:
    """Each of `sizes` moves over the elements of `source` by one of `steps`."""

    source: Array
    sizes: Sequence[Size]
    steps: Sequence[Size]

    def part(self, selecting: dict[int, Any]) -> tuple[Array, dict[int, Any]]:
        positions = asarray(0)
        for axis, (length, step) in enumerate(zip(self.sizes, self.steps, strict=True)):
            positions = positions[..., None] + _picked(count_to(length), selecting, axis) * step
        return gathered(flat(self.source), positions), _positions_left(selecting)


@entry(name="lib.stride_tricks.as_strided", views=True)
def as_strided(x: Array, shape: Any = None, strides: Any = None) -> Array:
    require(x.contiguous, "x must be contiguous; got a view. Call np.ascontiguousarray first", TypeError)
    sizes, width = sizes_of(x.shape if shape is None else shape), x.type.itemsize
    steps = (
        [product([*sizes[i + 1 :], width]) for i in range(len(sizes))]
        if strides is None
        else sizes_of(strides)
    )
    require(len(steps) == len(sizes), f"strides must have one item for each of {len(sizes)} dimensions")
    for length, step in zip(sizes, steps, strict=True):
        require(
            (length >= 0) & (step % width == 0),
            "sizes must not be negative, and strides must be whole elements",
        )
        if not at_least(step, 0):  # Gather refuses only what lies past the end
            require(
                (step >= 0) | (length <= 1) | (product(sizes) == 0), "the strides must stay within the array"
            )
    steps = [step // width for step in steps]
    return view_of(
        x,
        ("strided", *sizes, *steps),
        lambda x: _with_shortcut(_Strided(x, sizes, steps)),
        None,
        ordered=False,
    )
