"""Reading a command's model, choosing where its result may be written, and checking it."""

from __future__ import annotations

import dataclasses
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
        click.option(
            "--check/--no-check",
            default=True,
            help="Write the result only if it passes ONNX's checker and loads in onnxruntime.",
        ),
        click.option("--in-place", is_flag=True, help="Overwrite MODEL, or the file that it links to."),
        click.option("-o", "--output", "output_option", type=FILE, help="The same as OUTPUT."),
        click.argument("output", type=FILE, required=False),
        click.argument("path", metavar="MODEL", type=FILE),
    ):
        callback = parameter(callback)
    return callback


def read(path: Path, *, read_only: bool = False) -> ir.Model:
    from scatterfuncs.graph.files import load_model

    with progress(f"Reading {path}"):
        return load_model(path, read_only=read_only)


class _InvalidResultError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Destination:
    """Where the edited form of the model in `source` goes."""

    path: Path
    source: Path
    check: bool

    def write(self, model: ir.Model, *, may_stay_broken: bool = False) -> tuple[bool, list[str]]:
        """Write the model unless it is broken. Returns whether it was written, and lines that say what is wrong.

        Two faults are only reported: a complaint of the checker that the source gets too, and the source's custom
        operators. With `may_stay_broken`, so is any fault if the source does not load either.
        """
        from scatterfuncs.graph.files import as_binary, save_model
        from scatterfuncs.runtime.validation import Validation, validate

        lines: list[str] = []

        def validated(path: Path) -> Validation:
            with as_binary(path) as binary:
                return validate(binary)

        def check(finished: Path) -> None:
            update("checking it, and loading it in onnxruntime")
            after = validated(finished)
            lines.extend(f"the result {fault}" for fault in after.faults())
            if not lines:
                return
            before = validated(self.source)
            loads = not after.runtime or (after.needs_custom_operators and before.needs_custom_operators)
            if not (
                (loads and after.checker in ("", before.checker)) or (may_stay_broken and before.runtime)
            ):
                raise _InvalidResultError

        try:
            with progress(f"Writing {self.path}") as update:
                save_model(model, self.path, check=check if self.check else None)
        except _InvalidResultError:
            return False, [*lines, "nothing was written; --no-check writes the result regardless"]
        return True, [f"like the input, {line}" for line in lines]


def read_for_editing(
    path: Path, output: Path | None, output_option: Path | None, in_place: bool, check: bool
) -> tuple[ir.Model, Destination]:
    """The model, and the file that the result goes to."""
    from scatterfuncs.graph.files import external_tensors

    source = path.resolve() if in_place and path.is_symlink() and path.exists() else path
    model = read(source)
    destinations = [choice for choice in (output, output_option, path if in_place else None) if choice]
    if len(set(destinations)) != 1:
        raise ValueError(f"give either one output file or --in-place; got {len(destinations) or 'neither'}")
    destination = source if in_place else destinations[0]
    if not in_place and destination.exists() and destination.samefile(path):
        raise ValueError(f"{destination} is the input; use --in-place to overwrite it")
    check_destination(destination, {Path(tensor.path) for tensor in external_tensors(model)})
    return model, Destination(destination, source, check)


def check_destination(destination: Path, inputs: Iterable[Path]) -> None:
    """Refuse before the work what would be refused, or regretted, after it."""
    from scatterfuncs.graph.files import refuse_data_file

    if not destination.parent.is_dir():
        raise ValueError(f"{destination}: cannot be written: there is no folder {destination.parent}")
    if destination.exists() and any(destination.samefile(source) for source in inputs):
        raise ValueError(f"{destination} is one of the input's files; choose another output")
    refuse_data_file(destination)


def write(model: ir.Model, path: Path) -> None:
    from scatterfuncs.graph.files import save_model

    with progress(f"Writing {path}"):
        save_model(model, path)
