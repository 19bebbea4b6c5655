"""Forms that are built another way than they are written, for speed: their values, and what the graph leaves out."""

import numpy as np
import onnx
import pytest

from tests.scripting.generated import (
    assert_like_numpy,
    check,
    define,
    exported,
    in_numpy,
    needs_numpy_2,
    operators,
)
from tests.support import runner

pytestmark = needs_numpy_2

WINDOWS = "np.lib.stride_tricks.sliding_window_view"
PARTS = ["[:3]", "[-3:]", "[::-1][:4]", "[::-1][-2:]", "[2:5]", "[0]", "[-1]", "[3]", "[:0]", "[:999]"]
PARTS += ["[:k]", "[-k:]", "[k]", "[k:]", "[::-1][0]", "[1:k]"]


def ties(dtype, *shape, extra=()):
    values = np.random.default_rng(0).choice([0, 1, 2, 3, *extra], shape)
    return values.astype(dtype)


@pytest.mark.parametrize("target", ["onnxruntime", "plain", "kernels"])
@pytest.mark.parametrize("dtype", ["f4", "i8", "f2", "?"])
def test_parts_of_a_sort(dtype, target):
    parts = [f"{name}(v, kind='stable'){part}" for name in ("np.argsort", "np.sort") for part in PARTS]
    rows = ["np.argsort(x, 1, kind='stable')[:, :2]", "np.sort(x, 0)[-2:, 1]", "np.sort(x)[1:, ::-1][:, :k]"]
    extras = [(), (np.inf, -np.inf), (np.inf, np.nan)] if dtype[0] == "f" else [()]
    calls = [
        (ties(dtype, 90, extra=extra), ties(dtype, n, 7, extra=extra), np.int64(k))
        for extra in extras
        for n, k in ((5, 4), (0, -3), (1, 0))
    ]
    check(define("vxk", [f"return {', '.join(parts + rows)}"]), *calls, target=target)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_medians_and_quantiles_by_selection(dtype):
    cases = "np.median(x), np.median(x, 0), np.quantile(x, 0.3, 1), np.quantile(x, 1)"
    cases += ", np.percentile(x, 77, method='nearest')"
    extras = [(7, 9), (np.nan, *range(200))] if dtype[0] == "f" else [(7, 9)]
    calls = [(ties(dtype, *shape, extra=extra),) for extra in extras for shape in ((9, 30), (1, 1), (2, 5))]
    check(define("x", [f"return {cases}"]), *calls)


def test_a_slice_of_windows_is_not_built_from_all_of_them():
    """All the windows would take 400 GB."""
    signal = np.arange(1_000_000, dtype=np.float32)
    strided = "np.lib.stride_tricks.as_strided(s, (len(s) - 99_999, 100_000), s.strides * 2)"
    lines = [
        f"w = {WINDOWS}(s, 100_000)",
        f"return w[::200_000, ::50], w[-2], len(w), w[:, 7], {strided}[::300_000]",
    ]
    check(define("s", lines), (signal,))


@pytest.mark.parametrize("dtype", ["f4", "u1", "?"])
def test_reduced_windows_are_not_built(dtype):
    cases = [f"{WINDOWS}(x, (2, k)).{name}((-1, -2))" for name in ("sum", "mean", "max")]
    cases += [f"{WINDOWS}(x, 3, 0).min(-1, keepdims=True)"]
    x = ties(dtype, 6, 9, extra=(200, np.nan) if dtype == "f4" else (200,))
    model = check(define("xk", [f"return {', '.join(cases)}"]), (x, np.int64(4)), (x[:3, :2], np.int64(1)))
    assert not {"Gather", "Transpose"} & {node.op_type for node in model.graph.node if len(node.attribute)}


def test_parts_of_windows_along_several_axes():
    parts = ["[1]", "[:, ::2, 1:, 0]", "[-1, 1, ..., ::-1]", "[k, :, k]", "[None, 1:, 2]"]
    views = [f"{WINDOWS}(c, (2, 3), (0, 2))", f"{WINDOWS}(c, (2, 2), (1, 1))", f"{WINDOWS}(c, 2, 1)"]
    cases = [view + part for view in views for part in parts]
    check(define("ck", [f"return {', '.join(cases)}"]), (np.arange(120.0).reshape(4, 5, 6), np.int64(1)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8"])
def test_convolutions_keep_what_is_not_finite_in_its_place(dtype):
    cases = [
        f"np.{name}(a, v, '{mode}')"
        for name in ("convolve", "correlate")
        for mode in ("full", "same", "valid")
    ]
    a, v = np.arange(9).astype(dtype), np.array([1, 2, 4, 3], dtype)
    odd = [(np.r_[a, np.nan, a], v), (a, np.r_[v, np.inf])] * (dtype[0] == "f")
    check(define("av", [f"return {', '.join(cases)}"]), (a, v), (v, a), (a, a), *odd, *(c[::-1] for c in odd))


@pytest.mark.parametrize("dtype", ["i8", "u8", "i4", "i1", "u1"])
def test_integers_stay_exact(dtype):
    limits = np.iinfo(dtype)
    v = np.array([limits.max, limits.min, limits.max - 2, 5, limits.min + 1, 1] * 31, dtype)
    shifts = [
        f"v {sign} {count}" for sign in ("<<", ">>") for count in (0, 3, limits.bits - 2, limits.bits - 1)
    ]
    sums = "v.sum(), v.reshape(-1, 2).sum(0), v.sum(dtype=v.dtype), (v | 1).prod(), np.bitwise_xor.reduce(v)"
    check(define("v", [f"return {', '.join(shifts)}, {sums}, np.count_nonzero(v)"]), (v,), (v[:0],))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_equal_bins_at_their_edges(dtype):
    edges = np.linspace(-0.3, 70.1, 24, dtype=dtype if dtype != "i8" else float)
    v = np.r_[edges, np.nextafter(edges, 99), np.nextafter(edges, -99), -1e9, 1e9].astype(dtype)
    odd = np.r_[v, np.nan, np.inf, -np.inf].astype(dtype) if dtype != "i8" else v
    check(define("vw", ["return np.histogram(w, 23, (-0.3, 70.1)), np.histogram(v[:-2], 23)"]), (v, odd))


def test_a_truncated_zero_keeps_its_sign():
    v = np.float32([-0.3, 0.3, -2.5, 2.5, -np.inf, np.nan])
    function = define("v", ["return 1 / np.trunc(v)"])
    assert_like_numpy([runner(exported(function, v))(v)], in_numpy(function, v))


@pytest.mark.parametrize(
    "array",
    [
        "np.arange(10**6)",
        "np.arange(900_000, 0, -3, np.float32).reshape(500, -1)",
        "np.eye(700, 500, 2)",
        "np.tril(np.ones((700, 700), np.float32))",
        "np.triu(np.full((1, 2, 500, 500), -np.inf), 1)",
        "np.arange(600)[:, None] <= np.arange(500)",
        "np.meshgrid(np.linspace(0, 1, 400), np.arange(900))[0]",
    ],
)
def test_a_large_regular_array_is_stored_as_operators(array):
    model = check(define("x", [f"return {array} * x"]), (np.ones(1, np.float32),), ulps=0)
    assert model.ByteSize() < 20_000


def test_an_array_that_is_almost_regular_is_stored_whole():
    lines = [
        "a, b, c = np.arange(90_000.0), np.eye(300), np.zeros((300, 300))",
        "a[500] = b[90, 7] = c[9, 90] = -0.0",
    ]
    lines += ["return 1 / (a * x), 1 / (b * x), 1 / (c * x), np.arange(90_000) / 2 * x"]
    check(define("x", lines), (np.ones(1),), ulps=0)


def test_slices_of_slices_make_a_graph_that_grows_with_the_source():
    def size(count):
        lines = ["y = x = x.copy()", *["y = y[1:, :-1]; y[0] += 1"] * count, "return x, y, y[2:], y.ravel()"]
        return check(define("x", lines), (np.zeros((45, 50)),), (np.zeros((42, 3)),)).ByteSize()

    assert size(20) < 2.3 * size(10)


def test_a_centre_crop_stays_small():
    lines = [
        "h, w = x.shape",
        "top, left = (h - 4) // 2, (w - 4) // 2",
        "return x[top : top + 4, left : left + 4]",
    ]
    model = check(define("x", lines), (np.arange(63).reshape(7, 9),), (np.arange(6).reshape(3, 2),))
    assert len(operators(model)) <= 25


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_choice_keeps_the_sign_of_a_zero(dtype):
    choices = [
        "np.where(x < 1, x, 2)",
        "np.where(x < 1, x, -x)",
        "np.where(x < 1, -0.0, x)",
        "np.select([x < 1], [x])",
    ]
    check(
        define("x", [f"return {', '.join(f'1 / {each}' for each in choices)}"]),
        (np.array([-0.0, 0, 1], dtype),),
    )


@pytest.mark.parametrize(
    "lines",
    [
        ["return len(x) ** 2 * 2**52"],
        ["return 2 ** len(x)"],
        ["return 1 << len(x)"],
        ["f = 1", "for i in range(1, len(x)): f *= i", "return f"],
        ["a, b = 0, 1", "for i in range(len(x)): a, b = b, a + b", "return a"],
    ],
)
def test_a_python_integer_that_outgrows_64_bits_fails_the_run(lines):
    run = runner(check(define("x", lines), (np.zeros(12),)))
    with pytest.raises(Exception, match="must fit in 64 bits"):
        run(np.zeros(100))


@pytest.mark.parametrize("head", ["np.argsort(v)[::-1][:5]", "np.argpartition(v, -5)[-5:]", "np.sort(v)[5]"])
def test_the_head_of_a_sort_is_one_topk(head):
    model = exported(define("v", [f"return {head}"]), np.arange(1000), fixed=True, inline=True)
    (topk,) = (node for node in model.graph.node if node.op_type == "TopK")
    (count,) = (node.attribute[0].t for node in model.graph.node if topk.input[1] in node.output)
    assert onnx.numpy_helper.to_array(count) <= 6


def test_known_taps_make_one_conv():
    function = define("a", ["return np.convolve(a, np.float32([1, 2, 3]))"])
    model = check(function, (np.arange(9, dtype=np.float32),), fixed=True)
    assert "Conv" in operators(model)
    assert "If" not in operators(model)
