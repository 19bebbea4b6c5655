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
    """The int64 `vector`, unless one of `conditions` is false: then the run fails, in a node named after `that`."""
    # The Reshape gets the wrong data, not the wrong shape, which an optimizer would correct.
    # The first flag is always true, but OpenVINO cannot fold it and so refuse a branch that is never taken.
    failures = op.NonZero(op.Concat(op.Shape(vector) >= 0, op.Reshape(~conditions, [-1]), axis=0))
    return vector + op.Reshape(failures, [1])


@template
def veiled(vector: Tensor) -> Tensor:
    """`vector`, with neither its contents nor its length known to onnxruntime when it loads. It folds no NonZero.

    The core veils its index. Otherwise a constant one is folded into branches that are never taken, where it is
    invalid or huge, and an If is inlined within another, which can crash the process.
    """
    length = op.Shape(vector)
    # By way of a matrix, since onnxscript's optimizer works out any Reshape to a vector.
    shape = op.Concat([1], length, axis=0) + op.Reshape(op.NonZero(length >= 0), [1])
    return op.Squeeze(op.Reshape(vector, shape, allowzero=1), [0])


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
