"""The history of an array that a Loop carries: its versions, each made from the one before by a write."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

import onnx_ir as ir

from scatterfuncs.graph.nodes import is_operator, subgraphs

READS = ("Gather", "GatherElements", "GatherND", "Slice")
"""The operators that copy a part of an array."""


class Tangled(Exception):
    """The array is used in some other way than to read and write parts of its latest version."""


@dataclasses.dataclass
class Version:
    """One value in a history.

    Attributes:
        readers: The nodes that read parts of it, directly or in their subgraphs.
        successor: The write, Identity, If or Loop that makes the next version; None for a graph's last.
        inner: For an If or a Loop among those, the history in each of its subgraphs.
    """

    value: ir.Value
    readers: list[ir.Node] = dataclasses.field(default_factory=list)
    successor: ir.Node | None = None
    inner: dict[ir.Graph, list[Version]] = dataclasses.field(default_factory=dict)


def only_needs_form(node: ir.Node, slot: int) -> bool:
    """Whether the node takes no more than the shape or the type of that input."""
    return is_operator(node, "Shape", "Size") or (is_operator(node, "CastLike") and slot == 1)


def all_versions(history: list[Version]) -> Iterator[Version]:
    for version in history:
        yield version
        for inner in version.inner.values():
            yield from all_versions(inner)


def free_from_form(history: list[Version], first: ir.Value) -> None:
    """Let the nodes that need the array's shape or type take them from its `first` value."""
    for version in all_versions(history):
        for node, slot in [use for use in version.value.uses() if only_needs_form(*use)]:
            node.replace_input_with(slot, first)


def history_of(loop: ir.Node, slot: int, is_write: Callable[[ir.Node], bool]) -> list[Version] | None:
    """That of the array at an input of a Loop, through one turn. None if it is tangled or never written."""
    (body,) = subgraphs(loop)
    owners = {graph: node for node in (loop, *body.all_nodes()) for graph in subgraphs(node)}
    try:
        history = _Follower(owners, is_write).carried(loop, slot)
    except Tangled:
        return None
    return history if any(v.successor and is_write(v.successor) for v in all_versions(history)) else None


@dataclasses.dataclass
class _Follower:
    owners: dict[ir.Graph, ir.Node]
    is_write: Callable[[ir.Node], bool]

    def carried(self, loop: ir.Node, slot: int) -> list[Version]:
        (body,) = subgraphs(loop)
        history = self._follow(body, body.inputs[slot])
        if _places(body, history) != [slot - 1]:
            raise Tangled
        return history

    def _follow(self, graph: ir.Graph, value: ir.Value | None) -> list[Version]:
        history, order = [], {node: position for position, node in enumerate(graph)}
        while value is not None:
            history.append(version := Version(value))
            users = {self._around(use.node, graph) for use in value.uses() if not only_needs_form(*use)}
            value = None
            for node in sorted((node for node in users if node is not None), key=order.__getitem__):
                if value is not None:  # an old version is used after the write
                    raise Tangled
                if (value := self._step(node, version)) is None:
                    version.readers.append(node)
                else:
                    version.successor = node
        if any(version.value in graph.outputs for version in history[:-1]):
            raise Tangled
        return history

    def _around(self, node: ir.Node, graph: ir.Graph) -> ir.Node | None:
        """The node of `graph` that is or holds `node`."""
        inner: ir.Node | None = node
        while inner is not None and inner.graph is not graph:
            inner = self.owners.get(inner.graph)  # type: ignore[arg-type]
        return inner

    def _step(self, node: ir.Node, version: Version) -> ir.Value | None:
        """The next version, or None if the node only reads this one."""
        slots = [slot for slot, value in enumerate(node.inputs) if value is version.value]
        if slots == [0] and (is_operator(node, "Identity", *READS) or self.is_write(node)):
            return None if is_operator(node, *READS) else node.outputs[0]
        if not is_operator(node, "If", "Loop"):
            raise Tangled
        inner = {graph: self._follow(graph, version.value) for graph in subgraphs(node)}
        places = [_places(graph, history) for graph, history in inner.items()]
        is_read_only = all(len(history) == 1 for history in inner.values()) and not any(places)
        if is_read_only and not slots:
            version.inner |= inner
            return None
        if node.op_type == "If" and not slots and len(places[0]) == 1 and places[0] == places[1]:
            version.inner |= inner
            return node.outputs[places[0][0]]
        (graph, (captured, *_)), *_ = inner.items()
        if node.op_type == "If" or len(slots) != 1 or slots[0] < 2 or not is_read_only or captured.readers:
            raise Tangled
        version.inner[graph] = self.carried(node, slots[0])
        return node.outputs[slots[0] - 2]


def _places(graph: ir.Graph, history: list[Version]) -> list[int]:
    return [position for position, value in enumerate(graph.outputs) if value is history[-1].value]
