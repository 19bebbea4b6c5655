"""Every node, and every failure, leads back to a line of the user's."""

import importlib
import json
import re

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnxscript import FLOAT, INT64
from onnxscript.onnx_opset import opset_ai_onnx_ml3 as ml

import scatterfuncs as sf
from scatterfuncs.cli import main
from scatterfuncs.numpy.array import TABLE
from tests.scripting.generated import define, needs_numpy_2
from tests.support import TARGETS, runner

X, INDEX = np.ones((4, 3), np.float32), np.int64([0, 1, 1, 3])
TYPES = FLOAT["N", 3], INT64["N"]


def scattering(x, i):
    y = np.tanh(x // 2)
    np.add.at(y, i, x)
    for k in range(len(i)):
        y[k] = np.sort(y[k]) * 0.5
    assert y.sum() < 1000, "the total is too large"
    return sf.segment_reduce(y, i, 4, reduction="mean")


FIRST = scattering.__code__.co_firstlineno


def nodes_of(model):
    nodes = [node for scope in (model.graph, *model.functions) for node in scope.node]
    for node in nodes:
        nodes += (inner for attribute in node.attribute for inner in attribute.g.node)
    return nodes


@pytest.mark.parametrize(
    "options", [*({"target": target} for target in (*TARGETS, "kernels")), {"inline": True, "opset": 13}]
)
def test_every_node_has_its_line(options):
    model = sf.to_model(sf.script()(scattering), *TYPES, **options)
    for each in (model, sf.prepare(model, target="portable", inline=True)):
        lines = [re.match(r"test_lines\.py:(\d+)[/:,]", node.name) for node in nodes_of(each)]
        assert all(lines), [node.name for node in nodes_of(each) if "test_lines" not in node.name]
        assert {int(line[1]) - FIRST for line in lines} == {1, 2, 3, 4, 5, 6}
        assert [node.name.partition("/")[0] for node in nodes_of(each) if node.op_type == "Tanh"] == [
            f"test_lines.py:{FIRST + 1}"
        ]
    stored = model.SerializeToString()
    assert b"tests/" not in stored and b"np.tanh" not in stored


def test_a_planted_node_has_the_line_that_called_the_library(monkeypatch):
    extmath = pytest.importorskip("sklearn.utils.extmath")
    monkeypatch.setitem(TABLE, np.exp, TABLE[np.sin])
    model = sf.to_model(
        sf.script()(define("x", ["x = x + 1", "return softmax(x)"], softmax=extmath.softmax)), TYPES[0]
    )
    assert [node.name.partition(">")[2][:3] for node in model.graph.node if node.op_type == "Sin"] == [":3/"]


def test_lines_do_not_count_as_a_difference():
    a, b = (sf.to_model(sf.script()(define("x", [*gap, "return x * 2"])), FLOAT[2]) for gap in ([], ["pass"]))
    assert a.graph.node[0].name != b.graph.node[0].name and sf.compare(a, b).verdict == "identical"


def test_a_plain_session_gives_the_line_and_the_message():
    run = runner(sf.to_model(sf.script()(scattering), *TYPES))
    with pytest.raises(Exception, match=rf"test_lines\.py:{FIRST + 5}: assert .*the total is too large"):
        run(X * 1000, INDEX)
    with pytest.raises(Exception, match=rf"test_lines\.py:{FIRST + 2}/"):
        run(X, INDEX + 9)


@needs_numpy_2
def test_a_failed_call_speaks_in_numpys_terms():
    script = sf.script()(scattering)
    with pytest.raises(
        IndexError, match=rf"lines\.py:{FIRST + 2}: index 9 is out of bounds.*\n +np\.add\.at\(y, i, x\)$"
    ):
        script(X, INDEX + 9)
    with pytest.raises(
        ValueError, match=rf"lines\.py:{FIRST + 5}: assert .*: the total is too large\n +assert y"
    ):
        script(X * 1000, INDEX)
    with pytest.raises(
        ValueError, match=r">:2: operands could not be broadcast together with shapes \(4,\) \(3,\)"
    ):
        sf.script()(define("xy", ["return x + y"]))(X[:, 0], X[0])


@pytest.mark.parametrize(
    ("module", "call", "message"),
    [
        (
            "scipy.special",
            "m.j0(x)",
            r"scipy\.special\.j0 is not supported.*\n +return m\.j0\(x\)\n.*\n +@sf\.implements\(scipy\.special\.j0\)",
        ),
        (
            "scipy.stats",
            "m.gamma.cdf(x, 2)",
            r"in scipy\.stats\.gamma\.cdf: (?s:.*)which calls .*_distn_infrastructure",
        ),
        ("cv2", "m.Canny(x, 1, 2)", r"cv2\.Canny is not supported"),
        ("numpy", "m.linalg.eigvals(x)", r"np\.linalg\.eigvals is not supported"),
    ],
)
def test_a_refusal_names_the_function_as_it_is_imported(module, call, message):
    pytest.importorskip(module)
    with pytest.raises(sf.ScriptError, match=f">:2: {message}"):
        sf.to_model(sf.script()(define("x", [f"return {call}"], m=importlib.import_module(module))), TYPES[0])


def test_an_operator_of_unknown_type_is_blamed_at_its_line():
    with pytest.raises(sf.ScriptError, match=">:2: the element type of what Normalizer gives is not known"):
        sf.to_model(sf.script()(define("x", ["return ml.Normalizer(x, norm='L1') + 1"], ml=ml)), TYPES[0])


def test_profile_goes_by_line_or_by_node(tmp_path):
    np.savez(tmp_path / "sample.npz", x=X, i=INDEX)

    def places(model):
        onnx.save(model, tmp_path / "model.onnx")
        arguments = ["profile", str(tmp_path / "model.onnx"), "--inputs", str(tmp_path / "sample.npz")]
        assert "in all" in CliRunner().invoke(main, arguments).stdout
        rows = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["rows"]
        assert rows == sorted(rows, key=lambda row: -row["milliseconds"]) and rows[-1]["milliseconds"] >= 0
        return {row["place"]: row["operators"] for row in rows}

    found = places(sf.to_model(sf.script()(scattering), *TYPES))
    assert {f"test_lines.py:{FIRST + line}" for line in range(1, 7)} <= found.keys()
    assert "Tanh" in found[f"test_lines.py:{FIRST + 1}"]
    text = """<ir_version: 8, opset_import: ["": 18]>
        g (float[N, 3] x, int64[N] i) => (float[N, 3] y) { [pick] y = Gather(x, i) }"""
    assert places(onnx.parser.parse_model(text)) == {"pick": ["Gather"]}
