"""`lint` and `rewrite`."""

import dataclasses
import importlib
import json
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.support import needs_new_releases, runner

QUICK = ["--trials", 6, "--size", "N=3", "--size", "E=4"]


def write(reduction, dtype="float"):
    Path("m.onnxtxt").write_text(
        f"""<ir_version: 8, opset_import: ["": 18], metadata_props: ["author": "me"]>
        g ({dtype}[N, 2] x, int64[E, 1] i, {dtype}[E, 2] u) => ({dtype}[N, 2] y) {{
            [mine] y = ScatterND<reduction = "{reduction}">(x, i, u) }}"""
    )


def test_lint_rewrite_lint(run):
    write("add")
    (finding,) = json.loads(run("lint", "m.onnxtxt", "--json", code=1).stdout)["findings"]
    assert (finding["rule"], finding["node"]) == ("lost-updates", "mine")
    run("lint", "m.onnxtxt", "--target", "native")
    result = json.loads(run("rewrite", "m.onnxtxt", "out.onnx", "--json", *QUICK).stdout)
    assert (result["mended"], result["comparison"]["verdict"]) == ([finding], "agrees")
    assert "0 findings" in run("lint", "out.onnx").stdout
    assert onnx.load("out.onnx").metadata_props[0].value == "me"
    feeds = {"x": np.ones((2, 2), np.float32), "i": np.array([[1], [1]]), "u": np.ones((2, 2), np.float32)}
    np.testing.assert_array_equal(runner("out.onnx")(feeds), [[[1, 1], [3, 3]]])


def test_ignore_assume_unique_and_inline(run, refused):
    write("add")
    run("lint", "m.onnxtxt", "--ignore", "lost-updates")
    run("lint", "m.onnxtxt", "--ignore", "no-kernel", "--ignore", "mine")
    assert "0 mended, 0 left" in run("rewrite", "m.onnxtxt", "out.onnx", "--assume-unique", "mine").stdout
    assert "assume_unique must name nodes" in refused("lint", "m.onnxtxt", "--assume-unique", "yours")
    run("rewrite", "m.onnxtxt", "out.onnx", "--no-inline", "--no-compare")
    assert onnx.load("out.onnx").functions


@needs_new_releases
@pytest.mark.parametrize("inline", ["--inline", "--no-inline"])
def test_a_rewrite_saved_as_text_is_clean(run, inline):
    write("none")
    run("rewrite", "m.onnxtxt", "out.onnxtxt", inline, "--no-compare")
    run("lint", "out.onnxtxt")


def test_a_scatter_under_three_constant_ifs_loads(run):
    body = 'y0 = ScatterND<reduction = "add">(x, i, u)'
    for n in range(3):
        body = f"""y{n + 1} = If(c) <then_branch = t{n} () => (float[N, 64] y{n}) {{ {body} }},
            else_branch = e{n} () => (float[N, 64] z{n}) {{ z{n} = Identity(x) }}>"""
    Path("m.onnxtxt").write_text(
        f"""<ir_version: 8, opset_import: ["": 18]>
        g (float[N, 64] x, int64[E, 1] i, float[E, 64] u) => (float[N, 64] y3) {{
            c = Constant<value = bool {{1}}>() {body} }}"""
    )
    for inline in ("--inline", "--no-inline"):
        run("rewrite", "m.onnxtxt", "out.onnx", inline, "--no-compare")  # which loads it in a child process
        feeds = {"x": np.ones((1, 64), "f"), "i": np.zeros((2, 1), np.int64), "u": np.ones((2, 64), "f")}
        np.testing.assert_array_equal(runner("out.onnx")(feeds)[0], np.full((1, 64), 3))


def test_nan_that_the_original_loses_is_no_difference(run):
    write("max")
    updates = np.float32([[np.nan, 5], [2, np.nan]])
    np.savez("in.npz", x=np.ones((2, 2), np.float32), i=np.array([[1], [1]]), u=updates)
    assert "agrees" in run("rewrite", "m.onnxtxt", "out.onnx", "--inputs", "in.npz").stdout
    run("compare", "m.onnxtxt", "out.onnx", "--inputs", "in.npz", code=1)


def test_original_that_cannot_run_is_mended(run):
    write("add", "float16")
    assert "not compared: a fails where b runs" in run("rewrite", "m.onnxtxt", "out.onnx", *QUICK).stdout
    run("lint", "out.onnx")


def test_what_cannot_be_mended_is_a_finding(run):
    write("sum")
    before = Path("m.onnxtxt").read_bytes()
    assert "left unknown-reduction" in run("rewrite", "m.onnxtxt", "--in-place", code=1).stdout
    assert Path("m.onnxtxt").read_bytes() == before


def test_result_with_other_values_is_not_written(run, monkeypatch):
    package = importlib.import_module("scatterfuncs.repair")
    repair = package.repair

    def faulty(model, **options):
        wrong = model.clone()
        wrong.graph[0].attributes["reduction"] = ir.AttrString("reduction", "mul")
        return dataclasses.replace(repair(model, **options), model=wrong)

    monkeypatch.setattr(package, "repair", faulty)
    write("add")
    assert "nothing was written" in run("rewrite", "m.onnxtxt", "out.onnx", code=1).stdout
    assert not Path("out.onnx").exists()
    result = json.loads(run("rewrite", "m.onnxtxt", "out.onnx", "--no-compare", "--json").stdout)
    assert result["comparison"] is None
    assert Path("out.onnx").exists()


@pytest.mark.parametrize(("option", "message"), [("--size=3", "as in N=100"), ("--inputs=no.npz", "no.npz")])
def test_bad_comparison_option(refused, option, message):
    write("add")
    assert message in refused("rewrite", "m.onnxtxt", "out.onnx", option)
    assert not Path("out.onnx").exists()
