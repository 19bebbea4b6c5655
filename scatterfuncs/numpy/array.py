"""The tensor of a user's script. Its operators, methods and attributes are entries of the table.

To anyone's code but ours it passes for an array, a NumPy scalar or a Python number, so that code means the same
whether it is translated or runs as it is. What it cannot do is a refusal, which that code cannot catch.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scatterfuncs.numpy.stand_ins import stand_in_for
from scatterfuncs.scripting.callees import name_of
from scatterfuncs.scripting.failures import (
    UNKNOWN_TEXT,
    Caller,
    Refusal,
    caller,
    natively,
    origin_of,
    pythons,
)
from scatterfuncs.scripting.tensors import Traced
from scatterfuncs.scripting.tracing import current, is_tracing
from scatterfuncs.scripting.trees import is_complex, leaves, mapped

TABLE: dict[Any, Callable[..., Any]] = {}
"""For each NumPy function that a script may give a tensor, what builds its graph. `table` fills it."""

MEMBERS: dict[str, Callable[[Any], Any]] = {}
"""For each attribute or method of an array, what gives it."""

OPERATORS: dict[np.ufunc, Callable[..., Any]] = {}
"""For each ufunc, the Python operator. It differs where all operands are Python numbers."""

DType = np.dtype[Any]

_LARGEST_TRIAL = 1_000_000


class NeedsSignature(TypeError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"this needs the {what} of a tensor, which is not known here. Annotate the script's parameters, as in "
            '`x: FLOAT["N", 4]`, or give their types to sf.to_model'
        )


def is_complex_type(x: Any) -> bool:
    if isinstance(x, str):
        return x in ("complex", "complex64", "complex128", "c8", "c16")
    return (
        x.kind == "c"
        if isinstance(x, np.dtype)
        else any(x is t for t in (complex, np.complex64, np.complex128))
    )


def for_user(original: Any, ours: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`ours(*args, **kwargs)` in place of NumPy's `original`. An error is Python's only if NumPy raises too."""
    try:
        if original and any(is_complex(x) or is_complex_type(x) for x in leaves((args, kwargs), split=False)):
            return TABLE[complex](original, ours, *args, **kwargs)
        return ours(*args, **kwargs)
    except (IndexError, ZeroDivisionError) as error:
        raise pythons(error) from None
    except Exception as error:
        if origin_of(error).is_pythons:
            raise
        theirs = _error_of(original, args, kwargs) if current().catchers and original else None
        raise (Refusal(error) if theirs is None else pythons(theirs)) from error


def _error_of(original: Any, args: Any, kwargs: Any) -> Exception | None:
    """What NumPy raises for arrays of these shapes and types, if their elements cannot be the cause."""
    tensors = [x for x in leaves((args, kwargs)) if isinstance(x, Array) and x.known is None]
    for x in tensors:
        is_data = not x.weak and x.fact.dtype is not None and (x is args[0] or x.type.kind == "f")
        if not is_data or not isinstance(x.fact.size, int) or x.fact.size > _LARGEST_TRIAL:
            return None

    def example(x: Any) -> Any:
        if not isinstance(x, Array):
            return x.dtype if isinstance(x, TypeOf) else x
        array = np.ones(x.shape, x.type) if x.known is None else np.array(x.known)
        return array[()] if x.scalar else array

    try:
        with np.errstate(all="ignore"):
            original(*mapped(example, args), **mapped(example, kwargs))
    except Exception as error:
        return None if tensors and isinstance(error, np.linalg.LinAlgError) else error
    return None


def defers_to(other: Any) -> bool:
    """Whether NumPy would leave an operator to the other operand, as it does for a sparse matrix."""
    kind = type(other)
    if hasattr(kind, "__array_ufunc__"):
        return kind.__array_ufunc__ is None
    return not isinstance(other, np.generic) and getattr(kind, "__array_priority__", 0) > 0


def _operator(ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        if caller() is Caller.OURS:
            return OPERATORS[ufunc](*operands[::order])
        if defers_to(operands[-1]):
            return NotImplemented
        if stand_in_for(ufunc):
            return current().call(ufunc, *operands[::order])
        return for_user(ufunc, OPERATORS[ufunc], *operands[::order])

    return operate


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """The operator, its reflection and its form in place. In our own code, `+=` gives a new tensor."""

    def in_place(x: Array, other: Any) -> Any:
        if caller() is Caller.OURS or x.scalar or x.weak or defers_to(other):
            return NotImplemented
        value = (
            current().call(ufunc, x, other)
            if stand_in_for(ufunc)
            else for_user(ufunc, OPERATORS[ufunc], x, other)
        )
        return for_user(np.copyto, TABLE[operator.iadd], x, value)

    return _operator(ufunc), _operator(ufunc, -1), in_place


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """A special method whose errors no user's code can catch."""

    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if caller() is Caller.OURS:
            return method(*args, **kwargs)
        return for_user(getattr(np.ndarray, method.__name__), method, *args, **kwargs)

    return guarded


def _text(convert: Callable[..., str]) -> Callable[..., str]:
    def text(x: Array, *specification: str) -> str:
        if (who := caller()) is Caller.OURS or not is_tracing():
            return "a tensor"
        if x.known is not None:
            return convert(x.known.item() if x.weak else x.known[()] if x.scalar else x.known, *specification)
        if who is Caller.NATIVE:
            raise Refusal(TypeError("a tensor has no text at export, since only a run knows its value"))
        return UNKNOWN_TEXT

    return text


class Array(Traced):
    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_operator, (np.equal, np.not_equal))
    __neg__, __pos__, __abs__, __invert__ = map(_operator, (np.negative, np.positive, np.absolute, np.invert))
    __repr__, __str__, __format__ = map(_text, (repr, str, format))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return Array if caller() is Caller.OURS or not is_tracing() else self.python_class

    @property
    def python_class(self) -> Any:
        """The class of what the tensor stands for."""
        if not self.scalar:
            if self.may_be_scalar:
                raise Refusal("this is a number in some runs and an array in others; start it as an array")
            return np.ndarray
        if self.fact.dtype is None:
            raise Refusal(NeedsSignature("element type"))
        return np.zeros((), self.type).item().__class__ if self.weak else self.type.type

    @property
    def type(self) -> DType:
        if (dtype := self.fact.dtype) is None:
            raise NeedsSignature("element type")
        return dtype.numpy()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in MEMBERS:  # NumPy and Python look for protocols by such names
            raise AttributeError(name)
        if caller() is not Caller.OURS:
            return self.member(name)
        if name not in MEMBERS:
            raise AttributeError(f"a tensor in a script has no `{name}`")
        return MEMBERS[name](self)

    def member(self, name: str) -> Any:
        """`self.name` in a user's code."""
        kind = self.python_class if self.scalar and self.fact.dtype is not None else np.ndarray
        if name == "__class__":
            return self.python_class
        # The weak result of an ONNX operator has these two as well.
        if (
            not hasattr(kind, name)
            and name not in ("at", "astype")
            and not (name in MEMBERS and kind is np.ndarray)
        ):
            raise pythons(AttributeError(f"'{kind.__name__}' object has no attribute '{name}'"))
        if stand_in_for(original := getattr(np.ndarray, name, None)):
            return functools.partial(current().call, original, self)
        if name in vars(Array) and callable(original):
            return functools.partial(natively, vars(Array)[name], self)
        if name not in MEMBERS:
            raise Refusal(f"a tensor in a script has no `{name}`; the manual lists its methods")
        if not callable(found := for_user(operator.attrgetter(name), MEMBERS[name], self)):
            return found
        return lambda *args, **kwargs: for_user(
            original, lambda _, *a, **k: found(*a, **k), self, *args, **kwargs
        )

    @_guarded
    def __getitem__(self, key: Any) -> Any:
        return TABLE[operator.getitem](self, key)

    @_guarded
    def __setitem__(self, key: Any, values: Any) -> None:
        TABLE[operator.setitem](self, key, values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _dispatched(caller(), ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _dispatched(caller(), function, args, kwargs)

    @_guarded
    def __len__(self) -> int:
        if not self.ndim:
            raise pythons(TypeError("a scalar has no length"))
        return operator.index(self.shape[0])

    @_guarded
    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __hash__(self) -> int:
        if not self.scalar:
            raise pythons(TypeError("unhashable type: tensor"))
        return hash(for_user(None, Array._now, self)[()])

    @_guarded
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._now(), dtype)

    @_guarded
    def __index__(self) -> int:
        return operator.index(self._now())

    @_guarded
    def __int__(self) -> int:
        return int(self._now())

    @_guarded
    def __float__(self) -> float:
        return float(self._now())

    def __bool__(self) -> bool:
        return super().__bool__() if self.known is None else bool(self.known)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def _now(self) -> Any:
        if self.known is None:
            raise TypeError(
                "this value must be known at export; got one that depends on the inputs. Fix the size or the number "
                "that it comes from, annotate a parameter as `int`, or index a tensor and not a list"
            )
        return self.known


def _dispatched(who: Caller, function: Any, args: Any, kwargs: Any) -> Any:
    return (
        entry_for(function)(*args, **kwargs)
        if who is Caller.OURS
        else current().call(function, *args, **kwargs)
    )


@dataclasses.dataclass(frozen=True, eq=False)
class TypeOf:
    """`x.dtype`. It remembers `x`, so that a cast to it can be a CastLike, which needs no known type."""

    tensor: Array

    @property
    def dtype(self) -> DType:
        if self.tensor.fact.dtype is None:
            raise Refusal(NeedsSignature("element type"))
        return self.tensor.type

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return TypeOf if caller() is Caller.OURS else type(self.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    def __eq__(self, other: Any) -> bool:
        return bool(
            self.dtype == getattr(other, "dtype", other) if isinstance(other, TypeOf) else self.dtype == other
        )

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)


def unsupported(function: Any) -> TypeError:
    name = name_of(function)
    return TypeError(
        f"{name} is not supported on a tensor\n    You can add it, with the functions that the manual lists:\n"
        f"        @sf.implements({name})\n        def {name.rpartition('.')[2]}(x, ...):\n            return ...\n"
    )


def entry_for(function: Any) -> Callable[..., Any]:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc) and owner in TABLE:
        return functools.partial(TABLE[getattr(np.ufunc, function.__name__)], owner)
    if function not in TABLE:
        raise unsupported(function)
    return TABLE[function]
