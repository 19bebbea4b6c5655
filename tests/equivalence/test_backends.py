"""One model on two back ends, each with a real difference."""

import os
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from scatterfuncs.cli import main
from scatterfuncs.equivalence import compare
from tests import webgpu
from tests.equivalence.models import constant, model, run

SMOOTH = model("s = Sin(x) m = Mul(s, x) y = Tanh(m)")
X = {"x": np.float32([0.5, -1, 3])}
OVERFLOW = model("n = Abs(x) s = Mul(n, n) [root] r = Sqrt(s) y = Neg(r)", "(float16[N] x) => (float16[N] y)")
# The optimiser turns x * (1 / z) into x / z, which does not overflow where 1 / z does.
FUSED = model(
    constant("one", 1) + "z = Abs(x) r = Div(one, z) [product] m = Mul(r, x) y = Neg(m)",
)
WIDE = model(
    constant("k", 100_000, "int64") + "n = Abs(x) [product] m = Mul(n, k) y = Neg(m)",
    "(int64[N] x) => (int64[N] y)",
)


def first_node(proto, backend, x):
    report = compare(proto, proto, backend=backend, inputs={"x": x})
    assert report.verdict == "different"
    return report.first_divergence.a.node


def test_the_optimiser():
    assert first_node(FUSED, ("onnxruntime", "onnxruntime-optimized"), np.float32([1e-39, 2])) == "product"


def test_openvino_computes_int64_in_32_bits():
    pytest.importorskip("openvino")
    assert first_node(WIDE, ("onnxruntime", "openvino"), np.int64([1, 100_000])) == "product"
    assert compare(SMOOTH, SMOOTH, backend=("onnxruntime", "openvino"), inputs=X).verdict == "agrees"


@webgpu.required
def test_webgpu_overflows_where_the_cpu_provider_does_not():
    # As an output, the square is infinite on both. The CPU provider hands it to Sqrt in float32.
    assert first_node(OVERFLOW, ("onnxruntime", webgpu.PROVIDER), np.float16([1, 300])) == "root"
    assert compare(SMOOTH, SMOOTH, backend=("onnxruntime", webgpu.PROVIDER), inputs=X).verdict == "agrees"


@pytest.mark.parametrize("backend", ["reference", "onnxruntime-optimized", "CPUExecutionProvider"])
def test_a_given_back_end_runs_even_identical_models(backend):
    report = compare(SMOOTH, SMOOTH, backend=backend, trials=4)
    assert (report.verdict, report.tried.compared > 0) == ("identical", True)


def test_a_back_end_that_runs_nothing_is_no_pass():
    unknown = model("y = local.Mystery(x)")
    assert compare(unknown, unknown, backend="onnxruntime").verdict == "unknown"


def test_a_function_gets_each_part_of_the_model_and_its_weights(tmp_path):
    def without_sign(path):
        proto = onnx.load(path)
        for node in proto.graph.node:
            node.op_type = node.op_type.replace("Neg", "Abs")
        return lambda feeds: run(proto, feeds)

    proto = model("m = Mul(x, w) [flip] n = Neg(m) y = Sin(n)", "(float[512] x) => (float[512] y)")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(512, np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True)
    assert first_node(tmp_path / "m.onnx", ("onnxruntime", without_sign), np.ones(512, np.float32)) == "flip"


def test_a_crash_of_a_function_ends_only_that_run():
    report = compare(SMOOTH, SMOOTH, backend=("onnxruntime", lambda path: lambda feeds: os.abort()), inputs=X)
    assert report.reason.startswith("b fails where a runs: the back end crashed")
    assert compare(SMOOTH, SMOOTH, inputs=X).tried.compared == 1


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("openvino", r'pip install "scatterfuncs\[openvino\]"'),
        ("WebGpuExecutionProvider", r'pip install "scatterfuncs\[webgpu\]"'),
        ("TensorrtExecutionProvider", "install .* onnxruntime-gpu"),
        ("tensorrt", "backend must be 'onnxruntime', .*; got 'tensorrt'"),
        (["reference"] * 3, "one back end or a pair; got 3"),
        (lambda path: lambda feeds: [], "backend must give a list of 1 outputs; got 0"),
    ],
)
def test_a_missing_or_wrong_back_end(backend, message, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    for module in ("openvino", "onnxruntime_ep_webgpu"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=message):
        compare(SMOOTH, SMOOTH, backend=backend)


def test_the_command_takes_one_file(tmp_path):
    onnx.save(FUSED, path := str(tmp_path / "m.onnx"))
    np.savez(inputs := str(tmp_path / "x.npz"), x=np.float32([1e-39, 2]))
    backends = ["--backend", "onnxruntime", "--backend", "onnxruntime-optimized"]
    result = CliRunner().invoke(main, ["compare", path, "--inputs", inputs, *backends])
    assert (result.exit_code, "(node product)" in result.output) == (1, True)
    result = CliRunner().invoke(main, ["compare", path, *backends[:2]])
    assert (result.exit_code, "one model and --backend twice" in result.output) == (2, True)
