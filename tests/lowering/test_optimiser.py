"""What onnxruntime's optimiser or its kernels would change gives NumPy's values, with the optimiser off and on."""

import numpy as np
import pytest
from onnxscript import opset18 as op

import scatterfuncs as sf
from tests.scripting.generated import define, exported, flattened, in_numpy, needs_numpy_2
from tests.support import assert_close, assert_same, runner, symbolic

pytestmark = needs_numpy_2


@sf.script()
def reversed_positions(x):
    return np.arange(len(x) - 1, -1, -1)


@sf.script()
def shifted(x, by):
    return x + by


@sf.script()
def halved(x):
    return x.astype(np.float16)


ROWS = [[0, 0, 0, 0], [1, 2, 3, 5], [1000.5, 1000.25, 1000, 1001]]
NORM = "x / np.sqrt(np.mean(x ** {}, axis=-1, keepdims=True) + {}) * {}"
CASES = {
    "ranges": (
        np.float32([10, 20, 30]),
        [
            "x[np.arange(len(x) - 1, -1, -1)]",
            "x[np.arange(-2, len(x) - 1)]",
            "x[np.arange(-len(x), 0) * 1 + 0]",
        ],
    ),
    "neutral numbers": (
        np.float64(ROWS),
        [
            "x / (np.linalg.norm(x, axis=1, keepdims=True) + np.finfo(x.dtype).tiny)",
            "np.log(np.abs(x) + 1e-300)",
            "np.log(1e-300 + x)",
            "np.log(-(-x - 1e-300))",
            "x * (1 + 2**-30) - x",
            "(1 - 2**-30) * x - x",
            "x / (1 + 2**-30) - x",
        ],
    ),
    "zeros": (
        np.float32([-0.0, 0.0]),
        ["1 / (x + 0.0)", "1 / (x - -0.0)", "1 / (x - 0.0)", "1 / (x * -0.0)"],
    ),
    "reciprocals": (np.float32([1e-40, 2]), ["1 / x * x"]),
    "whole reciprocals": (np.array([1, 2, 3]), ["np.reciprocal(x) * (x + 6)", "1 // x * (x + 6)"]),
    "factors": (
        np.float32([[1e25, 2e25], [3e25, 4e25]]),
        ["(x * 1e-25) @ x", "(x / 1e25) @ (x / 1e25)", "((x * 1e-30) @ (x * 1e-30)) * 1e30"],
    ),
    "float64 products": (
        np.float64(ROWS),
        [
            "x @ x.T",
            "x.T @ x * 0.1",
            "(x / 3) @ (x + 1).T",
            "np.cov(x)",
            "np.cov(x, rowvar=False)",
            "np.abs(x.T) @ x",
            "x.T @ x + x[1]",
        ],
    ),
    **{
        f"{dtype} norms": (
            np.array(ROWS, dtype),
            [
                NORM.format(*each)
                for each in [(2, 1e-6, "x[1]"), (4, 1e-6, "x[1]"), (2, 1e-30, 2), (2, 0.1, "x")]
            ]
            + [
                "(d := x - x.mean(-1, keepdims=True)) / np.sqrt((d**2).mean(-1, keepdims=True) + 1e-5) * x[1] + x[1]"
            ]
            + ["x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float64(1e-60)) * x[1]"],
        )
        for dtype in ("float32", "float64")
    },
    "float16": (
        np.float32([1e5, 1.0001, 1.001, 2049]),
        [
            "np.isinf(x.astype(np.float16))",
            "(x.astype(np.float16) * 2).astype(np.float32)",
            "(x.astype(np.float16) * 1.7).astype(np.float32) - x",
            "x.astype(np.float16).astype(np.float32) - x",
            "x.astype(np.int32).astype(np.float16) == 2048",
            "x.astype(np.float64).astype(np.float16) > 1",
        ],
    ),
    "casts": (
        np.float64([1 + 2**-30, 200.7, 2**24 + 1]),
        [f"-x.astype(np.{kind}).astype(np.float64)" for kind in ("float32", "int32", "bool_")]
        + [f"-x.astype(int).astype(np.{kind}).astype(int)" for kind in ("float32", "int8", "uint8")],
    ),
    "angles": (
        np.r_[
            np.arange(-8, 9) * np.pi / 2, 1e-200, 0.7, 0.9, -2, 1e6 + 0.1, 1e5 * np.pi, 1e8, np.inf, np.nan
        ],
        ["np.sin(x)", "np.cos(x)", "np.tan(x)"],
    ),
    "saturation": (np.linspace(8, 9, 2000, dtype=np.float32), ["np.sqrt(1 - np.tanh(x) ** 2) < 0.01"]),
    "no rows": (
        np.zeros((0, 4), np.float32),
        [
            "np.argsort(x, kind='stable')",
            "np.sort(x.astype(int))",
            "np.einsum('ji,jk->ik', x, x + 1)",
            "np.einsum('ij,kj', x, x)",
            "x[:, 0] @ np.stack([x, x])",
        ],
    ),
}


@pytest.mark.parametrize("options", [{}, {"fixed": True}, {"opset": 13}, {"target": "plain"}], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_numpys_values(name, options):
    """Each case has an input of its own, since a value with several readers is not fused."""
    x, cases = CASES[name]
    names = [f"x{i}" for i in range(len(cases))]
    lines = [line for i, case in enumerate(cases) for line in (f"x = x{i}", f"y{i} = {case}")]
    function = define(names, [*lines, f"return {', '.join(names).replace('x', 'y')},"])
    arrays = [x] * len(cases)
    model = exported(function, *arrays, **options)
    for optimize in (False, True):
        results = flattened(runner(model, optimize=optimize)(*arrays))
        for case, result, expected in zip(cases, results, in_numpy(function, *arrays), strict=True):
            assert_close(
                result, expected, rtol=1e-6 if "float32" in name + str(x.dtype) else 1e-12, err_msg=case
            )


@pytest.mark.parametrize("opset", [13, 18])
def test_patterns_that_span_functions(opset):
    @sf.script()
    def spanning(x):
        return x[reversed_positions(x)], np.log(shifted(x, 1e-300)), np.isinf(halved(x))

    x = np.float64([0, 1, 1e5])
    expected = x[::-1], np.log(x + 1e-300), x > 65504
    for results in (runner(sf.to_model(spanning, *symbolic(x), opset=opset))(x), spanning(x)):
        for result, wanted in zip(results, expected, strict=True):
            assert_close(result, wanted, rtol=1e-14)


def test_a_range_beyond_the_end_fails_the_run():
    x, n = np.float32([10, 20, 30]), np.array(4)
    with pytest.raises(Exception, match=r"[Oo]ut of (data bounds|range)"):
        runner(exported(lambda x, n: x[np.arange(n)], x, n))(x, n)


def test_zeros_around_a_pool_count():
    @sf.script()
    def pooled(x):
        return op.MaxPool(op.Pad(x, [0, 0, 1, 0, 0, 1]), kernel_shape=[2])[0]

    x = np.float32([[[-1, -2]]])
    assert_same(runner(sf.to_model(pooled, x))(x).ravel(), np.float32([0, -1, 0]))


def test_preparing_again_adds_nothing():
    x = np.float32([1, 2])
    lines = [
        "y = np.tanh(x)[np.arange(len(x) - 1, -1, -1)] + 0.0",
        "return np.cos(np.float64(y.astype('f2') * 2))",
    ]
    model = exported(define("x", lines), x)
    assert [n.op_type for n in sf.prepare(model).graph.node] == [n.op_type for n in model.graph.node]


def test_a_product_over_columns_that_a_mask_removes():
    a, b = np.ones((3, 0), np.float32), np.ones((2, 0), np.float32)
    model = exported(lambda a, b: np.einsum("ij,kj->ik", a, b), a, b)
    assert_same(runner(model)(a, b), np.zeros((3, 2), np.float32))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "product", ["a.T @ v", "op.MatMul(op.Transpose(a), v)", "op.MatMul(-op.Transpose(a), -v)"]
)
def test_a_transposed_matrix_times_a_vector(product, dtype):
    a, v = np.arange(12, dtype=dtype).reshape(3, 4), np.array([1, 10, 100], dtype)
    model = exported(define("av", [f"return {product}"]), a, v, fixed=True)
    assert_same(runner(model)(a, v), a.T @ v)


def test_an_empty_dimension_reversed():
    x = np.ones((2, 0), np.float32)
    model = exported(lambda x: np.hstack([x[:, ::-1], np.ones((2, 3), "f4")]), x, fixed=True)
    assert_same(runner(model)(x), np.ones((2, 3), np.float32))


def test_extremes_of_no_float16():
    x = np.zeros((0, 7), np.float16)
    model = exported(lambda x: (np.max(x, initial=1), np.median(x, 1), np.argsort(x)[:, :1]), x)
    assert [each.tolist() for each in runner(model)(x)] == [1, [], []]
