"""torch's sorts, searches, histograms and sparse products, written as NumPy scripts over the library."""

from __future__ import annotations

from typing import Any

import numpy as np

from scatterfuncs.functions import sorting
from scatterfuncs.functions.segment import segment_reduce
from scatterfuncs.numpy.script import script


@script()
def searchsorted(
    sequence: Any,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
) -> Any:
    if sorter is not None:
        sequence = np.take_along_axis(sequence, sorter, -1)
    dtype = np.result_type(sequence, values)
    found = sorting.searchsorted(
        sequence.astype(dtype), np.asarray(values, dtype), side="right" if right else side or "left"
    )
    return found.astype(np.int32) if out_int32 else found


@script()
def bucketize(values: Any, boundaries: Any, *, out_int32: bool = False, right: bool = False) -> Any:
    return searchsorted(boundaries, values, out_int32=out_int32, right=right)


@script()
def argsort(x: Any, *, stable: Any = True, dim: int = -1, descending: bool = False) -> Any:
    if x.ndim == 0:
        return np.zeros((), np.int64)
    if not descending:
        return np.argsort(x, dim)
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim), dim)  # so that ties keep their order


@script()
def sort(x: Any, *, stable: Any = True, dim: int = -1, descending: bool = False) -> Any:
    order = argsort(x, dim=dim, descending=descending)
    return np.take_along_axis(x, order, dim) if x.ndim else x, order


@script()
def unique(x: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    return np.unique(x, return_inverse=True, return_counts=True, equal_nan=False)


@script()
def unique_dim(
    x: Any, dim: int, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    return np.unique(x, return_inverse=True, return_counts=True, axis=dim)


@script()
def unique_consecutive(
    x: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    rows = x.ravel() if dim is None else np.moveaxis(x, dim, 0)
    changes = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    starts_run = np.r_[True, changes][: len(rows)]
    starts, inverse = np.flatnonzero(starts_run), np.cumsum(starts_run) - 1
    counts = np.diff(starts, append=len(rows))
    return np.take(x, starts, dim), inverse.reshape(x.shape) if dim is None else inverse, counts


@script()
def histc(x: Any, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    values = x.ravel()
    low, high = np.asarray(min, x.dtype), np.asarray(max, x.dtype)
    if min == max:
        low = np.where(values.size > 0, values.min(initial=np.inf), low)
        high = np.where(values.size > 0, values.max(initial=-np.inf), high)
    low, high = low - (low == high), high + (low == high)
    inside = (values >= low) & (values <= high)
    positions = np.where(inside, (values - low) * bins / (high - low), -1).astype(np.int64)
    return segment_reduce(np.ones_like(positions), np.minimum(positions, bins - 1), bins).astype(x.dtype)


@script()
def densified(rows: Any, columns: Any, values: Any, shape: Any) -> Any:
    matrix = np.zeros((shape[0], shape[1]), values.dtype)
    np.add.at(matrix, (rows, columns), values)
    return matrix


@script()
def sparse_product(rows: Any, columns: Any, values: Any, count: Any, dense: Any) -> Any:
    """A matrix of `count` rows, given by its entries, times `dense`: a gather, a scale and a segment sum."""
    return segment_reduce(dense[columns] * (values[:, None] if dense.ndim == 2 else values), rows, count)
