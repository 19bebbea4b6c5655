"""`np.pad`, which grows one dimension after another."""

from __future__ import annotations

import itertools
from typing import Any

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import (
    Size,
    at_least,
    broadcast,
    count_to,
    emit,
    integer,
    larger,
    require,
    same,
    size,
)
from scatterfuncs.numpy.entries.assembly import concatenate
from scatterfuncs.numpy.entries.creation import linspace
from scatterfuncs.numpy.entries.elementwise import clip, minimum, rint
from scatterfuncs.numpy.entries.reductions import max_, mean_, min_
from scatterfuncs.numpy.entries.statistics import median
from scatterfuncs.numpy.entries.views import along
from scatterfuncs.numpy.promotion import asarray, assignable
from scatterfuncs.numpy.table import entry, leaves

_STATISTICS: dict[str, Any] = {"maximum": max_, "minimum": min_, "mean": mean_, "median": median}
_OPTIONS = {
    **{"constant": "constant_values", "linear_ramp": "end_values", "edge": None, "wrap": None, "empty": None},
    **dict.fromkeys(["reflect", "symmetric"], "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
}
"""Each mode, with the one option that it takes."""


def _pairs(name: str, values: Any, count: int) -> list[list[Any]]:
    """A value for each end of each dimension, from anything that broadcasts to that."""

    def spread(items: Any, length: int) -> list[Any]:
        if isinstance(items, Array) and items.fact.rank and not isinstance(size(items), int):
            items = broadcast(items, [length, *items.shape[1:]])
        listed = list(items) if depth(items) else [items]
        require(
            len(listed) in (1, length),
            f"{name} must broadcast to the shape [{count}, 2]; got {len(listed)} items",
        )
        return listed * length if len(listed) == 1 else listed

    def depth(items: Any) -> int:
        if isinstance(items, Array):
            return items.fact.rank or 0
        return 1 + depth(items[0]) if isinstance(items, list | tuple) else getattr(items, "ndim", 0)

    require(depth(values) <= 2, f"{name} must have at most two dimensions; got {depth(values)}")
    return [spread(row, 2) for row in spread(values if depth(values) == 2 else [values], count)]


def _sources(mode: str, length: Size, positions: Array) -> Array:
    """For positions outside a dimension, those inside that they copy."""
    if mode == "edge":
        return clip(positions, 0, length - 1)
    if mode == "wrap":
        return positions % larger(length, 1)
    period = larger(2 * length - 2 * (mode == "reflect"), 1)
    return minimum(positions % period, period - (mode == "symmetric") - positions % period)


def _border(x: Array, axis: int, mode: str, width: Size, option: Any) -> Array:
    """What goes before the start of a dimension."""
    if mode == "linear_ramp":
        return linspace(asarray(option), x[along(axis, 0)], width, False, dtype=x.type, axis=axis)
    if mode in ("reflect", "symmetric"):
        first = int(mode == "reflect")
        require(width + first <= size(x, axis), "with reflect_type='odd', pad_width must fit in the array")
        return (
            2 * x[along(axis, slice(1))]
            - x[along(axis, slice(first, width + first))][along(axis, slice(None, None, -1))]
        )
    if mode in _STATISTICS:
        if option is not None:
            require((option := integer(option, "stat_length")) >= 0, "stat_length must not be negative")
        require((size(x, axis) > 0) | (width == 0), f"an empty dimension cannot be padded with its {mode}")
        option = _STATISTICS[mode](x[along(axis, slice(option))], axis, keepdims=True)
        option = rint(option) if x.type.kind in "iu" and mode in ("mean", "median") else option
    return broadcast(assignable(option, x), [*x.shape[:axis], width, *x.shape[axis + 1 :]])


def _last_border(x: Array, axis: int, mode: str, width: Size, option: Any) -> Array:
    """What goes after the end. Only the part of `x` that it depends on is reversed."""
    if mode in ("constant", "empty") or (mode in _STATISTICS and option is None):
        return _border(x, axis, mode, width, option)
    reach = integer(option, "stat_length") if mode in _STATISTICS else width + 1
    end = x[along(axis, slice(None, -1 - reach, -1))]
    return _border(end, axis, mode, width, option)[along(axis, slice(None, None, -1))]


@entry()
def pad(array: Array, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    if mode not in _OPTIONS:
        raise ValueError(f"mode must be one of {', '.join(_OPTIONS)}; got {mode!r}")
    if unknown := options.keys() - {name := _OPTIONS[mode] or ""}:
        raise ValueError(f"np.pad is not supported with `{min(unknown)}` in the mode {mode!r}")
    widths = [[integer(w, "pad_width") for w in pair] for pair in _pairs("pad_width", pad_width, array.ndim)]
    for width in leaves(widths):
        require(width >= 0, "pad_width must not be negative")
    option = options.get(name, None if mode in _STATISTICS else "even" if name == "reflect_type" else 0)
    if name == "reflect_type":
        require(option in ("even", "odd"), f"reflect_type must be 'even' or 'odd'; got {option!r}")
    is_one = not isinstance(option, list | tuple) and mode in ("constant", "empty") and array.ndim
    if is_one and not (fill := assignable(option, array)).fact.rank:
        return emit("Pad", array, [*itertools.chain(*zip(*widths, strict=True))], fill)
    copies = mode in ("edge", "wrap") or (name == "reflect_type" and option == "even")
    pairs = zip(array.shape, widths, strict=True)
    fits = all(at_least(n, 1 if mode == "edge" else width + 1) for n, ends in pairs for width in ends)
    if copies and mode in ("edge", "reflect") and array.ndim and fits:
        return emit("Pad", array, [*itertools.chain(*zip(*widths, strict=True))], mode=mode)
    for axis, (ends, each) in enumerate(zip(widths, _pairs(name, option, array.ndim), strict=True)):
        if same(ends[0], 0) and same(ends[1], 0):
            continue
        if copies:
            length = size(array, axis)
            outside = concatenate([count_to(ends[0]) - ends[0], count_to(ends[1]) + length])
            borders = emit("Gather", array, _sources(mode, length, outside), axis=axis)
            head, tail = borders[along(axis, slice(ends[0]))], borders[along(axis, slice(ends[0], None))]
            shape = [*array.shape[:axis], length + ends[0] + ends[1], *array.shape[axis + 1 :]]
            array = emit("Concat", head, array, tail, axis=axis, shape=shape)
        else:
            tail = _last_border(array, axis, mode, ends[1], each[1])
            array = concatenate([_border(array, axis, mode, ends[0], each[0]), array, tail], axis)
    return array
