"""Random scatters, and their meaning as a plain loop."""

import dataclasses

import numpy as np

import scatterfuncs as sf
from tests.oracles import scatter_pairs
from tests.support import INTEGERS, random_values


def vector_axis(dims, indices):
    return indices.ndim - 1 if dims.index_vector_dim == -1 else dims.index_vector_dim


def window_dims(dims):
    absent = dims.inserted_window_dims + dims.operand_batching_dims
    return [d for d in range(len(absent) + len(dims.update_window_dims)) if d not in absent]


def writes(shape, indices, updates_shape, dims, mode):
    """Each position in the operand with its position in the updates, in update order."""
    axis = vector_axis(dims, indices)
    vectors = indices[..., None] if axis == indices.ndim else np.moveaxis(indices, axis, -1)
    window = np.ones(len(shape), int)
    window[window_dims(dims)] = [updates_shape[d] for d in dims.update_window_dims]
    room = (shape - window).tolist()
    for place in np.ndindex(vectors.shape[:-1]):
        start = [0] * len(shape)
        for d, entry in zip(dims.scatter_dims_to_operand_dims, vectors[place].tolist(), strict=True):
            start[d] = max(0, min(entry, room[d])) if mode == "clip" else entry
        for d, i in zip(dims.operand_batching_dims, dims.indices_batching_dims, strict=True):
            start[d] = place[i - (i > axis)]
        if not all(0 <= first <= most for first, most in zip(start, room, strict=True)):
            continue
        for offset in np.ndindex(*window):
            source = list(place)
            for u, d in zip(dims.update_window_dims, window_dims(dims), strict=True):
                source.insert(u, offset[d])
            yield tuple(a + b for a, b in zip(start, offset, strict=True)), tuple(source)


def by_loop(operand, indices, updates, dims, reduction="none", mode="drop"):
    """`reduction` is a word, or a Python function of two numbers."""
    pairs = [
        (to, updates[source]) for to, source in writes(operand.shape, indices, updates.shape, dims, mode)
    ]
    if isinstance(reduction, str):
        return scatter_pairs(operand, pairs, reduction)
    result = operand.copy()
    with np.errstate(over="ignore"):
        for position, update in pairs:
            result[position] = reduction(result[position], update)
    return result


def by_jax(jax, operand, indices, updates, dims, reduction, mode):
    axis = vector_axis(dims, indices)
    numbers = jax.lax.ScatterDimensionNumbers(
        dims.update_window_dims,
        dims.inserted_window_dims,
        dims.scatter_dims_to_operand_dims,
        dims.operand_batching_dims,
        tuple(i - (i > axis) for i in dims.indices_batching_dims),
    )
    vectors = indices[..., None] if axis == indices.ndim else np.moveaxis(indices, axis, -1)
    scatter = getattr(jax.lax, "scatter" if reduction == "none" else f"scatter_{reduction}")
    with jax.enable_x64():
        return np.asarray(scatter(operand, vectors, updates, numbers, mode=mode))


@dataclasses.dataclass(frozen=True)
class Problem:
    """Dimension numbers, with the rank that they leave open."""

    dims: sf.ScatterDims
    counting: int
    """How many dimensions count windows."""
    implicit: bool
    """Whether the index vectors have no dimension."""

    @classmethod
    def draw(cls, rng):
        roles = rng.choice(list("wwwiib"), rng.choice([0, 1, 2, 2, 3, 3, 3, 4, 4]))
        windows, inserted, batching = (np.flatnonzero(roles == role) for role in "wib")
        free = rng.permutation([*windows, *inserted]).astype(int)
        mapped = free[: rng.integers(rng.random() < 0.9, len(free) + 1)] if len(free) else free
        counting = len(batching) + rng.choice([0, 1, 1, 1, 2, 2])
        implicit = len(mapped) == 1 and rng.random() < 0.5
        axis = counting if implicit else rng.integers(counting + 1)
        dims = sf.ScatterDims(
            np.sort(rng.permutation(counting + len(windows))[: len(windows)]),
            inserted,
            mapped,
            -1 if axis == counting and not implicit and rng.random() < 0.5 else axis,
            batching,
            [i + (i >= axis) for i in rng.permutation(counting)[: len(batching)]],
        )
        return cls(dims, counting, implicit)

    def arrays(self, rng, dtype, index_dtype, *, extremes=True):
        dims = self.dims
        axis = self.counting if dims.index_vector_dim == -1 else dims.index_vector_dim
        shape = rng.choice(
            [0, 1, 2, 3, 4, 6], dims.operand_rank, p=[0.03, 0.12, 0.2, 0.2, 0.3, 0.15]
        ).tolist()
        counts = rng.choice(5, self.counting, p=[0.04, 0.16, 0.3, 0.3, 0.2]).tolist()
        for d, i in zip(dims.operand_batching_dims, dims.indices_batching_dims, strict=True):
            counts[i - (i > axis)] = shape[d]
        updates_shape, room = list(counts), [size - 1 for size in shape]
        for u, d in zip(dims.update_window_dims, window_dims(dims), strict=True):
            length = rng.integers(rng.random() < 0.9, shape[d] + 1) if shape[d] else 0
            updates_shape.insert(u, shape[d] if rng.random() < 0.4 else length)
            room[d] = shape[d] - updates_shape[u]
        highest = [max(room[d], 0) for d in dims.scatter_dims_to_operand_dims]
        vectors = rng.integers(0, np.array(highest, int) + 1, (*counts, len(highest)))
        vectors -= vectors % rng.choice([1, 1, 2])  # windows that line up share wider rows
        vectors += rng.choice([0, -1, 1, 4], vectors.shape, p=[0.85, 0.05, 0.05, 0.05])
        vectors = (vectors if extremes or index_dtype.kind == "i" else abs(vectors)).astype(index_dtype)
        if extremes:
            far = rng.choice(far_indices(index_dtype), vectors.shape)
            vectors = np.where(rng.random(vectors.shape) < 0.08, far, vectors)
        indices = vectors[..., 0] if self.implicit else np.moveaxis(vectors, -1, axis)
        return random_values(rng, dtype, shape), indices.copy(), random_values(rng, dtype, updates_shape)


def far_indices(dtype):
    """Those that a narrowing cast or a product with a stride would bring back into range."""
    assert dtype in INTEGERS
    info = np.iinfo(dtype)
    powers = [sign * 2**bits + more for bits in (7, 31, 32, 62, 63) for sign in (1, -1) for more in (0, 1)]
    candidates = [info.min, info.max, *powers, 2**64 // 3 + 1]
    return np.array([n for n in candidates if info.min <= n <= info.max and n], dtype)
