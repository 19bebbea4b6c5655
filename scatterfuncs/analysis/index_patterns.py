"""Recognise what a scatter node's operands are made of."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

import onnx_ir as ir

from scatterfuncs.analysis.facts import VIEWS, Fact, read, repeated_constant
from scatterfuncs.analysis.sizes import Size
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by


class Facts(Protocol):
    """What the patterns ask of `Shapes`."""

    def __getitem__(self, value: ir.Value | None) -> Fact: ...
    def origin(self, value: ir.Value | None) -> ir.Value: ...


@dataclasses.dataclass(frozen=True)
class Rows:
    """A ScatterElements whose indices are one vector, repeated across every other axis.

    Attributes:
        index: That vector, in any shape.
        axis: Not negative.
        rank: Of the data.
        count: The number of updates along `axis`, unless the index is known to be that long, and not just one.
        loose_axes: Those along which the updates may turn out to be shorter than the data.
        data: The earliest value that equals the node's.
        updates: Likewise.
        fill: The ConstantOfShape or Expand that makes `updates` of one number, if one does.
    """

    index: ir.Value
    axis: int
    rank: int
    count: Size | None
    loose_axes: tuple[int, ...]
    data: ir.Value
    updates: ir.Value
    fill: ir.Node | None


def match_rows(node: ir.Node, facts: Facts, *, single_elements: bool = False) -> Rows | None:
    """None unless the ScatterElements writes whole rows. Rows of one element count on request."""
    return rows_of(node.inputs, node.attributes.get_int("axis", 0), facts, single_elements=single_elements)


def rows_of(inputs: Sequence[Any], axis: int, facts: Facts, *, single_elements: bool) -> Rows | None:
    """`match_rows` for the data, the indices and the updates of a scatter that has no node yet."""
    data, indices, updates = (facts[value].shape for value in inputs)
    spread = indices or updates
    if not spread or not -len(spread) <= axis < len(spread):
        return None
    rank, axis = len(spread), axis % len(spread)
    if any(shape is not None and len(shape) != rank for shape in (data, updates)):
        return None
    index = _repeated(facts.origin(inputs[1]), axis - rank, facts)
    index = index or (facts.origin(inputs[1]) if single_elements else None)
    if index is None or (shape := facts[index].shape) is None:
        return None
    shape = (1,) * (rank - len(shape)) + shape
    others = [i for i in range(rank) if i != axis]
    # The indices and the updates have one shape, so what is known of either holds for both.
    known = [{spread[i], (updates or spread)[i]} for i in range(rank)]
    if any(shape[i] != 1 for i in others) or (all(1 in known[i] for i in others) and not single_elements):
        return None
    loose = tuple(i for i in others if data is None or data[i] not in known[i])
    if data and any(isinstance(data[i], int) and any(isinstance(s, int) for s in known[i]) for i in loose):
        return None
    count = None if shape[axis] in known[axis] else spread[axis]
    index = _without_views(index, facts)
    source = facts.origin(inputs[2])
    return Rows(index, axis, rank, count, loose, facts.origin(inputs[0]), source, _fill(source, facts))


def _repeated(indices: ir.Value, axis: int, facts: Facts) -> ir.Value | None:
    """What Expand or Tile nodes make `indices` of. `axis` counts from the end."""
    found = None
    while (node := indices.producer()) is not None:
        repeats = facts[node.inputs[1]].sizes if is_operator(node, "Tile") else None
        spreads = is_operator(node, "Expand") or (repeats is not None and repeats[axis:][:1] == (1,))
        if not spreads and not widens(node, facts):
            break
        indices = facts.origin(node.inputs[0])
        found = indices if spreads or found else None
    return found


def widens(node: ir.Node, facts: Facts) -> bool:
    types = [facts[value].dtype for value in (*node.inputs, *node.outputs)]
    return is_operator(node, "Cast") and types == [ir.DataType.INT32, ir.DataType.INT64]


def _without_views(value: ir.Value, facts: Facts) -> ir.Value:
    """The earliest value with the same elements; if there is one, the earliest that is an int64 vector."""
    chain = [value]
    while (node := chain[0].producer()) is not None and (is_operator(node, *VIEWS) or widens(node, facts)):
        chain.insert(0, facts.origin(node.inputs[0]))
    return next((v for v in chain if (facts[v].rank, facts[v].dtype) == (1, ir.DataType.INT64)), chain[0])


def _fill(updates: ir.Value, facts: Facts) -> ir.Node | None:
    if node := made_by(updates, "Expand"):
        shape = facts[node.inputs[0]].shape
        return node if shape is not None and set(shape) <= {1} else None
    return made_by(updates, "ConstantOfShape")


def is_added_to_data(node: ir.Node, facts: Facts) -> bool:
    """Whether a scatter writes into zeros, and its result is only added to a tensor of that shape."""
    (result,), data = node.outputs, facts.origin(node.inputs[0])
    readers = [reader for reader in result.consumers() if not is_operator(reader, "Shape")]
    if len(readers) != 1 or not is_operator(readers[0], "Add") or result.is_graph_output():
        return False
    shapes = {facts[value].shape for value in readers[0].inputs} - {None}
    return len(shapes) <= 1 and _is_zero(data, facts)


def _is_zero(value: ir.Value, facts: Facts) -> bool:
    if node := made_by(value, "Expand", "Cast", "CastLike"):
        return _is_zero(facts.origin(node.inputs[0]), facts)
    return (array := read(repeated_constant(value))) is not None and not array.any()
