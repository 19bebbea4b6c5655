"""Script functions as reductions, and several operands."""

import ml_dtypes
import numpy as np
import onnxscript
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxscript import FLOAT, INT64, opset15, opset18 as op

import scatterfuncs as sf
from tests.functions.xla_problems import by_loop
from tests.support import assert_same, runner, symbolic

ROWS = sf.ScatterDims((1,), (0,), (0,), 1)
ELEMENTS = sf.ScatterDims((), (0,), (0,), 1)
ARRAYS = np.ones((3, 2), np.float32), np.array([0, 2, 0, 7]), np.arange(8, dtype=np.float32).reshape(4, 2)


@sf.script()
def append_digit(old, new):
    return old * 10 + new


@onnxscript.script(default_opset=opset15)
def plain_decay(old: FLOAT, new: FLOAT) -> FLOAT:
    return old * 0.5 + new


@sf.script()
def decay_by_default(old, new, rate: float = 0.5):
    return old * rate + new


@sf.script()
def keep_best(value, place, new_value, new_place):
    better = new_value > value
    return op.Where(better, new_value, value), op.Where(better, new_place, place)


def test_overlapping_windows_are_combined_in_update_order():
    dims = sf.ScatterDims((0,), (), (0,), 1)
    result = sf.xla_scatter(
        [0, 0, 0, 0], [1, 0, 3, 1], [[1, 2, 9, 3], [4, 5, 9, 6]], dims=dims, reduction=append_digit
    )
    assert result.tolist() == [2, 153, 46, 0]


def test_runs_of_very_different_lengths():
    rng = np.random.default_rng(0)
    arrays = rng.integers(9, size=(200, 2)), rng.zipf(1.3, 2000) - 2, rng.integers(9, size=(2000, 2))
    expected = by_loop(*arrays, ROWS, lambda old, new: old * 3 - new)

    @sf.script()
    def horner(old, new):  # an odd factor, so that no update is ever shifted out
        return old * 3 - new

    assert_same(sf.xla_scatter(*arrays, dims=ROWS, reduction=horner), expected)


def test_the_combiner_sees_real_pairs_and_at_most_a_round_for_each_repeat():
    seen = []

    @sf.script()
    def watched(old, new):
        return op.BitwiseXor(old, new)

    class BitwiseXor(OpRun):
        def _run(self, old, new):
            seen.append(new.ravel().tolist())
            return (old ^ new,)

    arrays = np.zeros(4, np.int64), np.array([1, 9, 3, 1, 1, 0, 3]), np.arange(7)
    model = sf.to_model(sf.xla_scatter.function(dims=ELEMENTS, reduction=watched), *arrays, inline=True)
    feeds = dict(zip(["operand", "indices", "updates"], arrays, strict=True))
    seen.clear()
    ReferenceEvaluator(model, new_ops=[BitwiseXor]).run(None, feeds)
    assert seen == [[5, 0, 2], [3, 6], [4]]


@pytest.mark.parametrize(("combiner", "inline"), [(plain_decay, True), (decay_by_default, False)])
def test_other_kinds_of_script_export(combiner, inline):
    function = sf.xla_scatter.function(dims=ROWS, reduction=combiner)
    model = sf.to_model(function, *ARRAYS, target="portable", opset=13, inline=inline)
    for reference in False, True:
        assert runner(model, reference=reference)(*ARRAYS).tolist() == [[4.25, 5.75], [1, 1], [2.5, 3.5]]


def test_a_literal_in_a_combiner_is_exact():
    @sf.script()
    def blend(old, new):
        return old + 0.1 * new

    assert sf.xla_scatter([0.0], [0], [1.0], dims=ELEMENTS, reduction=blend)[0] == 0.1


def test_unique_indices():
    result = sf.xla_scatter(
        [1, 2, 3], [2, -1, 0, 3], [4, 5, 6, 7], dims=ELEMENTS, reduction=append_digit, unique_indices=True
    )
    assert result.tolist() == [16, 2, 34]


@pytest.mark.parametrize(("sequence", "dtype"), [(tuple, np.float32), (list, ml_dtypes.bfloat16)])
def test_a_value_with_its_argmax(sequence, dtype):
    operands = sequence([np.full(3, -np.inf, dtype), np.full(3, 99, np.uint16)])
    updates = sequence([np.array([2, 6, 6, 4, 9], dtype), np.arange(5, dtype=np.uint16)])
    values, places = sf.xla_scatter(operands, [0, 0, 0, 2, 3], updates, dims=ELEMENTS, reduction=keep_best)
    assert_same(values, np.array([6, -np.inf, 4], dtype))
    assert_same(places, np.uint16([1, 99, 3]))


def test_function_counts_the_operands_of_its_combiner():
    best = sf.xla_scatter.function(dims=ELEMENTS, reduction=keep_best)
    assert best is sf.xla_scatter.function(dims=ELEMENTS, reduction=keep_best, operand=2, updates=2)

    @onnxscript.script(default_opset=op)
    def plain(a: FLOAT[2], b: INT64[2], i: INT64[3], u: FLOAT[3], v: INT64[3]) -> (FLOAT[2], INT64[2]):
        values, places = best(a, b, i, u, v)
        return values, places

    @sf.script()
    def ours(a, b, i, u, v):
        return sf.xla_scatter((a, b), i, [u, v], dims=ELEMENTS, reduction=keep_best)

    arrays = np.zeros(2, np.float32), np.full(2, -1), np.array([1, 1, 1]), np.float32([1, 3, 2]), np.arange(3)
    for results in runner(plain.to_model_proto())(*arrays), ours(*arrays):
        assert [x.tolist() for x in results] == [[0, 3], [-1, 1]]


def test_a_word_reduces_each_operand():
    operand, indices, updates = ARRAYS
    arrays = operand, operand.astype(np.int8), indices, updates, updates.astype(np.int8)
    run = runner(
        sf.to_model(sf.xla_scatter.function(dims=ROWS, reduction="mean", operand=2), *symbolic(*arrays))
    )
    for position, result in enumerate(run(*arrays)):
        assert_same(result, by_loop(arrays[position], indices, arrays[3 + position], ROWS, "mean"))
    with pytest.raises(Exception, match="operands_have_one_shape"):
        run(operand, arrays[1].reshape(2, 3), *arrays[2:])


def test_combiners_of_one_name_stay_apart():
    def scaled(factor):
        @sf.script()
        def combiner(old, new):
            return old + factor * new

        return combiner

    double, triple = scaled(2), scaled(3)

    @sf.script()
    def both(x, i, u):
        x = sf.xla_scatter(x, i, u, dims=ELEMENTS, reduction=double)
        return sf.xla_scatter(x, i, u, dims=ELEMENTS, reduction=triple)

    assert both(np.zeros(1), np.array([0]), np.ones(1)).tolist() == [5]


@sf.script()
def greater(old, new):
    return old < new


@sf.script()
def lonely(x):
    return -x


@sf.script()
def weighted(old, new, rate: float):
    return old * rate + new


X, I64 = np.zeros(2), np.zeros(2, np.int64)


@pytest.mark.parametrize(
    ("operand", "updates", "reduction", "error", "message"),
    [
        (X, X, max, TypeError, "reduction must be a word, or a function decorated"),
        (X, X, "median", ValueError, "reduction must be one of none, add"),
        (X, X, lonely, ValueError, "two tensors for each that it returns; got lonely"),
        (X, X, weighted, ValueError, "whose rate has no default"),
        (X, X, greater, TypeError, "must return the element type of its operand, float64; got bool"),
        (X, X, plain_decay, TypeError, "must take the element type of its operand, float64; got float32"),
        (I64, I64, decay_by_default, sf.ScriptError, "must be given a float; got int64"),
        (X, X, keep_best, ValueError, "one tensor for each operand, 1; got keep_best"),
        ((X, X), (X, X), append_digit, ValueError, "one tensor for each operand, 2"),
        ((X, X), X, "add", ValueError, "updates must be a sequence of 2, as operand is; got one tensor"),
        ((), (), "add", ValueError, "operand must be one or more tensors"),
        ((X, None), (X, X), "add", ValueError, "got None among them"),
        ((X, X[:1]), (X, X), keep_best, ValueError, r"operand\[1\] must have the shape of those before it"),
        ((X, X), (X, X[:1]), keep_best, ValueError, r"updates\[1\] must have the shape"),
        ((X, I64), (X, X), keep_best, TypeError, "updates must have the element type of operand, int64"),
    ],
)
def test_refusal(operand, updates, reduction, error, message):
    with pytest.raises(error, match=message):
        sf.xla_scatter(operand, [0, 1], updates, dims=ELEMENTS, reduction=reduction)
