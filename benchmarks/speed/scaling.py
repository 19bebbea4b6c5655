"""How time and memory change with size and width, and the fixed costs."""

import functools
import subprocess
import sys

import numpy as np
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from benchmarks.speed.contenders import OURS, Work, exported
from benchmarks.speed.rows import measure, uniform
from benchmarks.timing import best_times, loaded, print_table

WIDTHS = (1, 2, 4, 8, 16, 32, 64, 256, 1024)
ELEMENTS = (10**2, 10**3, 10**4, 10**5, 10**6, 10**7)
AXES = (((16, 100_000), 1, 5000), ((64, 1000), 1, 50), ((8, 20_000, 64), 1, 1000), ((4, 8, 300, 32), 2, 100))
LARGE_RESULTS = (
    (16, 10**5, 64),
    (10**4, 10**6, 1),
    (10**4, 10**5, 16),
    (10**3, 10**5, 64),
    (30_000, 200_000, 64),
)


def share_of_allowance(calls):
    """The time of each of our functions over the allowance, 1.2 x exported + 0.02 ms."""
    seconds = best_times(calls, rounds=5, budget=0.3)
    return [seconds[name] / (1.2 * seconds["exported"] + 2e-5) for name in calls if name != "exported"]


def on_rows(count, size, width):
    work = Work(uniform(count, size), size, width)
    calls = {name: make(work) for name, make in {**OURS, "exported": exported}.items()}
    if not all(work.is_right(call()) for call in calls.values()):
        raise SystemExit(f"wrong result for {count} rows of {width}")
    return share_of_allowance(calls)


def on_an_axis(shape, axis, size):
    """`index_add` of updates of `shape` into `size` along `axis`."""
    column = [-1 if position == axis else 1 for position in range(len(shape))]

    @sf.script()
    def expanded(input, index, source):
        indices = op.Expand(op.Reshape(index, column), op.Shape(source))
        return op.ScatterElements(input, indices, source, axis=axis, reduction="add")

    data = np.zeros([size if position == axis else n for position, n in enumerate(shape)], np.float32)
    feeds = {"input": data, "index": uniform(shape[axis], size), "source": np.ones(shape, np.float32)}
    data_type, rows_type = (
        FLOAT[tuple(name if i == axis else f"D{i}" for i in range(len(shape)))] for name in "NE"
    )
    calls = {
        name: functools.partial(loaded(sf.to_model(function, data_type, INT64["E"], rows_type)), feeds)
        for name, function in {"ours": sf.index_add.function(dim=axis), "exported": expanded}.items()
    }
    np.testing.assert_array_equal(calls["ours"](), calls["exported"]())
    return share_of_allowance(calls)[0]


def grid(members=20):
    print(
        f"Add: the slower of our two functions over the allowance, 1.2 x exported + 0.02 ms; {members} rows a segment\n"
    )
    table = []
    for elements in ELEMENTS:
        counts = [max(elements // width, 1) for width in WIDTHS]
        shares = [
            max(on_rows(n, max(n // members, 1), width)) for n, width in zip(counts, WIDTHS, strict=True)
        ]
        table.append([f"{elements:,}", *(f"{share:.2f}" for share in shares)])
    print_table(["Elements", *(f"Width {width}" for width in WIDTHS)], table)
    print("The same share where the result is larger than the updates\n")
    print_table(
        ["Rows", "Into", *OURS],
        [
            [f"{count:,} x {width}", f"{size:,}", *(f"{share:.2f}" for share in on_rows(count, size, width))]
            for count, size, width in LARGE_RESULTS
        ],
    )
    print("The same share for index_add along other axes\n")
    print_table(["Updates", "Axis", "Into", "Share"], [[*case, f"{on_an_axis(*case):.2f}"] for case in AXES])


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
