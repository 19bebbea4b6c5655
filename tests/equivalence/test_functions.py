"""A Python function against its export: `compare`, and the check in `to_model`. A planted fault must be found."""

import time
import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from onnxscript import FLOAT, opset18 as op

import scatterfuncs as sf
from scatterfuncs.cli import main
from scatterfuncs.equivalence import export_check
from scatterfuncs.numpy.array import TABLE
from scatterfuncs.numpy.table import is_known
from tests.scripting.generated import needs_numpy_2

pytestmark = needs_numpy_2

X = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)


def squashed(x):
    inner = x * 2
    return np.tanh(inner)


def pipeline(x):
    y = x - x.mean(0)
    y[0] = 1
    y = squashed(y)
    z = y.sum(1)
    return z * 3, x


LINE = f"test_functions.py:{pipeline.__code__.co_firstlineno + 3}"


@pytest.fixture
def planted(monkeypatch):
    """An entry with a wrong graph. On known arrays it runs in NumPy, as every entry does."""
    right = TABLE[np.tanh]
    monkeypatch.setitem(TABLE, np.tanh, lambda x: right(x) if is_known(x) else TABLE[np.sin](x))


def test_a_right_export_agrees():
    model = sf.to_model(sf.script()(pipeline), FLOAT["N", 3])
    for report in (sf.compare(pipeline, model), sf.compare(model, pipeline, inputs=[X], backend="reference")):
        assert report.verdict == "agrees", report
    assert sf.compare(pipeline, sf.script()(pipeline), inputs=[X]).verdict == "agrees"


def test_compare_finds_the_variable_and_the_line(planted, monkeypatch):
    model = sf.to_model(sf.script()(pipeline), FLOAT["N", 3])
    monkeypatch.undo()
    report = sf.compare(pipeline, model)
    assert report.verdict == "different" and LINE in str(report) and LINE in report.to_html()
    assert (report.first_divergence.a.value, report.first_divergence.a.node) == ("y", LINE)
    assert report.first_divergence.b.op_type == "Sin"
    assert sf.compare(model, pipeline, inputs=report.counterexample).first_divergence.b.node == LINE


def test_an_export_from_examples_warns(planted, tmp_path):
    script, before = sf.script()(pipeline), X.copy()
    with pytest.warns(UserWarning, match=rf"y, at {LINE}, .* in NumPy and .* in the model") as caught:
        sf.to_model(script, X)
    assert caught[0].filename == __file__ and np.array_equal(X, before)
    with pytest.warns(UserWarning, match="differs from the function"):
        sf.save(sf.script()(lambda x: script(x)), tmp_path / "model.onnx", X)
    with warnings.catch_warnings(action="error"):
        sf.to_model(script, X, check=False)
        sf.to_model(script, FLOAT[6, 3])


def test_inputs_on_which_numpy_raises_are_skipped_and_counted():
    def picky(x):
        assert not np.isnan(x).any()
        return x[2] * 2

    report = sf.compare(picky, sf.to_model(sf.script()(lambda x: x[2] * 2), FLOAT["N"]))
    assert report.verdict == "agrees" and report.tried.failed > 0
    assert f"on {report.tried.failed} sets" in report.notes[-1]


def open_results(x):
    spare = np.empty_like(x)
    spare[0] = np.tanh(x[0])
    return spare, np.argsort(x.round()), np.argpartition(x, 20)


def test_what_numpy_leaves_open_is_no_difference(request):
    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    assert sf.compare(open_results, sf.to_model(sf.script()(open_results), x), inputs=[x]).verdict == "agrees"
    request.getfixturevalue("planted")
    with pytest.warns(UserWarning, match="differs from the function"):
        sf.to_model(sf.script()(open_results), x)


def test_the_check_gives_up_in_silence(monkeypatch, planted):
    monkeypatch.setattr(export_check, "SECONDS", 0.3)

    def endless(x):
        while x.sum() < 1e9:
            x = np.tanh(x)
        return x

    def slow(x):
        time.sleep(0.4)
        return np.tanh(x)

    with warnings.catch_warnings(action="error"):
        for function in (endless, slow, lambda x: op.Relu(np.tanh(x)), lambda x: np.tanh(x)[x.argmax() + 50]):
            assert sf.to_model(sf.script()(function), X).graph.output


def test_two_functions_are_refused():
    with pytest.raises(TypeError, match="got two Python functions"):
        sf.compare(pipeline, squashed)


def test_the_command_line_takes_a_plain_function(tmp_path):
    (tmp_path / "code.py").write_text("def double(x):\n    y = x * 2\n    return y + 1\n")
    sf.save(sf.script()(lambda x: x * 2 + 2), tmp_path / "model.onnx", FLOAT[3])
    result = CliRunner().invoke(
        main, ["compare", f"{tmp_path / 'code.py'}:double", str(tmp_path / "model.onnx")]
    )
    assert result.exit_code == 1 and "code.py:3" in result.stdout
