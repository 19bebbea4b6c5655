"""How time and memory change with size and width, and the fixed costs."""

import subprocess
import sys

import numpy as np
from contenders import OURS, Work, exported
from rows import measure, uniform
from timing import best_times, print_table

import scatterfuncs as sf

WIDTHS = (1, 2, 4, 8, 16, 32, 64, 256, 1024)
ELEMENTS = (10**2, 10**3, 10**4, 10**5, 10**6, 10**7)
LARGE_RESULTS = ((10**4, 10**6, 1), (10**4, 10**5, 16), (10**3, 10**5, 64), (30_000, 200_000, 64))


def share_of_allowance(count, size, width):
    """For each reduction and each of our functions, its time over 1.2 x exported + 0.1 ms."""
    for reduction in ("add", "max"):
        work = Work(uniform(count, size), size, width, reduction)
        calls = {name: make(work) for name, make in {**OURS, "exported": exported}.items()}
        if not all(work.is_right(call()) for call in calls.values()):
            raise SystemExit(f"wrong result for {count} rows of {width}")
        seconds = best_times(calls, rounds=5, budget=0.5)
        yield from (seconds[name] / (1.2 * seconds["exported"] + 1e-4) for name in OURS)


def grid(members=20):
    print(
        f"Our slowest of add and max over the allowance, 1.2 x exported + 0.1 ms; {members} rows a segment\n"
    )
    table = []
    for elements in ELEMENTS:
        counts = [max(elements // width, 1) for width in WIDTHS]
        shares = [
            max(share_of_allowance(count, max(count // members, 1), width))
            for count, width in zip(counts, WIDTHS, strict=True)
        ]
        table.append([f"{elements:,}", *(f"{share:.2f}" for share in shares)])
    print_table(["Elements", *(f"Width {width}" for width in WIDTHS)], table)
    print("The same share where the result is larger than the updates\n")
    print_table(
        ["Rows", "Into", *(f"{name}, {reduction}" for reduction in ("add", "max") for name in OURS)],
        [
            [
                f"{count:,} x {width}",
                f"{size:,}",
                *(f"{s:.2f}" for s in share_of_allowance(count, size, width)),
            ]
            for count, size, width in LARGE_RESULTS
        ],
    )


def growth():
    print("From 200,000 rows of 64 into 10,000, to ten times both\n")
    table = []
    for reduction in ("add", "max"):
        small, large = (
            measure(Work(uniform(20 * size, size), size, 64, reduction), OURS) for size in (10_000, 100_000)
        )
        for name in OURS:
            table.append([name, reduction, *(f"{large[i][name] / small[i][name]:.1f}x" for i in (0, 1))])
    print_table(["Function", "Reduction", "Time", "Memory"], table)


def overheads():
    code = (
        "import time, onnxscript; start = time.perf_counter(); import scatterfuncs as sf; "
        "imported = time.perf_counter(); sf.scatter_nd; print(imported - start, time.perf_counter() - start)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code], text=True).split() for _ in range(5)]
    imported, loaded = np.array(runs, float).min(axis=0)
    data, index, updates = np.zeros((4, 3)), np.array([0, 0, 2]), np.ones((3, 3))
    calls = {
        "scatter_nd": lambda: sf.scatter_nd(data, index[:, None], updates, reduction="add"),
        "segment_reduce": lambda: sf.segment_reduce(updates, index, 4, reduction="max"),
    }
    table = [
        ["`import scatterfuncs`, after onnxscript", f"{imported * 1e3:.1f}"],
        ["the same, with the first use of a name", f"{loaded * 1e3:.0f}"],
        *(
            [f"a repeated small `{name}`", f"{seconds * 1e3:.2f}"]
            for name, seconds in best_times(calls).items()
        ),
    ]
    print_table(["Fixed cost", "Milliseconds"], table)
