"""The time of a function's export, at symbolic sizes, over the time of the function itself in NumPy."""

import functools
import statistics

import numpy as np

import scatterfuncs as sf
from benchmarks.timing import best_times, loaded, session_options
from tests.scripting.generated import flattened
from tests.support import symbolic

LEAST_SECONDS = 2e-5  # NumPy takes less only for a view or a question about shapes, which a model must copy


def ratios(function, arguments, runs):
    """NumPy's seconds, and each run's ratio in a plain session and with the kernels. None if NumPy does no work."""
    arrays = [np.asarray(argument) for argument in arguments]
    before = [array.copy() for array in arrays]
    expected = flattened(function(*arguments))
    writes = [not np.array_equal(old, new, equal_nan=True) for old, new in zip(before, arrays, strict=True)]

    def in_numpy():
        # A model leaves its inputs as they were, so NumPy too works on a copy of one that it writes.
        triples = zip(writes, before, arguments, strict=True)
        return function(*(old.copy() if written else given for written, old, given in triples))

    if best_times({"": in_numpy}, rounds=1, budget=0, pause=0, turn=0.001)[""] < LEAST_SECONDS:
        return None
    types = [t if isinstance(x, np.ndarray) else x for t, x in zip(symbolic(*before), arguments, strict=True)]
    model = sf.to_model(sf.script()(function), *types)
    feeds = {value.name: array for value, array in zip(model.graph.input, before, strict=True)}
    calls = {"NumPy": in_numpy}
    with_kernels = functools.partial(sf.kernels.session(model, session_options()).run, None)
    for name, run in (("plain", loaded(model)), ("kernels", with_kernels)):
        if [result.shape for result in run(feeds)][: len(expected)] != [array.shape for array in expected]:
            raise SystemExit(f"{name} gave a result of another shape than NumPy")
        run(feeds)  # the second run lays out the memory that later ones reuse
        calls[name] = lambda run=run: run(feeds)
    times = [best_times(calls, rounds=1, budget=0, pause=0.002, turn=0.012) for _ in range(runs)]
    found = [[seconds[name] / seconds["NumPy"] for seconds in times] for name in ("plain", "kernels")]
    return min(seconds["NumPy"] for seconds in times), *found


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def report(rows):
    """Print each row of `ratios` as it comes, then the geometric means of the runs."""
    print("| Work | NumPy, ms | Plain | Kernels |\n|---|---|---|---|")
    found = []
    for label, (seconds, plain, kernels) in rows:
        print(f"| {label} | {seconds * 1e3:.2f} | {spread(plain)} | {spread(kernels)} |", flush=True)
        found.append((plain, kernels))
    means = np.exp(np.log(found).mean(0))
    print(f"| Geometric mean of {len(found)} | | {spread(means[0])} | {spread(means[1])} |")
    print("| Rows over 10 | |", " | ".join(map(str, (np.median(found, 2) > 10).sum(0))), "|")
