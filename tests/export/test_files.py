import os
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import scatterfuncs as sf
from scatterfuncs.graph import files
from scatterfuncs.graph.files import ModelFileError, load_model, save_model
from scatterfuncs.runtime import validation, worker
from scatterfuncs.runtime.process import stop_workers
from tests.support import OLD_RELEASES, needs_new_releases

WEIGHTS = np.linspace(0, 1, 600)
TEXT = """<ir_version: 8, opset_import: ["": 18], doc_string: "two
lines", metadata_props: ["author": "Zoë"]>
g (double[600] x) => (double[600] y) { y = Add(x, w) }
"""


def sample(weights=WEIGHTS):
    return ir.from_onnx_text(TEXT, initializers=[ir.tensor(weights, name="w")])


def weights_in(path):
    return onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0])


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def external(tmp_path):
    (tmp_path / "in").mkdir()
    ir.save(sample(), tmp_path / "in/m.onnx", external_data="m.onnx.data")
    return tmp_path / "in/m.onnx"


@pytest.mark.parametrize("name", ["m.onnx", "m", "m.onnxtxt", "m.textproto", "m.json", "M.ONNXTXT"])
def test_round_trip_keeps_values_and_metadata(tmp_path, name):
    if OLD_RELEASES and name.lower().endswith(".onnxtxt"):
        with pytest.raises(ValueError, match="rounds floats to six digits"):
            save_model(sample(), tmp_path / name)
        return
    save_model(sample(), tmp_path / name)
    assert ir.to_proto(load_model(tmp_path / name)).metadata_props == ir.to_proto(sample()).metadata_props
    np.testing.assert_array_equal(load_model(tmp_path / name).graph.initializers["w"].const_value, WEIGHTS)
    assert list(listing(tmp_path)) == [name]


@pytest.mark.parametrize(
    "name", [pytest.param("m.onnxtxt", marks=needs_new_releases), "m.textproto", "m.json"]
)
def test_text_as_windows_saves_it(tmp_path, name):
    path = tmp_path / name
    save_model(sample(), path)
    clean = ir.to_proto(load_model(path))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert ir.to_proto(load_model(path)) == clean


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", None, "no such file"),
        ("m.onnx", b"", "the file is empty"),
        ("m.onnx", b"PK\x03\x04 an archive", "not an ONNX model"),
        ("m.onnx", TEXT.encode(), "a text model must end in .onnxtxt"),
        ("m.onnxtxt", TEXT.encode()[:-10], "truncated one: .*line: 3"),
        ("m.onnxtxt", TEXT.encode("utf-16"), "not UTF-8"),
        ("m.json", b'{"name": "something else"}', "not an ONNX text model"),
        ("m.json", b"{}", "no graph"),
        ("m.textproto", b"graph {", "truncated"),
    ],
)
def test_bad_file_gets_one_line(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelFileError, match=f"{name}: .*{cause}") as caught:
        load_model(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_every_cut_before_the_opsets_is_called_truncated(tmp_path):
    proto = ir.to_proto(sample(WEIGHTS[:2]))
    del proto.metadata_props[:]
    content = proto.SerializeToString()
    for length in range(1, len(content)):
        (tmp_path / "m.onnx").write_bytes(content[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            load_model(tmp_path / "m.onnx")


def test_external_data_is_lazy_and_survives_a_change_of_folder(external, monkeypatch):
    monkeypatch.chdir(external.parent)
    tensor = load_model("m.onnx").graph.initializers["w"].const_value
    assert isinstance(tensor, ir.ExternalTensor)
    assert tensor.raw is None
    monkeypatch.chdir("..")
    np.testing.assert_array_equal(tensor, WEIGHTS)


def relocate(path, location):
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())


@pytest.mark.parametrize("fault", ["missing", "truncated", "outside", "absolute", "link"])
def test_bad_external_data(external, fault, monkeypatch):
    data, elsewhere = external.with_name("m.onnx.data"), external.parent.with_name("elsewhere")
    data.rename(elsewhere)
    if fault == "truncated":
        data.write_bytes(elsewhere.read_bytes()[:-1])
    elif fault == "link":
        data.symlink_to(elsewhere)
    elif fault != "missing":
        relocate(external, "../elsewhere" if fault == "outside" else str(elsewhere))
    monkeypatch.chdir(external.parent)
    cause = fault if fault in ("missing", "truncated") else "outside the model's folder"
    with pytest.raises(ModelFileError, match=f"of tensor 'w' .*{cause}"):
        load_model("m.onnx")


def test_output_gets_its_own_data_under_the_same_name_each_time(external, tmp_path):
    for _ in range(2):
        save_model(load_model(external), external.with_name("out.onnx"))
    assert sorted(listing(external.parent)) == ["m.onnx", "m.onnx.data", "out.onnx", "out.onnx.data"]
    external.with_name("m.onnx.data").unlink()
    np.testing.assert_array_equal(weights_in(external.with_name("out.onnx")), WEIGHTS)


def test_replacing_the_input_keeps_its_data_and_permissions(external):
    external.chmod(0o640)
    model = load_model(external)
    model.doc_string = "edited"
    save_model(model, external)
    assert (onnx.load(external).doc_string, external.stat().st_mode & 0o777) == ("edited", 0o640)
    np.testing.assert_array_equal(weights_in(external), WEIGHTS)
    assert sorted(listing(external.parent)) == ["m.onnx", "m.onnx.data"]


def test_another_models_data_is_not_overwritten(external):
    renamed = external.rename(external.with_name("original.onnx"))
    before = listing(external.parent)
    save_model(load_model(renamed), external)
    assert before.items() <= listing(external.parent).items()
    np.testing.assert_array_equal(weights_in(external), WEIGHTS)


def test_large_model_gets_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_EMBEDDED_BYTES", 1000)
    save_model(sample(), tmp_path / "m.onnx")
    assert listing(tmp_path)["m.onnx.data"] == WEIGHTS.tobytes()
    np.testing.assert_array_equal(weights_in(tmp_path / "m.onnx"), WEIGHTS)


@pytest.mark.parametrize("name", ["m.onnx", "new.onnx"])
@pytest.mark.parametrize("failing", ["", ".data"])
def test_failed_write_leaves_the_folder_as_it_was(external, monkeypatch, name, failing):
    before, replace = listing(external.parent), Path.replace

    def full_disk(source, target):
        if Path(target).name.startswith(name) and Path(target).suffix == (failing or ".onnx"):
            raise OSError(28, os.strerror(28))
        return replace(source, target)

    monkeypatch.setattr(files, "_EMBEDDED_BYTES", 1000)
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(ModelFileError, match="cannot be written: No space"):
        save_model(sample(-WEIGHTS), external.with_name(name))
    assert listing(external.parent) == before


@pytest.mark.parametrize(("name", "cause"), [("", "not a regular file"), ("absent/m.onnx", "No such file")])
def test_unwritable_destination(tmp_path, name, cause):
    with pytest.raises(ModelFileError, match=cause):
        save_model(sample(), tmp_path / name)


def test_a_value_that_nothing_defines_is_named(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 18]> g (float[2] x) => (float[2] out) { oops = Identity(x) }'
    (path := tmp_path / "model.onnxtxt").write_text(text)
    with pytest.raises(ModelFileError, match="nothing defines the value 'out'"):
        load_model(path)
    with pytest.raises(ValueError, match="model must define every value that it uses; got none for 'out'"):
        sf.lint(onnx.parser.parse_model(text))


def test_data_of_a_replaced_model_stays_for_its_copies(external):
    backup = external.with_name("backup.onnx")
    backup.write_bytes(external.read_bytes())
    ir.save(sample(-WEIGHTS), external.with_name("new.onnx"), external_data="new.onnx.data")
    save_model(load_model(external.with_name("new.onnx")), external)
    np.testing.assert_array_equal([weights_in(backup), weights_in(external)], [WEIGHTS, -WEIGHTS])


def test_nodes_out_of_order_and_the_long_name_of_the_domain(tmp_path):
    text = """<ir_version: 8, opset_import: ["ai.onnx": 18]>
    g (float[2] x, int64[2, 1] i, float[2] u) => (float[2] y) {
        y = ScatterND<reduction = "add">(t, i, u) t = Neg(x) }"""
    (path := tmp_path / "m.onnxtxt").write_text(text)
    for given in (path, onnx.parser.parse_model(text)):
        model = files.read_model(given)
        assert ([node.op_type for node in model.graph], model.opset_imports) == (
            ["Neg", "ScatterND"],
            {"": 18},
        )
        onnx.checker.check_model(sf.rewrite(given), full_check=True)
    path.write_text(text.replace("Neg(x)", "Neg(y)"))
    with pytest.raises(ModelFileError, match="cycle"):
        load_model(path)


def test_a_crash_at_load_is_a_fault(external, monkeypatch, tmp_path, request):
    assert validation.validate(external).faults() == []
    source = Path(worker.__file__).read_text()
    crashing = source.replace(
        "self._runtime.InferenceSession(path, providers=[_CPU])", "os.kill(os.getpid(), 9)"
    )
    (tmp_path / "crashing.py").write_text(crashing)
    monkeypatch.setattr(worker, "__file__", str(tmp_path / "crashing.py"))
    stop_workers()
    request.addfinalizer(stop_workers)
    assert validation.validate(external).faults() == [
        "does not load in onnxruntime: the process crashed (signal 9)"
    ]


@pytest.mark.parametrize("name", ["e.onnx.data", "weights.bin"])
def test_no_entry_point_writes_over_a_models_weights(tmp_path, name):
    ir.save(sample(), tmp_path / "e.onnx", external_data=name)
    before = listing(tmp_path)
    with pytest.raises(ValueError, match="is a model's data file"):
        sf.save(sf.argsort.function(), tmp_path / name, WEIGHTS)
    with pytest.raises(ValueError, match="is a model's data file"):
        sf.Counterexample(x=WEIGHTS).save(tmp_path / name)
    assert listing(tmp_path) == before
