"""The ufuncs and the Python operators: NumPy's choice of types, and each one's graph for operands of one type."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from scatterfuncs.functions.operators import (
    numpy_bitwise,
    numpy_floor_divide,
    numpy_invert,
    numpy_remainder,
    numpy_shift,
)
from scatterfuncs.numpy.array import OPERATORS, TABLE, Array, DType
from scatterfuncs.numpy.core import (
    at_least,
    bit_length,
    call,
    cast,
    emit,
    in_order,
    larger,
    repeat_turns,
    require,
    shape_text,
    weak,
)
from scatterfuncs.numpy.promotion import (
    BFLOAT16,
    BOOL,
    FLOAT64,
    HALF,
    IN_ENTRY,
    INT64,
    as_type,
    asarray,
    astype,
    cast_by_rule,
    convert,
    is_float,
    is_number,
    is_weak,
    operand,
    result_type,
    store,
    type_of,
    unify,
    with_casts_made,
    with_pending_casts,
    witness,
)
from scatterfuncs.numpy.table import NAMES, entry, find, in_numpy, is_known, single
from scatterfuncs.scripting.tracing import current

Ufunc = Callable[..., Any]

_COMPARISONS: dict[Any, Any] = {
    **{np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq},
    **{np.greater: operator.gt, np.greater_equal: operator.ge, np.not_equal: operator.ne},
}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_ON_BOOL = {"Add": "Or", "Mul": "And", "Max": "Or", "Min": "And"}


def ufunc(*names: str, numbers: bool = False) -> Callable[[Ufunc], Ufunc]:
    """Declare a ufunc. Its graph gets operands of one type, which with `numbers` may still be literals."""

    def declare(graph: Ufunc) -> Ufunc:
        own = getattr(np, names[0] if names else graph.__name__.rstrip("_"))

        def apply(*operands: Any) -> Any:
            if is_known(operands) and not any(isinstance(x, Array) and x.type == BFLOAT16 for x in operands):
                return in_numpy(own, *_as_in_numpy_2(operands))
            unified = _in_loop_type(own, [*map(operand, operands)])
            if isinstance(unified, Array):
                return unified
            _check_shapes(unified)
            value = graph(*(unified if numbers else with_casts_made(unified)))
            return Array(value.content, ordered=all(x.ordered for x in unified if isinstance(x, Array)))

        for name in names or [own.__name__]:
            NAMES[name] = "elementwise"
            TABLE[find(name) or own] = functools.partial(_call, own, apply)
        OPERATORS[own] = functools.partial(_operate, own, apply)
        return apply

    return declare


def _as_in_numpy_2(operands: Sequence[Any]) -> Sequence[Any]:
    """NumPy 1 widens a scalar that meets a Python number, so there the number is converted first."""
    if np.result_type(np.uint8(1), 1) == np.uint8 or not any(isinstance(x, Array) for x in operands):
        return operands
    dtype = result_type(*map(operand, operands))
    return [convert(x, dtype) if is_number(x) and dtype is not None else x for x in operands]


def _call(own: np.ufunc, apply: Ufunc, *args: Any, out: Any = None, dtype: Any = None, **others: Any) -> Any:
    mask, casting, order = (
        others.pop("where", True),
        others.pop("casting", "same_kind"),
        others.pop("order", "K"),
    )
    others.pop("subok", None)
    if others or not own.nin <= len(args) <= own.nin + 1:
        got = ", ".join(others) or len(args)
        raise TypeError(
            f"np.{own.__name__} takes {own.nin} operands, out, where, dtype, casting and order here; got {got}"
        )
    if casting not in ("same_kind", "unsafe"):
        raise TypeError(
            f"np.{own.__name__} is supported with casting as 'same_kind' or 'unsafe'; got {casting!r}"
        )
    operands, out = args[: own.nin], args[-1] if len(args) > own.nin else single(out)
    # `dtype` is the result's type, which for a test says nothing of the operands'.
    if dtype is not None and not all(loop[-1] in "?O" for loop in own.types):
        operands = tuple(cast_by_rule(operand(x), dtype, casting) for x in operands)
    value = apply(*operands)
    if dtype is not None and value.fact.dtype is not None and value.type != as_type(dtype):
        raise TypeError(f"np.{own.__name__} cannot give the dtype {as_type(dtype)}; it gives {value.type}")
    if out is None:  # NumPy leaves the elements that `where` skips undefined
        return value if order == "K" else in_order(value, order)
    value = astype(value, out.dtype) if casting == "unsafe" else value
    if mask is not True:
        value = where(as_mask(mask), cast_by_rule(value, out.dtype, casting), out)
    return store(out, value)


def as_mask(mask: Any) -> Array:
    """A `where` argument."""
    return cast_by_rule(asarray(mask), BOOL, "safe")


def _operate(own: np.ufunc, apply: Ufunc, *operands: Any) -> Any:
    if any(x is None or isinstance(x, str) for x in operands):
        return NotImplemented
    if (
        own is np.power
        and type(operands[1]) is int
        and operands[1] == 2
        and operands[0].fact.dtype == ir.DataType.BOOL
        and not operands[0].scalar
    ):
        return TABLE[np.square](operands[0])  # as NumPy's operator does, which gives another type
    if not all(map(is_weak, operands)):
        return apply(*operands)
    # Python's own arithmetic, in int64 and float64.
    if own not in _BITWISE:
        operands = tuple(weak(cast(x, INT64)) if not is_number(x) and x.type == BOOL else x for x in operands)
    first, last = operands[0], operands[-1]
    if own in (np.true_divide, np.floor_divide, np.remainder):
        require(last != 0, "a Python number must not be divided by zero", ZeroDivisionError)
    if (
        own is np.power
        and type_of(first).kind == type_of(last).kind == "i"
        and not at_least(last, 0)
        and at_least(0, last)
    ):
        operands = convert(first, FLOAT64), last
    if own is np.floor_divide and not is_number(last) and is_at_least(last, 0):
        operands = first, larger(last, 1)  # a divisor of 0 has been refused
    value = apply(*operands)
    if value.fact.dtype == ir.DataType.INT64 and value.known is None and _may_outgrow(own, first, last):
        a, b = (convert(x, FLOAT64) if is_number(x) else cast(x, FLOAT64) for x in operands)
        rough = a * 2.0**b if own is np.left_shift else OPERATORS[own](a, b)
        require(abs(rough) < 2.0**63, "a Python integer must fit in 64 bits")
    return weak(value) if value.fact.rank == 0 else Array(value.content, weak=True)


def _may_outgrow(own: np.ufunc, *operands: Any) -> bool:
    """Whether Python's integers grow faster here than sizes and counts do: by a huge factor, or turn by turn."""
    if IN_ENTRY.get():
        return False
    carried = [isinstance(x, Array) and x.known is None and current().is_carried(x.content) for x in operands]
    if own is np.multiply:
        return any(carried) or any(is_number(x) and abs(x) >= 2**31 for x in operands)
    if own in (np.power, np.left_shift):
        return carried[0] or not is_number(operands[1]) or operands[1] > (2 if own is np.power else 30)
    return own is np.add and all(carried)


def _in_loop_type(own: np.ufunc, operands: list[Any]) -> list[Any] | Array:
    """The operands in the type that NumPy computes in, or the result if their types already decide it."""
    if (dtype := result_type(*operands)) is None:
        like = next(x for x in witness(operands) if x.fact.dtype is None)
        if own not in _COMPARISONS and own not in _BITWISE and any(map(is_weak, operands)):
            current().expect(like.value, "number")
        unified = unify(operands, None)
        if own is np.power or own.resolve_dtypes((*[INT64] * own.nin, None))[-1].kind == "f":
            current().expect(like.value, "float")
        return unified
    if own in _COMPARISONS and all(type_of(x).kind in "biu" for x in operands):
        if (decided := _compare_integers(own, operands, dtype)) is not None:
            return decided
        operands = [x if is_number(x) else asarray(x) for x in operands]
        dtype = result_type(*operands) or dtype
    deciding = {id(x) for x in witness(operands)}
    given = [
        HALF if dtype == BFLOAT16 else x.type if id(x) in deciding and not is_float(dtype) else dtype
        for x in operands
    ]
    try:
        computed = own.resolve_dtypes((*given, None))[0]
    except TypeError:
        types = " and ".join(dict.fromkeys(str(type_of(x)) for x in operands))
        hint = "Write `~` or `^`" if dtype == BOOL else "Convert with .astype"
        raise TypeError(f"np.{own.__name__} does not take {types}. {hint}") from None
    return unify(operands, BFLOAT16 if dtype == BFLOAT16 and computed == HALF else computed)


def _compare_integers(own: np.ufunc, operands: Sequence[Any], dtype: DType) -> Array | None:
    """NumPy compares integers by value, even if no one type holds both."""
    compare = _COMPARISONS[own]
    for position, x in enumerate(operands):
        other, order = operands[1 - position], 1 - 2 * position
        if is_number(x) and dtype.kind in "iu" and not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max:
            if other.type.kind == "b":
                raise OverflowError(f"a number that is compared with bool must fit in {dtype}; got {x}")
            holds = compare(*(x, 0)[::order])
            return (other == other) if holds else (other != other)
        if not is_number(x) and x.type.kind == "i" and not is_number(other) and other.type == np.uint64:
            as_unsigned = compare(*(cast(x, other.type), other)[::order])
            return (x < 0) | as_unsigned if compare(*(-1, 0)[::order]) else (x >= 0) & as_unsigned
    return None


def _check_shapes(operands: Sequence[Any]) -> None:
    arrays = [x for x in operands if isinstance(x, Array) and x.fact.shape]
    for axis in range(1, max((x.fact.rank or 0 for x in arrays), default=0) + 1):
        sizes = {x.fact.shape[-axis] for x in arrays if x.ndim >= axis}  # type: ignore[index]
        if sum(isinstance(size, int) and size != 1 for size in sizes) > 1:
            raise ValueError(
                f"the operands must broadcast together; got {' and '.join(map(shape_text, arrays))}"
            )


def operate(op_type: str, *operands: Any, **attributes: Any) -> Array:
    """One operator on unified operands."""
    if _dtype(operands) == ir.DataType.BOOL:
        op_type = _ON_BOOL.get(op_type, op_type)
    return emit(op_type, *with_pending_casts(operands), **attributes)


def _dtype(operands: Sequence[Any]) -> ir.DataType | None:
    return next(x for x in operands if not is_weak(x)).fact.dtype


def _one_operator(op_type: str, *names: str) -> Ufunc:
    return ufunc(*names, numbers=True)(functools.partial(operate, op_type))


def floats(x: Array) -> bool:
    return is_float(x.type)


add, subtract = _one_operator("Add", "add"), _one_operator("Sub", "subtract")
multiply, divide = _one_operator("Mul", "multiply"), _one_operator("Div", "divide", "true_divide")
maximum, minimum = _one_operator("Max", "maximum"), _one_operator("Min", "minimum")
exp, log, sqrt = _one_operator("Exp", "exp"), _one_operator("Log", "log"), _one_operator("Sqrt", "sqrt")
sin, cos, tanh = _one_operator("Sin", "sin"), _one_operator("Cos", "cos"), _one_operator("Tanh", "tanh")
floor, ceil, rint = (
    _one_operator("Floor", "floor"),
    _one_operator("Ceil", "ceil"),
    _one_operator("Round", "rint"),
)
for _op_type, _name in {
    **{"Equal": "equal", "Less": "less", "Greater": "greater", "Neg": "negative"},
    **{"LessOrEqual": "less_equal", "GreaterOrEqual": "greater_equal"},
}.items():
    _one_operator(_op_type, _name)
ufunc("not_equal", numbers=True)(lambda a, b: emit("Not", operate("Equal", a, b)))
ufunc("positive")(lambda x: x)
ufunc("conjugate", "conj")(lambda x: x)
ufunc("absolute", "abs")(lambda x: x if x.fact.dtype == ir.DataType.BOOL else emit("Abs", x))
ufunc("fabs")(abs)
ufunc("square")(lambda x: x * x)
ufunc("reciprocal")(lambda x: 1 / x if floats(x) else where(abs(x) == 1, x, 0))
ufunc("logical_not")(lambda x: emit("Not", cast(x, BOOL)))
logical_and = ufunc("logical_and")(lambda a, b: emit("And", cast(a, BOOL), cast(b, BOOL)))
logical_or = ufunc("logical_or")(lambda a, b: emit("Or", cast(a, BOOL), cast(b, BOOL)))
ufunc("logical_xor")(lambda a, b: emit("Xor", cast(a, BOOL), cast(b, BOOL)))
isnan = ufunc("isnan")(lambda x: emit("IsNaN", x) if x.fact.dtype is None or floats(x) else x != x)
isinf = ufunc("isinf")(lambda x: abs(x) == math.inf if floats(x) else x != x)
isfinite = ufunc("isfinite")(lambda x: abs(x) < math.inf if floats(x) else x == x)
trunc = ufunc("trunc")(lambda x: minimum(ceil(x), abs(floor(x))) if floats(x) else x)
fmax = ufunc("fmax")(lambda a, b: where((b > a) | isnan(a), b, a))
fmin = ufunc("fmin")(lambda a, b: where((b < a) | isnan(a), b, a))
signbit = ufunc("signbit")(lambda x: (x < 0) | (1 / x < 0))
copysign = ufunc("copysign")(lambda a, b: abs(a) * (1 - 2 * cast(signbit(b), a.type)))
ufunc("heaviside")(lambda x, at_zero: where(x == 0, at_zero, sign(maximum(x, 0))))
ufunc("deg2rad")(lambda x: x * (math.pi / 180))
ufunc("radians")(lambda x: x * (math.pi / 180))
ufunc("rad2deg")(lambda x: x * (180 / math.pi))
ufunc("degrees")(lambda x: x * (180 / math.pi))
ufunc("float_power")(lambda a, b: a**b)


@ufunc()
def sign(x: Array) -> Array:
    return where(isnan(x), x, emit("Sign", x)) if floats(x) else emit("Sign", x)


def _bitwise(word: str, *operands: Any) -> Array:
    if (dtype := _dtype(operands)) is None:
        tensors = with_casts_made(operands)
        return (
            call(numpy_invert, *tensors)
            if word == "Not"
            else call(numpy_bitwise, *tensors, operator=word.lower())
        )
    return operate(word if dtype == ir.DataType.BOOL else f"Bitwise{word}", *operands)


for _word in ("And", "Or", "Xor"):
    ufunc(f"bitwise_{_word.lower()}", numbers=True)(functools.partial(_bitwise, _word))
ufunc("invert", "bitwise_invert", "bitwise_not")(functools.partial(_bitwise, "Not"))


def _shift(left: bool, a: Array, b: Array) -> Array:
    """By a known count, a shift is a product, or a division once the bits that leave are cleared."""
    if a.fact.dtype is None or b.known is None or b.ndim or not 0 <= int(b) < a.type.itemsize * 8 - 1:
        return call(numpy_shift, a, b, left=left)
    factor = convert(2 ** int(b), a.type)
    return a * factor if left else emit("Div", a if is_at_least(a, 0) else a & -factor, factor)


ufunc("left_shift", "bitwise_left_shift")(functools.partial(_shift, True))
ufunc("right_shift", "bitwise_right_shift")(functools.partial(_shift, False))


def is_at_least(x: Array, bound: int) -> bool:
    """Whether that is certain of every element of an integer tensor."""
    if x.fact.dtype is None or floats(x):
        return False
    if x.known is not None:
        return bool((x.known >= bound).all())
    return (x.type.kind == "u" and bound <= 0) or (
        x.fact.rank == 0 and x.type == INT64 and at_least(x, bound)
    )


@ufunc()
def floor_divide(a: Array, b: Array) -> Array:
    if is_at_least(b, 1) and is_at_least(a, 0):
        return emit("Div", a, b)
    return call(numpy_floor_divide, a, b, positive=is_at_least(b, 1))


@ufunc("remainder", "mod")
def remainder(a: Array, b: Array) -> Array:
    if not is_at_least(b, 0):
        return call(numpy_remainder, a, b)
    return emit("Mod", a, b if is_at_least(b, 1) else maximum(b, 1))  # by 0, NumPy's remainder is 0 too


@ufunc()
def fmod(a: Array, b: Array) -> Array:
    if floats(a):
        return emit("Mod", a, b, fmod=1)
    return where((a % b != 0) & ((a < 0) != (b < 0)), a % b - b, a % b)


@entry()
def divmod_(x1: Any, x2: Any) -> tuple[Array, Array]:
    return floor_divide(x1, x2), remainder(x1, x2)


@ufunc("power", "pow", numbers=True)
def power(*operands: Any) -> Array:
    if (dtype := _dtype(operands)) is None or dtype.is_floating_point():
        is_root = isinstance(operands[1], float) and operands[1] == 0.5  # which NumPy too takes by sqrt
        return operate("Sqrt", operands[0]) if is_root else operate("Pow", *operands)
    # onnxruntime's Pow computes integers in float64. Squaring is exact, and wraps as NumPy does.
    base, exponent = with_casts_made(operands)
    if exponent.known is not None and not exponent.ndim and (number := int(exponent)) >= 0:
        value = base if number else base * 0 + 1
        for bit in f"{number:b}"[1:]:
            value = value * value * base if bit == "1" else value * value
        return value
    if not is_at_least(exponent, 0):
        require(exponent >= 0, "an integer's power must not be negative; convert the base to a float")

    def square(_: Any, value: Array, base: Array, rest: Array) -> tuple[Array, Array, Array]:
        return where(emit("Mod", rest, two) == 1, value * base, value), base * base, emit("Div", rest, two)

    two, one = convert(2, base.type), base * 0 + exponent * 0 + 1
    turns = (
        bit_length(weak(exponent)) if exponent.type == INT64 and not exponent.ndim else base.type.itemsize * 8
    )
    return repeat_turns(turns, square, one, base, exponent)[0]


def where(condition: Any, a: Any, b: Any) -> Array:
    operands, condition = [operand(a), operand(b)], cast(asarray(condition), BOOL)
    _check_shapes([condition, *operands])
    unified = unify(operands, result_type(*operands))
    if is_number(a) and a == 0 and math.copysign(1, a) < 0:
        # onnxruntime turns a -0.0 in the first choice into 0.0, and undoes a swap that is written with Not.
        return emit("Where", condition ^ True, *with_pending_casts(unified[::-1]))
    return emit("Where", condition, *with_pending_casts(unified))


@entry(method=True)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Array:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("each bound must be given once; got both a_min and min, or a_max and max")
    a, low, high = asarray(a), min if a_min is None else a_min, max if a_max is None else a_max
    if (
        a.fact.dtype is not None and a.type.kind in "iu"
    ):  # a Python integer past the type's limits bounds nothing
        low = None if type(low) is int and low <= np.iinfo(a.type).min else low
        high = None if type(high) is int and high >= np.iinfo(a.type).max else high
    bounds = [operand(bound) for bound in (low, high) if bound is not None]
    if (dtype := result_type(a, *bounds)) is not None:
        a = cast(a, dtype)
    a = a if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


@entry("around", method=True)
def round_(a: Array, decimals: int = 0) -> Array:
    if a.fact.dtype is not None and not floats(a):
        return a if decimals >= 0 else cast(rint(a / 10**-decimals) * 10**-decimals, a.type)
    scale = 10.0 ** abs(decimals)
    return rint(a) if not decimals else rint(a * scale) / scale if decimals > 0 else rint(a / scale) * scale


@entry()
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    a, b = operand(a), operand(b)
    b = float(b) if is_number(b) else b if floats(b) else cast(b, FLOAT64)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@entry(views=lambda x, copy=True, *_, **__: not copy)
def nan_to_num(x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    if not floats(x):
        return x
    largest, cleared = float(ml_dtypes.finfo(x.type).max), x
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    for mask, number in ((isnan(x), nan), (x == math.inf, high), (x == -math.inf, low)):
        cleared = where(mask, number if is_number(number) else cast(asarray(number), x.type), cleared)
    return cleared if copy or x.scalar else store(x, cleared)


@entry()
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError(
            f"choicelist must have the length of condlist, {len(condlist)}; got {len(choicelist)}"
        )
    *choices, chosen = with_casts_made(
        unify(given := [*map(operand, [*choicelist, default])], result_type(*given))
    )
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        chosen = where(as_mask(condition), choice, chosen)
    return chosen


entry(name="isposinf")(lambda x: isinf(x) & (x > 0))
entry(name="isneginf")(lambda x: isinf(x) & (x < 0))
entry(name="fix")(lambda x: trunc(x))
