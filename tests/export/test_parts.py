"""Every part of a model comes through every transform once and unchanged, or is refused by name."""

import copy
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import scatterfuncs as sf
from scatterfuncs.graph.files import load_model, save_model
from tests.support import runner

F = TensorProto.FLOAT


def through_a_file(model, folder, **options):
    onnx.save(model, folder / "in.onnx")
    save_model(load_model(folder / "in.onnx"), folder / "out.onnx", **options)
    return onnx.load(folder / "out.onnx")


TRANSFORMS = {
    "insert_cast_like": lambda model, _: sf.insert_cast_like(model),
    "fold_cast_like": lambda model, _: sf.fold_cast_like(model),
    "prepare": lambda model, _: sf.prepare(model),
    "rewrite": lambda model, _: sf.rewrite(model),
    "retype": lambda model, _: sf.retype(model, "float16", keep_io_types=True),
    "file": through_a_file,
    "data file": lambda model, folder: through_a_file(model, folder, external_data=True),
}
transforms = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


def sparse(name, dtype=np.float32):
    values = numpy_helper.from_array(np.array([5, 7], dtype), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([0, 2]), "at"), [3])


def noted(part, label):
    part.doc_string = f"doc of {label}"
    part.metadata_props.add(key=f"key of {label}", value=label)
    return part


def full_model():
    """Something in every field, a scatter that `rewrite` replaces, and a node that no transform knows."""
    model = onnx.parser.parse_model("""
        <ir_version: 11, opset_import: ["": 18, "local": 1, "custom": 1], producer_name: "producer",
         producer_version: "7", domain: "org.example", model_version: 3>
        whole (float[N, 512] x, int64[E, 1] i, float[E, 512] u) => (float[N, 512] y) {
            [scatter] s = ScatterND<reduction = "add">(x, i, u)
            [add] t = Add(s, w)
            [call] y = local.f<given = 2>(t)
        }
        <domain: "local", opset_import: ["": 18, "custom": 1]>
        f <given, optional: int = 5> (a) => (b) { b = Neg(a) c = custom.Use<one: int = @given>(a) }""")
    graph, function = model.graph, model.functions[0]
    function.overload = graph.node[2].overload = "overload"
    function.value_info.append(helper.make_tensor_value_info("c", TensorProto.INT32, ["in function"]))
    graph.initializer.append(noted(numpy_helper.from_array(np.ones(512, np.float32), "w"), "weight"))
    graph.sparse_initializer.append(sparse("thin", np.int32))
    graph.value_info.append(noted(helper.make_tensor_value_info("s", F, ["N", 512]), "value"))
    graph.input[0].type.denotation, graph.input[0].type.tensor_type.shape.dim[0].denotation = (
        "TENSOR",
        "DATA_BATCH",
    )
    for name in ("s", "y"):
        graph.quantization_annotation.add(tensor_name=name).quant_parameter_tensor_names.add(
            key=name, value="w"
        )
    inner = onnx.parser.parse_graph("inner () => (int64 k) { k = Constant<value_int = 41>() }")
    tensor = helper.make_tensor_type_proto(TensorProto.INT16, [11])
    types = [
        helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.STRING, tensor)),
        helper.make_optional_type_proto(tensor),
        helper.make_sparse_tensor_type_proto(TensorProto.INT16, [12]),
        onnx.TypeProto(opaque_type={"domain": "opaque domain", "name": "opaque name"}),
    ]
    kinds = (F, TensorProto.INT32, TensorProto.INT64, TensorProto.DOUBLE, TensorProto.UINT64)
    tensors = [helper.make_tensor(f"kind {kind}", kind, [1], [kind]) for kind in kinds]
    tensors.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"word"]))
    tensors[0].segment.begin, tensors[0].segment.end = 0, 1
    attributes = {
        "f": 1.5,
        "i": 9,
        "s": "text",
        "t": noted(numpy_helper.from_array(np.int8([3]), "t"), "tensor"),
    }
    attributes |= {"g": inner, "sparse": sparse("a", np.int32), "tp": types[0], "floats": [2.5], "ints": [8]}
    attributes |= {"strings": ["texts"], "tensors": tensors, "graphs": [inner], "types": types}
    node = helper.make_node("Any", ["thin"], ["z"], "custom", domain="custom", **attributes)
    node.attribute.append(helper.make_attribute("sparses", [sparse("b", np.int32)], "doc of attribute"))
    graph.node.append(node)
    graph.output.append(helper.make_tensor_value_info("z", TensorProto.INT32, [1]))
    model.configuration.add(name="devices", num_devices=2, device=["first", "second"])
    spec = graph.node[3].device_configurations.add(configuration_id="devices", pipeline_stage=4)
    spec = spec.sharding_spec.add(tensor_name="z", device=[0, 1])
    spec.index_to_device_group_map.add(key=6, value=[1])
    shardings = spec.sharded_dim.add(axis=1).simple_sharding
    shardings.add(dim_value=14, num_shards=2)
    shardings.add(dim_param="shards", num_shards=3)
    for part, label in ((model, "model"), (graph, "graph"), (graph.node[1], "node"), (function, "function")):
        noted(part, label)
    return model


def fields(message, path=()):
    """The path of fields to each value in `message`, with that value."""
    for field, content in message.ListFields():
        is_list = not isinstance(content, str | bytes) and hasattr(content, "__len__")
        for item in content if is_list else [content]:
            if field.message_type:
                yield from fields(item, (*path, field.full_name))
            else:
                yield (*path, field.full_name), item


def declared(descriptor, seen):
    for field in descriptor.fields:
        if field.full_name not in seen:
            seen.add(field.full_name)
            if field.message_type:
                declared(field.message_type, seen)
    return seen


def test_the_model_has_something_in_every_field():
    used = {name for path, _ in fields(full_model()) for name in path}
    refused = {
        "onnx.ModelProto.training_info",
        *(f.full_name for f in onnx.TrainingInfoProto.DESCRIPTOR.fields),
    }
    written = {"onnx.TensorProto.external_data", "onnx.TensorProto.data_location"}  # by "data file"
    assert declared(onnx.ModelProto.DESCRIPTOR, set()) - used == refused | written


@pytest.mark.parametrize("name", TRANSFORMS)
def test_every_field_comes_through(name, tmp_path):
    model = full_model()
    before = copy.deepcopy(model)
    with warnings.catch_warnings(action="ignore"):
        result = TRANSFORMS[name](model, tmp_path)
    assert model == before
    old, new = list(fields(model)), list(fields(result))
    expected = {entry for entry in old if entry[1] != ""}
    if name in ("rewrite", "retype"):  # the scatter is replaced, and the weight is converted
        changed = ("ScatterND", "reduction", b"add", np.ones(512, np.float32).tobytes(), "scatter", F)
        expected = {entry for entry in expected if entry[1] not in changed}
    if name in ("prepare", "rewrite"):  # an attribute's default moves to the calls
        expected = {entry for entry in expected if "onnx.FunctionProto.attribute_proto" not in entry[0]}
    assert expected - set(new) == set()
    once = [entry for entry in old if str(entry[1]).startswith(("doc of", "key of"))]
    once += (entry for entry in old if "onnx.TensorAnnotation.tensor_name" in entry[0])
    assert [entry for entry in once if new.count(entry) != 1] == []


@transforms
def test_training_information_is_refused_by_name(transform, tmp_path):
    model = full_model()
    model.training_info.add().algorithm.name = "step"
    with pytest.raises(ValueError, match="training_info"):
        transform(model, tmp_path)
    assert "lost-updates" in [finding.rule for finding in sf.lint(model)]


def classifier():
    """Two sparse weights, a scatter and a ZipMap."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (float[2, 3] x, int64[E, 1] i, float[E, 3] u) => (float y) {
            s = ScatterND<reduction = "add">(x, i, u)
            t = Add(s, w)
            p = Add(t, c)
            y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(p) }""")
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse("c")))
    model.graph.sparse_initializer.append(sparse("w"))
    scores = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(F, None))
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    return model


FEEDS = {"x": np.zeros((2, 3), np.float32), "i": np.array([[1], [1]]), "u": np.ones((2, 3), np.float32)}
SCORES = [[{4: 10, 5: 0, 6: 14}, {4: 12, 5: 2, 6: 16}]]


@transforms
def test_a_classifier_with_sparse_weights(transform, tmp_path):
    result = transform(classifier(), tmp_path)
    assert runner(result)(FEEDS) == SCORES
    assert result.graph.output[0].type == classifier().graph.output[0].type
    assert len(result.graph.sparse_initializer) == 1
    assert [a.name for node in result.graph.node for a in node.attribute].count("sparse_value") == 1


def test_it_is_linted_and_compared(tmp_path):
    assert [finding.rule for finding in sf.lint(classifier())] == ["lost-updates"]
    onnx.save(classifier(), tmp_path / "m.onnx")
    assert sf.compare(tmp_path / "m.onnx", classifier()).verdict == "identical"


def test_the_text_syntax_refuses_what_it_would_lose(tmp_path):
    onnx.save(classifier(), tmp_path / "m.onnx")
    with pytest.raises(ValueError, match=r"no sparse tensors|rounds floats"):
        save_model(load_model(tmp_path / "m.onnx"), tmp_path / "m.onnxtxt")
