import numpy as np
import onnx_ir as ir
import pytest

from scatterfuncs.analysis.kernel_support import runs
from scatterfuncs.analysis.model_types import model_types
from scatterfuncs.analysis.schemas import bind, schema_of
from scatterfuncs.lowering.onnxruntime import missing_kernels
from scatterfuncs.lowering.onnxruntime.missing_kernels import CastForMissingKernelsPass
from scatterfuncs.opsets.convert import NEWEST_OPSET
from tests.running import assert_gives, parse
from tests.support import needs_new_releases

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float", "double"]
NUMBERS = INTEGERS + FLOATS
ALL = ["bool", *NUMBERS]


def numpy_type(name):
    return ir.DataType[name.upper()].numpy()


def operands(name):
    """Two 2x3 arrays with the type's limits, and neighbours that a float would merge."""
    dtype = numpy_type(name)
    if name == "bool":
        a, b = [0, 1, 1, 0, 0, 0], [0, 0, 1, 1, 0, 1]
    elif name in FLOATS:
        a, b = [1.5, -2, 0, 8, 0.25, -4], [3, -2, 1, -0.5, 0.25, 16]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        a, b = [high, low, 3, high // 2 + 1, 0, high - 1], [high - 1, 2, 3, high // 2, 7, high]
    return np.array(a, dtype).reshape(2, 3), np.array(b, dtype).reshape(2, 3)


def ints(*values):
    return f"Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


MASK = np.array([[1, 0, 1], [0, 0, 1]], bool)
CONDITION = "c = Constant<value = bool[2, 3] {1, 0, 1, 0, 0, 1}>()"
# Each case: the nodes, NumPy's answer, and the types that it makes sense for.
CASES = {
    "Add": ("y = Add(a, b)", np.add, ALL),
    "Sub": ("y = Sub(a, b)", np.subtract, NUMBERS),
    "Mul": ("y = Mul(a, b)", np.multiply, ALL),
    "Div": ("y = Div(a, b)", lambda a, b: a // b if a.dtype.kind in "iu" else a / b, NUMBERS),
    "Mod": ("y = Mod(a, b)", lambda a, b: a % b if a.dtype.kind in "iu" else np.fmod(a, b), NUMBERS),
    "Neg": ("y = Neg(a)", lambda a, b: -a, NUMBERS),
    "Abs": ("y = Abs(b)", lambda a, b: abs(b), ALL),
    "Floor": (
        "y = Floor(a)",
        lambda a, b: np.floor(a).astype(a.dtype) if a.dtype.kind not in "biu" else a,
        ALL,
    ),
    "Max": ("y = Max(a, b)", np.maximum, ALL),
    "Min": ("y = Min(a, b)", np.minimum, ALL),
    "Equal": ("y = Equal(a, b)", np.equal, ALL),
    "Less": ("y = Less(a, b)", np.less, ALL),
    "GreaterOrEqual": ("y = GreaterOrEqual(a, b)", np.greater_equal, ALL),
    "IsNaN": ("y = IsNaN(a)", lambda a, b: np.isnan(a), ALL),
    "IsInf": ("y = IsInf(a)", lambda a, b: np.isinf(a), ALL),
    "Where": (f"{CONDITION} y = Where(c, a, b)", lambda a, b: np.where(MASK, a, b), ALL),
    "Expand": (f"s = {ints(2, 2, 3)} y = Expand(a, s)", lambda a, b: np.stack([a, a]), ALL),
    "Tile": (f"s = {ints(1, 2)} y = Tile(a, s)", lambda a, b: np.tile(a, (1, 2)), ALL),
    "Pad": (f"s = {ints(0, 1, 0, 0)} y = Pad(a, s)", lambda a, b: np.pad(a, [(0, 0), (1, 0)]), ALL),
    "Size": ("y = Size(a)", lambda a, b: np.int64(6), ALL),
    "Compress": (
        "c = Constant<value = bool[2] {0, 1}>() y = Compress<axis = 0>(a, c)",
        lambda a, b: a[1:],
        ALL,
    ),
    "NonZero": ("y = NonZero(a)", lambda a, b: np.stack(a.nonzero()), ALL),
    "Unique": ("y = Unique(a)", lambda a, b: np.unique(a), ALL),
    "ArgMax": ("y = ArgMax<keepdims = 0>(a)", lambda a, b: a.argmax(0), ALL),
    "ReduceMax": ("y = ReduceMax<keepdims = 0>(a)", lambda a, b: a.max(), ALL),
    "ReduceMin": ("y = ReduceMin<keepdims = 0>(b)", lambda a, b: b.min(), ALL),
    "TopK": (f"k = {ints(3)} y, i = TopK(a, k)", lambda a, b: np.sort(a)[:, ::-1], ALL),
    "CumSum": (
        "x = Constant<value_int = 1>() y = CumSum(a, x)",
        lambda a, b: a.cumsum(1, a.dtype),
        ALL,
    ),
    "MatMul": (
        f"s = {ints(3, 2)} t = Reshape(b, s) y = MatMul(a, t)",
        lambda a, b: (a @ b.reshape(3, 2)).astype(a.dtype),
        ALL,
    ),
    "ReduceSum": (
        f"x = {ints(1)} y = ReduceSum<keepdims = 0>(a, x)",
        lambda a, b: a.sum(1, a.dtype),
        [name for name in ALL if name not in ("int32", "int64")],  # onnxruntime's own are inexact
    ),
    "Clip": (
        "l = ReduceMin<keepdims = 0>(b) y = Clip(a, l)",
        lambda a, b: np.maximum(a, b.min()),
        ALL,
    ),
}


def mended(body, expected, opset, arrays):
    def declare(array, value):
        return f"{ir.DataType.from_numpy(array.dtype).name.lower()}{list(array.shape) or ''} {value}"

    inputs = ", ".join(declare(array, value) for array, value in zip(arrays, "abc", strict=False))
    model = parse(f"g ({inputs}) => ({declare(expected, 'y')}) {{ {body} }}", opset)
    CastForMissingKernelsPass()(model)
    assert not CastForMissingKernelsPass()(model).modified
    return model


def check(body, arrays, expected, opset=18):
    expected = np.asarray(expected)
    assert_gives(mended(body, expected, opset, arrays), arrays, [expected])


@pytest.mark.parametrize("opset", [13, 18, min(27, NEWEST_OPSET)])
@pytest.mark.parametrize("operator", CASES)
def test_operator_gives_numpys_values_in_every_type(operator, opset):
    body, oracle, names = CASES[operator]
    for name in names:
        check(body, operands(name), oracle(*operands(name)), opset)


@pytest.mark.parametrize("name", ["bool", "float16", "bfloat16"])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize(("operator", "index"), [("ScatterND", "[3, 1]"), ("ScatterElements", "[3]")])
def test_scatter_reductions_that_fail_only_at_run_time(operator, index, reduction, name):
    data, updates = (array[0] for array in operands(name))
    expected = data.copy()
    ufunc = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction]
    ufunc.at(expected, [2, 0, 2], updates)
    body = (
        f'i = Constant<value = int64{index} {{2, 0, 2}}>() y = {operator}<reduction = "{reduction}">(a, i, b)'
    )
    check(body, [data, updates], expected)


@pytest.mark.parametrize("name", INTEGERS)
def test_indices_of_any_integer_type(name):
    check("y = Gather(a, b)", [np.arange(5.0), np.array([4, 1], numpy_type(name))], [4.0, 1.0])


def test_huge_uint64_index_does_not_turn_negative():
    with pytest.raises(Exception, match="out of data bounds"):
        check("y = Gather(a, b)", [np.arange(5.0), np.array([2**64 - 1], np.uint64)], [4.0])


@pytest.mark.parametrize("name", ["int16", "uint16", "uint32", "uint64"])
@needs_new_releases
def test_extreme_of_no_elements_is_the_types_own_limit(name):
    limits, empty = np.iinfo(name), [np.zeros(0, name)]
    check("y = ReduceMax<keepdims = 0>(a)", empty, np.array(limits.min, name))
    check("y = ReduceMin<keepdims = 0>(a)", empty, np.array(limits.max, name))


def test_bfloat16_is_rounded_after_each_operator():
    a, b = (np.array([value], numpy_type("bfloat16")) for value in (256, 1))
    check("t = Add(a, b) y = Sub(t, a)", [a, b], a - a)


@pytest.mark.parametrize("opset", [13, 16])
def test_bfloat16_through_control_flow(opset):
    a, b = operands("bfloat16")
    body = """
        n = Constant<value_int = 2>()
        go = Constant<value = bool {1}>()
        s = Loop(n, go, a) <body = step (int64 i, bool c, bfloat16[2, 3] x) => (bool d, bfloat16[2, 3] z) {
            d = Identity(c)
            z = If(c) <then_branch = t () => (bfloat16[2, 3] p) { p = Add(x, b) },
                       else_branch = e () => (bfloat16[2, 3] q) { q = Identity(x) }>
        }>
        shape = Shape(a)
        one = ConstantOfShape<value = bfloat16[1] {16256}>(shape)
        y = Add(s, one)"""
    check(body, [a, b], a + b + b + np.ones_like(a), opset)


@needs_new_releases
def test_floored_float_mod_stays_where_it_is_valid():
    check("y = Mod(a, b)", [np.array([-1.0]), np.array([3.0])], [2.0], opset=28)


def test_node_that_runs_or_would_lose_digits_is_left_alone():
    model = parse("g (double[2] a) => (double[2] y) { t = Erf(a) y = Add(t, a) }")
    schemas, types = {node: schema_of(node, 18) for node in model.graph}, model_types(model)
    assert [runs(node, s, bind(node, s, types)) for node, s in schemas.items()] == [False, True]
    assert not CastForMissingKernelsPass()(model).modified


def test_names_and_metadata_survive():
    model = parse("g (bool[2] a) => (bool[2] y) { [pick] y = Where(a, a, a) }")
    model.graph[0].metadata_props["source"] = "mine"
    assert CastForMissingKernelsPass()(model).modified
    assert model.graph.node("pick").metadata_props == {"source": "mine"}
    assert model.graph.outputs[0].name == "y"


@pytest.mark.parametrize("operator", ["Max", "Min", "Clip", "ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("name", ["int64", "uint64"])
def test_the_way_round_a_wrong_order_of_int64(operator, name, monkeypatch):
    monkeypatch.setattr(missing_kernels, "orders_int64", lambda: False)
    body, oracle, _ = CASES[operator]
    check(body, operands(name), oracle(*operands(name)))
