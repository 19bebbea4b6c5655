"""The docstrings of the public names, and the page that is made from them."""

import dataclasses
import doctest
import inspect
import re

import numpy as np
import onnx
import pytest
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from docs import make_api
from docs.make_api import DOCUMENTED


def members(cls):
    """The public attributes that this library gives a class. Only onnx-ir and the translator use the two hooks."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("scatterfuncs")]
    return {name for base in ours for name in vars(base) if not name.startswith("_")} - {
        "call",
        "resolve_call",
    }


def test_the_page_is_current():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.page(), "run python docs/make_api.py"


def test_the_page_has_every_public_name():
    public = [
        getattr(module, name) for module in (sf, sf.kernels, sf.passes, sf.torch) for name in module.__all__
    ]
    public += [
        getattr(cls, name)
        for cls in filter(inspect.isclass, public)
        for name in members(cls)
        if inspect.isroutine(getattr(cls, name))
    ]
    assert [item for item in public if not inspect.ismodule(item) and item not in DOCUMENTED.values()] == []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_argument_is_described(name):
    item = DOCUMENTED[name]
    if dataclasses.is_dataclass(item):
        expected = {field.name for field in dataclasses.fields(item)}
        expected |= {member for member in members(item) if isinstance(getattr(item, member), property)}
    else:
        expected = set() if inspect.isclass(item) else {each.name for each in make_api.parameters(item)}
    section = "".join(re.findall(r"^(?:Args|Attributes):\n((?: .*\n)+)", inspect.getdoc(item), re.M))
    described = re.findall(r"\w+", " ".join(re.findall(r"^    (\S.*?): ", section, re.M)))
    assert set(described) == expected


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_example_runs(name, tmp_path, monkeypatch):
    text = inspect.getdoc(DOCUMENTED[name])
    for optional in re.findall(r">>> (?:import|from) (torch|jax)\b", text):
        pytest.importorskip(optional)
    monkeypatch.chdir(tmp_path)
    given = {
        "__name__": "example",
        "np": np,
        "onnx": onnx,
        "op": op,
        "sf": sf,
        "FLOAT": FLOAT,
        "INT64": INT64,
    }
    result = doctest.DocTestRunner(verbose=False).run(
        doctest.DocTestParser().get_doctest(text, given, name, None, 0)
    )
    assert result.attempted and not result.failed
