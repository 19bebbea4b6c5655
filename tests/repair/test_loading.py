"""Models that do not load, or that a back end gets wrong, are never clean."""

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from tests.repair.models import mended, operators, parse, rules
from tests.support import assert_same, runner

INDEX = np.array([0, 0, 2])


@pytest.mark.parametrize(
    "zeros", ["ConstantOfShape(n)", "ConstantOfShape<value = float[1] {0}>(n)", "Expand(zero, n)"]
)
def test_a_filled_tensor_of_another_type(zeros):
    model = parse(f"""g (int64[3] i, float16[3] u) => (float16[3] y) <float zero = {{0}}> {{
        n = Shape(u) d = {zeros} y = ScatterElements<reduction = "add">(d, i, u) }}""")
    assert "constant-type" in rules(model)
    assert_same(runner(mended(model))(INDEX, np.float16([2, 6, 4])), np.float16([8, 0, 4]))


STALE = (
    """g (float16[2] x, int64[2] n) => (float16[2] y) <float16[2] c> { c = Cast<to = 1>(n) y = Div(x, c) }"""
)


@pytest.mark.parametrize("transform", [mended, lambda model: sf.retype(model, "float16")])
def test_a_stale_type_is_discarded(transform):
    assert "stale-type" in rules(parse(STALE))
    result = runner(transform(parse(STALE)))(np.float16([1, 6]), np.array([2, 3]))
    assert_same(result, np.float16([0.5, 2]))


def test_a_stale_shape_is_discarded_too():
    model = parse(
        "g (float[2] x) => (float[2] y) <double[2] a, float[5] b> { a = Neg(x) b = Abs(a) y = Neg(b) }"
    )
    assert rules(model) == ["stale-type"]
    assert_same(runner(mended(model))(np.float32([1, -2])), np.float32([-1, -2]))


@pytest.mark.parametrize(
    ("node", "name", "reason"),
    [
        ("[mine] y = Add(x, h)", "mine", "bound to different types"),
        ("y = Add(x, h)", "y", "bound to different types"),
        ("t = Neg(x) y = Transpose<perm = [3]>(t)", "y", "perm"),
        ("[mine] y = Relu<alpha = 1.0>(x)", "mine", "alpha"),
    ],
)
def test_onnxruntimes_reason_is_a_finding(node, name, reason):
    model = parse(f"g (float[2] x, float16[2] h) => (float[2] y) {{ {node} }}")
    (finding,) = sf.lint(model)
    assert (finding.rule, finding.node, finding.mendable) == ("does-not-load", name, False)
    assert reason in finding.reason
    with pytest.warns(UserWarning, match="does-not-load"):
        sf.rewrite(model)
    assert sf.lint(model, ignore=[name]) == []


def test_a_fault_of_the_whole_model():
    (finding,) = sf.lint(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", ir_version=99))
    assert (finding.rule, finding.node) == ("does-not-load", "")
    assert "IR version" in finding.reason


MAXIMUM = """g (float[3] d, int64[3] i, float[3] u) => (float[3] y) {
    y = ScatterElements<reduction = "max">(d, i, u) }"""
WITH_NAN = [np.float32([10, 20, 30]), INDEX, np.float32([np.nan, 6, 40])]


@pytest.mark.parametrize("target", ["onnxruntime", "plain", "native"])
def test_a_maximum_keeps_nan(target):
    assert rules(parse(MAXIMUM), target=target) == ["lost-nan"]
    assert_same(runner(mended(parse(MAXIMUM), target=target))(*WITH_NAN), np.float32([np.nan, 20, 40]))


def test_a_maximum_keeps_nan_on_openvino(tmp_path):
    openvino = pytest.importorskip("openvino")
    onnx.save(sf.rewrite(parse(MAXIMUM), target="plain"), tmp_path / "m.onnx")
    compiled = openvino.Core().compile_model(tmp_path / "m.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_same(compiled(WITH_NAN)[0], np.float32([np.nan, 20, 40]))


@pytest.mark.parametrize("position", [-1, -3])
def test_a_write_from_the_end_of_a_symbolic_axis_needs_no_scatter(position):
    """As torch exports `x[:, -1] = 0`."""
    model = parse(f"""g (float[A, B] x) => (float[A, B] y)
        <float zero = {{0}}, int64 at = {{{position}}}, int64[1] one = {{1}}> {{
        old = Gather<axis = 1>(x, at) n = Shape(old) new = Expand(zero, n) u = Unsqueeze(new, one)
        s = Shape(u) i = Expand(at, s) y = ScatterElements<reduction = "none", axis = 1>(x, i, u) }}""")
    result = mended(model, target="portable")
    assert not [name for name in operators(result.graph) if name.startswith("Scatter")]
    x = np.ones((2, 4), np.float32)
    expected = x.copy()
    expected[:, position] = 0
    assert_same(runner(result)(x), expected)


def test_a_fix_that_leaves_a_scatter_says_so():
    model = parse("""g (float[N] d, float[3] u) => (float[N] y) <int64[3] i = {0, -1, 1}> {
        y = ScatterElements(d, i, u) }""")
    (finding,) = sf.lint(model, target="portable")
    assert "may leave a scatter" in finding.cost
    result = runner(mended(model, target="portable"))(np.zeros(4, np.float32), np.float32([1, 2, 3]))
    assert_same(result, np.float32([1, 3, 0, 2]))
