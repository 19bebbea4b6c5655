"""`lint` and `rewrite`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scatterfuncs.cli.command import FINDING, FINE, Outcome, counted, progress, reported, target_option
from scatterfuncs.cli.compare import comparison_options, run_comparison
from scatterfuncs.cli.models import FILE, edits_a_model, read, read_for_editing

if TYPE_CHECKING:
    from scatterfuncs.equivalence import Report


_ignore_option = click.option(
    "--ignore", multiple=True, metavar="NAME", help="A rule or a node to leave alone. May be repeated."
)
_unique_option = click.option(
    "--assume-unique",
    multiple=True,
    metavar="NODE",
    help="A scatter node whose indices never repeat. May be repeated.",
)


@click.command()
@click.argument("path", metavar="MODEL", type=FILE)
@target_option
@_ignore_option
@_unique_option
@reported
def lint(path: Path, target: str, ignore: tuple[str, ...], assume_unique: tuple[str, ...]) -> Outcome:
    """List the wrong, unrunnable and slow scatters in a model.

    Exits with 1 if there is a finding.
    """
    model = read(path, read_only=True)
    with progress("Examining"):
        from scatterfuncs.repair import examine

        findings = examine(model, target=target, ignore=ignore, assume_unique=assume_unique)
    mendable = sum(finding.mendable for finding in findings)
    summary = counted(len(findings), "finding") + (f"; rewrite mends {mendable}" if findings else "")
    return Outcome(
        [*map(str, findings), f"{path}: {summary}"],
        {"model": str(path), "findings": [finding.to_dict() for finding in findings]},
        FINDING if findings else FINE,
    )


@click.command()
@edits_a_model
@target_option
@_ignore_option
@_unique_option
@click.option(
    "--inline/--no-inline", default=None, help="Leave no functions. By default, only if MODEL has none."
)
@click.option("--compare/--no-compare", "compares", default=True, help="Compare before and after.")
@comparison_options
@reported
def rewrite(
    target: str,
    ignore: tuple[str, ...],
    assume_unique: tuple[str, ...],
    inline: bool | None,
    compares: bool,
    comparison: dict[str, Any],
    **files: Any,
) -> Outcome:
    """Mend all that lint finds, if that takes no guess, and report the rest.

    Exits with 1 if a finding remains. If the result computes other values, fails ONNX's checker or does not
    load in onnxruntime, nothing is written, and it also exits with 1.
    """
    model, destination = read_for_editing(**files)
    with progress("Mending"):
        from scatterfuncs.repair import repair

        result = repair(model, target=target, inline=inline, ignore=ignore, assume_unique=assume_unique)
    report = None
    if compares and result.model is not model:
        from scatterfuncs.cli.nans import with_nans_kept

        report = run_comparison(with_nans_kept(model), with_nans_kept(result.model), comparison)
    refused = report is not None and report.verdict == "different" and not _original_failed(report)
    untouched = files["in_place"] and result.model is model
    lines = [*(f"mended {finding}" for finding in result.mended), *(f"left {f}" for f in result.left)]
    faults: list[str] = []
    if refused:
        lines += [*str(report).splitlines(), "nothing was written; --no-compare writes the result regardless"]
    elif not untouched:
        written, faults = destination.write(result.model)
        refused = not written
        lines += faults
    if not refused:
        if report is not None:
            verdict = report.verdict if report else "not compared"
            lines.append(f"before (a) and after (b): {verdict}: {report.reason}")
        lines.append(
            f"{'kept' if untouched else 'wrote'} {destination.path}: "
            f"{len(result.mended)} mended, {len(result.left)} left"
        )
    data = {
        "output": None if refused else str(destination.path),
        "check": faults,
        "mended": [finding.to_dict() for finding in result.mended],
        "left": [finding.to_dict() for finding in result.left],
        "comparison": None if report is None else report.to_dict(),
    }
    return Outcome(lines, data, FINDING if refused or result.left else FINE)


def _original_failed(report: Report) -> bool:
    """That the result runs where the original did not is what mending is for."""
    return report.reason.startswith(("a fails where b runs", "a cannot be loaded where b runs"))
