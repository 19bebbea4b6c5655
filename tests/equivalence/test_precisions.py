"""`compare` as a gate for half and int8 copies."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from scatterfuncs.equivalence import compare
from scatterfuncs.equivalence.run import execution
from tests.equivalence.models import branch, constant, model

LOOSE = {"rtol": 1e-2, "atol": 1e-2}
NORM = "[square] s = Mul(h, h) m = ReduceMean(s) r = Sqrt(m) o = Div(h, r)"


def between_casts(body, to):
    return model(f"h = Cast<to = {to}>(x) {body} y = Cast<to = 1>(o)")


def test_an_overflow_in_a_norm_is_a_difference_and_is_named():
    report = compare(between_casts(NORM, 1), between_casts(NORM, 10), inputs=[[300, 400]], **LOOSE)
    assert "is 0.8485281 in a and 0.0 in b" in report.reason
    assert (report.first_divergence.b.node, report.first_divergence.how) == ("square", "s overflows in b")


@pytest.mark.parametrize(("to", "large"), [(10, 2048), (16, 256)])
@pytest.mark.parametrize("nested", [False, True])
def test_each_half_result_is_rounded(to, large, nested):
    body = "d = Div(h, h) p = Add(h, d) {} = Sub(p, h)"
    always = "z = Size(x) c = Cast<to = 9>(z) "
    body = always + branch("c", body.format("t"), "e = Neg(h)", "o") if nested else body.format("o")
    a, b = between_casts(body, 1), between_casts(body, to)
    assert compare(a, b, inputs=[[large]]).reason == "output y is 1.0 in a and 0.0 in b"
    assert compare(a, b, inputs=[[large / 2]]).verdict == "agrees"


@pytest.mark.parametrize(("casts", "first_lost"), [([10], 2049), ([1, 10], 2049), ([16], 257), ([3], 128)])
def test_an_index_that_went_through_a_narrow_type(casts, first_lost):
    signature = "(float[N] x, int64[M] i0) => (float[M] y)"
    chain = "".join(f"i{n + 1} = Cast<to = {to}>(i{n}) " for n, to in enumerate([*casts, 7]))
    report = compare(
        model("y = Gather(x, i0)", signature), model(f"{chain} y = Gather(x, i{len(casts) + 1})", signature)
    )
    assert (report.verdict, report.counterexample["i0"].max()) == ("different", first_lost)


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_float_types_are_compared_by_value(kind):
    a, half = model("y = Exp(x)"), f"({kind}[N] x) => ({kind}[N] y)"
    assert compare(a, model("y = Exp(x)", half), inputs=[[0.5, 2]]).verdict == "agrees"
    assert compare(a, model("y = Abs(x)", half), inputs=[[0.5, 2]]).verdict == "different"
    assert "inf in b" in compare(a, model("y = Exp(x)", half.replace("bf", "f")), inputs=[[12]]).reason
    assert (
        compare(
            model("y = Floor(x)"), model("y = Cast<to = 7>(x)", "(float[N] x) => (y)"), inputs=[[1]]
        ).verdict
        == "different"
    )


@pytest.mark.parametrize(
    ("factors", "options", "passes"),
    [
        ("1, 1.1", {"min_cosine": 0.998}, True),  # 2.1 / sqrt(2 * 2.21) = 0.99887
        ("1, 1.1", {"min_cosine": 0.999}, False),
        ("1, 1.1", {"min_cosine": 0.998, "rtol": 0.01}, False),
        ("1, 1.1", {"min_cosine": 0.999, "rtol": 0.5}, False),
        ("0, 0", {"min_cosine": 0.5}, False),
        ("1, inf", {"min_cosine": 0.5}, False),
        ("1, 1", {"min_cosine": 1}, True),
    ],
)
def test_min_cosine(factors, options, passes):
    scaled = model(constant("k", factors, "float[2]") + "y = Mul(x, k)")
    assert bool(compare(model("y = Abs(x)"), scaled, inputs=[[1, 1]], **options)) == passes


@pytest.mark.parametrize("bad", [1.5, "high", float("nan")])
def test_min_cosine_must_be_a_cosine(bad):
    with pytest.raises(ValueError, match="min_cosine must be a number from -1 to 1"):
        compare(model("y = Abs(x)"), model("y = Abs(x)"), min_cosine=bad)


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    """An outlier coarsens the weights of layer 3 a lot, and those of layer 1 a little."""
    layers = "".join(f"[layer{i}] x{i + 1} = MatMul(x{i}, w{i}) " for i in range(5))
    proto = model(layers, "(float[N, 32] x0) => (float[N, 32] x5)")
    del proto.opset_import[1]
    rng = np.random.default_rng(0)
    weights = np.linalg.qr(rng.normal(size=(5, 32, 32)))[0].astype(np.float32)
    weights[[0, 2], :, 0] = 0  # so the outliers never count
    weights[1, 0, 0], weights[3, 0, 0] = 4, 16
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights))
    path = tmp_path_factory.mktemp("int8") / "int8.onnx"
    quantization.quantize_dynamic(
        onnx.ModelProto.FromString(proto.SerializeToString()), path, reduce_range=True
    )
    return proto, path, {"x0": rng.normal(size=(16, 32)).astype(np.float32)}


def test_layers_are_ranked_by_the_error_that_they_add(quantised):
    a, b, feeds = quantised
    report = compare(a, b, inputs=feeds, min_cosine=0.999)
    assert [point.node for point in report.ranking[:2]] == ["layer3", "layer1"]
    assert report.first_divergence.a.node == "layer3"
    assert all(
        text.index("MatMul layer3") < text.index("MatMul layer1") for text in (str(report), report.to_html())
    )


def test_a_pass_on_given_inputs_searches_for_no_cause(quantised, monkeypatch):
    monkeypatch.setattr(execution, "error_profile", None)
    a, b, feeds = quantised
    assert compare(a, b, inputs=feeds, min_cosine=0.8).verdict == "agrees"


def test_a_fused_norm_is_not_reported_as_a_changed_constant():
    stored = "float[3] weight = {1, 2, 3}, float[3] bias = {4, 5, 6}, float eps = {1e-5}"
    spelled = """m = ReduceMean(x) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s) e = Add(v, eps) r = Sqrt(e)
        n = Div(d, r) w = Mul(n, weight) y = Add(w, bias)"""
    a, b = (
        model(body, "(float[3] x) => (float[3] y)", stored=stored)
        for body in (spelled, "y = LayerNormalization(x, weight, bias)")
    )
    report = compare(a, b, inputs=[[1, 5, 2]])
    assert (report.verdict, report.first_difference.how) == (
        "agrees",
        "a has Add where b has LayerNormalization",
    )


def test_an_overflow_is_shown_ahead_of_rounding():
    a, b = (between_casts("o = Mul(h, h)", to) for to in (1, 10))
    reason = compare(a, b, inputs=[[0.1, 300]]).reason
    assert reason == "output y at [1] is 90000.0 in a and inf in b (1 of 2 elements differ)"
