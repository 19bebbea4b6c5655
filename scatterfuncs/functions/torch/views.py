"""The operators that write through a view: a slice, one position, or a diagonal."""

from __future__ import annotations

from typing import Any

from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import BoundsError
from scatterfuncs.functions.checks import check_axis, check_shape
from scatterfuncs.functions.guards import require, same_shape
from scatterfuncs.functions.shapes import around_axis, count_to, numbering, shape_with, size_along
from scatterfuncs.functions.steps import gather_at
from scatterfuncs.limits import FAR
from scatterfuncs.scripting import Tensor, template, variant
from scatterfuncs.scripting.variant import parse_integer


def _clamped(name: str, value: Any) -> int:
    return max(-FAR, min(parse_integer(name, value), FAR))


def _bound(name: str, value: Any) -> int | None:
    return None if value is None else _clamped(name, value)


def _step(name: str, value: Any) -> int:
    if parse_integer(name, value) < 1:
        raise ValueError(f"{name} must be 1 or more; got {value}")
    return _clamped(name, value)


@template
def write_slice(
    input: Tensor, src: Tensor, start: Tensor, end: Tensor, step: Tensor = None, *, dim: int
) -> Tensor:
    """`slice_scatter` with its bounds as int64 vectors of one element. It needs no scatter operator."""
    length = size_along(input, axis=dim)
    positions = count_to(length)
    count = op.Shape(op.Slice(positions, start, end, [0], [1] if step is None else step))
    fits = same_shape(op.Shape(src), shape_with(input, count, axis=dim))
    first = require(op.Shape(op.Slice(positions, [0], start)), fits, that="src has the shape of the view")
    if step is None:
        head, tail = op.Slice(input, [0], first, [dim]), op.Slice(input, first + count, length, [dim])
        result = op.Concat(head, src, tail, axis=dim)
    else:
        turns = (positions - first) / step
        chosen = (first + turns * step == positions) & (turns >= 0) & (turns < count)
        picks = op.Where(chosen, turns + length, positions)
        result = op.Gather(op.Concat(input, src, axis=dim), picks, axis=dim)
    return op.Reshape(result, op.Shape(input), allowzero=1)


@template
def write_position(input: Tensor, src: Tensor, index: Tensor, *, dim: int) -> Tensor:
    """`select_scatter` with its index as an int64 vector of one element."""
    positions = count_to(size_along(input, axis=dim))
    start = gather_at(positions, index, axis=0, broadcast=False)  # which checks and wraps it
    return write_slice(input, op.Unsqueeze(src, [dim]), start, start + 1, dim=dim)


def _check_slice(input: Spec, src: Spec, dim: int, start: int | None, end: int | None, step: int) -> None:
    check_axis("dim", dim, "input", input)
    if input.shape is not None:
        expected, length = list(input.shape), input.shape[dim]
        expected[dim] = None if length is None else len(range(length)[start:end:step])
        check_shape("src", src, expected, "the shape of the slice")


@variant(
    options={"start": _bound, "end": _bound, "step": _step}, same_type=("input", "src"), check=_check_slice
)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    *,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """`torch.slice_scatter`: for dim 0, `out[start:end:step] = src`, which has the shape of that slice.

    Args:
        input: At least one dimension.
        src: Of the shape of the slice.
        dim: The dimension to slice.
        start, end: The bounds, which are read as Python reads them.
        step: A positive step.

    Example:
        >>> sf.slice_scatter([10, 20, 30], [1, 2], step=2).tolist()
        [1, 20, 2]
    """
    return write_slice(
        input, src, [start or 0], [FAR if end is None else end], None if step == 1 else [step], dim=dim
    )


def _check_select(input: Spec, src: Spec, dim: int, index: int) -> None:
    check_axis("dim", dim, "input", input)
    if input.shape is not None:
        expected = list(input.shape)
        if (length := expected.pop(dim)) is not None and not -length <= index < length:
            raise BoundsError(f"index must be in [{-length}, {length}); got {index}")
        check_shape("src", src, expected, f"the shape of input without dim {dim}")


@variant(options={"index": _clamped}, same_type=("input", "src"), check=_check_select)
def select_scatter(input: Tensor, src: Tensor, *, dim: int, index: int) -> Tensor:
    """`torch.select_scatter`: for dim 0, `out[index] = src`. A negative index counts from the end.

    Args:
        input: At least one dimension.
        src: Of the shape of `input` without `dim`.
        dim: The dimension that `index` addresses.
        index: The position to write. One out of range is an error.

    Example:
        >>> sf.select_scatter([[1, 2], [3, 4]], [8, 9], dim=1, index=-1).tolist()
        [[1, 8], [3, 9]]
    """
    return write_position(input, src, [index], dim=dim)


def _check_diagonal(input: Spec, src: Spec, offset: int, dim1: int, dim2: int) -> None:
    check_axis("dim1", dim1, "input", input)
    check_axis("dim2", dim2, "input", input)
    if dim1 == dim2 or abs(dim1 - dim2) == input.rank:
        raise ValueError(f"dim1 and dim2 must be different dimensions; got {dim1} and {dim2}")
    if (shape := input.shape) is None:
        return
    rows, columns, length = shape[dim1], shape[dim2], None
    if rows is not None and columns is not None:
        length = max(0, min(rows - max(-offset, 0), columns - max(offset, 0)))
    others = [size for i, size in enumerate(shape) if i not in (dim1 % len(shape), dim2 % len(shape))]
    check_shape("src", src, [*others, length], "the shape of the diagonal")


@variant(options={"offset": _clamped}, same_type=("input", "src"), check=_check_diagonal)
def diagonal_scatter(input: Tensor, src: Tensor, *, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """`torch.diagonal_scatter`: for a matrix, `out[i, i + offset] = src[i]`.

    Args:
        input: At least two dimensions.
        src: It has the other dimensions of `input`, in order, and then the diagonal.
        offset: How far the diagonal lies above the main one; below it if negative.
        dim1, dim2: The dimensions of the rows and of the columns.

    Example:
        >>> sf.diagonal_scatter([[1, 2], [3, 4]], [8, 9]).tolist()
        [[8, 2], [3, 9]]
    """
    shape = op.Shape(input)
    _, rows, row_stride = around_axis(shape, axis=dim1)
    _, columns, column_stride = around_axis(shape, axis=dim2)
    down, across = max(-offset, 0), max(offset, 0)
    length = op.Max(op.Min(rows - down, columns - across), 0)
    steps = count_to(length)
    corners = op.Reshape(op.Slice(numbering(shape), [0, 0], [1, 1], [dim1, dim2]), [-1, 1])
    positions = op.Reshape(corners + (steps + down) * row_stride + (steps + across) * column_stride, [-1])
    others = op.Shape(op.Squeeze(op.Expand(0, op.ScatterElements(shape, [dim1, dim2], [1, 1])), [dim1, dim2]))
    fits = same_shape(op.Shape(src), op.Concat(others, length, axis=0))
    positions = require(positions, fits, that="src has the shape of the diagonal")
    result = op.ScatterElements(op.Reshape(input, [-1]), positions, op.Reshape(src, [-1]))
    return op.Reshape(result, shape, allowzero=1)
