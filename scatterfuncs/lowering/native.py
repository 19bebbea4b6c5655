"""The target `native`: ScatterND with its own reduction wherever whole rows are scattered."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.functions.reductions import SELECTING
from scatterfuncs.graph import marks
from scatterfuncs.lowering.builder import Call, FoldingBuilder, Rule
from scatterfuncs.lowering.gpu import reduces_like_float64
from scatterfuncs.lowering.rows import row_index
from scatterfuncs.lowering.sorts import sort_without_ties


def _scatter_nd(
    build: FoldingBuilder, data: ir.Value, indices: ir.Value, updates: ir.Value, *, reduction: str
) -> ir.Value:
    attributes = {} if reduction == "none" else {"reduction": reduction}
    if attributes and _may_count_the_rows(build[indices], build[data]):
        # onnxscript's optimizer takes such a ScatterND for an assignment, unless it has one more dimension.
        indices, updates = build.Unsqueeze(indices, [0]), build.Unsqueeze(updates, [0])
    return build.node("ScatterND", [data, indices, updates], attributes, name=marks.NATIVE_SCATTER)[0]


def _may_count_the_rows(indices: Fact, data: Fact) -> bool:
    """Whether the indices are 0, 1, 2 and so on, or may be once an optimizer has folded them."""
    count, *rest = indices.shape or [None]
    if rest != [1] or not isinstance(count, int):
        return False
    if indices.array is not None:
        return bool((indices.array.ravel() == np.arange(count)).all())
    return data.shape is not None and data.shape[:1] == (count,)


def _scatter_rows(build: FoldingBuilder, call: Call) -> ir.Value | None:
    data, _, updates = call.inputs
    if reduces_like_float64(build[data], build[updates], call.options["reduction"]):
        return None  # positions and counts, which CUDA's ScatterND does not take
    if (rows := row_index(build, call)) is None or rows[1] != 0 or build[data].rank == 1:
        return None
    return _scatter_nd(
        build, data, build.Unsqueeze(rows[0], [1]), updates, reduction=call.options["reduction"]
    )


def _whole_variant(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """`scatter_nd` is the operator itself, where that needs no help with NaN, a mean or its indices."""
    data, indices, updates = call.inputs
    depth = (build[indices].shape or (0,))[-1]
    fits = isinstance(depth, int) and depth > 0 and build[indices].dtype not in (None, ir.DataType.UINT64)
    if not fits or call.options["reduction"] in (*SELECTING, "mean"):
        return None
    indices = build.Cast(indices, to=int(ir.DataType.INT64))
    return _scatter_nd(build, data, indices, updates, reduction=call.options["reduction"])


RULES: dict[str, Rule] = {
    "scatter_at": _scatter_rows,
    "scatter_nd": _whole_variant,
    "sort_order": sort_without_ties,
}
