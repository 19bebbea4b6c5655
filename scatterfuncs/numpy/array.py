"""The tensor of a user's script. Its operators, methods and attributes are entries of the table."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scatterfuncs.scripting.tensors import Traced

TABLE: dict[Any, Callable[..., Any]] = {}
"""For each NumPy function that a script may give a tensor, what builds its graph. `table` fills it."""

MEMBERS: dict[str, Callable[[Any], Any]] = {}
"""For each attribute or method of an array, what gives it."""

OPERATORS: dict[np.ufunc, Callable[..., Any]] = {}
"""For each ufunc, the Python operator. It differs where all operands are Python numbers."""

DType = np.dtype[Any]


class NeedsSignature(TypeError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"this needs the {what} of a tensor, which is not known here. Annotate the script's parameters, as in "
            '`x: FLOAT["N", 4]`, or give their types to sf.to_model'
        )


def _binary(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (lambda a, b: OPERATORS[ufunc](a, b)), (lambda a, b: OPERATORS[ufunc](b, a))


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda x: OPERATORS[ufunc](x)


class Array(Traced):
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.true_divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder)
    __pow__, __rpow__ = _binary(np.power)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor)
    __lshift__, __rlshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift)
    __matmul__, __rmatmul__ = _binary(np.matmul)
    __lt__, __gt__ = _binary(np.less)[0], _binary(np.greater)[0]
    __le__, __ge__ = _binary(np.less_equal)[0], _binary(np.greater_equal)[0]
    __eq__, __ne__ = _binary(np.equal)[0], _binary(np.not_equal)[0]
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))

    @property
    def type(self) -> DType:
        if (dtype := self.fact.dtype) is None:
            raise NeedsSignature("element type")
        return dtype.numpy()

    def __getattr__(self, name: str) -> Any:
        if name not in MEMBERS:
            raise AttributeError(f"a tensor in a script has no `{name}`; the manual lists its methods")
        return MEMBERS[name](self)

    def __getitem__(self, key: Any) -> Any:
        return TABLE[operator.getitem](self, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        TABLE[operator.setitem](self, key, values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(
            ufunc if method == "__call__" else getattr(ufunc, method), (), args, kwargs
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return entry_for(function)(*args, **kwargs)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._now(), dtype)

    def __index__(self) -> int:
        return operator.index(self._now())

    def __int__(self) -> int:
        return int(self._now())

    def __float__(self) -> float:
        return float(self._now())

    def __bool__(self) -> bool:
        return super().__bool__() if self.known is None else bool(self.known)

    def _now(self) -> Any:
        if self.known is None:
            raise TypeError(
                "this value must be known at export; got one that depends on the inputs. Fix the size or the number "
                "that it comes from, annotate a parameter as `int`, or index a tensor and not a list"
            )
        return self.known


@dataclasses.dataclass(frozen=True, eq=False)
class TypeOf:
    """`x.dtype`. It remembers `x`, so that a cast to it can be a CastLike, which needs no known type."""

    tensor: Array

    @property
    def dtype(self) -> DType:
        return self.tensor.type

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    def __eq__(self, other: Any) -> bool:
        return bool(
            self.dtype == getattr(other, "dtype", other) if isinstance(other, TypeOf) else self.dtype == other
        )

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return str(self.dtype)


def name_of(function: Any) -> str:
    """As a user writes it, such as `np.linalg.norm` or `np.add.at`."""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    module = getattr(function, "__module__", None) or "numpy"
    name = getattr(function, "__name__", type(function).__name__)
    return f"{module.partition('._')[0].replace('numpy', 'np')}.{name}"


def entry_for(function: Any) -> Callable[..., Any]:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc) and owner in TABLE:
        return functools.partial(TABLE[getattr(np.ufunc, function.__name__)], owner)
    if function not in TABLE:
        raise TypeError(
            f"{name_of(function)} is not supported on a tensor. Write it with the functions that the manual lists, "
            "or with an ONNX operator"
        )
    return TABLE[function]
