"""Models that fail, crash, never end or draw random numbers, and the limits of size."""

import concurrent.futures

import numpy as np
import pytest

from scatterfuncs.equivalence import compare
from tests.equivalence.large_graphs import branches, chain, pairs
from tests.equivalence.models import constant, function, model

OPEN = "(float[N] x) => (y)"


def test_one_side_failing_is_a_difference():
    a = model("y = Identity(x)")
    b = model("s = Constant<value_ints = [3]>() y = Reshape(x, s)")
    report = compare(a, b)
    assert report.reason.startswith("b fails where a runs: Reshape node")
    assert report.counterexample["x"].size != 3


def test_an_ignored_index_is_tried_although_out_of_range():
    signature = "(float[N, 3] x, int64[N] t) => (y)"
    a, b = (model(f"y = NegativeLogLikelihoodLoss<ignore_index = {i}>(x, t)", signature) for i in (-100, -1))
    assert compare(a, b).counterexample["t"].min() in (-100, -1)


def test_nothing_run_is_unknown():
    report = compare(model("y = local.This(x)"), model("y = local.That(x)"))
    assert (report.verdict, report.tried.compared) == ("unknown", 0)
    assert "local:This" in report.reason
    assert not report


def test_given_inputs_that_fail_on_both_are_unknown():
    signature = "(float[N] x, int64[E] i) => (y)"
    a, b = model("y = Gather(x, i)", signature), model("y = GatherElements(x, i)", signature)
    assert compare(a, b, inputs=[[1.0], [5]]).verdict == "unknown"


def test_a_fixed_size_differs_from_a_free_one():
    report = compare(model("y = Neg(x)", "(float[3] x) => (y)"), model("y = Neg(x)", OPEN), trials=2)
    assert report.reason.startswith("a fails where b runs")


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        ("(double[N] x) => (y)", "input 0 is x: float32[N] in a and x: float64[N] in b"),
        ("(float[N, 1] x) => (y)", "x: float32[N, 1] in b"),
        ("(float[N] x, float z) => (y)", "the number of inputs is 1 in a and 2 in b"),
        ("(float[N] x) => (y, x)", "the number of outputs is 1 in a and 2 in b"),
    ],
)
def test_interfaces_that_do_not_match(signature, words):
    report = compare(model("y = Neg(x)", OPEN), model("y = Neg(x)", signature))
    assert report.verdict == "different"
    assert words in report.reason


def test_a_crash_ends_only_the_run():
    signature = "(int32[N] x) => (y)"
    a, b = model(constant("c", -1, "int32") + "y = Div(x, c)", signature), model("y = Neg(x)", signature)
    report = compare(a, b, inputs=[[-(2**31)]])
    # Where the processor does not trap, the quotient wraps as the negation does.
    assert "onnxruntime crashed" in report.reason or report.verdict == "agrees"
    assert compare(a, b).verdict == "agrees"


def doubling(step, test="Less(w, limit)"):
    body = f"(int64 i, bool c, float v) => (bool d, float w) {{ w = {step} d = {test} }}"
    start = constant("two", 2) + constant("limit", 100) + constant("go", 1, "bool")
    return model(start + f'y = Loop("", go, x) <body = b {body}>', "(float x) => (y)")


def test_inputs_on_which_a_loop_never_ends_are_given_up():
    report = compare(doubling("Add(v, v)"), doubling("Mul(v, two)"), trials=9, timeout=0.05)
    assert report.verdict == "agrees"
    assert report.tried.failed


def test_one_side_never_ending_is_a_difference():
    report = compare(doubling("Add(v, v)"), doubling("Add(v, v)", "Identity(c)"), inputs=[1.0], timeout=0.3)
    assert report.reason == "b fails where a runs: still running after 0.3 s"


def test_a_vast_allocation_is_stopped():
    grow = "s = Constant<value_ints = [100000, 100000, 1]>() t = Expand(x, s) "
    report = compare(model(grow + "y = Neg(t)", OPEN), model(grow + "y = Abs(t)", OPEN))
    assert report.verdict == "unknown"
    assert "out of memory" in report.reason


def test_random_values():
    draw = "r = RandomUniformLike(x) "
    later = model("n = Neg(x) m = Neg(n) r = RandomUniformLike(m) y = Identity(r)")
    assert compare(model(draw + "y = Neg(r)"), later, trials=2).verdict == "unknown"
    twice = model(draw + "s = RandomUniformLike(x) y = Sub(r, s)")
    assert compare(model(draw + "y = Sub(r, r)"), twice).verdict == "different"
    seeded = "r = RandomUniformLike<seed = 1.0>(x) "
    a, b, c = (model(seeded + rest) for rest in ("y = Abs(r)", "y = Relu(r)", "y = Neg(r)"))
    assert [compare(a, other, trials=3).verdict for other in (b, c)] == ["agrees", "different"]


def test_defaults_are_overridden():
    signature = "(float[N] x, float v = {1}, float w = {1}) => (y)"
    a, b = model("y = Mul(x, v)", signature), model("y = Mul(x, w)", signature)
    report = compare(a, b, trials=2)
    assert set(report.counterexample) == {"x", "v", "w"}
    assert compare(a, b, inputs=report.counterexample).verdict == "different"


def test_threads_may_compare_at_once():
    others = [model(f"y = {op}") for op in ("Abs(x)", "Max(x, x)", "Neg(x)", "Sum(x)")]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        reports = pool.map(lambda other: compare(model("y = Identity(x)"), other, trials=12), others)
    assert [report.verdict for report in reports] == ["different", "agrees", "different", "agrees"]


def test_inputs_too_large_to_generate():
    signature = "(float[100000, 100000] x) => (y)"
    a, b = model("y = Neg(x)", signature), model("y = Abs(x)", signature)
    report = compare(a, b)
    assert report.verdict == "unknown"
    assert "too large to generate: 10,000,000,000 elements" in report.reason
    assert compare(a, a).verdict == "identical"


def test_recursive_functions():
    functions = function("f", "(v) => (r)", "r = local.g(v)") + function("g", "(v) => (r)", "r = local.f(v)")
    proto = model("y = local.f(x)", functions=functions)
    with pytest.raises(ValueError, match=r"recursive \((f -> g -> f|g -> f -> g)\)"):
        compare(proto, proto)


@pytest.mark.parametrize(
    ("depth", "body", "words"),
    [
        (1500, "r = local.f{}(v)", "nested more than 100"),
        (60, "t = local.f{0}(v) r = local.f{0}(t)", "2,000,000 nodes"),
    ],
)
def test_calls_too_deep_or_too_many_to_inline(depth, body, words):
    functions = [function(f"f{i}", "(v) => (r)", body.format(i + 1)) for i in range(depth)]
    proto = model(
        "y = local.f0(x)", functions="".join(functions) + function(f"f{depth}", "(v) => (r)", "r = Neg(v)")
    )
    assert compare(proto, proto).verdict == "identical"
    with pytest.raises(ValueError, match=words):
        compare(proto, model("y = Neg(x)"))


@pytest.mark.parametrize("make", [chain, branches])
def test_graphs_deeper_and_wider_than_the_stack(make):
    for verdict, other in pairs(make, 2400).items():
        assert compare(make(2400), other).verdict == verdict


def test_one_changed_constant_in_a_long_sum():
    def adding(odd):
        steps = "".join(f"t{i + 1} = Add(t{i}, {'odd' if i == 700 else 'one'}) " for i in range(1500))
        return model(constant("one", 1) + constant("odd", odd) + f"t0 = Abs(x) {steps} y = Abs(t1500)")

    report = compare(adding(1.5), adding(1.51), inputs=[np.float32([1])])
    assert report.first_divergence.a.value == "t701"
