"""The smallest change that mends a finding, and results that other tools accept."""

import copy
import io
import warnings

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from tests.repair.models import mended, operators, parse, rules
from tests.support import assert_same, runner

RNG = np.random.default_rng(0)
UFUNCS = {"add": np.add, "max": np.maximum}


def numbers(*shape):
    return RNG.integers(-9, 9, shape).astype("float32")


def with_constant(indices, data, updates, attributes, op="ScatterND"):
    x, u = (",".join(map(str, shape)) for shape in (data, updates))
    model = parse(f"g (float[{x}] x, float[{u}] u) => (float[{x}] y) {{ y = {op} <{attributes}> (x, i, u) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(indices), "i"))
    return model


def test_an_attribute_is_dropped_where_that_is_enough():
    model = with_constant([[4], [0], [3]], (5, 2), (3, 2), 'reduction="none"')
    (node,) = mended(model, target="portable").graph.node
    assert (node.op_type, list(node.attribute)) == ("ScatterND", [])


@pytest.mark.parametrize(
    ("op", "opset", "element", "expected"),
    [
        ("Scatter", 11, "float", ["ScatterElements"]),
        ('ScatterElements <reduction = "none">', 13, "float", ["ScatterElements"]),
        ('ScatterElements <reduction = "add">', 18, "float16", ["Cast", "Cast", "ScatterElements", "Cast"]),
    ],
)
def test_a_scatter_stays_one_where_it_can(op, opset, element, expected):
    text = f"g ({element}[3] x, int64[E] i, {element}[E] u) => ({element}[3] y) {{ y = {op} (x, i, u) }}"
    result = mended(parse(text, opset))
    assert (operators(result.graph), result.opset_import[0].version) == (expected, opset)


def test_strings_lose_the_attribute_too():
    model = parse("""g (string[3] x, string[1] u) => (string[3] y) <int64[1,1] i = {1}> {
        y = ScatterND <reduction = "none"> (x, i, u) }""")
    assert not mended(model, target="portable").graph.node[0].attribute


def grid(*vectors):
    return np.stack(np.meshgrid(*vectors, indexing="ij"), axis=-1)


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize(
    "indices",
    [
        grid([1, 2]),
        grid(range(400)),
        grid(range(1, 400, 3), [2, 3, 4]),
        grid([1, 2, 3], [-1])[:, 0],
        grid([1, 2], [-2, -1]).transpose(1, 0, 2),
        RNG.integers(-5, 5, (40, 2)),
    ],
    ids=["slice", "whole", "block", "column", "transposed", "repeats"],
)
def test_constant_indices_need_no_scatter_under_portable(indices, reduction):
    x = numbers(400, 5, 2)
    u, expected = numbers(*indices.shape[:-1], *x.shape[indices.shape[-1] :]), x.copy()
    for at in np.ndindex(indices.shape[:-1]):
        place = tuple(indices[at])
        expected[place] = UFUNCS[reduction](expected[place], u[at]) if reduction in UFUNCS else u[at]
    result = mended(with_constant(indices, x.shape, u.shape, f'reduction="{reduction}"'), target="portable")
    assert not [name for name in operators(result.graph) if name.startswith(("Scatter", "TopK"))]
    assert_same(runner(result)(x, u), expected)


@pytest.mark.parametrize("indices", [[[1, 3], [1, 3]], [[0, 0], [-1, 2]]])
def test_constant_elements_under_portable(indices):
    model = with_constant(indices, (2, 4), (2, 2), 'axis=1, reduction="add"', "ScatterElements")
    result, arrays = mended(model, target="portable"), (numbers(2, 4), numbers(2, 2))
    assert "ScatterElements" not in operators(result.graph)
    assert_same(runner(result)(*arrays), runner(model)(*arrays))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "key", [np.s_[..., ::2], np.s_[:, 1], np.s_[1:, :, -3:], np.s_[0, 1:3, 1::3]], ids=str
)
def test_slice_assignments_from_torchscript(key, dynamic):
    torch = pytest.importorskip("torch")

    class Assign(torch.nn.Module):
        def forward(self, x, v):
            x = x.clone()
            x[key] += v
            return x

    x, v, file = numbers(2, 3, 8), numbers(1), io.BytesIO()
    options = {"input_names": ["x", "v"], "dynamic_axes": {"x": {0: "B", 2: "W"}} if dynamic else None}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Assign(), (torch.tensor(x), torch.tensor(v)), file, dynamo=False, **options)
    model = onnx.load_from_string(file.getvalue())
    assert rules(model) == []
    result = mended(model, target="portable")
    assert not [name for name in operators(result.graph) if name.startswith("Scatter")]
    assert dynamic or len(result.graph.node) < len(model.graph.node)
    x = numbers(3, 3, 11) if dynamic else x
    expected = x.copy()
    expected[key] += v
    assert_same(runner(result)(x, v), expected)


@pytest.mark.parametrize("condition", [0, 1])
def test_a_constant_if_around_a_scatter_is_folded(condition):
    model = parse(f"""g (float[3] x, int64[E,1] i, float[E] u) => (float[3] y) <bool c = {{{condition}}}> {{
        a = If (c) <
            then_branch = p () => (float[3] t) <float w = {{2}}> {{ v = Mul(u, w) t = ScatterND(x, i, v) }},
            else_branch = q () => (float[3] t) {{ t = Neg(x) }}>
        y = If (c) <
            then_branch = r () => (float[3] t) <float w = {{3}}> {{ t = Mul(a, w) }},
            else_branch = s () => (float[3] t) {{ t = Abs(a) }}>
    }}""")
    result, arrays = mended(model), (numbers(3), np.array([[1], [1]]), numbers(2))
    assert operators(result.graph).count("If") == 1
    assert_same(runner(result)(*arrays), runner(model)(*arrays))


def message_passing(edges):
    model = parse(
        f"""g (float[50,32] x, int64[{edges}] source, int64[{edges},1] target) => (float[50,32] y) {{
            h = MatMul(x, w)
            messages = Gather(h, source)
            y = ScatterND <reduction = "add"> (h, target, messages)
        }}""",
        ir_version=8,
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(32, dtype="float32"), "w"))
    return model


def test_inline():
    model = message_passing(100)
    kept = mended(model, inline=False)
    assert kept.functions
    assert not mended(model).functions
    assert not sf.rewrite(kept, inline=True).functions


@pytest.fixture(scope="module", params=[100, 5000, "E"])
def rewritten(request):
    count = 100 if request.param == 100 else 5000
    x, (source, target) = RNG.random((50, 32), "float32"), RNG.integers(0, 50, (2, count))
    expected = x.copy()
    np.add.at(expected, target, x[source])
    return mended(message_passing(request.param)), (x, source, target[:, None]), expected


def test_the_quantiser_accepts_a_rewrite(rewritten, tmp_path):
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    model, arrays, expected = rewritten
    feeds = iter([dict(zip(("x", "source", "target"), arrays, strict=True))])
    reader = type("Reader", (CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
    onnx.save(model, tmp_path / "m.onnx")
    quantize_static(tmp_path / "m.onnx", tmp_path / "q.onnx", reader)
    np.testing.assert_allclose(
        runner(onnx.load(tmp_path / "q.onnx"))(*arrays), expected, atol=expected.max() / 20
    )


def test_the_float16_converter_accepts_a_rewrite(rewritten):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model, arrays, expected = rewritten
    runner(convert_float_to_float16(copy.deepcopy(model), keep_io_types=True))
    # onnxruntime runs no float16 scatter that adds, and its converter cannot spare one in a subgraph.
    if "If" in operators(model.graph):
        half = sf.retype(model, "float16", keep_io_types=True)
    else:
        half = convert_float_to_float16(
            copy.deepcopy(model), keep_io_types=True, op_block_list=["ScatterElements"]
        )
    np.testing.assert_allclose(runner(half)(*arrays), expected, rtol=0.02)


def test_compose_and_the_version_converter_accept_a_rewrite(rewritten):
    model, arrays, expected = rewritten
    head = parse("h (float[50,32] a) => (float[50,32] b) { b = Neg(a) }", ir_version=model.ir_version)
    merged = onnx.compose.merge_models(onnx.compose.add_prefix(model, "first/"), head, [("first/y", "a")])
    np.testing.assert_allclose(runner(merged)(*arrays), -expected, rtol=1e-5)
    converted = onnx.version_converter.convert_version(model, 21)
    np.testing.assert_allclose(runner(converted)(*arrays), expected, rtol=1e-5)
