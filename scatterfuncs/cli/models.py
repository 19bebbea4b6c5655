"""Reading a command's model, and choosing where its result may be written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scatterfuncs.cli.command import progress

if TYPE_CHECKING:
    import onnx_ir as ir

# click's own checks of a path would answer with a usage text, and without JSON.
FILE = click.Path(path_type=Path, readable=False)


def edits_a_model(callback: Callable[..., Any]) -> Callable[..., Any]:
    """The arguments of a command that reads MODEL and writes a changed one."""
    for parameter in (
        click.option("--in-place", is_flag=True, help="Overwrite MODEL."),
        click.option("-o", "--output", "output_option", type=FILE, help="The same as OUTPUT."),
        click.argument("output", type=FILE, required=False),
        click.argument("path", metavar="MODEL", type=FILE),
    ):
        callback = parameter(callback)
    return callback


def read(path: Path) -> ir.Model:
    with progress(f"Reading {path}"):
        from scatterfuncs.export.files import load_model

        return load_model(path)


def read_for_editing(
    path: Path, output: Path | None, output_option: Path | None, in_place: bool
) -> tuple[ir.Model, Path]:
    """The model, and the file that the result goes to."""
    from scatterfuncs.export.files import external_tensors

    model = read(path)
    destinations = [choice for choice in (output, output_option, path if in_place else None) if choice]
    if len(set(destinations)) != 1:
        raise ValueError(f"give either one output file or --in-place; got {len(destinations) or 'neither'}")
    (destination,) = set(destinations)
    if not in_place and destination.exists() and destination.samefile(path):
        raise ValueError(f"{destination} is the input; use --in-place to overwrite it")
    check_destination(destination, {Path(tensor.path) for tensor in external_tensors(model)})
    return model, destination


def check_destination(destination: Path, inputs: Iterable[Path]) -> None:
    """Refuse before the work what would be refused, or regretted, after it."""
    if not destination.parent.is_dir():
        raise ValueError(f"{destination}: cannot be written: there is no folder {destination.parent}")
    if destination.exists() and any(destination.samefile(source) for source in inputs):
        raise ValueError(f"{destination} is one of the input's files; choose another output")


def write(model: ir.Model, path: Path) -> None:
    from scatterfuncs.export.files import save_model

    with progress(f"Writing {path}"):
        save_model(model, path)
