import warnings

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from tests.support import runner
from tests.text_models import model, op_types

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-6, "float64": 1e-6}
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(2, 4, 4)).astype(np.float32)
LOWEST = "-3.4028234e38"
XY = "(float[4, 4] x) => (float[4, 4] y)"


def dtype_of(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def with_weights(proto, **weights):
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    return proto


def run(proto, **feeds):
    onnx.checker.check_model(proto, full_check=True)
    return runner(proto)(feeds)


def in_true_half(proto, **feeds):
    """onnxruntime computes most float16 nodes in float32, which hides overflow. The reference does not."""
    converted = sf.retype(proto, "float16", keep_io_types=True)
    return run(converted, **feeds)[0], ReferenceEvaluator(converted).run(None, feeds)[0]


def number(value):
    return f"Constant<value = float {{{value}}}>()"


CASES = {
    "weights": ("y = MatMul(x, w)", [], X @ W),
    "casts": (
        "i = Greater(x, w) f = Cast<to = 1>(i) d = Cast<to = 11>(x) s = Cast<to = 1>(d) y = Mul(f, s)",
        [],
        (X > W) * X,
    ),
    "fills": (
        "s = Shape(x) z = ConstantOfShape(s) h = ConstantOfShape<value = float[1] {0.5}>(s) y = Sum(x, z, h)",
        [],
        X + 0.5,
    ),
    "made like": (
        "e = EyeLike<dtype = 1>(x) k = Constant<value_float = 0.1>() c = CastLike(k, x) y = Sum(x, e, c)",
        [],
        X + np.eye(4) + 0.1,
    ),
    "no kernel": ("e = Elu(x) t = Transpose(e) y = Identity(t)", [], np.where(X > 0, X, np.expm1(X)).T),
    "no kernel, though it has a definition": ("y = LeakyRelu<alpha = 0.5>(x)", [], np.maximum(X, X / 2)),
    "constant output": ("y = Identity(w)", [], W),
    "branches": (
        f"""m = ReduceMax<keepdims = 0>(x) z = {number(0)} c = Greater(m, z)
        y = If(c) <then_branch = t () => (float[4, 4] p) {{ k = {number(0.3)} q = Mul(x, k) p = Add(q, w) }},
                   else_branch = e () => (float[4, 4] r) {{ r = Neg(w) }}>""",
        [],
        X * 0.3 + W,
    ),
    "loop": (
        """n = Constant<value_int = 2>()
        y, all = Loop(n, "", x) <body = b (int64 i, bool c, float[4, 4] a) => (bool d, float[4, 4] s, float[4, 4] t) {
            d = Identity(c) s = Add(a, w) t = Neg(a) }>""",
        [],
        X + 2 * W,
    ),
    "scan": (
        """z = Constant<value_floats = [0.0, 0.0, 0.0, 0.0]>()
        last, y = Scan(z, x) <num_scan_inputs = 1, body = b (float[4] a, float[4] r) => (float[4] s, float[4] t) {
            s = Add(a, r) t = Identity(s) }>""",
        [],
        X.cumsum(0),
    ),
    "functions": (
        "t = local.f(x) u = local.f(w) y = Add(t, u)",
        [f"f (a) => (b) {{ k = {number(0.3)} c = Cast<to = 1>(a) b = Mul(c, k) }}"],
        (X + W) * 0.3,
    ),
    "attributes": (
        "t = local.f<k = 0.3>(x) y = local.f<k = 2.0>(t)",
        ["f <k> (a) => (b) { c = Constant<value_float: float = @k>() b = Mul(a, c) }"],
        X * 0.6,
    ),
    "sequence": (
        "s = SequenceConstruct(x, w) t = Identity(s) i = Constant<value_int = 1>() a = SequenceAt(t, i) y = Add(a, x)",
        [],
        X + W,
    ),
}


@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize("to", TOLERANCES)
@pytest.mark.parametrize("case", CASES)
def test_values_stay_close(case, to, keep_io_types):
    body, functions, expected = CASES[case]
    proto = with_weights(model(f"{XY} {{ {body} }}", *functions), w=W)
    before = proto.SerializeToString()
    converted = sf.retype(proto, to, keep_io_types=keep_io_types)
    dtype = np.dtype(np.float32) if keep_io_types else dtype_of(to)
    (y,) = run(converted, x=X.astype(dtype))
    assert (y.dtype, converted.graph.output[0].name, proto.SerializeToString()) == (dtype, "y", before)
    np.testing.assert_allclose(y.astype(float), expected, atol=TOLERANCES[to] * np.abs(expected).max())


@pytest.mark.parametrize("case", ["weights", "fills", "branches", "loop", "scan", "functions"])
def test_nothing_stays_float32_without_need(case):
    body, functions, _ = CASES[case]
    converted = sf.retype(with_weights(model(f"{XY} {{ {body} }}", *functions), w=W), "float16")
    assert "Cast" not in op_types(converted)
    assert (converted.graph.initializer[0].data_type, len(converted.functions)) == (10, len(functions))


@pytest.mark.parametrize("opset", [10, 18])
@pytest.mark.parametrize(
    "mask",
    [
        f"f = Cast<to = 1>(m) o = {number(1)} n = Sub(o, f) k = {number(LOWEST)} b = Mul(n, k) s = Add(x, b)",
        f"f = Cast<to = 1>(m) o = {number(1)} n = Sub(o, f) k = {number(1e9)} b = Mul(n, k) s = Sub(x, b)",
        f"k = {number(-1e9)} s = Where(m, x, k)",
        f"z = Shape(x) k = ConstantOfShape<value = float[1] {{{LOWEST}}}>(z) s = Where(m, x, k)",
    ],
)
def test_masks_stay_finite(mask, opset):
    proto = model(
        f"(float[4, 4] x, bool[4, 4] m) => (float[4, 4] y) {{ {mask} y = Softmax(s) }}", opset=opset
    )
    m = np.tri(4, k=-1, dtype=bool)  # the first row is masked whole
    expected = np.exp(X[1:]) * m[1:] / (np.exp(X[1:]) * m[1:]).sum(1, keepdims=True)
    results = list(in_true_half(proto, x=X, m=m))
    results += run(sf.retype(proto, "bfloat16", keep_io_types=True), x=X, m=m)
    for y in results:
        assert np.isfinite(y).all()
        np.testing.assert_allclose(y[1:], expected, atol=1e-2)


def test_epsilon_stays_above_zero_and_is_reported():
    proto = model(f"{XY} {{ eps = {number(1e-12)} a = Abs(x) d = Add(a, eps) y = Div(x, d) }}")
    for y in in_true_half(proto, x=0 * X):
        np.testing.assert_array_equal(y, 0)
    with pytest.warns(UserWarning, match=r"1e-12 becomes 5.96\d*e-08, to stay nonzero, in 'eps'"):
        sf.retype(proto, "float16")


def test_no_warning_if_no_digit_is_lost():
    with warnings.catch_warnings(action="error"):
        widened = sf.retype(with_weights(model(f"{XY} {{ y = Add(x, w) }}"), w=W), "float64")
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(widened.graph.initializer[0]), W)


@pytest.mark.parametrize(
    ("op", "factor", "scale"), [("Div", 1e6, 1e4), ("Mul", 1e6, 1e-3), ("Mul", 1e9, 1e-5), ("Mul", 1e-8, 1e4)]
)
def test_factor_out_of_range_keeps_its_value(op, factor, scale):
    proto = model(f"{XY} {{ k = {number(factor)} c = CastLike(k, x) y = {op}(x, c) }}")
    for y in in_true_half(proto, x=np.full_like(X, scale)):
        np.testing.assert_allclose(y, scale * factor if op == "Mul" else scale / factor, rtol=5e-3)


def test_weight_out_of_range_keeps_its_value():
    proto = with_weights(model(f"{XY} {{ y = MatMul(x, w) }}"), w=np.eye(4, dtype=np.float32) * -1e6)
    for y in in_true_half(proto, x=np.full_like(X, 0.01)):
        np.testing.assert_allclose(y, -1e4, rtol=2e-3)


def test_index_arithmetic_keeps_its_digits_in_a_function_that_data_also_calls():
    proto = model(
        """(float[4, 4] x, int64[1] n) => (int64[1] j, float[4, 4] y) {
            f = Cast<to = 1>(n) h = local.halve(f) j = Cast<to = 7>(h) y = local.halve(x) }""",
        f"halve (a) => (b) {{ k = {number(0.5)} b = Mul(a, k) }}",
    )
    assert in_true_half(proto, x=X, n=np.int64([100_002])) == (50_001, 50_001)


def test_mean_over_a_large_count():
    proto = model("(float[1] x, int64[1] n) => (float[1] y) { f = Cast<to = 1>(n) y = Div(x, f) }")
    np.testing.assert_allclose(
        in_true_half(proto, x=np.float32([50_000]), n=np.int64([100_000])), 0.5, rtol=1e-3
    )


@pytest.mark.parametrize("to", ["float16", "bfloat16", "float64"])
def test_resize_scales_stay_exact_though_data_shares_them(to):
    proto = model('(float[1000] x) => (float[?] y) { r = Resize(x, "", s) y = Mul(r, s) }')
    converted = sf.retype(with_weights(proto, s=np.float32([2.0011])), to)
    (y,) = run(converted, x=np.ones(1000, dtype_of(to)))
    np.testing.assert_allclose(y.astype(float), np.full(2001, 2.0011), rtol=TOLERANCES[to])


def test_custom_operator_of_undeclared_type_stays_between_casts():
    proto = with_weights(
        model(f"{XY} {{ g = com.microsoft.QuickGelu<alpha = 1.0>(x) y = MatMul(g, w) }}"), w=W
    )
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    (y,) = run(sf.retype(proto, "float16"), x=X.astype(np.float16))
    np.testing.assert_allclose(y, X / (1 + np.exp(-X)) @ W, atol=1e-2)


def test_old_model_whose_weights_are_listed_as_inputs():
    proto = with_weights(
        model("(float[4, 4] x, float[4, 4] w) => (float[4, 4] y) { y = MatMul(x, w) }", opset=9), w=W
    )
    proto.ir_version = 3
    converted = sf.retype(proto, "bfloat16", keep_io_types=True)
    assert [tensor.data_type for tensor in converted.graph.initializer] == [onnx.TensorProto.BFLOAT16]
    np.testing.assert_allclose(run(converted, x=X)[0], X @ W, atol=0.05)


@pytest.mark.parametrize("to", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_our_own_export(to, reduction):
    @sf.script()
    def pool(values, index):
        return sf.segment_reduce(values, index, 5000, reduction=reduction)

    values, index = RNG.random((20_000, 32), np.float32), RNG.permutation(20_000) % 5000
    converted = sf.retype(sf.to_model(pool, FLOAT["E", 32], INT64["E"]), to, keep_io_types=True)
    expected = getattr(values[index.argsort()].reshape(5000, 4, 32), reduction)(1)
    np.testing.assert_allclose(run(converted, values=values, index=index)[0], expected, atol=TOLERANCES[to])


def test_external_data_is_read_from_a_path_and_refused_in_a_proto(tmp_path):
    proto = with_weights(model(f"{XY} {{ y = MatMul(x, w) }}"), w=W)
    ir.save(ir.from_proto(proto), tmp_path / "m.onnx", external_data="m.data", size_threshold_bytes=0)
    for to in ("float32", "float64"):
        (y,) = run(sf.retype(tmp_path / "m.onnx", to), x=X.astype(to))
        np.testing.assert_allclose(y, X @ W, atol=1e-5)
    with pytest.raises(ValueError, match="must hold its weights, or be a path; got external data for 'w'"):
        sf.retype(onnx.load(tmp_path / "m.onnx", load_external_data=False), "float16")


@pytest.mark.parametrize("to", ["half", "int8", 10, None])
def test_unknown_type(to):
    with pytest.raises(ValueError, match=f'to must be "float16", .*; got {to!r}'):
        sf.retype(model(f"{XY} {{ y = Neg(x) }}"), to)
