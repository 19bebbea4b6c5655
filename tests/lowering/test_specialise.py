import numpy as np
import onnx_ir as ir
import pytest

from scatterfuncs.analysis.model_types import model_types
from scatterfuncs.errors import LiteralError
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.opsets.convert import NEWEST_OPSET
from scatterfuncs.passes.check import PROMOTED
from tests.running import assert_gives, parse

LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1, "scatterfuncs": 1]>'
LIBRARY = f"""
    <domain: "scatterfuncs", opset_import: ["": 18]> widened (x) => (y) {{ y = Identity(x) }}
    {LOCAL} twice (x) => (y) {{ w = scatterfuncs.widened(x) y = Add(w, w) }}
    {LOCAL} outer (x) => (y) {{ y = local.twice(x) }}
"""


def names(model):
    return [function.name for function in model.functions.values()]


@pytest.mark.parametrize("opset", [None, 13, NEWEST_OPSET])
@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        *[(name, "float") for name in ("float16", "bfloat16", "float")],
        *[(name, "int32") for name in ("int8", "int16", "uint8", "uint16", "int32")],
        *[(name, "int64") for name in ("bool", "uint32", "int64")],
        *[(name, name) for name in ("uint64", "double")],
    ],
)
def test_widened_changes_the_types_after_it(narrow, wide, opset):
    model = parse(f"g ({narrow}[1] a) => ({wide}[1] y) {{ y = local.outer(a) }}" + LIBRARY)
    LegalizeTypesPass(opset)(model)
    a = np.array([100]).astype(ir.DataType[narrow.upper()].numpy())
    assert_gives(model, [a], [2 * a.astype(ir.DataType[wide.upper()].numpy())])
    assert names(model) == ["widened", "twice", "outer"]


def two_types():
    return parse(
        "g (int8[1] a, bfloat16[1] b) => (int32[1] x, float[1] y, int32[1] z) "
        "{ x = local.outer(a) y = local.outer(b) z = local.twice(a) }" + LIBRARY
    )


def test_each_further_signature_gets_a_copy_with_the_metadata():
    model = two_types()
    model.functions["local", "twice", ""].metadata_props["owner"] = "me"
    assert SpecialisePass()(model).modified
    assert names(model) == [
        "widened",
        "twice",
        "outer",
        "widened_bfloat16",
        "twice_bfloat16",
        "outer_bfloat16",
    ]
    assert model.functions["local", "twice_bfloat16", ""].metadata_props == {"owner": "me"}
    arrays = [np.int8([100]), np.array([3], ir.DataType.BFLOAT16.numpy())]
    assert_gives(model, arrays, [np.int32([200]), np.float32([6]), np.int32([200])])


@pytest.mark.parametrize("opset", [None, 13])
def test_second_run_changes_nothing(opset):
    once = ir.to_proto(LegalizeTypesPass(opset)(two_types()).model)
    result = LegalizeTypesPass(opset)(ir.from_proto(once))
    assert not result.modified
    assert ir.to_proto(result.model) == once


def test_attribute_that_decides_a_type_makes_a_copy():
    model = parse(
        "g (float[1] a) => (int16[1] x, bool[1] y) { x = local.f<to = 5>(a) y = local.f<to = 9>(a) }"
        f"{LOCAL} f <to> (x) => (y) {{ c = Cast<to: int = @to>(x) y = Max(c, c) }}"
    )
    LegalizeTypesPass()(model)
    assert_gives(model, [np.float32([300])], [np.int16([300]), [True]])


def test_call_inside_a_branch_is_settled():
    model = parse(
        """g (bool c, int8[1] a) => (int32[1] y) {
            y = If(c) <then_branch = t () => (int32[1] p) { p = local.twice(a) },
                       else_branch = e () => (int32[1] q) { q = Cast<to = 6>(a) }> }"""
        + LIBRARY
    )
    SpecialisePass()(model)
    assert model_types(model)[model.functions["local", "twice", ""].outputs[0]] == ir.DataType.INT32
    assert "outer" in names(model)  # never called, and not this pass's to remove


def test_subgraphs_declare_their_types():
    model = parse(
        "g (int64 n, bool c, int16[1] a) => (int16[1] y) { y = Loop(n, c, a) "
        "<body = step (i, go, x) => (more, z) { more = Identity(go) z = Max(x, x) }> }"
    )
    LegalizeTypesPass()(model)
    (body,) = model.graph.subgraphs()
    declared = [value.dtype.name for value in (*body.inputs, *body.outputs)]
    assert declared == ["INT64", "BOOL", "INT16", "BOOL", "INT16"]
    assert_gives(model, [np.int64(2), True, np.int16([7])], [np.int16([7])])


def test_carried_sequence_is_not_declared_a_tensor():
    model = parse(
        "g (int64 n, bool c, float[1] a) => (float[3] y) { s = SequenceConstruct(a) t = Loop(n, c, s) "
        "<body = step (int64 i, bool go, x) => (more, z) { more = Identity(go) z = SequenceInsert(x, a) }> "
        "y = ConcatFromSequence<axis = 0>(t) }"
    )
    LegalizeTypesPass()(model)
    assert_gives(model, [np.int64(2), True, np.float32([7])], [np.float32([7, 7, 7])])


def test_mended_function_refuses_other_types():
    model = parse(
        f"g (int16[1] a) => (int16[1] y) {{ y = local.f(a) }} {LOCAL} f (x) => (y) {{ y = Max(x, x) }}"
    )
    LegalizeTypesPass()(model)
    model.graph.inputs[0].dtype = ir.DataType.DOUBLE
    with pytest.raises(ValueError, match=r"'f' was already prepared.* must be int16; got double"):
        LegalizeTypesPass()(model)


@pytest.mark.parametrize(
    ("constant", "mark"), [("value_float = 0.5", '[[0.5, "f.py:3"]]'), ("value_float: float = @alpha", "[]")]
)
def test_literal_is_checked_in_each_use(constant, mark):
    model = parse(
        "g (float[1] a, int32[1] b) => (float[1] x, int32[1] y) "
        "{ x = local.f<alpha = 0.5>(a) y = local.f<alpha = 0.5>(b) }"
        f"{LOCAL} f <alpha> (x) => (y) {{ k = Constant<{constant}>() c = CastLike(k, x) y = Mul(x, c) }}"
    )
    model.functions["local", "f", ""][1].metadata_props[PROMOTED] = mark
    with pytest.raises(LiteralError, match=r"int32.*0\.5"):
        LegalizeTypesPass()(model)
    assert names(model) == ["f"]
