"""The operators that write through a view: a slice, one position, or a diagonal."""

from __future__ import annotations

from typing import Any

from onnxscript import opset18 as op

from scatterfuncs.errors import BoundsError
from scatterfuncs.export.specs import Spec
from scatterfuncs.functions.checks import check_axis, check_shape
from scatterfuncs.functions.core import around_axis, positions_where, require, same_shape, write_rows
from scatterfuncs.scripting import Tensor, template, variant
from scatterfuncs.scripting.variant import parse_integer

FAR = 2**62
"""Past the end of any dimension, with room left in int64 for arithmetic."""


def _clamped(name: str, value: Any) -> int:
    return max(-FAR, min(parse_integer(name, value), FAR))


def _bound(name: str, value: Any) -> int | None:
    return None if value is None else _clamped(name, value)


def _step(name: str, value: Any) -> int:
    if parse_integer(name, value) < 1:
        raise ValueError(f"{name} must be 1 or more; got {value}")
    return _clamped(name, value)


@template
def write_along(input: Tensor, positions: Tensor, src: Tensor, *, dim: int) -> Tensor:
    """`input` with the slices of `src` at `positions` along `dim`, which must not repeat."""
    shape = op.Shape(input)
    fits = same_shape(op.Shape(src), op.ScatterElements(shape, [dim], op.Shape(positions)))
    positions = require(positions, fits, that="src has the shape of the view")
    # Choosing slices from the two joined takes no transposition, whatever the dimension.
    length = op.Gather(shape, dim)
    choices = write_rows(op.Range(0, length, 1), positions, op.Range(0, op.Size(positions), 1) + length)
    return op.Reshape(op.Gather(op.Concat(input, src, axis=dim), choices, axis=dim), shape, allowzero=1)


@template
def write_slice(input: Tensor, src: Tensor, start: Tensor, end: Tensor, step: Tensor, *, dim: int) -> Tensor:
    """`slice_scatter` with its bounds as int64 vectors of one element."""
    everywhere = op.Range(0, op.Gather(op.Shape(input), dim), 1)
    return write_along(input, op.Slice(everywhere, start, end, [0], step), src, dim=dim)


@template
def write_position(input: Tensor, src: Tensor, index: Tensor, *, dim: int) -> Tensor:
    """`select_scatter` with its index as an int64 vector of one element."""
    length = op.Gather(op.Shape(input), [dim])
    index = require(index, (index >= -length) & (index < length), that="index is in range")
    return write_along(input, index, op.Unsqueeze(src, [dim]), dim=dim)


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

    `slice_scatter([10, 20, 30], [1, 2], step=2)` is `[1, 20, 2]`. The bounds are read as Python reads them.
    """
    return write_slice(input, src, [start or 0], [FAR if end is None else end], [step], dim=dim)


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

    `select_scatter([[1, 2], [3, 4]], [8, 9], dim=1, index=-1)` is `[[1, 8], [3, 9]]`.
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

    `diagonal_scatter([[1, 2], [3, 4]], [8, 9])` is `[[8, 2], [3, 9]]`. `src` has the other dimensions of `input`,
    in order, and then the diagonal.
    """
    shape = op.Shape(input)
    _, rows, row_stride = around_axis(shape, axis=dim1)
    _, columns, column_stride = around_axis(shape, axis=dim2)
    down, across = max(-offset, 0), max(offset, 0)
    length = op.Max(op.Min(rows - down, columns - across), 0)
    steps = op.Range(0, op.Squeeze(length, [0]), 1)
    numbering = op.Reshape(op.Range(0, op.Size(input), 1), shape, allowzero=1)
    corners = op.Reshape(op.Slice(numbering, [0, 0], [1, 1], [dim1, dim2]), [-1, 1])
    positions = op.Reshape(corners + (steps + down) * row_stride + (steps + across) * column_stride, [-1])
    others = op.Gather(shape, positions_where(op.ScatterElements(shape, [dim1, dim2], [-1, -1]) >= 0))
    fits = same_shape(op.Shape(src), op.Concat(others, length, axis=0))
    positions = require(positions, fits, that="src has the shape of the diagonal")
    return op.Reshape(
        write_rows(op.Reshape(input, [-1]), positions, op.Reshape(src, [-1])), shape, allowzero=1
    )
