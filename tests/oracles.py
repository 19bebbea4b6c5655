"""The meaning of a scatter, as a plain loop over Python numbers."""

import collections
import math

import numpy as np

from tests.support import FLOATS


def reduce_numbers(numbers, reduction, dtype):
    """Reduce exactly, then wrap or round to `dtype`."""
    if reduction == "none":
        return numbers[-1]
    if dtype in FLOATS:
        with np.errstate(all="ignore"):
            exact = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min, "mean": np.mean}[reduction](
                numbers
            )
            return exact if dtype == np.float64 else np.float32(exact)
    exact = {"add": sum, "mul": math.prod, "max": max, "min": min, "mean": sum}[reduction](numbers)
    exact //= len(numbers) if reduction == "mean" else 1
    if dtype.kind == "b":
        return exact != 0
    lowest = np.iinfo(dtype).min
    return (exact - lowest) % 2 ** (8 * dtype.itemsize) + lowest


def scatter_pairs(data, pairs, reduction, include_self=True):
    """`data` after each `(position, update)` of `pairs`. Negative positions count from the end."""
    number = float if data.dtype in FLOATS else int
    groups = collections.defaultdict(list)
    for position, update in pairs:
        groups[tuple(range(size)[i] for i, size in zip(position, data.shape, strict=True))].append(
            number(update)
        )
    result = data.copy()
    with np.errstate(over="ignore"):
        for position, updates in groups.items():
            own = [number(data[position])] if include_self else []
            result[position] = reduce_numbers(own + updates, reduction, data.dtype)
    return result


def scatter_nd(data, indices, updates, reduction, include_self=True):
    batch = indices.ndim - 1
    pairs = (((*indices[i[:batch]], *i[batch:]), updates[i]) for i in np.ndindex(updates.shape))
    return scatter_pairs(data, pairs, reduction, include_self)


def scatter_elements(data, indices, updates, axis, reduction, include_self=True):
    axis %= data.ndim
    pairs = (((*i[:axis], indices[i], *i[axis + 1 :]), updates[i]) for i in np.ndindex(indices.shape))
    return scatter_pairs(data, pairs, reduction, include_self)
