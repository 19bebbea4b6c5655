"""Read from the exporter's graph what makes a scatter cheaper: whole rows, and gathered updates."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.evaluation import VIEWS
from scatterfuncs.functions.torch.slices import scatter_slices
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.scripting import Tensor, template
from scatterfuncs.torch.splicing import op

_CONTENT_BLIND = ("aten.sym_size", "aten.new_")


def row_index(input: Any, dim: int, index: Any, src: Any) -> ir.Value | None:
    """The tensor that `index` was expanded from, if scattering by `index` moves whole slices of `src` along `dim`.

    Sizes count as equal only where the exporter has given them the same number or symbol.
    """
    rank = len(input.shape)
    if rank == 0 or len(index.shape) != rank or list(index.shape) != list(src.shape):
        return None
    dim %= rank
    if any(index.shape[i] != input.shape[i] for i in range(rank) if i != dim):
        return None
    vector_shape = [index.shape[i] if i == dim else 1 for i in range(rank)]
    while index.shape is not None:
        if [1] * (rank - len(index.shape)) + list(index.shape) == vector_shape:
            return _unviewed(index)
        if not is_operator(index.producer(), "Expand", "Identity"):
            break
        index = index.producer().inputs[0]
    return None


def _unviewed(index: ir.Value) -> ir.Value:
    """The vector of which `index` is a view, or else itself."""
    while (view := index.producer()) is not None and is_operator(view, *VIEWS):
        if (
            (vector := view.inputs[0]) is None
            or vector.dtype is None
            or vector.shape is None
            or len(vector.shape) != 1
        ):
            break
        index = vector
    return index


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
    while is_operator(index.producer(), *VIEWS, "Gather", "Slice", "Split", "Transpose"):
        index = index.producer().inputs[0]
    return is_vector and is_operator(index.producer(), "NonZero")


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
