"""The operators that address whole slices along one dimension by a vector."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir
from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import LiteralError
from scatterfuncs.functions.checks import check_bounds, check_shape, shape_text
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index
from scatterfuncs.functions.options import number, one_of
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.promotion import scalar_like
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.functions.shapes import shape_with
from scatterfuncs.functions.torch.shapes import at_least_vector, check_dim, vector_shape
from scatterfuncs.scripting import Tensor, template, variant


def _check_index(input: Spec, index: Spec, dim: int, *, negative: bool) -> None:
    check_dim(dim, input)
    if index.shape is not None and len(index.shape) > 1:
        raise ValueError(f"index must be a vector or a scalar; got the shape {shape_text(index.shape)}")
    if shape := vector_shape(input):
        check_bounds("index", index, shape[dim], negative=negative)


def _check_slices(input: Spec, index: Spec, source: Spec, dim: int) -> None:
    _check_index(input, index, dim, negative=False)
    if shape := vector_shape(input):
        expected = list(shape)
        expected[dim] = (vector_shape(index) or [None])[0]
        described = f"the shape of input with the length of index along dim {dim}"
        check_shape("source", Spec(shape=vector_shape(source)), expected, described)


def _check_add(input: Spec, index: Spec, source: Spec, dim: int, alpha: float) -> None:
    _check_slices(input, index, source, dim)
    if input.dtype == ir.DataType.BOOL and alpha not in (0, 1):
        raise LiteralError(f"alpha must be 0 or 1, as input has the type bool; got {alpha}")


_RULES: dict[str, Any] = {"same_type": ("input", "source"), "integers": ("index",)}


@template
def scatter_slices(
    input: Tensor,
    index: Tensor,
    source: Tensor,
    *,
    dim: int,
    reduction: str,
    alpha: float = 1,
    include_self: bool = True,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`scatter_rows` along `dim`, of `alpha * source`, by the flattened `index`, which must not be negative."""
    data, updates = at_least_vector(input), at_least_vector(source)
    ids = op.Reshape(as_index(index), [-1])
    if alpha != 1:
        # As a vector, since onnxscript's optimizer deletes a product with a scalar that is close to 1.
        data, updates = widened(data), widened(updates) * [alpha]
    promises = {"unique_indices": unique_indices, "sorted_indices": sorted_indices}
    result = scatter_rows(
        data, ids, updates, axis=dim, reduction=reduction, include_self=include_self, wrap=False, **promises
    )
    return op.Reshape(op.CastLike(result, input), op.Shape(input), allowzero=1)


@variant(**_RULES, options={"reduction": one_of(*REDUCTIONS)}, check=_check_slices)
def index_reduce(
    input: Tensor,
    index: Tensor,
    source: Tensor,
    *,
    dim: int,
    reduction: str,
    include_self: bool = True,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`torch.index_reduce`: for dim 0, `out[index[i]]` is reduced with `source[i]`.

    Args:
        input: Any shape.
        index: A vector or a scalar. A negative index is an error.
        source: Of the shape of `input`, with the length of `index` along `dim`.
        dim: The dimension that `index` addresses.
        reduction: none (the last update wins), add, mul, max, min or mean.
        include_self: Whether a slice that is named keeps its old value as an operand.
        unique_indices: A promise that no slice is named twice.
        sorted_indices: A promise that `index` never falls.

    Example:
        >>> sf.index_reduce([10, 20, 30], [0, 0, 2], [2, 6, 4], dim=0, reduction="prod").tolist()
        [120, 20, 120]
    """
    options = {"dim": dim, "unique_indices": unique_indices, "sorted_indices": sorted_indices}
    return scatter_slices(input, index, source, reduction=reduction, include_self=include_self, **options)


@variant(**_RULES, options={"alpha": number}, check=_check_add)
def index_add(
    input: Tensor,
    index: Tensor,
    source: Tensor,
    *,
    dim: int,
    alpha: float = 1,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`torch.index_add`: for dim 0, `out[index[i]] += alpha * source[i]`.

    Args:
        input: Any shape.
        index: A vector or a scalar. A negative index is an error.
        source: Of the shape of `input`, with the length of `index` along `dim`.
        dim: The dimension that `index` addresses.
        alpha: The factor of `source`. One that an integer type cannot hold is a `LiteralError`.
        unique_indices: A promise that no slice is named twice.
        sorted_indices: A promise that `index` never falls.

    Example:
        >>> sf.index_add([10, 20, 30], [0, 0, 2], [2, 6, 4], dim=0, alpha=-1).tolist()
        [2, 20, 26]
    """
    options = {"dim": dim, "unique_indices": unique_indices, "sorted_indices": sorted_indices}
    return scatter_slices(input, index, source, reduction="add", alpha=alpha, **options)


@variant(**_RULES, check=_check_slices)
def index_copy(
    input: Tensor,
    index: Tensor,
    source: Tensor,
    *,
    dim: int,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`torch.index_copy`: for dim 0, `out[index[i]] = source[i]`, and the last update wins.

    Args:
        input: Any shape.
        index: A vector or a scalar. A negative index is an error.
        source: Of the shape of `input`, with the length of `index` along `dim`.
        dim: The dimension that `index` addresses.
        unique_indices: A promise that no slice is named twice.
        sorted_indices: A promise that `index` never falls.

    Example:
        >>> sf.index_copy([10, 20, 30], [0, 0, 2], [2, 6, 4], dim=0).tolist()
        [6, 20, 4]
    """
    options = {"dim": dim, "unique_indices": unique_indices, "sorted_indices": sorted_indices}
    return scatter_slices(input, index, source, reduction="none", **options)


@template
def fill_slices(input: Tensor, index: Tensor, value: Tensor, *, dim: int) -> Tensor:
    """`index_fill` with a scalar tensor."""
    data, ids = at_least_vector(input), op.Reshape(as_index(index), [-1])
    updates = op.Expand(value, shape_with(data, op.Shape(ids), axis=dim))
    result = scatter_rows(data, ids, updates, axis=dim, reduction="none")
    return op.Reshape(result, op.Shape(input), allowzero=1)


@variant(
    options={"value": number},
    same_type=("input",),
    integers=("index",),
    check=lambda input, index, dim: _check_index(input, index, dim, negative=True),
)
def index_fill(input: Tensor, index: Tensor, *, dim: int, value: float) -> Tensor:
    """`torch.index_fill`: for dim 0, `out[index[i]] = value`. Negative indices count from the end.

    Args:
        input: Any shape.
        index: A vector or a scalar.
        dim: The dimension that `index` addresses.
        value: A number. It keeps every digit that the element type can hold. One that an integer type cannot hold
            is a `LiteralError`.

    Example:
        >>> sf.index_fill([10.0, 20.0, 30.0], [0, -1], dim=0, value=0.1).tolist()
        [0.1, 20.0, 0.1]
    """
    return fill_slices(input, index, scalar_like(input, value=value), dim=dim)
