"""`agrees` rests on numbers, and the report says how close they were."""

import numpy as np
import pytest

from scatterfuncs.equivalence import compare
from tests.equivalence.models import constant, model, run

OPEN = "(float[N] x) => (y)"


@pytest.mark.parametrize(
    ("op", "shape", "options"),
    [("ReduceMean", (1000, 1000), {"rtol": 1e-6, "atol": 0}), ("ReduceSum", (1, 10**6), {})],
)
def test_a_small_error_in_a_long_sum_is_a_difference(op, shape, options):
    signature = "(float[N, M] x) => (y)"
    a, b = (
        model(f"y = {op}(x)", signature),
        model(constant("c", 1.002) + f"t = {op}(x) y = Mul(t, c)", signature),
    )
    assert compare(a, b, inputs=[np.ones(shape, np.float32)], **options).verdict == "different"


def test_the_allowance_for_rounding_is_shown():
    signature = "(float[1] x, float[1] z) => (y)"
    a, b = model("t = Add(x, z) y = Sub(t, z)", signature), model("t = Sub(z, z) y = Add(x, t)", signature)
    report = compare(a, b, inputs=[[0.1], [100.0]])
    error = abs(np.float32(0.1) + np.float32(100) - np.float32(100) - np.float32(0.1))
    assert report.verdict == "agrees"
    assert error <= report.errors["y"].rounding < 1e-4
    assert f"allowance for rounding {report.errors['y'].rounding:.2g}" in str(report)


def test_nan_or_empty_on_both_sides_is_no_evidence():
    a, b = model("y = Sqrt(x)"), model("y = Log(x)")
    report = compare(a, b, inputs=[{"x": [-1.0]}, {"x": np.float32([])}])
    assert (report.verdict, report.tried.compared, report.tried.vacuous) == ("unknown", 0, 2)
    assert "2 more gave only NaN or empty outputs" in str(report)
    assert compare(a, b, ranges={"x": (-9, -1)}, trials=4).verdict == "unknown"


def test_an_output_that_is_proved_lends_no_evidence_to_another():
    a, b = (model(f"y = {op}(x) n = Neg(x)", "(float[N] x) => (y, n)") for op in ("Sqrt", "Log"))
    assert compare(a, b, inputs=[[-1.0]]).verdict == "unknown"


def test_an_untested_output_is_named():
    a = model("y = Sqrt(x) n = Neg(x)", "(float[N] x) => (y, n)")
    b = model("y = Log(x) n = Abs(x)", "(float[N] x) => (y, n)")
    assert compare(a, b, inputs=[[-1.0]]).notes[0].endswith("untested: y")


def attention(bias):
    body = "m = Cast<to = 1>(keep) i = Sub(one, m) b = Mul(i, low) t = Tanh(x) s = Add(t, b) y = Softmax(s)"
    return model(
        constant("one", 1) + constant("low", bias) + body, "(float[B, N] x, int64[B, N] keep) => (y)"
    )


def test_masks_get_0_and_1():
    report = compare(attention(-3.4e38), attention(-1e4), ranges={"x": (-5, 5)}, trials=36)
    assert (report.verdict, report.tried.ranges["keep"]) == ("agrees", (0, 1))
    assert report.tried.vacuous < report.tried.compared / 5
    assert set(compare(attention(-3.4e38), attention(-1)).counterexample["keep"].flat) == {0, 1}


@pytest.mark.parametrize("kind", ["float", "float16", "int64", "int8"])
def test_ranges_bound_inputs_and_counterexamples(kind):
    signature = f"(bool c, {kind}[N] x) => (y)"
    a, b = model("y = Abs(x)", signature), model("y = Identity(x)", signature)
    assert compare(a, b, ranges={"x": (0, 100), "c": (1, 1)}, trials=12).verdict == "agrees"
    found = compare(a, b, ranges={"x": (-30.1, -20.1)}).counterexample["x"].astype(float)
    assert -30.1 <= found.min() <= found.max() <= -20.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ranges": {"w": (0, 1)}}, r"ranges must name inputs of a \(x\); got 'w'"),
        ({"ranges": {"x": (1, 0)}}, "the lower first"),
        ({"ranges": {"x": 1}}, "two finite numbers"),
        ({"ranges": {"x": (0.2, 0.8)}}, "a value of the type int64"),
        ({"ranges": [0, 1]}, "ranges must be a dict"),
        ({"match": "order"}, "match must be"),
    ],
)
def test_bad_options_are_refused_even_with_a_proof(options, words):
    a = model("y = Neg(x)", "(int64[N] x) => (y)")
    with pytest.raises((ValueError, TypeError), match=words):
        compare(a, a, **options)


TESTS = constant("p", 101, "int64") + constant("q", 102, "int64") + "s = Equal(x, p) t = Equal(z, q) "
RARE = {
    "a length through int16": ("s = Shape(x) t = Cast<to = 5>(s) y = Cast<to = 7>(t)", "y = Shape(x)", OPEN),
    "a count through int16": (
        "t = Cast<to = 5>(n) u = Cast<to = 7>(t) y = ConstantOfShape(u)",
        "y = ConstantOfShape(n)",
        "(int64[1] n) => (y)",
    ),
    "two numbers at once": (TESTS + "y = And(s, t)", "y = Less(x, x)", "(int64 x, int64 z) => (y)"),
    "the same in arrays": (TESTS + "y = And(s, t)", "y = Less(x, x)", "(int64[N] x, int64[N] z) => (y)"),
    "an integer's default": ("y = Mul(x, k)", "y = Div(x, k)", "(int64[N] x, int64 k = {1}) => (y)"),
}


@pytest.mark.parametrize(("a", "b", "signature"), RARE.values(), ids=RARE)
def test_rare_inputs_are_found(a, b, signature):
    a, b = model(a, signature), model(b, signature)
    report = compare(a, b)
    assert report.verdict == "different"
    assert compare(a, b, inputs=report.counterexample).verdict == "different"


def test_statistics_cover_every_given_set():
    a, b = model("y = Tanh(x)"), model("y = Softsign(x)")
    sets = [{"x": np.random.default_rng(n).normal(size=500).astype(np.float32) * n} for n in (1, 9)]
    x, y = (np.array([run(m, feeds)[0] for feeds in sets], float) for m in (a, b))
    error = compare(a, b, inputs=sets).errors["y"]
    assert (error.finite, error.unmatched, error.max_absolute) == (1000, 0, abs(x - y).max())
    assert error.max_relative == (abs(x - y) / np.maximum(abs(x), abs(y))).max()
    assert error.percentiles == {p: np.percentile(abs(x - y), p) for p in (50, 90, 99)}
    cosines = (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    assert error.cosine == pytest.approx(cosines.min())
    passing = error.passing_tolerance
    assert [bool(compare(a, b, inputs=sets, rtol=t, atol=t)) for t in (passing, passing * 0.9)] == [
        True,
        False,
    ]


def test_no_tolerance_passes_a_nan_or_another_integer():
    error = compare(model("y = Sqrt(x)"), model("y = Abs(x)"), inputs=[[-1.0, 1.0]]).errors["y"]
    assert (error.finite, error.unmatched, error.passing_tolerance) == (1, 1, None)
    a, b = (model(f"y = Identity({name})", "(int64 x, int64 z) => (y)") for name in "xz")
    error = compare(a, b, inputs=[2**60, 2**60 + 1]).errors["y"]
    assert (error.max_absolute, error.passing_tolerance) == (1, None)
