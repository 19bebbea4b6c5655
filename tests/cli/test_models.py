"""The commands that read models."""

import contextlib
import io
import json
import re
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from scatterfuncs.cli import command
from tests.support import runner

WEIGHTS = np.arange(600.0)
READERS = [
    ["promote", "m.onnx", "out.onnx"],
    ["compare", "m.onnx", "m.onnx"],
    ["lint", "m.onnx"],
    ["rewrite", "m.onnx", "out.onnx"],
    ["retype", "m.onnx", "out.onnx", "--to", "float16"],
]


def write(path, body, opset=18, signature="(double[600] x) => (double[600] y)"):
    header = f'<ir_version: 8, opset_import: ["": {opset}], metadata_props: ["author": "me"]>'
    model = ir.from_onnx_text(
        f"{header} g {signature} <double[600] w> {{ {body} }}", initializers=[ir.tensor(WEIGHTS, name="w")]
    )
    ir.save(model, path, external_data=f"{path}.data")


BARE = "one = Constant<value_int = 1>() t = Add(x, one) y = Add(t, w)"


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("destination", [["new/out.onnx"], ["-o", "new/out.onnx"]])
def test_promote_keeps_external_data_and_metadata(run, destination):
    write("m.onnx", BARE)
    Path("new").mkdir()
    before = snapshot()
    assert "'one' is cast from int64 to float64" in run("promote", "m.onnx", *destination).stdout
    assert before.items() <= snapshot().items()
    assert onnx.load("new/out.onnx").metadata_props[0].value == "me"
    np.testing.assert_array_equal(runner("new/out.onnx")({"x": WEIGHTS}), [2 * WEIGHTS + 1])


def test_promote_and_fold_in_place(run):
    write("m.onnx", BARE)
    assert len(json.loads(run("promote", "m.onnx", "--in-place", "--json").stdout)["casts"]) == 1
    assert json.loads(run("promote", "m.onnx", "--in-place", "--fold", "--json").stdout)["folded"] == 1
    assert "CastLike" not in [node.op_type for node in onnx.load("m.onnx").graph.node]
    np.testing.assert_array_equal(runner("m.onnx")({"x": WEIGHTS}), [2 * WEIGHTS + 1])


def test_literal_whose_type_is_not_found_is_a_finding(run):
    write(
        "m.onnx",
        "one = Constant<value_int = 1>() t = other.Op(x, w) y = Add(t, one)",
        13,
        "(double x) => (y)",
    )
    assert "'one' stays int64" in run("promote", "m.onnx", "out.onnx", code=1).stdout


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ([], "either one output file or --in-place"),
        (["out.onnx", "--in-place"], "either one output file or --in-place"),
        (["./m.onnx"], "use --in-place"),
        (["link.onnx"], "use --in-place"),
        (["m.onnx.data"], "one of the input's files"),
        (["absent/out.onnx"], "there is no folder absent"),
    ],
)
def test_input_is_overwritten_only_when_asked(refused, destination, message):
    write("m.onnx", BARE)
    Path("link.onnx").symlink_to("m.onnx")
    before = snapshot()
    assert message in refused("promote", "m.onnx", *destination)
    assert snapshot() == before


@pytest.mark.parametrize("arguments", READERS, ids=lambda arguments: arguments[0])
def test_bad_files_get_one_line(run, refused, arguments):
    assert refused(*arguments) == "error: m.onnx: no such file"
    assert json.loads(run(*arguments, "--json", code=2).stdout) == {"error": "m.onnx: no such file"}
    write("m.onnx", BARE)
    Path("m.onnx.data").unlink()
    assert "'m.onnx.data' of tensor 'w' is missing" in refused(*arguments)
    whole = Path("m.onnx").read_bytes()
    for content, cause in ((b"", "empty"), (whole[:50], "truncated"), (b"<html>", "not an ONNX model")):
        Path("m.onnx").write_bytes(content)
        assert cause in refused(*arguments)
    assert not Path("out.onnx").exists()


def test_compare_exit_codes(run):
    write("a.onnx", "y = Add(x, w)")
    write("same.onnx", "n = Neg(w) y = Sub(x, n)")
    write("other.onnx", "y = Sub(x, w)")
    write("opaque.onnx", "y = other.Op(x, w)")
    write("opaque2.onnx", "y = other.Op(w, x)")
    assert run("compare", "a.onnx", "a.onnx").stdout.startswith("identical")
    run("compare", "a.onnx", "same.onnx")
    run("compare", "a.onnx", "same.onnx", "--require", "identical", code=1)
    assert run("compare", "opaque.onnx", "opaque2.onnx", code=2).stdout.startswith("unknown")
    result = run("compare", "a.onnx", "other.onnx", "--json", "--counterexample", "c.npz", code=1)
    assert json.loads(result.stdout)["verdict"] == "different"
    feeds = dict(np.load("c.npz"))
    assert not np.array_equal(runner("a.onnx")(feeds), runner("other.onnx")(feeds))
    run("compare", "a.onnx", "other.onnx", "--inputs", "c.npz", code=1)


def test_compare_takes_ranges_and_a_matching_and_writes_a_page(run, refused):
    write("a.onnx", "n = Neg(w) y = Abs(x)")
    write("b.onnx", "n = Neg(w) y = Identity(x)")
    write("renamed.onnx", "n = Neg(w) y = Abs(v)", signature="(double[600] v) => (double[600] y)")
    run("compare", "a.onnx", "b.onnx", "--range", "x=0,1e3", "--trials", "4")
    run("compare", "a.onnx", "b.onnx", "--range", "x=-2, 1", "--html", "page.html", code=1)
    assert ">different</h1>" in Path("page.html").read_text(encoding="utf-8")
    run("compare", "a.onnx", "renamed.onnx")
    run("compare", "a.onnx", "renamed.onnx", "--match", "name", code=1)
    assert "as in x=-1,1; got 'x=1'" in refused("compare", "a.onnx", "b.onnx", "--range", "x=1")
    for own in ("a.onnx", "b.onnx.data"):
        assert "choose another output" in refused("compare", "a.onnx", "b.onnx", "--html", own)


def test_names_cannot_drive_the_terminal(refused):
    assert refused("promote", "\x1b[2Jm.onnx", "out.onnx") == r"error: \x1b[2Jm.onnx: no such file"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_and_in_a_log(monkeypatch, is_terminal):
    written = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def flush(self):
            written.set()

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(command, "_PROGRESS_SECONDS", 0.001)
    with command.progress("Working"):
        written.wait(60)
    assert re.match(r"\rWorking \.\.\. " if is_terminal else r"Working \.\.\. \d+ s\n", sys.stderr.getvalue())


def test_output_that_is_a_link_leaves_the_linked_model_its_weights(run):
    write("latest.onnx", "y = Sub(x, w)")
    Path("latest.onnx").rename("v1.onnx")
    Path("latest.onnx").symlink_to("v1.onnx")
    write("new.onnx", "y = Add(x, w)")
    Path("new.onnx.data").write_bytes((3 * WEIGHTS).tobytes())
    run("rewrite", "new.onnx", "latest.onnx")
    np.testing.assert_array_equal(runner("v1.onnx")({"x": WEIGHTS}), [0 * WEIGHTS])
    np.testing.assert_array_equal(runner("latest.onnx")({"x": WEIGHTS}), [4 * WEIGHTS])


def test_in_place_follows_a_link(run):
    Path("v1").mkdir()
    with contextlib.chdir("v1"):
        write("m.onnx", BARE)
    Path("latest.onnx").symlink_to("v1/m.onnx")
    run("promote", "latest.onnx", "--in-place")
    assert Path("latest.onnx").is_symlink()
    np.testing.assert_array_equal(runner("v1/m.onnx")({"x": WEIGHTS}), [2 * WEIGHTS + 1])


@pytest.mark.parametrize("name", ["other.onnx.data", "weights.bin"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["rewrite", "m.onnx"],
        ["export", "scatter_nd", "--functions", "-o"],
        ["compare", "m.onnx", "m.onnx", "--counterexample"],
    ],
)
def test_no_command_writes_over_a_data_file(refused, arguments, name):
    write("m.onnx", BARE)
    ir.save(ir.load("m.onnx"), "other.onnx", external_data=name)
    before = snapshot()
    assert "is a model's data file" in refused(*arguments, name)
    assert snapshot() == before


def test_result_that_does_not_load_is_not_written(run):
    write("m.onnx", "y = Shrink(x, w)")
    before = snapshot()
    result = json.loads(run("rewrite", "m.onnx", "out.onnx", "--json", code=1).stdout)
    assert result["output"] is None
    assert "does not load in onnxruntime" in result["check"][1]
    assert snapshot() == before
    assert "wrote out.onnx" in run("rewrite", "m.onnx", "out.onnx", "--no-check", code=1).stdout


def test_custom_operators_are_no_reason_to_refuse(run):
    Path("m.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 18, "mine": 1]> g (float[2] x) => (float[2] y) { y = mine.Op(x) }'
    )
    assert (
        "like the input, the result does not load" in run("rewrite", "m.onnxtxt", "out.onnx", code=1).stdout
    )
    assert sorted(map(str, snapshot())) == ["m.onnxtxt", "out.onnx"]


def test_retype_in_place_writes_new_data_and_keeps_the_old(run):
    write("m.onnx", "third = Constant<value = double {0.3}>() t = Mul(x, third) y = Add(t, w)")
    Path("backup.onnx").write_bytes(Path("m.onnx").read_bytes())
    result = json.loads(
        run("retype", "m.onnx", "--in-place", "--to=float32", "--keep-io-types", "--json").stdout
    )
    assert [(loss["name"], loss["kind"]) for loss in result["losses"]] == [("third", "rounded")]
    assert Path("m.onnx.1.data").read_bytes() == WEIGHTS.astype(np.float32).tobytes()
    for name in ("m.onnx", "backup.onnx"):
        np.testing.assert_allclose(runner(name)({"x": WEIGHTS}), [1.3 * WEIGHTS], rtol=1e-6)


def test_retype_writes_nothing_broken(run):
    write("m.onnx", "y = Shrink(x, w)")
    assert "nothing was written" in run("retype", "m.onnx", "out.onnx", "--to=float16", code=1).stdout
    assert not Path("out.onnx").exists()
