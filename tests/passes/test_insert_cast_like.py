import logging
import warnings

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from numpy.testing import assert_array_equal

from scatterfuncs.passes import InsertCastLikePass, fold_cast_like, insert_cast_like
from tests.text_models import model, op_types, outputs, run

A = np.array([0.0, -11.0, 3.0])
C = np.array([True, False, True])


def apply(proto):
    """The pass's result and model, after making sure that a second run finds nothing to do."""
    result = InsertCastLikePass()(ir.from_proto(proto))
    after = ir.to_proto(result.model)
    again = InsertCastLikePass()(ir.from_proto(after))
    assert not again.modified
    assert ir.to_proto(again.model) == after
    return result, after


def on_doubles(nodes, *functions, returns="double[3] y", opset=18):
    return model(f"(double[3] A, bool[3] C) => ({returns}) {{ {nodes} }}", *functions, opset=opset)


@pytest.mark.parametrize("opset", [15, 18, 23])
@pytest.mark.parametrize(
    ("number", "node", "expansion", "expected"),
    [
        (1, "Add(A, k)", "Add(A, CastLike(1, A))", A + 1),
        (1, "Add(k, A)", "Add(CastLike(1, A), A)", 1 + A),
        (0, "Equal(A, k)", "Equal(A, CastLike(0, A))", A == 0),
        (-11, "Equal(A, k)", "Equal(A, CastLike(-11, A))", A == -11),
        (0, "Equal(k, A)", "Equal(CastLike(0, A), A)", A == 0),
        (2, "Div(A, k)", "Div(A, CastLike(2, A))", A / 2),
        (-2, "Div(A, k)", "Div(A, CastLike(-2, A))", A / -2),
        (2, "Where(C, k, A)", "Where(C, CastLike(2, A), A)", np.where(C, 2, A)),
        (3, "Where(C, A, k)", "Where(C, A, CastLike(3, A))", np.where(C, A, 3)),
    ],
)
def test_the_nine_forms(number, node, expansion, expected, opset):
    returns = "bool[3] y" if expected.dtype == bool else "double[3] y"
    result, after = apply(
        on_doubles(f"k = Constant<value_int={number}>() y = {node}", returns=returns, opset=opset)
    )
    assert result.modified
    assert outputs(after) == [expansion]
    assert_array_equal(run(after, A=A, C=C)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("nodes", "expansion"),
    [
        ("y = Max(k, A, k)", "Max(CastLike(2.0, A), A, CastLike(2.0, A))"),
        ('y = Clip(A, "", k)', "Clip(A, None, CastLike(2.0, A))"),
        ("r = Sqrt(k) e = Exp(A) y = Mul(r, e)", "Mul(Sqrt(CastLike(2.0, A)), Exp(A))"),
        ("w = Where(C, k, i) y = Add(A, w)", "Add(A, Where(C, CastLike(2.0, A), CastLike(1, A)))"),
        ("r = Sqrt(k) d = Cast<to=11>(C) y = Mul(r, d)", "Mul(Sqrt(Cast(2.0, DOUBLE)), Cast(C, DOUBLE))"),
        ("w = Where(C, k, i) y = Cast<to=11>(w)", "Cast(Where(C, Cast(2.0, FLOAT), Cast(1, FLOAT)), DOUBLE)"),
        ("s = Constant<value=int32[1]{3}>() y = Reshape(A, s)", "Reshape(A, Cast([3], INT64))"),
    ],
)
def test_invalid_graphs_are_mended(nodes, expansion):
    _, after = apply(on_doubles(f"k = Constant<value_float=2.0>() i = Constant<value_int=1>() {nodes}"))
    assert outputs(after) == [expansion]
    assert run(after, A=A, C=C)[0].dtype == np.float64


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Gather(A, i)",
        "n = Size(A) m = Sub(n, i) y = Gather(A, m)",
        "s = Shape(A) y = Slice(A, l, s, l)",
        "y = Slice(A, l, N)",
        "j = Neg(i) y = Gather(A, j)",
        "y = Pow(A, k)",
        "y = CastLike(k, A)",
        "y = CastLike(A, k)",
        "y = custom.Unknown(A, k)",
        "f = Cast<to=1>(A) y = Add(f, k)",
        "t = Constant<value=bool{1}>() b = IsNaN(A) y = And(b, t)",
        "y = Add(k, k)",
    ],
)
def test_what_needs_no_cast_is_left(nodes):
    constants = "k = Constant<value_float=2.0>() i = Constant<value_int=1>() l = Constant<value_ints=[0]>()"
    result, _ = apply(model(f"(double[3] A, int64[1] N) => (y) {{ {constants} {nodes} }}"))
    assert (result.modified, result.casts, result.unresolved) == (False, (), ())


@pytest.mark.parametrize("dtype", ["int64", "float"])
def test_an_input_of_the_literals_own_type_still_gets_a_cast(dtype):
    _, after = apply(
        model(f"({dtype} A) => ({dtype} y) {{ k = Constant<value={dtype}{{1}}>() y = Add(A, k) }}")
    )
    assert op_types(after) == ["Constant", "CastLike", "Add"]


def test_an_index_follows_an_operand_of_another_index_type():
    _, after = apply(
        model(
            "(double[3] A, int32[1] N) => (double[?] y) { s = Constant<value_ints=[1]>() y = Slice(A, s, N) }"
        )
    )
    assert_array_equal(run(after, A=A, N=np.int32([2]))[0], [-11])


def test_a_constant_shared_by_operands_of_different_types():
    _, after = apply(
        model("""(double[3] A, int32 n) => (double[3] y, int32 z, double w, double[3] u, int32 v)
            <int64 k = {2}> {
            y = Add(A, k)  z = Mul(k, n)  w = Gather(A, k)  m = Neg(k)  u = Add(A, m)  v = Add(n, m) }""")
    )
    assert outputs(after) == [
        "Add(A, CastLike(k, A))",
        "Mul(CastLike(k, n), n)",
        "Gather(A, k)",
        "Add(A, CastLike(Neg(k), A))",
        "Add(n, CastLike(Neg(k), n))",
    ]
    assert [x.tolist() for x in run(after, A=A, n=np.array(5, np.int32))] == [
        [2, -9, 5],
        10,
        3,
        [-2, -13, 1],
        3,
    ]


def test_weights_and_overridable_initializers_are_left():
    big = ", ".join(["1"] * 65)
    result, _ = apply(
        model(f"""(double[3] A, float k) => (x, y, z) <float k = {{2}}, float[3] W = {{1, 2, 3}}> {{
            x = Add(A, k)  y = Add(A, W)  B = Constant<value=float[65]{{{big}}}>()  z = Add(A, B) }}""")
    )
    assert not result.modified


def test_a_literal_after_a_weight_is_cast_unless_the_weight_is_quantised():
    _, after = apply(
        model("""(float[2] x) => (y, w)
            <float[2] W = {1, 2}, int8[2] Q = {1, 2}, float k = {2}, int8 z = {0}> {
            t = Mul(x, W)  y = Add(t, k)  w = DequantizeLinear(Q, k, z) }""")
    )
    assert outputs(after) == ["Add(Mul(x, W), CastLike(k, Mul(x, W)))", "DequantizeLinear(Q, k, z)"]


def test_subgraphs_and_captured_values():
    _, after = apply(
        model("""(double[3] A, bool c, int64 n) => (double[3] y, double[?] z, double[?] s, double t)
            <int32 three = {3}> {
            half = Constant<value_float=0.5>()
            zero = Constant<value_ints=[0]>()
            y = If(c) <then_branch = t () => (double[3] a) { a = Mul(A, half) },
                       else_branch = e () => (double[3] b) { b = Add(three, A) }>
            z = If(c) <then_branch = t () => (float[1] p) { p = Constant<value_floats=[1.5]>() },
                       else_branch = e () => (q) { q = Neg(A) }>
            s = Loop(n, "", zero) <body = l (int64 i, bool go, acc) => (bool again, next) {
                again = Identity(go)  scaled = Mul(acc, half)  next = Add(scaled, A) }>
            t = Scan(half, A) <num_scan_inputs = 1, body = b (total, item) => (more) {
                more = Add(total, item) }>
        }""")
    )
    n = np.array(2)
    for c, expected in [(True, [A / 2, [1.5], A * 1.5, -7.5]), (False, [A + 3, -A, A * 1.5, -7.5])]:
        for actual, wanted in zip(run(after, A=A, c=np.array(c), n=n), expected, strict=True):
            assert_array_equal(actual, np.asarray(wanted), strict=True)


def test_function_bodies_and_arguments():
    result, after = apply(
        model(
            """(double[3] A, int32 n) => (double[3] y, int32 z) {
                two = Constant<value_int=2>()  y = local.outer(A, two)  z = local.outer(n, two) }""",
            "outer (x, s) => (y) { t = Mul(x, s)  y = local.inner<alpha=1.5>(t) }",
            "inner <alpha> (x) => (y) { a = Constant<value_float: float = @alpha>()  y = Add(x, a) }",
        )
    )
    assert outputs(after.functions[1]) == ["Add(x, CastLike(@alpha, x))"]
    assert [x.tolist() for x in run(after, A=A, n=np.array(5, np.int32))] == [[1.5, -20.5, 7.5], 11]
    assert result.casts[0].target_types == (ir.DataType.DOUBLE, ir.DataType.INT32)


def test_stale_declarations_are_corrected():
    _, after = apply(
        model("""(double[3] A) => (double[3] y, double z) <float r> {
            k = Constant<value_float=4.0>()  r = Sqrt(k)  y = Mul(A, r)  z = Neg(k) }""")
    )
    assert [x.tolist() for x in run(after, A=A)] == [[0, -22, 6], -4]


def test_an_output_keeps_its_name_and_type_when_it_also_meets_another():
    _, after = apply(
        model("""(double[3] A) => (double[3] y, int32 r) {
            k = Constant<value_float=4.0>()  r = Sqrt(k)  y = Mul(A, r) }""")
    )
    assert [value.name for value in after.graph.output] == ["y", "r"]
    assert [(x.dtype, x.tolist()) for x in run(after, A=A)] == [("float64", [0, -22, 6]), ("int32", 2)]


def test_new_names_do_not_collide():
    _, after = apply(
        on_doubles(
            "k = Constant<value_int=1>() a = Add(A, k) k_cast = Neg(a) "
            "k_cast_0 = Neg(k_cast) y = Add(k_cast_0, k)"
        )
    )
    assert_array_equal(run(after, A=A, C=C)[0], A + 2)


def test_below_opset_15_cast_serves_where_the_type_is_known():
    result, after = apply(
        model(
            """(double[3] A, float B) => (y, z, w) { k = Constant<value_float=2.0>()
            e = Neg(A)  y = Add(e, k)  z = Add(B, k)  u = custom.Unknown(A)  [last] w = Add(u, k) }""",
            opset=14,
        )
    )
    assert outputs(after) == ["Add(Neg(A), Cast(2.0, DOUBLE))", "Add(B, 2.0)", "Add(Unknown(A), 2.0)"]
    (sentence,) = result.unresolved
    assert sentence.startswith("'k' stays float32 for Add node 'last': the type that it meets is unknown")
    with pytest.warns(UserWarning, match="'k' stays float32.*opset 15"):
        insert_cast_like(after)


@pytest.mark.parametrize("opset", [13, 18])
def test_the_lowest_float_stays_finite(opset):
    nodes = "k = Constant<value_float=-3.4028234663852886e38>() y = Mul(mask, k)"
    result, after = apply(model(f"(float16[2] mask) => (float16[2] y) {{ {nodes} }}", opset=opset))
    assert run(after, mask=np.float16([0, 1]))[0].tolist() == [0, -65504]
    assert [(cast.value, cast.loses_digits) for cast in result.casts] == [("k", True)]


@pytest.mark.parametrize(
    ("constant", "dtype", "loses"),
    [
        ("float{0.1}", "float16", True),
        ("float{0.1}", "double", False),
        ("float{0.5}", "bfloat16", False),
        ("float{1e10}", "float16", True),
        ("float{0.5}", "int32", True),
        ("float{inf}", "float16", False),
        ("int64{300}", "uint8", True),
        ("int64{255}", "uint8", False),
        ("int64{9007199254740993}", "double", True),
        ("int64{-1}", "uint64", True),
    ],
)
def test_casts_that_lose_digits_are_reported(constant, dtype, loses):
    nodes = f"k = Constant<value={constant}>() y = Add(x, k)"
    direct = model(f"({dtype} x) => (y) {{ {nodes} }}")
    called = model(f"({dtype} x) => (y) {{ y = local.f(x) }}", f"f (x) => (y) {{ {nodes} }}")
    for proto in (direct, called):
        assert [cast.loses_digits for cast in apply(proto)[0].casts] == [loses]


def test_the_proto_function_logs_each_cast_and_warns_of_losses(caplog):
    proto = model("""(float16 x) => (z) {
        a = Constant<value_float=0.5>()  b = Constant<value_float=0.1>()
        y = Add(x, a)  [scale] z = Mul(y, b) }""")
    with caplog.at_level(logging.INFO, "scatterfuncs"), pytest.warns(UserWarning) as caught:
        insert_cast_like(proto)
    lossy = "'b' is cast from float32 to float16 for Mul node 'scale', which loses digits"
    assert [(str(warning.message), warning.filename) for warning in caught] == [(lossy, __file__)]
    assert caplog.messages == ["'a' is cast from float32 to float16 for the Add node that makes 'y'", lossy]


def test_each_kind_of_proto_gives_a_new_one_of_its_kind():
    nodes = "k = Constant<value_int=1>() y = Add(A, k)"
    whole = on_doubles(nodes, f"f (A) => (y) {{ {nodes} }}")
    for proto in (whole, whole.graph, whole.functions[0]):
        before = proto.SerializeToString()
        after = insert_cast_like(proto)
        assert type(after) is type(proto)
        assert outputs(after) == ["Add(A, CastLike(1, A))"]
        assert proto.SerializeToString() == before
    assert outputs(insert_cast_like(whole.graph, opset=13)) == ["Add(A, Cast(1, DOUBLE))"]


def test_a_subgraph_on_its_own_can_follow_a_captured_value():
    graph = onnx.parser.parse_graph("g () => (y) { k = Constant<value_int=1>() y = Add(outer, k) }")
    assert outputs(insert_cast_like(graph)) == ["Add(outer, CastLike(1, outer))"]


def test_bad_arguments():
    proto = on_doubles("y = Neg(A)")
    with pytest.raises(TypeError, match="x must be a ModelProto, FunctionProto or GraphProto; got str"):
        insert_cast_like("model.onnx")
    with pytest.raises(ValueError, match="opset must be None for a ModelProto"):
        insert_cast_like(proto, opset=18)
    with pytest.raises(ValueError, match=r"opset must be an integer from 1 to \d+; got 0"):
        insert_cast_like(proto.graph, opset=0)
    with pytest.raises(ValueError, match="must not be recursive"):
        insert_cast_like(on_doubles("y = local.f(A)", "f (x) => (y) { y = local.f(x) }"))


def random_graph(seed, careless):
    """Arithmetic on a double and a float input. If `careless`, the constants have any type."""
    random = np.random.default_rng(seed)
    pools, nodes = {"double": ["A"], "float": ["B"]}, []

    def operand(dtype):
        if random.random() < 0.55:
            return random.choice(pools[dtype])
        written = ["float", "double", "int64", "int8"][random.integers(4)]
        nodes.append(
            f"k{len(nodes)} = Constant<value={written if careless else dtype}{{{random.integers(4)}}}>()"
        )
        return f"k{len(nodes) - 1}"

    for step in range(12):
        dtype = ["double", "float"][random.integers(2)]
        a, b = operand(dtype), operand(dtype)
        calls = [
            f"Add({a}, {b})",
            f"Max({a}, {b})",
            f"Where(c, {a}, {b})",
            f"local.f({a}, {b})",
            f"If(c) <then_branch = t () => (p) {{ p = Identity({a}) }}, "
            f"else_branch = e () => (q) {{ q = Identity({b}) }}>",
            f'Loop(n, "", {a}) <body = l (int64 i, bool go, s) => (bool on, t) '
            f"{{ on = Identity(go) t = Sub(s, {b}) }}>",
        ]
        nodes.append(f"v{step} = {random.choice(calls)}")
        pools[dtype].append(f"v{step}")
    ends = f"y = Sum({', '.join(pools['double'])}) z = Sum({', '.join(pools['float'])})"
    graph = f"(double A, float B, bool c, int64 n) => (double y, float z) {{ {' '.join(nodes)} {ends} }}"
    return model(graph, "f (a, b) => (y) { y = Sub(a, b) }")


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_give_the_results_of_their_well_typed_form(seed):
    feeds = {
        "A": np.array(0.1),
        "B": np.array(0.3, np.float32),
        "c": np.array(seed % 2 == 0),
        "n": np.array(2),
    }
    expected = run(random_graph(seed, careless=False), **feeds)
    for careless in (False, True):
        _, after = apply(random_graph(seed, careless))
        with warnings.catch_warnings(action="error"):
            folded = fold_cast_like(after)
        assert "CastLike" not in op_types(folded)
        assert run(after, **feeds) == expected
        assert run(folded, **feeds) == expected


def test_arithmetic_on_constants_and_sizes_is_cast_where_it_meets_a_tensor():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        scale (float16[N] x) => (float16[N] y, float16[N] z) {
            large = Constant<value_float = 1e5>()
            root = Sqrt(large)
            y = Mul(x, root)
            one = Constant<value_int = 1>()
            size = Size(x)
            others = Sub(size, one)
            z = Div(x, others)
        }
    """)
    x = np.float16([1, 2, 3])
    mended = insert_cast_like(model)
    y, z = run(mended, x=x)
    np.testing.assert_allclose(y, x * 1e5**0.5, rtol=1e-3)
    np.testing.assert_array_equal(z, x / 2, strict=True)
    assert insert_cast_like(mended) == mended
