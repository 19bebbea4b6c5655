"""A proof never stands against what onnxruntime computes, or against the names of inputs and outputs."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from scatterfuncs.equivalence import compare
from tests.equivalence.models import constant, function, model, run

XZ, ZX = "(float[N] x, float[N] z) => (y)", "(float[N] z, float[N] x) => (y)"
PQ, QP = "(float[N] x) => (p, q)", "(float[N] x) => (q, p)"
VW, WV = (f"(float[N] x, float {m} = {{1}}, float {n} = {{1}}) => (y)" for m, n in ("vw", "wv"))


@pytest.mark.parametrize(
    ("a", "swapped", "reordered"),
    [
        (model("y = Sub(x, z)", XZ), model("y = Sub(z, x)", ZX), model("y = Sub(x, z)", ZX)),
        (
            model("p = Neg(x) q = Abs(x)", PQ),
            model("q = Neg(x) p = Abs(x)", QP),
            model("p = Neg(x) q = Abs(x)", QP),
        ),
        (
            model("t = Mul(x, v) y = Add(t, w)", VW),
            model("t = Mul(x, w) y = Add(t, v)", WV),
            model("t = Mul(x, v) y = Add(t, w)", WV),
        ),
    ],
    ids=["inputs", "outputs", "defaults"],
)
def test_the_same_names_are_matched_by_name(a, swapped, reordered):
    def verdicts(b):
        return [compare(a, b, match=match, trials=2).verdict for match in ("auto", "name", "position")]

    assert verdicts(swapped) == ["different", "different", "identical"]
    assert verdicts(reordered) == ["identical", "identical", "different"]
    assert "matched by position" in compare(a, swapped, match="position").notes[0]
    feeds = compare(a, swapped, trials=2).counterexample
    named = [dict(zip((v.name for v in m.graph.output), run(m, feeds), strict=True)) for m in (a, swapped)]
    assert any((named[0][name] != named[1][name]).any() for name in named[0])


def test_other_names_are_matched_by_position_unless_names_are_asked_for():
    a, b = model("y = Sub(x, z)", XZ), model("y = Sub(u, v)", "(float[N] u, float[N] v) => (y)")
    assert compare(a, b).verdict == "identical"
    report = compare(a, b, match="name")
    assert (report.verdict, report.reason) == ("different", "the inputs are x, z in a and u, v in b")


def test_given_inputs_are_run_and_checked_despite_a_proof():
    a = model("y = Neg(x)")
    report = compare(a, a, inputs=[[1.0, 2.0]])
    assert (report.verdict, report.tried.compared, report.errors["y"].max_absolute) == ("identical", 1, 0)
    with pytest.raises(ValueError, match="inputs must have the names 'x'"):
        compare(a, a, inputs={"w": [1.0]})


def test_a_proof_that_cannot_be_run_stands_with_a_note():
    a = model("y = local.Mystery(x)")
    report = compare(a, a, inputs=[[1.0]])
    assert report.verdict == "identical"
    assert report.notes[0].startswith("no run confirms the proof")


@pytest.mark.parametrize("inputs", [None, {"x": np.float16([0.1])}])
def test_a_rounding_that_onnxruntime_skips(inputs):
    signature = "(float16[N] x) => (y)"
    a = model(constant("c", 0.1) + "k = CastLike(c, x) y = Equal(x, k)", signature)
    b = model(constant("k", np.float16(0.1).view(np.uint16), "float16") + "y = Equal(x, k)", signature)
    feeds = {"x": np.float16([0.1])}
    same = np.array_equal(run(a, feeds), run(b, feeds))  # so on processors with float16 kernels
    assert compare(a, b, inputs=inputs).verdict == "equivalent"
    assert compare(a, b, inputs=inputs, backend="onnxruntime").verdict == (
        "equivalent" if same else "different"
    )


def shadowing(name):
    then = f"then_branch = p () => (float[N] t) <float {name} = {{5}}> {{ t = Add(x, {name}) }}"
    otherwise = "else_branch = q () => (float[N] e) { e = Add(x, w) }"
    return model(f"y = If(c) <{then}, {otherwise}>", "(float[N] x, bool c) => (y)", stored="float w = {1}")


def gelu_from(domain):
    proto = model("y = local.Gelu(x)", functions=function("Gelu", "(v) => (r)", "r = Neg(v)"))
    proto.graph.node[0].domain = proto.functions[0].domain = proto.opset_import[1].domain = domain
    return proto


def measured(*shape):
    proto = model("t = Neg(x) y = Shape(t)", "(float[N] x) => (y)")
    proto.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, shape))
    return proto


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (shadowing("w"), shadowing("own"), "initializer w shadows"),
        (gelu_from("com.microsoft"), gelu_from("local"), "com.microsoft::Gelu"),
        (measured(7), measured("N"), "declares t as float32[7]"),
    ],
    ids=["shadowing", "kernel", "stale shape"],
)
def test_what_a_runtime_may_read_otherwise_is_run_as_written(a, b, words):
    feeds = {"x": np.float32([1, 2]), "c": np.array(True)}
    sessions = [onnxruntime.InferenceSession(m.SerializeToString()) for m in (a, b)]
    results = [s.run(None, {v.name: feeds[v.name] for v in s.get_inputs()}) for s in sessions]
    assert not np.array_equal(*results)
    for report in (compare(a, b), compare(b, a)):
        assert report.verdict == "different"
        assert words in report.notes[0]
    assert compare(b, b).notes == ()


def test_large_weights_that_differ_in_one_bit_are_not_proved_alike():
    def with_weights(weights):
        proto = model("y = Mul(x, w)", "(float[20000] x) => (float[20000] y)")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        return proto

    ones = np.ones(20_000, np.float32)
    other = ones.copy()
    other.view(np.uint32)[1] ^= 1
    assert compare(with_weights(ones), with_weights(ones.copy())).verdict == "identical"
    assert compare(with_weights(ones), with_weights(other), inputs=[ones], rtol=0).verdict == "different"
