"""Constants that take the element type of a tensor."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np
import onnx_ir as ir
from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import check_float
from scatterfuncs.functions.element_types import FLOAT_EPSILONS, float_kind, integer_limit, is_float
from scatterfuncs.functions.options import number, one_of
from scatterfuncs.functions.reductions import COMBINERS, REDUCTIONS
from scatterfuncs.scripting import Tensor, template, variant

_FLOAT_HIGHEST = [
    float(ml_dtypes.finfo(t).max) for t in (ml_dtypes.bfloat16, np.float16, np.float32, np.float64)
]
_VALUE = {"value": number}


@variant(options=_VALUE)
def full_like(x: Tensor, *, value: float) -> Tensor:
    """A tensor of the shape and element type of `x`, filled with `value`.

    Args:
        x: A tensor of any shape.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.full_like(np.zeros(2), value=0.1).tolist()
        [0.1, 0.1]
    """
    return op.Expand(scalar_like(x, value=value), op.Shape(x))


@variant()
def zeros_like(x: Tensor) -> Tensor:
    """Zeros of the shape and element type of `x`.

    Args:
        x: A tensor of any shape.

    Example:
        >>> sf.zeros_like([1, 2]).tolist()
        [0, 0]
    """
    return full_like(x, value=0)


@variant()
def ones_like(x: Tensor) -> Tensor:
    """Ones of the shape and element type of `x`.

    Args:
        x: A tensor of any shape.

    Example:
        >>> sf.ones_like([1.5, 2.5]).tolist()
        [1.0, 1.0]
    """
    return full_like(x, value=1)


@template
def scalar_like(x: Tensor, *, value: float) -> Tensor:
    """`value` as a scalar of the type of `x`. Unlike a CastLike, it is refused if an integer type cannot hold it."""
    # The literal is promoted, and so checked, by meeting an empty slice of `x`.
    nothing = op.Reshape(x, [-1])[:0]
    return op.Squeeze(op.Concat(nothing, [value], axis=0), [0])


@template
def finite_limit(x: Tensor, *, highest: bool) -> Tensor:
    """The lowest or the highest finite value of the type of `x`."""
    if is_float(x):
        limits = [0, *(limit if highest else -limit for limit in _FLOAT_HIGHEST)]
        limit = op.CastLike(op.Gather(limits, float_kind(x)), x)
    else:
        limit = integer_limit(x, highest=highest)
    return limit


@variant()
def lowest_like(x: Tensor) -> Tensor:
    """The lowest finite value of the element type of `x`, as a scalar: -128 for int8, -65504 for float16.

    Args:
        x: Only its element type is read.

    Example:
        >>> float(sf.lowest_like(np.float16([1])))
        -65504.0
    """
    return finite_limit(x, highest=False)


@variant()
def highest_like(x: Tensor) -> Tensor:
    """The highest finite value of the element type of `x`, as a scalar: 127 for int8, 65504 for float16.

    Args:
        x: Only its element type is read.

    Example:
        >>> int(sf.highest_like(np.int8([1])))
        127
    """
    return finite_limit(x, highest=True)


@variant(check=lambda x: check_float("x", x))
def epsilon_like(x: Tensor) -> Tensor:
    """The step from 1 to the next value of the float type of `x`, as a scalar: 2**-23 for float32.

    Args:
        x: A float tensor. Only its element type is read.

    Example:
        >>> float(sf.epsilon_like(np.float32([1]))) == 2**-23
        True
    """
    return op.CastLike(op.Gather([0, *FLOAT_EPSILONS], float_kind(x)), x)


@variant(options={"reduction": one_of(*COMBINERS, "mean", "logsumexp")})
def identity_like(x: Tensor, *, reduction: str) -> Tensor:
    """The scalar of the element type of `x` from which `reduction` starts.

    Args:
        x: Only its element type is read.
        reduction: add and mean give 0, mul 1, max and logsumexp -inf, and min inf. Integer types give their
            limits in place of the infinities.

    Example:
        >>> int(sf.identity_like(np.int8([1]), reduction="max"))
        -128
    """
    start = REDUCTIONS["max" if reduction == "logsumexp" else reduction].identity
    if math.isfinite(start):
        return op.CastLike(int(start), x)
    if is_float(x):
        identity = op.CastLike(start, x)
    else:
        identity = integer_limit(x, highest=start > 0)
    return identity


@variant(options=_VALUE)
def add_scalar(x: Tensor, *, value: float) -> Tensor:
    """`x + value` in the element type of `x`. On bool it is OR.

    Args:
        x: A tensor of any shape.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.add_scalar(np.zeros(1), value=0.1).tolist()
        [0.1]
    """
    return x + value


@variant(options=_VALUE)
def mul_scalar(x: Tensor, *, value: float) -> Tensor:
    """`x * value` in the element type of `x`. On bool it is AND.

    Args:
        x: A tensor of any shape.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.mul_scalar(np.int8([1, 2]), value=3).tolist()
        [3, 6]
    """
    return x * value


def _check_divisor(x: Spec, value: float) -> None:
    if value == 0 and x.dtype is not None and not x.dtype.is_floating_point():
        raise ValueError(f"value must not be 0, as x has the type {x.type_name}; got 0")


@variant(options=_VALUE, check=_check_divisor)
def div_scalar(x: Tensor, *, value: float) -> Tensor:
    """`x / value` in the element type of `x`. Integers round towards zero, as in ONNX.

    Args:
        x: A tensor of any shape.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.div_scalar([7, -7], value=2).tolist()
        [3, -3]
    """
    if value == -1:
        return x * value  # dividing the lowest integer by -1 would kill onnxruntime's process
    return x / value


@variant(options=_VALUE)
def equal_scalar(x: Tensor, *, value: float) -> Tensor:
    """`x == value`, with `value` first rounded to the element type of `x`.

    Args:
        x: A tensor of any shape.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.equal_scalar(np.float16([0.1, 0.2]), value=0.1).tolist()
        [True, False]
    """
    return x == value


def _check_condition(condition: Spec) -> None:
    if condition.dtype not in (None, ir.DataType.BOOL):
        raise TypeError(f"condition must have the type bool; got {condition.type_name}")


@variant(options=_VALUE, check=_check_condition)
def fill_where(condition: Tensor, x: Tensor, *, value: float) -> Tensor:
    """`value` where `condition` holds and `x` elsewhere; the two tensors broadcast.

    Args:
        condition: A bool tensor.
        x: A tensor of any shape.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.fill_where([True, False], [1.0, 2.0], value=-np.inf).tolist()
        [-inf, 2.0]
    """
    if repr(value) == "-0.0":
        # onnxruntime's Where turns a -0.0 in its first choice into 0.0, so the sign comes from a product.
        return op.Where(condition, 0, x) * op.Where(condition, -1, 1)
    return op.Where(condition, value, x)
