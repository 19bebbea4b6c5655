from tests.twins.builder import BOOL, DOUBLE, INT64, branch, ir, op, twin
from tests.twins.element_types import is_float, widened
from tests.twins.samples import FLOATS, cases, one_tensor, values

UINT64 = ir.DataType.UINT64
INTEGERS = ("int32", "uint8", "int64")


def two_tensors(dtype):
    return values(dtype, 2, 3), values(dtype, 3)


def like(number, x):
    return op.CastLike(number, x)


def negative(x):
    return x < like(0, x)


@twin(one_tensor, types=("bool", "int32"))
def is_bool(x):
    return op.Cast(like(2, x), to=INT64) == 1


@twin(two_tensors)
def same_type(a, b):
    return op.Concat(op.Reshape(a, [-1]), op.Reshape(b, [-1]), axis=0)


@twin(two_tensors, types=FLOATS)
def floor_divide_floats(a, b):
    rest = op.Mod(a, b, fmod=1)
    below = (rest != like(0, rest)) & (negative(rest) != negative(b))
    quotient = op.Cast((a - rest) / b - like(below, a), to=DOUBLE)
    whole = op.Floor(quotient)
    fraction = quotient - whole
    rounded = whole + op.Cast(fraction > like(0.5, fraction), to=DOUBLE)
    return op.Where(b == like(0, b), a / b, like(rounded, a))


@twin(two_tensors, *cases(positive=[False, True]), types=INTEGERS)
def floor_divide_integers(a, b, *, positive):
    if positive:
        quotient = a / b
        return quotient - like(quotient * b > a, a)
    successor = b + like(1, b)
    special = (b == like(0, b)) | (negative(b) & (successor == like(0, successor)))
    divisor = op.Where(special, like(1, b), b)
    quotient = a / divisor
    below = (quotient * divisor != a) & (negative(a) != negative(b))
    return op.Where(special, a * b, quotient - like(below, a))


@twin(two_tensors, *cases(positive=[False, True]))
def numpy_floor_divide(a, b, *, positive):
    both = same_type(a, b)
    return branch(
        is_float(a),
        lambda: like(floor_divide_floats(widened(a), widened(b)), both),
        lambda: floor_divide_integers(a, b, positive=positive),
    )


@twin(two_tensors, *cases(operator=["and", "or", "xor"]), types=("bool", *INTEGERS))
def numpy_bitwise(a, b, *, operator):
    both = same_type(a, b)

    def by(op_type, dtype):
        return lambda: like(getattr(op, op_type)(op.Cast(a, to=dtype), op.Cast(b, to=dtype)), both)

    return branch(is_bool(a), by(operator.title(), BOOL), by(f"Bitwise{operator.title()}", INT64))


@twin(one_tensor, types=("bool", *INTEGERS))
def numpy_invert(x):
    return branch(
        is_bool(x), lambda: like(~op.Cast(x, to=BOOL), x), lambda: like(-1 - op.Cast(x, to=INT64), x)
    )


@twin(two_tensors, *cases(left=[False, True]), types=INTEGERS)
def numpy_shift(a, b, *, left):
    bits, count = op.Cast(a, to=UINT64), op.Cast(b, to=UINT64)
    kept = op.Cast(count < like(64, count), to=UINT64)
    if left:
        return like(op.BitShift(bits, count * kept, direction="LEFT") * kept, same_type(a, b))
    sign = op.Cast(-op.Cast(negative(a), to=INT64), to=UINT64)
    shifted = op.BitShift(op.BitwiseXor(bits, sign), count * kept, direction="RIGHT") * kept
    return like(op.BitwiseXor(shifted, sign), same_type(a, b))
