from tests.twins.builder import BOOL, INT32, INT64, Value, branch, graph, op, repeat, twin
from tests.twins.core.reductions import combine
from tests.twins.element_types import is_float
from tests.twins.promotion import identity_like
from tests.twins.samples import COMBINING, INDEX, INDEX_ONLY, PLAN, SELECTING, cases, ints, values


def tiles(dtype):
    return (values(dtype, 2, 3, 2, 4),)


def blocks_of_rows(dtype):
    return values(dtype, 5, 2), PLAN[:5], ints(0, 2), ints(2, 3), 3


@twin(lambda dtype: (values(dtype, 4), INDEX[:4].reshape(2, 2)))
def look_up(vector, positions):
    return op.Reshape(op.GatherElements(vector, op.Reshape(positions, [-1])), op.Shape(positions))


@twin(tiles, {"reduction": "max"})
def fold_blocks(blocks, *, reduction):
    return repeat(
        op.Gather(op.Shape(blocks), 1) - 1,
        lambda slot, result: combine(result, op.Gather(blocks, slot + 1, axis=1), reduction=reduction),
        op.Gather(blocks, 0, axis=1),
    )


@twin(tiles, *cases(reduction=COMBINING))
def reduce_blocks(blocks, *, reduction):
    reduce = {"add": op.ReduceSum, "mul": op.ReduceProd, "max": op.ReduceMax, "min": op.ReduceMin}[reduction]
    return branch(
        is_float(blocks),
        lambda: reduce(blocks, [1], keepdims=0),
        lambda: fold_blocks(blocks, reduction=reduction),
    )


@twin(
    lambda dtype: (values(dtype, 5, 2), ints(0, 2), ints(2, 3), 3, PLAN[:5]),
    {"reduction": "add", "order": True},
    {"reduction": "mul"},
    {"reduction": "max", "order": True, "nans": True},
)
def reduce_padded(rows, begins, lengths, longest, order=None, nans=None, *, reduction):
    tile = op.Min(op.Shape(begins) / 16 + 1, 32)
    pads, shape = op.Concat([0], -op.Shape(begins) % tile, axis=0), op.Concat([-1, 1], tile, axis=0)
    steps = op.Unsqueeze(op.Range(op.CastLike(0, longest), longest, op.CastLike(1, longest)), [1])

    def tiled(part):
        return op.Reshape(op.Pad(part, pads), shape)

    if reduction in SELECTING:
        ends = begins + lengths
        slots = op.Min(tiled(begins) + steps, tiled(ends - op.CastLike(1, ends)))
    else:
        slots = (tiled(begins + op.CastLike(1, begins)) + steps) * op.Cast(steps < tiled(lengths), to=INT64)
        one_row = op.Concat([1], op.Gather(op.Shape(rows), [1]), axis=0)
        rows = op.Concat(op.Expand(identity_like(rows, reduction=reduction), one_row), rows, axis=0)
        if order is not None:
            shifted = order + op.CastLike(1, order)
            order = op.Concat(op.CastLike([0], shifted), shifted, axis=0)
    blocks = op.Gather(rows, slots if order is None else look_up(order, slots))
    if nans is None:
        return reduce_blocks(blocks, reduction=reduction)
    return branch(
        nans,
        lambda: fold_blocks(blocks, reduction=reduction),
        lambda: reduce_blocks(blocks, reduction=reduction),
    )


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
    return table, chunk_lengths, places


@twin(
    lambda dtype: (*blocks_of_rows(dtype)[:2], ints(0, 2).reshape(2, 1, 1, 1), ints(2, 3)),
    *cases(reduction=["max"], fold=[False, True]),
)
def reduce_chunks(rows, order, table, lengths, *, reduction, fold):
    def one_chunk(chunk, running):
        length = op.Gather(lengths, chunk)
        steps = op.Range(op.CastLike(0, length), length, op.CastLike(1, length))
        blocks = op.Gather(rows, look_up(order, op.Gather(table, chunk) + op.Unsqueeze(steps, [1])))
        return running, (fold_blocks if fold else reduce_blocks)(blocks, reduction=reduction)

    return op.Loop(op.Size(lengths), True, body=graph(one_chunk, [Value(INT64), Value(BOOL)]))


@twin(blocks_of_rows, *cases(reduction=["add", "min"], nans=[False, True]))
def reduce_by_length(rows, order, begins, lengths, longest, nans=None, *, reduction):
    fitting = 2**20 / (longest * op.Gather(op.Shape(rows), 1))
    per_chunk = op.Min(op.Size(begins) / (longest * op.CastLike(2, longest)), fitting) + 1
    tile = op.Min(per_chunk / 16 + 1, 32)
    table, chunk_lengths, places = chunks_by_length(begins, lengths, longest, per_chunk / tile * tile)
    table = op.Reshape(table, op.Concat(op.Shape(chunk_lengths), [-1, 1], op.Unsqueeze(tile, [0]), axis=0))

    def reduced(fold):
        return reduce_chunks(rows, order, table, chunk_lengths, reduction=reduction, fold=fold)

    chunks = reduced(False) if nans is None else branch(nans, lambda: reduced(True), lambda: reduced(False))
    return op.Unsqueeze(op.Flatten(chunks, axis=-1), [0]), places
