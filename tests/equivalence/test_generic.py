"""Functions that leave types, ranks or attributes open."""

import numpy as np
import onnxscript
from onnxscript import DOUBLE, opset18 as op

import scatterfuncs as sf
from scatterfuncs.equivalence import compare
from tests.equivalence.models import constant, model

GENERIC = "(x) => (y)"


@sf.script()
def exact_tenth(x):
    return x * 0.1


@onnxscript.script(default_opset=op)
def rounded_tenth(x):
    return x * 0.1


def test_a_rounded_literal_shows_in_float64():
    report = compare(exact_tenth, rounded_tenth)
    assert report.verdict == "different"
    assert report.tried.element_types == ["float32", "float64"]
    assert report.counterexample["x"].dtype == np.float64
    assert compare(exact_tenth, rounded_tenth, inputs=report.counterexample).verdict == "different"
    assert compare(exact_tenth, rounded_tenth, inputs=[np.float32([3])]).verdict == "agrees"


def test_integers_are_tried():
    two = constant("c", 2) + "k = CastLike(c, x) "
    report = compare(model(two + "t = Div(x, k) y = Mul(t, k)", GENERIC), model("y = Identity(x)", GENERIC))
    assert report.counterexample["x"].dtype == np.int64


def test_only_types_that_both_accept_are_tried():
    negate, subtract = "y = Neg(x)", constant("c", 0) + "k = CastLike(c, x) y = Sub(k, x)"
    report = compare(model(negate, GENERIC), model(subtract, GENERIC), trials=12)
    assert report.verdict == "agrees"
    assert report.tried.element_types == ["float32", "float64", "int64", "float16", "int32"]


def test_a_constant_that_ties_one_side_to_a_type_is_a_difference():
    tied, free = constant("k", 2) + "y = Mul(x, k)", constant("c", 2) + "k = CastLike(c, x) y = Mul(x, k)"
    report = compare(model(tied, GENERIC), model(free, GENERIC), trials=2)
    assert report.reason.startswith("a cannot be loaded where b runs")


def test_a_generic_function_takes_the_types_of_a_model():
    report = compare(exact_tenth, sf.to_model(exact_tenth, DOUBLE["N"]))
    assert report.verdict == "equivalent"
    assert "a leaves input types open" in report.notes[0]


def test_a_guessed_rank_that_one_side_rejects_is_only_noted():
    a, b = (model(f"y = {body}", GENERIC) for body in ("Transpose(x)", "Transpose<perm = [1, 0]>(x)"))
    report = compare(a, b, trials=24)
    assert report.verdict == "agrees"
    assert any("guessed shape" in note for note in report.notes)


def test_ranks_that_cannot_be_guessed_give_unknown():
    a, b = (model(f"y = Transpose<perm = [0, 1, 2, 3, 4, {p}]>(x)", GENERIC) for p in ("5, 6", "6, 5"))
    report = compare(a, b, trials=2)
    assert report.verdict == "unknown"
    assert "pass inputs" in report.reason
    assert compare(a, b, inputs=[np.ones((1, 1, 1, 1, 1, 2, 3))]).verdict == "different"


def test_library_functions_get_indices_and_sizes_that_run():
    a, b = (sf.segment_reduce.function(reduction=reduction) for reduction in ("add", "mean"))
    values, index, size = compare(a, b).counterexample.values()
    assert not np.array_equal(*(sf.segment_reduce(values, index, size, reduction=r) for r in ("add", "mean")))


@onnxscript.script()
def fixed(x, alpha: float = 0.5):
    return op.LeakyRelu(x, alpha=0.5)


def test_a_functions_own_attributes():
    @onnxscript.script()
    def half(x, alpha: float = 0.5):
        return op.LeakyRelu(x, alpha=alpha)

    @onnxscript.script()
    def quarter(x, alpha: float = 0.25):
        return op.LeakyRelu(x, alpha=alpha)

    assert compare(half, half.to_function_proto()).verdict == "identical"
    assert compare(half, half.function_ir).verdict == "identical"
    assert compare(half, quarter).verdict == "different"
    assert compare(half, model("y = LeakyRelu<alpha = 0.5>(x)")).verdict == "equivalent"
    report = compare(half, fixed, trials=2)
    assert report.verdict == "agrees"
    assert "a was run only with alpha=0.5" in report.notes
