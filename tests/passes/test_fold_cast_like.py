import numpy as np
import onnx_ir as ir
import pytest

from scatterfuncs.passes import FoldCastLikePass, fold_cast_like, insert_cast_like
from tests.text_models import model, op_types, outputs, run


def test_it_undoes_the_pass_on_a_valid_model():
    proto = model(
        """(float[2] A, bool c) => (float[2] y, float z) <float k = {2}> {
            j = Constant<value_float=0.1>()  t = Add(A, k)  u = local.f(t)  y = Mul(j, u)
            z = If(c) <then_branch = t () => (float p) { p = Constant<value_float=1.5>() },
                       else_branch = e () => (float q) { q = ReduceMax<keepdims=0>(A) }> }""",
        "f (x) => (y) { one = Constant<value_float=1.0>()  y = Sub(one, x) }",
    )
    inserted = insert_cast_like(proto)
    assert op_types(inserted).count("CastLike") == 4
    folded = fold_cast_like(inserted)
    assert (op_types(folded), outputs(folded)) == (op_types(proto), outputs(proto))
    feeds = {"A": np.float32([1, 2]), "c": np.array(True)}
    assert [x.tolist() for x in run(folded, **feeds)] == [x.tolist() for x in run(proto, **feeds)]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("k = Constant<value_float=-2.5>() c = CastLike(k, n) y = Add(n, c)", "Add(n, -2)"),
        ("c = CastLike(scalar, n) y = Add(n, c)", "Add(n, 7)"),
        ("c = CastLike(weight, n) y = Add(n, c)", "Add(n, Cast(weight, INT32))"),
        ("k = Constant<value_float=1e30>() y = CastLike(k, n)", f"Cast({float(np.float32(1e30))}, INT32)"),
        ("y = CastLike(x, n)", "Cast(x, INT32)"),
        ("c = CastLike(n, n) y = Neg(c)", "Neg(n)"),
        ("y = CastLike(n, n)", "Identity(n)"),
        ("k = Constant<value_int=3>() c = CastLike(k, x) y = CastLike(c, n)", "3"),
    ],
)
def test_rules(nodes, expected):
    proto = model(
        f"(float[2] x, int32[2] n) => (y) <float scalar = {{7}}, float[2] weight = {{1, 2}}> {{ {nodes} }}"
    )
    result = FoldCastLikePass()(ir.from_proto(proto))
    assert (result.modified, result.folded) == (True, nodes.count("CastLike"))
    assert outputs(ir.to_proto(result.model)) == [expected]
    assert result.model.graph.outputs[0].name == "y"
    assert not FoldCastLikePass()(result.model).modified


def test_attributes_carry_over_to_cast():
    proto = model("(float x, float8e4m3fn t) => (y) { y = CastLike<saturate=0>(x, t) }", opset=21)
    (node,) = fold_cast_like(proto).graph.node
    assert {attribute.name: attribute.i for attribute in node.attribute} == {"saturate": 0, "to": 17}


def test_a_function_called_with_several_types():
    folded = fold_cast_like(
        model(
            "(double x, int32 n) => (double y, int32 z) { y = local.outer(x)  z = local.outer(n) }",
            "outer (x) => (y) { t = local.inner(x)  y = Neg(t) }",
            "inner (x) => (y) { k = Constant<value_float=1.5>()  c = CastLike(k, x)  y = Add(x, c) }",
        )
    )
    assert "CastLike" not in op_types(folded)
    assert run(folded, x=np.array(1.0), n=np.array(1, np.int32)) == [-2.5, -2]


def test_a_cast_of_unknown_type_stays_and_is_reported():
    body = (
        "f (x) => (y, z) { k = Constant<value_int=1>() y = CastLike(k, x) b = IsNaN(x) z = CastLike(k, b) }"
    )
    function = model("(float x) => (y) { y = Neg(x) }", body).functions[0]
    with pytest.warns(UserWarning, match="the CastLike node that makes 'y' in function 'f' stays"):
        assert outputs(fold_cast_like(function)) == ["CastLike(1, x)", "True"]
