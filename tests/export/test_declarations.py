"""What an exported model says of itself, and that it survives what users do with it afterwards."""

import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from tests.support import TARGETS, assert_same, random_values, runner

RNG = np.random.default_rng(0)
ROW_TYPES = FLOAT["N", 64], INT64["E", 1], FLOAT["E", 64]
add_rows = sf.scatter_nd.function(reduction="add")


def added(data, index, rows):
    result = data.copy()
    np.add.at(result, index.ravel(), rows)
    return result


def test_masked_scatter_declares_the_shape_of_its_input():
    data = np.zeros((12, 4), np.float32)
    model = sf.to_model(sf.masked_scatter.function(), data, data > 0, data)
    assert ir.from_proto(model).graph.outputs[0].shape == [12, 4]


@pytest.mark.parametrize("target", TARGETS)
def test_the_ir_version_admits_the_marks(target):
    assert sf.to_model(add_rows, *ROW_TYPES, target=target).ir_version == 10
    inlined = sf.to_model(add_rows, *ROW_TYPES, target=target, inline=True)
    assert inlined.ir_version == 8
    assert "metadata_props" not in str(inlined)


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("target", ["onnxruntime", "plain", "portable"])
def test_a_native_export_prepared_for_threads_loses_no_update(target, inline):
    model = sf.prepare(sf.to_model(add_rows, *ROW_TYPES, target="native", inline=inline), target=target)
    assert "ScatterND" not in str(model).replace("ONNX's ScatterND", "").replace("ONNX\\'s ScatterND", "")
    arrays = np.zeros((50, 64), np.float32), RNG.integers(0, 50, (9000, 1)), np.ones((9000, 64), np.float32)
    assert_same(runner(model, threads=4)(*arrays), added(*arrays))


@pytest.mark.parametrize("before", TARGETS)
@pytest.mark.parametrize("after", TARGETS)
def test_preparing_for_another_target_gives_that_targets_operators(before, after):
    @sf.script()
    def layers(x: FLOAT["N", 64], source: INT64["E"], target: INT64["E"]):
        for _ in (1, 2):
            x = sf.segment_reduce(op.Gather(x, source), target, op.Shape(x, end=1), reduction="max")
        return x

    def scatters(model):
        nodes = ir.from_proto(model).graph.all_nodes()
        return sorted(node.op_type for node in nodes if node.op_type.startswith(("Scatter", "TopK", "Loop")))

    again = sf.prepare(sf.to_model(layers, target=before), target=after, inline=True)
    assert scatters(again) == scatters(sf.to_model(layers, target=after, inline=True))


@pytest.mark.parametrize("count", [0, 5, 5000])
@pytest.mark.parametrize("inline", [False, True])
def test_sizes_can_be_fixed_after_export(count, inline):
    """onnxruntime then folds the Ifs when it loads, which it has got wrong in several ways."""

    @sf.script()
    def layers(x: FLOAT["N", 64], source: INT64["E"], target: INT64["E"], other: INT64["E", 1]):
        hidden = sf.segment_reduce(op.Gather(op.Abs(x), source), target, op.Shape(x, end=1))
        hidden = sf.segment_reduce(op.Gather(hidden, source), target, op.Shape(x, end=1))
        rows = op.Neg(op.Gather(x, source))
        return sf.scatter_nd(hidden, op.Abs(other), rows, reduction="add"), op.Shape(hidden), op.Shape(rows)

    model = sf.to_model(layers, inline=inline)
    make_dim_param_fixed(model.graph, "N", 300)
    make_dim_param_fixed(model.graph, "E", count)
    x, (source, target, other) = random_values(RNG, "float32", (300, 64)), RNG.integers(0, 300, (3, count))
    hidden = added(0 * x, target, added(0 * x, target, abs(x)[source])[source])
    assert_same(runner(model)(x, source, target, other[:, None])[0], added(hidden, other, -x[source]))


def test_each_call_of_one_variant_gets_a_body_for_its_shapes():
    @sf.script()
    def both(a, b, index):
        return sf.segment_reduce(a, index, 2), sf.segment_reduce(b, index, 3)

    arrays = np.ones((2, 3), np.float32), np.ones((2, 1, 2), np.float32), np.array([1, 1])
    model = sf.to_model(both, *arrays)
    assert not [function.name for function in model.functions if function.overload]
    for reference in (False, True):
        first, second = runner(model, reference=reference)(*arrays)
        assert (first.tolist(), second[:, 0].tolist()) == ([[0] * 3, [2] * 3], [[0, 0], [2, 2], [0, 0]])
    onnx.checker.check_model(model, full_check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_calls_on_arrays_return_their_memory():
    code = """
import numpy as np, scatterfuncs as sf
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
values, index = np.ones((200_000, 64), np.float32), np.arange(200_000) % 1000
sf.segment_reduce(values[:1], index[:1], 1)
before = resident()
for reduction in ("add", "max", "mean", "std"):
    sf.segment_reduce(values, index, 1000, reduction=reduction)
print((resident() - before) / values.nbytes)
"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) < 2
