"""Run insert_cast_like and fold_cast_like over the models of the onnx package's node tests.

Each model that a runtime ran before must give the same bits after.

    python -m benchmarks literals node_tests
"""

import collections
import warnings

from onnx.backend.test.case.node import collect_testcases

from tests.passes.node_tests import outcomes, variants


def main():
    warnings.simplefilter("ignore")
    counts = {"as generated": collections.Counter(), "with constant inputs": collections.Counter()}
    for case in collect_testcases(None):
        for (title, counter), variant in zip(counts.items(), variants(case), strict=True):
            for label in outcomes(*variant):
                counter[label] += 1
                if label.startswith("FAILED"):
                    print(f"{case.name}, {title}: {label}", flush=True)
    for title, counter in counts.items():
        print(title, *(f"{count:7,}  {label}" for label, count in sorted(counter.items())), sep="\n")
    return any(label.startswith("FAILED") for counter in counts.values() for label in counter)


if __name__ == "__main__":
    raise SystemExit(main())
