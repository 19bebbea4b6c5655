"""Scalars, mixed types, syntax and weights under sf.script, against NumPy."""

import copy
import pickle

import numpy as np
import onnx
import pytest
from onnxscript import BOOL, DOUBLE, FLOAT, INT32, INT64, opset13, opset18 as op, opset21

import scatterfuncs as sf
from tests.scripting.generated import define, operators, run
from tests.support import assert_same, needs_new_releases, runner

X = np.float32([-2.5, 1.7, 3])
ARRAYS = {
    "x": X,
    "d": X.astype(np.float64),
    "h": X.astype(np.float16),
    "u": np.uint8([0, 7, 200]),
    "k": np.int32([-7, 0, 9]),
    "m": np.array([True, False, True]),
    "g": np.arange(81).reshape(3, 3, 3, 3),
    "i": np.array(1),
    "j": np.array(2),
}


def used(text):
    names = define([], text.split("\n")).__code__.co_names
    return {name: array for name, array in ARRAYS.items() if name in names}


@pytest.mark.parametrize("annotated", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "return (x > 0) * x, m + x, x * m + 0.5, m * u, m * m, m == x",
        "return m + 1, 1 - m, m * len(m), (x > 0) + 1, d * (m * 0.1), m / 2, m * np.float32(2)",
        "return g[i, j], g[i, 1], g[i, :, j], g[0, 1:, i], g[0, -1], g[1:, -1], g[:, :], g[..., None, i]",
        "return x / x.size, h * x.shape[0], d * (2 / len(d)), d * (d.ndim / 2), u + (len(u) * 100 - 290)",
        "return d * (len(d) - 1) ** 0.5, d[len(d) // 2], d[: len(d) - 1], d * 2 ** -len(d), len(d) * 0.1",
        "return k // 2, -7 // (k + 1), k % 2, k ^ 5, k & u.size, 1 << u, k >> 1, ~k, ~m, abs(k), m ^ True",
        "return x if i > 0 else -x, x if j < 0 else x[:1], x * (2 if i else 3), max(i, j), min(len(x), 2)",
        "a, b, c, _ = g.shape\nreturn g * (a + b + c)",
        "a, b, c = x\nreturn a + c",
        "t = 0\nfor n in range(5): t = t + x * n\nreturn t",
        "t = d\nfor n in range(1, 8, 3): t = t + d / n\nreturn t",
        "t = d\nfor n in range(j, -3, -j): t = t * 2 + n\nfor n in range(j, i): t = t + 1\nreturn t",
        "t = d * 1\nfor n in range(len(d)):\n    if n % 2 == 0: t[n] = n / 4\nreturn t",
        "t = x * 1\nt[t < 0] = 0\nt[1:] *= 2\nt[[0, 0]] += 1\nt[::-2] /= 4\nt[m] -= 1\nreturn t",
        "t = x * 1\nt[:] = m\nreturn t",
        "t = np.zeros((2, 3))\nt[1] = d\nt[0, i] = 0.1\nreturn t",
        "t = x * 1\nt[0], t[1] = t[1], t[0]\nreturn t",
        "def twice(v, by=2): return v * by\nreturn twice(x) + twice(x, by=3)",
    ],
)
def test_as_numpy(body, annotated):
    arrays = used(body)
    expected = define(arrays, body.split("\n"))(*(a if a.ndim else int(a) for a in arrays.values()))
    results = run(body.split("\n"), arrays, annotated=annotated, fixed=not annotated)
    for actual, wanted in zip(results, expected if isinstance(expected, tuple) else [expected], strict=True):
        assert_same(actual, wanted)


def test_chained_comparisons_and_conditions_go_element_by_element():
    inside, chosen = run(["return 0 < x < 3, x if m else 0"], {"x": X, "m": ARRAYS["m"]})
    assert_same(inside, (X > 0) & (X < 3))
    assert_same(chosen, np.where(ARRAYS["m"], X, 0))


def test_sizes_make_shapes():
    lines = ["return op.Reshape(g, [g.shape[0], -1]), op.Reshape(g, g.shape[:2] + (9,)), x / op.Size(x)"]
    g = ARRAYS["g"]
    for actual, wanted in zip(
        run(lines, {"g": g, "x": X}), [g.reshape(3, -1), g.reshape(3, 3, 9), X / 3], strict=True
    ):
        assert_same(actual, wanted)


@sf.script()
def counted_mean(x):
    total, n = op.Cast(0, to=FLOAT.dtype), 0
    for i in range(len(x)):
        total = total + op.Cast(x[i], to=FLOAT.dtype)
        n = n + 1
    return op.CastLike(total, x) / n


def test_a_counter_does_not_stop_at_the_precision_of_what_it_meets():
    assert_same(counted_mean(np.ones(4096, np.float16)), np.float16(1))


@pytest.mark.parametrize(
    ("dtype", "step", "most"), [(np.uint8, 1, 255), (np.uint64, -1, 0), (np.int8, -1, 128)]
)
def test_a_counter_that_its_tensor_cannot_hold_fails_the_run(dtype, step, most):
    @sf.script()
    def add_count(x, turns):
        n = 0
        for _ in range(turns):
            n = n + step
        return x + n

    assert_same(add_count(np.zeros(1, dtype), most), np.array([most * step], dtype))
    with pytest.raises(
        ValueError, match=rf"test_numpy_meaning.py:\d+: a number that meets {np.dtype(dtype)} must fit"
    ):
        add_count(np.zeros(1, dtype), most + 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_attributes_and_literals_are_computed_wide(dtype):
    @sf.script()
    def scales(x, d: int = 100000, beta: float = 0.9999):
        return x / d**0.5, x * (1 - beta), x * op.Sqrt(1e5), x * beta

    x = np.ones(1, dtype)
    for actual, wanted in zip(
        scales(x), [x / 1e5**0.5, x * (1 - 0.9999), x * 1e5**0.5, x * 0.9999], strict=True
    ):
        assert_same(actual, wanted)


def test_a_number_that_a_callee_returns_is_exact():
    @sf.script()
    def pair(a):
        return a, 0.1, len(a)

    @sf.script()
    def caller(x):
        a, tenth, count = pair(x)
        return a + tenth * count, op.ConstantOfShape(op.Shape(x), value=0.1) + x

    x = ARRAYS["d"]
    assert_same(caller(x)[0], x + 0.1 * 3)
    assert_same(caller(x)[1], x + 0.1)


def test_a_count_of_masks_is_never_a_bool():
    lines, m = ["t = 0", "for _ in range(3): t = t + m", "return t"], ARRAYS["m"]
    assert_same(run(lines, {"m": m}, annotated=True)[0], m * 3)
    assert_same(run(lines, {"m": m})[0], m * 3)


def test_one_callee_serves_a_mask_on_either_side():
    @sf.script()
    def times(a, b):
        return a * b + 0.5

    @sf.script()
    def caller(x, m):
        return times(x, m) + times(m, x)

    assert_same(caller(X, X > 0), (X * (X > 0) + 0.5) * 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = op.Where(m, x, h)", "float32 and float16"),
        ("y = x if i > 0 else d", "float32 and float64"),
        ("y = x[: x[0]]", "bound must be an integer; got float32"),
        ("y = k.at[0].add(0.5)", "must be integers, as the tensor is int32"),
        ("y = x & x", "bitwise_and does not take float32"),
        ("y = m - m", "does not take bool. Write `~` or `\\^`"),
        ("y = x and x", "need the type bool; got float32"),
        ("y = x[3]", r"\[-3, 3\); got 3"),
        ("y = x[:, :]", "at most the tensor's 1 dimensions; got 2"),
        ("y = x[i, j]", "at most the tensor's 1 dimensions; got 2"),
        ("y = x[x]", "integer type or bool; got float32"),
        ("y = x[0.5]", "got 0.5"),
        ("y = x[::0]", "step must not be 0"),
        ("y = x[m[:2]]", r"dimensions that it covers; got \[2\] for \[3\]"),
        ("y = x.at[3].set(1)", r"\[-3, 3\); got 3"),
        ("y = x.at[:2].set(x)", r"shape \[2\]; got \[3\]"),
        ("y = x.at[0].divide(2)", "has set, add"),
        ("x.at[0].set(1); y = x", "discarded"),
    ],
)
def test_an_error_names_its_line(line, message):
    with pytest.raises(sf.ScriptError, match=f">:2: .*{message}"):
        run([line, "return y"], used(line))


@pytest.mark.parametrize(
    "text",
    [
        "x.at[i + 2].add(1)",
        "x.at[3].set(1)",
        "x[j * 2]",
        "g[i, j + 1]",
        "g[:, i, j + 1]",
        "x.at[m[:2]].set(0)",
        "x.at[:1].set(x)",
    ],
)
def test_what_only_a_run_can_tell_fails_the_run(text):
    script = sf.script()(define(used(text), [f"return {text}"]))
    with pytest.raises(ValueError, match=r">:2: .*(range|bounds|shape|[Ss]ize|must be in)"):
        script(*used(text).values())


@sf.script()
def shuffle(x, mode: str = "DCR"):
    if mode == "DCR":
        return x * 2
    if mode not in ("CRD", "other"):
        x = x[None]
    return -x


@pytest.mark.parametrize(("mode", "expected"), [("DCR", X * 2), ("CRD", -X), ("?", -X[None])])
def test_a_branch_on_a_string_attribute(mode, expected):
    @sf.script()
    def caller(x: FLOAT[3]):
        return shuffle(x, mode=mode), shuffle(x)

    assert_same(shuffle(X, mode=mode), expected)
    for model in (sf.to_model(caller, opset=13), caller.to_model_proto()):
        assert_same(runner(model)(X)[0], expected)
        assert_same(runner(model)(X)[1], X * 2)


def test_a_branch_on_a_rank_is_taken_at_export():
    script = sf.script()(define(["x"], ["if x.ndim == 2: x = x[:, 0]", "return x"]))
    assert "If" not in operators(sf.to_model(script, X))
    assert_same(script(X[:, None]), X)


def test_some_outputs_of_an_operator():
    x = np.float32([3, 1, 3])
    results = run(["a, b = op.Unique(x)[:2]", "return a, b, op.TopK(x, [1])[1]"], {"x": x})
    for actual, wanted in zip(results, [*np.unique(x, return_index=True), [0]], strict=True):
        assert_same(actual, wanted)


def layer(x, weights, *, activate=True):
    for weight in weights:
        x = x @ weight
    return op.Relu(x) if activate else x


W = np.random.default_rng(0).integers(-1, 2, (64, 64)).astype(np.float32)


@pytest.mark.parametrize("inline", [False, True])
def test_captured_arrays_are_initializers(tmp_path, inline):
    bias = np.ones(64, np.float32)

    @sf.script()
    def inner(x):
        return layer(x, [W, W]) + bias

    @sf.script()
    def network(x: FLOAT["N", 64], k: INT64):
        for _ in range(k):
            x = x @ W
        return inner(x)

    model = sf.to_model(network, inline=inline)
    onnx.checker.check_model(model, full_check=True)
    assert sorted(tensor.name for tensor in model.graph.initializer) == ["W", "bias"]
    x = W[:2]
    assert_same(runner(model)(x, 1), np.maximum(x @ W @ W @ W, 0) + 1)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="data")
    assert (tmp_path / "data").stat().st_size == W.nbytes


def test_an_output_whose_rank_is_unknown_is_refused():
    script = sf.script()(define("xc", ["if c: x = x[None]", "y = x", "return y"]))
    with pytest.raises(ValueError, match="must have a known rank"):
        sf.to_model(script, FLOAT[3], BOOL)


def test_a_small_weight_feeds_its_operator_directly():
    script = sf.script()(define(["x"], ["return x @ small"], small=np.eye(3, dtype=np.float32)))
    assert [list(node.input) for node in sf.to_model(script, X).graph.node] == [["x", "small"]]


def test_functions_are_pickled_and_copied_by_reference():
    for function in (sf.scatter_nd, sf.scatter_nd.function(reduction="add"), counted_mean):
        assert copy.deepcopy(function) is function
    for function in (sf.scatter_nd, sf.index_put, sf.xla_scatter, sf.scatter_nd.function(reduction="add")):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("target", ["onnxruntime", "plain", "native", "portable"])
def test_an_update_exports_the_graph_of_scatter_nd(target):
    data, rows, options = FLOAT["N", 64], FLOAT["E", 64], {"target": target, "inline": True}
    update = sf.script()(define("xiv", ["return x.at[i].add(v)"]))
    ours = sf.to_model(update, data, INT64["E"], rows, **options)
    theirs = sf.to_model(sf.scatter_nd.function(reduction="add"), data, INT64["E", 1], rows, **options)
    # The index is a vector in one and a column in the other.
    ours, theirs = ([n for n in operators(m) if n not in ("Squeeze", "Unsqueeze")] for m in (ours, theirs))
    assert ours == theirs


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("x = x[i]", ["Gather"]),
        ("x = x[1:, ::2]", ["Slice"]),
        ("x = x[..., i]", ["Gather"]),
        ("x[2:4] = 0", ["Slice", "Slice", "Concat"]),
        ("x[x < 0] = 0", ["Less", "Where"]),
    ],
)
def test_simple_subscripts_give_simple_graphs(line, expected):
    model = sf.to_model(sf.script()(define("xi", [line, "return x"])), FLOAT[6, 4], INT64[3])
    assert [name for name in operators(model) if name != "CastLike"] == [
        n for n in expected if n != "CastLike"
    ]
    assert not model.functions


# onnxruntime 1.23 loses a value when it folds nested Ifs, which it does only in functions of the model's opset.
@pytest.mark.parametrize("opset", [opset13, pytest.param(op, marks=needs_new_releases), opset21])
def test_a_model_that_is_never_prepared(opset):
    @sf.script(default_opset=opset)
    def update(x: DOUBLE[3, 3], i: INT32[2], m: BOOL[3]) -> DOUBLE[3, 3]:
        x[i] += x[i // 2, ::-1]
        x[m] = x[:2]
        x[:, m] = x[0, 0]
        x[1:, 0] = x[0, 1]
        return x

    arrays = np.arange(9.0).reshape(3, 3), np.int32([2, 0]), ARRAYS["m"]
    x, i, m = (array.copy() for array in arrays)
    x[i] += x[i // 2, ::-1]
    x[m] = x[:2].copy()
    x[:, m] = x[0, 0]
    x[1:, 0] = x[0, 1]
    assert_same(runner(update.to_model_proto())(*arrays), x)
