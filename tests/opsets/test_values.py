"""Both sides of each change that is called compatible, and of each body that stands in for an operator."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

import scatterfuncs as sf
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass
from scatterfuncs.opsets import convert
from scatterfuncs.opsets.changes import COMPATIBLE
from scatterfuncs.opsets.convert import NEWEST_OPSET, OpsetError
from tests.support import assert_close, assert_same, needs_new_releases, runner

RNG = np.random.default_rng(0)
F, H, I8, U8, I64 = np.float32, np.float16, np.int8, np.uint8, np.int64


def floats(*shape):
    return RNG.normal(size=shape).astype(F)


def one_node(op_type, opset, arrays, outputs=1, **attributes):
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    feeds = {name: np.asarray(array) for name, array in zip(names, arrays, strict=True) if name}
    node = onnx.helper.make_node(op_type, names, [f"y{i}" for i in range(outputs)], **attributes)
    inputs = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feeds.items()
    ]
    graph = onnx.helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=y) for y in node.output])
    imports = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(graph, opset_imports=imports, ir_version=10), feeds


def converted(model, feeds, opset):
    """The outputs at `opset`, whose shapes are also those that ONNX infers there."""
    result = LegalizeTypesPass(opset)(ir.from_proto(model)).model
    outputs = runner(result)(feeds)
    inferred = onnx.shape_inference.infer_shapes(ir.to_proto(result)).graph.output
    for value, array in zip(inferred, outputs, strict=True):
        sizes = zip(value.type.tensor_type.shape.dim, array.shape, strict=False)
        assert all(dim.dim_value == size for dim, size in sizes if dim.HasField("dim_value"))
    return outputs


def reference(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def recurrent(gates):
    return [floats(3, 2, 4), floats(1, gates * 2, 4), floats(1, gates * 2, 2)], {"hidden_size": 2}


X = floats(2, 4, 4)
QUANTIZED = [np.array([[-128, 3, 127]], I8), F([0.5, 2, 3]), I8([1, 0, -1])]
TO_QUANTIZE = [F([[-1e4, 2.5, 1e4]]), F([0.5, 1, 3]), I8([1, 0, -1])]
QKV = [floats(2, 2, 2, 4), floats(2, 2, 3, 4), floats(2, 2, 3, 4)]
LOOP_BODY = onnx.parser.parse_graph(
    "b (int64 i, bool c, float[2, 4, 4] x) => (bool d, float[2, 4, 4] y) { d = Identity(c) y = Add(x, x) }"
)
# For each change: what it was about, or where the older opset lacks that, the default that has to mean the same.
CHANGES = {
    **{(op, 14): ([U8([200, 7]), U8([100, 3])], {}) for op in ("Add", "Sub", "Mul", "Div")},
    **{(op, 14): recurrent(gates) for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))},
    **{(op, 20): ([np.array([[True, False], [True, True]])], {}) for op in ("ReduceMax", "ReduceMin")},
    **{("DequantizeLinear", v): (QUANTIZED, {}) for v in (19, 21, 23)},
    **{("QuantizeLinear", v): (TO_QUANTIZE, {}) for v in (19, 21, 23, 24, 25, 28)},
    **{("Transpose", v): ([X], {"perm": [2, 0, 1]}) for v in (21, 25)},
    ("Identity", 14): ([X], {}),
    ("BatchNormalization", 15): ([X, floats(4), floats(4), floats(4), abs(floats(4))], {}),
    ("Loop", 16): ([I64(2), np.True_, X], {"body": LOOP_BODY}),
    ("LpPool", 18): ([X], {"kernel_shape": [2], "strides": [2]}),
    ("Resize", 18): ([X[None], None, F([1, 1, 0.5, 2])], {"mode": "linear"}),
    ("AveragePool", 19): ([X], {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER"}),
    ("Cast", 19): ([F([1e9, -1e9, 1])], {"to": onnx.TensorProto.FLOAT16}),
    ("CastLike", 19): ([F([1e9, -1e9, 1]), H(0)], {}),
    ("QLinearMatMul", 21): ([U8([[9, 200]]), F(0.5), U8(3), U8([[1], [2]]), F(2), U8(0), F(4), U8(1)], {}),
    ("Dropout", 22): ([X, F(0.5)], {}),
    ("EyeLike", 22): ([np.zeros((2, 3), I64)], {"k": 1}),
    ("LSTM", 22): recurrent(4),
    ("Squeeze", 23): ([X[:, :1], I64([1])], {}),
    ("Unsqueeze", 23): ([X, I64([-1, 1])], {}),
    ("Attention", 25): (QKV, {"is_causal": 1}),
    ("Range", 27): ([F(10000), F(10003), F(0.5)], {}),
    ("SpaceToDepth", 28): ([X[None]], {"blocksize": 2}),
    ("CausalConvWithState", 29): ([X, floats(4, 1, 2)], {"outputs": 2}),
    ("GatherND", 29): ([X, np.int32([[1, -1]])], {}),
}
# Those whose first operand has no empty form, or in which onnxruntime takes none in any opset.
NEVER_EMPTY = {"RNN", "GRU", "LSTM", "Loop", "Range", "GatherND", "Attention", "Resize"}
NO_KERNEL = ("QuantizeLinear", 28)


def test_every_compatible_change_has_a_case():
    assert CHANGES.keys() == COMPATIBLE


@needs_new_releases
@pytest.mark.parametrize(("op_type", "version"), CHANGES)
def test_a_compatible_change_keeps_values(op_type, version):
    (first, *rest), attributes = CHANGES[op_type, version]
    firsts = [first]
    if first.dtype == F and first.ndim > 2 and op_type not in ("RNN", "GRU", "LSTM", "Attention"):
        firsts.append(first + 1e4)
    for first in firsts:
        model, feeds = one_node(op_type, version, [first, *rest], **attributes)
        expected = reference(model, feeds)
        for result, wanted in zip(converted(model, feeds, version - 1), expected, strict=True):
            assert_close(result, wanted, rtol=1e-4, atol=1e-5)
        if (
            version <= NEWEST_OPSET
            and first.dtype != U8
            and first.dtype != bool
            and (op_type, version) != NO_KERNEL
        ):
            model.opset_import[0].version = version - 1
            assert_close(converted(model, feeds, version)[0], expected[0], rtol=1e-4, atol=1e-5)
    if op_type not in NEVER_EMPTY:
        rest = [x[:0] for x in rest] if version == 14 else rest
        model, feeds = one_node(op_type, version, [first[:0], *rest], **attributes)
        result = converted(model, feeds, version - 1)[0]
        if op_type.startswith("Reduce"):
            assert_same(result, np.full((1, 1), op_type == "ReduceMin"))
        else:
            assert (result.size, result.ndim, result.dtype) == (0, expected[0].ndim, expected[0].dtype)


def pooled(x, kernel, stride, begin, end, kind):
    """`ceil_mode` as opset 22 has it, a window at a time."""
    count = -((kernel - len(x) - begin - end) // stride) + 1
    for start in range(-begin, min(count * stride - begin, len(x)), stride):
        window = x[max(start, 0) : start + kernel]
        size = min(start + kernel, len(x) + end) - start if kind == "padded" else len(window)
        yield window.max() if kind == "max" else window.sum() / size


@pytest.mark.parametrize("kind", ["max", "mean", "padded"])
def test_a_window_that_starts_in_the_padding_is_dropped_below_22_too(kind):
    op_type = "MaxPool" if kind == "max" else "AveragePool"
    extra = {"count_include_pad": 1} if kind == "padded" else {}
    for length, kernel, stride, begin, end in itertools.product((5, 6), (2, 3), (2, 3), (0, 1), (0, 1)):
        x = np.arange(1, length + 1, dtype=F)
        options = {"kernel_shape": [kernel], "strides": [stride], "pads": [begin, end], "ceil_mode": 1}
        (result,) = converted(*one_node(op_type, 22, [x[None, None]], **options, **extra), 18)
        assert_close(result[0, 0], F([*pooled(x, kernel, stride, begin, end, kind)]), rtol=1e-6)


@needs_new_releases
@pytest.mark.parametrize("mask", [np.zeros((2, 1), F), np.ones((2, 1), bool)])
@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize("opset", [22, 25])
def test_a_mask_of_one_column_still_broadcasts(mask, past, opset):
    q, k, v = QKV
    cache = [floats(2, 2, past, 4), floats(2, 2, past, 4)] if past else []
    result = converted(*one_node("Attention", 23, [q, k, v, mask, *cache], outputs=3 if past else 1), opset)[
        0
    ]
    if past:
        k, v = (np.concatenate(pair, 2) for pair in zip(cache, (k, v), strict=True))
    weights = np.exp(q @ k.swapaxes(2, 3) / 2)
    assert_close(result, weights / weights.sum(-1, keepdims=True) @ v, rtol=1e-4, atol=1e-5)


def normal(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def grouped(x):
    return normal(x.reshape(len(x), 2, 8), 2).reshape(x.shape)


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def swish(x):
    return x / (1 + np.exp(-x))


S, B = floats(4), floats(4)
ANGLES = [np.cos(floats(5, 2)), np.sin(floats(5, 2))]
# The operator, its opset, the operands after the first, its attributes, and its values in float64.
# With None, the oracle is ONNX's evaluator, which has code of its own for that operator.
BODIES = [
    ("LayerNormalization", 17, [S, B], {}, lambda x: normal(x, 2) * S + B),
    ("LayerNormalization", 17, [S], {"axis": 1}, lambda x: normal(x, (1, 2)) * S),
    ("LayerNormalization", 17, [S[:, None]], {"axis": -2}, lambda x: normal(x, (1, 2)) * S[:, None]),
    ("GroupNormalization", 21, [S, B], {"num_groups": 2}, lambda x: grouped(x) * S[:, None] + B[:, None]),
    (
        "GroupNormalization",
        18,
        [S[:2], B[:2]],
        {"num_groups": 2},
        lambda x: grouped(x) * S[[0, 0, 1, 1], None] + B[[0, 0, 1, 1], None],
    ),
    ("RMSNormalization", 23, [S], {}, lambda x: x / np.sqrt((x * x).mean(2, keepdims=True) + 1e-5) * S),
    ("MeanVarianceNormalization", 29, [], {"axes": [1, 2]}, lambda x: normal(x, (1, 2), 0)),
    ("Gelu", 20, [], {"approximate": "tanh"}, gelu),
    ("Gelu", 20, [], {}, None),
    ("GeGLU", 29, ["same"], {"approximate": "tanh"}, lambda x: gelu(x) * x),
    ("Mish", 18, [], {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("HardSwish", 14, [], {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Swish", 24, [], {}, swish),
    ("SwiGLU", 28, ["same"], {}, lambda x: swish(x) * x),
    (
        "CenterCropPad",
        18,
        [I64([3, 7])],
        {"axes": [1, 2]},
        lambda x: np.pad(x[:, :3], [(0, 0), (0, 0), (1, 2)]),
    ),
]


@pytest.mark.parametrize(("op_type", "version", "rest", "attributes", "oracle"), BODIES)
def test_a_body_gives_the_operators_values(op_type, version, rest, attributes, oracle):
    if version > onnx.defs.onnx_opset_version():
        pytest.skip("the installed onnx lacks that opset")
    whole = RNG.permutation(32).reshape(2, 4, 4).astype(F)
    for x in (X, whole + 10000, -whole - 10000, X[:0]):
        model, feeds = one_node(
            op_type, version, [x, *(x if isinstance(r, str) else r for r in rest)], **attributes
        )
        with np.errstate(all="ignore"):
            expected = oracle(x.astype(np.float64)) if oracle else reference(model, feeds)[0] if x.size else x
        for opset in [version - 1, *[21] * (op_type == "GroupNormalization" and version == 18)]:
            assert_close(converted(model, feeds, opset)[0], expected.astype(F), rtol=1e-4, atol=1e-4)


ATTENTION_3D = {"q_num_heads": 2, "kv_num_heads": 2}
OTHER_BODIES = [
    ("Attention", 23, [*QKV, floats(2, 3)], {"is_causal": 1}),
    ("Attention", 23, [QKV[0] * 100, *QKV[1:]], {}),
    ("Attention", 24, [*QKV, floats(2, 2)], {}),
    ("Attention", 23, [X, X[:, :3], X[:, 1:]], ATTENTION_3D),
    ("RotaryEmbedding", 23, [QKV[1] + 1e4, *ANGLES, I64([[0, 4, 2], [1, 1, 3]])], {}),
    ("RotaryEmbedding", 23, [QKV[1], *ANGLES, I64([[0, 4, 2], [1, 1, 3]])], {"interleaved": 1}),
    ("RotaryEmbedding", 23, [floats(2, 3, 8), *ANGLES, I64([[0, 4, 2], [1, 1, 3]])], {"num_heads": 2}),
    ("CausalConvWithState", 27, [X + 1e4, floats(4, 1, 2)], {"outputs": 2}),
    ("LayerNormalization", 17, [X, floats(4, 4)], {"outputs": 3, "axis": 1}),
    *((f"{name}Window", 17, [I64(size)], {}) for name in ("Blackman", "Hann", "Hamming") for size in (0, 7)),
]


@needs_new_releases
@pytest.mark.parametrize(("op_type", "version", "arrays", "attributes"), OTHER_BODIES)
def test_a_body_agrees_with_the_evaluator(op_type, version, arrays, attributes):
    model, feeds = one_node(op_type, version, arrays, **attributes)
    results = converted(model, feeds, version - 1)
    for result, wanted in zip(results, reference(model, feeds), strict=True):
        assert_close(result, wanted, rtol=1e-3, atol=2e-3)
    if arrays[0].ndim:
        batched = [x[:0] if (x.ndim > 2 and len(x) == 2) or x.dtype == I64 else x for x in arrays]
        (empty, *_) = converted(*one_node(op_type, version, batched, **attributes), version - 1)
        assert empty.shape == (0, *results[0].shape[1:])


@needs_new_releases
def test_a_body_that_needs_a_newer_operator_is_refused():
    with pytest.raises(OpsetError, match="that opset lacks the operator"):
        converted(*one_node("LogCumSumExp", 29, [X]), 28)


def test_bernoulli_is_1_with_the_given_probability():
    p = F([0, 1, 0, 1])
    assert_same(converted(*one_node("Bernoulli", 15, [p]), 14)[0], p)


@needs_new_releases
def test_every_body_is_tested():
    schemas = [s for s in onnx.defs.get_all_schemas() if not s.domain and not onnx.defs.has(s.name, 13)]
    defined = {s.name for s in schemas if s.has_function or s.has_context_dependent_function}
    tested = {case[0] for case in (*BODIES, *OTHER_BODIES)} | {"Bernoulli", "CastLike", "LogCumSumExp"}
    assert defined | {*convert._EXPANDED_BELOW} == tested | set(NODE_CASES)


NODE_CASES = ["AffineGrid", "GroupedMatMul", "LinearAttention", "Pack", "SequenceMap", "Unpack"]


@needs_new_releases
@pytest.mark.parametrize("op_type", NODE_CASES)
def test_a_body_passes_onnxs_own_cases(node_cases, op_type):
    opset = min(s.since_version for s in onnx.defs.get_all_schemas_with_history() if s.name == op_type) - 1
    cases = [c for c in node_cases if [node.op_type for node in c.model.graph.node] == [op_type]]
    if op_type == "LinearAttention":  # its cases are for opset 29, which is refused; most are valid in 27 too
        old = onnx.defs.get_schema(op_type, 27)
        cases = [c for c in cases if len(c.model.graph.node[0].output) == len(old.outputs)]
    ran = 0
    for case in cases[:: len(cases) // 4 + 1]:
        (inputs, outputs), model = case.data_sets[0], ir.from_proto(case.model)
        if op_type == "LinearAttention":
            model.opset_imports[""] = opset + 1
        try:
            LegalizeTypesPass(opset)(model)
        except OpsetError:
            continue
        ran += 1
        feeds = {value.name: x for value, x in zip(model.graph.inputs, inputs, strict=True)}
        for result, wanted in zip(runner(model)(feeds), outputs, strict=True):
            pairs = zip(result, wanted, strict=True) if isinstance(wanted, list) else [(result, wanted)]
            for pair in pairs:
                assert_close(*pair, rtol=1e-2, atol=1e-3)
    assert ran


@pytest.mark.parametrize("shape", [(1, 0, 3), (2, 0, 0), (0, 2, 3), (1, 2, 3)])
@pytest.mark.parametrize("axis", [1, 2])
def test_an_old_softmax_of_an_empty_tensor_still_runs_after_rewrite(shape, axis):
    model = onnx.parser.parse_model(f"""<ir_version: 7, opset_import: ["": 11]>
        g (float[A, B, C] x, float[3] d, int64[E, 1] i, float[E] u) => (float[A, B, C] y, float[3] z) {{
            y = Softmax<axis = {axis}>(x) z = ScatterND(d, i, u) }}""")
    feeds = {"x": floats(*shape), "d": floats(3), "i": I64([[0]]), "u": floats(1)}
    result = sf.rewrite(model)
    assert result.opset_import[0].version == 13
    assert_close(runner(result)(feeds)[0], runner(model)(feeds)[0], rtol=1e-6)
