"""`export`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scatterfuncs.cli.arguments import load_script, option_option, parse_type, parse_variant, script_path
from scatterfuncs.cli.command import Outcome, counted, progress, reported, target_option
from scatterfuncs.cli.models import FILE, check_destination, write

if TYPE_CHECKING:
    from scatterfuncs.graph.linking import AnyFunction


@click.command()
@click.argument("names", metavar="FUNCTION...", nargs=-1, required=True)
@click.option("-o", "--output", type=FILE, required=True, help="The file to write.")
@option_option
@click.option(
    "-i",
    "--input",
    "inputs",
    multiple=True,
    metavar="TYPE",
    help="The type of each input in turn, such as 'float32[N,64]'. By default, a script's annotations.",
)
@click.option(
    "--functions", "as_functions", is_flag=True, help="Write a file of ONNX functions, not a model."
)
@click.option(
    "--opset",
    type=int,
    help="From 13 up; by default 18, or a called model's if that is higher.",
)
@target_option
@click.option("--inline", is_flag=True, help="Inline every function.")
@reported
def export(
    names: Sequence[str],
    output: Path,
    options: Sequence[str],
    inputs: Sequence[str],
    as_functions: bool,
    opset: int | None,
    target: str,
    inline: bool,
) -> Outcome:
    """Write a runnable model, or a file of ONNX functions.

    FUNCTION is a variant, with or without options, or a script function in a Python file, which is run.

    \b
      scatterfuncs export model.py:forward -o forward.onnx
      scatterfuncs export scatter_nd -O reduction=add -o add.onnx \\
          -i 'float32[N,64]' -i 'int64[E,1]' -i 'float32[E,64]'
      scatterfuncs export --functions 'scatter_nd(reduction=max)' tensor_scatter -o library.onnx
    """
    if as_functions and (inputs or inline):
        raise ValueError("--input and --inline are for a runnable model; got them with --functions")
    if not as_functions and len(names) > 1:
        raise ValueError(f"a runnable model is made of one function; got {len(names)} without --functions")
    scripts = [path for path in map(script_path, names) if path]
    if options and len(scripts) == len(names):
        raise ValueError("--option is for variants; got it with script functions only")
    check_destination(output, filter(Path.exists, scripts))
    with progress("Exporting"):
        from scatterfuncs.export import models
        from scatterfuncs.export.library import function_library

        functions = [_function(name, options) for name in names]
        if as_functions:
            model = function_library(functions, opset=18 if opset is None else opset, target=target)
        else:
            if not inputs and (untyped := _untyped(functions[0])):
                raise ValueError(
                    f"give the type of each of {', '.join(untyped)} with "
                    "--input, as in --input 'float32[N,64]', or write generic functions with --functions"
                )
            types = map(parse_type, inputs)
            model = models.export(functions[0], *types, opset=opset, target=target, inline=inline)
    write(model, output)
    opset = model.opset_imports.get("", opset)
    held = [function.name for function in model.functions.values()]
    return Outcome(
        [f"wrote {output}: opset {opset}, target {target}, {counted(len(held), 'function')}"],
        {"output": str(output), "opset": opset, "target": target, "functions": held},
    )


def _untyped(function: AnyFunction) -> list[str]:
    """The names of all inputs, if one of them has no annotation."""
    from scatterfuncs.numpy.script import Script

    if isinstance(function, Script):
        return [] if function.parameters.are_annotated else function.parameters.inputs
    inputs = function.function_ir.inputs
    return [] if all(value.type for value in inputs) else [str(value.name) for value in inputs]


def _function(text: str, options: Sequence[str]) -> AnyFunction:
    if path := script_path(text):
        return load_script(path, text.rpartition(":")[2])  # type: ignore[no-any-return]
    variant, chosen = parse_variant(text, options)
    return variant.function(**chosen)
