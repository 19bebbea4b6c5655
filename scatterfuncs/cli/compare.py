"""`compare`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import click

from scatterfuncs.cli.arguments import load_script, script_path
from scatterfuncs.cli.command import COULD_NOT_RUN, FINDING, FINE, Outcome, progress, reported
from scatterfuncs.cli.models import FILE, check_destination

inputs_option = click.option(
    "--inputs", type=FILE, help="An .npz archive of arrays, by input name, to compare the models on."
)


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--require",
    type=click.Choice(["identical", "equivalent", "agrees"]),
    default="agrees",
    help="The weakest verdict that passes.",
)
@inputs_option
@click.option("--counterexample", type=FILE, help="Save inputs that tell the two apart, as an .npz archive.")
@reported
def compare(a: str, b: str, require: str, inputs: Path | None, counterexample: Path | None) -> Outcome:
    """Say whether two models compute the same, and where they part.

    A and B are model files, or script functions as FILE.py:FUNCTION. Exits with 1 if the verdict is
    "different" or weaker than required, and with 2 if it is "unknown".
    """
    if counterexample:
        sources = [script_path(side) or Path(side) for side in (a, b)] + ([inputs] if inputs else [])
        check_destination(counterexample, filter(Path.exists, sources))
    with progress("Comparing"):
        from scatterfuncs import equivalence

        report = equivalence.compare(_side(a), _side(b), inputs=read_inputs(inputs))
    if counterexample and report.counterexample is not None:
        with tempfile.TemporaryDirectory(dir=counterexample.parent, prefix=".scatterfuncs-") as folder:
            report.counterexample.save(Path(folder, "staged"))
            Path(folder, "staged").replace(counterexample)
    code = FINE if report.meets(require) else COULD_NOT_RUN if report.verdict == "unknown" else FINDING
    return Outcome(str(report).splitlines(), report.to_dict(), code)


def read_inputs(path: Path | None) -> dict[str, Any] | None:
    from scatterfuncs.equivalence import Counterexample

    return None if path is None else Counterexample.load(path)


def _side(text: str) -> Any:
    path = script_path(text)
    return text if path is None else load_script(path, text.rpartition(":")[2])
