"""The names and metadata by which one part of the package recognises another's work in a graph."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import onnx_ir as ir

DOMAIN = "scatterfuncs"
"""The ONNX domain of the library's functions."""

OPSET = 18
"""The opset in which the library is written."""

LITERAL = "scatterfuncs.literal"
"""On a Constant node that stands for a Python number: where it was written, as `file.py:line`."""

CAPTURED = "scatterfuncs.captured"
"""On the Constant that holds a script's weight: the name of its variable."""

LINE = "scatterfuncs.line"
"""On a node while it is lowered: the user's line that it is from, which its name starts with before and after."""

WRITE = "scatterfuncs.write"
"""On a script's scatter in a Loop, until it is lowered: a `Write`, as JSON."""

CHECK_NAME = "require__"
"""In the name of a library's node that fails the run, before the words that say why."""

CALLED_MODEL = "scatterfuncs.model"
"""The domain of a script's call of an existing model until export replaces it, and in its `meta` that model."""

TEMPLATE = "scatterfuncs.template"
"""On a library function: the name of the template that it was scripted from."""

OPTIONS = "scatterfuncs.options"
"""On a library function whose options are plain values: those options, as JSON."""

BODY = "scatterfuncs.body"
"""On a library function: DEFINITION, or the target for which its body was lowered."""

DEFINITION = "definition"

CHECK = "scatterfuncs.check"
"""In the `meta` of a variant's definition: a function that validates the arguments' types and shapes."""

IGNORED = "scatterfuncs.ignored"
"""In the `meta` of a node that the user wants kept, even if onnxruntime has no kernel for it."""

UNSAFE = "scatterfuncs.unsafe"
"""In the `meta` of a library scatter that `lint` found unsafe on a GPU, so that it is built again."""

WIDENED = "widened"
"""The library function that marks where a narrow element type must grow before it is accumulated."""

MENDED = "scatterfuncs.mended"
"""In the name of a node that works around a runtime, so that preparing a model again adds nothing."""

# A scatter node of the library's own is known by its name, which every IR version and file format keeps.
EXACT_SCATTER = "scatterfuncs.exact"
NATIVE_SCATTER = "scatterfuncs.native"
IN_LOOP = f"{EXACT_SCATTER}.in_loop"
_FORMAT_1_SCATTER = "scatterfuncs.safe"
_LINE = re.compile(r"[^/]*?(?:\.pyw?|>):\d+(?:,\d+)*")


class Write(NamedTuple):
    """A scatter whose second input is index tuples, or a vector of rows, and whose third is the updates.

    Attributes:
        depth: The length of a tuple.
        count: The number of tuples, if it is fixed.
        is_steady: Whether that number is the same in every turn.
        is_small: Whether the updates are known to be few.
        is_unique: Whether it has tuples, none of which repeats.
    """

    depth: int
    reduction: str
    count: int | None = None  # type: ignore[assignment]
    is_steady: bool = False
    is_small: bool = False
    is_unique: bool = False


def template_of(function: ir.Function) -> str | None:
    return function.metadata_props.get(TEMPLATE) if function.domain == DOMAIN else None


def options_of(function: ir.Function) -> dict[str, Any] | None:
    text = function.metadata_props.get(OPTIONS)
    return None if text is None else dict(json.loads(text))


def is_definition(function: ir.Function) -> bool:
    return function.metadata_props.get(BODY) == DEFINITION and function.opset_imports.get("") == OPSET


def scatter_kind(node: ir.Node) -> str | None:
    """NATIVE_SCATTER if the node counts on a serial or atomic back end, else EXACT_SCATTER; None if it is not ours."""
    if (target := node.metadata_props.get(_FORMAT_1_SCATTER)) is not None:
        return NATIVE_SCATTER if target == "native" and node.op_type == "ScatterND" else EXACT_SCATTER
    return next((kind for kind in (EXACT_SCATTER, NATIVE_SCATTER) if kind in (node.name or "")), None)


def line_of(name: str | None) -> str:
    """The user's line at the start of a node's name, as `file.py:12`, or ""."""
    found = _LINE.match(name or "")
    return found[0] if found else ""


def line_in(name: str, lines: Iterable[str]) -> str:
    """The same where onnxruntime may have put words of its own in front. It is in a file of one of `lines`."""
    files = sorted({line.rpartition(":")[0] for line in lines if line}, key=len, reverse=True)
    return next((line_of(name[name.index(f"{file}:") :]) for file in files if f"{file}:" in name), "")
