"""Between the arguments of XLA's scatter and windows in a grid, as `Axes` describes it."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.guards import as_index, same_shape
from scatterfuncs.functions.shapes import around_axis, count_to, element_count, strides_of
from scatterfuncs.functions.xla.axes import UNIT, Axes, vector
from scatterfuncs.functions.xla.dims import LAST, ScatterDims
from scatterfuncs.scripting import Tensor, template


@template
def measure_scatter(operand: Tensor, indices: Tensor, updates: Tensor, *, dims: ScatterDims) -> Tensor:
    """From the three shapes: the grid, a window in it, the sizes that count windows, and whether all fit."""
    axes, axis = Axes(dims), dims.index_vector_dim
    sizes = op.Gather(op.Concat(operand, [1], axis=0), [UNIT, *axes.order])
    window = op.Gather(op.Concat(updates, [1], axis=0), axes.window_sources)
    if axis == LAST:
        counts, depth = indices[:-1], op.Gather(indices, [-1])
    else:
        counts = op.Concat(indices[:axis], indices[axis + 1 :], axis=0)
        depth = op.Gather(op.Concat(indices, [1], axis=0), [axis])
    outside = op.Concat(op.Gather(updates, vector(axes.counting)), updates[axes.named :], axis=0)
    fits = op.Concat(
        op.Shape(operand) == dims.operand_rank,
        op.Shape(updates) >= axes.named,
        depth == len(axes.indexed),
        same_shape(outside, counts),
        (window <= sizes) | [source == UNIT for source in axes.window_sources],
        *[op.Gather(counts, [place]) == op.Gather(sizes, [d]) for place, d in axes.batching],
        axis=0,
    )
    return sizes, window, counts, fits


@template
def window_corners(
    indices: Tensor, sizes: Tensor, window: Tensor, counts: Tensor, *, dims: ScatterDims, mode: str
) -> Tensor:
    """The flat position in `sizes` at which each window starts. One that is dropped lies wholly outside."""
    axes = Axes(dims)
    strides, limits = strides_of(sizes), sizes - window
    if len(axes.indexed) == 1:
        starts = [op.Reshape(as_index(indices), [-1])]
    elif axes.indexed:
        entries, axis = as_index(indices), dims.index_vector_dim
        starts = [
            op.Reshape(op.Gather(entries, entry, axis=axis), [-1]) for entry in range(len(axes.indexed))
        ]
    else:
        starts = []
    # Starts are clipped before any arithmetic, so none can overflow.
    if mode == "drop" and axes.indexed == [1] and not axes.may_overlap and not axes.batching:
        return op.Clip(starts[0], -1, op.Gather(sizes, 1)) * op.Gather(strides, 1)
    clipped = [op.Clip(x, 0, op.Gather(limits, d)) for x, d in zip(starts, axes.indexed, strict=True)]
    terms = [x * op.Gather(strides, d) for x, d in zip(clipped, axes.indexed, strict=True)]
    corners = terms[0] if terms else op.Expand(0, element_count(counts))
    for term in terms[1:]:
        corners = corners + term
    for place, d in axes.batching:
        corners = corners + batch_positions(counts, op.Gather(strides, d), axis=place)
    if mode == "clip" or not starts:
        return corners
    inside = starts[0] == clipped[0]
    for start, moved in zip(starts[1:], clipped[1:], strict=True):
        inside = inside & (start == moved)
    return op.Where(inside, corners, op.Gather(strides, 0))


@template
def batch_positions(counts: Tensor, stride: Tensor, *, axis: int) -> Tensor:
    """For each element of a tensor of the shape `counts`, its position along `axis` times `stride`."""
    before, length, after = around_axis(counts, axis=axis)
    positions = op.Unsqueeze(count_to(length) * stride, [1])
    return op.Reshape(op.Expand(positions, op.Concat(before, length, after, axis=0)), [-1])


@template
def update_rows(updates: Tensor, shape: Tensor, *, dims: ScatterDims) -> Tensor:
    """`updates` as rows of `shape`, window by window."""
    axes = Axes(dims)
    if axes.windows:
        # The last dimension of the transposition stands for all that `dims` does not name.
        rest = element_count(op.Shape(updates, start=axes.named))
        updates = op.Reshape(updates, op.Concat(op.Shape(updates, end=axes.named), rest, axis=0), allowzero=1)
        updates = op.Transpose(updates, perm=[*axes.counting, axes.named, *axes.window_order])
    return op.Reshape(updates, shape, allowzero=1)
