"""`compare`."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Iterable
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
    "range": {
        "multiple": True,
        "metavar": "NAME=LOW,HIGH",
        "help": "The lowest and highest value to generate for an input.",
    },
    "rtol": {"type": float, "help": "Relative tolerance. By default it follows the element type."},
    "atol": {"type": float, "help": "Absolute tolerance. By default it follows the element type."},
    "min_cosine": {"type": float, "help": "The least cosine similarity of each float output."},
    "backend": {
        "multiple": True,
        "metavar": "NAME",
        "help": "Where to run: onnxruntime, onnxruntime-optimized, reference, openvino or an onnxruntime"
        " provider. Give it twice for one on each side.",
    },
    "seed": {"type": int, "default": 0, "help": "Decides the generated inputs."},
    "trials": {"type": int, "help": "About how many sets of inputs to generate."},
}


def comparison_options(run: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a comparison. The command gets them together, as `comparison`."""

    @functools.wraps(run)
    def callback(**arguments: Any) -> None:
        run(comparison={name: arguments.pop(name) for name in _OPTIONS}, **arguments)

    for name, settings in reversed(_OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", **settings)(callback)
    return callback


def run_comparison(a: Any, b: Any, comparison: dict[str, Any]) -> Report:
    options = dict(comparison)
    sizes: dict[str, list[int]] = {}
    for text in options.pop("size"):
        name, _, size = text.rpartition("=")
        if not name or not size.strip().isdecimal():
            raise ValueError(f"--size must be a dimension's name and a size, as in N=100; got {text!r}")
        sizes.setdefault(name.strip(), []).append(int(size))
    ranges = dict(map(_range, options.pop("range")))
    backends = options["backend"]
    options["backend"] = backends[0] if len(backends) == 1 else backends or None
    with progress("Comparing") as update:
        from scatterfuncs import equivalence

        return equivalence.compare(a, b, sizes=sizes, ranges=ranges, progress=update, **options)


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, bounds = text.rpartition("=")
    try:
        low, high = (int(n) if n.strip().lstrip("-").isdecimal() else float(n) for n in bounds.split(","))
    except ValueError:
        name = ""
    if not name:
        raise ValueError(f"--range must be an input's name and two numbers, as in x=-1,1; got {text!r}")
    return name.strip(), (low, high)


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@click.option(
    "--require",
    type=click.Choice(["identical", "equivalent", "agrees"]),
    default="agrees",
    help="The weakest verdict that passes.",
)
@click.option("--counterexample", type=FILE, help="Save inputs that tell the two apart, as an .npz archive.")
@click.option("--html", type=FILE, help="Save the report as a page, with a plot of the error.")
@click.option(
    "--match",
    type=click.Choice(["auto", "name", "position"]),
    default="auto",
    help="How inputs and outputs are paired. auto: by name where both sides have the same names.",
)
@comparison_options
@reported
def compare(
    a: str,
    b: str | None,
    require: str,
    counterexample: Path | None,
    html: Path | None,
    match: str,
    comparison: dict[str, Any],
) -> Outcome:
    """Say whether two models compute the same, and where they first differ.

    A and B are model files, or functions as FILE.py:FUNCTION; NumPy runs a function that is no script. Leave B out
    to compare A with itself on two back ends.
    Exits with 1 if the verdict is "different" or weaker than required, and with 2 if it is "unknown".
    """
    if b is None and (count := len(comparison["backend"])) != 2:
        raise ValueError(
            f"give two models, or one model and --backend twice; got one model and {count} back ends"
        )
    b = a if b is None else b
    sources = [script_path(side) or Path(side) for side in (a, b)]
    sources += filter(None, [comparison["inputs"]])
    for destination in filter(None, (counterexample, html)):
        check_destination(destination, filter(Path.exists, sources))
        if destination.exists():
            check_destination(destination, _data_files(side for side in (a, b) if script_path(side) is None))
    if counterexample and html and counterexample.resolve() == html.resolve():
        raise ValueError(f"--counterexample and --html must be two files; got {html} for both")
    report = run_comparison(_side(a), _side(b), comparison | {"match": match})
    if counterexample and report.counterexample is not None:
        _replace(counterexample, report.counterexample.save)
    if html:
        _replace(html, lambda path: path.write_text(report.to_html(), encoding="utf-8"))
    code = FINE if report.meets(require) else COULD_NOT_RUN if report.verdict == "unknown" else FINDING
    return Outcome(str(report).splitlines(), report.to_dict(), code)


def _data_files(models: Iterable[str]) -> set[Path]:
    from scatterfuncs.graph.files import external_tensors, load_model

    return {
        Path(tensor.path) for path in models for tensor in external_tensors(load_model(path, read_only=True))
    }


def _replace(path: Path, write: Callable[[Path], object]) -> None:
    """A failure leaves the old file whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".scatterfuncs-") as folder:
        write(Path(folder, "staged"))
        Path(folder, "staged").replace(path)


def _side(text: str) -> Any:
    path = script_path(text)
    return text if path is None else load_script(path, text.rpartition(":")[2], may_be_plain=True)
