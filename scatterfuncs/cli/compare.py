"""`compare`."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scatterfuncs.cli.arguments import load_script, script_path
from scatterfuncs.cli.command import COULD_NOT_RUN, FINDING, FINE, Outcome, progress, reported
from scatterfuncs.cli.models import FILE, check_destination

if TYPE_CHECKING:
    from scatterfuncs.equivalence import Report

_OPTIONS: dict[str, dict[str, Any]] = {
    "inputs": {
        "type": FILE,
        "help": "An .npz archive of arrays by input name, in place of generated inputs.",
    },
    "size": {"multiple": True, "metavar": "NAME=N", "help": "The size to try for a symbolic dimension."},
    "rtol": {"type": float, "help": "Relative tolerance. By default it follows the element type."},
    "atol": {"type": float, "help": "Absolute tolerance. By default it follows the element type."},
    "seed": {"type": int, "default": 0, "help": "Decides the generated inputs."},
    "trials": {"type": int, "help": "About how many sets of inputs to generate."},
}


def comparison_options(run: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a comparison. The command gets them together, as `comparison`."""

    @functools.wraps(run)
    def callback(**arguments: Any) -> None:
        run(comparison={name: arguments.pop(name) for name in _OPTIONS}, **arguments)

    for name, settings in reversed(_OPTIONS.items()):
        click.option(f"--{name}", **settings)(callback)
    return callback


def run_comparison(a: Any, b: Any, comparison: dict[str, Any]) -> Report:
    options = dict(comparison)
    sizes: dict[str, list[int]] = {}
    for text in options.pop("size"):
        name, _, size = text.rpartition("=")
        if not name or not size.strip().isdecimal():
            raise ValueError(f"--size must be a dimension's name and a size, as in N=100; got {text!r}")
        sizes.setdefault(name.strip(), []).append(int(size))
    with progress("Comparing") as update:
        from scatterfuncs import equivalence

        return equivalence.compare(a, b, sizes=sizes, progress=update, **options)


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--require",
    type=click.Choice(["identical", "equivalent", "agrees"]),
    default="agrees",
    help="The weakest verdict that passes.",
)
@click.option("--counterexample", type=FILE, help="Save inputs that tell the two apart, as an .npz archive.")
@comparison_options
@reported
def compare(a: str, b: str, require: str, counterexample: Path | None, comparison: dict[str, Any]) -> Outcome:
    """Say whether two models compute the same, and where they part.

    A and B are model files, or script functions as FILE.py:FUNCTION. Exits with 1 if the verdict is
    "different" or weaker than required, and with 2 if it is "unknown".
    """
    if counterexample:
        sources = [script_path(side) or Path(side) for side in (a, b)]
        sources += filter(None, [comparison["inputs"]])
        check_destination(counterexample, filter(Path.exists, sources))
    report = run_comparison(_side(a), _side(b), comparison)
    if counterexample and report.counterexample is not None:
        with tempfile.TemporaryDirectory(dir=counterexample.parent, prefix=".scatterfuncs-") as folder:
            report.counterexample.save(Path(folder, "staged"))
            Path(folder, "staged").replace(counterexample)
    code = FINE if report.meets(require) else COULD_NOT_RUN if report.verdict == "unknown" else FINDING
    return Outcome(str(report).splitlines(), report.to_dict(), code)


def _side(text: str) -> Any:
    path = script_path(text)
    return text if path is None else load_script(path, text.rpartition(":")[2])
