"""The Python operators for which ONNX has no operator that serves every type, with NumPy's results."""

from __future__ import annotations

import json

from onnxscript import BOOL, DOUBLE, INT64, UINT64, opset18 as op

from scatterfuncs.functions.element_types import is_float, widened
from scatterfuncs.limits import INT64_MAX
from scatterfuncs.scripting import Tensor, template, template_of_sequences


@template
def is_bool(x: Tensor) -> Tensor:
    """Whether `x` has the type bool, the only one that turns 2 into 1."""
    return op.Cast(op.CastLike(2, x), to=INT64.dtype) == 1


@template
def same_type(a: Tensor, b: Tensor) -> Tensor:
    """A tensor of the type that `a` and `b` share, so that a literal given for one follows the other."""
    return op.Concat(op.Reshape(a, [-1]), op.Reshape(b, [-1]), axis=0)


@template
def floor_divide_floats(a: Tensor, b: Tensor) -> Tensor:
    """`a // b`. Floor(a / b) will not do, as the division may round up to a whole number."""
    rest = op.Mod(a, b, fmod=1)
    below = (rest != 0) & ((rest < 0) != (b < 0))
    quotient = op.Cast((a - rest) / b - op.CastLike(below, a), to=DOUBLE.dtype)
    whole = op.Floor(quotient)
    return op.Where(b == 0, a / b, op.CastLike(whole + op.Cast(quotient - whole > 0.5, to=DOUBLE.dtype), a))


@template
def floor_divide_integers(a: Tensor, b: Tensor, *, positive: bool) -> Tensor:
    """`a // b`. With `positive`, all of `b` is known to be."""
    if positive:
        quotient = a / b
        return quotient - op.CastLike(quotient * b > a, a)
    # Div fails on 0, and on the lowest integer over -1. For both, NumPy's result is the product.
    special = (b == 0) | ((b < 0) & (b + 1 == 0))
    divisor = op.Where(special, 1, b)
    quotient = a / divisor
    below = (quotient * divisor != a) & ((a < 0) != (b < 0))
    return op.Where(special, a * b, quotient - op.CastLike(below, a))


@template
def numpy_floor_divide(a: Tensor, b: Tensor, *, positive: bool = False) -> Tensor:
    """`a // b`, which rounds down."""
    like = same_type(a, b)
    if is_float(a):
        result = op.CastLike(floor_divide_floats(widened(a), widened(b)), like)
    else:
        result = floor_divide_integers(a, b, positive=positive)
    return result


@template
def numpy_remainder(a: Tensor, b: Tensor) -> Tensor:
    """`a % b`, which has the sign of `b`."""
    if is_float(a):
        rest = op.Mod(a, b, fmod=1)
        result = op.Where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, op.Abs(rest) * op.Sign(b))
    else:
        # Mod fails on 0, and on the lowest integer over -1. For both, NumPy's result is 0.
        divisor = op.Where((b == 0) | ((b < 0) & (b + 1 == 0)), 1, b)
        result = a - floor_divide_integers(a, divisor, positive=False) * divisor
    return result


@template_of_sequences("inputs")
def numpy_operator(inputs: Tensor, *, operator: str, attributes: str) -> Tensor:
    """One operator of the library's opset, for a script of an older one. `attributes` are JSON."""
    return getattr(op, operator)(*inputs, **json.loads(attributes))


@template
def numpy_bitwise(a: Tensor, b: Tensor, *, operator: str) -> Tensor:
    """`a & b`, `a | b` or `a ^ b` for `operator` "and", "or" or "xor", on bool or integers."""
    like = same_type(a, b)
    logical = {"and": op.And, "or": op.Or, "xor": op.Xor}[operator]
    bitwise = {"and": op.BitwiseAnd, "or": op.BitwiseOr, "xor": op.BitwiseXor}[operator]
    if is_bool(a):
        result = op.CastLike(logical(op.Cast(a, to=BOOL.dtype), op.Cast(b, to=BOOL.dtype)), like)
    else:
        result = op.CastLike(bitwise(op.Cast(a, to=INT64.dtype), op.Cast(b, to=INT64.dtype)), like)
    return result


@template
def numpy_invert(x: Tensor) -> Tensor:
    """`~x` on bool or integers."""
    if is_bool(x):
        result = op.CastLike(op.Not(op.Cast(x, to=BOOL.dtype)), x)
    else:
        result = op.CastLike(-1 - op.Cast(x, to=INT64.dtype), x)
    return result


@template
def numpy_shift(a: Tensor, b: Tensor, *, left: bool) -> Tensor:
    """`a << b` or `a >> b` on integers. A count that is negative or too large shifts every bit out."""
    bits, count = op.Cast(a, to=UINT64.dtype), op.Cast(b, to=UINT64.dtype)
    kept = op.Cast(count < 64, to=UINT64.dtype)
    if left:
        return op.CastLike(op.BitShift(bits, count * kept, direction="LEFT") * kept, same_type(a, b))
    # BitShift fills with zeros, so a negative number is inverted before and after.
    sign = op.Cast(-op.Cast(a < 0, to=INT64.dtype), to=UINT64.dtype)
    shifted = op.BitShift(op.BitwiseXor(bits, sign), count * kept, direction="RIGHT") * kept
    return op.CastLike(op.BitwiseXor(shifted, sign), same_type(a, b))


@template
def numpy_count(x: Tensor, axes: Tensor, *, keepdims: bool) -> Tensor:
    """The int64 sum of bool or narrow integers, which stays below 2**53."""
    return op.ReduceSum(op.Cast(x, to=INT64.dtype), axes, keepdims=int(keepdims))


@template
def numpy_sum_rows(rows: Tensor) -> Tensor:
    """The sums of an int64 matrix's rows, as a column. Runtimes add as floats in ReduceSum, but not in CumSum."""
    zeros = op.Expand(0, op.Concat(op.Shape(rows, end=1), [1], axis=0))
    return op.Slice(op.Concat(zeros, op.CumSum(rows, 1), axis=1), [-1], [INT64_MAX], [1])


@template
def numpy_convolve(signal: Tensor, taps: Tensor) -> Tensor:
    """The full convolution of two vectors, as a sum of shifted products."""
    last = op.Shape(taps) - 1
    total = op.Expand(op.CastLike(0, signal), op.Shape(signal) + last)
    for tap in range(op.Size(taps)):
        before = op.Unsqueeze(tap, [0])
        total = total + op.Pad(signal * op.Gather(taps, tap), op.Concat(before, last - before, axis=0))
    return total
