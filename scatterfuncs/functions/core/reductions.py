"""The reductions on two tensors, and the NaNs that runtimes lose in max and min."""

from __future__ import annotations

from onnxscript import FLOAT, opset18 as op

from scatterfuncs.functions.core.layout import positions_where
from scatterfuncs.functions.element_types import is_float
from scatterfuncs.scripting import Tensor, template

SELECTING = ("max", "min")


@template
def combine(a: Tensor, b: Tensor, *, reduction: str) -> Tensor:
    """`a` updated by `b`, element by element. These operators wrap integers and propagate NaN."""
    if reduction == "none":
        return op.Identity(b)
    if reduction == "add":
        return a + b
    if reduction == "mul":
        return a * b
    return op.Max(a, b) if reduction == "max" else op.Min(a, b)


@template
def rough_sum(x: Tensor) -> Tensor:
    """The sum of floats, as float32: the cheapest pass that no NaN or infinity escapes."""
    # In halves, if the size is even: onnxruntime sums each row on one thread.
    parts = op.Reshape(x, op.Gather([[2, -1], [1, -1]], op.Size(x) % 2))
    return op.Cast(op.ReduceSum(op.ReduceSum(parts, [1], keepdims=0), [0], keepdims=0), to=FLOAT.dtype)


@template
def may_hold_nan(x: Tensor) -> Tensor:
    """False only if `x` holds no NaN."""
    if is_float(x):
        suspect = op.IsNaN(rough_sum(x))
    else:
        suspect = False
    return suspect


@template
def may_hold_extremes(x: Tensor) -> Tensor:
    """False only if `x` holds neither NaN nor the identity of max or min."""
    if is_float(x):
        total = rough_sum(x)
        suspect = op.IsNaN(total - total)
    else:
        suspect = True
    return suspect


@template
def write_nans(result: Tensor, targets: Tensor, updates: Tensor) -> Tensor:
    """`result` with each NaN of `updates` at its flat position in `targets`, unless that is negative."""
    flat_updates, flat_targets = op.Reshape(updates, [-1]), op.Reshape(targets, [-1])
    chosen = positions_where(op.IsNaN(op.Cast(flat_updates, to=FLOAT.dtype)) & (flat_targets >= 0))
    # Targets may repeat, but all write NaN.
    flat = op.ScatterElements(
        op.Reshape(result, [-1]), op.Gather(flat_targets, chosen), op.Gather(flat_updates, chosen)
    )
    return op.Reshape(flat, op.Shape(result), allowzero=1)
