"""A three-layer mean-aggregation network: what sharing the sort and fusing the Gather gain."""

import numpy as np
from onnxscript import FLOAT, INT64, opset18 as op
from timing import best_times, print_table

import scatterfuncs as sf
from scatterfuncs.export.runtime import Session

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
        "ours, each layer on its own": network.to_model_proto(input_types=INPUTS),
        "ours, one sort and no messages": sf.to_model(network, *INPUTS),
    }
    sessions = {name: Session(model, threads=2) for name, model in models.items()}
    calls = {name: lambda session=session: session.run(feeds)[0] for name, session in sessions.items()}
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
