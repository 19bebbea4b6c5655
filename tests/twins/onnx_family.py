from tests.twins.builder import INT64, branch, op, twin
from tests.twins.element_types import is_uint64
from tests.twins.guards import as_index, refuse_negative, require, same_shape
from tests.twins.primitives import scatter_rows
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, values
from tests.twins.shapes import concat, element_count, numbering, reshape, size_along, strides_of
from tests.twins.steps import merge_at

REDUCTIONS = ["add", "none", "mul", "max", "min", "mean"]
MODES = ["circular", "linear"]


@twin(lambda dtype: (ints(1, -1, 0, 2).reshape(2, 2), ints(2, 3)), types=INDEX_ONLY)
def row_numbers(indices, sizes):
    return branch(
        op.Squeeze(op.Shape(sizes), [0]) > 1,
        lambda: op.Reshape(op.GatherND(numbering(sizes), indices), [-1]),
        lambda: op.Reshape(op.Pad(indices, concat([0], 1 - op.Shape(sizes)), None, [-1]), [-1]),
    )


@twin(lambda dtype: (ints(0, 1, 1, 0), values(dtype, 2, 2, 3), ints(2, 2)))
def flatten_batch(index, updates, batch):
    shape, rank = op.Shape(updates), op.Shape(batch)
    leading, rest = op.Slice(shape, [0], rank), op.Slice(shape, rank, op.Shape(shape))
    fits = same_shape(op.Slice(leading, [1], rank), op.Slice(batch, [1], rank))
    return require(index, fits, that="shapes fit"), reshape(updates, concat(element_count(leading), rest))


@twin(lambda dtype: (values(dtype, 4, 2), INDEX[:, None], values(dtype, 5, 2)), *cases(reduction=REDUCTIONS))
def scatter_nd(data, indices, updates, *, reduction):
    shape, depth = op.Shape(data), op.Shape(indices, start=-1)
    sizes, row_shape = op.Slice(shape, [0], depth), op.Slice(shape, depth, op.Shape(shape))
    index, updates = flatten_batch(row_numbers(as_index(indices), sizes), updates, op.Shape(indices, end=-1))
    rows = reshape(data, concat(element_count(sizes), row_shape))
    return reshape(scatter_rows(rows, index, updates, axis=0, reduction=reduction), shape)


@twin(lambda dtype: (values(dtype, 4), INDEX, values(dtype, 5)), *cases(axis=[0, -1], reduction=REDUCTIONS))
def scatter_elements(data, indices, updates, *, axis, reduction):
    return merge_at(data, as_index(indices), updates, axis=axis, reduction=reduction, broadcast=False)


@twin(lambda dtype: (ints(1, -1).astype(dtype), ints(5)), *cases(mode=MODES), types=("int32", "uint64"))
def cache_starts(starts, room, *, mode):
    if mode == "linear":
        return refuse_negative(as_index(starts), room)
    period = op.Max(room, op.CastLike(1, room))
    first = op.Cast(starts, to=INT64) % period

    def unsigned():
        rest = op.CastLike(2**63 - 1, period) % period
        doubled = rest * op.CastLike(2, rest)
        lost = doubled + op.CastLike(2, doubled)
        return op.Where(op.Cast(starts, to=INT64) < 0, first + lost, first)

    return branch(is_uint64(starts), unsigned, lambda: first)


@twin(
    lambda dtype: (values(dtype, 2, 4, 3), values(dtype, 2, 2, 3), ints(3, 1)),
    *cases(mode=MODES, axis=[1, -1]),
    {"mode": "linear", "axis": 1, "write_indices": False},
)
def tensor_scatter(past, update, write_indices, *, axis, mode):
    sizes = op.Shape(past, end=None if axis == -1 else axis + 1)
    room = op.Gather(sizes, [-1])
    block = concat(op.Shape(past, end=axis), op.Min(size_along(update, axis=axis), room))
    divisors = op.Max(block, 1)
    positions = op.Unsqueeze(numbering(block), [-1]) / strides_of(divisors) % divisors
    if write_indices is None:
        return op.ScatterND(past, positions, update)
    column = concat(op.Shape(past, end=1), op.Expand(1, op.Shape(block)))
    starts = reshape(cache_starts(write_indices, room, mode=mode), column)
    positions = positions + starts * concat(op.Expand(0, op.Shape(block) - 1), [1])
    return op.ScatterND(past, positions % op.Max(sizes, 1) if mode == "circular" else positions, update)
