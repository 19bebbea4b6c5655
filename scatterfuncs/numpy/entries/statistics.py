"""Histograms, quantiles, covariances and interpolation."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import axis_of, cast, flat, integer, product, require, reshaped, size, unsqueezed
from scatterfuncs.numpy.entries.assembly import concatenate, diff
from scatterfuncs.numpy.entries.creation import ix, linspace, zeros
from scatterfuncs.numpy.entries.elementwise import (
    ceil,
    clip,
    floats,
    floor,
    isfinite,
    isnan,
    maximum,
    rint,
    sqrt,
    where,
)
from scatterfuncs.numpy.entries.grouping import searchsorted, segment_sums, sort, take_along_axis
from scatterfuncs.numpy.entries.products import matmul
from scatterfuncs.numpy.entries.reductions import (
    as_rows,
    count_nonzero,
    max_,
    mean,
    min_,
    sum_,
    with_dimensions,
)
from scatterfuncs.numpy.entries.views import along, at_least_rank, broadcast_to, diagonal, moveaxis
from scatterfuncs.numpy.promotion import (
    FLOAT64,
    INT64,
    asarray,
    assignable,
    is_weak,
    operand,
    promote,
    result_type,
)
from scatterfuncs.numpy.table import entry


def _edges(x: Array, bins: Any, limits: Any, dtype: Any) -> Array:
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or the edges; got the rule {bins!r}, which is not supported")
    if (given := asarray(bins)).ndim:
        require(given[1:] >= given[:-1], "bins must rise")
        return given
    require(given > 0, "bins must be positive")
    if limits is None:
        x = x if floats(x) else cast(x, FLOAT64)
        is_empty = asarray(x.size == 0)
        limits = where(is_empty, 0, min_(x, initial=math.inf)), where(is_empty, 1, max_(x, initial=-math.inf))
    low, high = (
        bound if not is_weak(bound) and floats(bound) else bound * 1.0 for bound in map(operand, limits)
    )
    require(
        isfinite(low) & isfinite(high) & (low <= high), "the range of a histogram must be finite, and rise"
    )
    margin = (
        (low == high) * 0.5
        if is_weak(low) and is_weak(high)
        else assignable((low == high) * 0.5, asarray(low))
    )
    own = None if dtype is None else result_type(low, high, zeros((), dtype))
    return linspace(low - margin, high + margin, integer(bins, "bins") + 1, dtype=own)


def _bins(x: Array, edges: Array) -> Array:
    """The bin of each value; -1 or their number outside the edges. The last bin includes its end."""
    return searchsorted(edges, x, "right") - 1 - (x == edges[-1])


@entry()
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None) -> Array:
    return _edges(flat(a), bins, range, a.type if floats(a) else FLOAT64)


@entry()
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: bool = False, weights: Array | None = None
) -> tuple[Array, Array]:
    edges = histogram_bin_edges(a, bins, range)
    amounts = None if weights is None else reshaped(weights, [a.size])
    counts = segment_sums(amounts, _bins(flat(a), edges), size(edges) - 1)
    return counts / cast(diff(edges), FLOAT64) / sum_(counts) if density else counts, edges


@entry()
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Array | None = None
) -> tuple[Array, list[Array]]:
    is_matrix = isinstance(sample, Array) and sample.ndim == 2
    columns = promote(
        *(sample.T if is_matrix else [sample] if isinstance(sample, Array) else map(asarray, sample))
    )
    each = bins if isinstance(bins, list | tuple) or asarray(bins).ndim else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    edges = [_edges(x, own, limit, None) for x, own, limit in zip(columns, each, limits, strict=True)]
    sizes, ids, inside = [size(own) - 1 for own in edges], 0, True
    for x, own, count in zip(columns, edges, sizes, strict=True):
        position = _bins(x, own)
        ids, inside = ids * count + position, inside & (position >= 0) & (position < count)
    amounts = None if weights is None else cast(weights, FLOAT64)
    counts = reshaped(cast(segment_sums(amounts, where(inside, ids, -1), product(sizes)), FLOAT64), sizes)
    if density:
        counts = functools.reduce(lambda total, widths: total / widths, ix(*map(diff, edges)), counts) / sum_(
            counts
        )
    return counts, edges


@entry()
def histogram2d(
    x: Array, y: Array, bins: Any = 10, range: Any = None, density: bool = False, weights: Array | None = None
) -> tuple[Array, ...]:
    is_pair = len(bins) == 2 if isinstance(bins, list | tuple) else asarray(bins).fact.shape in ((), (2,))
    counts, edges = histogramdd([x, y], bins if is_pair else [bins, bins], range, density, weights)
    return counts, *edges


def _quantile(
    skip_nan: bool,
    scale: int,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    a, rounders = asarray(a), {"lower": floor, "higher": ceil, "nearest": rint}
    if method not in ("linear", "midpoint", *rounders):
        raise ValueError(f"method must be linear, lower, higher, midpoint or nearest; got {method!r}")
    shares = cast(asarray(q), FLOAT64) / scale
    require((shares >= 0) & (shares <= 1), f"q must be in [0, {scale}]")
    rows = sort(as_rows(a, axis))
    count = count_nonzero(~isnan(rows), -1, keepdims=True) if skip_nan else asarray(size(rows, -1))
    positions = broadcast_to(maximum(count - 1, 0) * flat(shares), [*rows.shape[:-1], shares.size])

    def at(positions: Array) -> Array:
        return take_along_axis(rows, cast(positions, INT64), -1)

    if method in rounders:
        found = at(rounders[method](positions))
    else:
        own = a.type if floats(a) and is_weak(q) else result_type(a, asarray(q), 1.0)
        low, high = cast(at(floor(positions)), own), cast(at(ceil(positions)), own)  # type: ignore[arg-type]
        part = cast(positions - floor(positions), low.type)
        between = where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
        found = between if method == "linear" else (low + high) / 2
    if floats(a) and not skip_nan:
        found = where(isnan(rows[..., -1:]), math.nan, found)
    found = reshaped(moveaxis(found, -1, 0), [*shares.shape, *rows.shape[:-1]])
    return with_dimensions(found, a, axis, keepdims)


def _median(skip_nan: bool, a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _quantile(skip_nan, 1, a, 0.5, axis, method="midpoint", keepdims=keepdims)


for _prefix in ("", "nan"):
    entry(name=f"{_prefix}quantile")(functools.partial(_quantile, bool(_prefix), 1))
    entry(name=f"{_prefix}percentile")(functools.partial(_quantile, bool(_prefix), 100))
    entry(name=f"{_prefix}median")(functools.partial(_median, bool(_prefix)))


@entry()
def average(a: Array, axis: Any = None, weights: Array | None = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    if weights.ndim != a.ndim:
        require(
            axis is not None and weights.ndim == 1, "weights must have the shape of a, or lie along one axis"
        )
        weights = unsqueezed(weights, [i for i in range(a.ndim) if i != axis_of(a, axis)])
    a, weights = promote(a if floats(a) else cast(a, FLOAT64), weights)
    total = sum_(weights, axis, keepdims=keepdims)
    require(total != 0, "weights must not sum to zero", ZeroDivisionError)
    return sum_(a * weights, axis, keepdims=keepdims) / total


def _variables(arrays: Sequence[Array | None], rowvar: bool, dtype: Any) -> Array:
    """A row for each variable."""
    rows = [at_least_rank(2, x) if rowvar or x.ndim < 2 else x.T for x in arrays if x is not None]
    return concatenate(rows, dtype=FLOAT64 if dtype is None else dtype)


@entry()
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    rows = _variables([m, y], rowvar, dtype)
    rows = rows - mean(rows, 1, keepdims=True)
    count = maximum(size(rows, 1) - (int(not bias) if ddof is None else ddof), 0)
    products = matmul(rows, rows.T) / assignable(count, rows)
    return reshaped(products, []) if rows.fact.shape[0] == 1 else products


@entry()
def corrcoef(x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    products = cov(x, y, rowvar, dtype=dtype)
    if not products.ndim:
        return products / products
    deviations = sqrt(diagonal(products))
    return clip(products / deviations[:, None] / deviations, -1, 1)


@entry()
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None) -> Array:
    x, xp, fp = (cast(each, FLOAT64) for each in (x, xp, reshaped(fp, xp.shape)))
    after = searchsorted(xp, x, "right")
    low, high = (clip(position, 0, size(xp) - 1) for position in (after - 1, after))
    between = where(
        x == xp[low], fp[low], (fp[high] - fp[low]) / (xp[high] - xp[low]) * (x - xp[low]) + fp[low]
    )
    return where(
        x < xp[0],
        fp[0] if left is None else left,
        where(x > xp[-1], fp[-1] if right is None else right, between),
    )


@entry("trapz")
def trapezoid(y: Array, x: Array | None = None, dx: Any = 1.0, axis: int = -1) -> Array:
    axis = axis_of(y, axis)
    if x is not None:
        dx = (
            diff(x, axis=axis) if x.ndim > 1 else unsqueezed(diff(x), [i for i in range(y.ndim) if i != axis])
        )
    return sum_(dx * (y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]) / 2.0, axis)
