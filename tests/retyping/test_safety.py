"""With no options, `retype` gives models that are right where float16 is really float16."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx.reference import ReferenceEvaluator
from onnxscript import FLOAT

import scatterfuncs as sf
from scatterfuncs.cli import main
from tests import webgpu
from tests.support import runner
from tests.text_models import model, op_types, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

XY = "(float[2] x) => (float[2] y)"
TAME = {"x": np.float32([1, 2])}
NORM = "p = Pow(x, two) m = ReduceMean(p) e = Add(m, eps) r = Sqrt(e) y = Div(x, r)"
NUMBERS = "<float two = {2}, float eps = {1e-6}, float k = {300}, int64[1] flat = {-1}, int64 n = {3}>"


@pytest.fixture(params=["reference", pytest.param("webgpu", marks=webgpu.required)])
def rounded(request):
    def run_rounded(proto, **feeds):
        onnx.checker.check_model(proto, full_check=True)
        if request.param == "webgpu":
            return webgpu.run(proto, feeds)[0]
        return ReferenceEvaluator(proto).run(None, feeds)[0]

    return run_rounded


def node_types(proto):
    """The element type of each node's result, by its name."""
    graph = onnx.shape_inference.infer_shapes(proto).graph
    return {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        (NORM, [300, 400], [0.8485, 1.1314]),
        (NORM.replace("Pow(x, two)", "Mul(x, x)"), [300, 400], [0.8485, 1.1314]),
        ("m = ReduceSumSquare(x) r = Sqrt(m) i = Reciprocal(r) y = Mul(x, i)", [300, 400], [0.6, 0.8]),
        ("r = ReduceL2(x) e = Max(r, eps) y = Div(x, e)", [3e-4, 4e-4], [0.6, 0.8]),
        (
            """a = ReduceMean(x) q = Mul(a, a) p = Mul(x, x) m = ReduceMean(p) v = Sub(m, q) r = Sqrt(v)
            d = Sub(x, a) y = Div(d, r)""",
            [300, 400],
            [-1, 1],
        ),
        ("e = Exp(x) f = Reshape(e, flat) s = ReduceSum(f) y = Div(f, s)", [20, 21], [0.2689, 0.7311]),
        ("e = Exp(x) s = Add(e, two) y = Log(s)", [20, 21], [20, 21]),
    ],
)
def test_known_hazards_are_kept_whatever_the_sample(body, x, expected, rounded):
    half = sf.retype(model(f"{XY} {NUMBERS} {{ {body} }}"), "float16", inputs=TAME)
    np.testing.assert_allclose(rounded(half, x=np.float16(x)), expected, rtol=2e-3)


def test_kept_nodes_in_a_row_have_no_cast_between_them():
    with pytest.warns(
        UserWarning, match="not float16, since it is part of a sum of squares: 1 Pow, 1 ReduceMean"
    ):
        half = sf.retype(model(f"{XY} {NUMBERS} {{ {NORM} }}"), "float16")
    assert op_types(half) == ["Cast", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Cast"]
    moved = model(f"{XY} {NUMBERS} {{ a = Sinh(x) f = Reshape(a, flat) y = Cosh(f) }}")
    assert op_types(sf.retype(moved, "float16", keep=["Sinh", "Cosh"])) == [
        "Cast",
        "Sinh",
        "Reshape",
        "Cosh",
        "Cast",
    ]


def test_a_shifted_exp_is_converted():
    proto = model(f"{XY} {{ m = ReduceMax(x) d = Sub(x, m) e = Exp(d) s = ReduceSum(e) y = Div(e, s) }}")
    assert "Cast" not in op_types(sf.retype(proto, "float16"))


@pytest.mark.parametrize(("kind", "to"), [("float16", 10), ("float", 1)])
@pytest.mark.parametrize(
    ("body", "expected"),
    [(NORM, [0.8485, 1.1314]), ("p = Mul(x, k) y = Div(p, k)", [300, 400])],
)
def test_the_authors_casts_to_float32_are_respected(body, expected, kind, to, rounded):
    proto = model(
        f"({kind}[2] h) => ({kind}[2] o) {NUMBERS} {{ x = Cast<to = 1>(h) {body} o = Cast<to = {to}>(y) }}"
    )
    half = sf.retype(proto, "float16", inputs=[[1, 2]])
    np.testing.assert_allclose(rounded(half, h=np.float16([300, 400])), expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("kind", "offset"),
    [
        ("int64", "f = Cast<to = 1>(c) o = Mul(f, stride)"),
        ("float", "o = Mul(c, stride)"),
        ("int64", "f = Cast<to = 1>(c) top = ReduceMax(boxes) wide = Mul(top, hundred) o = Mul(f, wide)"),
    ],
)
def test_boxes_shifted_by_class_are_still_suppressed(kind, offset):
    proto = model(f"""(float[1, 2, 4] boxes, float[1, 1, 2] scores, {kind}[1, 2, 1] c) => (int64[?, 3] y)
        <float stride = {{7680}}, float hundred = {{100}}, int64[1] most = {{9}}, float[1] iou = {{0.5}}>
        {{ {offset} s = Add(boxes, o) y = NonMaxSuppression(s, scores, most, iou) }}""")
    feeds = {
        "boxes": np.float32([[[10, 10, 30, 30], [11, 11, 31, 31]]]),
        "scores": np.float32([[[0.9, 0.8]]]),
        "c": np.full((1, 2, 1), 70, kind.replace("float", "float32")),
    }
    half = sf.retype(proto, "float16", keep_io_types=True, inputs=feeds | {"c": 0 * feeds["c"]})
    assert run(half, **feeds)[0].tolist() == [[0, 0, 0]]
    assert sf.compare(proto, half, inputs=feeds)


def test_coordinates_offset_by_an_integer_keep_their_fraction(rounded):
    proto = model("""(float[2] x, int64[2] cell) => (float[2] y)
        { f = Cast<to = 1>(cell) p = Add(x, f) w = Floor(p) y = Sub(p, w) }""")
    y = rounded(sf.retype(proto, "float16"), x=np.float16([0.25, 0.75]), cell=np.int64([3000, 5000]))
    assert y.tolist() == [0.25, 0.75]


STEP = "p = Mul({0}, k) q = Mul(p, k) r = Div(q, k) {1} = Div(r, k)"
PLACES = {
    "graph": (STEP.format("x", "y"), []),
    "function": ("y = local.f(x, k)", [f"f (a, k) => (b) {{ {STEP.format('a', 'b')} }}"]),
    "If": (
        f"""c = Cast<to = 9>(n) y = If(c) <then_branch = t () => (float[2] b) {{ {STEP.format("x", "b")} }},
        else_branch = e () => (float[2] z) {{ z = Neg(x) }}>""",
        [],
    ),
    "Loop": (
        f"""always = Cast<to = 9>(n)
        y = Loop(n, always, x) <body = l (int64 i, bool c, float[2] a) => (bool d, float[2] b)
        {{ d = Identity(c) {STEP.format("a", "b")} }}>""",
        [],
    ),
    "Scan": (
        f"""y = Scan(x) <num_scan_inputs = 1, body = l (float a) => (float b) {{ {STEP.format("a", "b")} }}>""",
        [],
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_run_finds_what_overflows(place):
    body, functions = PLACES[place]
    half = sf.retype(model(f"{XY} {NUMBERS} {{ {body} }}", *functions), "float16")
    onnx.checker.check_model(half, full_check=True)
    assert sf.compare(model(f"{XY} {{ y = Identity(x) }}"), half, inputs=[[1, 2]]).verdict == "agrees"


@pytest.mark.parametrize("x", [[300, 400], [3e-4, 4e-4]])
def test_samples_show_what_generated_inputs_do_not(x, rounded):
    proto = model("(float[2] x, float[2] z) => (float[2] y) { p = Mul(x, z) y = Div(p, z) }")
    assert "Cast" not in op_types(sf.retype(proto, "float16"))
    half = sf.retype(proto, "float16", inputs=[{"x": [1, 1], "z": [1, 1]}, {"x": x, "z": x}])
    np.testing.assert_allclose(rounded(half, x=np.float16(x), z=np.float16(x)), x, rtol=2e-3)


def test_an_output_beyond_the_range_keeps_its_type(rounded):
    half = sf.retype(model(f"{XY} {NUMBERS} {{ p = Mul(x, k) y = Mul(p, k) }}"), "float16", inputs=TAME)
    assert rounded(half, x=np.float16([1, 2])).tolist() == [90_000, 180_000]


def test_an_encoder_with_large_activations_is_right_and_its_weights_are_halves(rounded):
    """As in T5: the residual stream is in the hundreds, and each block starts with an RMS norm."""
    rng = np.random.default_rng(0)
    blocks = "".join(
        f"""p{i} = Pow(h{i}, two) m{i} = ReduceMean(p{i}, flat) e{i} = Add(m{i}, eps) r{i} = Sqrt(e{i})
        i{i} = Reciprocal(r{i}) n{i} = Mul(h{i}, i{i}) o{i} = MatMul(n{i}, w{i}) h{i + 1} = Add(h{i}, o{i}) """
        for i in range(3)
    )
    proto = model(f"(int64[N] ids) => (float[N, 16] n2) {NUMBERS} {{ h0 = Gather(table, ids) {blocks} }}")
    weights = {"table": 300, "w0": 100, "w1": 100, "w2": 100}
    for name, scale in weights.items():
        array = rng.normal(0, scale, (16, 16)).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    half, ids = sf.retype(proto, "float16"), np.arange(16)
    (expected,) = run(proto, ids=ids)
    np.testing.assert_allclose(rounded(half, ids=ids), expected, atol=1e-2 * abs(expected).max())
    assert {t.data_type for t in half.graph.initializer if t.name in weights} == {onnx.TensorProto.FLOAT16}
    assert {node_types(half)[f"o{i}"] for i in range(3)} == {onnx.TensorProto.FLOAT16}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the worker's peak memory from /proc")
def test_the_run_does_not_hold_every_tensor():
    code = """if True:
        import onnx.parser, scatterfuncs as sf
        from scatterfuncs.runtime.process import worker_in
        chain = " ".join(f"x{i + 1} = Neg(x{i})" for i in range(100))
        text = '<ir_version: 10, opset_import: ["": 18]> g (float[1000000] x0) => (float[1000000] x100) {%s}'
        sf.retype(onnx.parser.parse_model(text % chain), "float16", inputs=[[1.0] * 1000000])
        print(open(f"/proc/{worker_in(0)._process.pid}/status").read().split("VmHWM:")[1].split()[0])"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 250_000  # kB; the tensors are 400 MB


def test_a_model_that_cannot_be_run_says_so():
    with pytest.warns(UserWarning, match="the model could not be run, .*Mystery"):
        sf.retype(model(f"{XY} {{ y = custom.Mystery(x) }}"), "float16")


def test_samples_must_fit():
    proto = model("(float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    with pytest.raises(ValueError, match="inputs must have the names 'x', 'i'; got 'x'"):
        sf.retype(proto, "float16", inputs=TAME)
    with pytest.raises(ValueError, match="inputs must be samples on which the model runs"):
        sf.retype(proto, "float16", inputs=TAME | {"i": [5]})


@pytest.mark.parametrize("keep", [["wave"], ["Atan", "Conv"], "wave", ("call",)])
def test_keep_takes_node_names_and_operator_types(keep):
    body = "[call] s = local.f<k = 2.0>(a)" if keep == ("call",) else "[wave] s = Atan(a)"
    function = "f <k> (v) => (w) { c = Constant<value_float: float = @k>() w = Mul(v, c) }"
    half = sf.retype(model(f"{XY} {{ a = Neg(x) {body} y = Abs(s) }}", function), "float16", keep=keep)
    types = node_types(half)
    assert (types["a"], types["s"], types["y"]) == (10, 1, 10)
    assert not any(node.metadata_props for node in half.graph.node)


@pytest.mark.parametrize(("keep", "error"), [(["wvae"], ValueError), ([3], TypeError), (None, TypeError)])
def test_keep_refuses_what_names_nothing(keep, error):
    with pytest.raises(error, match=r"keep must .*; got"):
        sf.retype(model(f"{XY} {{ [wave] y = Atan(x) }}"), "float16", keep=keep)


def test_the_command_takes_keep_and_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(f"{XY} {{ [wave] s = Atan(x) [big] p = Mul(x, x) y = Div(s, p) }}"), "m.onnx")
    np.savez("x.npz", x=np.float32([1, 300]))
    command = "retype m.onnx h.onnx --to float16 --keep wave --inputs x.npz --json"
    kept = json.loads(CliRunner().invoke(main, command.split()).stdout)["kept"]
    assert [each["name"] for each in kept] == ["wave", "big", "y"]


@webgpu.required
def test_long_sums_do_not_stall_in_a_float16_accumulator():
    """Past 2,048, adding 1 changes no float16 number."""
    attention = model("(float[8, 4096] p, float[4096, 8] v) => (float[8, 8] y) { y = MatMul(p, v) }")
    ones = np.ones((8, 4096), np.float16)
    np.testing.assert_array_equal(
        webgpu.run(sf.retype(attention, "float16"), {"p": ones, "v": ones.T})[0], 4096
    )


def test_a_long_sum_that_gives_the_output_runs_in_float32_on_half_weights():
    layers = " ".join(f"h{i + 1} = MatMul(h{i}, w)" for i in range(10))
    proto = model(f"(float[1, 512] h0) => (float[1, 512] h10) {{ {layers} }}")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(512, dtype=np.float32), "w"))
    half = sf.retype(proto, "float16")
    types = node_types(half)
    assert [types[node.output[0]] for node in half.graph.node if node.op_type == "MatMul"] == [10] * 9 + [1]
    assert [tensor.data_type for tensor in half.graph.initializer] == [onnx.TensorProto.FLOAT16]


def as_declared(proto, **feeds):
    types = {
        v.name: onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in proto.graph.input
    }
    return {name: np.asarray(array, types[name]) for name, array in feeds.items()}


@pytest.mark.parametrize("row", [1, 4999])
def test_generated_ids_reach_the_special_tokens(row, rounded):
    table = np.ones((5000, 2), np.float32)
    table[row] = 300
    source = model("""(int64[B, N] ids) => (float[B, N, 2] y) <float k = {300}> {
        e = Gather(table, ids) p = Mul(e, k) y = Div(p, e) }""")
    source.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    with pytest.warns(UserWarning, match="the magnitudes come from generated inputs"):
        half = sf.retype(source, "float16")
    assert rounded(half, ids=np.array([[7, row]])).ravel().tolist() == [300] * 4
    with pytest.warns(UserWarning) as caught:
        sf.retype(source, "float16", inputs={"ids": np.array([[row]])})
    assert "generated" not in str(caught[0].message)


@pytest.mark.parametrize(
    "mean",
    [
        lambda x: x.mean(),
        lambda x: np.cumsum(x)[-1] / len(x),
        lambda x: x @ np.ones_like(x) / len(x),
        lambda x: sf.segment_reduce(x, np.zeros(len(x), int), 1, reduction="mean"),
    ],
)
def test_a_sum_over_a_symbolic_axis_is_kept(mean, rounded):
    half = sf.retype(sf.to_model(sf.script()(mean), FLOAT["N"]), "float16")
    result = rounded(half, x=np.full(8000, -10, np.float16))
    assert (result.dtype, result.item()) == (np.float16, -10)


@pytest.mark.parametrize("inputs", [None, {"t": np.float32([999.3])}])
def test_an_angle_is_kept(inputs, rounded):
    source = model("(float[1] t) => (float[1] y) <float k = {1}> { a = Mul(t, k) y = Cos(a) }")
    half = sf.retype(source, "float16", inputs=inputs)
    assert rounded(half, **as_declared(half, t=[999.3])).item() == pytest.approx(np.cos(999.3), abs=2e-3)


@pytest.mark.parametrize(
    "text",
    [
        "(int64[2] ids, float[2] x) => (float[4] y) { f = Cast<to = 1>(ids) r = Relu(x) y = Concat<axis = 0>(f, r) }",
        "(float[2] ids, float[2] x) => (int64[4] y) { j = Concat<axis = 0>(ids, x) y = Cast<to = 7>(j) }",
    ],
)
def test_an_integer_that_is_carried_as_a_float_is_kept(text, rounded):
    half = sf.retype(model(text), "float16")
    assert rounded(half, **as_declared(half, ids=[2049, 3001], x=[1, 2])).tolist() == [2049, 3001, 1, 2]


@pytest.mark.parametrize(("opset", "option"), [(21, ""), (23, ", output_dtype = 1")])
def test_the_scales_of_a_dequantisation_are_kept(opset, option):
    text = f"(int32[300] q) => (float[300] y) {{ y = DequantizeLinear<axis = 0{option}>(q, scales) }}"
    source = model(text, opset=opset)
    source.graph.initializer.append(onnx.numpy_helper.from_array(np.full(300, 1e-7, np.float32), "scales"))
    (result,) = runner(sf.retype(source, "float16"))({"q": np.full(300, 1_000_000, np.int32)})
    np.testing.assert_allclose(result, 0.1, 1e-3)
