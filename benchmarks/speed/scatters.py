"""Measure the scatter functions beside their peers, check every result, and print Markdown tables.

python -m benchmarks speed scatters [--cora cora.cites] [--chart docs/speed.svg] [PART ...]
"""

import argparse
from pathlib import Path

from benchmarks.speed import network, rows, scaling

PARTS = {
    "rows": lambda: rows.run(arguments.cora, arguments.chart),
    "network": network.run,
    "geometric": lambda: network.geometric(arguments.cora),
    "grid": scaling.grid,
    "growth": scaling.growth,
    "overheads": scaling.overheads,
}

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("parts", metavar="PART", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
parser.add_argument("--cora", type=Path, help="the Cora citation graph, for one more workload")
parser.add_argument(
    "--chart",
    type=Path,
    default=Path(__file__).parents[2] / "docs/speed.svg",
    help="where to draw the chart",
)

if __name__ == "__main__":
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"PART must be one of {', '.join(PARTS)}; got {unknown[0]}")
    for part in arguments.parts or PARTS:
        PARTS[part]()
