"""The operators that address single elements."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir
from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import check_bounds, shape_text
from scatterfuncs.functions.guards import as_index
from scatterfuncs.functions.options import one_of
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.functions.shapes import count_to
from scatterfuncs.functions.steps import merge_at, running_total
from scatterfuncs.functions.torch.shapes import at_least_vector, broadcast_shapes, check_dim, vector_shape
from scatterfuncs.scripting import Tensor, template, variant


def _check_scatter(input: Spec, index: Spec, src: Spec, dim: int) -> None:
    check_dim(dim, input)
    sizes, room = vector_shape(index), vector_shape(input)
    if sizes is None or 0 in sizes:
        return
    for name, spec, free in (("input", input, dim % len(sizes)), ("src", src, None)):
        if (limits := vector_shape(spec)) is None:
            continue
        if len(limits) != len(sizes):
            raise ValueError(f"index must have the rank of {name}, {spec.rank}; got {index.rank}")
        for dimension, (size, limit) in enumerate(zip(sizes, limits, strict=True)):
            if dimension != free and size is not None and limit is not None and size > limit:
                exception = "" if free is None else f", except along dim {dim}"
                raise ValueError(
                    f"index must be no larger than {name}, {shape_text(limits)}{exception}; "
                    f"got {shape_text(sizes)}"
                )
    check_bounds("index", index, room[dim] if room else None, negative=False)


@template
def index_extent(index: Tensor, x: Tensor) -> Tensor:
    """The shape of `index`, or a zero for each dimension of `x` if it is empty or of another rank."""
    rank = op.Shape(op.Shape(x))
    padded = op.Slice(op.Concat(op.Shape(index), op.Shape(x), axis=0), [0], rank)
    return padded * op.Where(op.Shape(op.Shape(index)) == rank, op.Min(op.Size(index), 1), 0)


@variant(
    options={"reduction": one_of(*REDUCTIONS)},
    same_type=("input", "src"),
    integers=("index",),
    check=_check_scatter,
)
def scatter_reduce(
    input: Tensor,
    index: Tensor,
    src: Tensor,
    *,
    dim: int,
    reduction: str,
    include_self: bool = True,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`torch.scatter_reduce`: for dim 0, `out[index[i, j], j]` is reduced with `src[i, j]`.

    As in torch, a tensor of no dimensions counts as a vector of one element.

    Args:
        input: Any shape.
        index: Of the rank of `input`, and no larger except along `dim`. A negative index is an error.
        src: At least as large as `index`; what lies beyond is ignored.
        dim: The dimension that `index` addresses.
        reduction: none (`torch.scatter`; the last update wins), add, mul, max, min or mean.
        include_self: Whether an element that is named keeps its old value as an operand.
        unique_indices: A promise that no element is named twice.
        sorted_indices: Accepted for symmetry; no graph is cheaper for it.

    Example:
        >>> sf.scatter_reduce([10, 20, 30], [0, 0, 2], [2, 6, 4], dim=0, reduction="mean").tolist()
        [6, 20, 17]
    """
    data, ids, updates = at_least_vector(input), at_least_vector(as_index(index)), at_least_vector(src)
    shape = index_extent(ids, data)
    ids = op.Reshape(ids, shape, allowzero=1)
    ends = index_extent(ids, updates)
    updates = op.Reshape(op.Slice(updates, ends - ends, ends), shape, allowzero=1)
    options = {"reduction": reduction, "include_self": include_self, "unique_indices": unique_indices}
    result = merge_at(data, ids, updates, axis=dim, broadcast=False, wrap=False, **options)
    return op.Reshape(result, op.Shape(input), allowzero=1)


@template
def scatter_all(
    input: Tensor, index: Tensor, src: Tensor, *, dim: int, reduction: str, include_self: bool
) -> Tensor:
    """`scatter_reduce` where `index` is known to have the rank of `input` and the shape of `src`."""
    options = {"reduction": reduction, "include_self": include_self, "broadcast": False, "wrap": False}
    return merge_at(input, as_index(index), src, axis=dim, **options)


def _check_masked(input: Spec, mask: Spec, source: Spec) -> None:
    if mask.dtype not in (None, ir.DataType.BOOL):
        raise TypeError(f"mask must have the type bool; got {mask.type_name}")
    if input.shape is None or mask.shape is None:
        return
    shape = broadcast_shapes("input and mask", input.shape, mask.shape)
    if mask.value is None or source.shape is None or None in (*shape, *source.shape):
        return
    wanted, given = np.count_nonzero(np.broadcast_to(mask.value, shape)), math.prod(source.shape)
    if given < wanted:
        raise ValueError(f"source must have an element for each that mask selects, {wanted}; got {given}")


@variant(same_type=("input", "source"), check=_check_masked)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`torch.masked_scatter`: the elements where `mask` holds take those of `source`, in row-major order.

    Args:
        input: Any shape.
        mask: A bool tensor. It and `input` broadcast together.
        source: Any shape, with at least as many elements as are needed.

    Example:
        >>> sf.masked_scatter([10, 20, 30], [True, False, True], [2, 6, 4]).tolist()
        [2, 20, 6]
    """
    data = op.Expand(input, op.Shape(mask))
    chosen = op.Reshape(op.Expand(mask, op.Shape(data)), [-1])
    # Each element is picked from the data followed by the source, so a source that is too short fails the run.
    taken = running_total(chosen, chosen) + (op.Shape(chosen) - 1)
    picks = op.Where(chosen, taken, count_to(op.Shape(chosen)))
    both = op.Concat(op.Reshape(data, [-1]), op.Reshape(source, [-1]), axis=0)
    return op.Reshape(op.GatherElements(both, picks), op.Shape(data), allowzero=1)
