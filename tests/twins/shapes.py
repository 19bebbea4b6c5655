from tests.twins.builder import op, twin
from tests.twins.samples import AXES, INDEX, INDEX_ONLY, ints, one_tensor, values


def reshape(x, shape):
    return op.Reshape(x, shape, allowzero=1)


def concat(*vectors):
    return op.Concat(*vectors, axis=0)


def one_shape(dtype):
    return (ints(2, 3, 4),)


@twin(lambda dtype: (values(dtype, 2, 3, 4), ints(7)), *AXES)
def shape_with(x, size, *, axis):
    before = [] if axis == 0 else [op.Shape(x, end=axis)]
    after = [] if axis == -1 else [op.Shape(x, start=axis + 1)]
    return concat(*before, size, *after)


@twin(one_tensor, *AXES)
def size_along(x, *, axis):
    return op.Gather(op.Shape(x), [axis])


@twin(one_shape, types=INDEX_ONLY)
def element_count(shape):
    return op.ReduceProd(concat(shape, op.CastLike([1], shape)))


@twin(one_shape, *AXES, types=INDEX_ONLY)
def around_axis(shape, *, axis):
    before = [1] if axis == 0 else element_count(op.Slice(shape, [0], [axis]))
    after = [1] if axis == -1 else element_count(op.Slice(shape, [axis + 1], op.Shape(shape)))
    return before, op.Gather(shape, [axis]), after


@twin(lambda dtype: (ints(4),), types=INDEX_ONLY)
def count_to(size):
    end = op.Squeeze(size, [0])
    return op.Range(op.CastLike(0, end), end, op.CastLike(1, end))


@twin(one_shape, types=INDEX_ONLY)
def numbering(shape):
    return reshape(count_to(element_count(shape)), shape)


@twin(one_shape, types=INDEX_ONLY)
def strides_of(sizes):
    numbers = op.Range(0, op.Size(sizes), 1)
    later = op.Where(op.Unsqueeze(numbers, [1]) < numbers, sizes, op.CastLike(1, sizes))
    return op.ReduceProd(later, [1], keepdims=0)


@twin(lambda dtype: (INDEX, values(dtype, 2, 5, 3)), *AXES)
def align_index(index, x, *, axis):
    rank, own = op.Shape(op.Shape(x)), op.Shape(op.Shape(index))
    before = op.Where(own == 1, rank + axis if axis < 0 else [axis], 0)
    return reshape(index, concat(op.Expand(1, before), op.Shape(index), op.Expand(1, rank - own - before)))
