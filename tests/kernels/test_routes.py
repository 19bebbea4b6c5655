"""Whatever we export reaches the kernels, by any route."""

import json
import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from scatterfuncs.runtime.session import Session
from tests.support import TARGETS, assert_close, assert_same, random_values, runner

RNG = np.random.default_rng(0)
X, WEIGHTS = random_values(RNG, "float32", (200, 64)), random_values(RNG, "float32", (3000, 1))
SOURCE, TARGET = RNG.integers(0, 200, (2, 3000))
ROWS = X[SOURCE]
FEEDS = {"x": X, "source": SOURCE, "target": TARGET, "rows": ROWS, "weights": WEIGHTS}
SYMBOLIC = FLOAT["N", 64], INT64["E"], INT64["E"], FLOAT["E", 64], FLOAT["E", 1]
# What is left of a body that no kernel replaced.
SLOW = {"ScatterElements", "ScatterND", "TopK", "Loop", "If", "Exp", "Abs", "Gather", "GatherElements"}


def reduced(ufunc, start, rows):
    result = np.array(np.broadcast_to(start, X.shape), rows.dtype)
    ufunc.at(result, TARGET, rows)
    return result


@sf.script()
def layer(x, source, target, rows, weights):
    sums = sf.segment_reduce(op.Gather(x, source) * weights, target, 200)
    attention = sf.segment_softmax(rows, target, 200)
    return sums.at[target].max(rows), attention, sf.segment_argmax(rows, target, 200), sf.argsort(target)


def assert_layer(results):
    powers, largest = np.exp(ROWS), reduced(np.maximum, -np.inf, ROWS)
    places = np.where(largest[TARGET] == ROWS, np.arange(3000)[:, None], 3000)
    assert_same(results[0], np.maximum(reduced(np.add, 0, ROWS * WEIGHTS), largest))
    assert_close(results[1], powers / reduced(np.add, 0, powers)[TARGET], rtol=1e-5)
    assert_same(results[2], reduced(np.minimum, 3000, places))
    assert_same(results[3], np.argsort(TARGET, kind="stable"))


def load(model, folder):
    """A session with the kernels, and the operators that onnxruntime made of the model."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "loaded.onnx"), 3
    session = sf.kernels.session(model, options)
    return session, [node.op_type for node in onnx.load(folder / "loaded.onnx").graph.node]


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


@pytest.mark.parametrize(
    ("target", "inline", "fixed"),
    [(target, True, False) for target in TARGETS]
    + [("onnxruntime", True, True), ("portable", False, True), ("kernels", False, False)],
)
def test_every_export_runs_on_kernels_alone(library, tmp_path, target, inline, fixed):
    model = sf.to_model(layer, *(FEEDS.values() if fixed else SYMBOLIC), target=target, inline=inline)
    session, operators = load(model, tmp_path)
    assert_layer(session.run(None, FEEDS))
    assert not SLOW & set(operators)
    kernels = ["segment_rows", "softmax_rows", "scatter_rows", "segment_position", "sort_order"]
    assert [placement.kernel for placement in sf.kernels.report(model)] == kernels


def test_the_target_is_standard_onnx_that_needs_only_the_library(library):
    model = sf.to_model(layer, *SYMBOLIC, target="kernels", inline=True)
    onnx.checker.check_model(model, full_check=True)
    assert len(model.functions) == 5
    for session in (Session(model), Session(model, library=library)):
        assert_layer(session.run(FEEDS))


@pytest.mark.parametrize("target", ["onnxruntime", "portable"])
def test_a_constant_graph_is_recovered_and_sorted(library, tmp_path, target):
    @sf.script()
    def propagate(x: FLOAT[200, 64], weights: FLOAT[3000, 1]):
        return sf.segment_reduce(op.Gather(x, SOURCE) * weights, TARGET, 200)

    model = sf.to_model(propagate, target=target, inline=True)
    session, operators = load(model, tmp_path)
    assert_same(session.run(None, {"x": X, "weights": WEIGHTS})[0], reduced(np.add, 0, ROWS * WEIGHTS))
    assert operators == ["GatherElements", "segment_rows"]


@pytest.mark.parametrize("inline", [False, True])
def test_unique_and_single_elements(library, tmp_path, inline):
    @sf.script()
    def both(keys: INT64["E"], x: FLOAT["N", "F"], index: INT64["E", "F"], rows: FLOAT["E", "F"]):
        values, inverse, counts = sf.unique(keys, return_inverse=True, return_counts=True)
        return values, inverse, counts, sf.scatter_elements(x, index, rows, reduction="max")

    index, expected = RNG.integers(0, 200, ROWS.shape), X.copy()
    np.maximum.at(expected, (index, np.arange(64)), ROWS)
    session, operators = load(sf.to_model(both, inline=inline), tmp_path)
    results = session.run(None, {"keys": TARGET, "x": X, "index": index, "rows": ROWS})
    for result, wanted in zip(results, [*np.unique(TARGET, False, True, True), expected], strict=True):
        assert_same(result, wanted)
    assert sorted(set(operators) - {"Shape", "Reshape"}) == ["GatherElements", "group_elements", "merge_at"]
    assert operators.count("group_elements") == 1


def test_index_tuples(library, tmp_path):
    model = sf.to_model(
        sf.scatter_nd.function(reduction="add"), FLOAT[200, 200], INT64["E", 2], FLOAT["E"], inline=True
    )
    data, expected = np.zeros((2, 200, 200), np.float32)
    np.add.at(expected, (SOURCE, TARGET), WEIGHTS[:, 0])
    session, operators = load(model, tmp_path)
    feeds = {"data": data, "indices": np.stack([SOURCE, TARGET - 200], 1), "updates": WEIGHTS[:, 0]}
    assert_same(session.run(None, feeds)[0], expected)
    assert set(operators) == {"Reshape", "number_rows", "scatter_rows"}


@pytest.mark.parametrize("include_self", [False, True])
def test_a_kernel_may_write_into_data_that_nothing_else_reads(library, include_self):
    @sf.script()
    def chain(x: FLOAT["N", 64], index: INT64["E"], rows: FLOAT["E", 64]):
        doubled = x + x
        return -sf.index_reduce(doubled, index, rows, dim=0, reduction="max", include_self=include_self)

    model, expected = sf.to_model(chain, target="kernels"), X + X
    call = next(node for node in model.graph.node if node.op_type == "scatter_rows")
    (declared,) = (
        value.type.tensor_type.shape.dim for value in model.graph.value_info if value.name in call.output
    )
    assert (declared[0].dim_param, declared[1].dim_value) == ("N", 64)
    expected[TARGET[:50]] = expected[TARGET[:50]] if include_self else -np.inf
    np.maximum.at(expected, TARGET[:50], ROWS[:50])
    assert_same(
        runner(model, library=library)({"x": X, "index": TARGET[:50], "rows": ROWS[:50]})[0], -expected
    )


RACY = """g (float[N, 64] x, int64[E, 1] i, float[E, 64] rows) => (float[N, 64] y)
    { y = ScatterND<reduction = "add">(x, i, rows) }"""


@pytest.mark.parametrize("target", ["onnxruntime", "kernels"])
def test_the_fix_for_lost_updates_costs_nothing(library, tmp_path, target):
    session, operators = load(sf.rewrite(parse(RACY), target=target), tmp_path)
    assert_same(session.run(None, {"x": X, "i": TARGET[:, None], "rows": ROWS})[0], reduced(np.add, X, ROWS))
    assert operators == load(parse(RACY), tmp_path)[1] == ["Squeeze", "scatter_rows"]


def test_an_edit_inside_an_inlined_call_is_not_undone(library):
    function = sf.segment_reduce.function(reduction="add")
    model = sf.to_model(function, FLOAT["E", 64], INT64["E"], INT64, target="plain", inline=True)
    at, scatter = next((i, n) for i, n in enumerate(model.graph.node) if n.op_type == "ScatterElements")
    result, scatter.output[0] = scatter.output[0], "sums"
    model.graph.node.insert(at + 1, onnx.helper.make_node("Neg", ["sums"], [result]))
    feeds = {"values": ROWS, "index": TARGET, "size": np.array(200)}
    assert_same(sf.kernels.session(model).run(None, feeds)[0], -reduced(np.add, 0, ROWS))


def test_no_number_of_differing_calls_turns_the_kernels_off(library, tmp_path):
    """Each call has another axis or reduction, and so another body."""
    data, shape = np.zeros((1,) * 20, np.float32), ", ".join("1" * 20)
    kinds = [f'<axis = {axis}, reduction = "{name}">' for name in ("max", "add") for axis in range(20)]
    nodes = [f"x{k + 1} = ScatterElements{kind}(x{k}, i, u)" for k, kind in enumerate(kinds)]
    header = f"g (float[{shape}] x0, int64[{shape}] i, float[{shape}] u) => (float[{shape}] x40)"
    model = sf.prepare(parse(f"{header} {{ {' '.join(nodes)} }}"), target="kernels")
    assert len(model.functions) == 40
    feeds = {"x0": data, "i": data.astype(np.int64), "u": data + 1}
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "loaded.onnx"), 3
    options.register_custom_ops_library(library)
    assert onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0].item() == 21
    assert [node.domain for node in onnx.load(tmp_path / "loaded.onnx").graph.node].count(
        "scatterfuncs"
    ) == 40
    assert runner(model)(feeds)[0].item() == 21


def test_the_report_says_why_a_scatter_has_no_kernel():
    model = parse("""g (string[3] s, int32[2, 2] i, float[2, 2] x, int64[3] j) => (string[3] t, float[2, 2] y) {
        t = ScatterElements(s, j, s)
        y = ScatterElements<reduction = "mul">(x, i, x) }""")
    assert list(map(str, sf.kernels.report(model))) == [
        "t: no kernel (there is no kernel for the type string)",
        "y: merge_at (mul, float)",
    ]
    old = parse("g (float[3] x, int64[3] j) => (float[3] y) { y = ScatterElements(x, j, x) }", opset=11)
    assert "and the model has 11" in sf.kernels.report(old)[0].detail


def test_a_call_on_arrays_uses_the_kernels_and_copies_nothing(library):
    rows, index = np.ones((20_000, 64), np.float32), np.arange(20_000) % 10
    sf.segment_reduce(rows, index, 10)
    tracemalloc.start()
    result = sf.segment_reduce(rows, index, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(result, np.full((10, 64), 2000, np.float32))
    assert peak < index.nbytes / 2

    @sf.script()
    def scatter(x, index, rows):
        return x.at[index].add(rows)

    with pytest.raises(ValueError, match=r"index must be in \[-3, 3\); got 3"):  # only a kernel says this
        scatter(rows[:3], index, rows)


def test_a_subgraph_whose_weight_shadows_another(library):
    model = parse("""g (float[N, 64] x, int64[E, 1] i, float[E, 64] rows, bool c) => (float[N, 64] y) <float k = {2}> {
        sums = ScatterND<reduction = "add">(x, i, rows)
        twice = Mul(sums, k)
        y = If(c) <
            then_branch = a () => (float[N, 64] t) <float k = {3}, float k_1 = {5}>
                { p = Mul(twice, k) t = Add(p, k_1) },
            else_branch = b () => (float[N, 64] e) { e = Neg(twice) }> }""")
    feeds = {"x": X, "i": TARGET[:, None], "rows": ROWS, "c": np.array(True)}
    rewritten = sf.rewrite(model)
    assert sf.lint(rewritten) == []
    for results in (sf.kernels.session(model).run(None, feeds), runner(rewritten)(feeds)):
        assert_same(results[0], reduced(np.add, X, ROWS) * 6 + 5)


def test_a_model_that_onnxruntime_saved_with_the_kernels_registered(library, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 3
    options.register_custom_ops_library(library)
    onnxruntime.InferenceSession(parse(RACY).SerializeToString(), options)
    results = sf.kernels.session(tmp_path / "saved.onnx").run(
        None, {"x": X, "i": TARGET[:, None], "rows": ROWS}
    )
    assert_same(results[0], reduced(np.add, X, ROWS))


def test_a_kernel_never_writes_into_the_table_that_it_reads(library, tmp_path):
    """With two streams, onnxruntime gives the result the memory of `h`, although that is two of the operands."""

    @sf.script()
    def spread(x: FLOAT[3], source: INT64[3], target: INT64[3]):
        h = -x
        return -h.at[target].add(h[source]), np.abs(x)

    model = sf.to_model(spread, target="kernels")
    streams = [
        [node.name for node in model.graph.node if (node.op_type == "Abs") == own] for own in (False, True)
    ]
    plan = {"type": "DeviceBasedPartitioner", "streams": streams, "devices": ["0", "0"]}
    (tmp_path / "streams.json").write_text(json.dumps(plan))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.node_partition_config_file", str(tmp_path / "streams.json"))
    options.register_custom_ops_library(library)
    feeds = {"x": np.float32([1, 10, 100]), "source": np.array([0, 1, 2]), "target": np.array([1, 2, 0])}
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    assert results[0].tolist() == [101, 11, 110]


def edit_attribute(op_type, name, value):
    def edit(nodes):
        node = next(node for node in nodes if node.op_type == op_type)
        node.attributes[name] = ir.convenience.convert_attribute(name, value)

    return edit


def edit_zeros(nodes):
    for node in nodes:
        if (
            node.op_type == "Constant"
            and (tensor := node.attributes["value"].value).dtype.is_floating_point()
        ):
            node.attributes["value"] = ir.AttrTensor(
                "value", ir.tensor(np.asarray(tensor.numpy() + np.float32(1)))
            )


def edit_notes(old, new):
    def edit(nodes):
        for node in nodes:
            node.doc_string = (node.doc_string or "").replace(old, new)

    return edit


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (edit_attribute("ScatterElements", "reduction", "max"), [3, 0, 3]),
        (edit_zeros, [7, 1, 4]),
        (edit_notes('"add"', '"max"'), [6, 0, 3]),
        (edit_notes('"options":{', '"options":{"unknown":1,'), [6, 0, 3]),
        (edit_notes('"reads":{', '"reads":7,"other":{'), [6, 0, 3]),
    ],
)
def test_the_nodes_outrank_their_notes(library, edit, expected):
    @sf.script()
    def sums(u: FLOAT["E", 1], i: INT64["E"]):
        return sf.segment_reduce(u, i, 3)

    edited = ir.from_proto(sf.to_model(sums, inline=True))
    edit(list(edited.graph.all_nodes()))
    model, feeds = ir.to_proto(edited), {"u": np.full((3, 1), 3, np.float32), "i": np.array([0, 0, 2])}
    results = [
        runner(each(model, target="kernels"), library=library)(feeds) for each in (sf.rewrite, sf.prepare)
    ]
    for result in (runner(model)(feeds), sf.kernels.session(model).run(None, feeds), *results):
        assert result[0].ravel().tolist() == expected


def test_an_edit_of_a_shared_sort_is_not_undone():
    edited = ir.from_proto(sf.to_model(layer, *FEEDS.values(), inline=True))
    edit_attribute("TopK", "largest", 1)(edited.graph.all_nodes())
    assert "softmax_rows" not in [placement.kernel for placement in sf.kernels.report(ir.to_proto(edited))]
