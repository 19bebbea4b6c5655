"""The elementary functions that ONNX lacks, or that onnxruntime has in float32 only, built from those that it has."""

from __future__ import annotations

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import cast, emit
from scatterfuncs.numpy.entries.elementwise import (
    Ufunc,
    copysign,
    cos,
    exp,
    floats,
    isinf,
    isnan,
    log,
    maximum,
    minimum,
    rint,
    signbit,
    sin,
    sqrt,
    ufunc,
    where,
)
from scatterfuncs.numpy.promotion import FLOAT64
from scatterfuncs.numpy.table import entry

_LN2 = math.log(2)
_LARGE = 1e150  # whose square still fits in float64


def _in_float64(*names: str) -> Callable[[Ufunc], Ufunc]:
    """A ufunc whose formula would lose digits in its operands' own type."""
    return lambda graph: ufunc(*names)(lambda *xs: cast(graph(*(cast(x, FLOAT64) for x in xs)), xs[0].type))


def _with_operator(op_type: str, *names: str) -> Callable[[Ufunc], Ufunc]:
    """A ufunc that is `op_type`, and the decorated formula in float64."""
    return lambda graph: ufunc(*names)(
        lambda x: graph(x) if x.fact.dtype and x.type == FLOAT64 else emit(op_type, x)
    )


@ufunc()
def log1p(x: Array) -> Array:
    # The quotient corrects the rounding of the sum.
    x, dtype = _widened(x), x.type
    u = 1 + x
    return cast(where((u == 1) | (u == math.inf), x, log(u) * (x / (u - 1))), dtype)


@ufunc()
def expm1(x: Array) -> Array:
    x, dtype = _widened(x), x.type
    u = exp(x)
    return cast(where(abs(x) < 1, where(u == 1, x, (u - 1) * (x / log(u))), u - 1), dtype)


def _widened(x: Array) -> Array:
    return cast(x, np.float32) if x.type.itemsize < 4 else x


def _logarithm(base: int) -> Ufunc:
    def graph(x: Array) -> Array:
        # Programs take the floor or the ceiling of this, so a power of the base must give a whole number.
        rough = log(x) / math.log(base)
        return where(float(base) ** rint(rough) == x, rint(rough), rough)

    return graph


_in_float64("log2")(_logarithm(2))
_in_float64("log10")(_logarithm(10))
ufunc("exp2")(lambda x: 2.0**x)


@_in_float64("cbrt")
def cbrt(x: Array) -> Array:
    rough = abs(x) ** (1 / 3)
    return copysign(where((x == 0) | isinf(x), rough, rough - (rough - abs(x) / (rough * rough)) / 3), x)


@ufunc()
def hypot(a: Array, b: Array) -> Array:
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = small / where(large == 0, 1, large)
    return where(isinf(a) | isinf(b), math.inf, large * sqrt(1 + ratio * ratio))


@ufunc()
def logaddexp(a: Array, b: Array) -> Array:
    return where(a == b, a + _LN2, maximum(a, b) + log1p(exp(-abs(a - b))))


@ufunc()
def logaddexp2(a: Array, b: Array) -> Array:
    return where(a == b, a + 1, maximum(a, b) + log1p(2.0 ** -abs(a - b)) / _LN2)


_with_operator("Tan", "tan")(lambda x: sin(x) / cos(x))


@_with_operator("Atan", "arctan", "atan")
def arctan(x: Array) -> Array:
    # From float32's result, the angle that is left is so small that it equals its tangent.
    x = minimum(maximum(x, -_LARGE), _LARGE)
    rough = cast(emit("Atan", cast(x, np.float32)), FLOAT64)
    s, c = sin(rough), cos(rough)
    return rough + (x * c - s) / (c + x * s)


@ufunc("arctan2", "atan2")
def arctan2(y: Array, x: Array) -> Array:
    ratio = where(abs(x) == abs(y), cast(y != 0, y.type), abs(y / x))
    angle = arctan(ratio)
    return copysign(where(signbit(x), math.pi - angle, angle), y)


_with_operator("Asin", "arcsin", "asin")(lambda x: arctan(x / sqrt((1 - x) * (1 + x))))
_with_operator("Acos", "arccos", "acos")(lambda x: 2 * arctan(sqrt((1 - x) / (1 + x))))
_with_operator("Atanh", "arctanh", "atanh")(lambda x: (log1p(x) - log1p(-x)) / 2)


@_with_operator("Cosh", "cosh")
def cosh(x: Array) -> Array:
    root = exp(abs(x) / 2)  # since exp(x) overflows before cosh(x) does
    return root / 2 * root + 0.5 / root / root


@_with_operator("Sinh", "sinh")
def sinh(x: Array) -> Array:
    return where(abs(x) > 20, copysign(cosh(x), x), (expm1(x) - expm1(-x)) / 2)


@_with_operator("Asinh", "arcsinh", "asinh")
def arcsinh(x: Array) -> Array:
    a = abs(x)
    return copysign(where(a > _LARGE, log(a) + _LN2, log1p(a + a * a / (1 + sqrt(1 + a * a)))), x)


@_with_operator("Acosh", "arccosh", "acosh")
def arccosh(x: Array) -> Array:
    return where(x > _LARGE, log(x) + _LN2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


@entry()
def sinc(x: Array) -> Array:
    angle = math.pi * where(x == 0, 1.0, x)
    return where(x == 0, 1.0, sin(angle) / angle)


@ufunc()
def nextafter(x: Array, towards: Array) -> Array:
    """Adding a little more than half a unit in the last place rounds to the neighbour (Rump et al., 2009)."""
    assert floats(x)
    info, is_up = ml_dtypes.finfo(x.type), towards > x
    unit, largest, smallest = float(info.eps) / 2, float(info.max), float(info.smallest_subnormal)
    # Near the subnormal numbers that addend would itself be rounded, so those are scaled up first.
    scale = where(abs(x) < 1, cast(x == x, x.type) / unit, 1)
    step = maximum(abs(x * scale) * (unit * (1 + 2 * unit)), smallest * scale)
    neighbour = (x * scale + where(is_up, step, -step)) / scale
    neighbour = where(isinf(x), minimum(maximum(x, -largest), largest), neighbour)
    return where(isnan(towards) | (x == towards), towards, neighbour)
