"""The current replacement for each function of format version 1, whose bodies held every strategy.

Every path from a variant to a target's body led through one of the functions here. The stored functions above
them are standard ONNX for any target, and stay as they are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
from onnxscript import opset18 as op

from scatterfuncs.functions.catalogue import TEMPLATES
from scatterfuncs.functions.primitives import drop_spare, scatter_rows, segment_rows
from scatterfuncs.functions.steps import count_at, merge_at
from scatterfuncs.graph import marks
from scatterfuncs.graph.linking import AnyFunction
from scatterfuncs.scripting import Tensor, Variant, template

SOURCES = {"_source": ("updates", "values", "source"), "source": ("updates",)}
"""The input that held the indices of a fused Gather, and the inputs that could hold its table."""


@template
def count_segments(index: Tensor, size: Tensor) -> Tensor:
    """How often `index` names each of `size` rows, as a column."""
    counts = count_at(op.Clip(index, -1, op.Squeeze(size, [0])), size + 1, axis=0)
    return op.Unsqueeze(drop_spare(counts, axis=0), [1])


@template
def no_plan(index: Tensor) -> Tensor:
    """An empty vector in place of a plan, which nothing reads any more."""
    return op.Slice(index, [0], [0])


def _kept(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names}


_SUCCESSORS: dict[str, tuple[Callable[[dict[str, Any]], AnyFunction], list[str]]] = {
    "scatter_rows": (
        lambda o: scatter_rows.function(
            axis=0, **_kept(o, "reduction", "drop", "include_self", "unique_indices", "sorted_indices")
        ),
        ["data", "index", "updates"],
    ),
    "reduce_anew": (
        lambda o: segment_rows.function(
            axis=0, empty="zero" if o["zero_empty"] else "identity", **_kept(o, "reduction", "sorted_indices")
        ),
        ["updates", "index", "size"],
    ),
    "scatter_along": (
        lambda o: merge_at.function(
            broadcast=False, **_kept(o, "axis", "reduction", "include_self", "unique_indices")
        ),
        ["data", "indices", "updates"],
    ),
    "count_rows": (lambda o: count_segments.function(), ["index", "size"]),
    "plan_rows": (lambda o: no_plan.function(), ["index"]),
}


def successor(stored: ir.Function) -> tuple[AnyFunction, list[str]] | None:
    """The function to call in place of `stored`, and the names of the stored inputs that it takes."""
    name, options = marks.template_of(stored) or "", marks.options_of(stored)
    if options is None:
        return None
    if name in _SUCCESSORS:
        make, inputs = _SUCCESSORS[name]
        return make(options), inputs
    if isinstance(variant := TEMPLATES.get(name), Variant):
        function = variant.function(
            **{key: value for key, value in options.items() if not key.startswith("_")}
        )
        return function, [str(value.name) for value in function.function_ir.inputs]
    return None
