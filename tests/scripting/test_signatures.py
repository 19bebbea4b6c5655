"""A script's inputs and outputs, its weights, and its generic function."""

import collections

import numpy as np
import onnx
import onnxscript
import pytest
from onnxscript import DOUBLE, FLOAT, INT32, INT64, UINT8, opset13, opset18 as op, opset21

import scatterfuncs as sf
from tests.scripting.generated import define, operators
from tests.support import assert_same, runner

X = np.float32([[1, 2], [3, 4]])
Step = collections.namedtuple("Step", "logits cache")


def names(model):
    return [[value.name for value in ends] for ends in (model.graph.input, model.graph.output)]


@sf.script()
def decode(x, caches, state, bias=None, scale=2):
    y = x * scale
    if bias is None:
        y = x * 3
    caches = [(k + y, v) for k, v in caches]
    return y, caches, {"total": state["total"] + 1, "skipped": None}


def test_lists_tuples_and_dicts_go_in_and_out_under_their_names():
    model = sf.to_model(decode, FLOAT["N", 2], [(X, X)] * 2, {"total": INT64}, None)
    inputs = ["x", "caches_0_0", "caches_0_1", "caches_1_0", "caches_1_1", "state_total"]
    assert names(model) == [inputs, ["y", *(f"{name}_out" for name in inputs[1:5]), "total"]]
    assert_same(runner(model)(X, X, X, X, X, 5)[1], X * 4)
    y, caches, state = decode(X, [(X, -X)], {"total": np.array(5)}, X)
    assert_same(y, X * 2)
    assert_same(caches[0][1], -X)
    assert state == {"total": 6, "skipped": None}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("return x + 1", ["return_val"]),
        ("x += 1; y = z = x; return x, y, z, -x", ["x_out", "y", "z", "return_val3"]),
        ("return Step(x, [x, x])", ["logits", "cache_0", "cache_1"]),
        ("out = {'a/b': x}; return out", ["a/b"]),
    ],
)
def test_output_names(line, expected):
    script = sf.script()(define("x", [line], Step=Step))
    assert names(sf.to_model(script, X))[1] == expected
    chosen = [f"add_{i}" if i else "add" for i in range(len(expected))]  # as values inside may be named too
    model = sf.to_model(script, X, output_names=chosen)
    onnx.checker.check_model(model, full_check=True)
    assert names(model)[1] == chosen


@pytest.mark.parametrize("given", [["a", "b"], "a", ["x"], [""]])
def test_bad_output_names(given):
    with pytest.raises(ValueError, match=r"output_names must be 1 different names that no input has; got"):
        sf.to_model(sf.script()(lambda x: -x), X, output_names=given)


def test_an_operators_optional_input_may_be_none():
    script = sf.script()(lambda x, low=None, high=None: op.Clip(x, low, high))
    assert_same(runner(sf.to_model(script, X, None, FLOAT))(X, np.float32(2)), np.minimum(X, 2))
    with pytest.raises(sf.ScriptError, match="Max must be given tensors; got None"):
        sf.to_model(sf.script()(lambda x, low=None: op.Max(x, low)), X)


def test_numbers_are_weak_inputs_and_attributes_are_fixed():
    @sf.script()
    def blend(x: np.ndarray, rate, axis: int = 0, *, mode: str = "sum") -> np.ndarray:
        return getattr(x * rate, mode)(axis)

    model = sf.to_model(blend, X, 0.5, 1)
    assert names(model)[0] == ["x", "rate"]
    assert_same(runner(model)(X, 2.0), np.float32([6, 14]))
    assert_same(blend(X, 2, mode="max"), np.float32([6, 8]))


def test_a_call_on_arrays_fixes_the_sizes_and_numbers_that_the_script_needs():
    script = sf.script()(lambda x, axis: np.stack([np.squeeze(x).sum(axis)] * len(x)))
    assert_same(script(X[:, None], 1), np.float32([[3, 7]] * 2))


def test_a_weight_and_its_transpose_are_stored_once():
    table = np.random.default_rng(0).integers(-3, 3, (50, 8)).astype(np.float32)
    params = {"wte": table, "head": np.ascontiguousarray(table.T), "again": table.copy()}
    function = define(
        ["ids"], ["return (p['wte'][ids] + p['again'][ids]) @ p['wte'].T @ p['head'].T"], p=params
    )
    model = sf.to_model(sf.script()(function), INT64["N"])
    assert [(tensor.name, tensor.dims) for tensor in model.graph.initializer] == [("wte", [50, 8])]
    assert_same(runner(model)(np.array([3, 1])), function(np.array([3, 1])))


def test_a_created_array_is_no_weight():
    model = sf.to_model(sf.script()(lambda x: x + np.zeros((500, 2, 2), np.float32)), X)
    assert operators(model) == ["ConstantOfShape", "Add"] and model.ByteSize() < 1000


@sf.script()
def layer(x, index, rate: float = 0.5):
    x = x.at[index].add(x[index] * rate)
    x[1:, 0] = len(x)
    return np.maximum(x, 0).sum(-1) / 2


def test_a_script_that_needs_no_type_or_rank_is_a_generic_function():
    @onnxscript.script(default_opset=op)
    def caller(x: DOUBLE[2, 2], y: FLOAT[2, 2, 1], index: INT32[1]) -> tuple[DOUBLE[2], FLOAT[2, 2]]:
        return layer(x, index), layer(y, index, rate=1.0)

    results = runner(sf.prepare(caller.to_model_proto()))(X.astype(float), X[..., None], np.int32([1]))
    assert_same(results[0], [1.5, 4])
    assert_same(results[1], np.float32([[0.5, 1], [1, 4]]))


@pytest.mark.parametrize("text", ["x / 2", "x * 2.0", "np.sqrt(x)"])
def test_a_generic_function_refuses_the_types_for_which_it_is_not_numpys(text):
    generic = sf.script()(define("x", [f"return {text}"]))

    @onnxscript.script(default_opset=op)
    def caller(x: UINT8[2]) -> UINT8[2]:
        return generic(x)

    with pytest.raises(sf.ScriptError, match=r">:2: .*must be given a float; got uint8\. Annotate"):
        sf.prepare(caller.to_model_proto())


def test_a_script_that_needs_a_rank_asks_for_annotations():
    with pytest.raises(sf.ScriptError, match=r">:2: this needs the rank .*Annotate"):
        sf.script()(define("x", ["return x * x.ndim"])).to_function_proto()
    annotated = sf.script()(define(["x: t"], ["return x * x.ndim / 4"], t=UINT8["N", 2]))
    assert_same(runner(annotated.to_model_proto())(np.uint8([[1, 200]])), [[0.5, 36]])


@pytest.mark.parametrize("opset", [opset13, opset21])
@pytest.mark.parametrize("export", [sf.to_model, lambda script: script.to_model_proto()])
def test_numpy_functions_in_a_script_of_another_opset(opset, export):
    lines = [
        "y = np.zeros(x.shape, x.dtype) + x.max(1, keepdims=True) * 0.5",
        "return own.Abs(y.reshape(x.shape[::-1]))",
    ]
    script = sf.script()(define(["x: t"], lines, t=FLOAT["N", "M"], own=opset))
    assert_same(runner(export(script))(-X), np.float32([[0.5, 0.5], [1.5, 1.5]]))


def test_a_nested_function_is_an_operators_body():
    def outer(x: FLOAT["N", 2]) -> tuple[FLOAT[2], FLOAT["N", 2]]:
        last, each = op.Scan(x[0], x, body=lambda total, row: (total + row * 2, total), num_scan_inputs=1)
        return last, each

    assert_same(sf.script()(outer)(X)[0], np.float32([9, 14]))
