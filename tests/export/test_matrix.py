import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript
import pytest
from onnxscript import DOUBLE, INT64

import scatterfuncs as sf
from scatterfuncs.graph.linking import link
from tests.export.matrix import OPSETS, check_form, sample
from tests.running import assert_gives

DATA, INDICES = np.array([[1.0, -2], [3, 4], [5, 6]]), np.array([[2], [0], [2]])
largest = sf.scatter_nd.function(reduction="max")


@pytest.mark.parametrize("combination", sample(150), ids=str)
def test_combination(combination):
    combination.check()


def users_script(decorator, opset):
    op = onnxscript.onnx_opset.all_opsets.get(("", opset), onnxscript.values.Opset("", opset))

    @decorator(default_opset=op)
    def forward(data: DOUBLE["N", 2], indices: INT64["E", 1], updates: DOUBLE["E", 2]) -> DOUBLE["N", 2]:
        return op.Abs(largest(data, indices, op.Neg(updates)))

    return forward


def assert_right(model):
    expected = DATA.copy()
    np.maximum.at(expected, INDICES[:, 0], 2 * DATA)
    assert_gives(ir.from_proto(model), [DATA, INDICES, -2 * DATA], [abs(expected)])


@pytest.mark.parametrize("opset", OPSETS)
def test_functions_compose_into_a_plain_script_of_any_opset(opset):
    target = "native"  # the smallest graph; below opset 18 it is the portable one
    model = sf.prepare(users_script(onnxscript.script, opset).to_model_proto(), target=target)
    check_form(model, opset, target, inline=False)
    assert_right(model)


@pytest.mark.parametrize(
    ("written", "exported"), [(13, 13), (13, OPSETS[-1]), (17, 18), (min(24, OPSETS[-1]), 16)]
)
def test_script_of_one_opset_exports_to_another(written, exported):
    model = sf.to_model(users_script(sf.script, written), opset=exported)
    check_form(model, exported, "onnxruntime", inline=False)
    assert_right(model)


@pytest.mark.parametrize(("opset", "target"), [(13, "onnxruntime"), (18, "native"), (18, "portable")])
def test_prepared_model_can_be_prepared_for_another_target(opset, target):
    data = DATA.astype(np.int16)
    model = sf.prepare(sf.to_model(largest, data, INDICES, data, opset=opset), target=target)
    assert_gives(ir.from_proto(model), [data, INDICES, data], [np.int16([[3, 4], [3, 4], [5, 6]])])


@pytest.mark.parametrize("opset", [13, 14])
def test_output_shape_is_known_in_every_opset(opset):
    model = sf.to_model(largest, DOUBLE["N", 2], INT64["E", 1], DOUBLE["E", 2], opset=opset)
    assert ir.from_proto(model).graph.outputs[0].shape == ir.Shape(["N", 2])


def test_preparing_twice_changes_nothing():
    data = DATA.astype(np.int16)
    model = sf.to_model(largest, data, INDICES, data)
    assert onnx.printer.to_text(sf.prepare(model)) == onnx.printer.to_text(model)


def export(**options):
    return sf.to_model(largest, DATA, INDICES, DATA, **options).SerializeToString()


def digest():
    return hashlib.sha256(export() + export(opset=13, inline=True)).hexdigest()


def test_exports_are_the_same_bytes_in_another_process():
    # What this process has done with the same functions must leave no trace.
    for function in link(largest).functions.values():
        for node in function.all_nodes():
            node.outputs[0].name = "renamed"
            ir.convenience.get_const_tensor(node.outputs[0])
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    other = subprocess.run(
        [sys.executable, "-c", "from tests.export.test_matrix import digest; print(digest())"],
        env=os.environ | {"PYTHONHASHSEED": seed},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    assert other.stdout.strip() == digest()
