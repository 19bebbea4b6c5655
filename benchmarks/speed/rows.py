"""The main table and its chart: our functions beside their peers."""

import dataclasses

import numpy as np

from benchmarks.speed.contenders import OURS, PEERS, Work, kernels, one_read
from benchmarks.timing import best_times, first_run, print_table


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
    yield "1,000,000 x 1", Work(uniform(1_000_000, 10_000), 10_000, 1)
    if cora:
        names, ends = np.unique(np.loadtxt(cora, np.int64), return_inverse=True)
        yield "Cora x 64", Work(ends.T.ravel(), len(names), 64)
    yield "200,000 x 64, native, 1 thread", Work(index, 10_000, 64, target="native", threads=1)


def measure(work, contenders, **unchecked):
    """Each contender's seconds, and the peak bytes of its first run less those of its result."""
    calls, peaks = dict(unchecked), {}
    for name, make in contenders.items():
        calls[name] = make(work)
        result, peak = first_run(calls[name])
        peaks[name] = max(peak - work.data.nbytes, 0)
        if not (work.is_right(result) and all(work.is_right(calls[name]()) for _ in range(2))):
            raise SystemExit(f"{name} gave a wrong result")
    return best_times(calls), peaks


def run(cora, chart):
    contenders = {**OURS, "kernels": kernels, **PEERS}
    times, memory, speedups = [], [], {}
    for label, base in workloads(cora):
        for reduction in ("add", "max"):
            work = dataclasses.replace(base, reduction=reduction)
            seconds, peaks = measure(work, contenders, read=one_read(work))
            gains = {name: seconds["exported"] / seconds[name] for name in contenders}
            cells = [
                f"{seconds[name] * 1e3:.{1 if seconds[name] > 3e-3 else 2}f}"
                + (f" ({gains[name]:.1f}x)" if name in OURS else "")
                for name in [*contenders, "read"]
            ]
            lead = min(seconds["torch"], seconds["JAX"]) / seconds["kernels"]
            times.append([label, reduction, *cells, f"{lead:.2f}"])
            if reduction == "add" and work.target == "onnxruntime":
                shown = (*OURS, "kernels", "exported")
                memory.append([label, *(f"{peaks[name] / work.updates.nbytes:.2f}" for name in shown)])
                speedups[label] = gains
    print("Milliseconds, and speed-up over the exported graph\n")
    print_table(["Rows", "Reduction", *contenders, "one read", "faster peer / kernels"], times)
    print("Peak memory of add beyond inputs and result, as a multiple of the updates' size\n")
    print_table(["Rows", *shown], memory)
    if chart:
        draw(speedups, chart)


def draw(speedups, path):
    import matplotlib.pyplot as plt

    series = {
        "exported": ("torch's export", "#b0b0b0"),
        "segment_reduce": ("our standard graph", "#8dbbe2"),
        "kernels": ("our kernels", "#1f6fb5"),
        "torch": ("torch's kernel", "#e0873a"),
        "JAX": ("JAX's kernel", "#5aa469"),
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rows"})
    figure, axes = plt.subplots(figsize=(8, 6.5), layout="constrained")
    for place, (name, (label, colour)) in enumerate(series.items()):
        gains = [row[name] for row in speedups.values()]
        bars = axes.barh(np.arange(len(gains)) + place * 0.17, gains, 0.16, color=colour, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(np.arange(len(speedups)) + 0.34, speedups)
    axes.invert_yaxis()
    axes.set_xlabel("Adding float32 rows: speed-up over the graph that torch exports")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, fontsize=9, frameon=False)
    figure.savefig(path, metadata={"Date": None})
