"""Real models through torch's exporter, with and without our table: the table in docs/performance.md.

    python -m benchmarks pytorch models [--only GCN PNA] [--no-times]

It needs the extra `benchmarks`, and torch_scatter for PointPillars. Every export is checked against torch.
The exit status is 1 if one of ours is wrong, or misses a limit on operators or time.
"""

import argparse
import concurrent.futures
import dataclasses
import gc
import itertools
import logging
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
import torch
from torch.utils import _pytree as pytree

from benchmarks.timing import best_times, loaded, print_table
from scatterfuncs.torch import translation_table
from tests.torch_export.zoo import MODELS

TARGETS = (None, "plain", "onnxruntime")
SLOWEST = {("fixed", "plain"): 1.2, ("fixed", "onnxruntime"): 1.2}
SLOWEST |= {("dynamic", "plain"): 1.5, ("dynamic", "onnxruntime"): 1.75}
LEAST_SPEED_UP = 8


@dataclasses.dataclass
class Export:
    call: Callable
    names: list
    operators: int
    scatters: int
    load: float

    def run(self, tensors):
        return self.call({name: x.numpy() for name, x in zip(self.names, tensors, strict=True)})


def build(name):
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    gc.set_threshold(100_000, 20, 50)  # or much of an export is spent searching graphs for garbage
    torch.manual_seed(0)
    return MODELS[name]()


def export_all(name):
    """The model's exports by shapes and target, with None for no table; none where torch's exporter fails."""
    model, protos = build(name), {}
    # Without the table first, since asking for one is what lets torch trace torch_scatter.
    for target, shapes in itertools.product(TARGETS, ("fixed", "dynamic")):
        # torch takes a dimension of 1 for fixed.
        size = "traced" if shapes == "dynamic" and "traced" in model.sizes else "small"
        try:
            protos[shapes, target] = torch.onnx.export(
                model.module.eval(),
                tuple(model.draw(*model.sizes[size])),
                dynamic_shapes=(model.dynamic,) if shapes == "dynamic" else None,
                custom_translation_table=target and translation_table(target=target),
                verbose=False,
            ).model_proto
        except torch.onnx.OnnxExporterError:
            if target:
                raise
    return protos


def load(proto):
    graph = ir.from_proto(proto).graph
    operators = [node.op_type for node in graph.all_nodes() if node.op_type != "Constant"]
    start = time.perf_counter()
    call = loaded(proto)
    seconds, names = time.perf_counter() - start, [value.name for value in graph.inputs]
    return Export(call, names, len(operators), sum(name.startswith("Scatter") for name in operators), seconds)


def is_right(exported, tensors, expected):
    try:
        results = exported.run(tensors)
    except Exception:  # onnxruntime's errors have no base class of their own
        return False
    return all(
        a.shape == b.shape and np.allclose(a, b.numpy(), rtol=1e-3, atol=1e-3 * float(b.abs().max()))
        for a, b in zip(results, expected, strict=True)
    )


def measure(model, exports, size, timed):
    """The seconds of each export that is right, by target. Untimed, they are NaN."""
    tensors = model.draw(*model.sizes[size])
    with torch.no_grad():
        expected = pytree.tree_leaves(model.module(*tensors))
    right = {target: each for target, each in exports.items() if each and is_right(each, tensors, expected)}
    if not timed:
        return dict.fromkeys(right, np.nan)
    calls = {target: lambda each=each: each.run(tensors) for target, each in right.items()}
    return best_times(calls, rounds=2, budget=1)


def misses(model, shapes, exports, seconds):
    """What is wrong with our exports, or falls short of the limits against torch's own."""
    own = exports[None]
    for target in TARGETS[1:]:
        yield from (f"{target} is wrong on {size} inputs" for size in seconds if target not in seconds[size])
        if None not in seconds["small"]:
            continue
        if shapes == "fixed":
            most = own.operators + 12 * own.scatters
        elif target == "plain":
            most = 2 * own.operators if model.is_graph_network else np.inf
        else:
            most = own.operators + 350 * own.scatters
        if exports[target].operators > most:
            yield f"{target} has {exports[target].operators} operators, over {most}"
        if (ratio := seconds["small"].get(target, 0) / seconds["small"][None]) > SLOWEST[shapes, target]:
            yield f"{target} takes {ratio:.2f} times as long on small inputs, over {SLOWEST[shapes, target]}"
    large = seconds.get("large", {})
    gain = large.get(None, np.nan) / large.get("onnxruntime", np.nan)
    if model.is_graph_network and gain < LEAST_SPEED_UP:
        yield f"onnxruntime is {gain:.1f} times as fast on large inputs, under {LEAST_SPEED_UP}"


def cell(exports, figures, scale=1):
    def text(target):
        if target not in figures:
            return "wrong" if exports[target] else "fails"
        figure = figures[target] * scale
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"

    return " / ".join(map(text, TARGETS))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--no-times", action="store_true", help="count operators and check results only")
    arguments = parser.parse_args()
    # A new process for each model, in which no table has yet been asked for.
    with concurrent.futures.ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        exported = dict(zip(arguments.only, pool.map(export_all, arguments.only), strict=True))
    rows, missed = [], []
    for name, protos in exported.items():
        model = build(name)
        model.module.eval()
        for shapes, sizes in (("fixed", ["small"]), ("dynamic", ["small", "large"])):
            exports = {t: load(protos[shapes, t]) if (shapes, t) in protos else None for t in TARGETS}
            seconds = {size: measure(model, exports, size, not arguments.no_times) for size in sizes}
            made = {target: each for target, each in exports.items() if each}
            counts = cell(exports, {target: each.operators for target, each in made.items()})
            loads = cell(exports, {target: each.load for target, each in made.items()}, 1e3)
            runs = [cell(exports, seconds[s], 1e3) if s in sizes else "" for s in ("small", "large")]
            rows.append([name, shapes, counts, loads, *runs])
            missed += [f"{name}, {shapes}: {miss}" for miss in misses(model, shapes, exports, seconds)]
    print("Each cell: without the table / `plain` / the default target\n")
    print_table(["Model", "Shapes", "Operators", "Load, ms", "Small, ms", "Large, ms"], rows)
    print("\n".join(missed) or "Every limit is met.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
