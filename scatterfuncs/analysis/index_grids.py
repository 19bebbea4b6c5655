"""What a scatter's indices provably are: free of repeats, or a block that slices address."""

from __future__ import annotations

import dataclasses

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import VIEWS, Array
from scatterfuncs.analysis.index_patterns import widens
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size, Sizes, at_least, unknown
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by
from scatterfuncs.limits import FAR


@dataclasses.dataclass(frozen=True)
class Span:
    """`start:end:step` along one axis of the data. A bound that is a value has one element."""

    axis: int
    start: int | ir.Value
    end: int | ir.Value
    step: int


@dataclasses.dataclass(frozen=True)
class Block:
    """The part of the data that a scatter writes.

    Attributes:
        spans: One for each axis that is not written whole.
        is_aligned: Whether the updates have the block's shape, and not just its elements in order.
    """

    spans: tuple[Span, ...]
    is_aligned: bool


@dataclasses.dataclass(frozen=True)
class _Line:
    """A tensor that repeats `vector`, which lies along `axis`, counted from the end; None for one element."""

    vector: ir.Value | Array
    axis: int | None


def has_unique_indices(node: ir.Node, facts: Shapes) -> bool:
    """Whether a scatter provably names no position twice."""
    indices, shape = facts.origin(node.inputs[1]), facts[node.inputs[1]].shape
    if (positions := constant_positions(node, facts)) is not None:
        return len(np.unique(positions, axis=0)) == len(positions)
    if node.op_type == "ScatterND" and _lists_positions(indices, facts):
        return True
    if not shape:
        return False
    if node.op_type == "ScatterND":
        needed = set(_long_axes(shape[:-1]))
        shape, lines = shape[:-1], _columns(indices, facts)
    else:
        axis = node.attributes.get_int("axis", 0) % len(shape)
        if (source := made_by(indices, "TopK")) and indices is source.outputs[1]:
            return shape[axis] == 1 or source.attributes.get_int("axis", -1) % len(shape) == axis
        needed, lines = {axis - len(shape)} & set(_long_axes(shape)), {axis: _line(indices, facts)}
    return needed <= {
        line.axis
        for axis, line in lines.items()
        if line
        and line.axis
        and _fills(line, shape, facts)
        and _is_distinct(line.vector, _size(node, axis, facts), facts)
    }


def constant_positions(node: ir.Node, facts: Shapes) -> Array | None:
    """For constant indices, each update's coordinates in the data. Equal positions have equal coordinates."""
    if (array := facts[node.inputs[1]].array) is None or array.ndim == 0 or array.size == 0:
        return None
    if node.op_type == "ScatterND":
        columns = list(array.reshape(-1, array.shape[-1]).T)
    else:
        columns = list(np.indices(array.shape).reshape(array.ndim, -1))
        columns[node.attributes.get_int("axis", 0) % array.ndim] = array.ravel()
    wrapped = [_wrapped(column, _size(node, axis, facts)) for axis, column in enumerate(columns)]
    known = [column for column in wrapped if column is not None]
    return np.stack(known, axis=1) if len(known) == len(columns) else None


def match_block(node: ir.Node, facts: Shapes) -> Block | None:
    """None unless the scatter is an assignment to slices with positive steps."""
    data, shape = facts[node.inputs[0]].shape, facts[node.inputs[1]].shape
    if not data or not shape:
        return None
    indices = facts.origin(node.inputs[1])
    if node.op_type == "ScatterND":
        lines = _columns(indices, facts)
        if len(lines) != shape[-1]:
            return None
        shape = shape[:-1]
        needed = _long_axes(shape)
    else:
        axis = node.attributes.get_int("axis", 0) % len(shape)
        if (*data[:axis], *data[axis + 1 :]) != (*shape[:axis], *shape[axis + 1 :]):
            return None
        lines, needed = {axis: _line(indices, facts)}, [axis - len(shape)] * (shape[axis] != 1)
    spans, axes = [], []
    for axis, line in lines.items():
        if not line or not _fills(line, shape, facts) or not (span := _span(line, axis, data[axis], facts)):
            return None
        axes.append(line.axis)
        end = (facts[span.end].sizes or [None])[0] if isinstance(span.end, ir.Value) else span.end
        if (span.start, end, span.step) != (0, data[axis], 1):
            spans.append(span)
    if [axis for axis in axes if axis is not None] != needed:
        return None
    in_place = len(axes) == len(shape) and all(a in (None, i - len(shape)) for i, a in enumerate(axes))
    return Block(tuple(spans), in_place or node.op_type != "ScatterND")


def _size(node: ir.Node, axis: int, facts: Shapes) -> Size:
    shape = facts[node.inputs[0]].shape or ()
    return shape[axis] if axis < len(shape) else unknown()


def _long_axes(shape: Sizes) -> list[int]:
    return [axis for axis in range(-len(shape), 0) if shape[axis] != 1]


def _wrapped(array: Array, size: Size) -> Array | None:
    array = array.astype(np.int64)
    if isinstance(size, int):
        return np.where(array < 0, array + size, array)
    return None if (array < 0).any() and (array >= 0).any() else array  # -1 may be any of the others


def _lists_positions(indices: ir.Value, facts: Shapes) -> bool:
    """Whether `indices` are the transpose of a NonZero, as for a mask."""
    node = made_by(indices, "Transpose")
    if node is None or tuple(node.attributes.get_ints("perm", (1, 0))) != (1, 0):
        return False
    return made_by(facts.origin(node.inputs[0]), "NonZero") is not None


def _columns(indices: ir.Value, facts: Shapes) -> dict[int, _Line | None]:
    """Each coordinate of a ScatterND's indices, without their last axis."""
    node, shape = made_by(indices, "Concat"), facts[indices].shape or ()
    joins = node and node.attributes.get_int("axis") in (-1, len(shape) - 1)
    lines: list[_Line | None] = []
    for part in node.inputs if node and joins else [indices]:
        if (array := facts[part].array) is not None:
            lines += map(_constant_line, np.moveaxis(array, -1, 0))
        elif (facts[part].shape or (0,))[-1] == 1:
            line = _line(facts.origin(part), facts)
            lines.append(line and _Line(line.vector, line.axis and line.axis + 1))
        else:
            break
    return dict(enumerate(lines))


def _constant_line(array: Array) -> _Line | None:
    if array.size and (array == array.flat[0]).all():
        return _Line(array.ravel()[:1], None)
    for axis in range(-array.ndim, 0) if array.size else ():
        rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
        if (rows == rows[0]).all():
            return _Line(rows[0], axis)
    return None


def _line(value: ir.Value, facts: Shapes) -> _Line | None:
    fact, node = facts[value], value.producer()
    if fact.array is not None:
        return _constant_line(fact.array)
    if fact.shape is None:
        return None
    axes = _long_axes(fact.shape)
    if node is not None and (is_operator(node, "Expand", *VIEWS) or widens(node, facts)):
        before = facts[node.inputs[0]].shape or ()
        line, old = _line(facts.origin(node.inputs[0]), facts), _long_axes(before)
        if line and (line.axis is None or node.op_type == "Expand"):
            return line
        if line and line.axis in old and [before[i] for i in old] == [fact.shape[i] for i in axes]:
            return _Line(line.vector, axes[old.index(line.axis)])
    return _Line(value, axes[0] if axes else None) if len(axes) <= 1 else None


def _fills(line: _Line, shape: Sizes, facts: Shapes) -> bool:
    """A vector of unknown length may have one element, which Expand repeats."""
    count = facts[line.vector].size if isinstance(line.vector, ir.Value) else line.vector.size
    return line.axis is None or count == shape[line.axis]


def _is_distinct(vector: ir.Value | Array, size: Size, facts: Shapes) -> bool:
    """Whether no two elements name the same one of `size` positions."""
    if not isinstance(vector, ir.Value):
        wrapped = _wrapped(vector, size)
        return wrapped is not None and len(np.unique(wrapped)) == len(wrapped)
    while node := made_by(vector, "Slice", *VIEWS):
        vector = facts.origin(node.inputs[0])
    fact, node = facts[vector], vector.producer()
    if node is None or fact.shape is None or fact.size is None:
        return False
    if fact.array is not None:
        return _is_distinct(fact.array.ravel(), size, facts)
    if is_operator(node, "NonZero", "TopK") and vector is node.outputs[-1]:
        shape = facts[node.inputs[0]].shape
        return shape is not None and len(shape) == 1
    if (found := _progression(vector, facts)) is None:
        return False
    # Two numbers name one position only if one is negative and they are `size` apart.
    start, step = found
    return (at_least(start, 0) and step > 0) or at_least(size, (fact.size - 1) * abs(step) + 1)


def _progression(vector: ir.Value, facts: Shapes) -> tuple[Size, int] | None:
    """The start and the step of a Range, or of its sum with a number."""
    if (array := facts[vector].array) is not None:
        steps = np.unique(np.diff(array.ravel())).tolist()
        return (int(array.flat[0]), steps[0]) if len(steps) == 1 and steps[0] else None
    if node := made_by(vector, "Range"):
        start, step = facts[node.inputs[0]].sizes, facts[node.inputs[2]].numbers
        return (start[0] if start else unknown(signed=True), step[0]) if step and step[0] else None
    if node := made_by(vector, "Add"):
        for counter, offset in (node.inputs, node.inputs[::-1]):
            if facts[offset].size == 1 and (found := _progression(facts.origin(counter), facts)):
                return found[0] + (facts[offset].sizes or [unknown(signed=True)])[0], found[1]
    return None


def _span(line: _Line, axis: int, size: Size, facts: Shapes) -> Span | None:
    vector = line.vector
    if not isinstance(vector, ir.Value):
        if (wrapped := _wrapped(vector, size)) is None:
            return None
        step, *others = np.unique(np.diff(wrapped)).tolist() or [1]
        stop = int(wrapped[-1]) + 1 or FAR  # a slice up to -1 has no negative end
        return None if others or step <= 0 else Span(axis, int(wrapped[0]), stop, step)
    if node := made_by(vector, "Range"):
        (start, end, _), found = node.inputs, _progression(vector, facts)
        assert start is not None
        assert end is not None
        limit = (facts[end].sizes or [-1])[0]
        if found and at_least(found[0], 0) and found[1] > 0 and at_least(limit, 0):
            return Span(axis, _bound(start, facts), _bound(end, facts), found[1])
    if (node := made_by(vector, "Slice")) and len(node.inputs) >= 3:
        whole, start, end, _, step = [*node.inputs, None, None][:5]
        steps = facts[step].numbers if step else [1]
        counts = facts[whole].shape == (size,) and _progression(facts.origin(whole), facts) == (0, 1)
        if counts and steps and steps[0] > 0 and start and end:
            return Span(axis, _bound(start, facts), _bound(end, facts), steps[0])
    return None


def _bound(value: ir.Value, facts: Shapes) -> int | ir.Value:
    return numbers[0] if (numbers := facts[value].numbers) else value
