"""NumPy's functions on complex values, by their entries for real ones. A function without a rule is refused."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from scatterfuncs.numpy.array import OPERATORS, TABLE, Array, DType, entry_for, is_complex_type
from scatterfuncs.numpy.complex_array import Complex, parts
from scatterfuncs.numpy.core import broadcast, cast, require, weak
from scatterfuncs.numpy.entries.creation import zeros_like
from scatterfuncs.numpy.entries.elementary import arctan2, hypot
from scatterfuncs.numpy.entries.elementwise import cos, exp, log, maximum, sin, sqrt, where
from scatterfuncs.numpy.promotion import (
    FLOAT64,
    asarray,
    convert,
    is_float,
    is_number,
    is_weak,
    operand,
    result_type,
)
from scatterfuncs.numpy.table import entry, find, in_numpy, is_known, positional, single
from scatterfuncs.scripting.callees import name_of
from scatterfuncs.scripting.memory import View
from scatterfuncs.scripting.trees import is_complex, leaves, mapped

_FLOAT32 = np.dtype(np.float32)
_PART = View(("part",), lambda x: x, lambda _, values: values)
_LARGEST_PRODUCT = 100  # NumPy too multiplies for powers up to this


def _functions(names: str) -> list[Any]:
    return [function for name in names.split() if (function := find(name)) is not None]


# These do to each part what they do to a real array. Their data is the first argument, or else those listed.
_LINEAR: dict[Any, tuple[str, ...]] = dict.fromkeys(
    _functions(
        """array array_split asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d broadcast_to
        column_stack concatenate copy cumsum delete diag diagonal diff dstack expand_dims fft.fftshift fft.ifftshift
        flip fliplr flipud hstack lib.stride_tricks.sliding_window_view matrix_transpose mean moveaxis pad ravel repeat
        reshape roll rot90 split squeeze stack sum swapaxes take take_along_axis tile trace transpose tril triu
        unstack vstack astype"""
    ),
    (),
) | {np.where: ("x", "y"), np.append: ("arr", "values"), np.full: ("fill_value",)}
_NOT_LINEAR = {"initial", "prepend", "append", "constant_values", "end_values", "stat_length"}
_BILINEAR = _functions("convolve dot einsum inner kron matmul outer tensordot")
_CREATORS = _functions("arange empty eye identity ndarray ones zeros")
_LIKE = _functions("empty_like full_like ones_like zeros_like")
_METHODS = ("astype", "copy", "flatten", "reshape", "transpose")


def _holds_complex(value: Any) -> bool:
    return any(map(is_complex, leaves(value, split=False)))


def part_type(*operands: Any) -> DType:
    """The type of each part of the complex type in which these real operands meet."""
    dtype = result_type(*map(operand, operands), 0.0)
    require(dtype is not None, "a complex value needs the element types of the script's inputs", TypeError)
    return FLOAT64 if dtype == FLOAT64 else _FLOAT32


def _real_type(dtype: Any) -> DType:
    if not is_complex_type(dtype):
        raise TypeError(
            f"dtype must be complex for a complex value; got {np.dtype(dtype)}. Take its .real first"
        )
    return np.finfo(dtype).dtype


def pair(re: Array, im: Any = 0.0) -> Complex:
    """A new array. The imaginary part is broadcast to the real one."""
    dtype = part_type(re, im)
    both = cast(re, dtype), broadcast(convert(operand(im), dtype), re.shape)
    return Complex(*(Array(x.content, scalar=re.scalar, ordered=re.ordered) for x in both))


def _part(which: int, value: Any) -> Any:
    """That part of each leaf. A real array is copied, as its conversion would copy it."""

    def part(x: Any) -> Any:
        if len(both := parts(x)) == 2:
            return both[which]
        if is_number(x) or is_weak(x):
            return 0.0 if which else x * 1.0
        return zeros_like(asarray(x))[()] if which else asarray(x).frozen()

    return mapped(part, value, split=False)


def _zipped(re: Any, im: Any) -> Any:
    if isinstance(re, list | tuple):
        return type(re)(map(_zipped, re, im))
    return Complex(re, im) if re.type == im.type and re.type in (_FLOAT32, FLOAT64) else pair(re, im)


def _linear(function: Any, ours: Any, names: list[str], args: Any, kwargs: Any) -> Any:
    given = dict(zip(names, args, strict=False)) | kwargs
    for name, value in given.items():
        if name in _NOT_LINEAR or (name == "mode" and value in ("maximum", "minimum", "median")):
            raise TypeError(
                f"{name_of(function)} is not supported on a complex value with `{name}` as {value!r}"
            )
    data = _LINEAR.get(function) or names[:1]

    def argument(which: int, name: str, value: Any) -> Any:
        if name == "dtype" and value is not None:
            return _real_type(value)
        return _part(which, value) if name in data else value

    re, im = (
        ours(
            *(argument(which, name, x) for name, x in zip(names, args, strict=False)),
            **{name: argument(which, name, x) for name, x in kwargs.items()},
        )
        for which in (0, 1)
    )
    return args[0] if args and isinstance(args[0], Complex) and re is args[0].re else _zipped(re, im)


def _multilinear(function: Callable[..., Any], *operands: Any) -> Complex:
    """A product of sums, multiplied out. Each imaginary factor turns a term by a quarter."""
    totals: list[Any] = [None, None]
    for choice in itertools.product(*(enumerate(parts(x)) for x in operands)):
        term, turns = function(*(x for _, x in choice)), sum(which for which, _ in choice)
        old = totals[turns % 2]
        totals[turns % 2] = term if old is None else old - term if turns & 2 else old + term
    return pair(*totals)


def _sum(combine: Callable[..., Any], a: Any, b: Any) -> Complex:
    (p, *q), (r, *s) = parts(a), parts(b)
    return pair(combine(p, r), q[0] if not s else combine(q[0] if q else 0.0, s[0]))


def _divide(a: Any, b: Any) -> Complex:
    if not isinstance(b, Complex):
        return pair(a.re / b, a.im / b)
    # Scaled first, since the squares could overflow.
    scale = maximum(abs(b.re), abs(b.im))
    c, d = where(scale == 0, 1.0, b.re / scale), where(scale == 0, 0.0, b.im / scale)
    return _divide(_multilinear(operator.mul, a, Complex(c, -d)), (c * c + d * d) * scale)


def _magnitude(z: Complex, dtype: Any = None) -> Array:
    re, im = cast(z.re, FLOAT64), cast(z.im, FLOAT64)
    return cast(sqrt(re * re + im * im) if z.re.type == _FLOAT32 else hypot(re, im), dtype or z.re.type)


def _exp(z: Complex) -> Complex:
    return pair(exp(z.re) * cos(z.im), exp(z.re) * sin(z.im))


def _log(z: Complex) -> Complex:
    return pair(log(_magnitude(z)), arctan2(z.im, z.re))


def _power(z: Any, w: Any) -> Complex:
    z = z if isinstance(z, Complex) else pair(z)
    n = float(w) if isinstance(w, Array) and w.known is not None and not w.ndim else 0.0
    if n.is_integer() and 0 < abs(n) <= _LARGEST_PRODUCT:
        power = z
        for bit in f"{int(abs(n)):b}"[1:]:
            power = power * power * z if bit == "1" else power * power
        return pair(power.re, power.im) if n > 0 else 1 / power
    wide = Complex(cast(z.re, FLOAT64), cast(z.im, FLOAT64))  # the exponent magnifies the logarithm's error
    power, at_zero = _exp(_log(wide) * w), where(parts(w)[0] > 0, 0.0, np.nan)
    both = (where(w == 0, one, where(z == 0, at_zero, x)) for one, x in ((1.0, power.re), (0.0, power.im)))
    return pair(*(cast(x, z.re.type) for x in both))


def _equal(a: Any, b: Any) -> Array:
    (p, q, *_), (r, s, *_) = (*parts(a), 0.0), (*parts(b), 0.0)
    return (p == r) & (q == s)


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: functools.partial(_sum, operator.add),
    np.subtract: functools.partial(_sum, operator.sub),
    np.multiply: functools.partial(_multilinear, operator.mul),
    np.square: lambda z: z * z,
    np.reciprocal: lambda z: 1 / z,
    np.negative: lambda z: pair(-z.re, -z.im),
    np.positive: lambda z: pair(z.re, z.im),
    np.conjugate: lambda z: pair(z.re, -z.im),
    np.sqrt: lambda z: z**0.5,
    np.not_equal: lambda a, b: ~_equal(a, b),
    np.isnan: lambda z: np.isnan(z.re) | np.isnan(z.im),
    np.isinf: lambda z: np.isinf(z.re) | np.isinf(z.im),
    np.isfinite: lambda z: np.isfinite(z.re) & np.isfinite(z.im),
    **{
        np.divide: _divide,
        np.absolute: _magnitude,
        np.exp: _exp,
        np.log: _log,
        np.power: _power,
        np.equal: _equal,
    },
}


def _ufunc(ufunc: np.ufunc, operands: Any, is_operator: bool, dtype: Any = None) -> Any:
    given = [parts(_whole(x)) for x in operands]
    own = part_type(*leaves(given))
    if dtype is not None and ufunc is np.absolute and is_float(np.dtype(dtype)) and np.dtype(dtype) >= own:
        return _magnitude(Complex(*given[0]), dtype)
    own = own if dtype is None else _real_type(dtype)
    typed = [[convert(operand(x), own) for x in each] for each in given]
    is_real = all(len(each) == 1 for each in typed)
    value = _UFUNCS[ufunc](*(Complex(*x) if len(x) == 2 else pair(*x) if is_real else x[0] for x in typed))
    return mapped(weak, value) if is_operator and all(map(is_weak, leaves(given))) else value


def _whole(x: Any) -> Any:
    """A list that holds complex values as one array."""
    return (
        _zipped(asarray(_part(0, x)), asarray(_part(1, x)))
        if isinstance(x, list | tuple) and _holds_complex(x)
        else x
    )


def _write(z: Any, values: Any, write: Callable[[Array, Any], Any]) -> None:
    if not isinstance(z, Complex):
        raise TypeError(
            "a complex value must be stored in a complex array; got a real one. Take its .real first"
        )
    for target, part in zip(parts(z), (_part(0, values), _part(1, values)), strict=True):
        write(target, part)


def _like(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    """`np.zeros_like` and its kin."""
    options = dict(zip(["fill_value"] * (function is np.full_like) + ["dtype"], args, strict=False)) | kwargs
    require(len(options) == len(args) + len(kwargs), "give the arguments after dtype by name", TypeError)
    a, fill = _whole(a), options.pop("fill_value", int(function is np.ones_like))
    if (dtype := options.pop("dtype", None)) is None:
        dtype = a.dtype
    if not is_complex_type(dtype):
        return TABLE[np.full_like](parts(a)[0], fill, dtype, **options)
    return Complex(
        *(TABLE[np.full_like](parts(a)[0], _part(i, fill), _real_type(dtype), **options) for i in (0, 1))
    )


def _view_of_part(x: Array) -> Array:
    return x if x.scalar else x.view_by(_PART)


def _norm(x: Complex, *args: Any, **kwargs: Any) -> Array:
    return TABLE[np.linalg.norm](_magnitude(x), *args, **kwargs)


_OTHERS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([np.real, "real"], lambda val: _view_of_part(val.re)),
    **dict.fromkeys([np.imag, "imag"], lambda val: _view_of_part(val.im)),
    "T": lambda z: mapped(operator.attrgetter("T"), z),
    "mT": lambda z: mapped(operator.attrgetter("mT"), z),
    **{
        f: lambda a, *args, f=f, **kwargs: TABLE[f](a.re, *args, **kwargs)
        for f in (np.shape, np.ndim, np.size, np.isscalar, np.iterable)
    },
    **{f: functools.partial(_like, f) for f in _LIKE},
    np.iscomplexobj: lambda x: True,
    np.isrealobj: lambda x: False,
    np.iscomplex: lambda x: x.im != 0,
    np.isreal: lambda x: x.im == 0,
    np.vdot: lambda a, b: _multilinear(TABLE[np.vdot], np.conjugate(a), b),
    np.linalg.norm: _norm,
    np.ndarray.__setitem__: lambda z, key, values: _write(z, values, lambda x, v: x.__setitem__(key, v)),
    np.ndarray.fill: lambda z, value: z.__setitem__(..., value),
}


@entry()
def angle(z: Any, deg: bool = False) -> Array:
    re, im, *_ = *parts(_whole(z)), 0
    radians = TABLE[np.arctan2](im, re)
    return radians * (180 / np.pi) if deg else radians


def _call(function: Any, ours: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function` on arguments that hold a complex value or type. `ours` is its entry for real ones."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc) and name == "at" and owner in (np.add, np.subtract):
        return _write(args[0], args[2], lambda x, values: entry_for(function)(x, args[1], values))
    if (out := single(kwargs.pop("out", None))) is not None:
        _write(out, _call(function, ours, *args, **kwargs), TABLE[operator.iadd])
        return out
    if getattr(function, "__objclass__", None) is np.ndarray and function not in _OTHERS:
        if name in _METHODS:
            names = ["self", "dtype" if name == "astype" else "", *[""] * len(args)]
            return _linear(function, lambda x, *a, **k: getattr(x, name)(*a, **k), names, args, kwargs)
        if name in ("sort", "partition", "put", "resize", "compress") or find(name) not in TABLE:
            raise TypeError(f"a complex array in a script has no `{name}`")
        function, ours = find(name), TABLE[find(name)]
    if function in _OTHERS and (
        function in _LIKE or isinstance([*args, *kwargs.values()][0], Complex) or not is_known(args)
    ):
        return _OTHERS[function](*args, **kwargs)
    if function in _LINEAR:
        names = positional(inspect.signature(TABLE[function].__wrapped__).parameters) or ["arys"]  # type: ignore[attr-defined]
        if len(args) <= len(names) and (_holds_complex((args, kwargs)) or not is_known((args, kwargs))):
            return _linear(function, ours, names, args, kwargs)
    is_ufunc = isinstance(function, np.ufunc) and len(args) == function.nin
    if is_ufunc and is_known((args, kwargs)):
        return in_numpy(function, *args, **kwargs)
    if is_known((args, kwargs)) or function is np.angle or ".fft" in str(getattr(function, "__module__", "")):
        return ours(*map(_whole, args), **kwargs)
    if is_ufunc and function in _UFUNCS and kwargs.keys() <= {"dtype"}:
        return _ufunc(function, args, ours is OPERATORS.get(function), **kwargs)
    if function in _BILINEAR and _holds_complex(args) and not _holds_complex(kwargs):
        return _multilinear(functools.partial(TABLE[function], **kwargs), *map(_whole, args))
    if function in _CREATORS and not _holds_complex((args, kwargs)):
        args, kwargs = mapped(lambda x: _real_type(x) if is_complex_type(x) else x, (args, kwargs))
        return pair(ours(*args, **kwargs))
    options = f" with `{'`, `'.join(kwargs)}`" if kwargs else ""
    raise TypeError(
        f"{name_of(function)} is not supported on a complex value{options}; work on its .real and .imag"
    )


TABLE[complex] = _call
