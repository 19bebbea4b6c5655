"""`retype`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from scatterfuncs.cli.command import FINDING, FINE, Outcome, progress, reported
from scatterfuncs.cli.models import FILE, check_destination, edits_a_model, read_for_editing


@click.command()
@edits_a_model
@click.option(
    "--to",
    type=click.Choice(["float16", "bfloat16", "float32", "float64"]),
    required=True,
    help="The float type to convert to.",
)
@click.option("--keep-io-types", is_flag=True, help="Leave the types of the inputs and outputs as they are.")
@click.option(
    "--keep", multiple=True, metavar="NAME", help="A node or an operator type that stays in float32."
)
@click.option(
    "--inputs", type=FILE, multiple=True, help="An .npz archive of sample inputs to run the model on."
)
@reported
def retype(
    to: str, keep_io_types: bool, keep: tuple[str, ...], inputs: tuple[Path, ...], **files: Any
) -> Outcome:
    """Convert a model to another float type, and report what was kept and what lost digits.

    If the result fails ONNX's checker or does not load in onnxruntime, nothing is written, and it exits with 1.
    """
    from scatterfuncs.retyping.api import float_type, retype_model

    model, destination = read_for_editing(**files)
    check_destination(destination.path, filter(Path.exists, inputs))
    with progress("Converting"):
        result = retype_model(
            model, float_type(to), keep_io_types=keep_io_types, keep=keep, inputs=inputs or None
        )
    written, faults = destination.write(model)
    summary = [f"wrote {destination.path}: {to}"] if written else []
    return Outcome(
        [*result.lines(), *faults, *summary],
        {"output": str(destination.path) if written else None, **result.to_dict(), "check": faults},
        FINE if written else FINDING,
    )
