"""Print how much of the NumPy table and of the programs each back end gets right.

python -m benchmarks export numpy_back_ends [BACK_END:TARGET ...] [--types "f4 i4"]

OpenVINO and WebGPU need their extras. For another release of onnxruntime, run this where that one is installed.
"""

import argparse
import collections
import sys

from tests.back_ends.numpy_trials import GROUPS, PROGRAMS, SIZES, program_outcome, table_outcomes
from tests.back_ends.trials import BackEnd

PAIRS = "onnxruntime:onnxruntime unoptimised:onnxruntime openvino:plain openvino:portable webgpu:native webgpu:plain"


def outcomes(back_end, target, types):
    """Each trial's column, name and outcome. A group runs in those of `types` that it has, or else in its first."""
    for group, (codes, _) in GROUPS.items():
        for code in [code for code in codes.split() if not types or code in types] or codes.split()[:1]:
            for sizes in (["fixed"], ["symbolic", "empty"]):
                for (case, size), outcome in table_outcomes(back_end, target, group, code, sizes).items():
                    yield size, f"{case} in {code}", outcome
    for program in PROGRAMS:
        for size in ("fixed", "symbolic"):
            yield "programs", f"{program.__name__}, {size}", program_outcome(back_end, target, program, size)


def cell(counts):
    others = [f"{count} {word}" for word, count in sorted(counts.items()) if word != "right"]
    return ", ".join([f"{counts['right']:,} of {counts.total():,}", *others])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", metavar="BACK_END:TARGET", nargs="*", default=PAIRS.split())
    parser.add_argument("--types", type=str.split, help="NumPy's codes; by default, all that each group has")
    given = parser.parse_args()
    print("| Back end | Target | Fixed sizes | Symbolic | Empty | Programs |\n" + "|---" * 6 + "|")
    for name, target in (pair.split(":") for pair in given.pairs):
        counts = {column: collections.Counter() for column in (*SIZES, "programs")}
        with BackEnd(name) as back_end:
            for column, trial, (word, detail) in outcomes(back_end, target, given.types):
                counts[column][word] += 1
                if word != "right":
                    print(f"{name}, {target}, {column}: {trial}: {word}: {detail[:4000]}", file=sys.stderr)
        print(f"| {name} | `{target}` | {' | '.join(map(cell, counts.values()))} |", flush=True)


if __name__ == "__main__":
    main()
