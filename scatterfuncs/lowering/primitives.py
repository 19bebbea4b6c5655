"""The primitives: the library's functions that stay calls in an exported model, so that kernels can replace them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.graph import marks

ON_ROWS = {"scatter_rows": 2, "segment_rows": 0, "softmax_rows": 0, "segment_position": 0}
"""The primitives with a vector index, which is their second input, and the position of their rows."""

ONE_REDUCTION = ("scatter_rows", "segment_rows")
"""Those of them that read their rows once, and so can take them from a table."""

OPTIONAL_INPUTS = ("source", "weights", "order")
"""Their inputs after the third. With `source`, the rows are `Gather(rows, source)`, times any `weights`."""

ON_ELEMENTS = "merge_at"
"""The primitive for an index that has the shape of the updates."""

EDIT, VIEW = "edit_in_place", "view_in_place"
"""The two by which a Loop writes an array in place. They have no definition."""

PRIMITIVES = {name: name for name in (*ON_ROWS, ON_ELEMENTS, EDIT, VIEW, "sort_order", "group_elements")} | {
    "row_numbers": "number_rows"  # stored models have other functions under the template's own name
}
"""The name of each primitive's kernel, and so of its lowered bodies, by the name of its template."""

SORT = "sort_rows"
"""The function that makes an `order` for several primitives."""


def fits_kernel(definition: ir.Function, facts: Sequence[Fact]) -> bool:
    """Whether a call of `definition` on such inputs is one of a primitive, in the form that its kernel takes."""
    name = marks.template_of(definition)
    if name not in PRIMITIVES or not marks.is_definition(definition):
        return False
    if not all(fact.rank and fact.dtype for fact in facts):
        return False
    if name == "row_numbers":  # a few tuples are better folded, and tuples of one entry are the numbers
        count = facts[0].size
        return (
            not (isinstance(count, int) and count <= SMALL)
            and facts[0].array is None
            and facts[1].size not in (0, 1)
        )
    if name == ON_ELEMENTS:
        return not (marks.options_of(definition) or {})["broadcast"]
    return name not in ON_ROWS or facts[1].rank == 1


def kernel_of(function: ir.Function) -> str | None:
    """The kernel that replaces `function`, if that is a lowered body of a primitive."""
    kernel = PRIMITIVES.get(marks.template_of(function) or "")
    is_lowered = function.metadata_props.get(marks.BODY, marks.DEFINITION) != marks.DEFINITION
    return kernel if is_lowered and re.fullmatch(rf"{kernel}(_\d+)?", function.name) else None


def is_primitive(function: ir.Function) -> bool:
    return kernel_of(function) is not None


def kernel_attributes(definition: ir.Function) -> list[ir.Attr]:
    """A primitive's options, for a kernel to read. A search for `reduction` should find only scatter operators."""
    tensors = {value.name for value in definition.inputs}
    options = {
        name.replace("reduction", "reduce"): value if isinstance(value, str) else int(value)
        for name, value in (marks.options_of(definition) or {}).items()
        if name not in tensors
    }
    return ir.convenience.convert_attributes(options)
