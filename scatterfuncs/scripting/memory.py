"""The memory behind a script's tensors, and a journal of writes, so that each path of an If or a Loop can be undone.

A graph's values never change. A write therefore gives a buffer new content, and each view reads it from there.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import onnx_ir as ir

_clock = itertools.count(1)

NOTHING: Any = type("Nothing", (), {"__repr__": lambda self: "nothing"})()
"""The value of a variable on a path that never reads it."""

RETURNED, BROKE, CONTINUED, RESULT = "<return>", "<break>", "<continue>", "the result"
"""The variables that record how a function's statements were left, and what it returns."""


@dataclasses.dataclass(frozen=True)
class Unavailable:
    """In place of a value that the graph cannot hold. Only reading it is an error."""

    reason: str


@dataclasses.dataclass(frozen=True)
class View:
    """How a view is made from a tensor. Views with equal keys select the same elements.

    Attributes:
        read: From the tensor to the view.
        write: From the tensor and the view's new elements to the new tensor. None if the view is read-only.
        operands: The values of the graph that the two use.
    """

    key: Hashable
    read: Callable[[Any], Any] = dataclasses.field(compare=False)
    write: Callable[[Any, Any], Any] | None = dataclasses.field(compare=False)
    operands: tuple[ir.Value, ...] = ()


@dataclasses.dataclass(frozen=True)
class Link:
    """A buffer is the view `views` of another in the runs in which `flag` is true.

    Without a flag it is not known whether they overlap, so a write to either makes the other unavailable.
    """

    views: tuple[View, ...] = ()
    flag: ir.Value | bool | None = None


class Buffer:
    """The elements that a tensor and its views share."""

    def __init__(self, content: Any) -> None:
        self.content = content
        """A value of the graph, a NumPy array that is never written, or `Unavailable`."""
        self.born = next(_clock)
        self.captured: str | None = None
        """The name of the variable, for an array from outside the script."""
        self.links: weakref.WeakKeyDictionary[Buffer, Link] | None = None
        self.linked_from: weakref.WeakKeyDictionary[Buffer, Link] | None = None

    def link(self, other: Buffer, link: Link) -> None:
        """Weakly, so that a buffer which no name reaches any more costs no nodes."""
        self.links = self.links or weakref.WeakKeyDictionary()
        other.linked_from = other.linked_from or weakref.WeakKeyDictionary()
        self.links[other] = other.linked_from[self] = link


class Frame(dict[str, Any]):
    """The variables of one call. `parent` holds those of the function that it is nested in."""

    def __init__(self, variables: dict[str, Any], parent: Frame | None = None) -> None:
        super().__init__(variables)
        self.update({RETURNED: False, BROKE: False, CONTINUED: False, RESULT: NOTHING})
        self.parent, self.born = parent, next(_clock)
        self.nonlocals: set[str] = set()


def snapshot(owner: Any) -> Any:
    """The present state of a buffer, a list, a set or a dictionary."""
    return owner.content if isinstance(owner, Buffer) else owner.copy()


def restore(owner: Any, state: Any) -> None:
    if isinstance(owner, Buffer):
        owner.content = state
    else:
        owner.clear()
        (owner.extend if isinstance(owner, list) else owner.update)(state)


class Journal:
    """The earlier state of each object that was written since `start`, by its `id`."""

    def __init__(self) -> None:
        self.start = next(_clock)
        self.owners: dict[int, Any] = {}
        self.before: dict[int, Any] = {}

    def undo(self) -> dict[int, Any]:
        """Returns the states that were undone."""
        after = {key: snapshot(owner) for key, owner in self.owners.items()}
        self.apply(self.before)
        return after

    def apply(self, states: dict[int, Any]) -> None:
        for key, state in states.items():
            restore(self.owners[key], state)


class Heap:
    """The buffers, variables and containers that a script may write."""

    def __init__(self) -> None:
        self._journals: list[Journal] = []
        self._births: dict[int, tuple[Any, int]] = {}
        self._sealed: dict[int, tuple[Any, str]] = {}

    @contextlib.contextmanager
    def journal(self) -> Iterator[Journal]:
        """Record the writes inside. An error undoes them."""
        self._journals.append(journal := Journal())
        try:
            yield journal
        except BaseException:
            journal.undo()
            raise
        finally:
            self._journals.pop()

    @property
    def has_changed_outside(self) -> bool:
        """Whether the script has written to something that it captured."""
        return bool(self._journals[0].owners)

    @property
    def is_tentative(self) -> bool:
        """Whether what runs now may be undone, or stands for many runs."""
        return len(self._journals) > 1

    def created(self, container: Any) -> Any:
        """Note that a list or a dictionary is new, so that writes to it need not be undone."""
        self._births[id(container)] = container, next(_clock)
        return container

    def born(self, owner: Any) -> int:
        return owner.born if isinstance(owner, Buffer | Frame) else self._births.get(id(owner), (None, 0))[1]

    def seal(self, container: Any, reason: str) -> None:
        self._sealed[id(container)] = container, reason

    def touch(self, owner: Any) -> None:
        """Call this before each write to `owner`."""
        if id(owner) in self._sealed:
            raise ValueError(self._sealed[id(owner)][1])
        born, key = self.born(owner), id(owner)
        for journal in reversed(self._journals):
            if born > journal.start or key in journal.owners:
                break
            journal.owners[key], journal.before[key] = owner, snapshot(owner)
