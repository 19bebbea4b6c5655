from tests.twins.builder import INT64, branch, op, twin
from tests.twins.element_types import is_uint64
from tests.twins.samples import INDEX_ONLY, ints, one_tensor, values


@twin(lambda dtype: [[True, False]], types=INDEX_ONLY)
def holds(conditions):
    return op.Size(op.NonZero(op.Reshape(~conditions, [-1]))) == 0


@twin(lambda dtype: (ints(4, 5), [True]), {"that": "all is well"}, types=INDEX_ONLY)
def require(vector, conditions, *, that):
    flags = op.Concat(op.Shape(vector) >= 0, op.Reshape(~conditions, [-1]), axis=0)
    return vector + op.Reshape(op.NonZero(flags), [1])


@twin(lambda dtype: (values(dtype, 3),))
def veiled(vector):
    length = op.Shape(vector)
    shape = op.Concat([1], length, axis=0) + op.Reshape(op.NonZero(length >= 0), [1])
    return op.Squeeze(op.Reshape(vector, shape, allowzero=1), [0])


@twin(lambda dtype: (values(dtype, 2), values(dtype, 3)))
def same_shape(a, b):
    return op.Concat(a, op.CastLike([-1], a), b, axis=0) == op.Concat(b, op.CastLike([-1], b), a, axis=0)


@twin(one_tensor, types=("int8", "int64", "uint64"))
def as_index(indices):
    index = op.Cast(indices, to=INT64)
    return branch(is_uint64(indices), lambda: op.Where(index < 0, 2**63 - 1, index), lambda: index)
