""" "identical" and "equivalent" are proofs: given where they hold, and nowhere else."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from scatterfuncs.equivalence import compare
from scatterfuncs.equivalence.run import execution
from tests.equivalence.models import BINARY, UNARY, branch, constant, function, model
from tests.equivalence.mutations import disguised

FLAG = "(float[N] x, float[N] z, bool c) => (float[N] y)"
DOUBLE = "(double[N] x) => (double[N] y)"
OPEN = "(float[N] x) => (y)"
MATRIX = "(float[N, M] x) => (y)"
CUBE = "(float[2, 3, 4] x) => (y)"


def leaky(default, call="", name="f"):
    body = "r = LeakyRelu<alpha: float = @a>(v)"
    return model(
        f"y = local.{name}{call}(x)", functions=function(name, f"<a: float = {default}> (v) => (r)", body)
    )


def calling(body, opset=18):
    return model("y = local.f(x)", functions=function("f", "(v) => (r)", body, opset=opset), opset=opset)


def loop(before, body):
    signature = "(int64 i, bool c, float[N] v) => (bool d, float[N] w)"
    text = f'y = Loop(n, "", x) <body = b {signature} {{ d = Identity(c) {body} }}>'
    return model(constant("n", 3, "int64") + before + text)


def with_constant(array):
    proto = model("y = Mul(x, w)")
    proto.graph.initializer.append(
        array if isinstance(array, TensorProto) else numpy_helper.from_array(array, "w")
    )
    return proto


def sparse(value):
    proto = model("y = Add(x, w)", "(float[3] x) => (float[3] y)")
    values = numpy_helper.from_array(np.float32([value]), "w")
    proto.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([1])), [3])
    )
    return proto


def hinted(element):
    proto = model("t = Neg(x) y = Abs(t)")
    proto.graph.value_info.append(helper.make_tensor_value_info("t", element, None))
    return proto


NAN = np.float32([np.nan])

IDENTICAL = {
    "function names": (leaky(0.5), leaky(0.5, name="g")),
    "unused functions": (
        model("y = Neg(x)"),
        model("y = Neg(x)", functions=function("f", "(v) => (r)", "r = Abs(v)")),
    ),
    "how a tensor is stored": (
        with_constant(np.float32([2])),
        with_constant(helper.make_tensor("w", 1, [1], [2])),
    ),
    "NaN": (with_constant(NAN), with_constant(NAN)),
    "a true hint": (hinted(TensorProto.FLOAT), model("t = Neg(x) y = Abs(t)")),
    "sparse": (sparse(1), sparse(1)),
    "unknown operators": (model("y = local.Mystery<k = 1>(x)"), model("y = local.Mystery<k = 1>(x)")),
}

SPLIT = """s = Shape<end = 1>(x) k = Constant<value_ints = [2, 3]>() t = Concat<axis = 0>(s, k) y = Reshape(x, t)"""
ROWS = "(float[N, 6] x) => (y)"


def reshaped(target):
    return model(f"t = Constant<value_ints = [{target}]>() y = Reshape(x, t)", ROWS)


def product(kind, p, q, result):
    stored = constant("p", p, kind) + constant("q", q, kind)
    return model(stored + "y = Mul(p, q)", OPEN), model(constant("y", result, kind), OPEN)


EQUIVALENT = {
    "a product of floats": product("float", 2, 3, 6),
    "a product of integers": product("int64", 2, 3, 6),
    "a fixed shape": (model("y = Shape(x)", CUBE), model("y = Constant<value_ints = [2, 3, 4]>()", CUBE)),
    "a computed shape": (model(SPLIT, ROWS), reshaped("0, 2, 3")),
    "merged Unsqueezes": (
        model("k = Constant<value_ints = [0]>() t = Unsqueeze(x, k) y = Unsqueeze(t, k)", OPEN),
        model("k = Constant<value_ints = [0, 1]>() y = Unsqueeze(x, k)", OPEN),
    ),
    "inlining": (calling("r = Relu(v)"), model("y = Relu(x)")),
    "a function's default": (leaky(0.5), model("y = LeakyRelu<alpha = 0.5>(x)")),
    "an overridden default": (leaky(0.5, "<a = 0.25>"), leaky(0.25)),
    "initializer": (
        model("w = Constant<value_floats = [2.0]>() y = Mul(x, w)"),
        with_constant(np.float32([2])),
    ),
    "old initializers": (
        model("y = Mul(x, w)", "(float[N] x, float[1] w = {2}) => (float[N] y)", ir_version=3),
        with_constant(np.float32([2])),
    ),
    "explicit default": (model("y = Softmax<axis = -1>(x)"), model("y = Softmax(x)")),
    "absent inputs": (model('y = Clip(x, "", "")'), model("y = Clip(x)")),
    "folded CastLike": (
        model(constant("c", 0.5) + "t = Abs(x) d = CastLike(c, t) y = Add(t, d)", DOUBLE),
        model(constant("d", 0.5, "double") + "t = Abs(x) y = Add(t, d)", DOUBLE),
    ),
    "CastLike as Cast": (
        model("y = CastLike(i, x)", "(double[N] x, int32[N] i) => (y)"),
        model("y = Cast<to = 11>(i)", "(double[N] x, int32[N] i) => (y)"),
    ),
    "CastLike of a like value": (
        *(
            model(constant("c", 2) + f"t = Abs(x) d = CastLike(c, {like}) y = Add(t, d)", "(x) => (y)")
            for like in "xt"
        ),
    ),
    "Identity": (model("t = Identity(x) u = Neg(t) y = Identity(u)"), model("y = Neg(x)")),
    "dead nodes": (model("t = Exp(x) r = RandomNormalLike(t) y = Neg(x)"), model("y = Neg(x)")),
    "repeated nodes": (model("t = Abs(x) u = Abs(x) y = Sub(t, u)"), model("t = Abs(x) y = Sub(t, t)")),
    "which repeat is used": (
        model("t = Abs(x) u = Abs(x) y = Sub(t, u)"),
        model("t = Abs(x) u = Abs(x) y = Sub(t, t)"),
    ),
    "commuted": (model("y = Mul(x, z)", BINARY), model("y = Mul(z, x)", BINARY)),
    "commuted integer Max": (
        *(model(f"y = Max({o})", BINARY.replace("float", "int32")) for o in ("x, z", "z, x")),
    ),
    "within an arm": (*(model(branch("c", f"t = Add({o})", "e = Neg(x)"), FLAG) for o in ("x, z", "z, x")),),
    "a constant moved into a loop": (
        loop(constant("k", 2), "w = Mul(v, k)"),
        loop("", constant("k", 2) + "w = Mul(v, k)"),
    ),
    "one version in two opsets": (model("y = Relu(x)", opset=14), model("y = Relu(x)", opset=21)),
    "one random node": (
        model("r = RandomNormalLike(x) y = Add(x, r)"),
        model("r = RandomNormalLike(x) y = Add(r, x)"),
    ),
}

UNPROVEN = {
    "another product": product("float", 2, 3, 6.000001),
    "another computed shape": (model(SPLIT, ROWS), reshaped("0, 3, 2")),
    "another axis": (model("y = Shape<end = 1>(x)", MATRIX), model("y = Shape<start = 1>(x)", MATRIX)),
    "the shape of a default": (
        model("y = ConstantOfShape(k)", "(int64[1] k = {2}) => (y)"),
        model("y = Constant<value_floats = [0.0, 0.0]>()", "(int64[1] k = {2}) => (y)"),
    ),
    "operand order": (model("y = Sub(x, z)", BINARY), model("y = Sub(z, x)", BINARY)),
    "float Max": (model("y = Max(x, z)", BINARY), model("y = Max(z, x)", BINARY)),
    "three summands": (
        model("t = Neg(x) y = Sum(x, z, t)", BINARY),
        model("t = Neg(x) y = Sum(x, t, z)", BINARY),
    ),
    "output order": (
        *(model("p = Neg(x) q = Abs(x) r = Neg(x)", f"(float[N] x) => ({o})") for o in ("p, q", "q, r")),
    ),
    "which output": (
        *(model(f"{o} = Split<num_outputs = 2>(x)", "(float[4] x) => (y)") for o in ("y, t", "t, y")),
    ),
    "captured values": (*(model(branch("c", f"t = Neg({v})", "e = Add(x, z)"), FLAG) for v in "xz"),),
    "order of capture": (
        *(model(branch("c", f"t = Sub({o})", "e = Add(x, z)"), FLAG) for o in ("x, z", "z, x")),
    ),
    "swapped arms": (
        model(branch("c", "t = Neg(x)", "e = Abs(x)"), FLAG),
        model(branch("c", "t = Abs(x)", "e = Neg(x)"), FLAG),
    ),
    "carried or captured": (loop("", "w = Add(v, v)"), loop("", "w = Add(v, x)")),
    "function bodies": (calling("r = Relu(v)"), calling("r = Abs(v)")),
    "attribute defaults": (leaky(0.5), leaky(0.25)),
    "operator versions": (
        model("y = Softmax<axis = 1>(x)", CUBE, opset=11),
        model("y = Softmax<axis = 1>(x)", CUBE, opset=13),
    ),
    "versions within a function": (calling("r = Softmax(v)", 11), calling("r = Softmax(v)", 13)),
    "a future opset": (model("y = Relu(x)", opset=98), model("y = Relu(x)", opset=99)),
    "signed zero": (with_constant(np.float32([0.0])), with_constant(np.float32([-0.0]))),
    "signed zero attribute": (
        model("y = LeakyRelu<alpha = 0.0>(x)"),
        model("y = LeakyRelu<alpha = -0.0>(x)"),
    ),
    "NaN payload": (with_constant(NAN), with_constant((NAN.view(np.uint32) + 1).view(np.float32))),
    "last bit": (with_constant(np.float32([1])), with_constant(np.nextafter(np.float32([1]), 2))),
    "a constant's shape": (with_constant(np.float32([1])), with_constant(np.array(1, np.float32))),
    "sparse": (sparse(1), sparse(2)),
    "overridable": (
        model("y = Mul(x, w)", "(float[N] x, float[1] w = {2}) => (float[N] y)"),
        with_constant(np.float32([2])),
    ),
    "an input's default": (
        *(model("y = Mul(x, w)", f"(float[N] x, float[1] w = {{{v}}}) => (y)") for v in (2, 3)),
    ),
    "adding zero": (model(constant("c", 0) + "y = Add(x, c)"), model("y = Identity(x)")),
    "a lossy round trip": (model("t = Cast<to = 10>(x) y = Cast<to = 1>(t)"), model("y = Identity(x)")),
    "an undefined cast": (
        model(constant("c", 300) + "y = Cast<to = 2>(c)", OPEN),
        model(constant("y", 44, "uint8"), OPEN),
    ),
    "a rounded literal": (
        *(
            model(constant("c", 0.1, t) + "d = CastLike(c, x) y = Add(x, d)", DOUBLE)
            for t in ("float", "double")
        ),
    ),
    "random nodes": (
        model("r = RandomNormalLike(x) s = RandomNormalLike(x) y = Sub(r, s)"),
        model("r = RandomNormalLike(x) y = Sub(r, r)"),
    ),
    "random calls": (
        *(
            model(
                f"r = local.f(x) s = local.f(x) y = Sub(r, {v})",
                functions=function("f", "(v) => (r)", "r = RandomNormalLike(v)"),
            )
            for v in "rs"
        ),
    ),
    "random arms": (
        *(
            model(
                "".join(branch("c", "t = RandomNormalLike(x)", "e = Neg(x)", o) for o in "rs")
                + f"y = Sub(r, {v})",
                FLAG,
            )
            for v in "rs"
        ),
    ),
    "dropout": (
        *(model(f'r = Dropout(x, "", c) s = Dropout(x, "", c) y = Sub(r, {v})', FLAG) for v in "rs"),
    ),
    "random in a loop": (
        loop("r = RandomNormalLike(x) ", "w = Add(v, r)"),
        loop("", "r = RandomNormalLike(x) w = Add(v, r)"),
    ),
    "unknown operators": (*(model(f"r = local.Next(x) s = local.Next(x) y = Sub(r, {v})") for v in "rs"),),
    "tied dimensions": (model("y = Neg(x)", MATRIX), model("y = Neg(x)", MATRIX.replace("M", "N"))),
    "a fixed dimension": (model("y = Neg(x)"), model("y = Neg(x)", UNARY.replace("N", "3"))),
    "input types": (model("y = Neg(x)"), model("y = Neg(x)", DOUBLE)),
    "a false hint": (hinted(TensorProto.INT32), model("t = Neg(x) y = Abs(t)")),
}


@pytest.fixture
def nothing_runs(monkeypatch):
    monkeypatch.delattr(execution, "Pairing")


@pytest.mark.parametrize(("a", "b"), IDENTICAL.values(), ids=IDENTICAL)
def test_identical(a, b, nothing_runs):
    report = compare(a, b)
    assert (report.verdict, report.first_difference) == ("identical", None)


@pytest.mark.parametrize(("a", "b"), EQUIVALENT.values(), ids=EQUIVALENT)
def test_equivalent(a, b, nothing_runs):
    assert compare(a, b).verdict == compare(b, a).verdict == "equivalent"


@pytest.mark.parametrize(("a", "b"), UNPROVEN.values(), ids=UNPROVEN)
def test_no_proof(a, b):
    report = compare(a, b, trials=1)
    assert report.verdict not in ("identical", "equivalent")
    assert report.first_difference.how in str(report.first_difference)


def test_disguised_copies_are_identical(nothing_runs):
    rng = np.random.default_rng(0)
    for pair in (*EQUIVALENT.values(), *UNPROVEN.values()):
        for proto in pair:
            if not proto.graph.sparse_initializer:
                assert compare(proto, disguised(proto, rng)).verdict == "identical"


def random_graph(rng, size):
    """Few operators and many dead nodes, so that nodes are hard to tell apart."""
    nodes = []
    for i in range(size):
        op = rng.choice(["Neg", "Neg", "Sub"])
        operands = rng.choice(["x", *(f"t{j}" for j in range(i))], 1 + (op == "Sub"))
        nodes.append(f"t{i} = {op}({', '.join(operands)})")
    return model(" ".join(nodes) + f" y = Abs(t{rng.integers(size)})")


def test_dead_nodes_match_in_any_order(nothing_runs):
    rng = np.random.default_rng(1)
    for _ in range(200):
        proto = random_graph(rng, 14)
        assert compare(proto, disguised(proto, rng)).verdict == "identical", onnx.printer.to_text(proto)


def test_a_graph_passed_to_a_function_keeps_what_it_captured(nothing_runs):
    body = "v = Abs(x) r = If(c) <then_branch: graph = @arm, else_branch = q () => (e) { e = Neg(v) }>"
    passed = model(
        "y = local.f<arm = p () => (t) { t = Exp(x) }>(z, c)",
        FLAG,
        functions=function("f", "<arm> (x, c) => (r)", body),
    )
    assert (
        compare(passed, model("v = Abs(z) " + branch("c", "t = Exp(x)", "e = Neg(v)"), FLAG)).verdict
        == "equivalent"
    )
