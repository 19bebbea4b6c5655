"""Read from the exporter's graph what makes a scatter cheaper: whole rows, and gathered updates."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.facts import VIEWS, Fact
from scatterfuncs.analysis.index_patterns import rows_of
from scatterfuncs.analysis.shapes import declared_fact
from scatterfuncs.functions.torch.slices import scatter_slices
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by, skip_back
from scatterfuncs.scripting import Tensor, template
from scatterfuncs.torch.splicing import op

_CONTENT_BLIND = ("aten.sym_size", "aten.new_")


class _Declared:
    """The exporter's own types and shapes. It gives equal sizes the same number or symbol."""

    def __getitem__(self, value: Any) -> Fact:
        return declared_fact(value)

    def origin(self, value: Any) -> ir.Value:
        return skip_back(value, "Identity")


def row_index(input: Any, dim: int, index: Any, src: Any) -> ir.Value | None:
    """The vector that `index` was expanded from, if scattering by `index` moves whole slices of `src` along `dim`."""
    rows = rows_of([input, index, src], dim, _Declared(), single_elements=True)
    if rows is None or rows.loose_axes or rows.count is not None or list(index.shape) != list(src.shape):
        return None
    return rows.index if rows.index.dtype and rows.index.shape is not None else None


def gathered(source: Any, dim: int) -> tuple[ir.Value, ir.Value | None]:
    """A table and a vector that picks `source` from its rows, if nothing else needs `source`; or itself and None."""
    gather, rank = source.producer(), len(source.shape)
    if not is_operator(gather, "Gather") or gather.attributes.get_int("axis", 0) not in (0, -rank):
        return source, None
    table, picks = gather.inputs
    readers = [user for user in gather.meta["node"].users if not str(user.target).startswith(_CONTENT_BLIND)]
    if table.shape is None or len(table.shape) != rank or dim % rank or len(readers) > 1:
        return source, None
    # The exporter types only the results of whole aten operators.
    picks = op.Cast(picks, to=ir.DataType.INT64)
    picks.dtype, picks.shape = ir.DataType.INT64, ir.Shape(source.shape[:1])
    return table, picks


def is_positions(index: Any) -> bool:
    """Whether `index` is a vector from NonZero, which needs no check for negative elements."""
    is_vector = index.dtype == ir.DataType.INT64 and len(index.shape) == 1
    source = skip_back(index, *VIEWS, "Gather", "Slice", "Split", "Transpose")
    return is_vector and made_by(source, "NonZero") is not None


@template
def scatter_gathered(
    input: Tensor,
    index: Tensor,
    table: Tensor,
    picks: Tensor,
    *,
    reduction: str,
    alpha: float = 1,
    include_self: bool = True,
) -> Tensor:
    """`scatter_slices` of `table[picks]`, which lowering can then leave unbuilt."""
    options = {"reduction": reduction, "alpha": alpha, "include_self": include_self}
    return scatter_slices(input, index, op.Gather(table, picks), dim=0, **options)
