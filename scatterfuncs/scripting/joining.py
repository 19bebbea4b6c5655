"""Where paths meet, after an If or at the head of a Loop: one description of the values that arrive on each.

`freeze` records a Python value at the end of a path, and `join` generalises two such records. Whatever differs
becomes a `Slot`, which is one output of the If or one value that the Loop carries.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import Size, unknown
from scatterfuncs.passes.check import require_held
from scatterfuncs.passes.constants import type_name
from scatterfuncs.scripting.failures import UNKNOWN_TEXT
from scatterfuncs.scripting.literals import is_literal, kind_of, weak_type
from scatterfuncs.scripting.memory import NOTHING, Buffer, Link, Unavailable
from scatterfuncs.scripting.tensors import Traced, overlaps
from scatterfuncs.scripting.tracing import current
from scatterfuncs.scripting.trees import Pair, children, rebuilt

Path = tuple[Hashable, ...]


class Conflict(Exception):
    """Two values that no one value of a graph can stand for."""


@dataclasses.dataclass(frozen=True)
class Slot:
    """A tensor, or with `is_list` a list of them whose length varies. A size of None varies too."""

    dtype: ir.DataType | None
    shape: tuple[Size | None, ...] | None
    weak: bool
    scalar: bool
    ordered: bool = True
    is_list: bool = False
    may_be_scalar: bool = False

    def fact(self) -> Fact:
        if self.shape is None:
            return Fact(self.dtype)
        return Fact(self.dtype, tuple(unknown() if size is None else size for size in self.shape))

    def tensor(self, value: ir.Value) -> Traced:
        """One tensor of this description, which `value` holds."""
        tensor: Traced = current().tensor_class(
            value, weak=self.weak, scalar=self.scalar, ordered=self.ordered
        )
        tensor.may_be_scalar = self.may_be_scalar
        return tensor


class Items(Traced):
    """The first items of a Python list, as an ONNX sequence. Later items follow it in the list as usual."""

    def __init__(self, sequence: ir.Value, slot: Slot) -> None:
        super().__init__(sequence, scalar=False)
        self.slot = slot


def is_growing(value: Any) -> bool:
    """Whether `value` is a list whose length only a run knows."""
    return type(value) is list and bool(value) and isinstance(value[0], Items)


@dataclasses.dataclass(eq=False)
class Leaf:
    """A tensor at the end of a path: the object, its elements then, and the memory that it shares."""

    source: Traced
    elements: Traced
    overlaps: dict[Buffer, Link]


@dataclasses.dataclass(eq=False)
class Tree:
    """A tuple, a list, a dictionary or a dataclass. If all paths have the same one, it is the `source`."""

    kind: Any
    children: dict[Hashable, Any]
    source: Any = None
    merged: tuple[Any, ...] = ()
    """Otherwise, the containers that it stands for."""


def freeze(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = current().tensor_class.adopt(value)
    if isinstance(value, Traced):
        if isinstance(value.buffer.content, Unavailable):
            return value.buffer.content
        return Leaf(value, value.frozen(), {} if value.scalar or value.weak else overlaps(value))
    if isinstance(value, complex | np.complexfloating):
        return Tree(current().tensor_class.complex_class, {"re": value.real, "im": value.imag}, value)
    if (items := children(value)) is None:
        return value
    return Tree(type(value), {key: freeze(item) for key, item in items.items()}, value, (value,))


def join(a: Any, b: Any, start: int) -> Any:
    """A description of both, which is `a` itself if that already covers `b`.

    Objects born after `start` belong to one path, and cannot be kept as they are.
    """
    if a is NOTHING or b is NOTHING:
        return _outside(b if a is NOTHING else a, start)
    if isinstance(a, Unavailable) or isinstance(b, Unavailable):
        return a if isinstance(a, Unavailable) else b
    if _is_same(a, b):
        return a
    if isinstance(a, str) and isinstance(b, str):
        return a if a == UNKNOWN_TEXT else UNKNOWN_TEXT
    is_fixed = all(isinstance(x, Tree) and not _has_items(x) for x in (a, b))
    if is_fixed and [*a.children] == [*b.children] and _family(a.kind) is _family(b.kind):
        joined = {key: join(child, b.children[key], start) for key, child in a.children.items()}
        if a.source is None and all(joined[key] is child for key, child in a.children.items()):
            return a
        return Tree(a.kind, joined, None, a.merged + b.merged)
    if all((isinstance(x, Tree) and x.kind is list) or (isinstance(x, Slot) and x.is_list) for x in (a, b)):
        slot = dataclasses.replace(_common([*_item_slots(a), *_item_slots(b)]), is_list=True)
    else:
        slot = _common([_slot(a), _slot(b)])
    return a if slot == a else slot


def _family(kind: type) -> type:
    return dict if issubclass(kind, dict) else tuple if issubclass(kind, list | tuple) else kind


def as_slot(value: Any) -> Slot | None:
    """The description of a frozen tensor or number that is replaced by others like it."""
    return _slot(value) if isinstance(value, Leaf | int | float | np.number) else None


def _outside(value: Any, start: int) -> Any:
    if isinstance(value, Leaf):
        is_old = value.source.buffer.born < start and not value.source.views
        return value if is_old else _slot(value)
    if isinstance(value, Tree) and value.source is not None:
        if not issubclass(value.kind, tuple | Pair) and current().heap.born(value.source) < start:
            return value
        if _has_items(value):
            return dataclasses.replace(_common(_item_slots(value)), is_list=True)
        return Tree(value.kind, {key: _outside(child, start) for key, child in value.children.items()})
    return value


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Leaf | Tree) or isinstance(b, Leaf | Tree):
        return type(a) is type(b) and a.source is not None and a.source is b.source
    is_value = isinstance(a, int | float | str | np.generic | np.dtype | range)
    return a is b or (is_value and type(a) is type(b) and repr(a) == repr(b))


def _has_items(tree: Tree) -> bool:
    return isinstance(first := tree.children.get(0), Leaf) and isinstance(first.source, Items)


def _item_slots(value: Tree | Slot) -> list[Slot]:
    items = [value] if isinstance(value, Slot) else value.children.values()
    return [dataclasses.replace(_slot(item), is_list=False) for item in items]


def _slot(value: Any) -> Slot:
    if isinstance(value, Slot):
        return value
    if isinstance(value, Leaf):
        x = value.elements
        if isinstance(x, Items):
            return x.slot
        return Slot(x.fact.dtype, x.fact.shape, x.weak, x.scalar, x.contiguous, may_be_scalar=x.may_be_scalar)
    if isinstance(value, Tree) and value.children and _family(value.kind) is tuple:
        # Numbers in a tuple or a list can stand for a vector.
        item = _common([_slot(child) for child in value.children.values()])
        if item.shape == ():
            return Slot(item.dtype, (len(value.children),), item.weak, False)
    if isinstance(value, np.generic):
        return Slot(ir.DataType.from_numpy(value.dtype), (), False, True)
    if isinstance(value, int | float):
        return Slot(weak_type(value) if current().analyse else None, (), True, True)
    if isinstance(value, Tree) and issubclass(value.kind, Pair):
        raise Conflict(
            "must be complex on every path or on none, and a list that grows in a run must be real"
        )
    shown = f"a {value.kind.__name__}" if isinstance(value, Tree) else repr(value)
    raise Conflict(f"must be a tensor or a number on every path; got {shown} on one")


def _common(slots: Sequence[Slot]) -> Slot:
    if any(slot.is_list for slot in slots):
        raise Conflict("must be a list on every path or on none")
    strong = list(dict.fromkeys(slot.dtype for slot in slots if not slot.weak))
    if len(typed := [dtype for dtype in strong if dtype is not None]) > 1:
        raise Conflict(
            f"must have one element type on every path; got {type_name(typed[0])} and {type_name(typed[1])}. "
            "Convert one with .astype"
        )
    dtypes = [*(typed or strong), *(slot.dtype for slot in slots if slot.weak)]
    dtype = None if None in dtypes else max(dtypes, key=kind_of)  # type: ignore[arg-type]
    # A number that turns into an array, as a sum that starts from 0 does, is taken to have the array's rank.
    shapes = [slot.shape for slot in slots if not (slot.scalar and slot.shape == ())] or [()]
    shape: tuple[Size | None, ...] | None = None
    if None not in shapes and len({len(each or ()) for each in shapes}) == 1:
        columns = zip(*shapes, strict=True)
        shape = tuple(c[0] if len(set(c)) == 1 and len(shapes) == len(slots) else None for c in columns)
    flags = ([getattr(slot, flag) for slot in slots] for flag in ("weak", "scalar", "ordered"))
    weak, scalar, ordered = map(all, flags)
    may_be_scalar = not scalar and any(slot.scalar or slot.may_be_scalar for slot in slots)
    return Slot(dtype, shape, weak, scalar, ordered, may_be_scalar=may_be_scalar)


def slots(description: Any, value: Any = NOTHING, path: Path = ()) -> Iterator[tuple[Path, Slot, Any]]:
    """Each slot of a description, with the part of the frozen `value` that fills it."""
    if isinstance(description, Slot):
        yield path, description, value
    elif isinstance(description, Tree) and description.source is None:
        for key, child in description.children.items():
            yield from slots(child, value if value is NOTHING else value.children[key], (*path, key))


def rebuild(description: Any, made: dict[Path, Any], path: Path = ()) -> Any:
    """The Python value of a description, with `made` in its slots."""
    if isinstance(description, Slot):
        return current().heap.created([made[path]]) if description.is_list else made[path]
    if not isinstance(description, Leaf | Tree):
        return description
    if description.source is not None:
        return description.source
    assert isinstance(description, Tree)
    items = {key: rebuild(child, made, (*path, key)) for key, child in description.children.items()}
    return current().heap.created(rebuilt(description.kind, items))


def fill(slot: Slot, value: Any) -> ir.Value:
    """The frozen `value` as a value of the current graph, with the slot's type."""
    tracer = current()
    if slot.is_list:
        items = [] if value is NOTHING else list(value.children.values())
        return _sequence(dataclasses.replace(slot, is_list=False), items)
    if isinstance(value, Tree):
        if is_literal(value.source):
            return fill(slot, value.source)
        parts = [fill(slot, child) for child in value.children.values()]
        one = tracer.constant([1], ir.DataType.INT64)
        return tracer.op("Concat", *(tracer.op("Reshape", part, one) for part in parts), axis=0)
    if value is NOTHING:
        if slot.dtype is None:
            return tracer.literal(0)
        sizes = [size if isinstance(size, int) else 1 for size in slot.shape or ()]
        return Traced(np.zeros(sizes, slot.dtype.numpy())).value
    if isinstance(value, Leaf):
        have = value.elements.fact.dtype
        if slot.dtype is None or (have in (None, slot.dtype) and not value.elements.pending):
            return value.elements.value
        return tracer.op("Cast", value.elements.value, to=int(slot.dtype))
    if slot.dtype is None:
        return tracer.constant(value) if isinstance(value, np.generic) else tracer.literal(value)
    require_held(np.ravel(value).tolist(), slot.dtype, tracer.location)
    return tracer.constant(value, slot.dtype)


def _sequence(slot: Slot, items: list[Any]) -> ir.Value:
    tracer = current()
    if slot.dtype is None:
        raise TypeError(
            "a list that grows at run time needs the element type of its items, which is not known here"
        )
    if items and isinstance(items[0], Leaf) and isinstance(first := items[0].elements, Items):
        if first.slot.dtype != slot.dtype:
            raise TypeError(
                f"a list's items must have one element type; got {type_name(first.slot.dtype)} and "  # type: ignore[arg-type]
                f"{type_name(slot.dtype)}. Convert them with .astype"
            )
        sequence, items = first.value, items[1:]
    else:
        sequence = tracer.node("SequenceEmpty", [], {"dtype": int(slot.dtype)}, facts=[Fact(slot.dtype)])[0]
    for item in items:
        (sequence,) = tracer.node(
            "SequenceInsert", [sequence, fill(slot, item)], {}, facts=[Fact(slot.dtype)]
        )
    return sequence


def packed(items: list[Any]) -> Items:
    """All items of a list whose length only a run knows, as one sequence."""
    frozen = freeze(items)
    try:
        slot = _common(_item_slots(frozen))
    except Conflict as conflict:
        raise TypeError(f"each item of this list {conflict}") from None
    result = Items(_sequence(slot, list(frozen.children.values())), slot)
    for item in items:
        if isinstance(item, Traced):
            result.may_overlap(item)
    return result


def shared_memory(value: Any) -> dict[Buffer, Link]:
    """The buffers that a frozen value overlaps. The overlap of a list's items is never tracked exactly."""
    if isinstance(value, Leaf):
        return value.overlaps
    items = value.children.values() if isinstance(value, Tree) else ()
    return {buffer: Link() for child in items for buffer in shared_memory(child)}
