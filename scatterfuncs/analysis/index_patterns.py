"""Recognise what a scatter node's operands are made of."""

from __future__ import annotations

import dataclasses

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import constant_tensor, read
from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size, at_least

_VIEWS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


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
        gather: The Gather of whole rows that makes `updates`, if one does.
        fill: The ConstantOfShape or Expand that makes `updates` of one number, if one does.
    """

    index: ir.Value
    axis: int
    rank: int
    count: Size | None
    loose_axes: tuple[int, ...]
    data: ir.Value
    updates: ir.Value
    gather: ir.Node | None
    fill: ir.Node | None


def match_rows(node: ir.Node, facts: Shapes, *, single_elements: bool = False) -> Rows | None:
    """None unless the node scatters whole rows, by an index that may repeat. Rows of one element count on request."""
    data, indices, updates = (facts[value].shape for value in node.inputs)
    spread = indices or updates
    axis = node.attributes.get_int("axis", 0)
    if not spread or not -len(spread) <= axis < len(spread):
        return None
    rank, axis = len(spread), axis % len(spread)
    if any(shape is not None and len(shape) != rank for shape in (data, updates)):
        return None
    index = _repeated(facts.origin(node.inputs[1]), axis - rank, facts)
    index = index or (facts.origin(node.inputs[1]) if single_elements else None)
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
    if count is None and _constant_is_unique(index, 1, data and data[axis : axis + 1]):
        return None
    source = facts.origin(node.inputs[2])
    gather, fill = _gather(source, axis, rank, facts), _fill(source, facts)
    return Rows(index, axis, rank, count, loose, facts.origin(node.inputs[0]), source, gather, fill)


def _repeated(indices: ir.Value, axis: int, facts: Shapes) -> ir.Value | None:
    """What Expand or Tile nodes make `indices` of. `axis` counts from the end."""
    found = None
    while (node := indices.producer()) is not None:
        repeats = facts[node.inputs[1]].sizes if is_operator(node, "Tile") else None
        spreads = is_operator(node, "Expand") or (repeats is not None and repeats[axis:][:1] == (1,))
        if not spreads and not _widens(node, facts):
            break
        indices = facts.origin(node.inputs[0])
        found = indices if spreads or found else None
    return found


def _widens(node: ir.Node, facts: Shapes) -> bool:
    if not is_operator(node, "Cast"):
        return False
    return (facts[node.inputs[0]].dtype, facts[node.outputs[0]].dtype) == (
        ir.DataType.INT32,
        ir.DataType.INT64,
    )


def _without_views(value: ir.Value, facts: Shapes) -> ir.Value:
    while (node := value.producer()) is not None and (is_operator(node, *_VIEWS) or _widens(node, facts)):
        value = facts.origin(node.inputs[0])
    return value


def match_gather(updates: ir.Value | None, facts: Shapes) -> ir.Node | None:
    """The Gather of whole rows, along the first axis, that makes a ScatterND's updates."""
    return _gather(facts.origin(updates), 0, len(facts[updates].shape or ()), facts)


def _gather(updates: ir.Value, axis: int, rank: int, facts: Shapes) -> ir.Node | None:
    node = updates.producer()
    if node is None or not is_operator(node, "Gather") or len(facts[node.inputs[1]].shape or ()) != 1:
        return None
    return node if node.attributes.get_int("axis", 0) in (axis, axis - rank) else None


def _fill(updates: ir.Value, facts: Shapes) -> ir.Node | None:
    node = updates.producer()
    if node is not None and is_operator(node, "Expand"):
        shape = facts[node.inputs[0]].shape
        return node if shape is not None and set(shape) <= {1} else None
    return node if is_operator(node, "ConstantOfShape") else None


def has_unique_indices(node: ir.Node, facts: Shapes) -> bool:
    """Whether a ScatterND provably names no position twice."""
    indices, shape = facts.origin(node.inputs[1]), facts[node.inputs[1]].shape
    if not shape or not isinstance(depth := shape[-1], int):
        return _lists_positions(indices, facts)
    if set(shape[:-1]) <= {1} or _lists_positions(indices, facts):
        return True
    source = _without_views(indices, facts)
    if depth == 1 and (counter := source.producer()) is not None and is_operator(counter, "Range"):
        start, _, step = (facts[value].sizes for value in counter.inputs)
        return all(s is not None and at_least(s[0], 0) for s in (start, step))
    return depth > 0 and _constant_is_unique(source, depth, facts[node.inputs[0]].shape)


def _lists_positions(indices: ir.Value, facts: Shapes) -> bool:
    """Whether `indices` are the transpose of a NonZero, as for a mask."""
    node = indices.producer()
    if node is None or not is_operator(node, "Transpose"):
        return False
    swaps = tuple(node.attributes.get_ints("perm", (1, 0))) == (1, 0)
    return swaps and is_operator(facts.origin(node.inputs[0]).producer(), "NonZero")


def _constant_is_unique(index: ir.Value, depth: int, sizes: tuple[Size, ...] | None) -> bool:
    if (array := read(constant_tensor(index))) is None:
        return False
    tuples = array.astype(np.int64).reshape(-1, depth)
    for i, column in enumerate(tuples.T):
        if sizes is not None and i < len(sizes) and isinstance(size := sizes[i], int):
            column[column < 0] += size
        elif (column < 0).any() and (column >= 0).any():
            return False  # -1 may be any of the others
    return len(np.unique(tuples, axis=0)) == len(tuples)
