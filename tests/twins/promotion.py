import math

import numpy as np

from tests.twins.builder import branch, op, twin
from tests.twins.element_types import EPSILONS, float_kind, integer_limit, is_float
from tests.twins.samples import one_tensor, values

FLOAT_HIGHEST = [(2 - 2.0**-7) * 2.0**127, 65504.0, (2 - 2.0**-23) * 2.0**127, (2 - 2.0**-52) * 2.0**1023]
VALUES = ({"value": 3}, {"value": 0.1}, {"value": -1})


@twin(one_tensor, *VALUES)
def scalar_like(x, *, value):
    nothing = op.Reshape(x, [-1])[:0]
    return op.Squeeze(op.Concat(nothing, op.CastLike([value], nothing), axis=0), [0])


@twin(one_tensor, *VALUES)
def full_like(x, *, value):
    return op.Expand(scalar_like(x, value=value), op.Shape(x))


@twin(one_tensor)
def zeros_like(x):
    return full_like(x, value=0)


@twin(one_tensor)
def ones_like(x):
    return full_like(x, value=1)


@twin(one_tensor, {"highest": True}, {"highest": False})
def finite_limit(x, *, highest):
    limits = [0, *(limit if highest else -limit for limit in FLOAT_HIGHEST)]
    return branch(
        is_float(x),
        lambda: op.CastLike(op.Gather(limits, float_kind(x)), x),
        lambda: integer_limit(x, highest=highest),
    )


@twin(one_tensor)
def lowest_like(x):
    return finite_limit(x, highest=False)


@twin(one_tensor)
def highest_like(x):
    return finite_limit(x, highest=True)


@twin(one_tensor, types=("float16", "float32", "float64"))
def epsilon_like(x):
    return op.CastLike(op.Gather([0, *EPSILONS], float_kind(x)), x)


@twin(one_tensor, *({"reduction": r} for r in ("max", "min", "add", "mul", "mean", "logsumexp")))
def identity_like(x, *, reduction):
    if reduction in ("add", "mean", "mul"):
        return op.CastLike(1 if reduction == "mul" else 0, x)
    return branch(
        is_float(x),
        lambda: op.CastLike(math.inf if reduction == "min" else -math.inf, x),
        lambda: integer_limit(x, highest=reduction == "min"),
    )


@twin(one_tensor, *VALUES)
def add_scalar(x, *, value):
    return x + op.CastLike(value, x)


@twin(one_tensor, *VALUES)
def mul_scalar(x, *, value):
    return x * op.CastLike(value, x)


@twin(one_tensor, *VALUES)
def div_scalar(x, *, value):
    return x * op.CastLike(-1, x) if value == -1 else x / op.CastLike(value, x)


@twin(one_tensor, *VALUES)
def equal_scalar(x, *, value):
    return x == op.CastLike(value, x)


@twin(lambda dtype: (np.array([True, False, True]), values(dtype, 2, 3)), *VALUES, {"value": -0.0})
def fill_where(condition, x, *, value):
    if value == 0:
        filled = op.Where(condition, op.CastLike(0, x), x)
        return filled * op.Where(condition, op.CastLike(-1, filled), op.CastLike(1, filled))
    return op.Where(condition, op.CastLike(value, x), x)
