"""The library function behind a call whose function a stored model lacks. Only its name is left to go by."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

from scatterfuncs.functions.catalogue import TEMPLATES
from scatterfuncs.graph import marks
from scatterfuncs.graph.linking import AnyFunction, called_functions


def library_function(model: ir.Model, call: ir.Node) -> AnyFunction | None:
    if call.domain != marks.DOMAIN:
        return None
    return next(
        (
            function
            for function in _candidates(model, call)
            if function.name == call.op_type and len(function.function_ir.inputs) == len(call.inputs)
        ),
        None,
    )


def _spelled_options(words: list[str]) -> dict[str, Any]:
    """The options that a function's name seems to spell. The caller checks the name that they give."""
    options: dict[str, Any] = {}
    for word in words:
        name, _, value = word.rpartition("_")
        if not name:
            options["reduction"] = word
        elif number := re.fullmatch(r"(m?)(\d+)", value):
            options[name] = -int(number[2]) if number[1] else int(number[2])
        elif name in ("mode", "empty"):
            options[name] = value
        else:
            options[word.removeprefix("no_")] = not word.startswith("no_")
    return options


def _candidates(model: ir.Model, call: ir.Node) -> Iterator[AnyFunction]:
    template, *words = call.op_type.split("__")
    with contextlib.suppress(KeyError, TypeError, ValueError):
        yield TEMPLATES[template].function(**_spelled_options(words))
    for function in list(model.functions.values()):
        name, options = marks.template_of(function), marks.options_of(function)
        if name in TEMPLATES and options is not None and marks.BODY in function.metadata_props:
            yield from called_functions(TEMPLATES[name].function(**options).function_ir)
