"""Write docs/api.md from the docstrings, the NumPy table and the commands: `python docs/make_api.py`."""

from __future__ import annotations

import inspect
import operator
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import scatterfuncs as sf
from scatterfuncs.cli import main
from scatterfuncs.numpy.table import METHODS, NAMES

PAGE = Path(__file__).with_name("api.md")

SUBJECTS = {
    "Scripts and export": "script from_model implements to_model save prepare Variant Variant.function",
    "ONNX scatters": "scatter_nd scatter_elements tensor_scatter",
    "Segments": """segment_reduce segment_csr segment_softmax segment_log_softmax segment_argmax
        segment_argmin""",
    "Sorting": "argsort searchsorted unique",
    "XLA": "xla_scatter ScatterDims ScatterDims.from_jax dynamic_update_slice",
    "PyTorch": """torch.translation_table scatter_reduce index_add index_reduce index_copy index_fill index_put
        masked_scatter slice_scatter select_scatter diagonal_scatter bincount""",
    "Constants of a tensor's type": """zeros_like ones_like full_like lowest_like highest_like epsilon_like
        identity_like add_scalar mul_scalar div_scalar equal_scalar fill_where""",
    "The CastLike pass": """insert_cast_like fold_cast_like passes.InsertCastLikePass passes.InsertCastLikeResult
        passes.InsertedCast passes.FoldCastLikePass passes.FoldCastLikeResult""",
    "Existing models": "lint rewrite Finding Finding.to_dict retype",
    "Comparison": """compare assert_equivalent Report Report.meets Report.to_dict Report.to_json Report.to_html
        Counterexample Counterexample.save Counterexample.load""",
    "Native kernels": "kernels.session kernels.report kernels.Placement kernels.library_path",
    "Errors": "ScriptError LiteralError BoundsError",
}
DOCUMENTED = {name: operator.attrgetter(name)(sf) for names in SUBJECTS.values() for name in names.split()}

# By the module of scatterfuncs.numpy.entries that declares them.
NUMPY_SUBJECTS = {
    "elementwise": "Element by element",
    "elementary": "Element by element",
    "ufunc_methods": "Methods of ufuncs",
    "complex_rules": "Element by element",
    "creation": "New arrays",
    "views": "Shapes and views",
    "queries": "Shapes and views",
    "windows": "Shapes and views",
    "assembly": "Joining and padding",
    "reductions": "Reductions",
    "statistics": "Statistics",
    "fft": "Spectra and windows",
    "padding": "Joining and padding",
    "sampled": "Sampled curves",
    "products": "Products and linear algebra",
    "einsum": "Products and linear algebra",
    "linalg": "Products and linear algebra",
    "functional": "Calling your own function",
    "grouping": "Indexing, sorting and sets",
}

INTRODUCTION = """\
<!-- Written by docs/make_api.py from the docstrings. Change those, and run it again. -->

# API

Every name is under `scatterfuncs`. The [rules of all variants](functions.md) apply. The examples assume:

```py
import numpy as np
import onnx
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
```"""


def parameters(item: Any) -> list[inspect.Parameter]:
    """Without annotations, whose text depends on the installed releases."""
    found = inspect.signature(item).parameters.values()
    return [each.replace(annotation=each.empty) for each in found if each.name != "self"]


def signature(name: str, item: Any) -> str:
    text = f"sf.{name}{inspect.Signature(parameters(item))}".replace("'", '"')
    return "```text\n" + textwrap.fill(text, 100, subsequent_indent="    ") + "\n```"


def section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2])
    if title == "Example":
        return f"```pycon\n{body}```\n"
    entries = re.findall(r"^(\S.*?): (.*(?:\n .*)*)", body, re.M)
    lines = [f"- {code(names.split(', '))}: {' '.join(text.split())}\n" for names, text in entries]
    return f"{'Arguments' if title == 'Args' else title}:\n\n{''.join(lines)}"


def code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def entry(name: str) -> Iterator[str]:
    item = DOCUMENTED[name]
    yield f"### {name}"
    if not inspect.isclass(item) or item is sf.ScatterDims:  # users construct no other class with arguments
        yield signature(name, item)
    text = f"{inspect.getdoc(item)}\n"
    yield re.sub(r"^(Args|Attributes|Raises|Example):\n((?: .*\n)+)", section, text, flags=re.M).strip()


def numpy_names() -> Iterator[str]:
    yield "## NumPy in scripts"
    yield (
        "A [script](scripts.md) may call these functions of `np` on tensors, if the installed NumPy has them. An "
        "argument that is not supported is an error that lists those that are. `np.r_`, `np.c_`, `np.mgrid`, "
        "`np.ogrid` and `np.vectorize` work too."
    )
    groups: dict[str, list[str]] = {subject: [] for subject in NUMPY_SUBJECTS.values()}
    for name, module in NAMES.items():
        groups[NUMPY_SUBJECTS[module]].append(name)
    groups["Methods and attributes of arrays"] = METHODS
    rows = [f"| {subject} | {code(sorted(names))} |" for subject, names in groups.items()]
    yield "\n".join(["| Subject | Names |", "|---|---|", *rows])


def option_line(option: click.Option) -> str:
    text = " / ".join([*option.opts, *option.secondary_opts])
    if option.is_flag:
        return f"- `{text}`: {option.help}"
    value = option.metavar or "|".join(getattr(option.type, "choices", ())) or option.type.name.upper()
    default = f" The default is `{option.default}`." if isinstance(option.default, str | int | float) else ""
    return f"- `{text} {value}`: {option.help or ''}{default}{' Required.' * option.required}"


def commands() -> Iterator[str]:
    yield "## Commands"
    yield "[The command line](command-line.md) has the exit codes and the rules on files."
    for name, command in main.commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        yield f"### scatterfuncs {name}"
        yield f"```text\nscatterfuncs {name} {usage}\n```"
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            literal = paragraph.startswith("\b\n")  # click's mark for lines that it does not wrap
            yield f"```sh\n{textwrap.dedent(paragraph[2:])}\n```" if literal else paragraph
        yield "\n".join(option_line(option) for option in command.params if isinstance(option, click.Option))


def page() -> str:
    contents = [f"| {link(key)} | {', '.join(map(link, names.split()))} |" for key, names in SUBJECTS.items()]
    contents.append(f"| Lists | {link('NumPy in scripts')}, {link('Commands')} |")
    parts = [INTRODUCTION, "\n".join(["| Subject | Names |", "|---|---|", *contents])]
    for subject, names in SUBJECTS.items():
        parts += [f"## {subject}", *(part for name in names.split() for part in entry(name))]
    return "\n\n".join([*parts, *numpy_names(), *commands()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
