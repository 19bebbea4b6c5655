"""Tuples, lists, dictionaries and dataclasses, as trees whose leaves may be tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np


class Pair:
    """A complex value, as a tree of its two parts."""

    def __init__(self, re: Any, im: Any) -> None:
        self.re, self.im = re, im

    @classmethod
    def of(cls, re: Any, im: Any) -> Any:
        return cls(re, im)


def is_complex(value: Any) -> bool:
    """Whether `value` is a pair, or a complex array or number of NumPy's or Python's."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind == "c"
    return isinstance(value, Pair | complex)


def is_record(value: Any) -> bool:
    """Whether `value` is an instance of a user's dataclass."""
    kind = type(value)
    return dataclasses.is_dataclass(kind) and not kind.__module__.startswith("scatterfuncs.")


def children(value: Any) -> Mapping[Any, Any] | None:
    """The items by key, position or field; None for a leaf."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Pair):
        return {"re": value.re, "im": value.im}
    if not is_record(value):
        return None
    names = [field.name for field in dataclasses.fields(value)]
    return {name: getattr(value, name) for name in names if hasattr(value, name)} | getattr(
        value, "__dict__", {}
    )


def rebuilt(kind: Any, items: Mapping[Hashable, Any]) -> Any:
    """The inverse of `children`. A dataclass is not initialised again."""
    if issubclass(kind, Pair):
        return kind.of(*items.values())
    if dataclasses.is_dataclass(kind) and not issubclass(kind, dict):  # type: ignore[arg-type]
        record = object.__new__(kind)  # type: ignore[arg-type]
        for name, item in items.items():
            object.__setattr__(record, str(name), item)
        return record
    return dict(items) if issubclass(kind, dict) else getattr(kind, "_make", kind)(items.values())


def leaves(value: Any, *, split: bool = True) -> Iterator[Any]:
    """Without `split`, a pair is one leaf."""
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if (items := children(value)) is None or (not split and isinstance(value, Pair)):
        yield value
    else:
        for item in items.values():
            yield from leaves(item, split=split)


def mapped(function: Callable[[Any], Any], value: Any, *, split: bool = True) -> Any:
    """`value` with `function` applied to each of its leaves."""
    if isinstance(value, slice):
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    if (items := children(value)) is None or (not split and isinstance(value, Pair)):
        return function(value)
    return rebuilt(type(value), {key: mapped(function, item, split=split) for key, item in items.items()})
