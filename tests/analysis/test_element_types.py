import onnx_ir as ir
import pytest

from scatterfuncs.analysis.element_types import TypeInference, infer_element_types
from tests.text_models import model


def types_of(proto, input_types=None):
    loaded = ir.from_proto(proto)
    types = infer_element_types(
        loaded.graph, opset_imports=loaded.opset_imports, functions=loaded.functions, input_types=input_types
    )
    return {value.name: dtype.name for value, dtype in types.items()}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = Add(x, x)", "DOUBLE"),
        ("r = Less(x, x)", "BOOL"),
        ("r = Shape(x)", "INT64"),
        ("v, r = TopK(x, n)", "INT64"),
        ("r = Cast<to=2>(x)", "UINT8"),
        ("r = CastLike(n, x)", "DOUBLE"),
        ("r = Pow(n, x)", "INT64"),
        ("r = Constant<value_floats=[1.0]>()", "FLOAT"),
        ('r = Constant<value_string="a">()', "STRING"),
        ("r = ConstantOfShape(n)", "FLOAT"),
        ("r = ConstantOfShape<value=int8[1]{1}>(n)", "INT8"),
        ("r = EyeLike(x)", "DOUBLE"),
        ("r = EyeLike<dtype=6>(x)", "INT32"),
        ("r = RandomNormal<shape=[1]>()", "FLOAT"),
        ("v, r = LayerNormalization(x, x)", "FLOAT"),
        ("r = QuantizeLinear(x, x)", "UINT8"),
        ("q = QuantizeLinear(x, x) r = DequantizeLinear(q, x)", "DOUBLE"),
        ("s = SequenceConstruct(x) r = SequenceAt(s, n)", "DOUBLE"),
        ("r = custom.Unknown(x)", None),
        ("u = custom.Unknown(x) r = Add(u, x)", "DOUBLE"),
    ],
)
def test_operators(nodes, expected):
    proto = model(f"(double[2] x, int64[1] n) => (y) {{ {nodes} y = Identity(r) }}", opset=21)
    assert types_of(proto).get("y") == expected


def test_given_input_types_overrule_declared_ones():
    proto = model("(float x, int32 n) => (float y) { y = Neg(x) }")
    assert types_of(proto, [ir.DataType.INT8, None]) == {"x": "INT8", "n": "INT32", "y": "INT8"}


def test_control_flow():
    types = types_of(
        model("""(double[2] x, bool c, int64 n) => (chosen, carried, stacked, state, rows) {
            chosen = If(c) <then_branch = t () => (a) { a = Neg(x) },
                            else_branch = e () => (b) { b = Abs(x) }>
            carried, stacked = Loop(n, c, x) <body = l (i, go, s) => (again, s2, i2) {
                again = Identity(go)  s2 = Neg(s)  i2 = Neg(i) }>
            state, rows = Scan(n, x) <num_scan_inputs = 1, body = b (k, row) => (k2, flag) {
                k2 = Neg(k)  flag = IsNaN(row) }>
        }""")
    )
    names = ["chosen", "carried", "stacked", "state", "rows", "again", "row"]
    assert [types[name] for name in names] == ["DOUBLE", "DOUBLE", "INT64", "INT64", "BOOL", "BOOL", "DOUBLE"]


def test_calls_follow_input_types_and_attributes():
    types = types_of(
        model(
            "(double x, int8 n) => (a, b, c, d) { a, c = local.f(x)  b, d = local.f<kind=9>(n) }",
            "f <kind: int = 6> (x) => (y, z) { y = Neg(x)  z = local.to<code: int = @kind>(x) }",
            "to <code> (x) => (y) { y = Cast<to: int = @code>(x) }",
        )
    )
    assert [types[name] for name in "abcd"] == ["DOUBLE", "INT8", "INT32", "BOOL"]


def test_a_callee_is_visited_once_for_each_set_of_types():
    levels = [f"f{i} (x) => (y) {{ t = local.f{i + 1}(x)  y = local.f{i + 1}(t) }}" for i in range(60)]
    loaded = ir.from_proto(
        model("(int8 x) => (y) { y = local.f0(x) }", *levels, "f60 (x) => (y) { y = Neg(x) }")
    )
    inference = TypeInference(loaded.functions)
    assert inference.infer(loaded.graph, loaded.opset_imports)[loaded.graph.outputs[0]] == ir.DataType.INT8
    assert [len(calls) for calls in inference.calls.values()] == [1] * 61


def test_recursion_is_refused():
    functions = "f (x) => (y) { y = local.h(x) }", "h (x) => (y) { y = local.f(x) }"
    with pytest.raises(ValueError, match="must not be recursive; got f -> h -> f"):
        types_of(model("(float x) => (y) { y = local.f(x) }", *functions))


def test_deep_calls_are_refused():
    levels = [f"f{i} (x) => (y) {{ y = local.f{i + 1}(x) }}" for i in range(400)]
    with pytest.raises(ValueError, match="at most 100 deep"):
        types_of(model("(float x) => (y) { y = local.f0(x) }", *levels))
