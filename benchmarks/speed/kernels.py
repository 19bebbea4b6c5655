"""The native kernels beside torch, JAX, NumPy and one read, each against its floor.

python -m benchmarks speed kernels [--cora cora.cites] [--scale 0.01] [ROW ...]
"""

import argparse
import fnmatch
import functools
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed import kernel_work as work
from benchmarks.speed.contenders import Work, one_read
from benchmarks.speed.rows import uniform, zipf
from benchmarks.timing import best_times, first_run

ADD_FLOORS = {1: 1.5, 8: 1.5, 64: 1.5, 256: 1.1}
COUNTS = {1: 1_000_000, 4: 200_000, 8: 200_000, 64: 200_000, 256: 100_000}
PAUSE = 0.05
TURN = 0.05  # Linux may wake two threads on one core, and takes tens of milliseconds to part them


def checked(calls, expected):
    for name, call in calls.items():
        result = call()
        first = result[0] if isinstance(result, tuple) else result
        if name != "read" and not np.allclose(np.asarray(first), expected, rtol=1e-3, atol=1e-4):
            raise SystemExit(f"{name} gave a wrong result")
    return calls


def milliseconds(calls):
    """A call that takes over 0.1 s is timed once, to keep the whole run short."""
    once = best_times(calls, rounds=1, budget=0)
    quick = {name: call for name, call in calls.items() if once[name] < 0.1}
    seconds = once | best_times(quick, rounds=5, budget=0.6, pause=PAUSE, turn=TURN)
    return {name: 1e3 * time for name, time in seconds.items()}


def against_peers(make, *arguments):
    """The fastest peer's time over ours."""
    times = milliseconds(checked(*make(*(x() if callable(x) else x for x in arguments))))
    ours, read = times.pop("ours"), times.pop("read")
    return (
        min(times.values()) / ours,
        ours,
        read,
        ", ".join(f"{name} {time:.2f}" for name, time in times.items()),
    )


def routes(make):
    """The best route's time over the worst one's. They are close, so each is its median over the rounds."""
    calls = checked(*work.routes(make())) | {"read": one_read(make())}
    rounds = [best_times(calls, rounds=1, budget=0, pause=PAUSE, turn=TURN) for _ in range(15)]
    times = {name: 1e3 * np.median([each[name] for each in rounds]) for name in calls}
    read, worst = times.pop("read"), max(times, key=times.get)
    return min(times.values()) / times[worst], times[worst], read, f"worst of {len(times)}: {worst}"


def growth(small, large):
    """How much one read grows with ten times the rows, over how much we do."""
    a, b = (
        milliseconds({"ours": work.segments(each), "read": one_read(each)}) for each in (small(), large())
    )
    ours, read = b["ours"] / a["ours"], b["read"] / a["read"]
    return read / ours, b["ours"], b["read"], f"ours grows {ours:.1f} times, one read {read:.1f}"


def memory(make):
    """The updates' bytes over the peak beyond inputs and result."""
    each = make()
    result, peak = first_run(work.segments(each))
    extra = max(peak - result.nbytes, 1024)
    return each.updates.nbytes / extra, np.nan, np.nan, f"{extra / 1e6:.1f} MB"


def cora_work(path):
    names, ends = np.unique(np.loadtxt(path, np.int64), return_inverse=True)
    return Work(ends.reshape(-1, 2).T.ravel(), len(names), 64)


def table(scale, cora):
    """Each row's name, its floor, and a call that gives its ratio, our time, one read's and a remark."""

    def rows(width, reduction="add", draw=uniform, times=1, size=10_000):
        count, size = int(COUNTS[width] * times * scale), int(size * scale)
        return lambda: Work(draw(count, size), size, width, reduction)

    def peers(*arguments):
        return functools.partial(against_peers, *arguments)

    for width, floor in ADD_FLOORS.items():
        yield f"add-{width}", floor, peers(work.reduction, rows(width))
        yield f"add-{width}-symbolic", floor, peers(work.reduction, rows(width), False)
        if width < 256:
            yield f"add-{width}-zipf", floor, peers(work.reduction, rows(width, draw=zipf))
    if cora:
        yield "add-cora", 1.5, peers(work.reduction, cora_work(cora))
    large = rows(64, times=10, size=100_000)
    yield "add-2000000", 1.8, peers(work.reduction, large)
    for name in ("max", "mean"):
        yield from (
            (f"{name}-{width}", 1.1, peers(work.reduction, rows(width, name))) for width in ADD_FLOORS
        )
    yield from ((f"softmax-{width}", 1.5, peers(work.softmax, rows(width))) for width in (1, 4, 8))
    for axis, name in enumerate(("first", "last")):
        yield f"elements-{name}", 1.0, peers(work.elements, axis, int(30_000 * scale))
    yield from ((f"argmax-{width}", 1.0, peers(work.argmax, rows(width))) for width in (1, 64))
    for name, keys in (("few", 100_000), ("distinct", 2**62)):
        draw = functools.partial(uniform, int(1_000_000 * scale), keys)
        yield f"unique-{name}", 1.0, peers(work.unique, draw)
        yield f"argsort-{name}", 1.0, peers(work.argsort, draw)
    yield "arrays", 1.0, peers(work.on_arrays, rows(64))
    yield "csr", 0.8, peers(work.sparse_product, rows(64))
    yield from ((f"one-thread-{width}", 1 / 1.1, peers(work.one_thread, rows(width))) for width in (1, 64))
    yield "growth", 1 / 1.2, functools.partial(growth, rows(64), rows(64, times=10))
    yield "memory", 5, functools.partial(memory, large)
    yield "routes", 1 / 1.2, functools.partial(routes, rows(64))
    for name, count in (("pillars", 200_000), ("kmeans", 100_000), ("deposit", 1_000_000)):
        yield name, 1.0, peers(work.program, name, int(count * scale))


parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument(
    "rows", metavar="ROW", nargs="*", help="names or patterns, such as 'add-*'; by default, all"
)
parser.add_argument("--cora", type=Path, help="the Cora citation graph, for one more row")
parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes, for a quick trial")

if __name__ == "__main__":
    arguments = parser.parse_args()
    torch.set_num_threads(work.THREADS)
    known = {name: rest for name, *rest in table(arguments.scale, arguments.cora)}
    if unknown := [pattern for pattern in arguments.rows if not fnmatch.filter(known, pattern)]:
        parser.error(f"ROW must match one of {', '.join(known)}; got {unknown[0]}")
    print(
        "| Row | Ours, ms | One read, ms | Others, ms | Ratio | Floor | Met |\n|---|---|---|---|---|---|---|"
    )
    for name, (floor, measure) in known.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.rows or "*"):
            ratio, ours, read, remark = measure()
            cells = [f"{ours:.2f}", f"{read:.2f}", remark, f"{ratio:.2f}", f"{floor:.2f}"]
            print("|", " | ".join([name, *cells, "yes" if ratio >= floor else "NO"]), "|", flush=True)
