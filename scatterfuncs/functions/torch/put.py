"""`index_put`: assignment by integer tensors, masks and whole dimensions in any mix.

Beside other tensors, a mask is an integer index into the dimensions that it covers, taken as one. The entries
of `indices` together name a row, along the axis at which they start.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript import BOOL, INT64, opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import Shape, check_bounds, check_shape, differ, shape_text
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index, require, require_fit
from scatterfuncs.functions.onnx import row_numbers
from scatterfuncs.functions.operators import is_bool
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.shapes import count_to, element_count
from scatterfuncs.functions.steps import choose, running_total
from scatterfuncs.functions.torch.shapes import broadcast_shapes
from scatterfuncs.scripting import Tensor, template, template_of_sequences
from scatterfuncs.scripting.variant import Rules, Variant


def _entries(boxed: Sequence[Any]) -> list[Any]:
    """The entries of `indices` up to its last tensor. It comes in a list, as a script hands Python no bare tensor."""
    entries = list(boxed[0]) if isinstance(boxed[0], tuple) else [boxed[0]]
    while entries and entries[-1] is None:
        entries.pop()
    if not entries:
        raise ValueError("indices must hold at least one tensor; got none")
    return entries


def _adjacent(entries: Sequence[Any]) -> bool:
    """Whether the tensors stand side by side. Their dimensions then stay in place; otherwise they go first."""
    present = [entry is not None for entry in entries]
    return all(present[present.index(True) :])


def _selection(name: str, index: Spec, covered: Shape) -> Shape | None:
    """The shape of the positions that `index` names in the dimensions that it covers."""
    if index.dtype != ir.DataType.BOOL:
        return index.shape
    check_shape(name, index, covered, "the shape of the dimensions that it masks")
    return [None if index.value is None else int(np.count_nonzero(index.value))]


def _check_put(input: Spec, indices: Any, values: Spec) -> None:
    entries = _entries([indices])
    tensors = [index for index in entries if index is not None]
    for index in tensors:
        if index.dtype not in (None, ir.DataType.BOOL) and not index.dtype.is_integer():
            raise TypeError(f"indices must have an integer type or bool; got {index.type_name}")
    if input.shape is None or any(index.dtype is None or index.shape is None for index in tensors):
        return
    spans = [index.rank if index and index.dtype == ir.DataType.BOOL else 1 for index in entries]
    if sum(spans) > len(input.shape):
        raise ValueError(f"indices must cover at most the {input.rank} dimensions of input; got {sum(spans)}")
    rest, whole, selections, bounds = input.shape, [], [], []
    for position, (index, span) in enumerate(zip(entries, spans, strict=True)):
        covered, rest = rest[:span], rest[span:]
        if index is None:
            whole += covered
        else:
            selections.append(_selection(f"indices[{position}]", index, covered))
            bounds += [(f"indices[{position}]", index, covered[0])] if index.dtype != ir.DataType.BOOL else []
    selected = broadcast_shapes("indices", *selections)
    for name, index, size in bounds if 0 not in selected and None not in selected else []:
        check_bounds(name, index, size)
    target = [*whole, *selected, *rest] if _adjacent(entries) else [*selected, *whole, *rest]
    if values.shape is not None:
        padded = [1] * (len(values.shape) - len(target)) + target
        if differ([None if n == 1 else n for n in values.shape], padded[len(padded) - len(values.shape) :]):
            raise ValueError(
                f"values must broadcast to the shape that indices select, {shape_text(target)}; "
                f"got {shape_text(values.shape)}"
            )


@template
def read_index(index: Tensor, sizes: Tensor) -> Tensor:
    """For an index or a mask on the first of `sizes`: its flat positions, their limit, and the sizes left over."""
    shape, index64 = op.Shape(index), as_index(index)
    if is_bool(index):
        span, limit = op.Shape(shape), element_count(shape)
        positions = op.Squeeze(op.NonZero(op.Reshape(op.Cast(index, to=BOOL.dtype), [-1])), [0])
        positions = require_fit(positions, index, op.Slice(sizes, [0], span))
        shape = op.Shape(positions)
    else:
        span, limit, positions = [1], op.Gather(sizes, [0]), op.Reshape(index64, [-1])
    return op.Reshape(positions, shape, allowzero=1), limit, op.Slice(sizes, span, op.Shape(sizes))


@template_of_sequences("parts")
def stack_indices(parts: Tensor) -> Tensor:
    """The int64 tensors `parts`, broadcast together and stacked along a new last dimension."""
    total = parts[0]
    for part in parts[1:]:
        total = total + part
    return op.Concat(*[op.Unsqueeze(op.Expand(part, op.Shape(total)), [-1]) for part in parts], axis=-1)


@template_of_sequences("indices")
def put_indexed(
    input: Tensor, indices: Tensor, values: Tensor, *, accumulate: bool, unique_indices: bool
) -> Tensor:
    """`index_put` as a scatter of rows."""
    entries = _entries([indices])
    present = [index is not None for index in entries]
    axis = present.index(True) if _adjacent(entries) else 0
    # A whole dimension among the tensors is an index too, which runs along a new dimension after theirs.
    whole = present[axis:].count(False)
    before, rest = op.Shape(input, end=axis), op.Shape(input, start=axis)
    parts, sizes = [], []
    for position, index in enumerate(entries[axis:]):
        if index is None:
            size, rest = op.Gather(rest, [0]), op.Slice(rest, [1], op.Shape(rest))
            part = op.Reshape(count_to(size), [-1, *[1] * present[position + 1 :].count(False)])
        else:
            part, size, rest = read_index(index, rest)
            part = op.Unsqueeze(part, list(range(-whole, 0))) if whole else part
        parts, sizes = [*parts, part], [*sizes, size]
    tuples, covered = stack_indices(parts), op.Concat(*sizes, axis=0)
    rows = row_numbers(tuples, covered)
    updates = op.Expand(values, op.Concat(before, op.Shape(tuples, end=-1), rest, axis=0))
    result = scatter_rows(
        op.Reshape(input, op.Concat(before, element_count(covered), rest, axis=0), allowzero=1),
        rows,
        op.Reshape(updates, op.Concat(before, op.Shape(rows), rest, axis=0), allowzero=1),
        axis=axis,
        reduction="add" if accumulate else "none",
        unique_indices=unique_indices,
    )
    return op.Reshape(result, op.Shape(input), allowzero=1)


@template
def put_masked(input: Tensor, mask: Tensor, values: Tensor, *, axis: int, accumulate: bool) -> Tensor:
    """`index_put` by one mask, which starts at `axis`. It is a Where, so no size depends on the mask's values."""
    before, shape = op.Shape(input, end=axis), op.Shape(input, start=axis)
    span = op.Shape(op.Shape(mask))
    covered, rest = op.Slice(shape, [0], span), op.Slice(shape, span, op.Shape(shape))
    chosen = op.Reshape(op.Cast(mask, to=BOOL.dtype), [-1])
    given = op.Expand(values, op.Concat(before, [1], rest, axis=0))
    count = op.Gather(op.Shape(given), -1 - op.Shape(rest))
    given = op.Reshape(given, op.Concat(before, count, rest, axis=0), allowzero=1)
    # One row of values serves every position. Then nothing is counted, and the only pick is 0.
    several = op.Cast(count != 1, to=INT64.dtype)
    counted = op.Cast(op.Slice(chosen, [0], op.Shape(chosen) * several), to=INT64.dtype)
    taken = running_total(op.Concat([0], counted, axis=0), counted)
    picks = op.Slice(taken, [0], op.Shape(counted) + (1 - several))
    picks = require(
        picks, op.Gather(taken, [-1]) == count * several, that="values broadcast to what the mask selects"
    )
    picks = require_fit(picks, mask, covered)
    spare = op.Expand(op.CastLike(0, given), op.Concat(before, several, rest, axis=0))
    updates = op.Gather(op.Concat(given, spare, axis=axis), picks, axis=axis)
    rows = op.Reshape(input, op.Concat(before, element_count(covered), rest, axis=0), allowzero=1)
    if accumulate:
        updates = op.CastLike(widened(rows) + widened(updates), rows)
    column = op.Reshape(
        chosen, op.Concat(op.Shape(chosen), op.Expand(1, op.Shape(rest)), axis=0), allowzero=1
    )
    return op.Reshape(choose(column, updates, rows, values), op.Shape(input), allowzero=1)


class _IndexPut(Variant):
    """As in torch, a list is a sequence of indices, even if it holds nothing but numbers."""

    def _bind(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        if len(args) > 1 and isinstance(args[1], list):
            args = [args[0], tuple(args[1]), *args[2:]]
        if isinstance(kwargs.get("indices"), list):
            kwargs = {**kwargs, "indices": tuple(kwargs["indices"])}
        return super()._bind(args, kwargs)


def _declare(definition: Any) -> Variant:
    return _IndexPut(
        definition, Rules(same_type=("input", "values"), sequences=("indices",), check=_check_put)
    )


@_declare
def index_put(
    input: Tensor, indices: Tensor, values: Tensor, *, accumulate: bool = False, unique_indices: bool = False
) -> Tensor:
    """`torch.index_put`: `out[indices] = values`, where the last update wins, or with `accumulate`, `+=`.

    As in torch, `indices` has one entry for each dimension: `[0, 1]` means `x[0, 1]`, and `([0, 1],)` means two
    rows. Unlike in torch, a uint8 tensor holds positions and is no mask.

    Args:
        input: Any shape.
        indices: A tuple or list, for the leading dimensions. An integer tensor addresses one, and may count from
            its end; a bool mask covers as many as it has; None takes one whole. The tensors broadcast together.
        values: Broadcasts to the shape of `input[indices]`.
        accumulate: Whether to add instead of overwriting.
        unique_indices: A promise that no position is named twice.

    Example:
        >>> sf.index_put([[1, 2], [3, 4]], (None, [1, 1]), 10, accumulate=True).tolist()
        [[1, 22], [3, 24]]
    """
    entries = _entries([indices])
    if [index is not None for index in entries].count(True) > 1:
        return put_indexed(input, indices, values, accumulate=accumulate, unique_indices=unique_indices)
    if is_bool(entries[-1]):
        result = put_masked(input, entries[-1], values, axis=len(entries) - 1, accumulate=accumulate)
    else:
        result = put_indexed(input, indices, values, accumulate=accumulate, unique_indices=unique_indices)
    return result
