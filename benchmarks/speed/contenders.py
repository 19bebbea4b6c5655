"""Ways to reduce float32 rows by an index, each as a call with no arguments."""

import dataclasses
import functools
import warnings

import numpy as np
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from benchmarks.timing import best_times, loaded

ROWS = FLOAT["N", "F"], INT64["E", 1], FLOAT["E", "F"]


@dataclasses.dataclass
class Work:
    """`len(index)` rows of `width` into `size` rows of zeros."""

    index: np.ndarray
    size: int
    width: int
    reduction: str = "add"
    sorted_indices: bool = False
    target: str = "onnxruntime"
    threads: int = 2

    @functools.cached_property
    def updates(self):
        # Positive, so that a max is the same with or without the zeros that it starts from.
        return np.random.default_rng(0).random((len(self.index), self.width), np.float32)

    @functools.cached_property
    def data(self):
        return np.zeros((self.size, self.width), np.float32)

    @functools.cached_property
    def expected(self):
        result = np.zeros((self.width, self.size))
        ufunc = np.add if self.reduction == "add" else np.maximum
        for total, column in zip(result, self.updates.T, strict=True):
            ufunc.at(total, self.index, column.astype(np.float64))
        return result.T

    def is_right(self, result):
        return np.allclose(result, self.expected, rtol=1e-4, atol=0)


def _call(model, work, *arrays, library=None):
    run = loaded(model, work.threads, library)
    feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
    return lambda: run(feeds)[0]


def _rows_call(model, work):
    return _call(model, work, work.data, work.index[:, None], work.updates)


@functools.cache
def _export(function, inputs, target):
    return sf.to_model(function, *inputs, target=target)


def segment_reduce(work, library=None):
    function = sf.segment_reduce.function(reduction=work.reduction, sorted_indices=work.sorted_indices)
    model = _export(function, (FLOAT["E", "F"], INT64["E"], INT64), work.target)
    return _call(model, work, work.updates, work.index, np.array(work.size), library=library)


def kernels(work):
    """The file of `segment_reduce`, with the library registered."""
    return segment_reduce(work, sf.kernels.library_path())


def scatter_nd(work):
    function = sf.scatter_nd.function(reduction=work.reduction, sorted_indices=work.sorted_indices)
    return _rows_call(_export(function, ROWS, work.target), work)


def exported(work):
    """What torch's exporter writes."""
    reduction = work.reduction

    @sf.script()
    def graph(data, index, updates):
        return op.ScatterElements(data, op.Expand(index, op.Shape(updates)), updates, reduction=reduction)

    return _rows_call(sf.to_model(graph, *ROWS), work)


def torch_kernel(work):
    """The faster of torch's two operators for this work."""
    import torch

    torch.set_num_threads(work.threads)
    data, updates = torch.from_numpy(work.data), torch.from_numpy(work.updates)
    vector = torch.from_numpy(work.index)
    index = vector[:, None].expand_as(updates)
    if work.reduction == "add":
        calls = [lambda: data.scatter_add(0, index, updates), lambda: data.index_add(0, vector, updates)]
    else:
        calls = [
            lambda: data.scatter_reduce(0, index, updates, "amax"),
            lambda: data.index_reduce(0, vector, updates, "amax"),
        ]
    with warnings.catch_warnings(action="ignore"):
        seconds = best_times(dict(enumerate(calls)), rounds=3, budget=0)
    faster = calls[min(seconds, key=seconds.get)]
    return lambda: faster().numpy()


def jax_kernel(work):
    import jax

    arrays = [jax.device_put(array) for array in (work.data, work.index, work.updates)]

    def scatter(data, index, updates):
        return getattr(data.at[index], work.reduction)(updates, indices_are_sorted=work.sorted_indices)

    compiled = jax.jit(scatter).lower(*arrays).compile()
    return lambda: compiled(*arrays).block_until_ready()


def one_read(work):
    """The least that any scatter must do: a sum of the updates, on all the threads."""
    import torch

    torch.set_num_threads(work.threads)
    return torch.from_numpy(work.updates).sum


OURS = {"segment_reduce": segment_reduce, "scatter_nd": scatter_nd}
PEERS = {"exported": exported, "torch": torch_kernel, "JAX": jax_kernel}
