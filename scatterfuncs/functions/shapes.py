"""Arithmetic on shapes. It serves every rank, and export folds what the shapes of a model settle."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.scripting import Tensor, template


@template
def shape_with(x: Tensor, size: Tensor, *, axis: int) -> Tensor:
    """The shape of `x` with `size`, a vector of one element, along `axis`."""
    before = [] if axis == 0 else [op.Shape(x, end=axis)]
    after = [] if axis == -1 else [op.Shape(x, start=axis + 1)]
    return op.Concat(*before, size, *after, axis=0)


@template
def size_along(x: Tensor, *, axis: int) -> Tensor:
    """The size of `x` along `axis`, as a vector of one element."""
    return op.Gather(op.Shape(x), [axis])


@template
def element_count(shape: Tensor) -> Tensor:
    """The product of `shape`, as a vector of one element."""
    return op.ReduceProd(op.Concat(shape, [1], axis=0))


@template
def around_axis(shape: Tensor, *, axis: int) -> Tensor:
    """The sizes before, at and after `axis`, each as a vector of one element. A bad axis fails the run."""
    before = [1] if axis == 0 else element_count(op.Slice(shape, [0], [axis]))
    after = [1] if axis == -1 else element_count(op.Slice(shape, [axis + 1], op.Shape(shape)))
    return before, op.Gather(shape, [axis]), after


@template
def count_to(size: Tensor) -> Tensor:
    """0, 1, ... up to `size`, a vector of one element."""
    return op.Range(0, op.Squeeze(size, [0]), 1)


@template
def numbering(shape: Tensor) -> Tensor:
    """A tensor of `shape` in which each element is its own flat position."""
    return op.Reshape(count_to(element_count(shape)), shape, allowzero=1)


@template
def strides_of(sizes: Tensor) -> Tensor:
    """For each dimension, the product of the sizes after it."""
    numbers = op.Range(0, op.Size(sizes), 1)
    return op.ReduceProd(op.Where(op.Unsqueeze(numbers, [1]) < numbers, sizes, 1), [1], keepdims=0)


@template
def align_index(index: Tensor, x: Tensor, *, axis: int) -> Tensor:
    """`index` with the rank of `x`. A vector lies along `axis`, and any other index along the first dimensions."""
    rank, own = op.Shape(op.Shape(x)), op.Shape(op.Shape(index))
    before = op.Where(own == 1, rank + axis if axis < 0 else [axis], 0)
    ones = [op.Expand(1, count) for count in (before, rank - own - before)]
    return op.Reshape(index, op.Concat(ones[0], op.Shape(index), ones[1], axis=0), allowzero=1)
