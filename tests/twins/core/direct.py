from tests.twins.builder import branch, constant, op, repeat, twin
from tests.twins.core.reductions import combine, write_nans
from tests.twins.samples import SELECTING, TARGETS, cases, rows


@twin(rows, *cases(reduction=["add", None], target=TARGETS[:2]))
def scatter_plainly(data, index, updates, *, reduction, target="onnxruntime"):
    if target == "native":
        return op.ScatterND(data, op.Unsqueeze(index, [1]), updates, reduction=reduction)
    indices = op.Expand(op.Unsqueeze(index, [1]), op.Concat([1], op.Shape(updates), axis=0))
    return op.ScatterElements(data, op.Squeeze(indices, [0]), updates, reduction=reduction)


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
        return scatter_plainly(data, index, updates, reduction=attribute, target=target)
    return branch(
        op.Size(updates) > op.Max(op.Size(index), 2 * op.Size(data), 2**14),
        lambda: scatter_columns(data, index, updates, reduction=attribute),
        lambda: branch(
            op.Gather(op.Shape(updates), 1) == 1,
            lambda: op.ScatterElements(data, op.Unsqueeze(index, [1]), updates, reduction=attribute),
            lambda: scatter_plainly(data, index, updates, reduction=attribute),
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


@twin(rows, *cases(drop=[False, True], source=[False, True], data=[False, True]))
def restore_nans(result, index, updates, source=None, data=None, *, drop):
    if source is not None:
        updates = op.Gather(updates, source)
    size, width = op.Gather(op.Shape(result), 0), op.Gather(op.Shape(result), 1)
    inside = (index >= op.CastLike(0, index)) & (index < size)
    rows = op.Where(inside, index, op.CastLike(-1, index) if drop else index + size)
    result = write_nans(result, op.Unsqueeze(rows * width, [1]) + op.Range(0, width, 1), updates)
    return result if data is None else write_nans(result, op.Range(0, op.Size(data), 1), data)


@twin(rows, *cases(reduction=["max", "add"], drop=[True, False], nans=[True, False], source=[False, True]))
def reduce_plainly(data, index, updates, source=None, *, reduction, drop, nans=False):
    if source is not None:
        updates = op.Gather(updates, source)
    if drop:
        spare = op.Clip(index, op.CastLike(-1, index), op.Gather(op.Shape(data), 0))
        result = scatter_plainly(op.Pad(data, [0, 0, 1, 0]), spare, updates, reduction=reduction)[:-1]
    else:
        result = scatter_plainly(data, index, updates, reduction=reduction)
    if nans:
        return restore_nans(result, index, updates, data=data, drop=drop)
    return combine(result, data, reduction=reduction) if reduction in SELECTING else result
