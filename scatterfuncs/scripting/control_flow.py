"""If and Loop nodes for Python code that writes to variables, containers and tensors.

Each path runs under a journal and is then undone. Whatever the paths leave different becomes an output of the node.
"""

from __future__ import annotations

import collections
import dataclasses
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import at_least, unknown
from scatterfuncs.scripting import joining
from scatterfuncs.scripting.failures import Refusal, message_of, origin_of, users_line
from scatterfuncs.scripting.joining import Conflict, Items, Leaf, Path, Slot, Tree
from scatterfuncs.scripting.memory import (
    NOTHING,
    RESULT,
    RETURNED,
    Buffer,
    Frame,
    Link,
    Unavailable,
    is_same_state,
    snapshot,
)
from scatterfuncs.scripting.tensors import Traced
from scatterfuncs.scripting.tracing import current
from scatterfuncs.scripting.trees import is_record

Cell = tuple[int, Hashable]
"""The `id` of a buffer, a list or a dictionary, and for the last a key."""

_MOST_READINGS = 32  # each reading of a body generalises something, so a real loop needs two or three
_ABSENT = Unavailable("")
_FLAG = Slot(ir.DataType.BOOL, (), weak=True, scalar=True)


@dataclasses.dataclass(frozen=True)
class IfRan:
    """A variable that only a loop assigns, and the condition under which that loop runs."""

    value: Any
    ran: ir.Value
    otherwise: Unavailable


class _Merge:
    """The cells that differ between the paths to one point, and the memory that their tensors may share."""

    def __init__(self, start: int, place: str) -> None:
        self.start, self.place = start, place
        self.owners: dict[int, Any] = {}
        self.cells: dict[Cell, Any] = {}
        self._links: dict[tuple[Path, Path | Buffer], Link] = {}

    def differing(
        self, first: Mapping[int, Any], second: Mapping[int, Any], *, may_grow: bool = False
    ) -> Iterator[Cell]:
        """Where two states of the owners differ. An owner that one of them lacks has its present state there.

        With `may_grow`, a dictionary may have more keys in the second state.
        """
        for key, owner in self.owners.items():
            a, b = (states[key] if key in states else snapshot(owner) for states in (first, second))
            if isinstance(owner, dict):
                if isinstance(owner, collections.OrderedDict) and list(a) != list(b):
                    raise ValueError(f"an OrderedDict must keep its keys and their order in {self.place}")
                if not isinstance(owner, Frame) and not (
                    a.keys() <= b.keys() if may_grow else a.keys() == b.keys()
                ):
                    raise ValueError(
                        f"a dictionary or an object must have the same keys on every path through {self.place}; "
                        f"got {next(iter(a.keys() ^ b.keys()))!r} on one only. Set it beforehand"
                    )
                yield from (
                    (key, name) for name in {**a, **b} if a.get(name, _ABSENT) is not b.get(name, _ABSENT)
                )
            elif not is_same_state(a, b):
                if not isinstance(owner, list | Buffer):
                    kind = "closure's variable" if isinstance(owner, types.CellType) else type(owner).__name__
                    raise ValueError(
                        f"a {kind} must not change in {self.place}; use a variable, a list or a mask"
                    )
                yield key, None

    def read(self, cell: Cell) -> Any:
        """The cell's present value, frozen."""
        owner, key = self.owners[cell[0]], cell[1]
        if isinstance(owner, Buffer):
            if isinstance(owner.content, Unavailable):
                return owner.content
            elements = Traced(owner.content, scalar=False)
            elements.buffer.captured = owner.captured
            return Leaf(elements, elements, {})
        if isinstance(owner, list):
            return dataclasses.replace(joining.freeze(owner), source=list(owner), merged=())
        if (
            isinstance(owner, Frame)
            and owner[RETURNED] is True
            and key not in (RETURNED, RESULT)
            and not owner.finalisers
        ):
            return NOTHING if not str(key).startswith("<") else False
        if isinstance(value := owner.get(key, _ABSENT), IfRan):
            return value.otherwise
        if value is _ABSENT:
            return Unavailable(f"{key} must be assigned on every path through {self.place}, or before it")
        return joining.freeze(value)

    def join(self, cell: Cell, a: Any, b: Any) -> Any:
        try:
            return joining.join(a, b, self.start)
        except Conflict as conflict:
            subject = "a list" if cell[1] is None else cell[1]
            reason = f"after {self.place}, {subject} {conflict}"
            if not isinstance(self.owners[cell[0]], Frame):
                raise ValueError(reason) from None
            return Unavailable(reason)

    def slots(self, values: Mapping[Cell, Any]) -> Iterator[tuple[Path, Slot, Any]]:
        for cell, description in self.cells.items():
            yield from joining.slots(description, values.get(cell, NOTHING), cell)

    def _sharing(self, values: Mapping[Cell, Any]) -> dict[tuple[Path, Path | Buffer], Link]:
        """On one path, how each slot overlaps the older buffers and the other slots."""
        tracer, found = current(), dict[tuple[Path, Path | Buffer], Link]()
        filled = [
            (path, value, shared)
            for path, _, value in self.slots(values)
            if (shared := joining.shared_memory(value))
        ]

        def outside(link: Link) -> Link:
            is_visible = all(tracer.sees(operand) for view in link.views for operand in view.operands)
            return link if is_visible else Link()

        for position, (path, value, shared) in enumerate(filled):
            found |= {
                (path, buffer): outside(link) for buffer, link in shared.items() if buffer.born < self.start
            }
            for other, theirs, their_shared in filled[:position]:
                if not (isinstance(value, Leaf) and isinstance(theirs, Leaf)):
                    found |= {} if shared.keys().isdisjoint(their_shared) else {(path, other): Link()}
                elif (link := shared.get(theirs.source.buffer)) is not None:
                    views, back = theirs.source.views, their_shared.get(value.source.buffer, Link())
                    if link.flag is not None and link.views[: len(views)] == views:
                        found[path, other] = outside(Link(link.views[len(views) :], link.flag))
                    else:
                        found[other, path] = Link() if value.source.views else outside(back)
        return found

    def add_sharing(self, values: Mapping[Cell, Any]) -> bool:
        """Returns whether anything was new."""
        before = dict(self._links)
        for key, link in self._sharing(values).items():
            general = Link(link.views, link.flag is not None or None)
            self._links[key] = general if self._links.get(key, general) == general else Link()
        return self._links != before

    def layout(self) -> list[tuple[Hashable, Slot]]:
        """The values that pass through the node."""
        flags = [(key, _FLAG) for key, link in self._links.items() if link.flag]
        return [*((path, slot) for path, slot, _ in self.slots({})), *flags]

    def arriving(self, values: Mapping[Cell, Any]) -> dict[Hashable, Any]:
        """What one path has for each of those. Call this outside the path's graph."""
        sharing = self._sharing(values)
        flags = {
            key: sharing.get(key, Link((), False)).flag for key, link in self._links.items() if link.flag
        }
        return {**{path: value for path, _, value in self.slots(values)}, **flags}  # type: ignore[dict-item]

    def assign(self, passed: Mapping[Hashable, ir.Value]) -> None:
        """Write the cells, with the node's values in their slots."""
        heap = current().heap
        made: dict[Path, Any] = {
            path: Items(passed[path], slot) if slot.is_list else slot.tensor(passed[path])
            for path, slot, _ in self.slots({})
        }
        for (path, other), link in self._links.items():
            if path in made and (isinstance(other, Buffer) or other in made):
                base = other if isinstance(other, Buffer) else made[other].buffer
                made[path].buffer.link(base, Link(link.views, link.flag and passed[path, other]))
        for cell, description in self.cells.items():
            owner, value = self.owners[cell[0]], joining.rebuild(description, made, cell)
            heap.touch(owner)
            if isinstance(owner, Buffer):
                owner.content = value.content if isinstance(value, Traced) else value
            elif isinstance(owner, list):
                owner[:] = value
            else:
                owner[cell[1]] = value

    def seal_merged(self) -> None:
        """A container that is an older one on some paths only cannot share its later changes with that one."""
        heap = current().heap
        for cell, description in self.cells.items():
            owner, merged = self.owners[cell[0]], description.merged if isinstance(description, Tree) else ()
            older = [
                x for x in map(_memory, merged) if not isinstance(x, tuple) and heap.born(x) < self.start
            ]
            if older and description.source is None and isinstance(owner, dict):
                reason = (
                    f"{cell[1]} is replaced on some paths through {self.place}, so change a .copy() of it"
                )
                for container in (*older, _memory(owner[cell[1]])):
                    heap.seal(container, reason)


def _memory(container: Any) -> Any:
    """What a write to a container touches."""
    return getattr(container, "__dict__", container) if is_record(container) else container


def _stem(key: Any) -> str:
    return key[1] if isinstance(key[1], str) and key[1].isidentifier() else "passed"


def _fill(slot: Slot, value: Any) -> ir.Value:
    return value if isinstance(value, ir.Value) else joining.fill(slot, value)


def _fact(slot: Slot) -> Fact:
    return Fact(slot.dtype) if slot.is_list else slot.fact()


def negated(condition: Any, *, weak: bool = False) -> Any:
    """`not condition`. With `weak`, a scalar result is Python's bool and not NumPy's."""
    if not isinstance(condition, Traced):
        return not condition
    return current().tensor_class(current().negation(condition.value), weak=weak and condition.fact.rank == 0)


def branch(condition: Traced, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Run both arms as an If, and give what they return, joined. An arm that raises becomes a run-time check."""
    tracer, arms = current(), (then, otherwise)
    location, test, result = tracer.location, condition.value, Frame({})
    graphs = [ir.Graph([], [], nodes=[], name=name) for name in ("then_branch", "else_branch")]
    journals, states = [], []
    for position, (arm, graph) in enumerate(zip(arms, graphs, strict=True)):
        try:
            with tracer.heap.journal() as journal, tracer.inside(graph):
                value = arm()
                tracer.heap.touch(result)
                result[RESULT] = value
            failure = None
        except Exception as error:
            failure = error
        if failure is not None:
            journal.undo()
            origin = origin_of(failure)
            if not (origin.statement or isinstance(failure, IndexError | ZeroDivisionError)):
                raise Refusal(failure)  # most likely a slip, which is better reported now
            holds = test if position else tracer.negation(test)
            tracer.require(holds, message_of(failure), users_line(origin.places))
            return arms[1 - position]()
        journals.append(journal)
        states.append(journal.undo())

    merge, paths = _Merge(journals[0].start, f"the branch at {location}"), []
    merge.owners = journals[0].owners | journals[1].owners
    cells = list(dict.fromkeys([*merge.differing(*states), *merge.differing({}, states[0], may_grow=True)]))
    for journal, state, graph in zip(journals, states, graphs, strict=True):
        journal.apply(state)
        with tracer.inside(graph):
            paths.append({cell: merge.read(cell) for cell in cells})
        journal.undo()
    merge.cells = {cell: merge.join(cell, paths[0][cell], paths[1][cell]) for cell in cells}
    for values in paths:
        merge.add_sharing(values)
    first, second = map(merge.arriving, paths)

    passed, outputs = dict[Hashable, ir.Value](), []
    is_scalar = not tracer.analyse or condition.fact.rank == 0
    for key, slot in merge.layout():
        if is_scalar and type(first[key]) is type(second[key]) is bool and first[key] != second[key]:
            passed[key] = test if first[key] else tracer.negation(test)
        else:
            outputs.append((key, slot))
    for graph, given in zip(graphs, (first, second), strict=True):
        with tracer.inside(graph):
            for key, slot in outputs:
                tracer.output(_fill(slot, given[key]), _stem(key))
    if outputs:
        branches = {graph.name or "": graph for graph in graphs}
        results = tracer.node(
            "If", [test], branches, len(outputs), facts=[_fact(slot) for _, slot in outputs]
        )
        passed |= _named(outputs, results)
    merge.assign(passed)
    merge.seal_merged()
    return result[RESULT]


def _named(layout: Sequence[tuple[Hashable, Slot]], values: Sequence[ir.Value]) -> dict[Hashable, ir.Value]:
    for (key, _), value in zip(layout, values, strict=True):
        current().name(value, _stem(key))
    return {key: value for (key, _), value in zip(layout, values, strict=True)}


def loop(
    count: Traced | int | None,
    running: Traced | bool,
    turn: Callable[[Traced], Traced | bool],
    carried: dict[Cell, Any] | None = None,
) -> None:
    """Run `turn` as the body of a Loop. It takes the counter, and gives whether to go on.

    The body is read again until what it carries, with its types and shapes, is stable. `carried` has the
    owner of each cell that an earlier reading of this loop carried, and is brought up to date.
    """
    tracer = current()
    location, before = tracer.location, dict[Cell, Any]()
    merge = _Merge(Frame({}).born, f"the loop at {location}")
    loop_locals: dict[Cell, Unavailable] = {}  # these have no usable value until the body assigns them
    for cell, owner in (carried or {}).items():
        merge.owners[cell[0]] = owner
        if (slot := joining.as_slot(start := merge.read(cell))) is not None:
            merge.cells[cell], before[cell] = slot, start
    merge.add_sharing(before)
    for _ in range(_MOST_READINGS):
        body, layout = ir.Graph([], [], nodes=[], name="loop_body"), merge.layout()
        with tracer.heap.journal() as journal, tracer.inside(body):
            counter = tracer.input("turn", Fact(ir.DataType.INT64, (), np.array(unknown(), object)))
            going = tracer.input("running", Fact(ir.DataType.BOOL, ()))
            merge.assign({key: tracer.input(_stem(key), _fact(slot)) for key, slot in layout})
            for (owner, name), unavailable in loop_locals.items():
                tracer.heap.touch(merge.owners[owner])
                merge.owners[owner][name] = unavailable
            tracer.loops += 1
            try:
                again = turn(tracer.tensor_class(counter, weak=True))
            finally:
                tracer.loops -= 1
            again = going if again is True else tracer.constant(again) if again is False else again.value  # type: ignore[assignment]
            merge.owners |= journal.owners
            cells = dict.fromkeys([*merge.cells, *merge.differing(journal.before, {})])
            after = {cell: merge.read(cell) for cell in cells}
        journal.undo()
        is_stable = _widen(merge, before, after, loop_locals)
        if not any([not is_stable, merge.add_sharing(before), merge.add_sharing(after)]):
            break
    else:
        raise ValueError("what this loop changes must be the same variables and arrays in every turn")

    if carried is not None:
        carried.clear()
        carried |= {
            cell: merge.owners[cell[0]] for cell, slot in merge.cells.items() if isinstance(slot, Slot)
        }
    # Variables that the loop is the first to assign are carried too, for the code after it.
    merge.cells |= {
        cell: joining.join(NOTHING, after[cell], merge.start) for cell in loop_locals if cell in after
    }
    merge.add_sharing(after)
    inputs = dict(zip((key for key, _ in layout), list(body.inputs)[2:], strict=True))
    first, last, layout = merge.arriving(before), merge.arriving(after), merge.layout()
    del body.inputs[2:]
    with tracer.inside(body):
        tracer.output(again, "again")  # type: ignore[arg-type]
        for key, slot in layout:
            body.inputs.append(inputs.get(key) or ir.Value(name=_stem(key)))
            tracer.output(_fill(slot, last[key]), _stem(key))
    limit = (
        count.value
        if isinstance(count, Traced)
        else None
        if count is None
        else tracer.constant(np.int64(count))
    )
    start = running.value if isinstance(running, Traced) else tracer.constant(running)
    if layout:
        starts = [limit, start, *(_fill(slot, first[key]) for key, slot in layout)]
        results = tracer.node(
            "Loop", starts, {"body": body}, len(layout), facts=[_fact(s) for _, s in layout]
        )
        merge.assign(_named(layout, results))
    else:
        merge.assign({})
    merge.seal_merged()
    if (ran := will_run(count, running)) is not None:
        for owner, name in loop_locals.keys() & after.keys():
            variables = merge.owners[owner]
            variables[name] = IfRan(variables[name], ran, loop_locals[owner, name])


def _widen(
    merge: _Merge, before: dict[Cell, Any], after: Mapping[Cell, Any], loop_locals: dict[Cell, Unavailable]
) -> bool:
    """Let the description of each cell cover its value after one more turn. Returns whether all already did."""
    is_stable = True
    for cell, value in after.items():
        if cell in loop_locals:
            continue
        if cell not in before:
            before[cell] = merge.read(cell)
        old = merge.cells.pop(cell, before[cell])
        new = merge.join(cell, old, value)
        if _loses_rank(old, value, new):
            new = Unavailable(f"{cell[1] or 'a list'} must keep its rank in {merge.place}")
        if isinstance(new, Unavailable) and isinstance(merge.owners[cell[0]], Frame):
            loop_locals[cell] = new
            del before[cell]
            # A variable that had no value was already as the next turn will find it.
            is_stable &= isinstance(merge.owners[cell[0]].get(cell[1], _ABSENT), Unavailable)
        else:
            merge.cells[cell] = new
            is_stable &= new is old
    return is_stable


def _loses_rank(old: Any, value: Any, new: Any) -> bool:
    ranks = [
        x.elements.fact.shape if isinstance(x, Leaf) else getattr(x, "shape", None) for x in (old, value)
    ]
    return isinstance(new, Slot) and new.shape is None and None not in ranks


def will_run(count: Traced | int | None, running: Traced | bool) -> ir.Value | None:
    """Whether a loop has a first turn; None if that is certain."""
    tracer, conditions = current(), [] if running is True else [running.value]  # type: ignore[union-attr]
    if isinstance(count, Traced) and not ((sizes := count.fact.sizes) and at_least(sizes[0], 1)):
        conditions.append(tracer.op("Greater", count.value, tracer.constant(np.int64(0))))
    return (
        None if not conditions else conditions[0] if len(conditions) == 1 else tracer.op("And", *conditions)
    )
