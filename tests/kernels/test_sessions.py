"""The kernels behind exported models."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from scatterfuncs.runtime.session import Session
from tests.export import matrix, test_parts
from tests.support import assert_same, random_values, runner

RNG = np.random.default_rng(0)
X, EDGES = random_values(RNG, "float32", (200, 32)), RNG.integers(0, 200, (2, 5000))
WEIGHTS = random_values(RNG, "float32", (5000, 1))
FEEDS = {"x": X, "source": EDGES[0], "target": EDGES[1], "weights": WEIGHTS}


def propagate(x):
    result = np.zeros_like(x)
    np.add.at(result, EDGES[1], x[EDGES[0]] * WEIGHTS)
    return result


@sf.script()
def layers(x: FLOAT["N", 32], source: INT64["E"], target: INT64["E"], weights: FLOAT["E", 1]):
    for _ in (1, 2):
        x = sf.segment_reduce(op.Gather(x, source) * weights, target, op.Shape(x, end=1))
    return x


@sf.script()
def as_exporters_write_it(x: FLOAT["N", 32], source: INT64["E"], target: INT64["E"], weights: FLOAT["E", 1]):
    messages = weights * op.Gather(x, source)
    index = op.Expand(op.Unsqueeze(target, [1]), op.Shape(messages))
    return op.ScatterElements(x * 0, index, messages, reduction="add") @ np.eye(32, dtype=np.float32)


def saving_options(folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "loaded.onnx"), 3
    return options


def loaded_operators(folder):
    return [node.op_type for node in onnx.load(folder / "loaded.onnx", load_external_data=False).graph.node]


@pytest.mark.parametrize("fixed", [False, True])
def test_a_default_export_uses_the_kernels_once_they_are_registered(library, tmp_path, fixed):
    options = saving_options(tmp_path)
    options.register_custom_ops_library(library)
    model = sf.to_model(layers, *(FEEDS.values() if fixed else ()))
    assert_same(
        onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, FEEDS)[0],
        propagate(propagate(X)),
    )
    assert set(loaded_operators(tmp_path)) <= {"Shape", "sort_rows", "segment_rows"}


def test_a_call_with_an_order_and_no_source(library):
    @sf.script()
    def twice(x: FLOAT["N", 32], index: INT64["E"], rows: FLOAT["E", 32]):
        return x.at[index].add(rows).at[index].max(rows)

    expected, rows = X.copy(), X[EDGES[0]]
    np.add.at(expected, EDGES[1], rows)
    np.maximum.at(expected, EDGES[1], rows)
    session = Session(sf.to_model(twice), library=library)
    assert_same(session.run({"x": X, "index": EDGES[1], "rows": rows})[0], expected)


def test_a_body_is_right_when_a_kernel_stands_in_for_its_sort(library):
    model = sf.to_model(layers, *FEEDS.values())
    for function in model.functions:
        function.name = function.name.replace("segment_rows", "no_kernel")
    for node in model.graph.node:
        node.op_type = node.op_type.replace("segment_rows", "no_kernel")
    assert_same(runner(model, library=library)(FEEDS)[0], propagate(propagate(X)))


@pytest.mark.parametrize("case", matrix.CASES, ids=str)
def test_every_variant_gives_the_same_values_with_the_kernels(library, case):
    for dtype in {case.dtypes[0], case.dtypes[matrix.CASES.index(case) % len(case.dtypes)]}:
        arrays = case.arrays(dtype)
        model = sf.to_model(case.function(), *arrays)
        feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
        matrix.assert_same(runner(model, library=library)(feeds)[0], runner(model)(feeds)[0])


def test_a_primitive_in_a_loop_and_outside_it(library, tmp_path):
    @sf.script()
    def iterate(x: FLOAT["N", 32], source: INT64["E"], target: INT64["E"], weights: FLOAT["E", 1]):
        x = sf.segment_reduce(op.Gather(x, source) * weights, target, op.Shape(x, end=1))
        for _ in range(1):
            x = sf.segment_reduce(op.Gather(x, source) * weights, target, op.Shape(x, end=1))
        return x

    session = sf.kernels.session(sf.to_model(iterate), saving_options(tmp_path))
    assert_same(session.run(None, FEEDS)[0], propagate(propagate(X)))
    assert "ScatterElements" not in str(onnx.load(tmp_path / "loaded.onnx").graph)


def test_a_session_finds_the_scatter_of_another_exporter_in_a_file(library, tmp_path):
    onnx.save(
        sf.to_model(as_exporters_write_it),
        tmp_path / "m.onnx",
        save_as_external_data=True,
        convert_attribute=True,
    )
    session = sf.kernels.session(tmp_path / "m.onnx", saving_options(tmp_path))
    assert_same(session.run(None, FEEDS)[0], propagate(X))
    operators = loaded_operators(tmp_path)
    assert "scatter_rows" in operators
    assert not {"ScatterElements", "Expand"} & set(operators)


def test_options_serve_several_sessions(library):
    options, model = onnxruntime.SessionOptions(), sf.to_model(layers)
    options.register_custom_ops_library(library)
    for _ in range(2):
        assert_same(sf.kernels.session(model, options).run(None, FEEDS)[0], propagate(propagate(X)))
    with pytest.raises(TypeError, match=r"options must be onnxruntime\.SessionOptions or None; got dict"):
        sf.kernels.session(model, {})


def test_without_the_library_the_error_says_what_is_missing(monkeypatch):
    monkeypatch.setattr(Path, "is_file", lambda path: False)
    with pytest.raises(FileNotFoundError, match=r"need a C\+\+17 compiler"):
        sf.kernels.session(onnx.ModelProto())


def weighted(folder, weight, scatter):
    """A model in `folder` whose result is `x + weight`, with that weight in m.onnx.data."""
    last = 'ScatterND<reduction = "add">(x, i, w)' if scatter else "Add(x, w)"
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        g (float[2, 512] x, int64[2, 1] i) => (float[2, 512] y) {{ y = {last} }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((2, 512), weight, np.float32), "w"))
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    return folder / "m.onnx"


def weight_of(session):
    return session.run(None, {"x": np.zeros((2, 512), np.float32), "i": np.array([[0], [1]])})[0].mean()


def test_options_are_not_changed_and_never_lead_to_another_models_weights(library, tmp_path):
    a, b = weighted(tmp_path / "a", 1, scatter=True), weighted(tmp_path / "b", 2, scatter=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    first = sf.kernels.session(a, options)
    assert [weight_of(first), weight_of(sf.kernels.session(b, options))] == [1, 2]
    used = first.get_session_options()
    assert (used.intra_op_num_threads, used.get_session_config_entry("session.intra_op.allow_spinning")) == (
        3,
        "0",
    )
    assert [weight_of(onnxruntime.InferenceSession(b, each)) for each in (options, used)] == [2, 2]
    assert sorted(path.name for path in a.parent.iterdir()) == ["m.onnx", "m.onnx.data"]
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "loaded.onnx"), 3
    onnxruntime.InferenceSession(sf.to_model(layers).SerializeToString(), options)
    assert "segment_rows" not in loaded_operators(tmp_path)


def test_the_options_of_a_session_give_the_kernels_again(library, tmp_path):
    model = sf.to_model(layers)
    first = sf.kernels.session(model, saving_options(tmp_path))
    (tmp_path / "loaded.onnx").unlink()
    sf.kernels.session(model, first.get_session_options())
    assert "segment_rows" in loaded_operators(tmp_path)


@pytest.mark.parametrize("scatter", [False, True])
def test_a_text_model(library, tmp_path, scatter):
    binary = weighted(tmp_path / "a", 3, scatter)
    onnx.save(onnx.load(binary, load_external_data=False), binary.with_suffix(".textproto"))
    assert weight_of(sf.kernels.session(binary.with_suffix(".textproto"))) == 3


def test_a_softmax_over_too_many_segments_is_an_error(library):
    model = sf.to_model(sf.segment_softmax.function(size=False), FLOAT[3, 4], INT64[3])
    with pytest.raises(Exception, match=r"at most 2\*\*48 elements"):
        sf.kernels.session(model).run(None, {"values": X[:3, :4].copy(), "index": np.array([0, 0, 2**62])})


def test_a_classifier_with_sparse_weights(library):
    assert sf.kernels.session(test_parts.classifier()).run(None, test_parts.FEEDS) == test_parts.SCORES
