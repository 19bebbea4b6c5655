"""What users stored with 57b593e, 0cfe69e and 11e0532 (formats 1 to 3) still opens, and gives the same values."""

import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from tests import oracles
from tests.support import TARGETS, assert_close, assert_same, runner

FORMATS = ["format_1", "format_2", "format_3"]


def archive(version):
    return tarfile.open(Path(__file__).with_name(f"{version}.tar.xz"))


def model_names(version):
    with archive(version) as files:
        names = {Path(name).stem for name in files.getnames()} - {"functions", "scripts", "counterexample"}
    return [f"{version}/{name}" for name in sorted(names)]


MODELS = [name for version in FORMATS for name in model_names(version)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for version in FORMATS:
        with archive(version) as files:
            files.extractall(folder / version, filter="data")
    return folder


def assert_stored_values(model, stored, threads=1):
    outputs = runner(model, threads=threads)(*(stored[value.name] for value in model.graph.input))
    for number, output in enumerate(outputs if isinstance(outputs, list) else [outputs]):
        assert_close(output, stored[f"output_{number}"], rtol=1e-6)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_is_prepared_for_every_target(folder, name, target):
    prepared = sf.prepare(onnx.load(folder / f"{name}.onnx"), target=target)
    assert_stored_values(prepared, np.load(folder / f"{name}.npz"))


@pytest.mark.parametrize("name", ["network_onnxruntime", "network_portable_inlined", "rewritten"])
@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_model_is_clean(folder, version, name):
    assert sf.lint(folder / version / f"{name}.onnx") == []


@pytest.mark.parametrize("name", ["network_native", "network_native_inlined", "variant_native"])
@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_native_model_is_rewritten_for_threads(folder, version, name):
    assert {finding.rule for finding in sf.lint(folder / version / f"{name}.onnx")} == {"lost-updates"}
    rewritten = sf.rewrite(folder / version / f"{name}.onnx")
    assert sf.lint(rewritten) == []
    assert_stored_values(rewritten, np.load(folder / version / f"{name}.npz"), threads=4)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("version", FORMATS)
def test_stored_functions_are_called_from_a_new_model(folder, version, target):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "scatterfuncs" : 1]>
        user (double[4, 2] data, int64[3, 1] index, double[3, 2] rows) => (double[4, 2] out) {
            out = scatterfuncs.scatter_nd__add (data, index, rows)
        }""")
    model.functions.extend(onnx.load(folder / version / "functions.onnx").functions)
    arrays = np.ones((4, 2)), np.array([[1], [-1], [1]]), np.arange(6.0).reshape(3, 2)
    assert_same(runner(sf.prepare(model, target=target))(*arrays), oracles.scatter_nd(*arrays, "add"))


@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_counterexample_still_tells_its_models_apart(folder, version):
    inputs = sf.Counterexample.load(folder / version / "counterexample.npz")
    arrays = inputs["data"], inputs["index"], inputs["rows"]
    assert not np.array_equal(oracles.scatter_nd(*arrays, "add"), oracles.scatter_nd(*arrays, "none"))


@pytest.mark.parametrize("name", [name for name in MODELS if "marked" in name])
def test_a_stored_script_with_open_types_is_rewritten(folder, name):
    rewritten = sf.rewrite(folder / f"{name}.onnx")
    assert sf.lint(rewritten) == []
    assert_stored_values(rewritten, np.load(folder / f"{name}.npz"))


@pytest.mark.parametrize("name", ["masks", "branches", "nested"])
def test_a_stored_script_that_cannot_run_as_it_is_has_a_finding(folder, name):
    assert {finding.rule for finding in sf.lint(folder / f"format_2/marked_{name}.onnx")} == {"open-script"}


def test_a_size_that_a_stored_script_casts_to_int8_must_still_fit(folder):
    run = runner(sf.prepare(onnx.load(folder / "format_2/marked_sizes.onnx")))
    with pytest.raises(Exception, match="must fit in it"):
        run(*(np.ones((200, 4), dtype) for dtype in (np.float32, np.int64, np.int8)))
