"""Generated inputs find the differences that there are, and rounding is not one."""

import numpy as np
import onnx
import pytest

from scatterfuncs.equivalence import compare
from tests.equivalence.models import BINARY, UNARY, branch, constant, model, run

DOUBLE = "(double[N] x) => (double[N] y)"
HALF = "(float16[N] x) => (float16[N] y)"
SCALAR = "(float x) => (y)"
OPEN = "(float[N] x) => (y)"
WHOLE = "(int64[N] x) => (y)"
SCATTER = "(float[N, 3] x, int64[E, 1] i, float[E, 3] u) => (y)"
THREE = "(float[N] x, float[N] z, float[N] w) => (y)"
SUM = "s = ReduceSum<keepdims = 0>(x) "
REVERSED = """k = Constant<value_ints = [-1]>() far = Constant<value_ints = [-99999999]>()
    r = Slice(x, k, far, k, k) """
ZERO, ONE = constant("zero", 0), constant("one", 1)


def guarded(test, last):
    return test + branch("c", f"t = {last}(x)", "e = Neg(x)")


DIFFERENT = {
    "negative values": ("y = Relu(x)", "y = Identity(x)", UNARY),
    "the sign of zero": (ZERO + "t = Add(x, zero) y = Reciprocal(t)", "y = Reciprocal(x)", UNARY),
    "NaN": ("t = Less(x, z) y = Not(t)", "y = GreaterOrEqual(x, z)", "(float[N] x, float[N] z) => (y)"),
    "infinity": ("y = IsNaN(x)", "t = Sub(x, x) y = IsNaN(t)", OPEN),
    "infinity in a scalar": ("y = IsInf(x)", "y = IsInf<detect_negative = 0>(x)", SCALAR),
    "equal inputs": ("y = Less(x, z)", "y = LessOrEqual(x, z)", "(float x, float z) => (y)"),
    "on a constant": (
        *(constant("c", 123.456) + f"y = {op}(x, c)" for op in ("Less", "LessOrEqual")),
        SCALAR,
    ),
    "between constants": (*(constant("c", c) + "y = Less(x, c)" for c in (1e6, 1000000.25)), OPEN),
    "a far clip": (
        constant("c", 1e30) + 'y = Clip(x, "", c)',
        "t = IsInf(x) "
        + constant("c", 1e30)
        + ZERO
        + "p = Greater(x, zero) m = And(t, p) y = Where(m, c, x)",
        UNARY,
    ),
    "an attribute's threshold": (*(f"y = ThresholdedRelu<alpha = {c}>(x)" for c in (500.0, 500.5)), UNARY),
    "behind arithmetic": (
        *(
            constant("k", 4) + constant("c", 100) + f"t = Mul(x, k) y = {op}(t, c)"
            for op in ("Less", "LessOrEqual")
        ),
        OPEN,
    ),
    "one integer": (constant("c", 77777, "int64") + "y = Equal(x, c)", "y = Less(x, x)", WHOLE),
    "large integers": ("t = Cast<to = 11>(x) y = Cast<to = 7>(t)", "y = Identity(x)", WHOLE),
    "a rounded literal": (
        constant("c", 0.1) + "d = Cast<to = 11>(c) y = Mul(x, d)",
        constant("d", 0.1, "double") + "y = Mul(x, d)",
        DOUBLE,
    ),
    "a root in float32": (
        constant("c", 2) + "r = Sqrt(c) d = Cast<to = 11>(r) y = Mul(x, d)",
        constant("c", 2, "double") + "d = Sqrt(c) y = Mul(x, d)",
        DOUBLE,
    ),
    "a detour through float16": (
        "t = Cast<to = 10>(x) u = Cast<to = 1>(t) y = Tanh(u)",
        "y = Tanh(x)",
        UNARY,
    ),
    "a tiny term": (constant("c", 1e-9) + "y = Add(x, c)", "y = Identity(x)", UNARY),
    "a factor near 1": (constant("c", 1.000001) + "y = Mul(x, c)", "y = Identity(x)", UNARY),
    "all digits lost": (constant("c", 1e8) + "t = Add(x, c) y = Sub(t, c)", "y = Identity(x)", UNARY),
    "ties in rounding": (constant("h", 0.5) + "t = Add(x, h) y = Floor(t)", "y = Round(x)", UNARY),
    "ties in argmax": ("y = ArgMax(x)", "y = ArgMax<select_last_index = 1>(x)", OPEN),
    "overflow": ("y = Softmax(x)", "e = Exp(x) s = ReduceSum(e) y = Div(e, s)", UNARY),
    "size 1": ("y = Squeeze(x)", "y = Identity(x)", OPEN),
    "unequal sizes": ("y = Shape<end = 1>(x)", "y = Shape<start = 1>(x)", "(float[N, M] x) => (y)"),
    "a long axis": (
        "b = Constant<value_ints = [0]>() e = Constant<value_ints = [3000]>() y = Slice(x, b, e)",
        "y = Identity(x)",
        OPEN,
    ),
    "an empty axis": (
        "n = Size(x) y = Identity(n)",
        "n = Size(x) " + constant("k", 1, "int64") + "y = Max(n, k)",
        OPEN,
    ),
    "a rare arm": (
        *(guarded(SUM + constant("k", 5000) + "c = Greater(s, k) ", op) for op in ("Sin", "Cos")),
        UNARY,
    ),
    "an exact arm": (
        *(guarded(SUM + constant("k", 42.5) + "c = Equal(s, k) ", op) for op in ("Sin", "Cos")),
        UNARY,
    ),
    "an arm by size": (
        *(
            guarded("s = Size(x) " + constant("k", 37, "int64") + "c = Equal(s, k) ", op)
            for op in ("Sin", "Cos")
        ),
        UNARY,
    ),
    "an arm by flag": (*(guarded("", op) for op in ("Sin", "Cos")), "(float[N] x, bool c) => (y)"),
    "repeated indices": (
        'y = ScatterND<reduction = "add">(x, i, u)',
        "g = GatherND(x, i) s = Add(g, u) y = ScatterND(x, i, s)",
        SCATTER,
    ),
    "negative indices": (
        "y = Gather(x, i)",
        "j = Abs(i) y = Gather(x, j)",
        "(float[9] x, int64[E] i) => (y)",
    ),
    "a trip count": (
        *(
            f'y = Loop(n, "", x) <body = b (int64 i, bool c, v) => (c, w) {{ w = {op}(v, x) }}>'
            for op in ("Add", "Mul")
        ),
        "(float[N] x, int64 n) => (y)",
    ),
    "strings": (
        "y = Identity(x)",
        'y = StringNormalizer<case_change_action = "LOWER", locale = "C">(x)',
        "(string[N] x) => (y)",
    ),
    "bfloat16": (
        "y = Identity(x)",
        REVERSED.replace("Slice(x", "Slice(f") + "f = Cast<to = 1>(x) y = Cast<to = 16>(r)",
        "(bfloat16[N] x) => (y)",
    ),
    "sequences": (
        *(constant("i", i, "int64") + "y = SequenceAt(x, i)" for i in (0, -1)),
        "(seq(float[N]) x) => (y)",
    ),
    "lengths in a sequence": (
        *(f"s = Constant<value_ints = [{s}]>() y = SplitToSequence(x, s)" for s in ("1, 3", "2, 2")),
        "(float[4] x) => (seq(float[N]) y)",
    ),
    "no inputs": (constant("y", 1), constant("y", 2), "() => (y)"),
}

AGREEING = {
    "association": ("t = Add(x, z) y = Add(t, w)", "t = Add(z, w) y = Add(x, t)", THREE),
    "association in double": (
        "t = Add(x, z) y = Add(t, w)",
        "y = Sum(w, z, x)",
        THREE.replace("float", "double"),
    ),
    "association in half": (
        "t = Add(x, z) y = Add(t, w)",
        "y = Sum(w, z, x)",
        THREE.replace("float", "float16"),
    ),
    "a reversed sum": ("y = ReduceSum(x)", REVERSED + "y = ReduceSum(r)", OPEN),
    "a long sum": (
        "y = ReduceSum(x)",
        constant("a", 0, "int64") + "c = CumSum(x, a) i = Constant<value_ints = [-1]>() y = Gather(c, i)",
        "(float[50000] x) => (y)",
    ),
    "a sum as a product": (
        "a = Constant<value_ints = [1]>() y = ReduceSum(x, a)",
        "s = Constant<value_ints = [2048, 1]>() "
        "o = ConstantOfShape<value = float[1] {1}>(s) y = MatMul(x, o)",
        "(float[4, 2048] x) => (y)",
    ),
    "merged constants": (
        constant("p", 0.1) + constant("q", 0.2) + "t = Add(x, p) y = Add(t, q)",
        constant("p", 0.3) + "y = Add(x, p)",
        UNARY,
    ),
    "a reciprocal": (constant("c", 3) + "y = Div(x, c)", constant("c", 0.33333334) + "y = Mul(x, c)", UNARY),
    "doubling": ("y = Add(x, x)", constant("c", 2, "double") + "y = Mul(x, c)", DOUBLE),
    "a cube": (constant("c", 3) + "y = Pow(x, c)", "t = Mul(x, x) y = Mul(t, x)", UNARY),
    "subtraction": ("y = Sub(x, z)", "t = Neg(z) y = Add(x, t)", BINARY),
    "sigmoid": ("y = Sigmoid(x)", ONE + "n = Neg(x) e = Exp(n) d = Add(e, one) y = Div(one, d)", UNARY),
    "relu": ("y = Relu(x)", ZERO + "y = Max(x, zero)", UNARY),
    "gemm": (
        "y = Gemm(x, z, w)",
        "t = MatMul(x, z) y = Add(t, w)",
        "(float[N, 40] x, float[40, 8] z, float[8] w) => (y)",
    ),
    "matrix association": (
        "t = MatMul(x, z) y = MatMul(t, w)",
        't = Transpose(z) u = Gemm<transB = 1>(x, t) y = Einsum<equation = "ij,jk->ik">(u, w)',
        "(float[5, 6] x, float[6, 7] z, float[7, 3] w) => (y)",
    ),
    "scatters": (
        'y = ScatterND<reduction = "add">(x, i, u)',
        's = Shape(u) j = Expand(i, s) y = ScatterElements<reduction = "add">(x, j, u)',
        SCATTER,
    ),
    "integer division": (
        "y = Div(x, z)",
        "n = Neg(x) m = Neg(z) y = Div(n, m)",
        "(int32[N] x, int32[N] z) => (y)",
    ),
    "sizes that must be round": (
        "t = SpaceToDepth<blocksize = 16>(x) y = Neg(t)",
        "t = Neg(x) y = SpaceToDepth<blocksize = 16>(t)",
        "(float[N, 1, H, W] x) => (y)",
    ),
}


@pytest.mark.parametrize(("a", "b", "signature"), DIFFERENT.values(), ids=DIFFERENT)
def test_finds_the_difference(a, b, signature):
    a, b = model(a, signature), model(b, signature)
    report = compare(a, b)
    assert report.verdict == "different", report
    assert report.reason.startswith("output y"), report
    assert compare(a, b, inputs=report.counterexample).verdict == "different"
    if "bfloat16" not in signature and "=> (seq" not in signature:
        (p,), (q,) = run(a, report.counterexample), run(b, report.counterexample)
        assert not np.array_equal(p, q, equal_nan=p.dtype.kind == "f")


@pytest.mark.parametrize(("a", "b", "signature"), AGREEING.values(), ids=AGREEING)
def test_rounding_is_no_difference(a, b, signature):
    report = compare(model(a, signature), model(b, signature))
    assert report.verdict == "agrees", report
    assert report.counterexample is None
    assert report.first_difference is not None


def stumps(thresholds, as_tensor):
    """A forest of trees with one split each."""
    count, values = len(thresholds), np.float32([[t, 0, 0] for t in thresholds]).ravel()
    splits = {"nodes_values_as_tensor": onnx.numpy_helper.from_array(values)} if as_tensor else {}
    node = onnx.helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=np.arange(count).repeat(3).tolist(),
        nodes_nodeids=[0, 1, 2] * count,
        nodes_featureids=[0, 0, 0] * count,
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * count,
        nodes_truenodeids=[1, 0, 0] * count,
        nodes_falsenodeids=[2, 0, 0] * count,
        target_treeids=np.arange(count).repeat(2).tolist(),
        target_nodeids=[1, 2] * count,
        target_ids=[0, 0] * count,
        target_weights=[0.0, 1.0] * count,
        **(splits or {"nodes_values": values.tolist()}),
    )
    forest = model("y = Identity(x)", "(float[N, 1] x) => (float[N, 1] y)")
    forest.graph.node[0].CopyFrom(node)
    forest.opset_import.add(domain="ai.onnx.ml", version=3)
    return forest


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize("shared", [0, 300])
def test_the_numbers_in_attributes_are_tried(shared, as_tensor):
    a, b = (stumps([*range(1000, 1000 + shared), last], as_tensor) for last in (40.5, 45.5))
    report = compare(a, b)
    assert report.verdict == "different"
    assert ((report.counterexample["x"] > 40.5) & (report.counterexample["x"] <= 45.5)).any()


def test_the_report_says_when_the_optimiser_was_off():
    a, b = model("y = Abs(x)"), model("t = Neg(x) y = Abs(t)")
    assert "without onnxruntime's optimiser" in compare(a, b).notes[-1]
    assert "without" not in str(compare(a, b, backend="onnxruntime-optimized"))
