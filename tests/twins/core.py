"""Twins of the core's guards, layouts, plans and strategies."""

import numpy as np

from tests.twins.builder import (
    BOOL,
    FLOAT,
    INT32,
    INT64,
    Value,
    branch,
    constant,
    graph,
    op,
    repeat,
    repeat_while,
    twin,
)
from tests.twins.element_types import is_float, is_uint64, widened
from tests.twins.promotion import identity_like
from tests.twins.samples import INDEX, PLAN, cases, ints, one_tensor, planned_rows, rows, values

COMBINING = ["add", "max", "mul", "min"]
SELECTING = ("max", "min")
TARGETS = ["onnxruntime", "native", "portable"]
AXES = cases(axis=[1, 0, -1])
INDEX_ONLY = ("int64",)
NO_PLAN = np.zeros(0, np.int64)


@twin(lambda dtype: [[True, False]], types=INDEX_ONLY)
def holds(conditions):
    return op.Size(op.NonZero(op.Reshape(~conditions, [-1]))) == 0


@twin(lambda dtype: (values(dtype, 3), [True]), {"that": "all is well"})
def require(vector, conditions, *, that):
    failures = op.ReduceSum(op.Cast(op.Reshape(~conditions, [-1]), to=INT64))
    return op.Reshape(vector, op.Shape(vector) + failures)


@twin(lambda dtype: (values(dtype, 2), values(dtype, 3)))
def same_shape(a, b):
    return op.Concat(a, op.CastLike([-1], a), b, axis=0) == op.Concat(b, op.CastLike([-1], b), a, axis=0)


@twin(one_tensor, types=("int8", "int64", "uint64"))
def as_index(indices):
    index = op.Cast(indices, to=INT64)
    return branch(is_uint64(indices), lambda: op.Where(index < 0, 2**63 - 1, index), lambda: index)


@twin(lambda dtype: (values(dtype, 3),))
def element_count(shape):
    return op.ReduceProd(op.Concat(shape, op.CastLike([1], shape), axis=0))


@twin(lambda dtype: (ints(2, 3, 4),), *AXES, types=INDEX_ONLY)
def around_axis(shape, *, axis):
    before, length = element_count(shape[:axis]), op.Gather(shape, [axis])
    return before, length, [1] if axis == -1 else element_count(shape[axis + 1 :])


@twin(one_tensor, *AXES)
def to_rows(x, *, axis=0):
    before, length, after = around_axis(op.Shape(x), axis=axis)
    if axis != 0:
        x = op.Transpose(op.Reshape(x, op.Concat(before, length, after, axis=0), allowzero=1), perm=[1, 0, 2])
    return op.Reshape(x, op.Concat(length, before * after, axis=0), allowzero=1)


@twin(lambda dtype: (values(dtype, 3, 2), ints(2, 3)), *AXES)
def from_rows(rows, shape, *, axis=0):
    if axis != 0:
        before, length, after = around_axis(shape, axis=axis)
        rows = op.Reshape(rows, op.Concat(length, before, after, axis=0), allowzero=1)
        rows = op.Transpose(rows, perm=[1, 0, 2])
    return op.Reshape(rows, shape, allowzero=1)


@twin(lambda dtype: (values(dtype, 6) > 2,))
def positions_where(conditions):
    return op.Squeeze(op.NonZero(conditions), [0])


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 1), values(dtype, 2, 2)))
def write_rows(data, index, rows):
    return op.ScatterND(data, op.Unsqueeze(index, [1]), rows)


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 3)), *cases(reduction=[*COMBINING, "none"]))
def combine(a, b, *, reduction):
    if reduction == "none":
        return op.Identity(b)
    return {"add": op.Add, "mul": op.Mul, "max": op.Max, "min": op.Min}[reduction](a, b)


@twin(one_tensor)
def may_hold_nan(x):
    def probe():
        parts = op.Reshape(x, op.Concat([2] - op.Size(x) % 2, [-1], axis=0))
        total = op.ReduceSum(op.ReduceSum(parts, [1], keepdims=0), [0], keepdims=0)
        return op.IsNaN(op.Cast(total, to=FLOAT))

    return branch(is_float(x), probe, lambda: False)


@twin(
    lambda dtype: (values(dtype, 2, 2), ints(3, -1), np.full(2, np.nan, dtype)), types=("float32", "float64")
)
def write_nans(result, targets, updates):
    updates, targets = op.Reshape(updates, [-1]), op.Reshape(targets, [-1])
    chosen = positions_where(op.IsNaN(op.Cast(updates, to=FLOAT)) & (targets >= op.CastLike(0, targets)))
    flat = op.ScatterElements(
        op.Reshape(result, [-1]), op.Gather(targets, chosen), op.Gather(updates, chosen)
    )
    return op.Reshape(flat, op.Shape(result), allowzero=1)


@twin(lambda dtype: (INDEX,), *cases(sorted_indices=[False, True]), types=INDEX_ONLY)
def sorted_runs(index, *, sorted_indices=False):
    if sorted_indices:
        order = op.Range(0, op.Size(index), 1)
    else:
        given = index
        index, order = branch(
            holds(index[:-1] <= index[1:]),
            lambda: (given, op.Range(0, op.Size(given), 1)),
            lambda: op.TopK(given, op.Shape(given), largest=0, outputs=2),
        )
    starts = positions_where(op.Concat([True], index[1:] != index[:-1], axis=0))
    return order, op.Gather(index, starts), starts


@twin(lambda dtype: (np.tile(INDEX, 3), ints(0), ints(4)), types=INDEX_ONLY)
def sorted_runs_in_lanes(index, lowest, span):
    count = op.Shape(index)
    lanes = op.Min(count / span / 2 * 2, 16)
    length = (count + lanes - 1) / lanes
    padded = op.Concat(index - lowest, op.Expand(span, lanes * length - count), axis=0)
    matrix = op.Reshape(padded, op.Concat(lanes, length, axis=0))
    values, positions = op.TopK(matrix, length, largest=0, outputs=2)
    zeros = op.Expand(0, op.Concat(lanes, span + op.CastLike(1, span), axis=0))
    tallies = op.ScatterElements(zeros, values, op.Expand(1, op.Shape(values)), axis=1, reduction="add")
    totals = op.Gather(op.CumSum(tallies, 0), -1)
    starts = op.CumSum(totals, 0, exclusive=1)
    moves = starts + op.CumSum(tallies, 0, exclusive=1) - op.CumSum(tallies, 1, exclusive=1)
    places = op.GatherElements(moves, values, axis=1) + op.Range(0, op.Squeeze(length, [0]), 1)
    lane_starts = op.Unsqueeze(op.Range(0, op.Squeeze(lanes, [0]), 1) * length, [1])
    order = op.ScatterElements(padded, op.Reshape(places, [-1]), op.Reshape(positions + lane_starts, [-1]))
    present = positions_where(totals[:-1] > 0)
    return op.Slice(order, [0], count), present + lowest, op.GatherElements(starts, present)


@twin(lambda dtype: (np.tile(INDEX, 1000),), types=INDEX_ONLY)
def fast_sorted_runs(index):
    count, lowest, highest = op.Shape(index), op.ReduceMin(index), op.ReduceMax(index)
    dense = (lowest > -count) & (highest < count) & (highest - lowest < count / 2) & (count >= 4096)

    def in_lanes():
        gap = highest - lowest
        order, keys, starts = sorted_runs_in_lanes(index, lowest, gap + op.CastLike(1, gap))
        return keys, order, starts

    def at_once():
        order, keys, starts = sorted_runs(index)
        return keys, order, starts

    sample = op.Slice(index, [0], count, [0], count / 256 + 1)
    keys, order, starts = branch(
        op.Squeeze(dense, [0]) & ~holds(sample[:-1] <= sample[1:]), in_lanes, at_once
    )
    return order, keys, starts


@twin(lambda dtype: (ints(10**5), ints(9)), *cases(sorted_indices=[False, True]), types=INDEX_ONLY)
def tree_pays(count, width, *, sorted_indices):
    elements = count * width
    wide = width >= op.CastLike(8 if sorted_indices else 16, width)
    return op.Squeeze(wide & (elements >= op.CastLike(2**17, elements)), [0])


@twin(
    lambda dtype: (INDEX, ints(2**17)),
    *cases(target=[*TARGETS, "onnxruntime"], sorted_indices=[False, True]),
    types=INDEX_ONLY,
)
def plan_rows(index, width, *, sorted_indices=False, target="onnxruntime"):
    if target == "native":
        return NO_PLAN
    if target == "portable":
        return branch(op.Size(index) > 0, lambda: op.Concat(*sorted_runs(index), axis=0), lambda: NO_PLAN)

    def plan():
        runs = sorted_runs(index, sorted_indices=True) if sorted_indices else fast_sorted_runs(index)
        return op.Concat(*runs, axis=0)

    return branch(tree_pays(op.Shape(index), width, sorted_indices=sorted_indices), plan, lambda: NO_PLAN)


@twin(lambda dtype: (INDEX.astype(dtype), ints(2**17)), types=("int32", "uint8"))
def plan_index(indices, width, *, sorted_indices=False):
    return plan_rows(op.Reshape(as_index(indices), [-1]), width, sorted_indices=sorted_indices)


@twin(one_tensor, *AXES)
def row_width(x, *, axis):
    before, _, after = around_axis(op.Shape(x), axis=axis)
    return before * after


@twin(lambda dtype: (PLAN, INDEX, ints(3)), *cases(drop=[True, False]), types=INDEX_ONLY)
def read_groups(plan, index, size, *, drop):
    length = op.Shape(index)
    groups = (op.Shape(plan) - length) / 2
    order, keys, starts = op.Split(plan, op.Concat(length, groups, groups, axis=0), outputs=3)
    counts = op.Concat(starts[1:], length, axis=0) - starts
    if drop:
        inside = positions_where((keys >= op.CastLike(0, keys)) & (keys < size))
        keys, starts, counts = (op.GatherElements(part, inside) for part in (keys, starts, counts))
    else:
        keys = require(keys, (keys >= -size) & (keys < size), that="in range")
    return order, require(keys, keys[:-1] < keys[1:], that="sorted"), starts, counts


@twin(lambda dtype: (values(dtype, 2, 3, 4),), *cases(reduction=COMBINING))
def reduce_blocks(blocks, *, reduction):
    reduce = {"add": op.ReduceSum, "mul": op.ReduceProd, "max": op.ReduceMax, "min": op.ReduceMin}[reduction]
    return branch(
        is_float(blocks),
        lambda: reduce(blocks, [1], keepdims=0),
        lambda: repeat(
            op.Gather(op.Shape(blocks), 1) - 1,
            lambda slot, result: combine(result, op.Gather(blocks, slot + 1, axis=1), reduction=reduction),
            op.Gather(blocks, 0, axis=1),
        ),
    )


def blocks_of_rows(dtype):
    return values(dtype, 5, 2), PLAN[:5], ints(0, 2), ints(2, 3), 3


@twin(blocks_of_rows, *cases(reduction=COMBINING))
def reduce_padded(rows, order, begins, lengths, longest, *, reduction):
    steps = op.Unsqueeze(op.Range(op.CastLike(0, longest), longest, op.CastLike(1, longest)), [1])
    slots = op.Min(steps, lengths - op.CastLike(1, lengths)) + begins
    members = op.Reshape(op.GatherElements(order, op.Reshape(slots, [-1])), op.Shape(slots))
    if reduction not in SELECTING:
        shape = op.Concat([1], op.Gather(op.Shape(rows), [1]), axis=0)
        rows = op.Concat(op.Expand(identity_like(rows, reduction=reduction), shape), rows, axis=0)
        members = (members + op.CastLike(1, members)) * op.Cast(steps < lengths, to=INT64)
    return reduce_blocks(op.Gather(rows, op.Transpose(members)), reduction=reduction)


@twin(lambda dtype: (*blocks_of_rows(dtype)[2:], 2), types=INDEX_ONLY)
def chunks_by_length(begins, lengths, longest, per_chunk):
    classes = op.Range(op.CastLike(0, longest), longest, op.CastLike(1, longest))
    own = op.Unsqueeze(lengths - op.CastLike(1, lengths), [1])
    seen = op.CumSum(op.Cast(own == classes, to=INT32), 0)
    chunks = (op.Cast(op.Gather(seen, -1), to=INT64) + (per_chunk - op.CastLike(1, per_chunk))) / per_chunk
    ends = op.CumSum(chunks, 0)
    ranks = op.Cast(op.Squeeze(op.GatherElements(seen, own, axis=1), [1]), to=INT64)
    places = op.GatherElements((ends - chunks) * per_chunk - 1, lengths - op.CastLike(1, lengths)) + ranks
    table = op.ScatterElements(
        op.Expand(op.CastLike(0, begins), op.Gather(ends, [-1]) * per_chunk), places, begins
    )
    passed = op.Unsqueeze(op.Range(0, op.Gather(ends, -1), 1), [1]) >= ends
    chunk_lengths = op.ReduceSum(op.Cast(passed, to=INT64), [1], keepdims=0) + 1
    return op.Reshape(table, op.Concat(op.Gather(ends, [-1]), [-1, 1], axis=0)), chunk_lengths, places


@twin(blocks_of_rows, {"reduction": "add"})
def reduce_by_length(rows, order, begins, lengths, longest, *, reduction):
    fitting = 2**20 / (longest * op.Gather(op.Shape(rows), 1))
    per_chunk = op.Min(op.Size(begins) / (longest * op.CastLike(2, longest)), fitting) + 1
    table, chunk_lengths, places = chunks_by_length(begins, lengths, longest, per_chunk)

    def one_chunk(chunk, running):
        slots = op.Gather(table, chunk) + op.Range(0, op.Gather(chunk_lengths, chunk), 1)
        members = op.Reshape(op.GatherElements(order, op.Reshape(slots, [-1])), op.Shape(slots))
        return running, reduce_blocks(op.Gather(rows, members), reduction=reduction)

    body = graph(one_chunk, [Value(INT64), Value(BOOL)])
    return op.Flatten(op.Loop(op.Size(chunk_lengths), True, body=body), axis=-1), places


def groups(dtype):
    return values(dtype, 30, 2), np.arange(30), ints(0, 2), ints(2, 28)


@twin(lambda dtype: (ints(2, 28), 2**16), types=INDEX_ONLY)
def block_length(counts, width):
    members, longest = op.ReduceSum(counts, keepdims=0), op.ReduceMax(counts, keepdims=0)
    groups = op.Size(counts)
    elements = members * width
    large = elements >= op.CastLike(2**21, elements)
    factor = op.Where(large, op.CastLike(8, members), op.CastLike(3, members))
    usual = op.Min(factor * members / (2 * groups) + 1, 32, longest)
    return op.Where(longest * groups * width <= 2**20, longest, usual), large


@twin(lambda dtype: (ints(0, 2), ints(2, 28), 8), types=INDEX_ONLY)
def cut_blocks(starts, counts, length):
    blocks = (counts + (length - op.CastLike(1, length))) / length
    firsts = op.CumSum(blocks, 0, exclusive=1)
    total = op.ReduceSum(blocks, keepdims=0)
    numbers = op.Range(op.CastLike(0, total), total, op.CastLike(1, total))
    zeros = numbers * op.CastLike(0, numbers)
    owners = op.CumSum(op.ScatterElements(zeros, firsts, op.Min(firsts, op.CastLike(1, firsts))), 0)
    begins = op.GatherElements(starts - firsts * length, owners) + numbers * length
    return begins, op.Min(op.GatherElements(starts + counts, owners) - begins, length), firsts, blocks


@twin(groups, {"reduction": "add"})
def reduce_groups(rows, order, starts, counts, *, reduction):
    width = op.Gather(op.Shape(rows), 1)

    def level(counts, groups, order, result, rows, starts):
        length, large = block_length(counts, width)
        begins, lengths, firsts, blocks = cut_blocks(starts, counts, length)
        operands = rows, order, begins, lengths, length
        places, table = branch(
            large,
            lambda: reduce_by_length(*operands, reduction=reduction)[::-1],
            lambda: (op.Range(0, op.Size(begins), 1), reduce_padded(*operands, reduction=reduction)),
        )
        written = branch(
            op.Size(result) == 0,
            lambda: op.Gather(table, op.GatherElements(places, firsts)),
            lambda: write_rows(result, groups, op.Gather(table, op.GatherElements(places, firsts))),
        )
        unfinished = positions_where(blocks > 1)
        left, firsts, blocks = (op.GatherElements(part, unfinished) for part in (groups, firsts, blocks))
        return op.Size(left) > 0, blocks, left, places, written, table, firsts

    groups = op.Range(0, op.Size(counts), 1)
    return repeat_while(op.Size(groups) > 0, level, counts, groups, order, rows[:0], rows, starts)[3]


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 1), values(dtype, 2, 2)), {"reduction": "add"})
def merge_rows(data, keys, rows, *, reduction):
    return write_rows(data, keys, combine(op.Gather(data, keys), rows, reduction=reduction))


@twin(
    lambda dtype: (values(dtype, 4, 2), ints(-1, 3), values(dtype, 2, 2)),
    *cases(reduction=["add"], drop=[False, True]),
)
def merge_groups(data, keys, reduced, *, reduction, drop):
    def apart():
        wrapped = positions_where(keys < op.CastLike(0, keys))
        others = positions_where(keys >= op.CastLike(0, keys))
        result = merge_rows(data, op.Gather(keys, wrapped), op.Gather(reduced, wrapped), reduction=reduction)
        return merge_rows(result, op.Gather(keys, others), op.Gather(reduced, others), reduction=reduction)

    def together():
        return branch(
            op.Size(keys) == op.Gather(op.Shape(data), 0),
            lambda: combine(data, op.Reshape(reduced, op.Shape(data)), reduction=reduction),
            lambda: merge_rows(data, keys, reduced, reduction=reduction),
        )

    if drop:
        return together()
    first = op.Gather(keys, 0)
    return branch(first < op.CastLike(0, first), apart, together)


@twin(planned_rows, *cases(reduction=["add"], drop=[False, True], source=[False, True]))
def scatter_by_tree(data, index, updates, plan, source=None, *, reduction, drop):
    order, keys, starts, counts = read_groups(plan, index, op.Shape(data, end=1), drop=drop)
    if source is not None:
        numbers = op.Range(0, op.Gather(op.Shape(updates), 0), 1)
        order = op.GatherElements(numbers, op.GatherElements(source, order))
    reduced = reduce_groups(updates, order, starts, counts, reduction=reduction)
    return merge_groups(data, keys, reduced, reduction=reduction, drop=drop)


@twin(rows, *cases(reduction=["add", None]))
def scatter_columns(data, index, updates, *, reduction):
    size, width = op.Shape(data, end=1), op.Shape(data, start=1)
    step = op.Max(2**17 / op.Max(width, 1), 4 * size)

    def one_chunk(chunk, columns):
        start = chunk * step
        part = op.Transpose(op.Slice(updates, start, start + step, [0]))
        indices = op.Expand(op.Slice(index, start, start + step), op.Shape(part))
        return op.ScatterElements(columns, indices, part, axis=1, reduction=reduction)

    chunks = op.Squeeze((op.Shape(index) + step - 1) / step, [0])
    return op.Transpose(repeat(chunks, one_chunk, op.Transpose(data)))


@twin(rows, *cases(reduction=["add", "none", "none"], target=TARGETS[:2]))
def apply_operator(data, index, updates, *, reduction, target):
    attribute = None if reduction == "none" else reduction
    if target == "native":
        return op.ScatterND(data, op.Unsqueeze(index, [1]), updates, reduction=attribute)

    def scatter(indices):
        return op.ScatterElements(data, indices, updates, reduction=attribute)

    return branch(
        op.Size(updates) > op.Max(op.Size(index), 2 * op.Size(data), 2**14),
        lambda: scatter_columns(data, index, updates, reduction=attribute),
        lambda: branch(
            op.Gather(op.Shape(updates), 1) == 1,
            lambda: scatter(op.Unsqueeze(index, [1])),
            lambda: scatter(
                op.Squeeze(
                    op.Expand(op.Unsqueeze(index, [1]), op.Concat([1], op.Shape(updates), axis=0)), [0]
                )
            ),
        ),
    )


@twin(rows, *cases(reduction=["add"], drop=[True, False], target=TARGETS[:2], source=[False, True]))
def scatter_directly(data, index, updates, source=None, *, reduction, drop, target):
    options = {"reduction": reduction, "target": target}
    if source is not None:
        updates = op.Gather(updates, source)
    if not drop:
        return apply_operator(data, index, updates, **options)
    size = op.Gather(op.Shape(data), 0)

    def all_inside():
        lowest = op.ReduceMin(index, keepdims=0)
        return (lowest >= op.CastLike(0, lowest)) & (op.ReduceMax(index, keepdims=0) < size)

    def with_spare_row():
        clipped = op.Clip(index, op.CastLike(-1, index), size)
        return apply_operator(op.Pad(data, [0, 0, 1, 0]), clipped, updates, **options)[:-1]

    unknown = constant(False)
    inside = branch(op.Size(data) > op.Size(index), all_inside, lambda: unknown)
    return branch(inside, lambda: apply_operator(data, index, updates, **options), with_spare_row)


@twin(
    lambda dtype: (values(dtype, 4, 2), *rows(dtype)),
    *cases(drop=[False, True], source=[False, True]),
)
def restore_nans(result, data, index, updates, source=None, *, drop):
    def restore():
        members = updates if source is None else op.Gather(updates, source)
        size, width = op.Gather(op.Shape(data), 0), op.Gather(op.Shape(data), 1)
        inside = (index >= op.CastLike(0, index)) & (index < size)
        rows = op.Where(inside, index, op.CastLike(-1, index) if drop else index + size)
        targets = op.Unsqueeze(rows * width, [1]) + op.Range(0, width, 1)
        return write_nans(write_nans(result, targets, members), op.Range(0, op.Size(data), 1), data)

    return branch(may_hold_nan(updates) | may_hold_nan(data), restore, lambda: result)


@twin(planned_rows, *cases(reduction=["max", "add"], drop=[False], target=TARGETS, source=[False, True]))
def reduce_rows(data, index, updates, plan, source=None, *, reduction, drop, target="onnxruntime"):
    options = {"reduction": reduction, "drop": drop}

    def by_tree():
        return scatter_by_tree(data, index, updates, plan, source, **options)

    def directly():
        return scatter_directly(data, index, updates, source, **options, target=target)

    if target == "native":
        result = directly()
    elif target == "portable":
        result = branch(op.Size(index) * op.Gather(op.Shape(data), 1) > 0, by_tree, lambda: data)
    else:
        result = branch(op.Size(plan) * (op.Gather(op.Shape(data), 1) / 8) >= 2**14, by_tree, directly)
    return restore_nans(result, data, index, updates, source, drop=drop) if reduction in SELECTING else result


@twin(
    lambda dtype: (INDEX, ints(4), PLAN), *cases(drop=[True, False], target=TARGETS[::-1]), types=INDEX_ONLY
)
def count_rows(index, size, plan, *, drop, target="onnxruntime"):
    zeros = op.Expand(0, op.Concat(size, op.CastLike([1], size), axis=0))
    if target != "portable":
        ones = op.Expand(1, op.Concat(op.Shape(index), [1], axis=0))
        return scatter_directly(zeros, index, ones, reduction="add", drop=drop, target=target)

    def from_plan():
        _, keys, _, counts = read_groups(plan, index, size, drop=drop)
        return merge_groups(zeros, keys, op.Unsqueeze(counts, [1]), reduction="add", drop=drop)

    return branch(op.Size(index) > 0, from_plan, lambda: zeros)


@twin(lambda dtype: (values(dtype, 4, 5), INDEX))
def winners_pay(data, index):
    size, width = op.Gather(op.Shape(data), 0), op.Gather(op.Shape(data), 1)
    return (width >= 4) & (op.Size(index) * width > size)


@twin(planned_rows, *cases(drop=[False], target=TARGETS, source=[False, True, True]))
def replace_rows(data, index, updates, plan, source=None, *, drop, target="onnxruntime"):
    def directly():
        return scatter_directly(data, index, updates, source, reduction="none", drop=drop, target=target)

    def by_winners():
        nobody = op.Expand(-1, op.Concat(op.Shape(data, end=1), [1], axis=0))
        positions = op.Unsqueeze(op.Range(0, op.Size(index), 1), [1])
        if target == "portable":
            last = reduce_rows(nobody, index, positions, plan, reduction="max", drop=drop)
        else:
            last = scatter_directly(nobody, index, positions, reduction="none", drop=drop, target=target)
        last = op.Squeeze(last, [1])
        named = positions_where(last >= 0)
        winners = op.Gather(last, named)
        return write_rows(
            data, named, op.Gather(updates, winners if source is None else op.Gather(source, winners))
        )

    if target == "onnxruntime":
        return branch(winners_pay(data, index), by_winners, directly)
    return directly() if target == "native" else by_winners()


@twin(one_tensor, types=("int32", "int64", "uint64"))
def halves(x):
    whole = op.Cast(x, to=INT64)
    lower = whole % 2**32
    upper = (whole - lower) / 2**32
    return op.Concat(branch(is_uint64(x), lambda: upper % 2**32, lambda: upper), lower, axis=1)


@twin(lambda dtype: (*planned_rows(dtype), ints(2, 1, 4, 2)[:, None]), {"drop": False})
def average_rows(data, index, updates, plan, counts, source=None, *, drop):
    def of_floats():
        return reduce_rows(data, index, updates, plan, source, reduction="add", drop=drop) / op.CastLike(
            counts, data
        )

    def of_integers():
        sums = reduce_rows(halves(data), index, halves(updates), plan, source, reduction="add", drop=drop)
        width = op.Shape(data, start=1)
        upper, lower = op.Split(sums, op.Concat(width, width, axis=0), axis=1, outputs=2)
        carry = upper % counts
        return op.CastLike((upper - carry) / counts * 2**32 + (carry * 2**32 + lower) / counts, data)

    return branch(is_float(data), of_floats, of_integers)


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 1), values(dtype, 2, 2)), *cases(reduction=["add", "none"]))
def merge_unique(data, index, updates, *, reduction):
    if reduction == "none":
        return write_rows(data, index, updates)
    return op.CastLike(merge_rows(widened(data), index, widened(updates), reduction=reduction), data)


@twin(
    lambda dtype: (values(dtype, 4, 2), ints(3, -1), values(dtype, 2, 2)),
    *cases(reduction=["add", "none"], drop=[True, False]),
)
def scatter_unique(data, index, updates, *, reduction, drop):
    size = op.Shape(data, end=1)
    if not drop:
        index = require(index, (index >= -size) & (index < size), that="in range")
        return merge_unique(data, index, updates, reduction=reduction)
    inside = positions_where((index >= op.CastLike(0, index)) & (index < size))
    return branch(
        op.Size(inside) == op.Size(index),
        lambda: merge_unique(data, index, updates, reduction=reduction),
        lambda: merge_unique(data, op.Gather(index, inside), op.Gather(updates, inside), reduction=reduction),
    )


@twin(
    rows,
    {"reduction": "mean"},
    {"reduction": "mean", "include_self": False, "plan": True},
    {"reduction": "none", "source": True, "drop": True},
    {"reduction": "max", "include_self": False, "sorted_indices": True},
    {"reduction": "add", "unique_indices": True, "source": True},
)
def scatter_rows(
    data,
    index,
    updates,
    plan=None,
    source=None,
    *,
    reduction,
    drop=False,
    include_self=True,
    blank=False,
    unique_indices=False,
    sorted_indices=False,
):
    if unique_indices and (reduction != "mean" or not include_self):
        rows = updates if source is None else op.Gather(updates, source)
        return scatter_unique(data, index, rows, reduction=reduction if include_self else "none", drop=drop)
    if source is not None:
        table, given = updates, source
        source, updates = branch(
            op.Gather(op.Shape(table), 0) > op.Size(given),
            lambda: (op.Range(0, op.Size(given), 1), op.Gather(table, given)),
            lambda: (given, table),
        )
    if plan is None:
        width = [0] if reduction == "none" else op.Shape(data, start=1)
        plan = plan_rows(index, width, sorted_indices=sorted_indices)
    if reduction == "none":
        return replace_rows(data, index, updates, plan, source, drop=drop)
    start = widened(data)
    clear = not include_self and not blank
    if reduction == "mean" or clear:
        counts = count_rows(index, op.Shape(data, end=1), plan, drop=drop)
    if clear:
        named = positions_where(op.Squeeze(counts, [1]) > 0)
        shape = op.Concat(op.Shape(named), op.Shape(data, start=1), axis=0)
        start = write_rows(start, named, op.Expand(identity_like(start, reduction=reduction), shape))
    if reduction == "mean":
        counts = counts + 1 if include_self else op.Max(counts, 1)
        result = average_rows(start, index, widened(updates), plan, counts, source, drop=drop)
    else:
        result = reduce_rows(start, index, widened(updates), plan, source, reduction=reduction, drop=drop)
    return op.CastLike(result, data)


@twin(lambda dtype: (ints(4, 2), INDEX[:, None]), {"axis": 0}, types=INDEX_ONLY)
def flat_positions(shape, indices, *, axis):
    size, count = op.Gather(shape, [axis]), op.ReduceProd(shape, keepdims=0)
    numbering = op.Range(op.CastLike(0, count), count, op.CastLike(1, count))
    positions = op.GatherElements(op.Reshape(numbering, shape, allowzero=1), indices, axis=axis)
    return require(op.Reshape(positions, [-1]), (indices >= -size) & (indices < size), that="in range")


@twin(
    lambda dtype: (values(dtype, 4), INDEX, values(dtype, 5)),
    *cases(axis=[0], reduction=["max", "add", "none", "mean"]),
    {"axis": 0, "reduction": "none", "unique_indices": True},
    {"axis": -1, "reduction": "add", "target": "portable"},
)
def scatter_along(
    data, indices, updates, *, axis, reduction, include_self=True, unique_indices=False, target="onnxruntime"
):
    if unique_indices and (reduction == "none" or not include_self):
        return op.ScatterElements(data, indices, updates, axis=axis)
    if target == "portable" or reduction == "mean" or not include_self:
        index = flat_positions(op.Shape(data), indices, axis=axis)
        options = {"reduction": reduction, "include_self": include_self, "unique_indices": unique_indices}
        column = scatter_rows(op.Reshape(data, [-1, 1]), index, op.Reshape(updates, [-1, 1]), **options)
        return op.Reshape(column, op.Shape(data), allowzero=1)
    if reduction == "none":
        return op.ScatterElements(data, indices, updates, axis=axis)
    start, updates = widened(data), widened(updates)
    plain = op.ScatterElements(start, indices, updates, axis=axis, reduction=reduction)
    if reduction not in SELECTING:
        return op.CastLike(plain, data)

    def restore():
        targets = flat_positions(op.Shape(data), indices, axis=axis)
        return write_nans(write_nans(plain, targets, updates), op.Range(0, op.Size(start), 1), start)

    return op.CastLike(branch(may_hold_nan(updates) | may_hold_nan(start), restore, lambda: plain), data)
