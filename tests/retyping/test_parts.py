"""What `retype` does not convert comes through once and unchanged."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import scatterfuncs as sf
from tests import text_models
from tests.text_models import model, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def label(part, text):
    part.doc_string = f"doc of {text}"
    if hasattr(part, "metadata_props"):
        part.metadata_props.add(key="about", value=f"note on {text}")
    return text


@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize("external", [False, True])
def test_labels_come_through_once_and_the_caller_keeps_its_own(external, keep_io_types, tmp_path):
    proto = model(
        """(float[300] x) => (float[300] y) <float[300] p> { c = Constant<value = float {0.5}>()
        p = Mul(x, w) [kept] q = Add(p, w) y = Add(q, c) }""",
        "spare (a) => (b) { b = Neg(a) }",
    )
    graph = proto.graph
    graph.initializer.append(numpy_helper.from_array(np.ones(300, np.float32), "w"))
    constant = graph.node[0].attribute[0]
    parts = [proto, graph, *graph.node, constant, constant.t, *graph.initializer, *proto.functions]
    texts = [
        label(part, f"<{i}>")
        for i, part in enumerate([*parts, *graph.input, *graph.output, *graph.value_info])
    ]
    annotation = graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    given, before, keep = proto, proto.SerializeToString(), ["kept"]
    if external:
        onnx.save(
            onnx.ModelProto.FromString(before), given := tmp_path / "m.onnx", save_as_external_data=True
        )
    half = sf.retype(given, "float16", keep=keep, keep_io_types=keep_io_types)
    after = half.SerializeToString()
    for text in (f"{kind} {text}".encode() for text in texts for kind in ("doc of", "note on")):
        assert after.count(text) == before.count(text), text
    assert list(half.graph.quantization_annotation) == [annotation]
    assert [node.name for node in half.graph.node if "#" in node.name] == []
    assert (proto.SerializeToString(), keep) == (before, ["kept"])


def test_a_sparse_weight_stays_sparse():
    proto = model("(float[4] x) => (float[4] y) { y = Add(x, w) }")
    values, places = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([2]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4]))
    half = sf.retype(proto, "float16")
    assert half.graph.sparse_initializer[0].values.data_type == onnx.TensorProto.FLOAT16
    expected = model("(float[4] x) => (float[4] y) <float[4] w = {0, 0, 5, 0}> { y = Add(x, w) }")
    assert sf.compare(expected, half, inputs=[[1, 2, 3, 4]]).verdict == "agrees"


@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize("to", ["float16", "float32"])
@pytest.mark.parametrize(("operands", "expected"), [("x, f", [0.5, 2]), ("f, x", [2, 0.5])])
def test_a_stale_declared_type_is_discarded(operands, expected, to, keep_io_types):
    proto = model(
        f"(float16[2] x, int64[2] n) => (float16[2] y) <float16[7] f> {{ f = Cast<to = 1>(n) y = Div({operands}) }}"
    )
    dtype = np.float16 if keep_io_types else to
    (y,) = run(
        sf.retype(proto, to, keep_io_types=keep_io_types), x=np.array([1, 6], dtype), n=np.int64([2, 3])
    )
    assert (y.tolist(), y.dtype) == (expected, dtype)


def test_more_external_weights_than_file_handles(tmp_path):
    resource = pytest.importorskip("resource")
    adds = " ".join(f"x{i + 1} = Add(x{i}, w{i})" for i in range(300))
    proto = model(f"(float[256] x0) => (float[256] x300) {{ {adds} }}")
    proto.graph.initializer.extend(
        numpy_helper.from_array(np.ones(256, np.float32), f"w{i}") for i in range(300)
    )
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        with warnings.catch_warnings(action="error"):  # so it was run, too
            half = sf.retype(tmp_path / "m.onnx", "float16")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(run(half, x0=np.zeros(256, np.float16))[0], 300)


def test_functions_that_double_at_each_level_are_retyped_without_a_run():
    levels = [f"f{i + 1} (x) => (y) {{ t = local.f{i}(x) y = local.f{i}(t) }}" for i in range(16)]
    graph = "(float[4] x) => (float[4] y) { y = local.f16(x) }"
    with pytest.warns(UserWarning, match="could not be run, .*inlining its functions adds"):
        result = sf.retype(text_models.model(graph, "f0 (x) => (y) { y = Tanh(x) }", *levels), "float16")
    assert result.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
