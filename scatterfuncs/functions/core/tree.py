"""Reduce rows by a plan: gather each group in blocks, reduce the blocks, repeat on the results.

No two writes meet, so the result is the same on any number of threads, and no `reduction` attribute is
needed.
"""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.core.layout import positions_where, write_rows
from scatterfuncs.functions.core.plan import read_groups
from scatterfuncs.functions.core.reductions import SELECTING, combine
from scatterfuncs.functions.element_types import is_float
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.scripting import Tensor, template

_BLOCK = 8
_CHUNK_ELEMENTS = 2**20  # gathered at a time, so that they are reduced while still in cache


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
def reduce_chunk(
    rows: Tensor, order: Tensor, begins: Tensor, lasts: Tensor, block: Tensor, *, reduction: str
) -> Tensor:
    """For each block, the reduction of `rows[order[begin : last + 1]]`, at most `block` of them."""
    slots = op.Unsqueeze(op.Range(0, block, 1), [1]) + begins
    # A short block repeats its last row, which max and min do not mind.
    places = op.Reshape(op.Transpose(op.Min(slots, lasts)), [-1])
    gathered = op.Gather(rows, op.GatherElements(order, places))
    width = op.Shape(rows, start=1)
    if reduction not in SELECTING:
        repeats = positions_where(op.Reshape(op.Transpose(slots > lasts), [-1]))
        neutral = op.Expand(
            identity_like(rows, reduction=reduction), op.Concat(op.Shape(repeats), width, axis=0)
        )
        gathered = write_rows(gathered, repeats, neutral)
    shape = op.Concat(op.Shape(begins), op.Unsqueeze(block, [0]), width, axis=0)
    return reduce_blocks(op.Reshape(gathered, shape), reduction=reduction)


@template
def reduce_level(rows: Tensor, order: Tensor, starts: Tensor, counts: Tensor, *, reduction: str) -> Tensor:
    """One row for each block of each group; and each group's first block and number of blocks."""
    block = op.Min(op.ReduceMax(counts, keepdims=0), _BLOCK)
    blocks = (counts + (block - 1)) / block
    ends = op.CumSum(blocks, 0)
    firsts = ends - blocks
    total = op.Gather(ends, -1)
    chunks = op.Min(total * block * op.Gather(op.Shape(rows), 1) / _CHUNK_ELEMENTS + 1, total)
    per_chunk = (total + (chunks - 1)) / chunks
    numbers = op.Range(0, chunks * per_chunk, 1)
    # Blocks past `total`, which fill the last chunk, fall to the last group and are never read.
    marks = op.ScatterElements(numbers * 0, firsts, op.Expand(1, op.Shape(firsts)))
    owners = op.CumSum(marks, 0) - 1
    by_chunk = op.Concat(op.Unsqueeze(chunks, [0]), [-1], axis=0)
    begins = op.Reshape(op.GatherElements(starts - firsts * block, owners) + numbers * block, by_chunk)
    lasts = op.Reshape(op.GatherElements(starts + counts - 1, owners), by_chunk)

    def one_chunk(chunk: Tensor, running: Tensor) -> Tensor:
        begin, last = op.Gather(begins, chunk), op.Gather(lasts, chunk)
        return running, reduce_chunk(rows, order, begin, last, block, reduction=reduction)

    reduced = op.Loop(chunks, True, body=one_chunk)
    return op.Flatten(reduced, axis=-1), firsts, blocks


@template
def reduce_groups(rows: Tensor, order: Tensor, starts: Tensor, counts: Tensor, *, reduction: str) -> Tensor:
    """For each group, the reduction of `rows[order[start : start + count]]`. No group is empty."""
    result = rows[:0]
    groups = op.Range(0, op.Size(counts), 1)
    while op.Size(groups) > 0:
        rows, starts, counts = reduce_level(rows, order, starts, counts, reduction=reduction)
        if op.Size(result) == 0:
            result = op.Gather(rows, starts)
        else:
            result = write_rows(result, groups, op.Gather(rows, starts))
        unfinished = positions_where(counts > 1)
        groups, starts, counts = [op.GatherElements(part, unfinished) for part in (groups, starts, counts)]
        order = op.Range(0, op.Gather(op.Shape(rows), 0), 1)
    return result


@template
def merge_rows(data: Tensor, keys: Tensor, rows: Tensor, *, reduction: str) -> Tensor:
    """`data` with `rows` combined into it at `keys`, which must not repeat."""
    return write_rows(data, keys, combine(op.Gather(data, keys), rows, reduction=reduction))


@template
def merge_groups(data: Tensor, keys: Tensor, reduced: Tensor, *, reduction: str, drop: bool) -> Tensor:
    """`merge_rows` for the keys that `read_groups` gives."""
    if not drop and op.Gather(keys, 0) < 0:
        # Merged first and apart, since -1 and size - 1 are two groups but one row.
        wrapped, others = positions_where(keys < 0), positions_where(keys >= 0)
        result = merge_rows(data, op.Gather(keys, wrapped), op.Gather(reduced, wrapped), reduction=reduction)
        result = merge_rows(result, op.Gather(keys, others), op.Gather(reduced, others), reduction=reduction)
    elif op.Size(keys) == op.Gather(op.Shape(data), 0):
        result = combine(data, op.Reshape(reduced, op.Shape(data)), reduction=reduction)
    else:
        result = merge_rows(data, keys, reduced, reduction=reduction)
    return result


@template
def scatter_by_tree(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor,
    source: Tensor = None,
    *,
    reduction: str,
    drop: bool,
) -> Tensor:
    """`reduce_rows` with a plan that is not empty. NaN may be lost in max and min."""
    order, keys, starts, counts = read_groups(plan, index, op.Shape(data, end=1), drop=drop)
    if source is not None:
        order = op.GatherElements(source, order)
    reduced = reduce_groups(updates, order, starts, counts, reduction=reduction)
    return merge_groups(data, keys, reduced, reduction=reduction, drop=drop)
