from tests.twins.builder import BOOL, INT64, branch, op, twin
from tests.twins.core.elements import scatter_along
from tests.twins.core.guards import as_index, require, same_shape
from tests.twins.core.layout import (
    around_axis,
    element_count,
    from_rows,
    positions_where,
    to_rows,
    write_rows,
)
from tests.twins.core.rows import scatter_rows
from tests.twins.element_types import widened
from tests.twins.promotion import identity_like, scalar_like
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, one_tensor, rows, values


def reshape(x, shape):
    return op.Reshape(x, shape, allowzero=1)


def concat(*vectors):
    return op.Concat(*vectors, axis=0)


@twin(lambda dtype: (values(dtype, 1)[0],))
def at_least_vector(x):
    shape = op.Shape(x)
    return reshape(x, op.Slice(concat(shape, [1]), [0], op.Max(op.Shape(shape), 1)))


@twin(lambda dtype: (values(dtype, 3), values(dtype, 2, 1)))
def broadcast_like(value, x):
    own, other = op.Shape(value), op.Shape(x)
    wide = op.Expand(value, op.Concat([1], op.Expand(1, op.Shape(own)), other, axis=0))
    shape, added = op.Shape(wide), op.Min(op.Shape(own), op.Shape(other)) + 1
    return op.Reshape(wide, op.Slice(shape, added, op.Shape(shape)), allowzero=1)


@twin(lambda dtype: (INDEX[None], *one_tensor(dtype)))
def index_extent(index, x):
    rank, shape, empty = op.Shape(op.Shape(x)), op.Shape(index), op.Size(index) == 0
    padded = op.Slice(concat(shape, op.Shape(x)), [0], rank)
    return op.Where(empty, 0, require(padded, (op.Shape(shape) == rank) | empty, that="ranks fit"))


@twin(
    lambda dtype: (values(dtype, 4), INDEX, values(dtype, 6)),
    *cases(dim=[0, -1], reduction=["max", "add"], include_self=[False, True]),
)
def scatter_reduce(input, index, src, *, dim, reduction, include_self):
    data, ids, updates = at_least_vector(input), at_least_vector(as_index(index)), at_least_vector(src)
    shape, ends = require(index_extent(ids, data), ids >= 0, that="not negative"), index_extent(ids, updates)
    cut = reshape(op.Slice(updates, ends - ends, ends), shape)
    options = {"axis": dim, "reduction": reduction, "include_self": include_self}
    return reshape(scatter_along(data, reshape(ids, shape), cut, **options), op.Shape(input))


@twin(lambda dtype: (values(dtype, 2, 5), INDEX == 2, values(dtype, 7)))
def masked_scatter(input, mask, source):
    data = broadcast_like(input, mask)
    positions = positions_where(op.Reshape(broadcast_like(mask, data), [-1]))
    positions = require(positions, op.Size(source) >= op.Size(positions), that="source is long enough")
    updates = op.Slice(op.Reshape(source, [-1]), [0], op.Shape(positions))
    return reshape(write_rows(op.Reshape(data, [-1]), positions, updates), op.Shape(data))


@twin(
    rows,
    *cases(dim=[0, 0, 1], reduction=["add", "min"], alpha=[3, 1], plan=[False, True], picks=[False, True]),
)
def scatter_slices(
    input, index, source, plan=None, picks=None, *, dim, reduction, alpha=1, include_self=True
):
    data, slices = at_least_vector(input), at_least_vector(source)
    ids, given = op.Reshape(as_index(index), [-1]), op.Shape(slices)
    if picks is not None:
        given = concat(op.Shape(picks), given[1:])
    fits = same_shape(given, op.ScatterElements(op.Shape(data), [dim], op.Shape(ids)))
    ids = require(require(ids, ids >= 0, that="not negative"), fits, that="shapes fit")
    start, updates = to_rows(data, axis=dim), to_rows(slices, axis=dim)
    if alpha != 1:
        start, updates = widened(start), widened(updates)
        updates = updates * op.CastLike([alpha], updates)
    picked = None if picks is None else op.Cast(picks, to=INT64)
    result = scatter_rows(start, ids, updates, plan, picked, reduction=reduction, include_self=include_self)
    return reshape(from_rows(op.CastLike(result, input), op.Shape(data), axis=dim), op.Shape(input))


@twin(rows, *cases(dim=[0], reduction=["mul", "max"], include_self=[False, True], _plan=[False, True]))
def index_reduce(input, index, source, _plan=None, _source=None, *, dim, reduction, include_self):
    options = {"dim": dim, "reduction": reduction, "include_self": include_self}
    return scatter_slices(input, index, source, _plan, _source, **options)


@twin(rows, *cases(dim=[0], alpha=[-2, 0.1], _source=[False, True]))
def index_add(input, index, source, _plan=None, _source=None, *, dim, alpha):
    return scatter_slices(input, index, source, _plan, _source, dim=dim, reduction="add", alpha=alpha)


@twin(rows, {"dim": 0})
def index_copy(input, index, source, *, dim):
    return scatter_slices(input, index, source, dim=dim, reduction="none")


@twin(lambda dtype: (values(dtype, 2, 4), INDEX, values(dtype, 1)[0]), {"dim": 1})
def fill_slices(input, index, value, *, dim):
    data, ids = at_least_vector(input), op.Reshape(as_index(index), [-1])
    start = to_rows(data, axis=dim)
    updates = op.Expand(value, concat(op.Shape(ids), op.Shape(start, start=1)))
    result = from_rows(scatter_rows(start, ids, updates, reduction="none"), op.Shape(data), axis=dim)
    return reshape(result, op.Shape(input))


@twin(lambda dtype: rows(dtype)[:2], *cases(dim=[0], value=[7, 0.1]))
def index_fill(input, index, *, dim, value):
    return fill_slices(input, index, scalar_like(input, value=value), dim=dim)


@twin(lambda dtype: (ints(1, -1, 0).astype(dtype), ints(3, 2)), types=("bool", "int8", "int64"))
def read_index(index, sizes):
    given, flat = op.Shape(index), op.Reshape(as_index(index), [-1])

    def of_mask():
        span = op.Shape(given)
        fits = same_shape(given, op.Slice(sizes, [0], span))
        positions = require(positions_where(op.Cast(flat, to=BOOL)), fits, that="the mask fits")
        return element_count(given), positions, op.Shape(positions), span

    def of_integers():
        limit = op.Gather(sizes, [0])
        positions = require(flat, (flat >= -limit) & (flat < limit), that="in range")
        return limit, op.Where(positions < 0, positions + limit, positions), given, [1]

    is_mask = op.Cast(op.CastLike(2, index), to=INT64) == 1
    limit, positions, shape, span = branch(is_mask, of_mask, of_integers)
    return reshape(positions, shape), limit, op.Slice(sizes, span, op.Shape(sizes))


@twin(
    lambda dtype: (values(dtype, 4, 2, 5), ints(3, -1, 0), INDEX == 2, values(dtype, 3, 1)),
    *cases(indices=[(True, False, True), (False, True)], accumulate=[True, False]),
)
def index_put(input, indices, values, *, accumulate):
    selected, lanes = op.Constant(value_int=0), op.Constant(value_ints=[0])
    rest, height = op.Shape(input), op.Constant(value_ints=[1])
    whole = rest[:0]
    for index in indices:
        if index is None:
            size, rest = op.Gather(rest, [0]), rest[1:]
            lanes = op.Reshape(op.Unsqueeze(lanes * size, [1]) + op.Range(0, op.Squeeze(size, [0]), 1), [-1])
            selected, whole = selected * op.Squeeze(size, [0]), concat(whole, size)
        else:
            positions, size, rest = read_index(index, rest)
            selected, lanes = selected * op.Squeeze(size, [0]) + positions, lanes * size
        height = height * size
    if " " not in "".join(" " if index is None else "x" for index in indices).strip():
        numbers = op.Unsqueeze(lanes, [1]) + op.Reshape(selected, [-1])
        shape = concat(whole, op.Shape(selected), rest)
    else:
        numbers = op.Reshape(selected, [-1, 1]) + lanes
        shape = concat(op.Shape(selected), whole, rest)
    width, updates = element_count(rest), op.Expand(values, concat([1], shape))
    numbers = require(op.Reshape(numbers, [-1]), op.Size(updates) == element_count(shape), that="values fit")
    result = scatter_rows(
        reshape(input, concat(height, width)),
        numbers,
        reshape(updates, concat(op.Shape(numbers), width)),
        reduction="add" if accumulate else "none",
    )
    return reshape(result, op.Shape(input))


@twin(lambda dtype: (values(dtype, 2, 3), ints(2, 0), values(dtype, 2, 2)), {"dim": 1})
def write_along(input, positions, src, *, dim):
    shape = op.Shape(input)
    fits = same_shape(op.Shape(src), op.ScatterElements(shape, [dim], op.Shape(positions)))
    positions, length = require(positions, fits, that="src fits"), op.Gather(shape, dim)
    choices = write_rows(op.Range(0, length, 1), positions, op.Range(0, op.Size(positions), 1) + length)
    return reshape(op.Gather(op.Concat(input, src, axis=dim), choices, axis=dim), shape)


@twin(lambda dtype: (values(dtype, 5), values(dtype, 2), ints(1), ints(9), ints(2)), {"dim": 0})
def write_slice(input, src, start, end, step, *, dim):
    everywhere = op.Range(0, op.Gather(op.Shape(input), dim), 1)
    return write_along(input, op.Slice(everywhere, start, end, [0], step), src, dim=dim)


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 2), ints(-1)), {"dim": -1})
def write_position(input, src, index, *, dim):
    length = op.Gather(op.Shape(input), [dim])
    index = require(index, (index >= -length) & (index < length), that="in range")
    return write_along(input, index, op.Unsqueeze(src, [dim]), dim=dim)


@twin(lambda dtype: (values(dtype, 5), values(dtype, 2)), *cases(start=[1, None], end=[None, -1], step=[2]))
def slice_scatter(input, src, *, start, end, step):
    return write_slice(input, src, [start or 0], [2**62 if end is None else end], [step], dim=0)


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
    steps = op.Range(0, op.Squeeze(length, [0]), 1)
    numbering = reshape(op.Range(0, op.Size(input), 1), shape)
    corners = op.Reshape(op.Slice(numbering, [0, 0], [1, 1], [dim1, dim2]), [-1, 1])
    positions = op.Reshape(corners + (steps + down) * row_stride + (steps + across) * column_stride, [-1])
    others = op.Gather(shape, positions_where(op.ScatterElements(shape, [dim1, dim2], [-1, -1]) >= 0))
    positions = require(positions, same_shape(op.Shape(src), concat(others, length)), that="src fits")
    return reshape(write_rows(op.Reshape(input, [-1]), positions, op.Reshape(src, [-1])), shape)


@twin(lambda dtype: (INDEX, ints(6), values(dtype, 5)), *cases(weights=[True, False]))
def count_bins(input, minlength, weights=None):
    ids = as_index(input)
    ids = require(ids, ids >= 0, that="not negative")
    if weights is None:
        amounts = op.Expand(1, op.Shape(ids))
    else:
        amounts = widened(weights)
        ids = require(ids, same_shape(op.Shape(weights), op.Shape(ids)), that="weights fit")
    zeros = op.Expand(op.CastLike(0, amounts), concat(op.ReduceMax(concat(ids + 1, minlength)), [1]))
    return op.Reshape(scatter_rows(zeros, ids, op.Unsqueeze(amounts, [1]), reduction="add"), [-1])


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
    starts = op.Unsqueeze(op.Range(0, op.Squeeze(lanes, [0]), 1), [1]) * length
    pointers = concat(op.Reshape(offsets + starts, [-1]), lanes * length)
    pointers = require(pointers, concat([0], pointers[:-1]) <= pointers, that="pointers rise")
    ids = op.CumSum(count_bins(pointers, [0]), 0)[:-1] - 1
    members = reshape(widened(data), concat(lanes * length, width))
    first = identity_like(members, reduction=reduction) if initial is None else widened(initial)
    start = op.Expand(first, concat(op.Shape(pointers) - 1, width))
    combining = "add" if reduction == "mean" else reduction
    result = scatter_rows(start, ids, members, reduction=combining, drop=True, sorted_indices=True)
    if reduction == "mean":
        counts = op.Unsqueeze(pointers[1:] - pointers[:-1], [1])
        result = result / op.CastLike(counts if initial is None else op.Max(counts, 1), result)
    result = op.Slice(reshape(result, concat(op.Shape(offsets), width)), [0], [-1], [1])
    shape = op.ScatterElements(op.Shape(data), [axis], op.Shape(result, start=1, end=2))
    return op.CastLike(reshape(result, shape), data)
