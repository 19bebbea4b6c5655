"""Check every variant family at every opset and target, inlined or not. The tests run a sample of this.

Run from the repository's root: python -m benchmarks export matrix [--sample N]
"""

import argparse
import sys

from tests.export.matrix import combinations, sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="check only this many combinations")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    arguments = parser.parse_args()
    chosen = sample(arguments.sample, arguments.seed) if arguments.sample else combinations()
    failures = 0
    for combination in chosen:
        try:
            combination.check()
        except Exception as error:
            failures += 1
            print(f"{combination}: {type(error).__name__}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} combinations passed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
