"""What is reported and what is not, what a finding says, and how a user waives one."""

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from scatterfuncs.graph.files import read_model
from tests.repair.models import mended, operators, parse, rules
from tests.support import assert_same, needs_new_releases, runner

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] two = {2},
    int64[1] far = {99}, int64[1] back = {-1}, int64[2] column = {-1, 1}>"""


def indexed(nodes, inputs="", data="N,4"):
    return parse(f"""g (float[{data}] x, float[E,4] u {inputs}) => (float[{data}] y) {CONSTANTS} {{
        shape = Shape(x)
        n = Gather(shape, zero)
        all = Range(zero, n, one)
        {nodes}
        y = ScatterND (x, i, u)
    }}""")


@pytest.mark.parametrize(
    ("nodes", "inputs", "data"),
    [
        ("i = Reshape(p, column)", ", int64[1] p", "N,4"),
        ("i = Reshape(all, column)", "", "N,4"),
        ("s = Slice(all, second, far, first, two) i = Unsqueeze(s, second)", "", "N,4"),
        ("s = Slice(all, a, b, first, back) i = Unsqueeze(s, second)", ", int64[1] a, int64[1] b", "N,4"),
        ("s = Add(all, p) i = Unsqueeze(s, second)", ", int64 p", "N,4"),
        ("v, s = TopK(p, two) i = Unsqueeze(s, second)", ", float[N] p", "N,4"),
        ("s = NonZero(p) i = Reshape(s, column)", ", bool[N] p", "N,4"),
        ("s = Unsqueeze(all, second) i = Concat<axis = 1>(s, p)", ", int64[N,1] p", "N,T,4"),
    ],
)
def test_indices_that_cannot_repeat_are_clean(nodes, inputs, data):
    assert rules(indexed(nodes, inputs, data)) == []


@pytest.mark.parametrize(
    ("nodes", "inputs"),
    [
        ("s = Range(p, n, one) i = Unsqueeze(s, second)", ", int64 p"),  # may start below zero
        ("s = Slice(p, first, far) i = Unsqueeze(s, second)", ", int64[E] p"),
        ("s = Add(all, p) i = Unsqueeze(s, second)", ", int64[N] p"),
        ("k = Shape(p) s = Expand(all, k) i = Unsqueeze(s, second)", ", int64[E] p"),  # N may be 1
        ("s = NonZero(p) i = Reshape(s, column)", ", bool[N,N] p"),
        ("v, s = TopK(p, second) i = Reshape(s, column)", ", float[E,N] p"),
    ],
)
def test_indices_that_only_look_regular_are_reported(nodes, inputs):
    assert rules(indexed(nodes, inputs)) == ["lost-updates"]


def accumulating(rows="N", count="E", width=64, reduction="add"):
    return parse(f"""g (float[{rows},{width}] x, int64[{count},1] i, float[{count},{width}] u)
        => (float[{rows},{width}] y) {{ [write] y = ScatterND <reduction = "{reduction}"> (x, i, u) }}""")


@pytest.mark.parametrize("target", ["onnxruntime", "plain", "portable"])
@pytest.mark.parametrize("sizes", [("N", "E"), (1000, 5000), (9, 5)])
def test_a_finding_says_what_the_fix_costs(target, sizes):
    model = accumulating(*sizes)
    finding = sf.lint(model, target=target)[-1]
    assert (finding.severity, finding.cost in str(finding)) == ("wrong", True)
    assert "several times" in finding.cost
    promised = next(int(word) for word in finding.cost.split() if word.isdecimal())
    found = operators(mended(model, target=target).graph)
    assert len(found) <= 1.25 * promised
    assert {"If", "Loop", "TopK"} & {*found} <= {*finding.cost.replace(",", "").split()}


def test_lint_builds_no_fix(monkeypatch):
    monkeypatch.delattr("scatterfuncs.repair.mending.replace_scatters")
    monkeypatch.delattr("scatterfuncs.repair.mending.lower")
    assert rules(accumulating()) == ["lost-updates"]


@pytest.mark.parametrize(
    "waiver", [{"ignore": ["lost-updates"]}, {"ignore": "write"}, {"assume_unique": ["y"]}]
)
def test_what_is_waived_is_left_alone(waiver):
    model = accumulating()
    assert sf.lint(model, **waiver) == []
    assert sf.rewrite(model, **waiver) == model


def test_an_ignored_node_stays_while_another_is_mended():
    model = parse("""g (float16[3] x, int64[E,1] i, int64[E] j, float16[E] u) => (float16[3] y) {
        [kept] t = ScatterElements <reduction = "add"> (x, j, u)
        [changed] y = ScatterND (t, i, u)
    }""")
    result = mended(model, ignore=["kept"])
    for field in ("name", "op_type", "domain", "input", "output", "attribute"):
        assert getattr(result.graph.node[0], field) == getattr(model.graph.node[0], field)
    assert [(finding.rule, finding.node) for finding in sf.lint(result)] == [("no-kernel", "kept")]


def test_unique_indices_need_no_sort():
    result = mended(accumulating(), target="portable", assume_unique=["write"])
    assert not {"TopK", "Loop"} & {*operators(result.graph)}
    x, u = np.ones((3, 64), "float32"), np.ones((2, 64), "float32")
    assert_same(runner(result)(x, np.array([[-1], [0]]), u), x * np.float32([[2], [1], [2]]))


def test_a_misspelt_waiver_is_refused():
    with pytest.raises(
        ValueError, match=r"ignore must name nodes of the model or rules .*got 'lost_updates'"
    ):
        sf.lint(accumulating(), ignore=["lost_updates"])
    with pytest.raises(TypeError, match="assume_unique must hold names, as strings; got True"):
        sf.rewrite(accumulating(), assume_unique=True)


@pytest.mark.parametrize(("op", "opset", "index"), [("ScatterElements", 13, "E"), ("ScatterND", 13, "E,1")])
def test_a_sum_that_loses_repeats_is_reported_and_left(op, opset, index):
    model = parse(
        f"""g (float[N] x, int64[{index}] i, float[E] u) => (float[N] y) {{
            shape = Shape(x)
            zeros = ConstantOfShape(shape)
            [write] t = {op}(zeros, i, u)
            y = Add(x, t)
        }}""",
        opset,
    )
    assert [(finding.rule, finding.mendable) for finding in sf.lint(model)] == [("lost-repeats", False)]
    with pytest.warns(UserWarning, match="repeats are lost"):
        assert sf.rewrite(model) == model
    assert sf.lint(model, assume_unique=["write"]) == []


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("ScatterND", "int64[1] i, float[1] u", "updates must have"),
        ("ScatterND", "int64[1,2] i, float[1] u", "at most the rank of data"),
        ("ScatterElements", "int64[2] i, float[1] u", "the shape of indices"),
        ("ScatterElements <axis = 1>", "int64[1] i, float[1] u", "axis must"),
    ],
)
def test_shapes_that_cannot_run(op, inputs, message):
    (finding,) = sf.lint(parse(f"g (float[3] x, {inputs}) => (float[3] y) {{ y = {op} (x, i, u) }}"))
    assert (finding.rule, finding.mendable, message in finding.reason) == ("invalid-shape", False, True)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Div(x, c)", [0.01, 0.02]),
        ("r = Sqrt(c) t = Div(c, r) s = Mul(r, t) q = Div(s, x) y = Div(x, q)", [10, 40]),
    ],
)
def test_a_count_cast_to_the_wrong_float_type(nodes, expected):
    model = parse(f"g (float16[2] x, int64 n) => (float16[2] y) {{ c = Cast<to = 1>(n) {nodes} }}")
    assert rules(model) == ["mixed-types"]
    result = runner(mended(model))(np.float16([1000, 2000]), np.array(100_000))  # too large for float16
    np.testing.assert_allclose(result, expected, rtol=1e-3)


@pytest.mark.parametrize("op", ["Erf", "LeakyRelu", "Elu", "Mish"])
def test_what_has_no_float64_kernel_is_left_and_not_also_mended(op):
    model = parse(f"""g (double[3] x, int64[E,1] i, double[E] u) => (double[3] y) {{
        t = ScatterND(x, i, u) y = {op}(t) }}""")
    assert [(f.rule, f.mendable) for f in sf.lint(model)] == [("lost-updates", True), ("no-kernel", False)]
    result = sf.repair.repair(read_model(model))
    assert ([f.node for f in result.mended], [f.node for f in result.left]) == (["t"], ["y"])


def test_nodes_out_of_order_come_back_sorted():
    model = parse("g (float[3] x) => (float[3] y) { y = Neg(t) t = Abs(x) }")
    onnx.checker.check_model(sf.rewrite(model))


@needs_new_releases
def test_a_changed_default_survives_the_older_opset():
    model = parse("g () => (float[8] y) <int64 size = {8}> { y = HammingWindow(size) }", 29)
    expected = 0.54 - 0.46 * np.cos(np.arange(8) * np.pi / 4)
    np.testing.assert_allclose(runner(mended(model))(), expected, atol=1e-6)


@needs_new_releases
def test_a_gemm_of_batches_is_converted():
    model = parse("g (float[2,3,4] a, float[4,5] b) => (float[2,3,5] y) { y = Gemm(a, b) }", 29)
    a, b = np.arange(24, dtype="float32").reshape(2, 3, 4), np.arange(20, dtype="float32").reshape(4, 5)
    assert_same(runner(mended(model))(a, b), a @ b)
