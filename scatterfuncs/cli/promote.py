"""`promote`."""

from __future__ import annotations

from typing import Any

import click

from scatterfuncs.cli.command import FINDING, FINE, Outcome, counted, progress, reported
from scatterfuncs.cli.models import edits_a_model, read_for_editing


@click.command()
@edits_a_model
@click.option("--fold", is_flag=True, help="The inverse: remove each CastLike whose type is known.")
@reported
def promote(fold: bool, **files: Any) -> Outcome:
    """Give each literal the element type of the tensor that it meets.

    Exits with 1, after writing the result, if a type could not be found. If the model loads in onnxruntime
    and the result does not, nothing is written, and it also exits with 1.
    """
    from scatterfuncs.passes import FoldCastLikePass, InsertCastLikePass

    model, destination = read_for_editing(**files)
    data: dict[str, Any]
    if fold:
        with progress("Folding"):
            folding = FoldCastLikePass().call(model)
        lines, unresolved = [], folding.unresolved
        summary, data = f"{counted(folding.folded, 'CastLike node')} removed", {"folded": folding.folded}
    else:
        with progress("Promoting"):
            insertion = InsertCastLikePass().call(model)
        lines, unresolved = list(map(str, insertion.casts)), insertion.unresolved
        casts = [
            {"value": c.value, "loses_digits": c.loses_digits, "message": str(c)} for c in insertion.casts
        ]
        summary, data = f"{counted(len(casts), 'cast')} inserted", {"casts": casts}
    written, faults = destination.write(model, may_stay_broken=True)
    return Outcome(
        [*lines, *unresolved, *faults, *([f"wrote {destination.path}: {summary}"] if written else [])],
        {
            "output": str(destination.path) if written else None,
            **data,
            "unresolved": list(unresolved),
            "check": faults,
        },
        FINDING if unresolved or not written else FINE,
    )
