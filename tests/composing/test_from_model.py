"""Scripts that call existing models, against the same function run in Python with onnxruntime's own sessions."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from scatterfuncs.graph.tensors import FileTensor
from tests.scripting.generated import assert_like_numpy, check, define, exported, in_numpy, needs_numpy_2
from tests.support import TARGETS, assert_same, runner

pytestmark = needs_numpy_2

RNG = np.random.default_rng(0)
W = RNG.normal(size=(32, 32)).astype(np.float32) / 8
X = RNG.normal(size=(5, 32)).astype(np.float32)
CALLS = [(X, np.int64(0)), (X[:2], np.int64(3))]


def parse(text, opset=18, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>{text}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def session(model):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])


def layer(activation="Tanh", opset=18, w=W):
    return parse(
        f"""layer (float[N, 32] x) => (float[N, 32] y, int64[N] best) {{
            h = MatMul(x, w)
            y = local.Activation(h)
            best = ArgMax<axis = 1, keepdims = 0>(y)
        }}
        <domain: "local", opset_import: ["": {opset}]> Activation (a) => (b) {{ b = {activation}(a) }}""",
        opset,
        w=w,
    )


NAMES = {
    "f": sf.from_model(layer()),
    "g": sf.from_model(layer("Relu", 21, W.T.copy())),
    "s": session(layer()),
}


def program(body, **names):
    return define("xn", body.split("\n"), **NAMES | names)


@pytest.mark.parametrize(
    "body",
    [
        "y, best = f(x * 2)\nreturn y.mean(0), best[::-1], y.shape[1]",
        "return f(x=g(x.T.T)[0])[0] + g(x[:1])[0]",
        "if n: x = f(x)[0]\nelse: x = g(x)[0] + f(x)[0]\nreturn x",
        "for _ in range(n):\n    x, best = f(x)\n    if best[0] > 3: x = g(x[::-1])[0]\nreturn f(x)",
        "name = s.get_inputs()[0].name\nfor _ in range(n): (x,) = s.run(['y'], {s.get_inputs()[0].name: x})\n"
        "return s.run(None, {name: x})",
        "return inner(x) + inner(x[:1])",
    ],
)
def test_as_the_python_pipeline(body):
    function = program(body, inner=sf.script()(lambda x: NAMES["f"](x + 1)[0]))
    model = check(function, *CALLS, ulps=64)
    assert len(model.graph.initializer) == 1 + ("g(" in body)
    assert {each.domain: each.version for each in model.opset_import}[""] == (21 if "g(" in body else 18)
    assert_like_numpy(sf.script()(function)(*CALLS[1]), in_numpy(function, *CALLS[1]), ulps=64)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("f(x.astype(float))", r"input x must be float32 of the shape \[N,32\]; got float64"),
        ("f(x[0])", r"input x must be float32 of the shape \[N,32\]; got the shape \[32\]"),
        ("f(x[:, :3])", r"got the shape \[5, 3\]"),
        ("f()", "must be given its input x, float32"),
        ("f(x, x)", "takes x; got 2 arguments"),
        ("s.run(None, {'z': x})", "takes x, each once; got 'z'"),
        ("s.run(['z'], {'x': x})", "output_names must be among y, best; got 'z'"),
    ],
)
def test_a_wrong_call_is_an_error_at_its_line(body, message):
    with pytest.raises(sf.ScriptError, match=f">:2: .*{message}"):
        exported(program(f"return {body}"), *CALLS[0], fixed=True)


def test_a_size_that_only_the_run_knows_is_checked_there():
    with pytest.raises(ValueError, match="input x must be float32"):
        sf.script()(program("return f(x[:, n:])"))(*CALLS[1])


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = Softmax<axis = 1>(x)"),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.0]>(x)"),
        (7, "y = BatchNormalization<spatial = 0>(x, p, p, p, p)"),
        (8, "s, y = Scan<num_scan_inputs = 1, directions = [1], body = b (float[4, 2] a, float[4, 2] r) => "
            "(float[4, 2] t, float[4, 2] o) { t = Add(a, r)\no = Neg(t) }>(, start, x)"),
        (9, "h = Slice<starts = [1], ends = [3], axes = [1]>(x)\ny = Clip<min = 0.0>(h)"),
        (11, "h = ReduceSum<axes = [1]>(x)\ny = ReduceMax<axes = [2]>(h)"),
        (13, "y = com.microsoft.Gelu(x)"),
        (13, "s = Constant<value = float {0.1}>()\nq = QuantizeLinear(x, s)\ny = DequantizeLinear(q, s)"),
    ],
)  # fmt: skip
def test_old_opsets_and_other_domains_keep_their_meaning(opset, nodes):
    weights = {"p": RNG.random((3, 4, 2), np.float32), "start": np.ones((2, 4, 2), np.float32)}
    model = parse(f"g (float[2, 3, 4, 2] x) => (float[A, B, C, D] y) {{ {nodes} }}", opset, **weights)
    x = RNG.normal(size=(2, 3, 4, 2)).astype(np.float32)
    check(define("x", ["return s.run(None, {'x': x + 1})"], s=session(model)), [x])


def test_an_input_with_a_default_may_be_left_out():
    model = parse(
        "g (float[32, 32] w, float[N, 32] x) => (float[N, 32] y, float[N, 32] x) { y = MatMul(x, w) }", w=W
    )
    check(
        program("return m(x), m(x, w=x[:1] * np.ones((32, 1), 'f'))", m=sf.from_model(model)), *CALLS, ulps=64
    )


def test_a_declared_batch_of_one_is_not_believed():
    model = parse("g (float[N, 32] x) => (float[1, 32] y) { y = com.microsoft.Gelu(x) }")
    check(program("y = m(x)\nreturn y, len(y)", m=sf.from_model(model)), *CALLS)


@pytest.mark.parametrize("target", [*TARGETS, "kernels"])
def test_scatters_are_lowered_and_our_own_exports_do_not_clash(target):
    racing = parse(
        """g (float[N, 32] x, int64[E, 1] i, float[E, 32] u) => (float[N, 32] y) {
            y = ScatterND<reduction = "add">(x, i, u)
        }"""
    )
    types = FLOAT["N", 32], INT64["N"]
    sums, maxima = (
        sf.to_model(sf.script()(define("xi", [f"return x.at[i].{name}(x)"])), *types)
        for name in ("add", "max")
    )
    models = dict(zip("abc", map(sf.from_model, (racing, sums, maxima)), strict=True))
    lines = ["y = a(x, i[:, None], x[: len(i)])", "return b(y[:3], i[:3] % 3), c(y, i).at[i].add(x)"]
    function, arrays = define("xi", lines, **models), (X, np.int64([0, 0, 4, 1, 0]))
    model = sf.to_model(sf.script()(function), *types, target=target)
    assert_like_numpy(runner(model)(*arrays), in_numpy(jax_style(function), *arrays), ulps=64)
    assert sf.lint(model, target=target, ignore=["does-not-load"]) == []
    if target == "kernels" and has_kernels():
        assert [placement.kernel is not None for placement in sf.kernels.report(model)] == [True] * 4


def jax_style(function):
    """The same pipeline with `.at` spelled for NumPy."""
    a, b, c = (function.__globals__[name] for name in "abc")

    def pipeline(x, i):
        y = a(x, i[:, None], x)
        z = c(y, i)
        np.add.at(z, i, x)
        return b(y[:3], i[:3] % 3), z

    return pipeline


def has_kernels():
    try:
        return bool(sf.kernels.library_path())
    except FileNotFoundError:
        return False


def test_external_weights_are_not_read_and_one_file_can_be_written(tmp_path, monkeypatch):
    onnx.save(layer(), tmp_path / "layer.onnx", save_as_external_data=True, location="layer.bin")
    function = program(
        "return s.run(None, {'x': m(x)[0]})",
        s=session(tmp_path / "layer.onnx"),
        m=sf.from_model(tmp_path / "layer.onnx"),
    )
    with monkeypatch.context() as patch:
        patch.setattr(FileTensor, "tobytes", None)
        sf.save(sf.script()(function), tmp_path / "two.onnx", FLOAT["N", 32], INT64)
    sf.save(sf.script()(function), tmp_path / "one.onnx", FLOAT["N", 32], INT64, external_data=False)
    assert (tmp_path / "two.onnx.data").stat().st_size == W.nbytes and not (
        tmp_path / "one.onnx.data"
    ).exists()
    for name in ("one.onnx", "two.onnx"):
        results = session(tmp_path / name).run(None, {"x": X, "n": np.array(0)})
        assert_like_numpy(results, in_numpy(function, *CALLS[0]), ulps=64)


def test_the_tools_work_on_the_result():
    function = program("for _ in range(n % 3): x = f(x)[0]\nreturn x.at[[0, 0]].add(1)")
    model, inputs = exported(function, *CALLS[1]), {"x": X, "n": np.array(2)}
    assert sf.lint(model) == []
    assert sf.compare(model, sf.prepare(model, target="portable", inline=True), inputs=inputs).meets("agrees")
    half = sf.retype(model, "float16", keep_io_types=True, inputs=inputs)
    assert sf.compare(model, half, inputs=inputs, rtol=0.02, atol=0.02).meets("agrees")
    assert_same(
        sf.kernels.session(model).run(None, inputs)[0], runner(model)(inputs)[0]
    ) if has_kernels() else None


def test_only_a_model_can_hold_a_call():
    with pytest.raises(TypeError, match=r"use sf\.to_model"):
        sf.script()(define(["x: FLOAT[2, 32]"], ["return f(x)"], FLOAT=FLOAT, **NAMES)).to_function_proto()


def test_a_model_from_scikit_learn_whose_map_is_left_unused():
    skl2onnx, trees = pytest.importorskip("skl2onnx"), pytest.importorskip("sklearn.ensemble")
    forest = trees.RandomForestClassifier(3, random_state=0).fit(W, np.arange(32) % 3)
    names = {"m": sf.from_model(model := skl2onnx.to_onnx(forest, X)), "s": session(model)}
    check(program("label, _ = m(x * 2)\nreturn label + s.run(None, {'X': x})[0]", **names), *CALLS)
    with pytest.raises(sf.ScriptError, match="the model's output_probability is a map"):
        exported(program("return m(x)[1]", **names), *CALLS[0])


@pytest.mark.filterwarnings("ignore")
def test_a_model_from_torch_keeps_its_fusions(tmp_path):
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(
        torch.nn.Linear(32, 32), torch.nn.GELU("tanh"), torch.nn.LayerNorm(32)
    ).eval()
    torch.onnx.export(
        network,
        (torch.ones(2, 32),),
        tmp_path / "m.onnx",
        input_names=["x"],
        dynamic_shapes=({0: "N"},),
        opset_version=18,
    )
    function = program("return m(x)", m=sf.from_model(tmp_path / "m.onnx"))
    check(function, *CALLS, ulps=64)
    sf.save(sf.script()(function), tmp_path / "joined.onnx", FLOAT["N", 32], INT64)

    def optimised(name):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimised.onnx"), 4
        onnxruntime.InferenceSession(tmp_path / name, options)
        return [
            node.op_type
            for node in onnx.load(options.optimized_model_filepath, load_external_data=False).graph.node
        ]

    assert optimised("joined.onnx") == optimised("m.onnx")


def test_the_node_tests_of_onnx(node_cases):
    count = 0
    for case in node_cases[::25]:
        inputs, expected = case.data_sets[0]
        if not inputs or not all(
            type(x) is np.ndarray and x.dtype.kind in "biuf" and x.dtype.isbuiltin == 1
            for x in (*inputs, *expected)
        ):
            continue
        try:
            expected = runner(case.model)(
                {each.name: x for each, x in zip(case.model.graph.input, inputs, strict=True)}
            )
        except Exception:  # onnxruntime lacks the operator or the opset
            continue
        if not any(word in case.name for word in ("training", "bernoulli", "random")):
            names = [f"x{position}" for position in range(len(inputs))]
            function = define(names, [f"return m({', '.join(names)})"], m=sf.from_model(case.model))
            assert_like_numpy(
                runner(exported(function, *inputs, fixed=True))(*inputs), expected, [case.name] * 9
            )
            count += 1
    assert count >= 20
