from tests.twins.builder import INT64, branch, op, repeat, twin
from tests.twins.core.elements import scatter_along
from tests.twins.core.guards import as_index, require, same_shape
from tests.twins.core.layout import around_axis, element_count
from tests.twins.core.rows import scatter_rows
from tests.twins.element_types import is_uint64
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, values


@twin(lambda dtype: (ints(1, -1, 0, 2).reshape(2, 2), ints(2, 3)), types=INDEX_ONLY)
def row_numbers(indices, sizes):
    def several():
        shape = op.Concat(element_count(op.Shape(indices, end=-1)), op.Shape(sizes), axis=0)
        tuples = op.Reshape(indices, shape, allowzero=1)
        parts = op.Transpose(tuples)

        def step(dimension, numbers):
            part, size = op.Gather(parts, dimension), op.Gather(sizes, dimension)
            part = require(part, (part >= -size) & (part < size), that="in range")
            return numbers * size + op.Where(part < 0, part + size, part)

        return repeat(op.Size(sizes), step, op.Expand(0, shape[:1]))

    return branch(op.Size(sizes) == 1, lambda: op.Reshape(indices, [-1]), several)


@twin(
    lambda dtype: (values(dtype, 4, 2), INDEX[:, None], values(dtype, 5, 2)),
    *cases(
        reduction=["add", "none", "mul", "max", "min", "mean"],
        _plan=[False, True],
        _source=[False, False, True],
    ),
)
def scatter_nd(data, indices, updates, _plan=None, _source=None, *, reduction):
    shape, depth = op.Shape(data), op.Shape(indices, start=-1)
    sizes, row_shape = op.Split(shape, op.Concat(depth, op.Shape(shape) - depth, axis=0), outputs=2)
    index = row_numbers(as_index(indices), sizes)
    if _source is None:
        fits = same_shape(op.Shape(updates), op.Concat(op.Shape(indices, end=-1), row_shape, axis=0))
        count = op.Shape(index)
    else:
        gathered = op.Concat(op.Shape(_source), op.Shape(updates, start=1), axis=0)
        fits = same_shape(gathered, op.Concat(op.Shape(index), row_shape, axis=0))
        count = op.Shape(updates, end=1)
    count, width = require(count, fits, that="shapes fit"), element_count(row_shape)
    result = scatter_rows(
        op.Reshape(data, op.Concat(element_count(sizes), width, axis=0), allowzero=1),
        index,
        op.Reshape(updates, op.Concat(count, width, axis=0), allowzero=1),
        _plan,
        None if _source is None else op.Cast(_source, to=INT64),
        reduction=reduction,
    )
    return op.Reshape(result, shape, allowzero=1)


@twin(
    lambda dtype: (values(dtype, 4), INDEX, values(dtype, 5)), *cases(axis=[0, -1], reduction=["min", "mean"])
)
def scatter_elements(data, indices, updates, *, axis, reduction):
    shape = require(op.Shape(updates), same_shape(op.Shape(indices), op.Shape(updates)), that="shapes fit")
    indices = op.Reshape(as_index(indices), shape, allowzero=1)
    return scatter_along(data, indices, updates, axis=axis, reduction=reduction)


MODES = cases(mode=["circular", "linear"])


@twin(lambda dtype: (values(dtype, 2), ints(2), ints(3)), *MODES, types=("int8", "int64", "uint64"))
def cache_positions(starts, length, room, *, mode):
    count = op.Squeeze(length, [0])
    steps = op.Range(op.CastLike(0, count), count, op.CastLike(1, count))
    if mode == "linear":
        first = as_index(starts)
        fits = (first >= 0) & (first <= room - length) | (length == op.CastLike(0, length))
        return op.Unsqueeze(require(first, fits, that="the update fits"), [1, 2]) + steps
    period = op.Max(room, op.CastLike(1, room))
    first = op.Cast(starts, to=INT64) % period

    def unsigned():
        half = op.CastLike(2**63 - 1, period) % period
        whole = half * op.CastLike(2, half)
        return op.Where(op.Cast(starts, to=INT64) < 0, first + (whole + op.CastLike(2, whole)), first)

    return (op.Unsqueeze(branch(is_uint64(starts), unsigned, lambda: first), [1, 2]) + steps) % period


@twin(lambda dtype: (values(dtype, 2, 4, 2), values(dtype, 2, 2, 2), ints(3, 1)), *MODES)
def tensor_scatter(past, update, write_indices, *, axis=-2, mode):
    shape = op.Shape(past)
    lanes, room, width = around_axis(shape, axis=axis)
    length = op.Gather(op.Shape(update), [axis])
    fits = op.Concat(
        same_shape(op.ScatterElements(op.Shape(update), [axis], room), shape),
        same_shape(op.Shape(write_indices), shape[:1]),
        (length <= room) & (op.Size(shape[:axis]) > 0),
        axis=0,
    )
    length = require(length, fits, that="shapes fit")
    lane_shape = op.Concat(shape[:1], element_count(shape[1:axis]), [1], axis=0)
    lane_starts = op.Reshape(op.Range(0, op.Squeeze(lanes, [0]), 1) * room, lane_shape, allowzero=1)
    result = scatter_rows(
        op.Reshape(past, op.Concat(lanes * room, width, axis=0), allowzero=1),
        op.Reshape(lane_starts + cache_positions(write_indices, length, room, mode=mode), [-1]),
        op.Reshape(update, op.Concat(lanes * length, width, axis=0), allowzero=1),
        reduction="none",
        unique_indices=True,
    )
    return op.Reshape(result, shape, allowzero=1)
