"""A complex array, which is two real tensors. Its operators and methods are the rules in `entries/complex_rules`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from scatterfuncs.numpy.array import OPERATORS, TABLE, Array, DType, entry_for, for_user
from scatterfuncs.scripting.failures import UNKNOWN_TEXT, Caller, Refusal, caller, pythons
from scatterfuncs.scripting.memory import View
from scatterfuncs.scripting.tracing import current
from scatterfuncs.scripting.trees import Pair, is_complex

_READ_ONLY = View(("read-only",), lambda x: x, None)


def as_pairs(z: Any) -> npt.NDArray[Any]:
    """Complex numbers as a model takes and gives them, with a last axis of two."""
    return np.stack([np.real(z), np.imag(z)], -1)


def from_pairs(pairs: npt.NDArray[Any]) -> npt.NDArray[Any]:
    return np.ascontiguousarray(pairs).view(np.result_type(pairs.dtype, np.complex64))[..., 0]


def _operator(ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    return lambda *operands: for_user(ufunc, OPERATORS[ufunc], *operands[::order])


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    def in_place(z: Complex, other: Any) -> Any:
        return NotImplemented if z.re.scalar else for_user(ufunc, TABLE[ufunc], z, other, out=z)

    return _operator(ufunc), _operator(ufunc, -1), in_place


def _refused(z: Complex, *_: Any, **__: Any) -> Any:
    raise Refusal(TypeError("this needs a real value; got a complex one. Take its .real, .imag or abs"))


class Complex(Pair):
    """Both parts have one shape and one type, float32 or float64."""

    re: Array
    im: Array

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.true_divide)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __eq__, __ne__ = map(_operator, (np.equal, np.not_equal))
    __neg__, __pos__, __abs__ = map(_operator, (np.negative, np.positive, np.absolute))
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __float__ = __int__ = __array__ = __hash__ = _refused

    @classmethod
    def of(cls, re: Any, im: Any) -> Any:
        """From parts that may be NumPy's own or Python's, which then give a value of theirs."""
        if isinstance(re, Array) or isinstance(im, Array):
            return cls(
                *(
                    x if isinstance(x, Array) else Array(np.asarray(x), weak=type(x) is float)
                    for x in (re, im)
                )
            )
        if not isinstance(re, np.ndarray | np.generic):
            return complex(re, im) if isinstance(re, float) else cls(re, im)
        z = from_pairs(np.stack([re, im], -1))
        z.flags.writeable = False  # a write would not reach the parts
        return z[()] if isinstance(re, np.generic) else z

    @classmethod
    def holding(cls, z: Any) -> Complex:
        """A copy of NumPy's array or scalar."""
        flags = {"scalar": isinstance(z, np.generic), "ordered": z.flags.c_contiguous}
        return cls(Array(np.array(z.real), **flags), Array(np.array(z.imag), **flags))

    @classmethod
    def adopt(cls, array: npt.NDArray[Any]) -> Any:
        """An array from outside the script, which may only be read."""
        if id(array) not in (adopted := current().adopted):
            z = cls.holding(array)
            z = cls(z.re.view_by(_READ_ONLY, contiguous=True), z.im.view_by(_READ_ONLY, contiguous=True))
            z.re.buffer.born = z.im.buffer.born = 0
            adopted[id(array)] = array, z, z.buffer.content
        return adopted[id(array)][1]

    @property
    def buffer(self) -> Any:
        return self.re.buffer

    @property
    def dtype(self) -> DType:
        return np.promote_types(self.re.type, np.complex64)

    @property
    def python_class(self) -> Any:
        return complex if self.re.weak else self.dtype.type if self.re.scalar else np.ndarray

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return Complex if caller() is Caller.OURS else self.python_class

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_class, name):
            raise pythons(AttributeError(f"'{self.python_class.__name__}' object has no attribute '{name}'"))
        if name in ("shape", "ndim", "size"):
            return getattr(self.re, name)
        if name in ("real", "imag", "T", "mT"):
            return TABLE[complex](name, None, self)
        if not callable(getattr(np.ndarray, name)):
            raise Refusal(f"a complex array in a script has no `{name}`")
        return functools.partial(for_user, getattr(np.ndarray, name), _refused, self)

    def __getitem__(self, key: Any) -> Any:
        return Complex(*(for_user(None, operator.getitem, x, key) for x in (self.re, self.im)))

    def __setitem__(self, key: Any, values: Any) -> None:
        for_user(np.ndarray.__setitem__, _refused, self, key, values)

    def __len__(self) -> int:
        return for_user(None, len, self.re)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(
            ufunc if method == "__call__" else getattr(ufunc, method), (), args, kwargs
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return for_user(function, entry_for(function), *args, **kwargs)

    def __deepcopy__(self, memo: Any = None) -> Complex:
        return Complex(self.re.copy("K"), self.im.copy("K"))

    def __format__(self, specification: str = "") -> str:
        if caller() is Caller.NATIVE:
            raise Refusal(TypeError("a complex tensor has no text at export"))
        return "a complex tensor" if caller() is Caller.OURS else UNKNOWN_TEXT

    __copy__, __repr__ = __deepcopy__, __format__


Array.complex_class = Complex


def parts(x: Any) -> tuple[Any, ...]:
    """Two for a complex value, and else one. Those of a Python number are Python's."""
    if isinstance(x, Complex):
        return x.re, x.im
    return (x.real, x.imag) if is_complex(x) else (x,)
