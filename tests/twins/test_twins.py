"""Every library function against its twin."""

import importlib
from pathlib import Path

import numpy as np
import onnx.inliner
import onnx_ir as ir
import pytest

import scatterfuncs as sf
from scatterfuncs.export.runtime import Session
from scatterfuncs.functions.catalogue import TEMPLATES
from scatterfuncs.graph.linking import link
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass
from tests.twins.builder import TWINS

FOLDER = Path(__file__).parent
for path in sorted(FOLDER.rglob("*.py")):
    if not path.name.startswith("test_"):
        importlib.import_module(".".join(["tests.twins", *path.relative_to(FOLDER).with_suffix("").parts]))

CASES = [
    pytest.param(name, options, id=f"{name}-{number}")
    for name, twin in sorted(TWINS.items())
    for number, options in enumerate(twin.cases)
]


def run(model, arrays):
    for value, array in zip(model.graph.inputs, arrays, strict=True):
        value.type, value.shape = ir.TensorType(ir.tensor(array).dtype), ir.Shape([None] * array.ndim)
    LegalizeTypesPass()(model)
    feeds = {value.name: array for value, array in zip(model.graph.inputs, arrays, strict=True)}
    inlined = onnx.inliner.inline_local_functions(ir.to_proto(model))
    return Session(inlined, threads=1, optimize=False).run(feeds)


def test_every_function_has_a_twin():
    assert set(TWINS) == set(TEMPLATES)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_structure_is_identical(name, options):
    function = TEMPLATES[name].function(**options)
    sf.assert_equivalent(function, TWINS[name].model(**options), require="identical")


@pytest.mark.parametrize("name", sorted(TWINS))
def test_execution_agrees(name):
    twin = TWINS[name]
    function, expanded = TEMPLATES[name].function(**twin.cases[0]), twin.model(**twin.cases[0])
    for dtype in twin.types:
        arrays = [np.asarray(array) for array in twin.example(np.dtype(dtype))]
        for ours, theirs in zip(
            run(link(function), arrays), run(ir.from_proto(expanded), arrays), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_twin_without_its_cast_like_is_caught():
    model = TWINS["add_scalar"].model(value=2)
    cast = next(node for node in model.graph.node if node.op_type == "CastLike")
    model.graph.node[-1].input[1] = cast.input[0]
    model.graph.node.remove(cast)
    assert sf.compare(sf.add_scalar.function(value=2), model).verdict == "different"


def test_a_twin_with_another_literal_is_caught():
    model = TWINS["add_scalar"].model(value=2)
    literal = next(node for node in model.graph.node if node.op_type == "Constant")
    literal.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.array(3)))
    assert sf.compare(sf.add_scalar.function(value=2), model).verdict == "different"
