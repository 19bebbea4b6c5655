"""`profile`."""

from __future__ import annotations

from pathlib import Path

import click

from scatterfuncs.cli.command import Outcome, progress, reported
from scatterfuncs.cli.models import FILE


@click.command()
@click.argument("path", metavar="MODEL", type=FILE)
@click.option("--inputs", type=FILE, required=True, help="An .npz archive of arrays by input name.")
@click.option(
    "--runs", type=click.IntRange(1), default=5, help="How many runs to average, after one to warm up."
)
@click.option("--top", type=click.IntRange(1), default=20, help="How many rows to print.")
@reported
def profile(path: Path, inputs: Path, runs: int, top: int) -> Outcome:
    """Print where a run spends its time, slowest first, from onnxruntime's own profile.

    A script's export is listed by source line, and any other model by node.
    """
    with progress("Profiling"):
        from scatterfuncs.equivalence import Counterexample
        from scatterfuncs.equivalence.model.formatting import printable
        from scatterfuncs.runtime.profiling import times_by_place

        rows = times_by_place(path, dict(Counterexample.load(inputs)), runs)
    total = sum(row["milliseconds"] for row in rows)
    lines = [
        f"{row['milliseconds']:10.3f} {row['milliseconds'] / (total or 1):6.1%}  {printable(row['place'])}  "
        + ", ".join(row["operators"][:3])
        for row in rows[:top]
    ]
    heading = f"{'ms':>10} {'share':>6}  line or node, and its slowest operators"
    return Outcome([heading, *lines, f"{total:10.3f} in all"], {"milliseconds": total, "rows": rows})
