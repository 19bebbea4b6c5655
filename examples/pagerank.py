"""Personalised PageRank for 64 start nodes at once, composed from library functions.

    python examples/pagerank.py [EDGE_LIST]

EDGE_LIST holds two node names a line, apart by spaces, tabs, a comma or a semicolon; `#` and `%` start a
comment. Each link is followed both ways. With no argument, the graph is a seeded random one.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import onnxruntime
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf

STARTS, STEPS, DAMPING = 64, 20, 0.85


@sf.script()
def pagerank(restart: FLOAT["N", "K"], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", "K"]:
    nodes = op.Shape(restart, end=1)
    degree = sf.segment_reduce(op.Expand(1.0, op.Shape(source)), source, nodes)
    share = DAMPING / op.Unsqueeze(op.Max(degree, 1), [1])
    rank = restart
    for _ in range(STEPS):
        rank = sf.segment_reduce(op.Gather(rank * share, source), target, nodes) + (1 - DAMPING) * restart
    return rank


@sf.script()
def plain_pagerank(restart: FLOAT["N", "K"], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", "K"]:
    """The same with the operators that exporters write: Expand and ScatterElements."""
    ones = op.Expand(1.0, op.Shape(source))
    degree = op.ScatterElements(op.Expand(0.0, op.Shape(restart, end=1)), source, ones, reduction="add")
    share = DAMPING / op.Unsqueeze(op.Max(degree, 1), [1])
    rank = restart
    for _ in range(STEPS):
        messages = op.Gather(rank * share, source)
        index = op.Expand(op.Unsqueeze(target, [1]), op.Shape(messages))
        rank = op.ScatterElements((1 - DAMPING) * restart, index, messages, reduction="add")
    return rank


def numpy_pagerank(restart, source, target):
    restart = restart.astype(np.float64)
    share = DAMPING / np.maximum(np.bincount(source, minlength=len(restart)), 1)[:, None]
    rank = restart
    for _ in range(STEPS):
        received = [np.bincount(target, column[source], len(restart)) for column in (rank * share).T]
        rank = np.stack(received, axis=1) + (1 - DAMPING) * restart
    return rank


def read_links(path):
    links = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        fields = re.findall(r'[^\s,;"]+', re.split("[#%]", line)[0])
        if len(fields) not in (0, 2):
            raise ValueError(f"line {number} must hold two node names; got {line!r}")
        links += [(number, *fields)] if fields else []
    if not links:
        raise ValueError("the file must hold at least one link; got none")
    number, *first = links[0]
    numbered = [all(name.isdigit() for name in link[1:]) for link in links]
    if len(links) > 1 and not numbered[0] and all(numbered[1:]):
        raise ValueError(f"line {number} looks like a header, {first}; start it with # to leave it out")
    return np.array([link[1:] for link in links])


def random_links(nodes=5_000, links=25_000):
    rng = np.random.default_rng(0)
    popular = (nodes * rng.random(links) ** 3).astype(int)
    return np.stack([rng.integers(0, nodes, links), popular], axis=1).astype(str)


def timed(model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        (result,) = session.run(None, feeds)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("edge_list", metavar="EDGE_LIST", nargs="?", type=Path)
    path = parser.parse_args().edge_list
    try:
        links = read_links(path) if path else random_links()
    except (OSError, ValueError) as error:
        parser.exit(2, f"{path}: {error}\n")

    names, ends = np.unique(links, return_inverse=True)
    source, target = np.concatenate([ends, ends[:, ::-1]]).T.copy()
    starts = np.argsort(-np.bincount(source), kind="stable")[:STARTS]
    restart = np.zeros((len(names), len(starts)), np.float32)
    restart[starts, np.arange(len(starts))] = 1
    feeds = {"restart": restart, "source": source, "target": target}
    print(f"{len(names):,} nodes, {len(source):,} directed edges, {len(starts)} start nodes, {STEPS} steps")

    rank, seconds = timed(sf.to_model(pagerank), feeds)
    _, plain_seconds = timed(sf.to_model(plain_pagerank), feeds)
    error = np.abs(rank - numpy_pagerank(**feeds)).max()

    for column, start in enumerate(starts[:3]):
        best = [node for node in np.argsort(-rank[:, column], kind="stable") if node != start][:5]
        print(
            f"top nodes from {names[start]}:", ", ".join(f"{names[n]} ({rank[n, column]:.4f})" for n in best)
        )
    print(f"largest error against NumPy in float64: {error:.1e}")
    print(f"scatterfuncs {seconds * 1e3:.1f} ms, plain operators {plain_seconds * 1e3:.1f} ms: ", end="")
    print(f"{plain_seconds / seconds:.1f} times as fast")
    if not error < 1e-5:
        parser.exit(1, "the exported graph disagrees with NumPy\n")


if __name__ == "__main__":
    main()
