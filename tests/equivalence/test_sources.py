"""Every kind of argument, in any mix."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript
import pytest
from onnxscript import FLOAT, opset18 as op

import scatterfuncs as sf
from scatterfuncs.equivalence import compare
from scatterfuncs.equivalence.model import loading
from tests.equivalence.models import model


@onnxscript.script()
def rectify(x: FLOAT["N"]) -> FLOAT["N"]:
    return op.Relu(x)


@onnxscript.script()
def magnitude(x: FLOAT["N"]) -> FLOAT["N"]:
    return op.Abs(x)


@onnxscript.script()
def caller(x: FLOAT["N"]) -> FLOAT["N"]:
    return rectify(x)


def forms(function, folder):
    proto = function.to_model_proto()
    onnx.save(proto, path := folder / f"{function.name}.onnx")
    loaded = ir.from_proto(proto)
    graph = loaded.graph
    view = ir.GraphView(graph.inputs, graph.outputs, nodes=list(graph))
    protos = proto, proto.graph, function.to_function_proto()
    return [function, *protos, loaded, graph, view, function.function_ir, path, str(path)]


def test_any_two_forms_of_a_function_are_identical(tmp_path):
    for a, b in itertools.product(forms(rectify, tmp_path), repeat=2):
        assert compare(a, b).verdict == "identical", (type(a), type(b))


def test_every_form_runs(tmp_path):
    for a, b in zip(forms(rectify, tmp_path), reversed(forms(magnitude, tmp_path)), strict=True):
        assert compare(a, b).counterexample["x"].min() < 0


def test_arguments_are_left_as_they_are():
    a, b = model("y = Relu(x)", "(x) => (y)").graph, ir.from_proto(model("y = Abs(x)"))
    before = a.SerializeToString(), str(b)
    assert compare(a, b).verdict == "different"
    assert (a.SerializeToString(), str(b)) == before


def test_a_function_without_its_callees_cannot_be_run():
    assert compare(caller, rectify).verdict == "equivalent"
    report = compare(caller.to_function_proto(), rectify)
    assert report.verdict == "unknown"
    assert "this::rectify" in report.reason


def test_ir_values_that_share_a_name_are_kept_apart():
    def build(captured):
        graph = ir.from_proto(
            model(
                "p = Neg(x) y = If(c) <then_branch = a () => (t) { q = Abs(x) t = Exp(" + captured + ") },"
                " else_branch = b () => (e) { e = Neg(p) }>",
                "(float[N] x, bool c) => (float[N] y)",
            )
        ).graph
        next(node for node in graph.all_nodes() if node.op_type == "Abs").outputs[0].name = "p"
        return graph

    assert compare(build("p"), build("q")).verdict == "different"


def weighted(weights, path=None):
    proto = model("y = MatMul(x, w)", "(float[N, 64] x) => (float[N, 64] y)")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    if path:
        path.parent.mkdir()
        onnx.save(proto, path, save_as_external_data=True, location="weights")
    return path or proto


WEIGHTS = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
CHANGED = WEIGHTS + (np.arange(64 * 64).reshape(64, 64) == 70).astype(np.float32)


def test_external_data_counts_by_its_content(tmp_path):
    a, b = weighted(WEIGHTS, tmp_path / "a/m.onnx"), weighted(CHANGED, tmp_path / "b/m.onnx")
    assert a.read_bytes() == b.read_bytes()
    assert compare(a, weighted(WEIGHTS)).verdict == compare(a, ir.load(a)).verdict == "identical"
    report = compare(a, b)
    assert report.verdict == "different"
    assert "1 of 4,096 elements: at [1, 6]" in report.first_difference.how


def test_heavy_models_run_side_by_side(tmp_path):
    weights = np.ones((64, 2**16 + 1), np.float32)
    for name, factor in (("a", 1), ("b", 3)):
        proto = model("y = MatMul(x, w)", "(float[N, 64] x) => (y)")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weights * factor, "w"))
        onnx.save(proto, tmp_path / f"{name}.onnx")
    report = compare(tmp_path / "a.onnx", tmp_path / "b.onnx", inputs=[np.ones((1, 64), np.float32)])
    assert report.reason.startswith("output y at [0, 0] is 64.0 in a and 192.0 in b")


def test_a_proto_whose_external_data_is_elsewhere_is_refused(tmp_path):
    proto = onnx.load(weighted(WEIGHTS, tmp_path / "a/m.onnx"), load_external_data=False)
    with pytest.raises(ValueError, match="pass the model's path"):
        compare(proto, proto)


def test_weights_too_large_for_a_proto_go_by_way_of_a_file(monkeypatch):
    monkeypatch.setattr(loading, "_EMBEDDED_BYTES", 1000)
    a, b = weighted(WEIGHTS), ir.from_proto(weighted(CHANGED))
    assert compare(a, b).reason.startswith("output y at [0, 6]")
    assert not isinstance(b.graph.initializers["w"].const_value, ir.ExternalTensor)


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        (3, TypeError, "b must be a script function.*got int"),
        (sf.scatter_nd, TypeError, r"\.function\(\)"),
        ("absent.onnx", ValueError, "absent.onnx: no such file"),
        (onnx.ModelProto(), ValueError, "b must be a model with a graph"),
        (model("y = Neg(w)"), ValueError, "b cannot be compared.*'w', which nothing defines"),
        (model("t = Neg(y) y = Neg(t)"), ValueError, "cycle"),
        (model("y = Neg(x) y = Abs(x)"), ValueError, "'y' twice"),
    ],
)
def test_bad_arguments(given, error, words):
    with pytest.raises(error, match=words):
        compare(rectify, given)
