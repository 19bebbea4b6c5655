"""A two-layer SAGEConv network as torch alone exports it, before and after `rewrite`."""

import functools
import sys

import numpy as np
import torch
from timing import best_times, print_table
from torch_geometric.nn import SAGEConv

import scatterfuncs as sf
from scatterfuncs.export.runtime import Session

NODES, WIDTH = 10_000, 64


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv(WIDTH, WIDTH), SAGEConv(WIDTH, WIDTH)

    def forward(self, x, edges):
        return self.second(self.first(x, edges).relu(), edges)


def main(timed=True):
    torch.manual_seed(0)
    network, x = Network().eval(), torch.randn(NODES, WIDTH)
    model = torch.onnx.export(
        network,
        (x, torch.randint(0, NODES, (2, 1000))),
        input_names=["x", "edges"],
        dynamic_shapes=({0: "N"}, {1: "E"}),
        verbose=False,
    ).model_proto
    sessions = {"before": Session(model, threads=2), "after": Session(sf.rewrite(model), threads=2)}
    rows = []
    for count in (100_000, 200_000):
        edges = torch.randint(0, NODES, (2, count))
        feeds = {"x": x.numpy(), "edges": edges.numpy()}
        calls = {name: functools.partial(session.run, feeds) for name, session in sessions.items()}
        (before,), (after,) = (call() for call in calls.values())
        np.testing.assert_allclose(after, before, atol=1e-5)
        np.testing.assert_allclose(after, network(x, edges).detach().numpy(), atol=1e-5)
        rows.append([f"{count:,}", f"{np.abs(after - before).max():.1e}"])
        if timed:
            slow, fast = best_times(calls).values()
            rows[-1] += [f"{slow * 1e3:.0f}", f"{fast * 1e3:.0f}", f"{slow / fast:.1f}"]
    print_table(["Edges", "Largest difference", "Before, ms", "After, ms", "Speed-up"][: len(rows[0])], rows)


if __name__ == "__main__":
    main(timed="--values" not in sys.argv)
