"""`list` and `show`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from scatterfuncs.cli.arguments import option_option, parse_variant, variants
from scatterfuncs.cli.command import Outcome, reported, target_option

if TYPE_CHECKING:
    from scatterfuncs.scripting import Variant


@click.command("list")
@reported
def list_variants() -> Outcome:
    """List the variants and their options."""
    entries = [_entry(variant) for variant in variants().values()]
    lines = [line for entry in entries for line in (entry["signature"], f"    {entry['summary']}")]
    return Outcome(lines, {"variants": entries})


@click.command()
@click.argument("name")
@option_option
@target_option
@click.option("--all", "with_callees", is_flag=True, help="Also print the functions that it calls.")
@reported
def show(name: str, options: Sequence[str], target: str, with_callees: bool) -> Outcome:
    """Show a variant's options, and its function as ONNX text."""
    import onnx
    import onnx_ir as ir

    from scatterfuncs.export.library import function_library

    variant, chosen = parse_variant(name, options)
    entry: dict[str, Any] = _entry(variant) | {"doc": inspect.getdoc(variant) or "", "onnx": None}
    missing = [o["name"] for o in entry["options"] if o["required"] and o["name"] not in chosen]
    if missing:
        text = f"To see its ONNX function, add {' '.join(f'-O {option}=...' for option in missing)}"
    else:
        functions = list(function_library([variant.function(**chosen)], target=target).functions.values())
        shown = reversed(functions) if with_callees else functions[-1:]
        text = entry["onnx"] = "\n\n".join(onnx.printer.to_text(ir.to_proto(f)) for f in shown)
    return Outcome([entry["signature"], "", *entry["doc"].splitlines(), "", *text.splitlines()], entry)


def _entry(variant: Variant) -> dict[str, Any]:
    signature = inspect.signature(variant)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return {
        "name": variant.name,
        "signature": f"{variant.name}{inspect.Signature(parameters)}",
        "summary": " ".join((inspect.getdoc(variant) or "").partition("\n\n")[0].split()),
        "tensors": [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY],
        "options": [
            {
                "name": p.name,
                "required": p.default is p.empty,
                "default": None if p.default is p.empty else p.default,
            }
            for p in parameters
            if p.kind is p.KEYWORD_ONLY
        ],
    }
