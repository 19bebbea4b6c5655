"""Time `xla_scatter` on whole-row windows against `scatter_nd` on the same work.

python -m benchmarks speed xla_rows
"""

import functools

import numpy as np
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from benchmarks.timing import best_times, loaded, print_table

WORKLOADS = [
    # The indexed sizes, the number of updates, the width of a row, and the options.
    ((10_000,), 200_000, 64, {"reduction": "add"}),
    ((10_000,), 200_000, 64, {"reduction": "max"}),
    ((10_000,), 200_000, 64, {"reduction": "none"}),
    ((10_000,), 200_000, 64, {"reduction": "add", "sorted_indices": True}),
    ((200_000,), 100_000, 64, {"reduction": "add", "unique_indices": True}),
    ((10_000,), 100_000, 256, {"reduction": "add"}),
    ((10_000,), 200_000, 8, {"reduction": "add"}),
    ((10_000,), 200_000, 1, {"reduction": "add"}),
    ((2_708,), 13_264, 64, {"reduction": "add"}),
    ((100, 100), 200_000, 64, {"reduction": "add"}),
]


def measure(sizes, count, width, options):
    rng, depth = np.random.default_rng(0), len(sizes)
    rows = rng.choice(np.prod(sizes), count, replace=not options.get("unique_indices"))
    indices = np.stack(np.unravel_index(np.sort(rows) if options.get("sorted_indices") else rows, sizes), -1)
    arrays = rng.random((*sizes, width), np.float32), indices, rng.random((count, width), np.float32)
    types = FLOAT[(*"NM"[:depth], width)], INT64["E", depth], FLOAT["E", width]
    dims = sf.ScatterDims((1,), range(depth), range(depth), 1)
    calls = {}
    for name, function in {
        "nd": sf.scatter_nd.function(**options),
        "xla": sf.xla_scatter.function(dims=dims, **options),
    }.items():
        model = sf.to_model(function, *types)
        feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
        calls[name] = functools.partial(loaded(model), feeds)
    np.testing.assert_allclose(calls["xla"]()[0], calls["nd"]()[0], rtol=1e-5)
    best = best_times(calls)
    return [
        f"{' x '.join(f'{size:,}' for size in sizes)}, {count:,}, {width}",
        ", ".join(name if value is True else value for name, value in options.items()),
        f"{best['nd'] * 1e3:.2f}",
        f"{best['xla'] * 1e3:.2f}",
        f"{best['xla'] / best['nd']:.2f}",
    ]


if __name__ == "__main__":
    header = ["N, E, F", "Options", "scatter_nd, ms", "xla_scatter, ms", "Ratio"]
    print_table(header, [measure(*workload) for workload in WORKLOADS])
