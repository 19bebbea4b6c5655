"""What a report says, and the options that shape it."""

import json

import ml_dtypes
import numpy as np
import pytest

from scatterfuncs.equivalence import Counterexample, assert_equivalent, compare
from tests.equivalence.models import BINARY, branch, constant, function, model

A = model("p = Add(x, x) [kink] q = Relu(p) r = Exp(q) y = Sqrt(r)")
B = model(constant("two", 2) + "p = Mul(x, two) [kink] q = Abs(p) r = Exp(q) y = Sqrt(r)")
RELU, ABS = model("y = Relu(x)"), model("y = Abs(x)")


def test_the_first_difference_is_not_always_the_first_divergence():
    report = compare(A, B)
    assert report.first_difference.how == "a has Add where b has Mul"
    assert (report.first_divergence.a.node, report.first_divergence.b.op_type) == ("kink", "Abs")
    assert report.counterexample["x"].shape == (1,)


def test_text():
    a, b = (model(f"t = Neg(x) [act] u = LeakyRelu<alpha = {alpha}>(t) y = Abs(u)") for alpha in (0.5, 0.25))
    assert str(compare(a, b, inputs=[[4.0]])) == (
        "different: output y is 2.0 in a and 1.0 in b\n"
        "\n"
        "First difference: attribute alpha of LeakyRelu is 0.5 in a and 0.25 in b\n"
        "  a:   t = Neg(x)\n"
        "     > u = LeakyRelu<alpha=0.5>(t)    (node act)\n"
        "       y = Abs(u)\n"
        "  b:   t = Neg(x)\n"
        "     > u = LeakyRelu<alpha=0.25>(t)    (node act)\n"
        "       y = Abs(u)\n"
        "\n"
        "Counterexample:\n"
        "  x = float32[1] {4.0}\n"
        "\n"
        "First value to diverge: u is -2.0 in a and -1.0 in b\n"
        "  a: > u = LeakyRelu<alpha=0.5>(t)    (node act)\n"
        "  b: > u = LeakyRelu<alpha=0.25>(t)    (node act)\n"
        "\n"
        "Tried: 1 set of inputs with seed 0\n"
        "  values: as given\n"
        "  tolerance: float32 rtol 2.4e-07, atol 1.2e-38\n"
        "\n"
        "Note: both ran without onnxruntime's optimiser, which a default session uses; the back end\n"
        "    onnxruntime-optimized has it"
    )


@pytest.mark.parametrize(
    ("a", "b", "how"),
    [
        ("t = Neg(x) y = Sub(t, x)", "t = Neg(x) y = Sub(t, z)", "input 1 of Sub is x in a and z in b"),
        ("t = Neg(x) y = Add(t, z)", "t = Abs(x) y = Add(z, t)", "a has Neg where b has Abs"),
        (
            constant("c", 1) + "y = Add(x, c)",
            constant("c", 2) + "y = Add(x, c)",
            "a constant is 1.0 in a and 2.0 in b",
        ),
        ("y = Elu(x)", "y = Elu<alpha = 2.0>(x)", "attribute alpha of Elu is 1.0 in a and 2.0 in b"),
        ("t = Relu(x) y = Exp(t)", "y = Exp(x)", "a has Relu where b has the input x"),
        ("y = Sum(x, z, z)", "y = Sum(x, z)", "the number of inputs of Sum is 3 in a and 2 in b"),
    ],
)
def test_how_nodes_differ(a, b, how):
    assert compare(model(a, BINARY), model(b, BINARY)).first_difference.how == how


def test_places_within_calls_and_arms():
    def build(op):
        body = branch("c", f"n = Neg(v) k = {op}(n) t = Exp(k)", "e = Neg(v)", "r")
        return model(
            "y = local.f(x, c)", "(float[N] x, bool c) => (y)", functions=function("f", "(v, c) => (r)", body)
        )

    report = compare(build("Sin"), build("Cos"))
    assert (report.first_difference.a.op_type, report.first_difference.a.scope) == (
        "Sin",
        "f > If.then_branch",
    )
    assert report.first_divergence.a.value == "f/k"


def test_arms_that_were_not_reached_are_counted():
    a, b = (
        model("n = Size(x) c = Less(n, n) " + branch("c", f"t = {op}(x)", "e = Neg(x)"))
        for op in ("Sin", "Cos")
    )
    report = compare(a, b, trials=2)
    assert report.tried.arms == {"a": (1, 2), "b": (1, 2)}
    assert "If arms reached: 1 of 2 in a" in str(report)


def test_a_seed_reproduces_a_report():
    a, b = (model(f"y = {op}(x)", "(float[20] x) => (y)") for op in ("Floor", "Ceil"))
    first, again, other = (compare(a, b, seed=seed).to_json() for seed in (1, 1, 2))
    assert first == again != other


def test_json_is_strict():
    a, b = model("y = IsNaN(x)", "(float x) => (y)"), model("y = Less(x, x)", "(float x) => (y)")
    data = json.loads(compare(a, b).to_json(), parse_constant=pytest.fail)
    assert data["verdict"] == "different"
    assert data["counterexample"] == {"x": {"dtype": "float32", "shape": [], "values": "NaN"}}
    assert data["first_difference"]["a"]["op_type"] == "IsNaN"


def test_names_stay_text():
    proto = model("y = Abs(x)")
    proto.graph.node[0].name = "evil\x1b[2J\nname"
    assert r"evil\x1b[2J\nname" in str(compare(RELU, proto))


def test_a_saved_counterexample_replays(tmp_path):
    report = compare(RELU, ABS)
    report.counterexample.save(path := tmp_path / "inputs")
    assert compare(RELU, ABS, inputs=path).reason == report.reason
    np.testing.assert_array_equal(np.load(path)["x"], report.counterexample["x"])


def test_every_kind_of_value_is_saved(tmp_path):
    saved = Counterexample(
        {
            "file": np.array([-0.0, np.nan]),
            "../a/b": np.array([1.5], ml_dtypes.bfloat16),
            "words": np.array(["é", ""], object),
            "items": [np.array(1), np.array([2, 3])],
            "absent": None,
        }
    )
    saved.save(tmp_path / "inputs.npz")
    assert repr(Counterexample.load(tmp_path / "inputs.npz")) == repr(saved)


def test_assert_equivalent():
    doubled, summed = model(constant("c", 2) + "y = Mul(x, c)"), model("y = Add(x, x)")
    assert assert_equivalent(doubled, summed, trials=2).verdict == "agrees"
    with pytest.raises(
        AssertionError, match=r'(?s)^agrees.*a has Mul where b has Add.*Required: "equivalent"'
    ):
        assert_equivalent(doubled, summed, require="equivalent", trials=2)
    with pytest.raises(AssertionError, match="Counterexample"):
        assert_equivalent(RELU, ABS)
    with pytest.raises(AssertionError, match="unknown"):
        assert_equivalent(model("y = local.This(x)"), model("y = local.That(x)"))
    with pytest.raises(ValueError, match="require must be one of identical"):
        assert_equivalent(RELU, RELU, require="same")


UP, DOWN = np.float32([1, 2]), np.float32([-1])


@pytest.mark.parametrize(
    "inputs", [{"x": UP}, [UP], (UP,), UP, [[1, 2]], [{"x": UP}, [UP]], [UP.astype(">f4")]]
)
def test_only_the_given_inputs_are_tried(inputs):
    assert compare(RELU, ABS, inputs=inputs).verdict == "agrees"


def test_every_given_set_is_tried():
    report = compare(RELU, ABS, inputs=[[UP], {"x": DOWN}])
    assert report.tried.compared == 2
    np.testing.assert_array_equal(report.counterexample["x"], DOWN)


def test_tolerances():
    near, same = model(constant("c", 1.001) + "y = Mul(x, c)"), model("y = Identity(x)")
    assert [bool(compare(near, same, trials=12, rtol=rtol)) for rtol in (None, 1e-4, 1e-2)] == [
        False,
        False,
        True,
    ]
    assert [bool(compare(near, same, inputs=[UP], atol=atol)) for atol in (1e-3, 1e-2)] == [False, True]
    third = [model(constant("c", c) + f"y = {op}(x, c)") for op, c in (("Div", 3), ("Mul", 1 / 3))]
    assert compare(*third, rtol=0, atol=0).verdict == "different"


def test_signed_zeros_differ_on_request():
    a, b = model(constant("c", 0) + "y = Add(x, c)"), model("y = Identity(x)")
    assert [bool(compare(a, b, trials=12, signed_zeros=flag)) for flag in (False, True)] == [True, False]


def test_sizes_and_progress():
    lines = []
    a, b = (model(f"y = {op}(x)", "(float[N] x) => (y)") for op in ("Squeeze", "Identity"))
    report = compare(a, b, sizes={"N": [2, 40]}, trials=12, progress=lines.append)
    assert (report.verdict, report.tried.sizes) == ("agrees", {"N": [2, 40]})
    assert lines[-1] == f"tried {report.tried.compared} sets of inputs"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": {"w": UP}}, "inputs must have the names 'x'; got 'w'"),
        ({"inputs": [UP, UP]}, "one value for each of x; got 2"),
        ({"inputs": []}, "one value for each of x; got 0"),
        ({"inputs": [np.ones(2)]}, r"x as float32\[N\]; got float64\[2\]"),
        ({"inputs": [UP[None]]}, r"got float32\[1, 2\]"),
        ({"inputs": [None]}, "array of numbers or strings; got None"),
        ({"inputs": 3}, "inputs must be a dict"),
        ({"rtol": -1}, "rtol must be"),
        ({"atol": np.nan}, "atol must be"),
        ({"seed": -1}, "seed must be"),
        ({"trials": 0}, "trials must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"sizes": {"M": 2}}, r"symbolic dimensions \(N\); got 'M'"),
        ({"sizes": {"N": 2.5}}, "whole number"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        compare(RELU, ABS, **options)
