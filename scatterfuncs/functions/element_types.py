"""Questions about an element type, asked inside a graph. A runtime answers them once, when it loads."""

from __future__ import annotations

import numpy as np
from onnxscript import DOUBLE, FLOAT, INT64, opset18 as op

from scatterfuncs.scripting import Tensor, template

INTEGER_TYPES = [np.iinfo(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
"""In the order of their highest values."""

# As int64, which a cast to uint64 wraps round.
INTEGER_HIGHEST = [info.max if info.max < 2**63 else -1 for info in INTEGER_TYPES]

FLOAT_EPSILONS = [2.0**-7, 2.0**-10, 2.0**-23, 2.0**-52]
"""Of bfloat16, float16, float32 and float64."""


@template
def widened(x: Tensor) -> Tensor:
    """`x` in a type fit to accumulate in. Export makes this a Cast for the half types, bool and small integers."""
    return op.Identity(x)


@template
def is_float(x: Tensor) -> Tensor:
    """Whether `x` has a floating-point type."""
    return op.Cast(op.CastLike(0.5, x), to=FLOAT.dtype) == 0.5


@template
def is_uint64(x: Tensor) -> Tensor:
    """Whether `x` has the one integer type that int64 cannot hold."""
    return op.Cast(op.CastLike(-1, x), to=FLOAT.dtype) > 2.0**63


@template
def integer_kind(x: Tensor) -> Tensor:
    """0 for bool, then 1 to 8 for int8 to uint64: the number of integer maxima that the type holds."""
    held = op.Cast(op.CastLike(INTEGER_HIGHEST, x), to=FLOAT.dtype)
    same = held == [float(np.float32(info.max)) for info in INTEGER_TYPES]
    return op.ReduceSum(op.Cast(same, to=INT64.dtype), keepdims=0)


@template
def float_kind(x: Tensor) -> Tensor:
    """0 for an integer type, then 1 to 4 for bfloat16 to float64: the number of epsilons that it resolves."""
    held = op.Cast(op.CastLike([1 + epsilon for epsilon in FLOAT_EPSILONS], x), to=DOUBLE.dtype)
    return op.ReduceSum(op.Cast(held > 1, to=INT64.dtype), keepdims=0)


@template
def integer_limit(x: Tensor, *, highest: bool) -> Tensor:
    """The lowest or the highest value of the integer or bool type of `x`."""
    limits = [1, *INTEGER_HIGHEST] if highest else [0, *(info.min for info in INTEGER_TYPES)]
    return op.CastLike(op.Gather(limits, integer_kind(x)), x)
