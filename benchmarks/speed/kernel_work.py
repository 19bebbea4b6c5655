"""The work that `kernels.py` times. Each function gives calls with no arguments, by contender, and the right result."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import torch
from onnxscript import FLOAT, opset18 as op

import scatterfuncs as sf
from benchmarks.speed import programs
from benchmarks.speed.contenders import Work, jax_kernel, one_read, torch_kernel
from examples.pillars import cloud, pillars
from tests.support import symbolic

THREADS = 2
tensor = torch.from_numpy


def running(model, *arrays, threads=THREADS, kernels=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if kernels:
        session = sf.kernels.session(model, options)
    else:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = {value.name: array for value, array in zip(session.get_inputs(), arrays, strict=True)}
    return lambda: session.run(None, feeds)[0]


def exported(function, *arrays, target="onnxruntime", is_fixed=True, **options):
    model = sf.to_model(function, *(arrays if is_fixed else symbolic(*arrays)), target=target)
    return running(model, *arrays, **options)


def compiled(function, *arrays, wide=False):
    """JAX gets the 32-bit indices that it prefers, unless the work is on int64."""
    with jax.enable_x64(wide):
        arrays = [jax.device_put(array) for array in arrays]
        run = jax.jit(function).lower(*arrays).compile()
    return lambda: jax.block_until_ready(run(*arrays))


def segments(work, **options):
    function = sf.segment_reduce.function(reduction=work.reduction)
    return exported(function, work.updates, work.index, np.array(work.size), **options)


def reduction(work, is_fixed=True):
    calls = {"ours": segments(work, is_fixed=is_fixed), "read": one_read(work)}
    if work.reduction != "mean":
        return calls | {"torch": torch_kernel(work), "JAX": jax_kernel(work)}, work.expected
    counts = np.bincount(work.index, minlength=work.size).clip(1)[:, None]
    updates, index, zeros = tensor(work.updates), tensor(work.index), tensor(work.data)
    sums, ones = torch_kernel(Work(work.index, work.size, work.width)), torch.ones(len(index))

    def mean(rows, index):
        counts = jax.ops.segment_sum(jnp.ones(len(index)), index, work.size)
        return jax.ops.segment_sum(rows, index, work.size) / jnp.maximum(counts, 1)[:, None]

    calls |= {
        "torch": lambda: (
            tensor(sums()) / torch.zeros(work.size).scatter_add_(0, index, ones).clamp(1)[:, None]
        ),
        "torch, one call": lambda: zeros.scatter_reduce(
            0, index[:, None].expand_as(updates), updates, "mean", include_self=False
        ),
        "JAX": compiled(mean, work.updates, work.index),
    }
    return calls, Work(work.index, work.size, work.width).expected / counts


def softmax(work):
    def in_torch(rows=tensor(work.updates), index=tensor(work.index), zeros=tensor(work.data)):  # noqa: B008
        spread = index[:, None].expand_as(rows)
        powers = (rows - zeros.scatter_reduce(0, spread, rows, "amax").index_select(0, index)).exp_()
        return powers.div_(zeros.scatter_add(0, spread, powers).index_select(0, index))

    def in_jax(rows, index):
        powers = jnp.exp(rows - jax.ops.segment_max(rows, index, work.size)[index])
        return powers / jax.ops.segment_sum(powers, index, work.size)[index]

    ours = exported(sf.segment_softmax.function(), work.updates, work.index, np.array(work.size))
    peers = {"torch": in_torch, "JAX": compiled(in_jax, work.updates, work.index)}
    return {"ours": ours, "read": one_read(work), **peers}, in_torch()


def argmax(work):
    rows, index, count = tensor(work.updates), tensor(work.index), len(work.index)

    def in_torch():
        spread = index[:, None].expand_as(rows)
        found = rows == tensor(work.data).scatter_reduce(0, spread, rows, "amax").index_select(0, index)
        places = torch.where(found, torch.arange(count)[:, None], count)
        return torch.full(work.data.shape, count).scatter_reduce_(0, spread, places, "amin")

    def in_jax(rows, index):
        found = rows == jax.ops.segment_max(rows, index, work.size)[index]
        places = jnp.where(found, jnp.arange(count)[:, None], count)
        return jnp.minimum(jax.ops.segment_min(places, index, work.size), count)

    ours = exported(sf.segment_argmax.function(), work.updates, work.index, np.array(work.size))
    peers = {"torch": in_torch, "JAX": compiled(in_jax, work.updates, work.index)}
    return {"ours": ours, "read": one_read(work), **peers}, in_torch()


def elements(axis, count):
    """Add 64 lanes of `count` single elements into 1,000 each."""
    rng, step = np.random.default_rng(0), -1 if axis else 1
    data, shape = np.zeros((1000, 64)[::step], np.float32), (count, 64)[::step]
    arrays = data, rng.integers(0, 1000, shape), rng.random(shape, np.float32)
    tensors = [tensor(array) for array in arrays]
    in_jax = jax.vmap(lambda lane, index, updates: lane.at[index].add(updates), 1 - axis, 1 - axis)
    calls = {
        "ours": exported(sf.scatter_elements.function(axis=axis, reduction="add"), *arrays),
        "torch": lambda: tensors[0].scatter_add(axis, *tensors[1:]),
        "JAX": compiled(in_jax, *arrays),
        "read": tensors[2].sum,
    }
    return calls, calls["torch"]()


def unique(keys):
    """JAX is told the number of distinct values, which it must know to compile."""
    expected, wanted = np.unique(keys), {"return_inverse": True, "return_counts": True}
    return {
        "ours": exported(sf.unique.function(**wanted), keys),
        "torch": lambda: torch.unique(tensor(keys), **wanted)[0],
        "JAX": compiled(functools.partial(jnp.unique, size=len(expected), **wanted), keys, wide=True),
        "read": tensor(keys).sum,
    }, expected


def argsort(keys):
    return {
        "ours": exported(sf.argsort.function(), keys),
        "torch": lambda: torch.argsort(tensor(keys), stable=True),
        "JAX": compiled(functools.partial(jnp.argsort, stable=True), keys, wide=True),
        "read": tensor(keys).sum,
    }, np.argsort(keys, kind="stable")


def on_arrays(work):
    return {
        "ours": lambda: sf.segment_reduce(work.updates, work.index, work.size),
        "torch": torch_kernel(work),
        "JAX": jax_kernel(work),
        "read": one_read(work),
    }, work.expected


def sparse_product(work):
    rng, size, target = np.random.default_rng(2), work.size, work.index
    source, weights = rng.integers(0, size, len(target)), rng.random((len(target), 1), np.float32)
    x = rng.random(work.data.shape, np.float32)

    @sf.script()
    def propagate(x):
        return sf.segment_reduce(op.Gather(x, source) * weights, target, size)

    with warnings.catch_warnings(action="ignore"):
        edges = tensor(np.stack([target, source]))
        matrix = torch.sparse_coo_tensor(edges, tensor(weights[:, 0]), (size, size)).to_sparse_csr()
    calls = {"ours": exported(propagate, x), "torch, CSR": lambda: matrix @ tensor(x), "read": one_read(work)}
    return calls, matrix @ tensor(x)


def one_thread(work):
    function, arrays = sf.scatter_nd.function(reduction="add"), (work.data, work.index[:, None], work.updates)
    return {
        "ours": exported(function, *arrays, threads=1),
        "native": exported(function, *arrays, target="native", threads=1, kernels=False),
        "read": one_read(work),
    }, work.expected


def program(name, count):
    rng = np.random.default_rng(0)
    # Whole coordinates and distant clusters, so that rounding changes no label.
    points = (rng.integers(0, 4, (count, 16)) + np.arange(count)[:, None] % 32 * 20).astype(np.float32)
    function, arrays = {
        "pillars": (pillars, [cloud(count)]),
        "kmeans": (programs.kmeans, [points, points[:32].copy()]),
        "deposit": (programs.deposit, list(rng.random((3, count), np.float32) * 255)),
    }[name]
    types = [FLOAT[("N" if len(array) == count else "K", *array.shape[1:])] for array in arrays]
    return {
        "ours": running(sf.to_model(sf.script()(function), *types), *arrays),
        "NumPy": lambda: function(*arrays),
        "read": tensor(np.stack(arrays) if name == "deposit" else arrays[0]).sum,
    }, function(*arrays)


class _Layer(torch.nn.Module):
    def forward(self, x, source, target):
        return torch.zeros_like(x).index_add(0, target, x[source])


def routes(work):
    """A Gather and an add, as calls of `kernels.session` by the route that made the model, and the right result."""
    rng = np.random.default_rng(2)
    arrays = rng.random(work.data.shape, np.float32), rng.integers(0, work.size, len(work.index)), work.index

    @sf.script()
    def layer(x, source, target):
        return sf.segment_reduce(x[source], target, len(x))

    def from_torch(**options):
        tensors = tuple(map(tensor, arrays))
        return torch.onnx.export(_Layer().eval(), tensors, verbose=False, **options).model_proto

    models = {
        f"{target}{', inlined' * inline}": sf.to_model(layer, *arrays, target=target, inline=inline)
        for target in ("onnxruntime", "plain", "native", "portable", "kernels")
        for inline in (False, True)
    }
    models["torch"] = from_torch()
    models["torch with the table"] = from_torch(custom_translation_table=sf.torch.translation_table())
    models["torch, then rewrite"] = sf.rewrite(
        onnx.ModelProto.FromString(models["torch"].SerializeToString())
    )
    return {name: running(model, *arrays) for name, model in models.items()}, _Layer()(*map(tensor, arrays))
