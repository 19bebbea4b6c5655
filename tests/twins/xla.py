"""Twins of XLA's scatter. They share with the library only `Axes`, which holds no tensor."""

import numpy as np

import scatterfuncs as sf
from scatterfuncs.functions.xla.axes import Axes
from tests.twins.builder import INT64, Twin, branch, op, repeat, repeat_while, twin
from tests.twins.core.guards import as_index, holds, require, same_shape
from tests.twins.core.layout import around_axis, element_count, positions_where, to_rows, write_rows
from tests.twins.core.plan import plan_rows, sorted_runs
from tests.twins.core.rows import scatter_rows
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, values

ROWS = sf.ScatterDims((1,), (0,), (0,), 1)
COLUMNS = sf.ScatterDims((0,), (1,), (1,), -1)
BATCHED = sf.ScatterDims((1,), (1,), (2, 1), 1, (0,), (2,))
SCALAR = sf.ScatterDims((), (), (), 1)
EVERY_DIMS = [ROWS, COLUMNS, BATCHED, SCALAR]


@sf.script()
def decay(old, new):
    return old * 3 + new


@sf.script()
def cross(a, b, new_a, new_b):
    return b + new_a, a - new_b


def expanded_decay(old, new):
    return old * op.CastLike(3, old) + new


def expanded_cross(a, b, new_a, new_b):
    return b + new_a, a - new_b


def apply(combiner, *operands):
    """Call the twin of a combiner above. It is not declared, as it is no part of the library."""
    return several(Twin(expanded_decay if combiner is decay else expanded_cross, None, (), ())(*operands))


def several(x):
    return x if isinstance(x, tuple) else (x,)


def append_one(shape):
    return op.Concat(shape, op.CastLike([1], shape), axis=0)


@twin(lambda dtype: (ints(2, 3, 4),), types=INDEX_ONLY)
def strides_of(sizes):
    numbers = op.Range(0, op.Size(sizes), 1)
    later = op.Where(op.Unsqueeze(numbers, [1]) < numbers, sizes, op.CastLike(1, sizes))
    return op.ReduceProd(later, [1], keepdims=0)


@twin(lambda dtype: (ints(2, 3, 4), ints(2, 1, 4)), types=INDEX_ONLY)
def fold_filled(sizes, window):
    filled = op.CumSum(op.Cast(sizes != window, to=INT64), 0, reverse=1) == 0
    return (
        op.Where(filled, op.CastLike(1, sizes), sizes),
        op.Where(filled, op.CastLike(1, window), window),
        op.ReduceProd(op.Where(filled, sizes, op.CastLike(1, sizes))),
    )


@twin(lambda dtype: (ints(0, 42, -18), ints(24)), types=INDEX_ONLY)
def common_divisor(numbers, divisor):
    def any_left(rests):
        largest = op.ReduceMax(rests, keepdims=0)
        return largest > op.CastLike(0, largest)

    def step(divisor, rests):
        rests = op.Concat(op.Gather(rests, positions_where(rests > op.CastLike(0, rests))), divisor, axis=0)
        divisor = op.ReduceMin(rests)
        rests = rests % divisor
        return any_left(rests), divisor, rests

    rests = numbers % divisor
    rests = op.Concat(rests, op.CastLike([0], rests), axis=0)
    return repeat_while(any_left(rests), step, divisor, rests)[0]


@twin(lambda dtype: (ints(3, 8), ints(2, 4), ints(1, 2)), types=INDEX_ONLY)
def window_offsets(sizes, window, steps):
    strides = strides_of(sizes)

    def step(dimension, offsets):
        length = op.Gather(window, dimension)
        along = op.Range(op.CastLike(0, length), length, op.Gather(steps, dimension))
        return op.Reshape(op.Unsqueeze(offsets, [1]) + along * op.Gather(strides, dimension), [-1])

    return repeat(op.Size(sizes), step, op.Expand(op.CastLike(0, sizes), [1]))


@twin(lambda dtype: (ints(0, 10), ints(3, 8), ints(2, 4), ints(5), 80), types=INDEX_ONLY)
def window_rows(corners, sizes, window, width, count):
    window = window * op.Min(count, op.CastLike(1, count))

    def whole():
        index = op.Identity(corners)
        return index, op.CastLike([1], index)

    def partial():
        last = op.CumSum(op.Cast(sizes != window, to=INT64), 0, exclusive=1, reverse=1) == 0
        line = op.ReduceProd(op.Where(last, sizes, op.CastLike(1, sizes)))
        run = op.ReduceProd(op.Where(last, window, op.CastLike(1, window)))
        joined = common_divisor(op.Concat(corners, line, axis=0), op.Max(run, op.CastLike(1, run)))
        offsets = window_offsets(sizes, window, op.Where(last, joined, op.CastLike(1, joined)))
        return op.Reshape(op.Unsqueeze(corners / joined, [1]) + offsets / joined, [-1]), joined

    rows = op.ReduceProd(window, keepdims=0)
    index, joined = branch(rows == op.CastLike(1, rows), whole, partial)
    width = width * joined
    shape = op.Concat(op.ReduceProd(sizes) / joined, width, axis=0)
    return index, shape, op.Concat(op.Shape(index), width, axis=0)


@twin(lambda dtype: (ints(4, 2), ints(5), ints(5, 2)), *cases(dims=EVERY_DIMS), types=INDEX_ONLY)
def measure_scatter(operand, indices, updates, *, dims):
    axes, axis = Axes(dims), dims.index_vector_dim
    sizes = op.Gather(append_one(operand), [-1, *axes.order])
    window = op.Gather(append_one(updates), axes.window_sources)
    if axis == -1:
        counts, depth = indices[:-1], op.Gather(indices, [-1])
    else:
        counts = op.Concat(indices[:axis], indices[axis + 1 :], axis=0)
        depth = op.Gather(append_one(indices), [axis])
    outside = op.Concat(op.Gather(updates, ints(*axes.counting)), updates[axes.named :], axis=0)
    fits = op.Concat(
        op.Shape(operand) == dims.operand_rank,
        op.Shape(updates) >= axes.named,
        depth == op.CastLike(len(axes.indexed), depth),
        same_shape(outside, counts),
        (window <= sizes) | [source == -1 for source in axes.window_sources],
        *[op.Gather(counts, [place]) == op.Gather(sizes, [d]) for place, d in axes.batching],
        axis=0,
    )
    return sizes, require(window, fits, that="shapes fit"), counts


@twin(lambda dtype: (ints(2, 3, 2), 5), {"axis": 1}, types=INDEX_ONLY)
def batch_positions(counts, stride, *, axis):
    before, length, after = around_axis(counts, axis=axis)
    count = op.Squeeze(length, [0])
    positions = op.Unsqueeze(op.Range(op.CastLike(0, count), count, op.CastLike(1, count)) * stride, [1])
    return op.Reshape(op.Expand(positions, op.Concat(before, length, after, axis=0)), [-1])


@twin(
    lambda dtype: (values(dtype, 3, 2, 2), ints(1, 2, 6, 7), ints(1, 1, 1, 2), ints(3, 2)),
    *cases(dims=[BATCHED, ROWS, COLUMNS, SCALAR], mode=["drop", "drop", "clip"]),
    types=("int8", "int64", "uint64"),
)
def window_corners(indices, sizes, window, counts, *, dims, mode):
    axes = Axes(dims)
    strides, limits = strides_of(sizes), sizes - window
    starts = []
    if len(axes.indexed) == 1:
        starts = [op.Reshape(as_index(indices), [-1])]
    elif axes.indexed:
        entries = to_rows(as_index(indices), axis=dims.index_vector_dim)
        starts = [op.Gather(entries, entry) for entry in range(len(axes.indexed))]
    if mode == "drop" and axes.indexed == [1] and not axes.may_overlap and not axes.batching:
        return op.Clip(starts[0], -1, op.Gather(sizes, 1)) * op.Gather(strides, 1)
    clipped = [op.Clip(x, 0, op.Gather(limits, d)) for x, d in zip(starts, axes.indexed, strict=True)]
    terms = [x * op.Gather(strides, d) for x, d in zip(clipped, axes.indexed, strict=True)]
    terms = terms or [op.Expand(0, element_count(counts))]
    terms += [batch_positions(counts, op.Gather(strides, d), axis=place) for place, d in axes.batching]
    corners = sum(terms[1:], terms[0])
    if mode == "clip" or not starts:
        return corners
    inside = starts[0] == clipped[0]
    for start, moved in zip(starts[1:], clipped[1:], strict=True):
        inside = inside & (start == moved)
    return op.Where(inside, corners, op.Gather(strides, 0))


@twin(lambda dtype: (values(dtype, 2, 3, 2, 2), ints(8, 3)), {"perm": (0, 2, 1)})
def transpose_named(updates, shape, *, perm):
    named = len(perm) - 1
    sizes = op.Concat(op.Shape(updates, end=named), element_count(op.Shape(updates, start=named)), axis=0)
    return op.Reshape(op.Transpose(op.Reshape(updates, sizes, allowzero=1), perm=perm), shape, allowzero=1)


@twin(
    lambda dtype: (values(dtype, 2, 3, 2), ints(4, 3)),
    *cases(dims=[ROWS, sf.ScatterDims((0, 2), (2,), (2,), 1), SCALAR]),
)
def update_rows(updates, shape, *, dims):
    axes = Axes(dims)

    def as_they_lie():
        return op.Reshape(updates, shape, allowzero=1)

    def transposed():
        return transpose_named(updates, shape, perm=(*axes.counting, axes.named, *axes.window_order))

    if not axes.windows:
        return as_they_lie()
    if [*axes.counting, *axes.window_order] != list(range(axes.named)):
        return transposed()
    return branch(op.Shape(op.Shape(updates)) == axes.named, as_they_lie, transposed)


def combiners(*names, **more):
    """A case for one operand and one for two, with the tuples called `names`."""
    return cases(combiner=[decay, cross], **dict.fromkeys(names, (1, 2)), **more)


@twin(
    lambda dtype: (values(dtype, 4, 2), ints(3, 0), values(dtype, 5, 2), ints(1, 4)),
    *combiners("rows", "updates"),
)
def combine_round(rows, places, updates, sources, *, combiner):
    merged = apply(combiner, *[op.Gather(x, places) for x in rows], *[op.Gather(x, sources) for x in updates])
    return tuple(write_rows(x, places, new) for x, new in zip(rows, merged, strict=True))


@twin(
    lambda dtype: (
        values(dtype, 4, 2),
        ints(0, 2, 3),
        values(dtype, 5, 2),
        ints(1, 0, 2, 4, 3),
        ints(0, 1, 4),
        ints(1, 4, 5),
    ),
    *combiners("data", "updates"),
)
def combine_runs(data, keys, updates, order, starts, ends, *, combiner):
    def one_table(*state):
        *data, ends, keys, starts = state

        def one_round(places, *state):
            *rows, starts = state
            sources = op.Gather(order, op.Gather(starts, places))
            rows = several(combine_round(tuple(rows), places, updates, sources, combiner=combiner))
            starts = starts + op.CastLike(1, starts)
            places = positions_where(starts < ends)
            return op.Size(places) * 2 > op.Size(keys), places, *rows, starts

        places = positions_where(starts < ends)
        rows = [op.Gather(x, keys) for x in data]
        places, *rows, starts = repeat_while(
            op.Size(places) * 2 > op.Size(keys), one_round, places, *rows, starts
        )
        data = [write_rows(x, keys, new) for x, new in zip(data, rows, strict=True)]
        ends, keys, starts = (op.Gather(x, places) for x in (ends, keys, starts))
        return op.Size(keys) > 0, *data, ends, keys, starts

    return repeat_while(op.Size(keys) > 0, one_table, *data, ends, keys, starts)[: len(data)]


@twin(
    lambda dtype: (values(dtype, 3, 2), INDEX, values(dtype, 5, 2)),
    *combiners("data", "updates", unique_indices=[False, False, True]),
)
def scatter_in_order(data, index, updates, *, combiner, unique_indices):
    kept = positions_where((index >= op.CastLike(0, index)) & (index < op.Shape(data[0], end=1)))
    index = op.Gather(index, kept)
    if unique_indices:
        return combine_round(data, index, updates, kept, combiner=combiner)

    def in_rounds():
        order, keys, starts = sorted_runs(index)
        ends = op.Concat(starts[1:], op.Shape(kept), axis=0)
        return combine_runs(data, keys, updates, op.Gather(kept, order), starts, ends, combiner=combiner)

    return branch(op.Size(kept) > 0, in_rounds, lambda: data)


@twin(lambda dtype: (np.arange(2**14), ints(8)), *cases(sorted_indices=[True, False]), types=INDEX_ONLY)
def plan_windows(index, width, *, sorted_indices):
    if not sorted_indices:
        return plan_rows(index, width)
    return branch(
        holds(index[:-1] <= index[1:]),
        lambda: plan_rows(index, width, sorted_indices=True),
        lambda: plan_rows(index, width),
    )


@twin(
    lambda dtype: (values(dtype, 3, 2), INDEX, values(dtype, 5, 2)),
    {"dims": ROWS, "reduction": "add", "sorted_indices": True},
    {"dims": COLUMNS, "reduction": "none", "unique_indices": True},
    {"dims": BATCHED, "reduction": cross, "mode": "clip", "operand": 2, "updates": 2},
)
def xla_scatter(
    operand, indices, updates, *, dims, reduction, mode="drop", unique_indices=False, sorted_indices=False
):
    axes, operands, news = Axes(dims), several(operand), several(updates)
    shape, given = op.Shape(operands[0]), op.Shape(news[0])
    sizes, window, counts = measure_scatter(shape, op.Shape(indices), given, dims=dims)
    for other, new in zip(operands[1:], news[1:], strict=True):
        fits = op.Concat(same_shape(op.Shape(other), shape), same_shape(op.Shape(new), given), axis=0)
        window = require(window, fits, that="shapes fit")
    sizes, window, width = fold_filled(sizes, window)
    corners = window_corners(indices, sizes, window, counts, dims=dims, mode=mode)
    index, data_shape, rows_shape = window_rows(corners, sizes, window, width, op.Size(news[0]))
    if axes.transposes:
        operands = [op.Transpose(x, perm=axes.order) for x in operands]
    data = tuple(op.Reshape(x, data_shape, allowzero=1) for x in operands)
    rows = tuple(update_rows(x, rows_shape, dims=dims) for x in news)
    if isinstance(reduction, str):
        plan = plan_windows(index, data_shape[1:], sorted_indices=True) if sorted_indices else None
        options = {"reduction": reduction, "drop": True, "unique_indices": unique_indices}
        merged = scatter_rows(data[0], index, rows[0], plan, **options)
    else:
        merged = scatter_in_order(data, index, rows, combiner=reduction, unique_indices=False)
    results = tuple(op.Reshape(x, op.Shape(operands[0]), allowzero=1) for x in several(merged))
    return tuple(op.Transpose(x, perm=axes.inverse) for x in results) if axes.transposes else results


@twin(lambda dtype: (values(dtype, 3, 4), values(dtype, 2, 2), ints(5, 1)))
def dynamic_update_slice(operand, update, starts):
    shape = op.Shape(operand)
    ranks = op.Concat(op.Shape(op.Shape(update)), op.Shape(starts), axis=0)
    fits = same_shape(ranks, op.Concat(op.Shape(shape), op.Shape(shape), axis=0))
    sizes = require(op.Concat([1], shape, axis=0), fits, that="ranks fit")
    window = op.Concat([1], op.Shape(update), axis=0)
    sizes, window, width = fold_filled(sizes, require(window, window <= sizes, that="sizes fit"))
    clamped = op.Min(op.Max(op.Concat([0], as_index(starts), axis=0), 0), sizes - window)
    corner = op.ReduceSum(clamped * strides_of(sizes))
    index, data_shape, rows_shape = window_rows(corner, sizes, window, width, op.Size(update))
    data, rows = op.Reshape(operand, data_shape, allowzero=1), op.Reshape(update, rows_shape, allowzero=1)
    return op.Reshape(write_rows(data, index, rows), shape, allowzero=1)
