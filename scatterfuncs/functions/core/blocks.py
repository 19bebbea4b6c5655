"""Reduce blocks of rows: runs with a begin, and a length from 1 to `longest`.

Blocks are gathered side by side in *tiles*: `[T, K, B, F]` is T tiles of B blocks, each of K rows of F. For max and
min, `nans` says whether the rows may hold NaN.
"""

from __future__ import annotations

from onnxscript import INT32, INT64, opset18 as op

from scatterfuncs.functions.core.reductions import SELECTING, combine
from scatterfuncs.functions.element_types import is_float
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.scripting import Tensor, template

_CHUNK_ELEMENTS = 2**20  # gathered at a time, so that they are reduced while still in cache
_CHUNKS_PER_LENGTH = 2
# onnxruntime's ReduceSum has a cost for each tile, and is slow with fewer tiles than threads.
_FEWEST_TILES, _WIDEST_TILE = 16, 32


@template
def look_up(vector: Tensor, positions: Tensor) -> Tensor:
    """Gather from a vector, ten times as fast in onnxruntime."""
    return op.Reshape(op.GatherElements(vector, op.Reshape(positions, [-1])), op.Shape(positions))


@template
def fold_blocks(blocks: Tensor, *, reduction: str) -> Tensor:
    """`[T, K, B, F]` to `[T, B, F]` by elementwise operators, which keep NaN and every bit of an integer."""
    result = op.Gather(blocks, 0, axis=1)
    for slot in range(op.Gather(op.Shape(blocks), 1) - 1):
        result = combine(result, op.Gather(blocks, slot + 1, axis=1), reduction=reduction)
    return result


@template
def reduce_blocks(blocks: Tensor, *, reduction: str) -> Tensor:
    """`fold_blocks`, faster for floats. NaN may be lost in max and min."""
    if is_float(blocks):
        if reduction == "add":
            result = op.ReduceSum(blocks, [1], keepdims=0)
        elif reduction == "mul":
            result = op.ReduceProd(blocks, [1], keepdims=0)
        elif reduction == "max":
            result = op.ReduceMax(blocks, [1], keepdims=0)
        else:
            result = op.ReduceMin(blocks, [1], keepdims=0)
    else:
        result = fold_blocks(blocks, reduction=reduction)
    return result


@template
def reduce_padded(
    rows: Tensor,
    begins: Tensor,
    lengths: Tensor,
    longest: Tensor,
    order: Tensor = None,
    nans: Tensor = None,
    *,
    reduction: str,
) -> Tensor:
    """Tiles with a row for each block of `rows[order]`, then spare ones. Short blocks are padded for one Gather."""
    tile = op.Min(op.Shape(begins) / _FEWEST_TILES + 1, _WIDEST_TILE)
    pads, shape = op.Concat([0], -op.Shape(begins) % tile, axis=0), op.Concat([-1, 1], tile, axis=0)
    steps = op.Unsqueeze(op.Range(0, longest, 1), [1])
    if reduction in SELECTING:
        # A short block repeats its last row.
        firsts, lasts = [op.Reshape(op.Pad(part, pads), shape) for part in (begins, begins + lengths - 1)]
        slots = op.Min(firsts + steps, lasts)
    else:
        firsts, sizes = [op.Reshape(op.Pad(part, pads), shape) for part in (begins + 1, lengths)]
        slots = (firsts + steps) * op.Cast(steps < sizes, to=INT64.dtype)
        one_row = op.Concat([1], op.Gather(op.Shape(rows), [1]), axis=0)
        rows = op.Concat(op.Expand(identity_like(rows, reduction=reduction), one_row), rows, axis=0)
        order = None if order is None else op.Concat([0], order + 1, axis=0)
    blocks = op.Gather(rows, slots if order is None else look_up(order, slots))
    if nans is not None and nans:
        result = fold_blocks(blocks, reduction=reduction)
    else:
        result = reduce_blocks(blocks, reduction=reduction)
    return result


@template
def chunks_by_length(begins: Tensor, lengths: Tensor, longest: Tensor, per_chunk: Tensor) -> Tensor:
    """Sort blocks into chunks of one length: each chunk's begins, each chunk's length, and each block's place.

    Spare places hold a block that begins at 0 and is never read.
    """
    classes = op.Range(0, longest, 1)
    own = op.Unsqueeze(lengths - 1, [1])
    seen = op.CumSum(op.Cast(own == classes, to=INT32.dtype), 0)
    chunks = (op.Cast(op.Gather(seen, -1), to=INT64.dtype) + (per_chunk - 1)) / per_chunk
    ends = op.CumSum(chunks, 0)
    ranks = op.Cast(op.Squeeze(op.GatherElements(seen, own, axis=1), [1]), to=INT64.dtype)
    places = op.GatherElements((ends - chunks) * per_chunk - 1, lengths - 1) + ranks
    table = op.ScatterElements(op.Expand(0, op.Gather(ends, [-1]) * per_chunk), places, begins)
    passed = op.Unsqueeze(op.Range(0, op.Gather(ends, -1), 1), [1]) >= ends
    chunk_lengths = op.ReduceSum(op.Cast(passed, to=INT64.dtype), [1], keepdims=0) + 1
    return table, chunk_lengths, places


@template
def reduce_chunks(
    rows: Tensor, order: Tensor, table: Tensor, lengths: Tensor, *, reduction: str, fold: bool
) -> Tensor:
    """The blocks of `rows[order]` that `chunks_by_length` laid out, each reduced."""

    def one_chunk(chunk: Tensor, running: Tensor) -> Tensor:
        slots = op.Gather(table, chunk) + op.Unsqueeze(op.Range(0, op.Gather(lengths, chunk), 1), [1])
        reduce = fold_blocks if fold else reduce_blocks
        return running, reduce(op.Gather(rows, look_up(order, slots)), reduction=reduction)

    return op.Loop(op.Size(lengths), True, body=one_chunk)


@template
def reduce_by_length(
    rows: Tensor,
    order: Tensor,
    begins: Tensor,
    lengths: Tensor,
    longest: Tensor,
    nans: Tensor = None,
    *,
    reduction: str,
) -> Tensor:
    """Tiles with a row for each block of `rows[order]`, and each block's place among them. No block is padded."""
    fitting = _CHUNK_ELEMENTS / (longest * op.Gather(op.Shape(rows), 1))
    per_chunk = op.Min(op.Size(begins) / (longest * _CHUNKS_PER_LENGTH), fitting) + 1
    tile = op.Min(per_chunk / _FEWEST_TILES + 1, _WIDEST_TILE)
    table, chunk_lengths, places = chunks_by_length(begins, lengths, longest, per_chunk / tile * tile)
    table = op.Reshape(table, op.Concat(op.Shape(chunk_lengths), [-1, 1], op.Unsqueeze(tile, [0]), axis=0))
    if nans is not None and nans:
        reduced = reduce_chunks(rows, order, table, chunk_lengths, reduction=reduction, fold=True)
    else:
        reduced = reduce_chunks(rows, order, table, chunk_lengths, reduction=reduction, fold=False)
    return op.Unsqueeze(
        op.Flatten(reduced, axis=-1), [0]
    ), places  # OpenVINO wants the rank of `reduce_padded`
