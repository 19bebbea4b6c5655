"""The examples check their own results against NumPy and torch."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def no_arguments(monkeypatch):
    monkeypatch.setattr("sys.argv", ["example.py"])


def test_graph_attention(capsys):
    runpy.run_path(str(EXAMPLES / "graph_attention.py"), run_name="__main__")
    assert capsys.readouterr().out.count("matches NumPy") == 2


@pytest.mark.filterwarnings("ignore")
def test_torch_voxels(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "torch_voxels.py"), run_name="__main__")
    assert capsys.readouterr().out.count("matches torch") == 2
