"""The sorted strategy, for many wide rows, on which onnxruntime's ScatterElements is slow.

Sorting the index puts equal ids side by side. Each run of them is cut into blocks, and the blocks are ordered from
longest to shortest. Turn `t` of a Loop then adds one more row to each of the blocks that are long enough, so it works
on whole matrices and no two writes meet. Elementwise operators keep NaN and every bit of an integer.

The result is right for any order of the rows; the sort only makes the runs long.
"""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import Size, at_least
from scatterfuncs.functions.reductions import COMBINERS
from scatterfuncs.graph.walking import made_by, skip_back
from scatterfuncs.lowering.builder import Call, FoldingBuilder, Rule
from scatterfuncs.lowering.rows import (
    count_to,
    failures,
    identity,
    product,
    row_index,
    row_numbers_by_strides,
    shape_with,
)

# In the time that ScatterElements takes for one element.
SORTING_A_ROW, GROUPING_A_ROW, _WRITING_A_ROW, _FIXED_COST = 24, 8, 2, 2**15
_LONGEST_BLOCK = 128
_MOST_TABLED_ROWS = 2**12
_MOST_ROWS_PER_UPDATE = 4  # beyond that, passing over the data costs more than is saved


def row_width(rows: Fact, axis: int) -> Size:
    return math.prod((rows.shape or ())[axis % (rows.rank or 1) + 1 :])


def may_pay(count: Size | None, width: Size, row_cost: int) -> bool:
    """False only if the sizes are known to be too small or too narrow."""
    if not isinstance(width, int):
        return True
    return width > row_cost and (not isinstance(count, int) or count * (width - row_cost) >= _FIXED_COST)


def may_be_faster(data: Fact, count: Size | None, axis: int, reduction: str) -> bool:
    """False if `reduce_rows` is known to keep the definition, for `count` updates by an index in any order."""
    size, width = (data.shape or ())[axis], row_width(data, axis)
    row_cost, most = (
        (_WRITING_A_ROW, width) if reduction == "none" else (SORTING_A_ROW, _MOST_ROWS_PER_UPDATE)
    )
    too_few = count is not None and at_least(size, count * most)
    return may_pay(count, width, row_cost) and not too_few and (reduction != "none" or axis == 0)


def _pays(build: FoldingBuilder, count: ir.Value, width: ir.Value, row_cost: int) -> ir.Value:
    if not may_pay((build[count].sizes or [None])[0], (build[width].sizes or [])[0], row_cost):
        return build.constant([False], ir.DataType.BOOL)
    if (known := build[width].numbers) is not None:
        return build.Greater(count, (_FIXED_COST - 1) // (known[0] - row_cost))
    return build.Greater(build.Mul(count, build.Sub(width, row_cost)), _FIXED_COST - 1)


def width_of(build: FoldingBuilder, rows: ir.Value, axis: int) -> ir.Value:
    return product(build, build.Shape(rows, start=axis % (build[rows].rank or 1) + 1))


def _sorting_order(build: FoldingBuilder, index: ir.Value) -> ir.Value:
    return build.node("TopK", [index, build.Shape(index)], {"largest": 0}, outputs=2)[1]


def shared_order(build: FoldingBuilder, index: ir.Value, width: ir.Value) -> ir.Value:
    """The order that sorts `index`, for several reductions to use; or an empty one if sorting does not pay."""
    wanted = _pays(build, build.Shape(index), width, SORTING_A_ROW)
    return build.branch(
        wanted, lambda: [_sorting_order(build, index)], lambda: [build.Slice(index, [0], [0])]
    )[0]


def given_order(build: FoldingBuilder, order: ir.Value) -> ir.Value:
    """A primitive's input `order`. It is empty if a kernel stood in for the sort, whatever the shapes promised."""
    if not isinstance(count := build[order].size, int) or build[order].array is not None:
        return order
    return build.Slice(build.Concat(order, count_to(build, build.constant([count])), axis=0), [0], [count])


def reduce_rows(build: FoldingBuilder, call: Call, order: ir.Value | None = None) -> ir.Value | None:
    """`reduce_at`: the definition for few or narrow rows, a faster way for the others, or an If between them."""
    (data, _, updates), reduction = call.inputs, call.options["reduction"]
    if (rows := row_index(build, call)) is None or build[data].dtype is None:
        return None
    index, axis = rows
    count, size, width = (
        build.Shape(index),
        build.Gather(build.Shape(data), [axis]),
        width_of(build, data, axis),
    )
    if reduction == "none":
        if axis != 0:
            return None
        conditions = [_pays(build, count, width, _WRITING_A_ROW), build.Less(size, build.Mul(count, width))]
    else:
        row_cost = GROUPING_A_ROW if order is not None or call.options["sorted_indices"] else SORTING_A_ROW
        conditions = [
            _pays(build, count if order is None else build.Shape(order), width, row_cost),
            build.Less(size, build.Mul(count, _MOST_ROWS_PER_UPDATE)),
        ]
    # Updates of the wrong shape go to the definition, which refuses them.
    fits = build.Equal(build.Shape(updates), shape_with(build, data, count, axis))
    large = build.Equal(failures(build, fits), 0)
    for condition in conditions:
        large = build.And(condition, large)

    def many_rows() -> list[ir.Value]:
        if reduction == "none":
            return [_write_last(build, data, index, updates, unique=call.options["unique_indices"])]
        if order is None and not call.options["sorted_indices"]:
            return [_reduce_in_order(build, call, index, _sorting_order(build, index), axis)]
        return [_reduce_in_order(build, call, index, order or count_to(build, count), axis)]

    return build.branch(large, many_rows, lambda: build.inline(call.definition, call.inputs))[0]


def _last_writers(build: FoldingBuilder, size: ir.Value, index: ir.Value) -> ir.Value:
    """For each of `size` rows, the last position in `index` that names it, or -1. This checks and wraps the index."""
    return build.ScatterElements(build.Expand(-1, size), index, count_to(build, build.Shape(index)))


def _write_last(
    build: FoldingBuilder, data: ir.Value, index: ir.Value, updates: ir.Value, *, unique: bool
) -> ir.Value:
    if not unique:
        # All the writes to one row then carry the same values, so their order does not matter.
        last = build.GatherElements(_last_writers(build, build.Shape(data, end=1), index), index)
        updates = build.Gather(updates, last)
    return build.ScatterND(data, build.Unsqueeze(index, [1]), updates)


def _reduce_in_order(
    build: FoldingBuilder, call: Call, index: ir.Value, order: ir.Value, axis: int
) -> ir.Value:
    (data, column, updates), reduction = call.inputs, call.options["reduction"]
    dtype, combine = build[data].dtype, getattr(build, COMBINERS[reduction])
    assert dtype is not None
    keys = build.GatherElements(index, order)
    ends, lengths = _blocks(build, keys)
    longest = build.Gather(lengths, 0)
    # Blocks end together, so a turn is joined by those whose first row is that far from the end.
    ones = build.Expand(1, build.Shape(lengths))
    joining = build.ScatterElements(
        build.Expand(0, build.Unsqueeze(longest, [0])), build.Sub(longest, lengths), ones, reduction="add"
    )
    active, starts = build.CumSum(joining, 0), build.Sub(ends, longest)

    def extended(partial: ir.Value, count: ir.Value | list[int]) -> ir.Value:
        more = build.Expand(identity(build, reduction, dtype), shape_with(build, data, count, axis))
        return build.Concat(partial, more, axis=axis)

    def turn(number: ir.Value, running: ir.Value, partial: ir.Value) -> list[ir.Value]:
        at = build.Unsqueeze(number, [0])
        places = build.Add(build.Slice(starts, [0], build.Gather(active, at)), number)
        rows = _rows_at(build, updates, build.GatherElements(order, places), axis)
        return [running, combine(extended(partial, build.Gather(joining, at)), rows)]

    true, nothing = build.constant(True, ir.DataType.BOOL), build.Slice(data, [0], [0], [axis])
    (partials,) = build.loop(longest, true, nothing, body=turn)

    # One block of each row is merged by a Gather. The few others go through the definition.
    ids = build.GatherElements(keys, build.Sub(ends, 1))
    last = _last_writers(build, build.Gather(build.Shape(data), [axis]), ids)
    merged = combine(data, build.Gather(extended(partials, [1]), last, axis=axis))
    others = _where(build, build.Less(count_to(build, build.Shape(ids)), build.GatherElements(last, ids)))
    column_shape = [-1 if position == axis else 1 for position in range(build[column].rank or 0)]
    rest = [build.Reshape(build.Gather(ids, others), column_shape), build.Gather(partials, others, axis=axis)]
    return build.inline(call.definition, [merged, *rest])[0]


def _blocks(build: FoldingBuilder, keys: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The end and the length of each block of equal `keys`, longest first."""
    if (known := build[keys].array) is not None:
        starts = np.union1d(np.flatnonzero(np.diff(known)) + 1, np.arange(0, known.size, _LONGEST_BLOCK))
        sizes = np.diff(starts, append=known.size)
        longest_first = np.argsort(-sizes, kind="stable")
        return build.constant((starts + sizes)[longest_first]), build.constant(sizes[longest_first])
    count, true = build.Shape(keys), build.constant(np.array([True]))
    changes = build.Not(build.Equal(build.Slice(keys, [1], count), build.Slice(keys, [0], [-1])))
    cuts = build.Range(0, build.Squeeze(count, [0]), _LONGEST_BLOCK)
    edges = build.Concat(true, changes, true, axis=0)
    edges = _where(build, build.ScatterElements(edges, cuts, build.Expand(true, build.Shape(cuts))))
    ends = build.Slice(edges, [1], build.Shape(edges))
    lengths = build.Sub(ends, build.Slice(edges, [0], [-1]))
    lengths, by_length = build.node("TopK", [lengths, build.Shape(lengths)], {}, outputs=2)
    return build.GatherElements(ends, by_length), lengths


def _where(build: FoldingBuilder, conditions: ir.Value) -> ir.Value:
    return build.Squeeze(build.NonZero(conditions), [0])


def _rows_at(build: FoldingBuilder, rows: ir.Value, positions: ir.Value, axis: int) -> ir.Value:
    """`rows` at `positions`. Rows that a fused Gather makes are read from its table, and so are never all built."""
    node = rows.producer()
    if node is not None and axis == 0 and _is_fused(build, rows):
        first, *others = node.inputs
        assert first is not None
        if node.op_type == "Gather":
            return build.Gather(first, build.GatherElements(others[0], positions))
        operands = [
            x if build[x].size == 1 else _rows_at(build, x, positions, axis) for x in node.inputs if x
        ]
        return build.node(node.op_type, operands, node.attributes)[0]
    return build.Gather(rows, positions, axis=axis)


def _is_fused(build: FoldingBuilder, rows: ir.Value) -> bool:
    gather = made_by(skip_back(rows, "Cast", "Mul"), "Gather")
    return gather is not None and gather.inputs[0] in build.inputs


def _row_numbers(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """The definition's lookup table is faster only while it is small."""
    sizes = build[call.inputs[1]].array
    is_small = sizes is not None and sizes.prod() <= _MOST_TABLED_ROWS
    return None if is_small else row_numbers_by_strides(build, call)


RULES: dict[str, Rule] = {"reduce_at": reduce_rows, "row_numbers": _row_numbers}
