"""The primitives: the library's functions that stay calls in an exported model, so that kernels can replace them."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.graph import marks

ON_ROWS = {"scatter_rows": 2, "segment_rows": 0, "softmax_rows": 0, "segment_position": 0}
"""The primitives with a vector index, which is their second input, and the position of their rows."""

ONE_REDUCTION = ("scatter_rows", "segment_rows")
"""Those of them that read their rows once, and so can take them from a table."""

OPTIONAL_INPUTS = ("source", "weights", "order")
"""Their inputs after the third. With `source`, the rows are `Gather(rows, source)`, times any `weights`."""

ON_ELEMENTS = "merge_at"
"""The primitive for an index that has the shape of the updates."""

PRIMITIVES = (*ON_ROWS, ON_ELEMENTS, "sort_order", "group_elements")

SORT = "sort_rows"
"""The function that makes an `order` for several primitives."""


def fits_kernel(definition: ir.Function, facts: Sequence[Fact]) -> bool:
    """Whether a call of `definition` on such inputs is one of a primitive, in the form that its kernel takes."""
    name = marks.template_of(definition)
    if name not in PRIMITIVES or not marks.is_definition(definition):
        return False
    if not all(fact.rank and fact.dtype for fact in facts):
        return False
    if name == ON_ELEMENTS:
        return not (marks.options_of(definition) or {})["broadcast"]
    return name not in ON_ROWS or facts[1].rank == 1


def is_primitive(function: ir.Function) -> bool:
    """Whether `function` is a lowered body of a primitive. Only those take their options as attributes."""
    name = marks.template_of(function)
    takes_options = "axis" in function.attributes or name == "group_elements"
    return name in PRIMITIVES and takes_options and not marks.is_definition(function)


def kernel_attributes(definition: ir.Function) -> list[ir.Attr]:
    """A primitive's options, for a kernel to read. A search for `reduction` should find only scatter operators."""
    tensors = {value.name for value in definition.inputs}
    options = {
        name.replace("reduction", "reduce"): value if isinstance(value, str) else int(value)
        for name, value in (marks.options_of(definition) or {}).items()
        if name not in tensors
    }
    return ir.convenience.convert_attributes(options)
