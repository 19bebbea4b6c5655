"""The twins of `functions/sorting.py`, for vectors of a float type. NaN is the largest value."""

import math

import numpy as np
from onnx.numpy_helper import from_array
from onnxscript import BOOL, FLOAT, INT64, graph, opset18 as op, script

INFINITY, END = math.inf, [2**63 - 1]
ZEROS = from_array(np.zeros((1, 3), np.int64))
STEPS = [2**bit for bit in range(63)]


@script()
def argsort(values):
    """TopK is stable, but gives NaN no place. So a second sort moves NaN behind infinity."""
    is_number = values == values
    _, order = op.TopK(
        op.Where(is_number, values, op.CastLike(INFINITY, values)), op.Shape(values), largest=0
    )
    is_nan = op.GatherElements(op.Cast(op.Not(is_number), to=FLOAT.dtype), order, axis=-1)
    _, nans_last = op.TopK(is_nan, op.Shape(values), largest=0)
    return op.GatherElements(order, nans_last, axis=-1)


@script()
def unique(values):
    is_number = values == values
    _, order = op.TopK(
        op.Where(is_number, values, op.CastLike(INFINITY, values)), op.Shape(values), largest=0
    )
    is_nan = op.GatherElements(op.Cast(op.Not(is_number), to=FLOAT.dtype), order, axis=-1)
    _, nans_last = op.TopK(is_nan, op.Shape(values), largest=0)
    order = op.GatherElements(order, nans_last, axis=-1)
    ordered = op.GatherElements(values, order)
    previous, following = op.Slice(ordered, [0], [-1], [0], [1]), op.Slice(ordered, [1], END, [0], [1])
    is_new = op.Cast(op.And(op.Not(following == previous), previous == previous), to=INT64.dtype)
    firsts = op.Squeeze(op.NonZero(op.Concat(op.CastLike([1], is_new), is_new, axis=0)), [0])
    return op.GatherElements(values, op.GatherElements(order, firsts))


@script()
def searchsorted(sequence, values):
    """A binary search for 3 values in a sequence of 5 elements, which takes steps of 3, 1 and 1."""
    row, wanted = op.Unsqueeze(sequence, [0]), op.Unsqueeze(values, [0])
    size, steps = op.Constant(value_ints=[5]), op.Constant(value_ints=STEPS)

    @graph()
    def halve(turn: INT64, running: BOOL, below):
        power = op.Gather(steps, turn)
        step = (size + power) / (power + power)
        found = op.GatherElements(row, below + (step - op.CastLike(1, step)), axis=1)
        passed = op.And(op.Not(found >= wanted), found == found)
        return op.Identity(running), below + op.Cast(passed, to=INT64.dtype) * step

    return op.Squeeze(op.Loop(3, True, op.Constant(value=ZEROS), body=halve), [0])
