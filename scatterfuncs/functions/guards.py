"""Run-time checks, for what symbolic shapes hide until then. Each makes an index that an operator refuses."""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.element_types import is_uint64
from scatterfuncs.functions.operators import is_bool
from scatterfuncs.limits import INT64_MAX
from scatterfuncs.scripting import Tensor, template


@template
def require(x: Tensor, conditions: Tensor, *, that: str) -> Tensor:
    """The int64 `x`, unless one of `conditions` is false: then the run fails, in a node named after `that`."""
    failures = op.ReduceSum(op.Where(conditions, 0, 1), keepdims=0)
    return x + op.Gather([0], failures)


@template
def same_shape(a: Tensor, b: Tensor) -> Tensor:
    """Conditions that all hold if the vectors `a` and `b` are equal, in length too."""
    return op.Concat(a, op.Shape(a), axis=0) == op.Concat(b, op.Shape(b), axis=0)


@template
def require_fit(x: Tensor, mask: Tensor, covered: Tensor) -> Tensor:
    """The int64 `x`, unless `mask` is a mask whose shape is not `covered`: then the run fails."""
    # onnxruntime 1.23 folds this check even in the branch that an integer index does not take.
    fits = same_shape(op.Shape(mask), covered) | ~is_bool(mask)
    return require(x, fits, that="a mask has the shape of the dimensions that it covers")


@template
def as_index(indices: Tensor) -> Tensor:
    """Indices of any integer type as int64. Those too large for it stay too large; they do not turn negative."""
    index = op.Cast(indices, to=INT64.dtype)
    if is_uint64(indices):
        index = op.Where(index < 0, INT64_MAX, index)
    return index


@template
def refuse_negative(index: Tensor, size: Tensor) -> Tensor:
    """`index` with `size`, which is out of range, in place of each negative element."""
    return op.Where(index < 0, op.Squeeze(size, [0]), index)
