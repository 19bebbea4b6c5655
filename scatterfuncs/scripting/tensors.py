"""The Python object that stands for a tensor while a script is read."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import as_array
from scatterfuncs.passes.constants import MAX_LITERAL_SIZE
from scatterfuncs.scripting.failures import Refusal
from scatterfuncs.scripting.memory import Buffer, Link, Unavailable, View
from scatterfuncs.scripting.regular_arrays import by_operators
from scatterfuncs.scripting.tracing import current
from scatterfuncs.scripting.trees import Pair


class Traced:
    """A buffer, or a view of one. Its content is a value of the graph, or an array if that is already known.

    Attributes:
        weak: Whether it stands for a Python number, which takes the type of what it meets.
        pending: Whether its cast is pending: it is made of literals alone, and the CastLike pass will choose its type.
        scalar: Whether it is a number, which `+=` replaces, and not an array, which `+=` writes.
        may_be_scalar: Whether it is still a number in some runs, as a sum that starts from 0 is.
        ordered: Whether NumPy would hold its dimensions in C order.
        contiguous: Whether NumPy would hold it in C order without gaps.
    """

    complex_class: Any = Pair

    def __init__(
        self,
        content: Any,
        *,
        weak: bool = False,
        pending: bool = False,
        scalar: bool | None = None,
        ordered: bool = True,
    ) -> None:
        self.buffer, self.weak, self.pending = Buffer(content), weak or pending, pending
        self.views: tuple[View, ...] = ()
        self.may_be_scalar = False
        self._cache: tuple[Any, Any] = None, None
        self.scalar = self.fact.rank == 0 if scalar is None else scalar
        self.ordered = self.contiguous = ordered or self.fact.rank in (0, 1)

    @classmethod
    def adopt(cls, array: npt.NDArray[Any], name: str = "weight") -> Any:
        """The tensor for an array from outside the script. The array itself is never written."""
        if array.dtype.kind == "c" and cls.complex_class is not Pair:
            return cls.complex_class.adopt(array)
        adopted = current().adopted
        if id(array) not in adopted:
            tensor = cls(as_array(name, array), scalar=False, ordered=array.flags.c_contiguous)
            tensor.buffer.captured, tensor.buffer.born = name, 0
            adopted[id(array)] = array, tensor, tensor.buffer.content
        return adopted[id(array)][1]

    def __repr__(self) -> str:
        return "a tensor"

    def __bool__(self) -> bool:
        raise Refusal(
            TypeError("Python cannot tell here whether a tensor is true; write `and`, `or`, `if` or np.where")
        )

    @property
    def content(self) -> Any:
        base = self.buffer.content
        if isinstance(base, Unavailable):
            raise ValueError(base.reason)
        if not self.views:
            return base
        source, content = self._cache
        if source is not base or (isinstance(content, ir.Value) and not current().sees(content)):
            self._cache = base, _read(base, self.views)
        return self._cache[1]

    @property
    def last_content(self) -> Any:
        """`content` if that takes no node to find, and else None."""
        source, content = self._cache if self.views else (self.buffer.content, self.buffer.content)
        return content if source is self.buffer.content else None

    @property
    def known(self) -> npt.NDArray[Any] | None:
        """The elements, if they do not depend on the function's inputs."""
        content = self.content
        return content if isinstance(content, np.ndarray) else None

    @property
    def fact(self) -> Fact:
        return fact_of(self.content)

    @property
    def value(self) -> ir.Value:
        return value_of(self.content, self.buffer.captured)

    def frozen(self) -> Self:
        """The elements as they are now, which later writes do not change."""
        now = copy.copy(self)
        now.buffer, now.views = Buffer(self.content), ()
        now.buffer.captured = self.buffer.captured
        return now

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def view_by(self, view: View, *, ordered: bool = True, contiguous: bool = False) -> Self:
        """A view. The flags say whether `view` keeps these properties."""
        made = view.read(self.frozen())
        if self.scalar or self.weak:
            return type(self)(made.content, scalar=False)
        tensor = copy.copy(self)
        tensor.views, tensor._cache = (*self.views, view), (self.buffer.content, made.content)
        tensor.ordered = (self.ordered and ordered) or made.fact.rank in (0, 1)
        tensor.contiguous = self.contiguous and contiguous
        return tensor

    def base_view(self) -> Self:
        """The tensor that this view was taken from."""
        base = copy.copy(self)
        base.views, base._cache = self.views[:-1], (None, None)
        return base

    def may_overlap(self, other: Traced) -> Self:
        """Record that this new tensor may share memory with `other` in a way that is not tracked."""
        if not (self.scalar or other.scalar or other.weak):
            for buffer in overlaps(other):
                self.buffer.link(buffer, Link())
        return self

    def write(self, elements: Traced) -> None:
        """Replace all elements, here and in everything that shares them."""
        tracer, buffer, content = current(), self.buffer, elements.content
        if isinstance(buffer.content, Unavailable):
            raise ValueError(buffer.content.reason)
        new = _written(buffer.content, self.views, content, buffer.captured)
        changes = {buffer: new}
        stale = Unavailable(
            f"this array may share memory with the one written at {tracer.location}, in a way that depends on "
            "strides or on the path taken. Call .copy() where one is made from the other"
        )
        for other, link, is_base in _linked(buffer):
            old, views = other.content, link.views
            if link.flag is None:
                changes[other], tracer.has_lost_overlap = stale, True
            elif is_base:
                changes[other] = _choose(link.flag, lambda: _written(old, views, new, other.captured), other)  # noqa: B023
            else:
                changes[other] = _choose(link.flag, lambda: _read(new, views), other)  # noqa: B023
        for owner, state in changes.items():
            tracer.heap.touch(owner)
            owner.content = state
        self._cache = new, content


def is_tensor(value: object) -> bool:
    return isinstance(value, Traced)


def holds_tensors(value: object) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, Traced) for item in value)


def fact_of(content: Any) -> Fact:
    if not isinstance(content, np.ndarray):
        return current().shapes[content]
    dtype = ir.DataType.STRING if content.dtype.kind in "OSU" else ir.DataType.from_numpy(content.dtype)
    return Fact(dtype, content.shape, content if content.size <= SMALL else None)


def value_of(content: Any, captured: str | None = None) -> ir.Value:
    """`content` as a value of the current graph."""
    tracer = current()
    if not isinstance(content, np.ndarray):
        if not tracer.sees(content):
            raise ValueError(
                "a tensor that is made under a condition or in a loop must leave it in a variable, a list, a tuple, "
                "a dictionary or a dataclass; got one that left inside another object"
            )
        return content  # type: ignore[no-any-return]
    if captured is None and (computed := by_operators(content)):
        return computed
    value = tracer.constant(content)
    if tracer.analyse and content.ndim and (captured or content.size > MAX_LITERAL_SIZE):
        value.producer().metadata_props[marks.CAPTURED] = captured or "weight"  # type: ignore[union-attr]
    return value


def overlaps(tensor: Traced) -> dict[Buffer, Link]:
    """Each buffer that `tensor` may share memory with, and which view of it `tensor` then is."""
    found = {tensor.buffer: Link(tensor.views, True)}
    for other, link, is_base in _linked(tensor.buffer):
        is_exact = link.flag is not None and (is_base or not link.views)
        found[other] = Link((*link.views, *tensor.views), link.flag) if is_exact else Link()
    return found


def _linked(buffer: Buffer) -> list[tuple[Buffer, Link, bool]]:
    """The linked buffers that are still in scope, each with whether it is the one that `buffer` is a view of."""
    return [
        (other, link, is_base)
        for is_base, links in ((True, buffer.links), (False, buffer.linked_from))
        for other, link in (links or {}).items()
        if isinstance(other.content, np.ndarray)
        or (isinstance(other.content, ir.Value) and current().sees(other.content))
        if not isinstance(link.flag, ir.Value) or current().sees(link.flag)
    ]


def _tensor(content: Any, captured: str | None = None) -> Any:
    tensor = current().tensor_class(content, scalar=False)
    tensor.buffer.captured = captured
    return tensor


def _read(content: Any, views: tuple[View, ...]) -> Any:
    for view in views:
        content = view.read(_tensor(content)).content
    return content


def _written(content: Any, views: tuple[View, ...], elements: Any, captured: str | None) -> Any:
    if not views:
        return elements
    if views[0].write is None:
        raise ValueError("this view is read-only; write to a .copy() of it")
    inner = _written(_read(content, views[:1]), views[1:], elements, captured) if views[1:] else elements
    return views[0].write(_tensor(content, captured), _tensor(inner)).content


def _choose(flag: ir.Value | bool, changed: Callable[[], Any], buffer: Buffer) -> Any:
    """The content of `buffer`: `changed()` if `flag` is true, and else what it is now."""
    if isinstance(flag, bool):
        return changed() if flag else buffer.content
    tracer, branches, old = current(), {}, fact_of(buffer.content)
    for name, make in (("then_branch", changed), ("else_branch", lambda: buffer.content)):
        with tracer.inside(ir.Graph([], [], nodes=[], name=name)) as branches[name]:
            tracer.output(value_of(make(), buffer.captured), "shared")
    return tracer.node("If", [flag], branches, facts=[Fact(old.dtype, old.shape)])[0]
