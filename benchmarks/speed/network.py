"""Whole graph networks: one composed from our functions, and three as torch exports them."""

import functools
import warnings

import numpy as np
import onnxruntime
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from benchmarks.timing import best_times, loaded, print_table

NODES, EDGES, WIDTH = 10_000, 200_000, 64
RNG = np.random.default_rng(0)
WEIGHTS = list(RNG.normal(0, WIDTH**-0.5, (3, WIDTH, WIDTH)).astype(np.float32))
INPUTS = FLOAT["N", WIDTH], INT64["E"], INT64["E"]


@sf.script()
def network(x, source, target):
    for weight in WEIGHTS:
        mean = sf.segment_reduce(op.Gather(x, source), target, op.Shape(x, end=1), reduction="mean")
        x = op.Relu((x + mean) @ weight)
    return x


@sf.script()
def plain_network(x, source, target):
    for weight in WEIGHTS:
        messages, zeros = op.Gather(x, source), op.Expand(0, op.Shape(x))
        index = op.Expand(op.Unsqueeze(target, [1]), op.Shape(messages))
        ones = op.Expand(1.0, op.Shape(target))
        counts = op.ScatterElements(op.Expand(0.0, op.Shape(x, end=1)), target, ones, reduction="add")
        total = op.ScatterElements(zeros, index, messages, reduction="add")
        x = op.Relu((x + total / op.Unsqueeze(op.Max(counts, 1), [1])) @ weight)
    return x


def torch_network(x, source, target):
    import torch

    torch.set_num_threads(2)
    x, source, target = map(torch.from_numpy, (x, source, target))
    for weight in WEIGHTS:
        total = torch.zeros_like(x).scatter_add_(
            0, target[:, None].expand(-1, WIDTH), x.index_select(0, source)
        )
        counts = torch.bincount(target, minlength=len(x)).clamp(min=1)
        x = torch.relu((x + total / counts[:, None]) @ torch.from_numpy(weight))
    return x.numpy()


def run():
    source, target = RNG.integers(0, NODES, (2, EDGES))
    feeds = {"x": RNG.random((NODES, WIDTH), np.float32), "source": source, "target": target}
    models = {
        "Expand + ScatterElements": sf.to_model(plain_network, *INPUTS),
        "ours": sf.to_model(network, *INPUTS),
    }
    runs = {name: loaded(model) for name, model in models.items()}
    runs["ours, with the kernels"] = loaded(models["ours"], library=sf.kernels.library_path())
    calls = {name: lambda run=run: run(feeds)[0] for name, run in runs.items()}
    calls["torch"] = lambda: torch_network(**feeds)
    expected = calls["torch"]()
    for name, call in calls.items():
        np.testing.assert_allclose(call(), expected, atol=1e-4, err_msg=name)
    seconds = best_times(calls)
    slowest = seconds["Expand + ScatterElements"]
    print(f"Three layers, {NODES:,} nodes, {EDGES:,} edges, width {WIDTH}\n")
    print_table(
        ["Network", "Milliseconds", "Speed-up"],
        [[name, f"{time * 1e3:.0f}", f"{slowest / time:.1f}x"] for name, time in seconds.items()],
    )


def geometric(cora):
    """Two layers of torch_geometric, exported by torch alone, in `sf.kernels.session` and without it."""
    import torch
    from torch_geometric import nn

    torch.set_num_threads(2)
    ring = np.arange(25)
    graphs = {"200,000 edges": (NODES, RNG.integers(0, NODES, (2, EDGES)))}
    if cora:
        names, ends = np.unique(np.loadtxt(cora, np.int64), return_inverse=True)
        graphs["Cora"] = len(names), np.concatenate([ends, ends[:, ::-1]]).T.copy()
    graphs["25 atoms"] = 25, np.concatenate([[ring, np.roll(ring, 1)], [np.roll(ring, 1), ring]], axis=1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 2, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    table = []
    for name, module in {
        "GCN": nn.GCN,
        "SAGE": nn.GraphSAGE,
        # With self-loops, GATConv branches on a size that torch cannot trace.
        "GAT": functools.partial(nn.GAT, heads=4, add_self_loops=False),
    }.items():
        layers = module(WIDTH, WIDTH, num_layers=2).eval().requires_grad_(False)
        example = torch.randn(30, WIDTH), torch.randint(0, 30, (2, 70))
        with warnings.catch_warnings(action="ignore"):
            sizes = {"x": {0: "N"}, "edge_index": {1: "E"}}
            model = torch.onnx.export(layers, example, dynamic_shapes=sizes, verbose=False).model_proto
        ours, theirs = sf.kernels.session(model, options), loaded(model)
        for label, (nodes, edges) in graphs.items():
            feeds = {"x": RNG.random((nodes, WIDTH), np.float32), "edge_index": edges}
            calls = {
                "kernels": functools.partial(ours.run, None, feeds),
                "exported": functools.partial(theirs, feeds),
                "torch": functools.partial(layers, *map(torch.from_numpy, feeds.values())),
            }
            np.testing.assert_allclose(calls["kernels"]()[0], calls["torch"](), atol=1e-4)
            seconds = best_times(calls, rounds=4, budget=1)
            ratios = (f"{seconds[peer] / seconds['kernels']:.2f}x" for peer in ("torch", "exported"))
            table.append([name, label, *(f"{time * 1e3:.3g}" for time in seconds.values()), *ratios])
    print("Two layers at width 64: milliseconds, and the kernels' speed-up\n")
    print_table(
        ["Network", "Graph", "Kernels", "Exported", "Eager torch", "Over torch", "Over exported"], table
    )
