"""Reduce blocks of rows. A block is `rows[order[begin : begin + length]]`, with a length from 1 to `longest`.

`order` holds no negative position.
"""

from __future__ import annotations

from onnxscript import INT32, INT64, opset18 as op

from scatterfuncs.functions.core.reductions import SELECTING, combine
from scatterfuncs.functions.element_types import is_float
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.scripting import Tensor, template

_CHUNK_ELEMENTS = 2**20  # gathered at a time, so that they are reduced while still in cache
_CHUNKS_PER_LENGTH = 2


@template
def reduce_blocks(blocks: Tensor, *, reduction: str) -> Tensor:
    """`[B, K, F]` to `[B, F]`."""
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
        # onnxruntime's Reduce operators round and saturate integers.
        result = op.Gather(blocks, 0, axis=1)
        for slot in range(op.Gather(op.Shape(blocks), 1) - 1):
            result = combine(result, op.Gather(blocks, slot + 1, axis=1), reduction=reduction)
    return result


@template
def reduce_padded(
    rows: Tensor, order: Tensor, begins: Tensor, lengths: Tensor, longest: Tensor, *, reduction: str
) -> Tensor:
    """One row for each block, from one Gather in which short blocks are padded. For small inputs."""
    steps = op.Unsqueeze(op.Range(0, longest, 1), [1])
    # A short block repeats its last row, which max and min do not mind.
    slots = op.Min(steps, lengths - 1) + begins
    members = op.Reshape(op.GatherElements(order, op.Reshape(slots, [-1])), op.Shape(slots))
    if reduction not in SELECTING:
        neutral = op.Expand(
            identity_like(rows, reduction=reduction), op.Concat([1], op.Gather(op.Shape(rows), [1]), axis=0)
        )
        rows = op.Concat(neutral, rows, axis=0)
        members = (members + 1) * op.Cast(steps < lengths, to=INT64.dtype)
    return reduce_blocks(op.Gather(rows, op.Transpose(members)), reduction=reduction)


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
    return op.Reshape(table, op.Concat(op.Gather(ends, [-1]), [-1, 1], axis=0)), chunk_lengths, places


@template
def reduce_by_length(
    rows: Tensor, order: Tensor, begins: Tensor, lengths: Tensor, longest: Tensor, *, reduction: str
) -> Tensor:
    """A table with a row for each block, and each block's place in it. Nothing is padded. For large inputs."""
    fitting = _CHUNK_ELEMENTS / (longest * op.Gather(op.Shape(rows), 1))
    per_chunk = op.Min(op.Size(begins) / (longest * _CHUNKS_PER_LENGTH), fitting) + 1
    table, chunk_lengths, places = chunks_by_length(begins, lengths, longest, per_chunk)

    def one_chunk(chunk: Tensor, running: Tensor) -> Tensor:
        slots = op.Gather(table, chunk) + op.Range(0, op.Gather(chunk_lengths, chunk), 1)
        members = op.Reshape(op.GatherElements(order, op.Reshape(slots, [-1])), op.Shape(slots))
        return running, reduce_blocks(op.Gather(rows, members), reduction=reduction)

    return op.Flatten(op.Loop(op.Size(chunk_lengths), True, body=one_chunk), axis=-1), places
