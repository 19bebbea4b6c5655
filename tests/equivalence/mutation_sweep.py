"""Compare models with disguised copies and with mutants, and count the verdicts."""

import collections
import contextlib
import warnings

import numpy as np
from onnx.backend.test.case.node import collect_testcases

from scatterfuncs.equivalence import compare
from scatterfuncs.equivalence.run.runner import Runner
from tests.equivalence.mutations import KINDS, disguised, mutant


def node_tests(cases=None):
    if cases is None:
        with warnings.catch_warnings(action="ignore"):
            cases = collect_testcases(None)
    for case in cases:
        values = [np.asarray(v) if isinstance(v, np.generic) else v for v in case.data_sets[0][0]]
        yield case.name, case.model, values


def run(model, values):
    """The outputs, or None. In the worker process, since a mutant may crash or never end."""
    feeds = dict(zip((value.name for value in model.graph.input), values, strict=False))
    if not all(isinstance(value, np.ndarray | list) for value in values):
        return None
    with contextlib.closing(Runner(model.SerializeToString(), "")) as runner:
        return runner.run(feeds, seconds=1, memory=2**30, seed=1).outputs


def same(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    a, b = np.asarray(a), np.asarray(b)
    return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=a.dtype.kind == "f")


def sweep(cases, *, rounds=1, share=1.0, seed=0, log=lambda line: None):
    """Counts by (what was compared, verdict). Mutants are made of a `share` of the cases."""
    counts = collections.Counter()
    for number, (name, model, values) in enumerate(cases):
        rng = np.random.default_rng([seed, number])
        verdict = compare(model, disguised(model, rng)).verdict
        counts["renamed and shuffled", verdict] += 1
        if verdict != "identical":
            log(f"{name}: the copy is {verdict}")
        if rng.random() >= share or (expected := run(model, values)) is None:
            continue
        counts["models", "mutated"] += 1
        for kind in [*KINDS] * rounds:
            changed, words = mutant(model, kind, rng) or (None, "")
            if changed is None or (actual := run(changed, values)) is None or same(expected, actual):
                continue
            report = compare(model, changed)
            replays = report.counterexample is not None and (
                compare(model, changed, inputs=report.counterexample).verdict == "different"
            )
            verdict = report.verdict + (
                ", no counterexample" if report.verdict == "different" and not replays else ""
            )
            counts[f"{kind} mutants", verdict] += 1
            if verdict != "different":
                log(f"{name}, {words}: {verdict}: {report.reason[:200]}")
    return counts
