"""Python's own functions on tensors: the built-in ones and those of `math`."""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import unknown
from scatterfuncs.numpy.array import TABLE, Array, TypeOf
from scatterfuncs.numpy.complex_array import Complex
from scatterfuncs.numpy.core import at_least, cast, integer, larger, require, reshaped, size, smaller, weak
from scatterfuncs.numpy.entries.elementwise import floats, isfinite, isnan, rint, where
from scatterfuncs.numpy.entries.reductions import nanmax, nanmin
from scatterfuncs.numpy.entries.views import OpenShape
from scatterfuncs.numpy.promotion import BOOL, FLOAT64, INT64, asarray, convert, is_weak, operand, type_of
from scatterfuncs.numpy.table import is_known
from scatterfuncs.scripting.failures import natively
from scatterfuncs.scripting.generators import Generator
from scatterfuncs.scripting.joining import is_growing, packed
from scatterfuncs.scripting.semantics import Counted, CountedIterator
from scatterfuncs.scripting.tracing import current

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""What stands in for each function when an argument depends on the script's inputs."""


def _instead_of(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda implementation: FUNCTIONS.update(dict.fromkeys(functions, implementation)) or implementation


def counted(value: Any) -> Counted | None:
    """`value` as items that a Loop can index; None for any other iterable."""
    if isinstance(value, range):
        return _range(value.start, value.stop, value.step)
    if isinstance(value, Array | Complex):
        return Counted(size(value.re if isinstance(value, Complex) else value), value.__getitem__)
    if is_growing(value):
        tracer, sequence = current(), packed(value)
        length = Fact(ir.DataType.INT64, (), np.array(unknown(), object))
        (count,) = tracer.node("SequenceLength", [sequence.value], {}, facts=[length])

        def item(position: Any) -> Any:
            inputs = [sequence.value, asarray(integer(position)).value]
            (found,) = tracer.node("SequenceAt", inputs, {}, facts=[sequence.slot.fact()])
            return sequence.slot.tensor(found).may_overlap(sequence)

        return Counted(Array(count, weak=True), item)
    return value if isinstance(value, Counted) else None


def _affine(i: Any, start: Any, step: Any) -> Any:
    scaled = i if isinstance(step, int) and step == 1 else i * step
    return scaled if isinstance(start, int) and start == 0 else scaled + start


@_instead_of(range)
def _range(*bounds: Any) -> Counted:
    range(*(1 if isinstance(bound, Array) else bound for bound in bounds))  # for Python's own errors
    given = [integer(bound, "a bound of a range") for bound in bounds]
    start, stop, step = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
    if isinstance(step, int) and abs(step) == 1:
        count = _affine(stop, -start, 1) if step == 1 else start - stop
    else:
        count = -((start - stop) // step)
    return Counted(larger(count, 0), lambda i: _affine(i, start, step))


@_instead_of(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> CountedIterator:
    return CountedIterator(Counted(None, lambda i: _affine(i, start, step)))


def _taken(iterable: Any) -> Counted | None:
    """`counted`, for an iterator that takes over the reading of `iterable`."""
    if not isinstance(iterable, CountedIterator):
        return counted(iterable)
    rest = iterable.rest()
    iterable.move_to(None)
    return rest


def _is_countable(iterable: Any) -> bool:
    return isinstance(iterable, range | Array | Complex | Counted | CountedIterator) or is_growing(iterable)


@_instead_of(len)
def length(value: Any) -> Any:
    if isinstance(value, Array | Complex | Counted) or is_growing(value):
        return counted(value).count  # type: ignore[union-attr]
    return len(value)


@_instead_of(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if (items := _taken(iterable)) is None:
        return _zip(_count(start), iterable)
    return CountedIterator(Counted(items.count, lambda i: (_affine(i, start, 1), items.item(i))))


@_instead_of(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if not all(map(_is_countable, iterables)):
        return current().heap.created(_zip_with_lists(iterables, strict))
    found = [items for items in map(_taken, iterables) if items is not None]
    counts = [items.count for items in found if items.count is not None]
    for other in counts[1:] if strict else ():
        require(other == counts[0], "zip(strict=True) must be given equal lengths")
    count = functools.reduce(smaller, counts) if counts else None
    return CountedIterator(Counted(count, lambda i: tuple(items.item(i) for items in found)))


def _zip_with_lists(iterables: Sequence[Any], strict: bool) -> Any:
    """Python's sequences decide the length, which the tensors must reach."""
    lengths = [len(each) for each in iterables if isinstance(each, Sized) and not _is_countable(each)]
    iterators = []
    for each in iterables:
        items = each.rest() if isinstance(each, CountedIterator) else counted(each)
        if lengths and items is not None and isinstance(items.count, Array):
            is_long_enough = items.count == min(lengths) if strict else items.count >= min(lengths)
            require(is_long_enough, "zip must be given no tensor that is shorter than a list")
            each = map((_taken(each) or items).item, range(min(lengths)))
        elif isinstance(each, Iterator) and not isinstance(each, CountedIterator | Generator):
            current().heap.touch(each)
        iterators.append(each)
    return zip(*iterators, strict=strict)


@_instead_of(reversed)
def _reversed(sequence: Any) -> Any:
    if (items := counted(sequence)) is None:
        return reversed(sequence)
    return CountedIterator(Counted(items.count, lambda i: items.item(items.count - 1 - i)))


def _as_rows(values: Any) -> Array | None:
    """Items whose number only a run knows, as one tensor."""
    is_open = is_growing(values) or (isinstance(values, Array) and not isinstance(size(values), int))
    return asarray(values) if is_open or (isinstance(values, Array) and values.ndim == 1) else None


@_instead_of(sum)
def _sum(iterable: Any, start: Any = 0) -> Any:
    if is_growing(iterable):
        slot = packed(iterable).slot
        zero = Array(np.zeros([1] * len(slot.shape or ()), slot.dtype.numpy()))  # type: ignore[union-attr]
        # One more item, so that an empty list has a sum too.
        iterable = [*iterable, weak(zero) if slot.weak else zero] if slot.shape == () else iterable
    if (rows := _as_rows(iterable)) is None:
        return sum(iterable, start)
    total = _affine(rows.sum(0, None if rows.type == BOOL else rows.type), start, 1)
    return weak(total) if is_growing(iterable) and slot.weak and is_weak(start) else total


def _extreme(largest: bool, *values: Any, key: Any = None) -> Any:
    """Python keeps the first unless a later one compares better, so only a first NaN stays."""
    if len(values) == 1 and key is None and (rows := _as_rows(values[0])) is not None:
        best = (nanmax if largest else nanmin)(rows, 0)
        return where(isnan(rows[0]), rows[0], best) if floats(rows) else best
    best, *others = (operand(x) if key is None else x for x in (values[0] if len(values) == 1 else values))
    for other in others:
        pair = (other, best) if key is None else (key(other), key(best))
        is_scalar = all(not isinstance(x, Array) or x.fact.rank == 0 for x in pair)
        if key is None and all(is_weak(x) and type_of(x) == INT64 for x in pair) and is_scalar:
            best = (larger if largest else smaller)(best, other)
        elif key is None and not is_scalar:
            best = TABLE[np.maximum if largest else np.minimum](best, other)
        elif isinstance(is_better := pair[0] > pair[1] if largest else pair[0] < pair[1], Array):
            chosen = where(is_better, other, best)
            best = weak(chosen) if is_weak(best) and is_weak(other) else chosen
        else:
            best = other if is_better else best
    return best


FUNCTIONS[max], FUNCTIONS[min] = functools.partial(_extreme, True), functools.partial(_extreme, False)


def _logical(is_any: bool, iterable: Any) -> Any:
    if is_growing(iterable):
        iterable = [*iterable, not is_any]
    rows = _as_rows(iterable)
    rows = asarray([cast(_scalar(x), BOOL) for x in iterable]) if rows is None else rows
    return weak(rows.any() if is_any else rows.all())


FUNCTIONS[any], FUNCTIONS[all] = functools.partial(_logical, True), functools.partial(_logical, False)


def _scalar(x: Any) -> Array:
    return reshaped(asarray(x), [])


@_instead_of(int, math.trunc)
def _int(x: Any) -> Any:
    if floats(x := _scalar(x)):
        require(isfinite(x), "a float must be finite to become an integer")
    return weak(cast(x, INT64))


@_instead_of(round)
def _round(number: Array, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return _int(rint(number) if floats(number) else number)
    if not number.weak or not floats(number):
        return weak(number.round(ndigits)) if number.weak else number.round(ndigits)
    if not 0 <= ndigits <= _EXACT_POWERS:
        raise TypeError(f"ndigits must be in [0, {_EXACT_POWERS}] for a Python float; got {ndigits}")
    # Python rounds the exact product, so the product's own rounding error decides what looks like a tie.
    x, scale = asarray(number), 10.0**ndigits
    (a, b), (c, d), scaled = _halves(x), _halves(scale), x * scale
    error = a * c - scaled + a * d + b * c + b * d
    is_tie = abs(scaled - rint(scaled)) == 0.5
    rounded = where(is_tie & (error != 0), scaled + where(error > 0, 0.5, -0.5), rint(scaled))
    return weak(where(abs(scaled) < 2.0**52, rounded / scale, x))


_EXACT_POWERS = 22


def _halves(x: Any) -> tuple[Any, Any]:
    """A float64 as the sum of two of 26 bits, whose products are exact."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


@_instead_of(type)
def _type(value: Array | Complex | OpenShape | TypeOf) -> Any:
    if isinstance(value, Array | Complex):
        return value.python_class
    return tuple if isinstance(value, OpenShape) else type(value.dtype)


@_instead_of(isinstance)
def _isinstance(value: Any, kinds: Any) -> Any:
    shown = () if isinstance(value, OpenShape) else value.dtype if isinstance(value, TypeOf) else value
    return natively(isinstance, shown, kinds)


FUNCTIONS[float] = lambda x: weak(cast(_scalar(x), FLOAT64))
FUNCTIONS[complex] = lambda real, imag=0.0: Complex.of(*map(FUNCTIONS[float], (real, imag)))
FUNCTIONS[bool] = lambda x: weak(cast(_scalar(x), BOOL)) if isinstance(x, Array) else length(x) > 0
FUNCTIONS[operator.index] = integer
FUNCTIONS[divmod] = lambda a, b: (a // b, a % b)
FUNCTIONS[copy.copy] = lambda x: x.copy() if isinstance(x, Array) else current().heap.created(copy.copy(x))
FUNCTIONS[math.floor] = lambda x: _int(TABLE[np.floor](x) if floats(x) else x)
FUNCTIONS[math.ceil] = lambda x: _int(TABLE[np.ceil](x) if floats(x) else x)
FUNCTIONS[math.prod] = lambda values, start=1: math.prod(values, start=start)
FUNCTIONS[math.isclose] = lambda a, b, rel_tol=1e-9, abs_tol=0.0: weak(
    (a == b)
    | (isfinite(a - b) & (abs(a - b) <= _extreme(True, rel_tol * _extreme(True, abs(a), abs(b)), abs_tol)))
)


def _from_math(ufunc: np.ufunc, *numbers: Any) -> Any:
    if ufunc in (np.isnan, np.isinf, np.isfinite) and not floats(asarray(numbers[0])):
        return ufunc is np.isfinite
    operands = [convert(_scalar(x), FLOAT64) for x in numbers]
    value = TABLE[ufunc](*operands)
    is_size = isinstance(numbers[0], Array) and numbers[0].type == INT64 and at_least(_scalar(numbers[0]), 0)
    if floats(value) and ufunc not in _TOTAL and not (ufunc is np.sqrt and is_size):
        is_finite = functools.reduce(operator.and_, map(isfinite, operands))
        require(isfinite(value) | ~is_finite, f"math.{ufunc.__name__} must be given a number in its domain")
    return weak(value)


def _log(x: Any, base: Any = None) -> Any:
    return _from_math(np.log, x) if base is None else _from_math(np.log, x) / _from_math(np.log, base)


_TOTAL: Sequence[np.ufunc] = (
    np.sin,
    np.cos,
    np.tanh,
    np.arctan,
    np.arctan2,
    np.fabs,
    np.copysign,
    np.hypot,
    np.radians,
)
_MATH = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh hypot fabs fmod copysign radians degrees"
for _name in (*_MATH.split(), "isnan", "isinf", "isfinite"):
    FUNCTIONS[getattr(math, _name)] = functools.partial(_from_math, getattr(np, _name))
for _name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"):
    FUNCTIONS[getattr(math, f"a{_name}")] = functools.partial(_from_math, getattr(np, f"arc{_name}"))
FUNCTIONS[math.pow], FUNCTIONS[math.log] = functools.partial(_from_math, np.power), _log


def needs_stand_in(function: Any, arguments: Any) -> bool:
    """Whether `function` cannot run as it is on these arguments."""
    if function in (itertools.count, copy.copy):
        return True
    if function in (isinstance, type):
        return isinstance(arguments[0][0], Array | Complex | TypeOf | OpenShape)
    if function in (zip, enumerate, reversed, len):  # these look at their arguments' lengths alone
        loops = (range, Counted, CountedIterator) if function is not len else Counted
        return any(
            isinstance(x, loops) or is_growing(x) or (isinstance(x, Array | Complex) and not is_known(x))
            for x in arguments[0]
        )
    return not is_known(arguments)
