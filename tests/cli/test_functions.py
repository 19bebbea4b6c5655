"""`list`, `show` and `export`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import scatterfuncs as sf
from scatterfuncs.cli import main
from scatterfuncs.cli.command import target_option
from scatterfuncs.lowering.targets import TARGETS
from scatterfuncs.opsets.convert import NEWEST_OPSET
from tests.support import needs_new_releases, runner

TYPES = ["-i", "float64[N]", "-i", "INT64['E', 1]", "-i", "double[?]"]
FEEDS = {"data": np.ones(3), "indices": np.array([[0], [0]]), "updates": np.array([1.0, 2.0])}
SCRIPT = """\ufeffimport scatterfuncs as sf
from onnxscript import DOUBLE, INT64
from sibling_of_the_script import SCALE

print("loading")

@sf.script()
def forward(data: DOUBLE["N"], indices: INT64["E", 1], updates: DOUBLE["E"]) -> DOUBLE["N"]:
    return sf.scatter_nd(data, indices, updates, reduction="add") * SCALE

if __name__ == "__main__":
    raise SystemExit("not as a program")
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "my models").mkdir()
    (tmp_path / "my models/sibling_of_the_script.py").write_text("SCALE = 0.1")
    (tmp_path / "my models/onnx.py").write_text(SCRIPT, encoding="utf-8", newline="\r\n")
    return "my models/onnx.py"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "scatterfuncs", "export", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--opset" in result.stdout
    assert "click" in imported
    assert not imported & {"numpy", "onnx", "onnx_ir", "onnxruntime", "onnxscript"}


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_json(run, command):
    assert "--json" in run(command, "--help").stdout


def test_choice_of_targets_is_the_librarys():
    (option,) = target_option(lambda: None).__click_params__
    assert tuple(option.type.choices) == tuple(TARGETS)


def test_list_has_every_variant_with_its_options(run):
    entries = {entry["name"]: entry for entry in json.loads(run("list", "--json").stdout)["variants"]}
    assert set(entries) == {name for name in sf.__all__ if isinstance(getattr(sf, name), sf.Variant)}
    assert entries["scatter_nd"]["tensors"] == ["data", "indices", "updates"]
    assert {"name": "reduction", "required": False, "default": "none"} in entries["scatter_nd"]["options"]
    assert "tensor_scatter(past, update, write_indices=None, *, axis=-2, mode='linear')" in run("list").stdout


def test_show_prints_the_function_for_the_options(run):
    shown = json.loads(
        run("show", "scatter_elements", "-O", "axis=-1", "-O", "reduction=sum", "--json").stdout
    )
    function = sf.scatter_elements.function(axis=-1, reduction="add")
    assert onnx.parser.parse_function(shown["onnx"]).name == function.name
    assert 'reduction: string = "add"' in run("show", "scatter_nd(reduction='add')", "--all").stdout
    assert (
        "reduction:"
        not in json.loads(
            run("show", "scatter_nd(reduction=add)", "--all", "--target", "portable", "--json").stdout
        )["onnx"]
    )


def test_option_may_be_a_record(run):
    function = sf.xla_scatter.function(dims=sf.ScatterDims((1,), (0,), (0,), 1))
    assert function.name in run("show", "xla_scatter", "-O", "dims=ScatterDims([1], (0,), (0,), 1)").stdout
    assert function.name in run("show", "xla_scatter(dims=sf.ScatterDims([1], [0], [0], 1))").stdout


def test_none_is_any_size_and_not_a_name(run):
    run("export", "zeros_like", "-i", "float32[None,None]", "-o", "m.onnx")
    assert "None" not in [d.dim_param for d in onnx.load("m.onnx").graph.input[0].type.tensor_type.shape.dim]


def test_arguments_that_cannot_be_parsed_still_give_json(run):
    result = run("export", "zeros_like", "-o", "m.onnx", "--opset", "new", "--json", code=2)
    assert "'--opset': 'new' is not a valid integer" in json.loads(result.stdout)["error"]
    assert run("export", code=2).stdout == ""


def test_show_says_which_options_it_needs(run):
    assert "add -O value=..." in run("show", "full_like").stdout
    assert "-inf" in run("show", "full_like", "-O", "value=-inf", "--all").stdout


@pytest.mark.parametrize("name", ["add.onnx", pytest.param("add.onnxtxt", marks=needs_new_releases)])
def test_export_a_variant(run, name):
    run("export", "scatter_nd", "-O", "reduction=add", *TYPES, "--opset", 13, "--inline", "-o", name)
    model = onnx.load(name) if name == "add.onnx" else onnx.parser.parse_model(Path(name).read_text())
    assert (model.opset_import[0].version, len(model.functions)) == (13, 0)
    np.testing.assert_array_equal(runner(model)(FEEDS), [[4, 1, 1]])


def test_export_a_users_script(run, script):
    result = run("export", f"{script}:forward", "-o", "m.onnx", "--json")
    assert json.loads(result.stdout)["output"] == "m.onnx"
    np.testing.assert_array_equal(runner("m.onnx")(FEEDS), [np.array([4, 1, 1]) * 0.1])


def test_the_extension_of_a_script_may_be_in_capitals(run, script):
    path = Path(script).rename("my models/MODEL.PY")
    run("export", f"{path}:forward", "-o", "m.onnx")


@pytest.mark.parametrize("target", TARGETS)
def test_file_of_functions_serves_another_model(run, script, target):
    names = ["scatter_nd(reduction=mul)", "tensor_scatter", f"{script}:forward"]
    run("export", "--functions", *names, "--opset", 21, "--target", target, "-o", "library.onnx")
    onnx.checker.check_model("library.onnx", full_check=True)
    library = ir.load("library.onnx")
    assert {"tensor_scatter", "forward"} <= {function.name for function in library.functions.values()}
    model = ir.from_onnx_text(
        f"""<ir_version: 10, opset_import: ["": 21, "scatterfuncs": 1]>
        g (double[3] data, int64[2, 1] indices, double[2] updates) => (double[3] y) {{
            y = scatterfuncs.{sf.scatter_nd.function(reduction="mul").name}(data, indices, updates) }}"""
    )
    model.functions.update(library.functions)
    np.testing.assert_array_equal(runner(ir.to_proto(model))(FEEDS), [[2, 1, 1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scater_nd"], "did you mean scatter_nd?"),
        (["scatter_nd"], "type of each of data, indices, updates with --input"),
        (["scatter_nd", "-i", "float32[3]"], "got 1"),
        (["zeros_like", "-i", "float33[3]"], "as in float32[N,64]; got 'float33[3]'"),
        (["zeros_like", "-i", "float32[-1]"], "as in float32[N,64]"),
        (["zeros_like", "-i", "float32", "--opset", "12"], f"from 13 to {NEWEST_OPSET}; got 12"),
        (["scatter_nd", "-O", "reduction=median"], "reduction must be one of"),
        (["scatter_nd", "-O", "add"], "NAME=VALUE, as in reduction=add; got 'add'"),
        (["scatter_nd", "-O", "reduction=print(1)"], "NAME=VALUE"),
        (["scatter_nd", "-O", "reduction=-add"], "got the value '-add'"),
        (["scatter_nd", "-O", "axis=1"], "the options are reduction"),
        (["scatter_nd", "tensor_scatter"], "got 2 without --functions"),
        (["absent.py:f"], "absent.py: no such file"),
        (["broken.py"], "FILE.py:FUNCTION"),
        (["broken.py:f"], "broken.py:2: SystemExit: 3"),
        (["my models/onnx.py:backward"], "(forward); got 'backward'"),
    ],
)
def test_export_refuses(run, script, arguments, message):
    Path("broken.py").write_text("import sys\nsys.exit(3)\n")
    assert message in run("export", *arguments, "-o", "m.onnx", code=2).stderr.splitlines()[-1]
    assert not Path("m.onnx").exists()


def test_export_does_not_overwrite_the_script(refused, script):
    assert "one of the input's files" in refused("export", f"{script}:forward", "-o", script)
