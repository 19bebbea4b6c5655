"""Processor time of `compare` against the size of the graphs.

python -m benchmarks compare scaling

The time of the process that runs the models is included.
"""

import argparse
import os

from scatterfuncs.equivalence import compare
from scatterfuncs.runtime.process import stop_workers
from tests.equivalence.large_graphs import branches, chain, pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[10_000, 100_000])
    sizes = parser.parse_args().sizes
    for make in (chain, branches):
        for size in sizes:
            model = make(size)
            for verdict, other in pairs(make, size).items():
                start = sum(os.times()[:4])
                report = compare(model, other)
                stop_workers()  # a child's time is counted once it has ended
                seconds = sum(os.times()[:4]) - start
                assert report.verdict == verdict, report
                print(f"{make.__name__:10}{size:9,} nodes  {verdict:12}{seconds:7.2f} s", flush=True)


if __name__ == "__main__":
    main()
