"""Histograms, quantiles and covariances."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import (
    at_least,
    axes_of,
    broadcast,
    cast,
    flat,
    integer,
    larger,
    product,
    require,
    reshaped,
    same,
    size,
    smaller,
    transposed,
    unsqueezed,
    weak,
)
from scatterfuncs.numpy.entries.assembly import concatenate, diff
from scatterfuncs.numpy.entries.creation import full, ix, linspace, zeros
from scatterfuncs.numpy.entries.elementwise import (
    ceil,
    clip,
    floats,
    floor,
    isfinite,
    isnan,
    maximum,
    minimum,
    rint,
    sqrt,
    where,
)
from scatterfuncs.numpy.entries.grouping import searchsorted, segment_sums, sort, take_along_axis
from scatterfuncs.numpy.entries.heads import sorted_part
from scatterfuncs.numpy.entries.products import matmul
from scatterfuncs.numpy.entries.reductions import (
    any_,
    as_rows,
    count_nonzero,
    max_,
    mean_,
    min_,
    sum_,
    with_dimensions,
)
from scatterfuncs.numpy.entries.views import at_least_rank, diagonal, moveaxis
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


def _equal_bins(x: Array, edges: Array) -> Array:
    """`_bins` for equally spaced edges, as NumPy finds them: by a product, and one step where that rounds badly."""
    count, low, high = size(edges) - 1, edges[0], edges[-1]
    x = cast(x, edges.type)
    share = (cast(x, FLOAT64) - low) * (count / (cast(high, FLOAT64) - low))
    guess = clip(cast(share, INT64), 0, count - 1)
    # No number reaches a NaN, so the last bin keeps its end.
    found = (
        guess - (x < edges[guess]) + (x >= concatenate([edges[1:-1], full(1, math.nan, edges.type)])[guess])
    )
    return (found + 1) * (x <= high) - 1


@entry()
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    # Only the rules for bins, which are refused, could use the weights.
    return _edges(flat(a), bins, range, a.type if floats(a) else FLOAT64)


@entry()
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: bool = False, weights: Array | None = None
) -> tuple[Array, Array]:
    edges = histogram_bin_edges(a, bins, range)
    amounts = None if weights is None else reshaped(weights, [a.size])
    ids = _bins(flat(a), edges) if asarray(bins).ndim else _equal_bins(flat(a), edges)
    counts = segment_sums(amounts, ids, size(edges) - 1)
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


def _ranked(a: Array, axis: Any, skip_nan: bool) -> tuple[Array, Any]:
    """The sorted rows, and the last position in each that counts."""
    rows = sort(as_rows(a, axis))
    if not floats(a):
        return rows, size(rows, -1) - 1
    last = count_nonzero(~isnan(rows), -1, keepdims=True) - 1 if skip_nan else size(rows, -1) - 1
    if skip_nan and not at_least(size(rows, -1), 1):  # no elements give NaN
        rows = concatenate([rows, full([*rows.shape[:-1], 1], math.nan, a.type)], -1)
    return rows, last


def _at(rows: Array, positions: Any) -> Array:
    positions = cast(asarray(positions), INT64)
    return take_along_axis(rows, unsqueezed(positions, range(rows.ndim - positions.ndim)), -1)


def _with_nan(found: Array, rows: Array) -> Array:
    """NaN for each row that has one."""
    return where(any_(isnan(rows), -1, keepdims=True), math.nan, found) if floats(rows) else found


def _quantile(
    skip_nan: bool,
    scale: int,
    a: Array,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    rounders = {"lower": floor, "higher": ceil, "nearest": rint}
    if method not in ("linear", "midpoint", *rounders):
        raise ValueError(f"method must be linear, lower, higher, midpoint or nearest; got {method!r}")
    shares = asarray(q) if scale == 1 else asarray(q) / scale
    require((shares >= 0) & (shares <= 1), f"q must be in [0, {scale}]")
    rows, last = _ranked(a, axis, skip_nan)
    require(skip_nan or last >= 0, "a quantile must have at least one element", IndexError)
    # NumPy finds the positions in the type of q, so that integers need no interpolation.
    last = maximum(last, 0) if skip_nan else last
    positions = flat(shares) * (assignable(last, shares) if floats(shares) else last)
    first, unsorted = 0, as_rows(a, axis)
    if not (skip_nan or shares.ndim):  # one quantile needs just two neighbours
        first = weak(clip(cast(positions[0], INT64), 0, last))
        rows = sorted_part(unsorted, first, smaller(first + 1, last) + 1)

    def at(positions: Array) -> Array:
        return _at(rows, positions if same(first, 0) else cast(positions, INT64) - first)

    if not floats(positions) and method != "midpoint":
        found = at(positions)
    elif method in rounders:
        found = at(rounders[method](positions))
    else:
        positions = positions if method == "linear" else (floor(positions) + ceil(positions)) / 2
        below = floor(positions)
        low, high = (at(minimum(cast(below, INT64) + side, last)) for side in (0, 1))
        part = cast(positions - below, a.type) if floats(a) and is_weak(q) else positions - below
        found = where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    found = found if skip_nan else _with_nan(found, unsorted)
    found = reshaped(moveaxis(found, -1, 0), [*shares.shape, *rows.shape[:-1]])
    return with_dimensions(found, a, axis, keepdims)


def _median(skip_nan: bool, a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    if skip_nan and floats(a):
        rows, last = _ranked(a, axis, skip_nan)
        wide = np.float32 if a.type.itemsize < 4 else a.type
        low, high = (cast(_at(rows, maximum(last + side, 0) // 2), wide) for side in (0, 1))
        found = cast(where(last % 2 == 0, low, (low + high) / 2), a.type)
    else:
        rows = as_rows(a, axis)
        count = size(rows, -1)
        middle = sorted_part(rows, larger(count - 1, 0) // 2, smaller(count // 2 + 1, count))
        found = _with_nan(mean_(middle, -1, keepdims=True), rows)
    return with_dimensions(reshaped(found, rows.shape[:-1]), a, axis, keepdims)


for _prefix in ("", "nan"):
    entry(name=f"{_prefix}quantile")(functools.partial(_quantile, bool(_prefix), 1))
    entry(name=f"{_prefix}percentile")(functools.partial(_quantile, bool(_prefix), 100))
median = entry(name="median")(functools.partial(_median, False))
entry(name="nanmedian")(functools.partial(_median, True))


@entry()
def average(
    a: Array,
    axis: Any = None,
    weights: Array | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        found = mean_(a, axis, keepdims=keepdims)
        total = assignable(product([size(a, each) for each in axes_of(a, axis)]), found)
    else:
        message = "weights must have the shape of a, or that of its dimensions in `axis`"
        axes = axes_of(a, None if axis is None or weights.ndim == a.ndim else axis)
        require(weights.ndim == len(axes), message)
        for length, each in zip(weights.shape, axes, strict=True):
            require(length == size(a, each), message)
        weights = unsqueezed(
            transposed(weights, np.argsort(axes).tolist()), [i for i in range(a.ndim) if i not in axes]
        )
        a, weights = promote(a if floats(a) else cast(a, FLOAT64), weights)
        total = sum_(weights, axis, keepdims=keepdims)
        require(total != 0, "weights must not sum to zero", ZeroDivisionError)
        found = sum_(a * weights, axis, keepdims=keepdims) / total
    return (found, broadcast(total, found.shape)) if returned else found


def _observation_weights(name: str, weights: Array, rows: Array) -> Array:
    require(
        weights.ndim == 1 and size(weights) == size(rows, 1), f"{name} must have one for each observation"
    )
    require(~(weights < 0), f"{name} must not be negative")
    if name == "fweights" and floats(weights):
        require(weights == rint(weights), "fweights must be whole numbers", TypeError)
    return cast(weights, FLOAT64)


@entry()
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    *,
    dtype: Any = None,
) -> Array:
    parts = [at_least_rank(2, x) if rowvar or x.ndim < 2 else x.T for x in (m, y) if x is not None]
    rows = concatenate(parts, dtype=FLOAT64 if dtype is None else dtype, casting="unsafe")
    require(rows.ndim == 2, f"m and y must have at most two dimensions; got {rows.ndim}")
    ddof, given = int(not bias) if ddof is None else ddof, {"fweights": fweights, "aweights": aweights}
    factors = [_observation_weights(name, each, rows) for name, each in given.items() if each is not None]
    weights = functools.reduce(operator.mul, factors) if factors else None
    centre = average(rows, 1, weights, keepdims=True)
    rows, total = cast(rows - centre, rows.type), size(rows, 1) if weights is None else sum_(weights)
    count = total - (ddof if aweights is None else ddof * sum_(weights * aweights) / total)
    products = matmul(rows, (rows if weights is None else rows * weights).T)
    products = products / assignable(maximum(count, 0), products)
    if same(size(rows), 1):
        return reshaped(products, [])
    require(size(rows) != 1, "the covariance of one variable is a scalar, so fix that size or give a vector")
    return products


@entry()
def corrcoef(x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    products = cov(x, y, rowvar, dtype=dtype)
    if not products.ndim:
        return products / products
    deviations = sqrt(diagonal(products))
    return clip(products / deviations[:, None] / deviations, -1, 1)
