"""Each rule, in main graphs, subgraphs and functions."""

import copy
import json

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

import scatterfuncs as sf
from scatterfuncs.opsets.legacy import raise_opset
from tests.repair.models import mended, parse, rules
from tests.support import assert_same, needs_new_releases, runner

DATA, INDICES = np.array([10, 20, 30], "float32"), np.array([[0], [-3], [2]])
UPDATES = np.array([2, 6, 4], "float32")


def scatter(attributes='<reduction = "add">', opset=18, op="ScatterND", element="float", index="int64"):
    shape = "E,1" if op == "ScatterND" else "E"
    signature = f"({element}[3] x, {index}[{shape}] i, {element}[E] u) => ({element}[3] y)"
    return parse(f"g {signature} {{ [write] y = {op} {attributes} (x, i, u) }}", opset)


def test_a_finding_names_the_node_and_the_reason():
    (finding,) = sf.lint(scatter())
    assert str(finding).startswith(
        "lost-updates: ScatterND node 'write' in the main graph: onnxruntime splits"
    )
    assert json.loads(json.dumps(finding.to_dict()))["mendable"] is True
    assert sf.lint(scatter(), target="native") == []


@pytest.mark.parametrize(
    ("options", "found", "expected"),
    [
        ({}, ["lost-updates"], [18, 20, 34]),
        ({"attributes": "", "opset": 11}, ["lost-updates"], [6, 20, 4]),
        ({"opset": 13}, ["unknown-reduction", "lost-updates"], [18, 20, 34]),
        ({"index": "int32"}, ["no-kernel", "lost-updates"], [18, 20, 34]),
        ({"op": "ScatterElements", "element": "float16"}, ["no-kernel"], [18, 20, 34]),
        ({"op": "Scatter", "attributes": "", "opset": 11}, ["removed-operator"], [6, 20, 4]),
        pytest.param(
            {"op": "ScatterElements", "attributes": '<reduction = "mean">', "opset": 29},
            ["no-kernel", "new-opset"],
            [6, 20, 17],
            marks=needs_new_releases,
        ),
    ],
)
def test_scatters_are_mended(options, found, expected):
    model = scatter(**options)
    assert rules(model) == found
    dtype = options.get("element", "float32")
    indices = (INDICES[:, 0] if "op" in options else INDICES).astype(options.get("index", "int64"))
    result = runner(mended(model))(DATA.astype(dtype), indices, UPDATES.astype(dtype))
    assert_same(result, np.array(expected, dtype))


@pytest.mark.parametrize("reduction", ["sum", "mean", "median"])
def test_an_unknown_reduction_is_not_guessed(reduction):
    model = scatter(f'<reduction = "{reduction}">')
    with pytest.warns(UserWarning, match=f"'write'.*no reduction '{reduction}'"):
        assert sf.rewrite(model) == model
    assert [finding.mendable for finding in sf.lint(model)] == [False]


@pytest.mark.parametrize(("indices", "found"), [("0,1,-1", []), ("0,1,-3", ["lost-updates"])])
def test_constant_indices(indices, found):
    model = parse(f"""g (float[3] x, float[3] u) => (float[3] y) <int64[3,1] i = {{{indices}}}> {{
        y = ScatterND <reduction = "add"> (x, i, u)
    }}""")
    assert rules(model) == found


def test_subgraphs_and_functions():
    model = parse("""g (float[3] x, int64[E,1] i, float[E] u, bool c) => (float[3] y) {
        y = If (c) <
            then_branch = a () => (float[3] p) { p = local.write <how = "add"> (x, i, u) },
            else_branch = b () => (float[3] q) {
                r = local.write <how = "max"> (u, i, x)
                [inner] q = ScatterND (x, i, r)
            }>
    }
    <domain: "local", opset_import: ["" : 18]>
    write <how> (x, i, u) => (y) { y = ScatterND <reduction: string = @how> (x, i, u) }""")
    places = {finding.where for finding in sf.lint(model)}
    assert places == {"function 'write'", "the else_branch of the If node that makes 'y' in the main graph"}
    before, after = runner(model), runner(mended(model))
    for condition in (True, False):
        assert_same(after(DATA, INDICES, UPDATES, condition), before(DATA, INDICES, UPDATES, condition))


def test_a_constant_of_the_wrong_type():
    text = "g ({0}[3] x) => ({0}[3] y) {{ c = Constant <value = float {{0.5}}> ()\n [scale] y = Mul(c, x) }}"
    model = parse(text.format("double"))
    assert [(finding.rule, finding.node) for finding in sf.lint(model)] == [("constant-type", "scale")]
    assert_same(runner(mended(model))(DATA.astype("float64")), [5.0, 10.0, 15.0])
    assert sf.lint(parse(text.format("float"))) == []
    model = parse(text.format("int64"))
    with pytest.warns(UserWarning, match="is float32 where int64 is needed"):
        assert sf.rewrite(model) == model


@pytest.mark.parametrize(("number", "mendable"), [(2, True), (0.1, False)])
def test_a_weight_is_cast_only_if_nothing_is_lost(number, mendable):
    model = parse(f"g (float16[2] x) => (float16[2] y) <float[2] w = {{1, {number}}}> {{ y = Add(x, w) }}")
    assert [(finding.rule, finding.mendable) for finding in sf.lint(model)] == [("constant-type", mendable)]


def test_what_can_be_mended_is_and_the_rest_is_told():
    model = scatter()
    model.graph.node.add(op_type="gone", domain="local", name="call", input=["y"], output=["z"])
    model.graph.output[0].name = "z"
    with pytest.warns(UserWarning, match="local::gone"):
        result = sf.rewrite(model)
    assert rules(model) == ["missing-function", "lost-updates"]
    assert rules(result) == ["missing-function"]


@pytest.mark.parametrize("kept", [0, 1])
def test_the_librarys_functions_are_put_back(kept):
    model = sf.to_model(sf.scatter_nd.function(reduction="add"), DATA, INDICES, UPDATES)
    function = sf.scatter_nd.function(reduction="add")
    del model.graph.node[:], model.functions[:], model.graph.value_info[:]
    inputs, outputs = ([value.name for value in values] for values in (model.graph.input, model.graph.output))
    model.graph.node.add(op_type=function.name, domain="scatterfuncs", input=inputs, output=outputs)
    model.functions.extend([function.to_function_proto()] * kept)
    assert set(rules(model)) == {"missing-function"}
    assert_same(runner(mended(model))(DATA, INDICES, UPDATES), np.array([18, 20, 34], "float32"))


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("target", ["onnxruntime", "native"])
def test_our_own_exports(target, inline):
    arrays = DATA.astype("float16"), INDICES, UPDATES.astype("float16")
    model = sf.to_model(sf.scatter_nd.function(reduction="add"), *arrays, target=target, inline=inline)
    assert sf.lint(model, target=target) == []
    assert sf.rewrite(model, target=target) == model
    if target == "native":
        assert set(rules(model)) == {"lost-updates"}
        assert_same(runner(mended(model))(*arrays), np.array([18, 20, 34], "float16"))


def test_the_other_operators_of_a_legacy_model():
    model = parse(
        """g (float[2,3] x, int64[2,1] i) => (float[1,1,2,6] y) <float[4] scales = {1, 1, 2, 2}> {
            shape = Shape(x)
            spread = Expand(i, shape)
            a = Scatter(x, spread, x)
            b = Clip <max = 4.0> (a)
            c = Pad <pads = [0, 1, 0, 0], value = 2.0> (b)
            d = Slice <starts = [0], ends = [3], axes = [1]> (c)
            e = Unsqueeze <axes = [0, 1]> (d)
            f = Softmax (e)
            h, positions = TopK <k = 1, axis = 2> (f)
            k = Dropout <ratio = 0.3> (h)
            y = Upsample (k, scales)
        }""",
        opset=9,
        ir_version=4,
    )
    arrays = np.arange(6, dtype="float32").reshape(2, 3), np.array([[1], [0]])
    raise_opset(raised := ir.from_proto(copy.deepcopy(model)))
    assert raised.opset_imports[""] == 13
    np.testing.assert_allclose(runner(ir.to_proto(raised))(*arrays), runner(model)(*arrays), rtol=1e-6)


def test_files_keep_their_weights_and_metadata(tmp_path):
    model = scatter()
    del model.graph.input[0]
    model.graph.initializer.append(onnx.numpy_helper.from_array(DATA, "x"))
    model.doc_string, model.producer_name, model.model_version = "About", "someone", 7
    model.graph.doc_string = "A graph"
    model.metadata_props.add(key="licence", value="MIT")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    result = sf.rewrite(tmp_path / "m.onnx")
    assert (result.doc_string, result.producer_name, result.model_version) == ("About", "someone", 7)
    assert (result.metadata_props, result.graph.doc_string) == (model.metadata_props, "A graph")
    (y,) = ReferenceEvaluator(result).run(None, {"i": INDICES, "u": UPDATES})
    assert_same(y, np.array([18, 20, 34], "float32"))


def test_the_output_of_the_float16_converter():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    half = convert_float_to_float16(scatter(), keep_io_types=True)  # whose nodes are out of order
    assert_same(runner(mended(half))(DATA, INDICES, UPDATES), np.array([18, 20, 34], "float32"))


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"model must be an onnx\.ModelProto or a path; got int"):
        sf.lint(3)
    with pytest.raises(ValueError, match="target must be one of"):
        sf.rewrite(scatter(), target="gpu")


def test_computed_indices_of_fixed_size():
    model = parse("""g (float[3] x, int64[3] i, float[3] u) => (float[3] y) <int64[1] axes = {1}> {
        column = Unsqueeze(i, axes)
        y = ScatterND <reduction = "add"> (x, column, u)
    }""")
    assert_same(runner(mended(model))(DATA, INDICES[:, 0], UPDATES), np.array([18, 20, 34], "float32"))
