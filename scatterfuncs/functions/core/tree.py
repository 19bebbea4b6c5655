"""Reduce rows by a plan: gather each group in blocks, reduce the blocks, repeat for groups that had several.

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
_CHEAP_ELEMENTS = 2**18  # padding this much costs less than another level


@template
def cut_blocks(starts: Tensor, counts: Tensor, length: Tensor) -> Tensor:
    """Each block's begin, length and group; and each group's first block and number of blocks."""
    blocks = (counts + (length - 1)) / length
    firsts = op.CumSum(blocks, 0, exclusive=1)
    numbers = op.Range(0, op.ReduceSum(blocks, keepdims=0), 1)
    owners = op.CumSum(op.ScatterElements(numbers * 0, firsts, op.Min(firsts, 1)), 0)
    begins = op.GatherElements(starts - firsts * length, owners) + numbers * length
    lengths = op.Min(op.GatherElements(starts + counts, owners) - begins, length)
    return begins, lengths, owners, firsts, blocks


@template
def reduce_partials(rows: Tensor, counts: Tensor, nans: Tensor = None, *, reduction: str) -> Tensor:
    """A row for each of the runs, `counts` long, into which `rows` divide; then perhaps some spare ones."""
    runs, members = op.Size(counts), op.Gather(op.Shape(rows), 0)
    cheap = _CHEAP_ELEMENTS / op.Max(runs * op.Gather(op.Shape(rows), 1), 1)
    while members > runs:
        # Little more than the mean count, which bounds the padding by the input's size.
        usual = op.Max(3 * members / (2 * runs) + 1, cheap)
        length = op.Min(usual, op.ReduceMax(counts, keepdims=0), _LONGEST_BLOCK)
        begins, lengths, _, _, counts = cut_blocks(op.CumSum(counts, 0, exclusive=1), counts, length)
        tiles = reduce_padded(rows, begins, lengths, length, nans=nans, reduction=reduction)
        rows, members = op.Flatten(tiles, axis=-1), op.Size(begins)
    return rows


@template
def reduce_groups(
    rows: Tensor,
    order: Tensor,
    starts: Tensor,
    counts: Tensor,
    source: Tensor = None,
    nans: Tensor = None,
    last: Tensor = None,
    *,
    reduction: str,
) -> Tensor:
    """A table with the reduction of `rows[order[start : start + count]]` for each group, and the groups' places.

    There is at least one group, and none is empty. The row `last` ends the table.
    """
    if source is not None:
        # By way of the rows' numbers, which checks the source and counts negative ones from the end.
        numbers = op.Range(0, op.Gather(op.Shape(rows), 0), 1)
        order = op.GatherElements(numbers, op.GatherElements(source, order))
    members = op.ReduceSum(counts, keepdims=0)
    large = members * op.Gather(op.Shape(rows), 1) >= _LARGE_ELEMENTS
    # In step with the mean count, which bounds both padding and the table of lengths by the input's size.
    usual = op.Where(large, 4, 1) * members / op.Size(counts) + 1
    length = op.Min(usual, op.ReduceMax(counts, keepdims=0), _LONGEST_BLOCK)
    begins, lengths, owners, firsts, blocks = cut_blocks(starts, counts, length)
    if large:
        table, places = reduce_by_length(rows, order, begins, lengths, length, nans, reduction=reduction)
    else:
        table = reduce_padded(rows, begins, lengths, length, order, nans, reduction=reduction)
        places = op.Range(0, op.Size(begins), 1)
    table, several = op.Flatten(table, axis=-1), blocks > 1
    partial = op.Gather(table, op.GatherElements(places, positions_where(op.GatherElements(several, owners))))
    long = positions_where(several)
    finished = reduce_partials(partial, op.GatherElements(blocks, long), nans, reduction=reduction)
    places = op.GatherElements(places, firsts) + op.Gather(op.Shape(finished), 0)
    places = op.ScatterElements(places, long, op.Range(0, op.Size(long), 1))
    return op.Concat(finished, table, *([] if last is None else [last]), axis=0), places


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
    nans: Tensor = None,
    *,
    reduction: str,
    drop: bool,
) -> Tensor:
    """`reduce_rows` with a plan that is not empty."""
    order, keys, starts, counts = read_groups(plan, index, op.Shape(data, end=1), drop=drop)
    if not drop or op.Size(keys) > 0:
        table, places = reduce_groups(updates, order, starts, counts, source, nans, reduction=reduction)
        result = merge_groups(data, keys, op.Gather(table, places), reduction=reduction, drop=drop)
    else:
        result = data
    return result


@template
def gather_by_tree(
    fill: Tensor,
    shape: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor,
    source: Tensor = None,
    nans: Tensor = None,
    *,
    reduction: str,
) -> Tensor:
    """`reduce_anew` with a plan that is not empty, in one pass over a result of `shape`."""
    size = op.Gather(shape, [0])
    order, keys, starts, counts = read_groups(plan, index, size, drop=True)
    if op.Size(keys) > 0:
        last = op.Expand(fill, op.Concat([1], op.Gather(shape, [1]), axis=0))
        table, places = reduce_groups(updates, order, starts, counts, source, nans, last, reduction=reduction)
        result = op.Gather(table, op.ScatterElements(op.Expand(-1, size), keys, places))
    else:
        result = op.Expand(fill, shape)
    return result
