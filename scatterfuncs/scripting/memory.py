"""The memory behind a script's tensors, and a journal of writes, so that each path of an If or a Loop can be undone.

A graph's values never change. A write therefore gives a buffer new content, and each view reads it from there.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import onnx_ir as ir

from scatterfuncs.scripting.failures import PASS_THE_STATE, Refusal

_clock = itertools.count(1)

NOTHING: Any = type("Nothing", (), {"__repr__": lambda self: "nothing"})()
"""The value of a variable on a path that never reads it."""

RETURNED, BROKE, CONTINUED, RESULT = "<return>", "<break>", "<continue>", "the result"
"""The variables that record how a function's statements were left, and what it returns."""

EXITS = (RETURNED, BROKE, CONTINUED)
CONTAINERS = (list, dict, set, collections.deque)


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
        self.locals = self.globals = frozenset[str]()
        """The names that the function assigns, and those that it declares global."""
        self.is_comprehension = False
        self.finalisers = 0
        """How many `finally` clauses will still run, and so may read variables after a `return`."""


def snapshot(owner: Any) -> Any:
    """The present state of a buffer, a closure's variable or a container."""
    if isinstance(owner, types.CellType):
        return [owner.cell_contents]
    if isinstance(owner, Buffer):
        return owner.content
    return dict(owner) if isinstance(owner, dict) else list(owner)


def restore(owner: Any, state: Any) -> None:
    if isinstance(owner, Buffer):
        owner.content = state
    elif isinstance(owner, types.CellType):
        (owner.cell_contents,) = state
    elif isinstance(owner, dict):
        # A module's globals may be in use, so they are emptied only if that is needed to restore their order.
        is_in_order = list(owner)[: len(state)] == list(state)
        for key in list(owner)[len(state) if is_in_order else 0 :]:
            del owner[key]
        for key, item in state.items():
            owner[key] = item
    else:
        owner.clear()
        (owner.update if isinstance(owner, set) else owner.extend)(state)


def is_same_state(a: Any, b: Any) -> bool:
    """Whether two snapshots hold the same objects."""
    if isinstance(a, dict):
        a, b = ([*state, *state.values()] for state in (a, b))
    return a is b or (isinstance(a, list) and len(a) == len(b) and all(map(operator.is_, a, b)))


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
        """Record the writes inside. A refusal undoes them, and an error of Python's leaves them, as in Python."""
        self._journals.append(journal := Journal())
        try:
            yield journal
        except Exception:
            raise
        except BaseException:
            journal.undo()
            raise
        finally:
            self._journals.pop()

    @property
    def has_changed_outside(self) -> bool:
        """Whether the script has written to something that it captured."""
        journal = self._journals[0]
        return not all(is_same_state(journal.before[key], snapshot(x)) for key, x in journal.owners.items())

    @property
    def is_tentative(self) -> bool:
        """Whether what runs now may be undone, or stands for many runs."""
        return len(self._journals) > 1

    def created(self, new: Any) -> Any:
        """Note that an object is new, so that writes to it need not be undone."""
        for each in (new, getattr(new, "__dict__", new)):
            self._births[id(each)] = each, next(_clock)
        return new

    def born(self, owner: Any) -> int:
        return owner.born if isinstance(owner, Buffer | Frame) else self._births.get(id(owner), (None, 0))[1]

    def seal(self, container: Any, reason: str) -> None:
        self._sealed[id(container)] = container, reason

    def touch(self, owner: Any) -> None:
        """Call this before each write to `owner`."""
        if id(owner) in self._sealed:
            raise Refusal(self._sealed[id(owner)][1])
        born, key = self.born(owner), id(owner)
        for journal in reversed(self._journals):
            if born > journal.start or key in journal.owners:
                break
            if not isinstance(owner, (Buffer, types.CellType, *CONTAINERS)):
                kind = type(owner).__name__
                raise Refusal(
                    f"this changes a {kind} in a way that a graph cannot follow; do it outside the loop or the branch"
                    if born
                    else f"this changes a {kind} from outside the script. {PASS_THE_STATE}"
                )
            journal.owners[key], journal.before[key] = owner, snapshot(owner)
