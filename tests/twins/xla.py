"""Twins of XLA's scatter. They share with the library only `Axes`, which holds no tensor."""

import scatterfuncs as sf
from scatterfuncs.functions.xla.axes import Axes
from tests.twins.builder import Twin, branch, op, repeat_while, twin
from tests.twins.guards import as_index, require, same_shape
from tests.twins.primitives import scatter_rows
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, values
from tests.twins.shapes import around_axis, concat, count_to, element_count, numbering, reshape, strides_of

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


@twin(lambda dtype: (ints(2, 3, 4), ints(2, 1, 4), ints(1, 0, 1) == 1), types=INDEX_ONLY)
def fold_filled(sizes, window, fills):
    filled = op.CumSum(op.Where(fills, 0, 1), 0, reverse=1) == 0
    return (
        op.Where(filled, op.CastLike(1, sizes), sizes),
        op.Where(filled, op.CastLike(1, window), window),
        op.ReduceProd(op.Where(filled, sizes, op.CastLike(1, sizes))),
    )


@twin(lambda dtype: (ints(0, 10), ints(3, 8), ints(2, 4)), *cases(along=[(0, 1), (1,)]), types=INDEX_ONLY)
def window_rows(corners, sizes, window, *, along):
    rows, strides = corners, strides_of(sizes)
    for dimension in along:
        length = op.Gather(window, dimension)
        offsets = op.Range(op.CastLike(0, length), length, op.CastLike(1, length)) * op.Gather(
            strides, dimension
        )
        rows = op.Reshape(op.Unsqueeze(rows, [1]) + offsets, [-1])
    return op.Identity(rows)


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
    return sizes, window, counts, fits


@twin(lambda dtype: (ints(2, 3, 2), 5), {"axis": 1}, types=INDEX_ONLY)
def batch_positions(counts, stride, *, axis):
    before, length, after = around_axis(counts, axis=axis)
    positions = op.Unsqueeze(count_to(length) * stride, [1])
    return op.Reshape(op.Expand(positions, op.Concat(before, length, after, axis=0)), [-1])


@twin(
    lambda dtype: (values(dtype, 3, 2, 2), ints(1, 2, 6, 7), ints(1, 1, 1, 2), ints(3, 2)),
    *cases(dims=[BATCHED, ROWS, COLUMNS, SCALAR], mode=["drop", "drop", "clip"]),
    types=("int8", "int64", "uint64"),
)
def window_corners(indices, sizes, window, counts, *, dims, mode):
    axes = Axes(dims)
    strides = strides_of(sizes) if axes.indexed or axes.batching else None
    starts = []
    if len(axes.indexed) == 1:
        starts = [op.Reshape(as_index(indices), [-1])]
    elif axes.indexed:
        entries = as_index(indices)
        starts = [
            op.Reshape(op.Gather(entries, entry, axis=dims.index_vector_dim), [-1])
            for entry in range(len(axes.indexed))
        ]
    if mode == "drop" and axes.indexed == [1] and not axes.may_overlap and not axes.batching:
        return op.Clip(starts[0], -1, op.Gather(sizes, 1)) * op.Gather(strides, 1)
    limits = sizes - window if starts else None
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


@twin(
    lambda dtype: (values(dtype, 2, 3, 2), ints(4, 3)),
    *cases(dims=[ROWS, sf.ScatterDims((0, 2), (2,), (2,), 1), SCALAR]),
)
def update_rows(updates, shape, *, dims):
    axes = Axes(dims)
    if axes.windows:
        rest = element_count(op.Shape(updates, start=axes.named))
        named = reshape(updates, concat(op.Shape(updates, end=axes.named), rest))
        updates = op.Transpose(named, perm=[*axes.counting, axes.named, *axes.window_order])
    return reshape(updates, shape)


@twin(lambda dtype: (INDEX == 2,), types=INDEX_ONLY)
def positions_where(conditions):
    return op.Squeeze(op.NonZero(conditions), [0])


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 0), values(dtype, 2, 2)))
def write_rows(data, index, rows):
    return op.ScatterND(data, op.Unsqueeze(index, [1]), rows)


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
        ids, order = op.TopK(index, op.Shape(index), largest=0, outputs=2)
        edges = positions_where(concat(op.CastLike([-1], ids), ids) != concat(ids, op.CastLike([-1], ids)))
        starts, ends = op.Slice(edges, [0], [-1]), op.Slice(edges, [1], op.Shape(edges))
        keys = op.Gather(ids, starts)
        return combine_runs(data, keys, updates, op.Gather(kept, order), starts, ends, combiner=combiner)

    return branch(op.Size(kept) > 0, in_rounds, lambda: data)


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
    sizes, window, counts, fits = measure_scatter(shape, op.Shape(indices), given, dims=dims)
    spans = [source != -1 for source in axes.window_sources]
    sizes, window, width = fold_filled(sizes, window, (sizes == window) & spans)
    corners = require(
        window_corners(indices, sizes, window, counts, dims=dims, mode=mode), fits, that="shapes fit"
    )
    for other, new in zip(operands[1:], news[1:], strict=True):
        fits = concat(same_shape(op.Shape(other), shape), same_shape(op.Shape(new), given))
        corners = require(corners, fits, that="shapes fit")
    index = window_rows(corners, sizes, window, along=tuple(d for d, span in enumerate(spans) if span))
    data_shape, rows_shape = concat(op.ReduceProd(sizes), width), concat(op.Shape(index), width)
    if axes.transposes:
        operands = [op.Transpose(x, perm=axes.order) for x in operands]
    data = tuple(op.Reshape(x, data_shape, allowzero=1) for x in operands)
    rows = tuple(update_rows(x, rows_shape, dims=dims) for x in news)
    if isinstance(reduction, str):
        merged = scatter_rows(data[0], index, rows[0], axis=0, reduction=reduction, drop=True)
    else:
        merged = scatter_in_order(data, index, rows, combiner=reduction, unique_indices=False)
    results = tuple(op.Reshape(x, op.Shape(operands[0]), allowzero=1) for x in several(merged))
    return tuple(op.Transpose(x, perm=axes.inverse) for x in results) if axes.transposes else results


@twin(lambda dtype: (values(dtype, 3, 4), values(dtype, 2, 2), ints(5, 1)))
def dynamic_update_slice(operand, update, starts):
    shape = op.Shape(operand)
    ranks = op.Concat(op.Shape(op.Shape(update)), op.Shape(starts), axis=0)
    fits = same_shape(ranks, op.Expand(op.Shape(shape), [2]))
    sizes, window = concat([1], shape), concat([1], op.Shape(update))
    corner = require(op.Constant(value_ints=[0]), fits, that="ranks fit")
    corner = require(corner, window <= sizes, that="sizes fit")
    sizes, window, width = fold_filled(sizes, window, sizes == window)
    clamped = op.Min(op.Max(concat(corner, as_index(starts)), 0), sizes - window)
    corner = op.ReduceSum(clamped * strides_of(sizes)) + corner
    rows = op.Reshape(op.Slice(numbering(sizes), window - window, window), [-1, 1]) + corner
    data = reshape(operand, concat(op.ReduceProd(sizes), width))
    return reshape(op.ScatterND(data, rows, reshape(update, concat(op.ReduceProd(window), width))), shape)
