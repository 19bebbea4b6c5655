"""torch's own exports of five kinds of network, before and after `rewrite`.

python -m benchmarks rewrite models [--values]

Exits with 1 if a model that was already right misses the floor. `--values` checks the results and times nothing.
"""

import functools
import sys
import warnings

import numpy as np
import torch

import scatterfuncs as sf
from benchmarks.rewrite.zoo import MODELS, export
from benchmarks.timing import best_times, loaded, print_table

FACTOR, SECONDS_A_SCATTER = 1.1, 2e-5
HEADER = ["Model", "Size", "Exporter", "Findings", "Before, ms", "After, ms", "Ratio", "Floor"]


def runs(model, inputs):
    feeds = {value.name: tensor.numpy() for value, tensor in zip(model.graph.input, inputs, strict=True)}
    return functools.partial(loaded(model), feeds)


def measure(network, inputs, *, dynamo, timed):
    """The cells from "Findings" on."""
    model = export(network, inputs, dynamo=dynamo)
    findings = sf.lint(model)
    with warnings.catch_warnings(action="ignore"):
        result = sf.rewrite(model)
    calls = {"before": runs(model, inputs), "after": runs(result, inputs)}
    if all(finding.mendable for finding in findings):
        with torch.no_grad():
            expected = network(*inputs)
        expected = expected if isinstance(expected, tuple) else [expected]
        for actual, wanted in zip(calls["after"](), expected, strict=True):
            np.testing.assert_allclose(actual, wanted.numpy(), rtol=1e-4, atol=1e-4)
    rules = ", ".join(sorted({f"`{finding.rule}`" for finding in findings})) or "none"
    if result == model or not timed:
        return [rules, "", "", "", "unchanged" if result == model else "not timed"]
    before, after = best_times(calls, rounds=5).values()
    if any(finding.severity == "wrong" for finding in findings):
        floor = "was not exact"
    else:
        scatters = sum(node.op_type.startswith("Scatter") for node in model.graph.node)
        floor = "met" if after <= FACTOR * before + SECONDS_A_SCATTER * scatters else "MISSED"
    return [rules, f"{before * 1e3:.3g}", f"{after * 1e3:.3g}", f"{after / before:.2f}", floor]


def main(timed):
    torch.manual_seed(0)
    rows = []
    for name, (make, sizes) in MODELS.items():
        for size, arguments in sizes.items():
            network, inputs = make(*arguments)
            for exporter in ("dynamo", "TorchScript"):
                cells = measure(network, inputs, dynamo=exporter == "dynamo", timed=timed)
                rows.append([name, size, exporter, *cells])
    print_table(HEADER, rows)
    missed = sum(row[-1] == "MISSED" for row in rows)
    print(f"Models that miss the floor: {missed}" if timed else "Every value is right.")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(timed="--values" not in sys.argv))
