from tests.twins.builder import INT64, branch, op, twin
from tests.twins.element_types import is_uint64
from tests.twins.operators import is_bool
from tests.twins.samples import INDEX, INDEX_ONLY, ints
from tests.twins.shapes import concat


@twin(lambda dtype: (INDEX, INDEX >= 0), {"that": "all is well"}, types=INDEX_ONLY)
def require(x, conditions, *, that):
    return x + op.Gather(op.CastLike([0], x), op.ReduceSum(op.Where(conditions, 0, 1), keepdims=0))


@twin(lambda dtype: (ints(2, 3), ints(2, 4)), types=INDEX_ONLY)
def same_shape(a, b):
    return concat(a, op.Shape(a)) == concat(b, op.Shape(b))


@twin(lambda dtype: (ints(2, 0), ints(1, 0, 1).astype(dtype), ints(3)), types=("bool", "int64"))
def require_fit(x, mask, covered):
    return require(x, same_shape(op.Shape(mask), covered) | ~is_bool(mask), that="the mask fits")


@twin(lambda dtype: (ints(1, -1).astype(dtype),), types=("int8", "int64", "uint64"))
def as_index(indices):
    index = op.Cast(indices, to=INT64)
    return branch(is_uint64(indices), lambda: op.Where(index < 0, 2**63 - 1, index), lambda: index)


@twin(lambda dtype: (ints(1, -1), ints(3)), types=INDEX_ONLY)
def refuse_negative(index, size):
    return op.Where(index < op.CastLike(0, index), op.Squeeze(size, [0]), index)
