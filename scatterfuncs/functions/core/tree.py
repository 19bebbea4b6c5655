"""Reduce rows by a plan: gather each group in blocks, reduce the blocks, repeat on the results.

No two writes meet, so the result is the same on any number of threads, and no `reduction` attribute is
needed.
"""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.core.blocks import reduce_by_length, reduce_padded
from scatterfuncs.functions.core.layout import positions_where, write_rows
from scatterfuncs.functions.core.plan import read_groups
from scatterfuncs.functions.core.reductions import combine
from scatterfuncs.scripting import Tensor, template

_LONGEST_BLOCK = 32
_LARGE_ELEMENTS = 2**21
_CHEAP_ELEMENTS = 2**20  # padding this much costs less than another level


@template
def block_length(counts: Tensor, width: Tensor) -> Tensor:
    """The length of a full block for groups of these counts, and whether the input is large."""
    members, longest, groups = (
        op.ReduceSum(counts, keepdims=0),
        op.ReduceMax(counts, keepdims=0),
        op.Size(counts),
    )
    large = members * width >= _LARGE_ELEMENTS
    # A few times the mean count, which bounds both padding and the table of lengths by the input's size.
    usual = op.Min(op.Where(large, 8, 3) * members / (2 * groups) + 1, _LONGEST_BLOCK, longest)
    return op.Where(longest * groups * width <= _CHEAP_ELEMENTS, longest, usual), large


@template
def cut_blocks(starts: Tensor, counts: Tensor, length: Tensor) -> Tensor:
    """Each block's begin and length; and each group's first block and number of blocks."""
    blocks = (counts + (length - 1)) / length
    firsts = op.CumSum(blocks, 0, exclusive=1)
    numbers = op.Range(0, op.ReduceSum(blocks, keepdims=0), 1)
    owners = op.CumSum(op.ScatterElements(numbers * 0, firsts, op.Min(firsts, 1)), 0)
    begins = op.GatherElements(starts - firsts * length, owners) + numbers * length
    return begins, op.Min(op.GatherElements(starts + counts, owners) - begins, length), firsts, blocks


@template
def reduce_groups(rows: Tensor, order: Tensor, starts: Tensor, counts: Tensor, *, reduction: str) -> Tensor:
    """For each group, the reduction of `rows[order[start : start + count]]`. No group is empty."""
    result, width = rows[:0], op.Gather(op.Shape(rows), 1)
    groups = op.Range(0, op.Size(counts), 1)
    while op.Size(groups) > 0:
        length, large = block_length(counts, width)
        begins, lengths, starts, counts = cut_blocks(starts, counts, length)
        if large:
            rows, order = reduce_by_length(rows, order, begins, lengths, length, reduction=reduction)
        else:
            rows = reduce_padded(rows, order, begins, lengths, length, reduction=reduction)
            order = op.Range(0, op.Size(begins), 1)
        if op.Size(result) == 0:
            result = op.Gather(rows, op.GatherElements(order, starts))
        else:
            result = write_rows(result, groups, op.Gather(rows, op.GatherElements(order, starts)))
        unfinished = positions_where(counts > 1)
        groups, starts, counts = [op.GatherElements(part, unfinished) for part in (groups, starts, counts)]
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
        # By way of the rows' numbers, which checks the source and counts negative ones from the end.
        numbers = op.Range(0, op.Gather(op.Shape(updates), 0), 1)
        order = op.GatherElements(numbers, op.GatherElements(source, order))
    reduced = reduce_groups(updates, order, starts, counts, reduction=reduction)
    return merge_groups(data, keys, reduced, reduction=reduction, drop=drop)
