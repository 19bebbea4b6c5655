"""torch_scatter's compiled operators as loops, registered as it registers them. A tracer fails in both."""

import functools
import itertools

import numpy as np
import torch

STEPS = {"sum": np.add, "mean": np.add, "mul": np.multiply}
BEATS = {"min": np.less, "max": np.greater}


def spread(index, shape, dim):
    index = index.numpy().reshape((1,) * (dim if index.dim() == 1 else 0) + index.shape)
    return np.broadcast_to(index.reshape(index.shape + (1,) * (len(shape) - index.ndim)), shape)


def scatter(reduce, src, index, dim, out, dim_size):
    values, dim = src.numpy(), dim % src.dim()
    ids, shape = spread(index, values.shape, dim), list(values.shape)
    shape[dim] = index.numpy().max(initial=-1) + 1 if dim_size is None else dim_size
    limits = (np.finfo if src.is_floating_point() else np.iinfo)(values.dtype)
    blank = {"mul": 1, "min": limits.max, "max": limits.min}.get(reduce, 0)
    result = np.full(shape, blank, values.dtype) if out is None else out.numpy()
    positions, counts = np.full(result.shape, values.shape[dim]), np.zeros(result.shape, int)
    for at in np.ndindex(values.shape):
        place = (*at[:dim], ids[at], *at[dim + 1 :])
        counts[place] += 1
        if reduce in STEPS:
            result[place] = STEPS[reduce](result[place], values[at])
        elif BEATS[reduce](values[at], result[place]):
            result[place], positions[place] = values[at], at[dim]
    if reduce == "mean":
        result[...] = result / np.maximum(counts, 1)
    if reduce in BEATS and out is None:
        result[result == blank] = 0
    return tuple(map(torch.from_numpy, (result, positions))) if reduce in BEATS else torch.from_numpy(result)


def segment_coo(reduce, src, index, out, dim_size):
    return scatter(reduce, src, index, index.dim() - 1, out, dim_size)


def ids_of(indptr, length):
    """The segment of each position, or the number of segments for one outside them all."""
    ids = np.full((*indptr.shape[:-1], length), max(indptr.shape[-1] - 1, 0))
    for lane in np.ndindex(indptr.shape[:-1]):
        for segment, (start, end) in enumerate(itertools.pairwise(indptr.numpy()[lane])):
            ids[lane][start:end] = segment
    return torch.from_numpy(ids)


def segment_csr(reduce, src, indptr, out):
    dim, size = indptr.dim() - 1, max(indptr.shape[-1] - 1, 0)
    results = scatter(reduce, src, ids_of(indptr, src.shape[dim]), dim, None, size + 1)
    return tuple(x.narrow(dim, 0, size) for x in results) if reduce in BEATS else results.narrow(dim, 0, size)


def gather_coo(src, index, out):
    dim = index.dim() - 1
    ids = spread(index, (*index.shape, *src.shape[dim + 1 :]), dim)
    return torch.from_numpy(np.take_along_axis(src.numpy(), ids, dim))


def gather_csr(src, indptr, out):
    return gather_coo(src, ids_of(indptr, indptr.numpy().max(initial=0)), out)


@functools.cache
def register():
    """The library, which must stay alive. Where the real package has been imported, that is tested instead."""
    if hasattr(torch.ops.torch_scatter, "gather_csr"):
        return None
    library = torch.library.Library("torch_scatter", "FRAGMENT")

    def define(name, more, kernel, results="Tensor"):
        library.define(f"{name}(Tensor _0, Tensor _1, {more}) -> {results}")
        library.impl(name, kernel, "CompositeImplicitAutograd")

    for reduce in (*STEPS, *BEATS):
        results = "(Tensor, Tensor)" if reduce in BEATS else "Tensor"
        define(
            f"scatter_{reduce}", "int _2, Tensor? _3, int? _4", functools.partial(scatter, reduce), results
        )
        if reduce != "mul":
            define(
                f"segment_{reduce}_coo",
                "Tensor? _2, int? _3",
                functools.partial(segment_coo, reduce),
                results,
            )
            define(f"segment_{reduce}_csr", "Tensor? _2", functools.partial(segment_csr, reduce), results)
    define("gather_coo", "Tensor? _2", gather_coo)
    define("gather_csr", "Tensor? _2", gather_csr)
    return library
