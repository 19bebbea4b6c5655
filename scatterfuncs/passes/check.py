"""Refuse a literal that promotion casts to an integer type which cannot hold it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence

import onnx_ir as ir

from scatterfuncs.errors import LiteralError, ScriptError
from scatterfuncs.passes.constants import FLOATS, Literal, as_literal, holds, numbers_of, type_name

PROMOTED = "scatterfuncs.promoted"
"""On a cast that promotion inserted: the literals behind its input, as JSON `[[number, location], ...]`.

An entry has a third item, true, if the literal passes through an operator that takes only floats.
"""


EXPECTED = "scatterfuncs.expected"
"""On a node of a generic script that is NumPy's operation for some types only, as JSON `[input, kind, location]`."""


def check_literals(graph_or_function: ir.Graph | ir.Function, types: Mapping[ir.Value, ir.DataType]) -> None:
    """Check each cast that promotion inserted and whose type is in `types`, in subgraphs too.

    A Cast or CastLike that the script's author wrote keeps its ONNX meaning and is not checked.

    Raises:
        LiteralError: naming the literal, the type and the source line.
    """
    for node in ir.traversal.RecursiveGraphIterator(graph_or_function):
        if EXPECTED in node.metadata_props:
            _check_kind(node, types)
        mark = node.metadata_props.get(PROMOTED)
        dtype = types.get(node.outputs[0]) if mark else None
        if mark is None or dtype is None or dtype in FLOATS:
            continue
        samples = json.loads(mark)
        # A function's attribute has no number until a call binds it.
        if not samples and node.inputs[0] is not None and (literal := as_literal(node.inputs[0])):
            samples = _samples([literal], f"function {graph_or_function.name}")
        for number, location, *floating in samples:
            require_held([number], dtype, location)
            if floating:
                raise LiteralError(
                    f"{location}: a literal that meets {type_name(dtype)} must not pass through an operator "
                    f"that takes only floats; got {number}"
                )


def _check_kind(node: ir.Node, types: Mapping[ir.Value, ir.DataType]) -> None:
    slot, kind, location = json.loads(node.metadata_props[EXPECTED])
    dtype = types.get(node.inputs[slot])
    if dtype == ir.DataType.BOOL or (kind == "float" and dtype is not None and dtype not in FLOATS):
        raise ScriptError(
            f"{location}: as a generic ONNX function, this line must be given a {kind}; got {type_name(dtype)}. "
            "Annotate the script's parameters with their types, or call it from another sf.script"
        )


def check_literal(literal: Literal, dtype: ir.DataType, function_name: str) -> None:
    for number, location in _samples([literal], f"function {function_name}"):
        require_held([number], dtype, location)


def mark_promoted(cast: ir.Node, literals: Sequence[Literal], function_name: str, *, floating: bool) -> None:
    """Record on `cast` what `check_literals` needs, so that the check survives inlining and folding."""
    samples = _samples(literals, f"function {function_name}")
    cast.metadata_props[PROMOTED] = json.dumps(
        [[*sample, True] if floating else sample for sample in samples]
    )


def _samples(literals: Iterable[Literal], default_location: str) -> list[tuple[float, str]]:
    """At most two numbers, such that an integer type which holds them holds all."""
    numbers = [
        (number, literal.location or default_location)
        for literal in literals
        if literal.array is not None
        for number in numbers_of(literal.array)
    ]
    for number, location in numbers:
        if not float(number).is_integer():
            return [(number, location)]
    return sorted({min(numbers), max(numbers)}) if numbers else []


def require_held(numbers: Iterable[float], dtype: ir.DataType, location: str) -> None:
    if dtype == ir.DataType.BOOL:
        needed = "0 or 1"
    elif dtype.is_integer():
        needed = f"a whole number from {dtype.min} to {dtype.max}"
    else:
        return
    if (number := next((each for each in numbers if not holds(dtype, each)), None)) is not None:
        raise LiteralError(
            f"{location}: a literal that meets {type_name(dtype)} must be {needed}; got {number}"
        )
