"""`promote`."""

from __future__ import annotations

from typing import Any

import click

from scatterfuncs.cli.command import FINDING, FINE, Outcome, counted, progress, reported
from scatterfuncs.cli.models import edits_a_model, read_for_editing, write


@click.command()
@edits_a_model
@click.option("--fold", is_flag=True, help="The inverse: remove each CastLike whose type is known.")
@reported
def promote(fold: bool, **files: Any) -> Outcome:
    """Give each literal the element type of the tensor that it meets.

    Exits with 1, after writing the result, if a type could not be found.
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
    write(model, destination)
    return Outcome(
        [*lines, *unresolved, f"wrote {destination}: {summary}"],
        {"output": str(destination), **data, "unresolved": list(unresolved)},
        FINDING if unresolved else FINE,
    )
