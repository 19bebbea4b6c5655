from tests.twins.builder import BOOL, INT64, branch, op, twin
from tests.twins.element_types import widened
from tests.twins.guards import as_index, refuse_negative, require, require_fit, same_shape
from tests.twins.onnx_family import row_numbers
from tests.twins.operators import is_bool
from tests.twins.primitives import drop_spare, scatter_rows, segment_rows
from tests.twins.promotion import identity_like, scalar_like
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, one_tensor, rows, values
from tests.twins.segment import segment_ids
from tests.twins.shapes import (
    around_axis,
    concat,
    count_to,
    element_count,
    numbering,
    reshape,
    shape_with,
    size_along,
)
from tests.twins.steps import choose, count_at, gather_at, merge_at, running_total


@twin(lambda dtype: (values(dtype, 1)[0],))
def at_least_vector(x):
    shape = op.Shape(x)
    return reshape(x, op.Slice(concat(shape, [1]), [0], op.Max(op.Shape(shape), 1)))


@twin(lambda dtype: (INDEX[None], *one_tensor(dtype)))
def index_extent(index, x):
    rank = op.Shape(op.Shape(x))
    padded = op.Slice(concat(op.Shape(index), op.Shape(x)), [0], rank)
    return padded * op.Where(op.Shape(op.Shape(index)) == rank, op.Min(op.Size(index), 1), 0)


@twin(
    lambda dtype: (values(dtype, 4), INDEX, values(dtype, 6)),
    *cases(dim=[0, -1], reduction=["max", "add"], include_self=[False, True]),
)
def scatter_reduce(input, index, src, *, dim, reduction, include_self):
    data, ids, updates = at_least_vector(input), at_least_vector(as_index(index)), at_least_vector(src)
    shape = index_extent(ids, data)
    ids = refuse_negative(reshape(ids, shape), size_along(data, axis=dim))
    ends = index_extent(ids, updates)
    cut = reshape(op.Slice(updates, ends - ends, ends), shape)
    options = {"axis": dim, "reduction": reduction, "include_self": include_self}
    return reshape(merge_at(data, ids, cut, broadcast=False, **options), op.Shape(input))


@twin(
    lambda dtype: (values(dtype, 4), INDEX, values(dtype, 5)),
    {"dim": 0, "reduction": "max", "include_self": False},
)
def scatter_all(input, index, src, *, dim, reduction, include_self):
    ids = refuse_negative(as_index(index), size_along(input, axis=dim))
    return merge_at(
        input, ids, src, axis=dim, reduction=reduction, include_self=include_self, broadcast=False
    )


@twin(lambda dtype: (values(dtype, 2, 5), INDEX == 2, values(dtype, 7)))
def masked_scatter(input, mask, source):
    data = op.Expand(input, op.Shape(mask))
    chosen = op.Reshape(op.Expand(mask, op.Shape(data)), [-1])
    taken = running_total(chosen, chosen) + (op.Shape(chosen) - 1)
    picks = op.Where(chosen, taken, count_to(op.Shape(chosen)))
    both = concat(op.Reshape(data, [-1]), op.Reshape(source, [-1]))
    return reshape(op.GatherElements(both, picks), op.Shape(data))


@twin(rows, *cases(dim=[0, 1], reduction=["add", "min"], alpha=[3, 1]))
def scatter_slices(input, index, source, *, dim, reduction, alpha=1, include_self=True):
    data, updates = at_least_vector(input), at_least_vector(source)
    ids = refuse_negative(op.Reshape(as_index(index), [-1]), size_along(data, axis=dim))
    if alpha != 1:
        data, updates = widened(data), widened(updates)
        updates = updates * op.CastLike([alpha], updates)
    result = scatter_rows(data, ids, updates, axis=dim, reduction=reduction, include_self=include_self)
    return reshape(op.CastLike(result, input), op.Shape(input))


@twin(rows, *cases(dim=[0], reduction=["mul", "max"], include_self=[False, True]))
def index_reduce(input, index, source, *, dim, reduction, include_self):
    return scatter_slices(input, index, source, dim=dim, reduction=reduction, include_self=include_self)


@twin(rows, *cases(dim=[0], alpha=[-2, 0.1]))
def index_add(input, index, source, *, dim, alpha):
    return scatter_slices(input, index, source, dim=dim, reduction="add", alpha=alpha)


@twin(rows, {"dim": 0})
def index_copy(input, index, source, *, dim):
    return scatter_slices(input, index, source, dim=dim, reduction="none")


@twin(lambda dtype: (values(dtype, 2, 4), INDEX, values(dtype, 1)[0]), {"dim": 1})
def fill_slices(input, index, value, *, dim):
    data, ids = at_least_vector(input), op.Reshape(as_index(index), [-1])
    updates = op.Expand(value, shape_with(data, op.Shape(ids), axis=dim))
    result = scatter_rows(data, ids, updates, axis=dim, reduction="none")
    return reshape(result, op.Shape(input))


@twin(lambda dtype: rows(dtype)[:2], *cases(dim=[0], value=[7, 0.1]))
def index_fill(input, index, *, dim, value):
    return fill_slices(input, index, scalar_like(input, value=value), dim=dim)


@twin(lambda dtype: (ints(1, -1, 0).astype(dtype), ints(3, 2)), types=("bool", "int8", "int64"))
def read_index(index, sizes):
    given, index64 = op.Shape(index), as_index(index)

    def of_mask():
        span = op.Shape(given)
        positions = op.Squeeze(op.NonZero(op.Reshape(op.Cast(index, to=BOOL), [-1])), [0])
        positions = require_fit(positions, index, op.Slice(sizes, [0], span))
        return element_count(given), positions, op.Shape(positions), span

    def of_integers():
        return op.Gather(sizes, [0]), op.Reshape(index64, [-1]), given, [1]

    limit, positions, shape, span = branch(is_bool(index), of_mask, of_integers)
    return reshape(positions, shape), limit, op.Slice(sizes, span, op.Shape(sizes))


@twin(lambda dtype: (INDEX, ints(1, 2)[:, None]), *cases(parts=[2, 1]), types=INDEX_ONLY)
def stack_indices(parts):
    total = sum(parts[1:], parts[0])
    return op.Concat(*[op.Unsqueeze(op.Expand(part, op.Shape(total)), [-1]) for part in parts], axis=-1)


def two_indices(dtype):
    return values(dtype, 4, 2, 5), ints(3, -1, 0), INDEX == 2, values(dtype, 3, 1)


PUTS = {"indices": [(True, False, True), (False, True)], "accumulate": [True, False]}


@twin(two_indices, *cases(**PUTS, unique_indices=[False]))
def put_indexed(input, indices, values, *, accumulate, unique_indices=False):
    pattern = "".join(" " if index is None else "x" for index in indices)
    axis = 0 if " " in pattern.strip() else pattern.index("x")
    whole = pattern[axis:].count(" ")
    before, rest = op.Shape(input, end=axis), op.Shape(input, start=axis)
    parts, sizes = [], []
    for position, index in enumerate(indices[axis:]):
        if index is None:
            size, rest = op.Gather(rest, [0]), op.Slice(rest, [1], op.Shape(rest))
            parts.append(op.Reshape(count_to(size), [-1, *[1] * pattern[position + 1 :].count(" ")]))
        else:
            part, size, rest = read_index(index, rest)
            parts.append(op.Unsqueeze(part, list(range(-whole, 0))) if whole else part)
        sizes.append(size)
    tuples, covered = stack_indices(tuple(parts)), concat(*sizes)
    numbers = row_numbers(tuples, covered)
    updates = op.Expand(values, concat(before, op.Shape(tuples, end=-1), rest))
    result = scatter_rows(
        reshape(input, concat(before, element_count(covered), rest)),
        numbers,
        reshape(updates, concat(before, op.Shape(numbers), rest)),
        axis=axis,
        reduction="add" if accumulate else "none",
    )
    return reshape(result, op.Shape(input))


@twin(
    lambda dtype: (values(dtype, 2, 5), INDEX == 2, values(dtype, 3)),
    *cases(axis=[1, 0], accumulate=[True, False]),
)
def put_masked(input, mask, values, *, axis, accumulate):
    before, shape = op.Shape(input, end=axis), op.Shape(input, start=axis)
    span = op.Shape(op.Shape(mask))
    covered, rest = op.Slice(shape, [0], span), op.Slice(shape, span, op.Shape(shape))
    chosen = op.Reshape(op.Cast(mask, to=BOOL), [-1])
    given = op.Expand(values, concat(before, [1], rest))
    count = op.Gather(op.Shape(given), -1 - op.Shape(rest))
    given = reshape(given, concat(before, count, rest))
    several = op.Cast(count != 1, to=INT64)
    counted = op.Cast(op.Slice(chosen, [0], op.Shape(chosen) * several), to=INT64)
    taken = running_total(concat([0], counted), counted)
    picks = op.Slice(taken, [0], op.Shape(counted) + (1 - several))
    picks = require(picks, op.Gather(taken, [-1]) == count * several, that="values fit")
    picks = require_fit(picks, mask, covered)
    spare = op.Expand(op.CastLike(0, given), concat(before, several, rest))
    updates = op.Gather(op.Concat(given, spare, axis=axis), picks, axis=axis)
    old = reshape(input, concat(before, element_count(covered), rest))
    if accumulate:
        updates = op.CastLike(widened(old) + widened(updates), old)
    column = reshape(chosen, concat(op.Shape(chosen), op.Expand(1, op.Shape(rest))))
    return reshape(choose(column, updates, old, values), op.Shape(input))


@twin(two_indices, *cases(**PUTS))
def index_put(input, indices, values, *, accumulate):
    def indexed():
        return put_indexed(input, indices, values, accumulate=accumulate)

    def masked():
        return put_masked(input, indices[-1], values, axis=len(indices) - 1, accumulate=accumulate)

    return (
        indexed()
        if sum(x is not None for x in indices) > 1
        else branch(is_bool(indices[-1]), masked, indexed)
    )


@twin(lambda dtype: (values(dtype, 2, 3), INDEX, values(dtype, 5, 1)), *cases(accumulate=[True, False]))
def put_flat(input, index, source, *, accumulate):
    data, ids, updates = (op.Reshape(x, [-1]) for x in (input, as_index(index), source))
    return reshape(
        scatter_rows(data, ids, updates, axis=0, reduction="add" if accumulate else "none"), op.Shape(input)
    )


@twin(
    lambda dtype: (values(dtype, 9), values(dtype, 2, 2), ints(1), ints(4), ints(2)),
    *cases(strides=[2, False]),
)
def write_strided(input, src, offset, strides=None):
    positions = offset
    for axis, stride in enumerate(strides or ()):
        positions = op.Unsqueeze(positions, [-1]) + count_to(op.Shape(src, start=axis, end=axis + 1)) * stride
    return put_flat(input, positions, src, accumulate=False)


@twin(lambda dtype: (INDEX.astype(dtype), ints(9)), *cases(size=[True, False]), types=("int32", "int64"))
def repeat_positions(repeats, size=None):
    pointers = op.CumSum(concat([0], as_index(repeats)), 0)
    total = op.Gather(pointers, [-1])
    if size is not None:
        pointers, total = require(pointers, total == size, that="repeats fit"), size
    return op.CastLike(segment_ids(pointers, total), repeats)


@twin(
    lambda dtype: (values(dtype, 4, 2), INDEX, ints(0, 2, 5), values(dtype, 5)),
    *cases(scales=[True, False], reduction=["add", "max"], last_offset=[True, False], padding=[3, None, -1]),
    types=("float32", "float64"),
)
def reduce_bags(weight, indices, offsets, scales=None, *, reduction, last_offset, padding):
    picks = refuse_negative(op.Reshape(as_index(indices), [-1]), op.Shape(weight, end=1))
    ids, members = segment_ids(as_index(offsets), op.Shape(picks)), op.Gather(weight, picks)
    if scales is not None:
        members = widened(members) * op.Reshape(widened(scales), [-1, 1])
    if padding is not None:
        row = op.Shape(weight, end=1) + padding if padding < 0 else padding
        ids = op.Where(picks == row, -1, ids)
    bags = op.Shape(offsets) - 1 if last_offset else op.Shape(offsets)
    return op.CastLike(segment_rows(members, ids, bags, axis=0, reduction=reduction, empty="zero"), weight)


@twin(
    lambda dtype: (values(dtype, 5), values(dtype, 2), ints(1), ints(9), ints(2)),
    *cases(dim=[0], step=[True, False]),
)
def write_slice(input, src, start, end, step=None, *, dim):
    length = size_along(input, axis=dim)
    positions = count_to(length)
    ones = [1] if step is None else step
    count = op.Shape(op.Slice(positions, start, end, [0], ones))
    fits = same_shape(op.Shape(src), shape_with(input, count, axis=dim))
    first = require(op.Shape(op.Slice(positions, [0], start)), fits, that="src fits")
    if step is None:
        head, tail = op.Slice(input, [0], first, [dim]), op.Slice(input, first + count, length, [dim])
        return reshape(op.Concat(head, src, tail, axis=dim), op.Shape(input))
    turns = (positions - first) / step
    chosen = (first + turns * step == positions) & (turns >= 0) & (turns < count)
    picks = op.Where(chosen, turns + length, positions)
    return reshape(op.Gather(op.Concat(input, src, axis=dim), picks, axis=dim), op.Shape(input))


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 2), ints(-1)), {"dim": -1})
def write_position(input, src, index, *, dim):
    start = gather_at(count_to(size_along(input, axis=dim)), index, axis=0, broadcast=False)
    return write_slice(input, op.Unsqueeze(src, [dim]), start, start + 1, dim=dim)


@twin(
    lambda dtype: (values(dtype, 5), values(dtype, 2)), *cases(start=[1, None], end=[None, -1], step=[2, 1])
)
def slice_scatter(input, src, *, start, end, step):
    return write_slice(
        input, src, [start or 0], [2**62 if end is None else end], None if step == 1 else [step], dim=0
    )


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 3)), {"dim": 0, "index": 1})
def select_scatter(input, src, *, dim, index):
    return write_position(input, src, [index], dim=dim)


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 2)), *cases(offset=[1, -2], dim1=[0, -1], dim2=[1]))
def diagonal_scatter(input, src, *, offset, dim1, dim2):
    shape = op.Shape(input)
    _, height, row_stride = around_axis(shape, axis=dim1)
    _, width, column_stride = around_axis(shape, axis=dim2)
    down, across = max(-offset, 0), max(offset, 0)
    length = op.Max(op.Min(height - down, width - across), 0)
    steps = count_to(length)
    corners = op.Reshape(op.Slice(numbering(shape), [0, 0], [1, 1], [dim1, dim2]), [-1, 1])
    positions = op.Reshape(corners + (steps + down) * row_stride + (steps + across) * column_stride, [-1])
    others = op.Shape(op.Squeeze(op.Expand(0, op.ScatterElements(shape, [dim1, dim2], [1, 1])), [dim1, dim2]))
    positions = require(positions, same_shape(op.Shape(src), concat(others, length)), that="src fits")
    return reshape(op.ScatterElements(op.Reshape(input, [-1]), positions, op.Reshape(src, [-1])), shape)


@twin(lambda dtype: (INDEX, ints(6), values(dtype, 5)), *cases(weights=[True, False]))
def count_bins(input, minlength, weights=None):
    ids = as_index(input)
    size = op.ReduceMax(concat(ids + 1, minlength))
    ids = refuse_negative(ids, size)
    if weights is None:
        return count_at(ids, size, axis=0)
    amounts = widened(weights)
    return merge_at(
        op.Expand(op.CastLike(0, amounts), size), ids, amounts, axis=0, reduction="add", broadcast=False
    )


@twin(lambda dtype: (INDEX,), {"minlength": 2}, types=INDEX_ONLY)
def bincount(input, weights=None, *, minlength):
    return count_bins(input, [minlength], weights)


@twin(
    lambda dtype: (values(dtype, 5, 2), ints(2, 0, 3), values(dtype, 1)[0]),
    *cases(reduction=["mean", "max", "mean"], axis=[0], lengths=[True, False], initial=[True, False, False]),
    types=("float32", "float64"),
)
def reduce_runs(data, bounds, initial=None, *, reduction, axis, lengths):
    lanes, length, width = around_axis(op.Shape(data), axis=axis)
    offsets = reshape(
        as_index(bounds), concat(element_count(op.Shape(bounds, end=-1)), op.Shape(bounds, start=-1))
    )
    if lengths:
        offsets = op.CumSum(op.Pad(offsets, [0, 1, 0, 0]), 1)
        offsets = require(offsets, op.Gather(offsets, -1, axis=1) == length, that="lengths fit")
    starts = op.Unsqueeze(count_to(lanes), [1]) * length
    pointers = concat(op.Reshape(offsets + starts, [-1]), lanes * length)
    ids = segment_ids(pointers, lanes * length)
    members = reshape(widened(data), concat(lanes * length, width))
    first = identity_like(members, reduction=reduction) if initial is None else widened(initial)
    start = op.Expand(first, concat(op.Shape(pointers) - 1, width))
    combining = "add" if reduction == "mean" else reduction
    result = scatter_rows(start, ids, members, axis=0, reduction=combining, drop=True)
    if reduction == "mean":
        counts = op.Unsqueeze(op.Slice(pointers, [1], op.Shape(pointers)) - drop_spare(pointers, axis=0), [1])
        result = result / op.CastLike(counts if initial is None else op.Max(counts, 1), result)
    result = drop_spare(reshape(result, concat(op.Shape(offsets), width)), axis=1)
    shape = shape_with(data, size_along(result, axis=1), axis=axis)
    return op.CastLike(reshape(result, shape), data)
