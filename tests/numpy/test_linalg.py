"""`np.linalg` for small matrices against LAPACK, unrolled and in a Loop."""

import numpy as np
import onnx
import onnxruntime
import pytest

import scatterfuncs as sf
from tests.scripting.generated import check, define, exported, needs_numpy_2, operators
from tests.support import runner

pytestmark = needs_numpy_2


def everything(a, b):
    spd = a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)
    return (
        (np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), np.linalg.slogdet(a).sign),
        (
            np.linalg.slogdet(a)[1],
            np.linalg.cholesky(np.tril(spd)),
            np.linalg.cholesky(np.triu(spd), upper=True),
        ),
    )


def matrices(*shape, dtype=np.float64):
    """Well conditioned, but only with pivoting: the large elements are off the diagonal."""
    noise = np.random.default_rng(0).normal(size=shape) * (1 - np.eye(*shape[-2:]) * (shape[-1] > 1))
    return (noise + 9 * np.roll(np.eye(*shape[-2:]), 1, 0)).astype(dtype)


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        ((1, 1), (1,), "f8"),
        ((2, 1, 3, 3), (4, 3, 2), "f4"),
        ((9, 9), (2, 9, 1), "f8"),
        ((0, 2, 2), (2,), "f4"),
        ((2, 0, 0), (0, 3), "f8"),
    ],
)
def test_fixed_sizes(a, b, dtype):
    right = np.random.default_rng(1).normal(size=b).astype(dtype)
    check(everything, [matrices(*a, dtype=dtype), right], fixed=True, ulps=64)


def test_symbolic_sizes():
    sizes = [(3, 4, 2), (1, 1, 1), (2, 7, 0), (0, 3, 2), (2, 0, 2)]
    check(everything, *([matrices(count, n, n), matrices(count, n, k)] for count, n, k in sizes), ulps=64)


@pytest.mark.parametrize(("n", "fixed"), [(4, True), (12, False)])
@pytest.mark.parametrize("condition", [1e1, 1e12])
def test_residuals_are_within_ten_times_lapacks(n, fixed, condition):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, 200, n, n)))[0]
    scaled = left * np.geomspace(1, 1 / condition, n)
    a, spd = scaled @ right, scaled @ left.mT
    b = a @ rng.normal(size=(200, n, 2))

    def function(a, b, spd):
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(spd)

    def residuals(x, inverse, factor):
        return np.array(
            [abs(each).max() for each in (a @ x - b, a @ inverse - np.eye(n), factor @ factor.mT - spd)]
        )

    model = exported(function, a, b, spd, fixed=fixed)
    assert ("Loop" not in operators(model)) == fixed
    assert (residuals(*runner(model)(a, b, spd)) <= 10 * residuals(*function(a, b, spd))).all()


def test_determinants_of_singular_and_of_badly_scaled_matrices():
    a = np.array([np.zeros((3, 3)), [[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.diag([1e200, 1e200, -1e-300])])
    check(lambda a: (np.linalg.det(a), np.linalg.slogdet(a)), [a], ulps=2048)


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("case", "message"),
    [("inv(a)", "singular"), ("solve(a, a[0, 0])", "singular"), ("cholesky(a)", "positive definite")],
)
def test_one_bad_matrix_fails_the_run(case, message, fixed):
    function, a = define("a", [f"return np.linalg.{case}"]), np.array([np.eye(2), [[1, 2], [2, 4]]])
    with pytest.raises(np.linalg.LinAlgError):
        function(a)
    run = runner(exported(function, a, fixed=fixed))
    with pytest.raises(Exception, match=message):
        run(a)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("det(a[:2])", r"square matrix.*\[2, 3\]"),
        ("inv(a[0])", "square matrix"),
        ("solve(a, a[:1])", "as many rows"),
        ("inv(a.astype('f2'))", "float32 or float64; got float16"),
    ],
)
def test_bad_operands_are_named(case, message):
    with pytest.raises(sf.ScriptError, match=message):
        exported(define("a", [f"return np.linalg.{case}"]), np.eye(3), fixed=True)


@pytest.mark.parametrize("name", ["inv", "det", "cholesky"])
def test_the_batch_stays_last_in_a_default_session(name, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    model = exported(define("a", [f"return np.linalg.{name}(a)"]), matrices(10, 4, 4), fixed=True)
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    graph = onnx.shape_inference.infer_shapes(onnx.load(options.optimized_model_filepath)).graph
    differences = {node.output[0] for node in graph.node if node.op_type == "Sub"}
    shapes = [value.type.tensor_type.shape for value in graph.value_info if value.name in differences]
    assert {shape.dim[-1].dim_value for shape in shapes} == {10}
