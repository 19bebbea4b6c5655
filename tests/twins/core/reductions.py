import numpy as np

from tests.twins.builder import FLOAT, branch, op, twin
from tests.twins.core.layout import positions_where
from tests.twins.element_types import is_float
from tests.twins.samples import COMBINING, FLOATS, cases, ints, one_tensor, values


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 3)), *cases(reduction=[*COMBINING, "none"]))
def combine(a, b, *, reduction):
    if reduction == "none":
        return op.Identity(b)
    return {"add": op.Add, "mul": op.Mul, "max": op.Max, "min": op.Min}[reduction](a, b)


@twin(one_tensor, types=FLOATS)
def rough_sum(x):
    parts = op.Reshape(x, op.Gather([[2, -1], [1, -1]], op.Size(x) % 2))
    return op.Cast(op.ReduceSum(op.ReduceSum(parts, [1], keepdims=0), [0], keepdims=0), to=FLOAT)


@twin(one_tensor)
def may_hold_nan(x):
    return branch(is_float(x), lambda: op.IsNaN(rough_sum(x)), lambda: False)


@twin(one_tensor)
def may_hold_extremes(x):
    def probe():
        total = rough_sum(x)
        return op.IsNaN(total - total)

    return branch(is_float(x), probe, lambda: True)


@twin(
    lambda dtype: (values(dtype, 2, 2), ints(3, -1), np.full(2, np.nan, dtype)), types=("float32", "float64")
)
def write_nans(result, targets, updates):
    updates, targets = op.Reshape(updates, [-1]), op.Reshape(targets, [-1])
    chosen = positions_where(op.IsNaN(op.Cast(updates, to=FLOAT)) & (targets >= op.CastLike(0, targets)))
    flat = op.ScatterElements(
        op.Reshape(result, [-1]), op.Gather(targets, chosen), op.Gather(updates, chosen)
    )
    return op.Reshape(flat, op.Shape(result), allowzero=1)
