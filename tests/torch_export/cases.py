"""Seeded calls of the PyTorch family, each with the torch call that is its oracle."""

import dataclasses
import itertools

import ml_dtypes
import numpy as np
import torch

import scatterfuncs as sf
from tests.support import random_values

WORDS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def to_torch(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(np.array(array))


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.detach().numpy()


@dataclasses.dataclass
class Case:
    """`draw(rng, dtype)` gives arrays of fixed ranks and any sizes, which `oracle` takes as tensors."""

    variant: object
    options: dict
    draw: object
    oracle: object
    layout: dict = dataclasses.field(default_factory=dict)

    def __str__(self):
        return "-".join([self.variant.name, *map(str, self.options.values())])

    def function(self):
        return self.variant.function(**self.layout, **self.options)

    def expected(self, *arrays):
        return to_numpy(self.oracle(*map(to_torch, arrays)))


def sizes(rng, rank):
    return [int(size) for size in rng.choice([0, 1, 2, 3, 4], rank, p=[0.08, 0.17, 0.25, 0.25, 0.25])]


def ids(rng, length, shape, *, negative=False):
    return np.asarray(rng.integers(-length if negative else 0, max(length, 1), shape))


def values(rng, dtype, shape):
    """Small, since torch's integer mean overflows where ours does not."""
    if np.dtype(dtype).kind in "iu":
        return np.asarray(rng.integers(-5 if np.dtype(dtype).kind == "i" else 0, 6, shape)).astype(dtype)
    return random_values(rng, dtype, shape)


def scatter_reduce(rank, dim, reduction, include_self):
    def draw(rng, dtype):
        shape = sizes(rng, rank)
        extent = [max(size - int(rng.random() < 0.3), 0) for size in shape]
        if rank and shape[dim]:
            extent[dim] = int(rng.integers(6))
        index = ids(rng, shape[dim] if rank else 1, extent)
        return values(rng, dtype, shape), index, values(rng, dtype, [n + rng.integers(2) for n in extent])

    def oracle(x, index, src):
        if reduction == "none":
            return x.scatter(dim, index, src)
        return x.scatter_reduce(dim, index, src, WORDS[reduction], include_self=include_self)

    options = {"dim": dim, "reduction": reduction, "include_self": include_self}
    return Case(sf.scatter_reduce, options, draw, oracle)


def draw_slices(rank, dim, *, negative=False):
    def draw(rng, dtype):
        shape = sizes(rng, rank)
        if not rank:
            return values(rng, dtype, []), np.array(0), values(rng, dtype, [])
        extent = list(shape)
        extent[dim] = int(rng.integers(6)) if shape[dim] else 0
        index = ids(rng, shape[dim], extent[dim], negative=negative)
        return values(rng, dtype, shape), index, values(rng, dtype, extent)

    return draw


def index_reduce(rank, dim, reduction, include_self):
    return Case(
        sf.index_reduce,
        {"dim": dim, "reduction": reduction, "include_self": include_self},
        draw_slices(rank, dim),
        lambda x, i, s: x.index_reduce(dim, i, s, WORDS[reduction], include_self=include_self),
    )


def index_add(rank, dim, alpha):
    options = {"dim": dim, "alpha": alpha}
    return Case(
        sf.index_add, options, draw_slices(rank, dim), lambda x, i, s: x.index_add(dim, i, s, alpha=alpha)
    )


def index_copy(rank, dim):
    return Case(sf.index_copy, {"dim": dim}, draw_slices(rank, dim), lambda x, i, s: x.index_copy(dim, i, s))


def index_fill(rank, dim, value):
    return Case(
        sf.index_fill,
        {"dim": dim, "value": value},
        lambda rng, dtype: draw_slices(rank, dim, negative=True)(rng, dtype)[:2],
        lambda x, i: x.index_fill(dim, i, value),
    )


def thinned(rng, shape):
    """A shape that broadcasts to `shape`."""
    return [1 if rng.random() < 0.25 else size for size in shape]


def masked_scatter(rank, mask_rank):
    def draw(rng, dtype):
        shape = sizes(rng, max(rank, mask_rank))
        x = values(rng, dtype, thinned(rng, shape[len(shape) - rank :]))
        mask = np.asarray(rng.random(thinned(rng, shape[len(shape) - mask_rank :])) < 0.5)
        return x, mask, values(rng, dtype, [2, int(np.prod(shape)) // 2 + 1])

    return Case(sf.masked_scatter, {}, draw, torch.masked_scatter)


def index_put(kinds, rank, values_rank, accumulate):
    """`kinds` has for each entry ":" or a rank, after "i" for integers or "m" for a mask."""
    kinds = kinds.split()

    def entries(tensors):
        remaining = iter(tensors)
        return [None if kind == ":" else next(remaining) for kind in kinds]

    def draw(rng, dtype):
        shape, common, tensors, at = [size or 2 for size in sizes(rng, rank)], sizes(rng, 2), [], 0
        starts = list(itertools.accumulate((int(k[1]) if k[0] == "m" else 1 for k in kinds), initial=0))
        masked = [
            np.prod(shape[a:b]) for k, a, b in zip(kinds, starts, starts[1:], strict=False) if k[0] == "m"
        ]
        common[-1] = min([common[-1], *masked])
        for kind, at, end in zip(kinds, starts, starts[1:], strict=False):
            if kind[0] == "m":
                order = rng.permutation(int(np.prod(shape[at:end])))
                tensors.append((order < common[-1]).reshape(shape[at:end]))
            elif kind[0] == "i":
                tensors.append(ids(rng, shape[at], thinned(rng, common[2 - int(kind[1]) :]), negative=True))
        target = torch.ops.aten.index(torch.zeros(shape), entries(map(to_torch, tensors))).shape
        updates = values(rng, dtype, thinned(rng, target[len(target) - values_rank :]))
        return values(rng, dtype, shape), *tensors, updates

    return Case(
        sf.index_put,
        {"accumulate": accumulate},
        draw,
        lambda x, *rest: torch.ops.aten.index_put(x, entries(rest), rest[-1], accumulate),
        {"indices": tuple(kind != ":" for kind in kinds)},
    )


def through_view(variant, rank, view, **options):
    def draw(rng, dtype):
        shape = sizes(rng, rank)
        if "index" in options:
            shape[options["dim"]] += 2
        return values(rng, dtype, shape), values(rng, dtype, view(torch.zeros(shape), **options).shape)

    return Case(variant, options, draw, lambda x, src: getattr(torch, variant.name)(x, src, **options))


def slice_scatter(rank, **options):
    return through_view(sf.slice_scatter, rank, torch.ops.aten.slice, **options)


def select_scatter(rank, **options):
    return through_view(sf.select_scatter, rank, torch.select, **options)


def diagonal_scatter(rank, **options):
    return through_view(sf.diagonal_scatter, rank, torch.diagonal, **options)


def bincount(weighted, minlength):
    def draw(rng, dtype):
        index = ids(rng, 7, int(rng.integers(weighted, 6)))
        return (index, values(rng, dtype, index.shape)) if weighted else (index,)

    def oracle(*tensors):
        return torch.bincount(*tensors, minlength=minlength)

    return Case(sf.bincount, {"minlength": minlength}, draw, oracle, {"weights": weighted})


ONE_OF_EACH = [
    scatter_reduce(2, 1, "max", False),
    index_reduce(2, 0, "min", False),
    index_add(3, 1, 1),
    index_copy(2, -1),
    index_fill(2, 0, 1),
    masked_scatter(2, 1),
    index_put(": m1 i1", 4, 2, True),
    slice_scatter(2, dim=1, start=1, step=2),
    select_scatter(3, dim=-2, index=-2),
    diagonal_scatter(3, offset=1, dim1=-1, dim2=0),
    bincount(False, 3),
]

OTHERS = [
    scatter_reduce(0, 0, "add", True),
    scatter_reduce(0, -1, "mean", False),
    scatter_reduce(1, 0, "mul", False),
    scatter_reduce(2, 0, "none", True),
    scatter_reduce(3, -2, "mean", True),
    scatter_reduce(3, 2, "min", True),
    scatter_reduce(2, -1, "add", False),
    index_reduce(0, 0, "mul", True),
    index_reduce(1, -1, "mean", False),
    index_reduce(3, 1, "mean", True),
    index_reduce(2, 1, "max", True),
    index_add(0, -1, 2),
    index_add(2, 0, -1),
    index_copy(0, 0),
    index_copy(3, 0),
    index_fill(0, 0, -3),
    index_fill(3, -2, 0),
    masked_scatter(0, 0),
    masked_scatter(1, 3),
    index_put("i1", 1, 1, False),
    index_put("i2", 3, 3, True),
    index_put("i0 i1", 2, 0, True),
    index_put("m2", 2, 1, False),
    index_put("m2", 3, 0, True),
    index_put(": m1", 3, 3, True),
    index_put(": m2", 3, 2, False),
    index_put(": : i1", 4, 4, False),
    index_put("i1 : i2", 4, 4, True),
    index_put(": i0 : m2 :", 5, 3, False),
    index_put("m1 : m2", 4, 2, True),
    slice_scatter(1),
    slice_scatter(3, dim=-2, start=-3, end=-1),
    slice_scatter(2, dim=0, start=3, end=1, step=3),
    slice_scatter(2, dim=1, start=-9, end=2**63 - 1),
    select_scatter(1, dim=0, index=1),
    diagonal_scatter(2),
    diagonal_scatter(4, offset=-2, dim1=1, dim2=3),
]
