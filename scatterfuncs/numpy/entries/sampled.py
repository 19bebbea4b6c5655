"""Slopes, areas and values in between, for a curve that is given by samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import axes_of, axis_of, cast, flat, require, reshaped, size, unsqueezed
from scatterfuncs.numpy.entries.assembly import concatenate, diff
from scatterfuncs.numpy.entries.elementwise import clip, floats, isnan, where
from scatterfuncs.numpy.entries.grouping import searchsorted
from scatterfuncs.numpy.entries.reductions import cumsum, sum_
from scatterfuncs.numpy.entries.views import along
from scatterfuncs.numpy.promotion import FLOAT64, asarray, operand, result_type
from scatterfuncs.numpy.table import entry


def _part(x: Array, axis: int, start: int, stop: int | None) -> Array:
    return x[along(axis, slice(start, stop))]


def _lying_along(vector: Array, axis: int, x: Array) -> Array:
    return unsqueezed(vector, [each for each in range(x.ndim) if each != axis])


def _derivative(f: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    require(
        size(f, axis) > edge_order, f"a gradient must have at least {edge_order + 1} samples along each axis"
    )
    if not asarray(spacing).ndim:
        middle = (_part(f, axis, 2, None) - _part(f, axis, 0, -2)) / (2.0 * spacing)
        steps = [spacing] * 4
    else:
        points = asarray(spacing)
        require(
            points.ndim == 1 and size(points) == size(f, axis), "there must be one coordinate for each sample"
        )
        widths = diff(points if floats(points) else cast(points, FLOAT64))
        before, after = _lying_along(widths[:-1], axis, f), _lying_along(widths[1:], axis, f)
        slopes = diff(f, axis=axis) / _lying_along(widths, axis, f)
        middle = (_part(slopes, axis, 0, -1) * after + _part(slopes, axis, 1, None) * before) / (
            before + after
        )
        steps = [widths[0], widths[edge_order - 1], widths[-1], widths[-edge_order]]

    def slope(start: int, step: Any) -> Array:
        return diff(_part(f, axis, start, start + 2 or None), axis=axis) / step

    first, last = slope(0, steps[0]), slope(-2, steps[2])
    if edge_order == 2:  # the slope of the parabola through three samples
        first = first + (first - slope(1, steps[1])) * (steps[0] / (steps[0] + steps[1]))
        last = last + (last - slope(-3, steps[3])) * (steps[2] / (steps[2] + steps[3]))
    return reshaped(concatenate([first, middle, last], axis, dtype=f.type), f.shape)


@entry()
def gradient(f: Array, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, axes = f if floats(f) else cast(f, FLOAT64), axes_of(f, axis)
    require(edge_order in (1, 2), f"edge_order must be 1 or 2; got {edge_order!r}")
    spacings = [*map(operand, varargs or [1.0])]
    spacings *= len(axes) if len(spacings) == 1 and not asarray(spacings[0]).ndim else 1
    if len(spacings) != len(axes):
        raise TypeError(
            f"there must be one scalar spacing, or one for each of {len(axes)} axes; got {len(varargs)}"
        )
    slopes = tuple(_derivative(f, *pair, edge_order) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@entry()
def ediff1d(ary: Array, to_end: Array | None = None, to_begin: Array | None = None) -> Array:
    parts = [to_begin, flat(ary)[1:] - flat(ary)[:-1], to_end]
    return concatenate([x for x in parts if x is not None], None, dtype=ary.type)


@entry()
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None) -> Array:
    require(xp.ndim == fp.ndim == 1, f"xp and fp must be vectors; got {xp.ndim} and {fp.ndim} dimensions")
    x, xp, fp = (cast(each, FLOAT64) for each in (x, xp, reshaped(fp, xp.shape)))
    if period is not None:
        require(period != 0, "period must not be 0")
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        order = asarray(np.argsort(xp))
        xp, fp = xp[order], fp[order]
        xp, fp = (
            concatenate([xp[-1:] - abs(period), xp, xp[:1] + abs(period)]),
            concatenate([fp[-1:], fp, fp[:1]]),
        )
    after = searchsorted(xp, x, "right")
    low, high = (clip(position, 0, size(xp) - 1) for position in (after - 1, after))
    slope = (fp[high] - fp[low]) / (xp[high] - xp[low])
    between = slope * (x - xp[low]) + fp[low]
    if not all(each.known is not None and np.isfinite(each.known).all() for each in (xp, fp)):
        # Beside an infinity, NumPy tries from the other end, and then takes a value that both ends have.
        between = where(isnan(between), slope * (x - xp[high]) + fp[high], between)
        between = where(isnan(between) & (fp[low] == fp[high]) & ~isnan(x), fp[low], between)
    between = where((x == xp[low]) | (size(xp) == 1), fp[low], between)
    between = where(x > xp[-1], fp[-1] if right is None else right, between)
    return where(x < xp[0], fp[0] if left is None else left, between)


@entry("trapz")
def trapezoid(y: Array, x: Array | None = None, dx: Any = 1.0, axis: int = -1) -> Array:
    own = axis_of(y, axis)
    if x is not None:
        dx = diff(x, axis=axis) if x.ndim > 1 else _lying_along(diff(x), own, y)
    return sum_(dx * (_part(y, own, 1, None) + _part(y, own, 0, -1)) / 2.0, axis)


@entry()
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    axis, steps = axis_of(p, axis), diff(p, axis=axis)
    dtype = result_type(steps, operand(period))
    is_whole = not floats(p := cast(p, dtype))  # type: ignore[arg-type]
    half = period // 2 if is_whole else period / 2
    wrapped = (steps + half) % period - half
    is_tie = (wrapped == -half) & (steps > 0)
    wrapped = where(is_tie & (period % 2 == 0) if is_whole else is_tie, half, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return concatenate(
        [_part(p, axis, 0, 1), _part(p, axis, 1, None) + cumsum(jumps, axis)], axis, dtype=dtype
    )
