"""Across precisions, the node at which the error jumps; and the page that shows it."""

import html.parser
import json

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from scatterfuncs.equivalence import compare
from tests.equivalence.models import branch, constant, model
from tests.equivalence.mutations import disguised

X = {"x": np.random.default_rng(9).normal(size=(8, 16)).astype(np.float32)}
LOOSE = {"rtol": 1e-2, "atol": 1e-2}


def network(faulty=None):
    layers = "".join(
        f"[product{i}] m{i} = MatMul({f'r{i - 1}' if i else 'x'}, w{i})"
        f" [act{i}] r{i} = {'Abs' if i == faulty else 'Relu'}(m{i}) "
        for i in range(4)
    )
    proto = model(layers + "y = Tanh(r3)", "(float[N, 16] x) => (float[N, 16] y)")
    weights = np.random.default_rng(0).normal(size=(4, 16, 16)).astype(np.float32) / 3
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights))
    return proto


def half(proto):
    return convert_float_to_float16(proto, keep_io_types=True)


@pytest.mark.parametrize("faulty", range(4))
@pytest.mark.parametrize("renamed", [False, True])
def test_a_changed_node_in_a_float16_copy_is_named(faulty, renamed):
    b = half(network(faulty))
    report = compare(network(), disguised(b, np.random.default_rng(0)) if renamed else b, **LOOSE)
    assert (report.first_divergence.a.node, report.first_divergence.b.op_type) == (f"act{faulty}", "Abs")
    assert report.first_difference.how == "a has Relu where b has Abs"


def test_a_sound_copy_agrees_and_has_a_profile():
    report = compare(network(), half(network()), ranges={"x": (-2, 2)}, trials=12, **LOOSE)
    assert report.verdict == "agrees"
    assert [point.op_type for point in report.profile] == ["MatMul", "Relu"] * 4 + ["Tanh"]
    assert all(0 < point.error < 1e-2 for point in report.profile)
    assert json.loads(report.to_json())["profile"][0]["node"] == "product0"


@pytest.mark.parametrize("static", [False, True])
def test_a_changed_node_in_an_int8_copy_is_named(static, tmp_path):
    class Reader(quantization.CalibrationDataReader):
        sets = iter([X])

        def get_next(self):
            return next(self.sets, None)

    proto, path = network(2), tmp_path / "int8.onnx"
    del proto.opset_import[1]
    if static:
        quantization.quantize_static(proto, path, Reader())
    else:
        quantization.quantize_dynamic(proto, path)
    assert compare(network(), path, inputs=X, rtol=0.1, atol=0.1).first_divergence.a.node == "act2"


def test_an_overflow_is_named():
    def build(to):
        return model(
            f"h = Cast<to = {to}>(x) n = Abs(h) [square] s = Mul(n, n) r = Sqrt(s) y = Cast<to = 1>(r)"
        )

    assert compare(build(1), build(10), inputs=[[1.0, 300.0]], **LOOSE).error_jump.a.node == "square"


def step(op):
    return f"p = Sin(v) q = Sub(p, h) [act] r = {op}(q) w = Tanh(r)"


BODIES = {
    "Loop": lambda op: f'o = Loop(n, "", h) <body = b (int64 i, bool c, v) => (c, w) {{ {step(op)} }}>',
    "Scan": lambda op: (
        "a = Constant<value_ints = [0]>() u = Unsqueeze(h, a) s = Concat<axis = 0>(u, u, u)"
        f" o = Scan(h, s) <num_scan_inputs = 1, body = b (v, e) => (w) {{ {step(op)} }}>"
    ),
    "If in Loop": lambda op: (
        'o = Loop(n, "", h) <body = b (int64 i, bool c, v) => (c, z) { k = Cast<to = 9>(i) '
        + branch("k", step(op) + " t = Neg(w)", "e = Cos(v)", "z")
        + "}>"
    ),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_changed_node_within_a_loop_is_named(body):
    a, b = (
        model(constant("n", 4, "int64") + f"h = Cast<to = {to}>(x) {body(op)} y = Cast<to = 1>(o)")
        for to, op in ((1, "Relu"), (10, "Abs"))
    )
    found = compare(a, b, inputs=[[0.5, -1.0, 2.0]], **LOOSE).first_divergence
    assert (found.a.node, found.b.op_type) == ("act", "Abs")
    assert found.how.endswith("in iteration 0")


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_plot_and_both_graphs_and_names_stay_text():
    evil = '"><script src=//x>&lt;</svg>'
    a, b = (onnx.compose.add_prefix(proto, evil) for proto in (network(), half(network(1))))
    report = compare(a, b, **LOOSE)
    page = Page(report.to_html())
    assert page.tags.count("svg") == 3
    assert page.tags.count("circle") == len(report.profile) + 1
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert f"node {evil}act1" in page.text


@pytest.mark.parametrize("body", ["y = Neg(x)", "y = Abs(x)", "y = local.This(x)", "y = Cast<to = 7>(x)"])
def test_every_verdict_has_a_page(body):
    report = compare(model("y = Neg(x)"), model(body, "(float[N] x) => (y)"))
    assert report.verdict + report.reason in Page(report.to_html()).text
