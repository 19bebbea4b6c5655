"""Run-time checks, for what symbolic shapes hide until then."""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.element_types import is_uint64
from scatterfuncs.scripting import Tensor, template


@template
def holds(conditions: Tensor) -> Tensor:
    """Whether all of `conditions` are true."""
    return op.Size(op.NonZero(op.Reshape(~conditions, [-1]))) == 0


@template
def require(vector: Tensor, conditions: Tensor, *, that: str) -> Tensor:
    """`vector`, unless one of `conditions` is false: then the run fails, in a node named after `that`."""
    failures = op.ReduceSum(op.Cast(op.Reshape(~conditions, [-1]), to=INT64.dtype))
    return op.Reshape(vector, op.Shape(vector) + failures)


@template
def same_shape(a: Tensor, b: Tensor) -> Tensor:
    """Conditions that all hold if the vectors `a` and `b` are equal, in length too."""
    return op.Concat(a, [-1], b, axis=0) == op.Concat(b, [-1], a, axis=0)


@template
def as_index(indices: Tensor) -> Tensor:
    """Indices of any integer type as int64. Those too large for it stay too large; they do not turn negative."""
    index = op.Cast(indices, to=INT64.dtype)
    if is_uint64(indices):
        index = op.Where(index < 0, 2**63 - 1, index)
    return index
