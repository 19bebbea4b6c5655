"""The main table and its chart: our functions beside their peers."""

import dataclasses

import numpy as np
from contenders import OURS, PEERS, Work
from timing import best_times, first_run, print_table


def uniform(count, size):
    return np.random.default_rng(1).integers(0, size, count)


def zipf(count, size):
    weights = 1 / np.arange(1, size + 1)
    return np.random.default_rng(1).choice(size, count, p=weights / weights.sum())


def workloads(cora):
    index = uniform(200_000, 10_000)
    yield "200,000 x 64", Work(index, 10_000, 64)
    yield "200,000 x 64, Zipf", Work(zipf(200_000, 10_000), 10_000, 64)
    yield "100,000 x 256", Work(index[:100_000], 10_000, 256)
    yield "200,000 x 64, sorted", Work(np.sort(index), 10_000, 64, sorted_indices=True)
    yield "200,000 x 8", Work(index, 10_000, 8)
    if cora:
        names, ends = np.unique(np.loadtxt(cora, np.int64), return_inverse=True)
        yield "Cora x 64", Work(ends.T.ravel(), len(names), 64)
    yield "200,000 x 64, native, 1 thread", Work(index, 10_000, 64, target="native", threads=1)


def measure(work, contenders):
    """Each contender's seconds, peak bytes, and whether it was right. Only the bare operator may be wrong."""
    calls, peaks, right = {}, {}, {}
    for name, make in contenders.items():
        calls[name] = make(work)
        result, peaks[name] = first_run(calls[name])
        right[name] = work.is_right(result) and all(work.is_right(calls[name]()) for _ in range(2))
        if not right[name] and name != "bare ScatterND":
            raise SystemExit(f"{name} gave a wrong result")
    return best_times(calls), peaks, right


def run(cora, chart):
    contenders = {**OURS, **PEERS}
    times, memory, speedups = [], [], {}
    for label, base in workloads(cora):
        for reduction in ("add", "max"):
            work = dataclasses.replace(base, reduction=reduction)
            seconds, peaks, right = measure(work, contenders)
            gains = {name: seconds["exported"] / seconds[name] for name in contenders}
            cells = [
                f"{seconds[name] * 1e3:.{1 if seconds[name] > 1e-3 else 2}f}"
                + ("" if name == "exported" else f" ({gains[name]:.1f}x)")
                + ("" if right[name] else " WRONG")
                for name in contenders
            ]
            times.append([label, reduction, *cells])
            if reduction == "add":
                memory.append([label, *(f"{peaks[name] / work.updates.nbytes:.2f}" for name in contenders)])
                speedups[label] = gains
    print("Milliseconds, and speed-up over the exported graph\n")
    print_table(["Rows", "Reduction", *contenders], times)
    print("Peak memory of add, as a multiple of the updates' size\n")
    print_table(["Rows", *contenders], memory)
    if chart:
        draw(speedups, chart)


def draw(speedups, path):
    import matplotlib.pyplot as plt

    colours = {"exported": "#b0b0b0", "segment_reduce": "#1f6fb5", "torch": "#e0873a", "JAX": "#5aa469"}
    labels = {
        "exported": "Expand + ScatterElements",
        "segment_reduce": "scatterfuncs",
        "torch": "torch's kernel",
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rows"})
    figure, axes = plt.subplots(figsize=(8, 5.5), layout="constrained")
    for place, (name, colour) in enumerate(colours.items()):
        gains = [row[name] for row in speedups.values()]
        bars = axes.barh(
            np.arange(len(gains)) + place * 0.21, gains, 0.2, color=colour, label=labels.get(name, name)
        )
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(np.arange(len(speedups)) + 0.315, speedups)
    axes.invert_yaxis()
    axes.set_xlabel("Adding float32 rows: speed-up over the graph that torch exports")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})
