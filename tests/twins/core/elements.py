from tests.twins.builder import branch, op, twin
from tests.twins.core.guards import require
from tests.twins.core.reductions import may_hold_nan, write_nans
from tests.twins.core.rows import scatter_rows
from tests.twins.element_types import widened
from tests.twins.samples import INDEX, INDEX_ONLY, SELECTING, cases, ints, values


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
