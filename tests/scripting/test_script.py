import numpy as np
import onnx
import onnxscript
import pytest
from onnxscript import BOOL, DOUBLE, FLOAT, INT64, opset18 as op, opset21

import scatterfuncs as sf
from tests.support import assert_same, runner

X = np.array([1.0, -2.0, 4.0])


def test_a_script_that_calls_a_variant():
    @sf.script()
    def neighbour_mean(x: FLOAT["N", 2], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", 2]:
        messages = op.Gather(x, source)
        return sf.segment_reduce(messages, target, op.Shape(x, end=1), reduction="mean") * 0.1

    arrays = np.float32([[1, 2], [3, 4], [5, 8]]), np.array([0, 2, 1]), np.array([1, 1, 0])
    expected = np.float32([[3, 4], [3, 5], [0, 0]]) * np.float32(0.1)
    assert isinstance(neighbour_mean, onnxscript.OnnxFunction)
    assert_same(neighbour_mean(*arrays), expected)
    for model in (sf.to_model(neighbour_mean, opset=21), neighbour_mean.to_model_proto()):
        onnx.checker.check_model(model, full_check=True)
        assert_same(runner(model)(*arrays), expected)
        assert_same(runner(model, reference=True)(*arrays), expected)


def test_equal_options_give_one_function_and_others_another_name():
    assert sf.scatter_nd.function(reduction="sum") is sf.scatter_nd.function(reduction="add")
    assert sf.scatter_elements.function(axis=np.int64(0)) is sf.scatter_elements.function()
    assert sf.add_scalar.function(value=2.0) is sf.add_scalar.function(value=2)
    values = [0, -0.0, 1, -1, 0.1, 0.1 + 1e-16, np.nan, np.inf, 2**63]
    assert len({sf.add_scalar.function(value=value).name for value in values}) == len(values)


def test_functions_from_one_factory_stay_apart():
    def scaled(factor):
        @sf.script()
        def scale(x):
            return x * factor

        return scale

    double, triple = scaled(2), scaled(3)

    @sf.script()
    def both(x: DOUBLE[3]) -> DOUBLE[3]:
        return double(x) + triple(x)

    assert_same(both(X), 5 * X)
    assert_same(runner(both.to_model_proto())(X), 5 * X)


def test_python_values_are_settled_while_scripting():
    weights, cubic = {"a": 1, "b": 3}, False

    @sf.script()
    def polynomial(x):
        count = len(weights)
        total = x * (1 / count)
        for weight in {name: value for name, value in weights.items() if name}.values():
            total += x * weight
        if cubic and count > 1:
            total = total * x * x
        return total

    assert_same(polynomial(X), 4.5 * X)
    assert "If" not in [node.op_type for node in polynomial.to_function_proto().node]


def test_names_swap_at_once():
    @sf.script()
    def swap(a, b):
        a, b = b, a
        return a, b

    first, second = swap(X, -X)
    assert_same(first, -X)
    assert_same(second, X)


@pytest.mark.parametrize("reference", [False, True])
def test_loops(reference):
    @sf.script()
    def loops(x: DOUBLE, count: INT64, longer: BOOL) -> tuple[DOUBLE, DOUBLE, DOUBLE]:
        if longer:
            count = count + 1  # read only as a loop's bound
        total = x
        for _ in range(count):
            total = total + x
            if total > 100:
                break
        doubled = x
        while doubled < 50:
            doubled = doubled * 2
        stopped = x
        while stopped < 50:
            stopped = stopped * 2
            if stopped > 1000:
                break
        return total, doubled, stopped

    run = runner(sf.to_model(loops), reference=reference)
    assert run(3.0, 2, True) == [12, 96, 96]
    assert run(3.0, 0, False) == [3, 96, 96]
    assert run(60.0, 9, False) == [120, 60, 60]


def test_attributes_and_python_arguments():
    @sf.script()
    def leaky(x, floor, slope: float = 0.25):
        return op.Max(op.LeakyRelu(x, alpha=slope), floor)

    x = X.astype(np.float32)
    assert_same(leaky(x, -9), np.float32([1, -0.5, 4]))
    assert_same(leaky(x, -0.7, slope=0.5), np.float32([1, -0.7, 4]))
    assert_same(runner(sf.to_model(leaky, x, np.float32(-9)))(x, np.float32(-9)), np.float32([1, -0.5, 4]))


def test_a_callees_default_attribute_holds_in_the_reference_evaluator():
    @sf.script()
    def leaky(x, slope: float = 0.25):
        return op.Max(x, x * slope)

    @sf.script()
    def caller(x: DOUBLE[3]) -> DOUBLE[3]:
        return leaky(x)

    assert_same(runner(sf.to_model(caller), reference=True)(X), [1, -0.5, 4])


def test_called_from_onnxscripts_eager_mode():
    add = sf.scatter_nd.function(reduction="add")

    @onnxscript.script()
    def plain(data, indices, updates):
        return op.Neg(add(data, indices, updates))

    assert_same(plain(X, np.array([[0], [0]]), np.ones(2)), [-3.0, 2, -4])


def test_another_opset():
    @sf.script()
    def pooled(x: DOUBLE["E"], index: INT64["E"]) -> DOUBLE[2]:
        return opset21.Abs(sf.segment_reduce(x, index, 2))

    model = sf.prepare(pooled.to_model_proto())
    assert {opset.version for opset in model.opset_import if not opset.domain} == {21}
    assert_same(runner(model)(X, [0, 0, 1]), [1.0, 4])


def test_an_argument_of_the_wrong_type_is_refused():
    @sf.script()
    def same(x: FLOAT["N"]):
        return x

    with pytest.raises(TypeError, match="x must have its annotated type, float32; got float64"):
        same(X)
