"""`sf.implements` for each kind of callable, and the rule that our own stand-ins use public names alone."""

import ast
import copy
import math
import zlib
from pathlib import Path

import numpy as np
import pytest

import scatterfuncs as sf
from scatterfuncs.numpy import stand_ins
from tests.test_package import imports_of

X = np.array([1.0, 2.0])


@pytest.fixture(autouse=True)
def _forget_afterwards(monkeypatch):
    stand_ins.declared()
    kept = {key: (function, copy.copy(found)) for key, (function, found) in stand_ins._STAND_INS.items()}
    monkeypatch.setattr(stand_ins, "_STAND_INS", kept)


def helper(x):
    return x + 1


class Model:
    def __init__(self, scale=1):
        self.scale = scale

    def predict(self, x):
        return x * self.scale

    def __call__(self, x):
        return x

    @classmethod
    def default(cls, x):
        return x


def given(function):
    return sf.script()(function)(X).tolist()


@pytest.mark.parametrize(
    "function", [helper, zlib.crc32, math.gamma, np.i0, np.spacing, np.exp, np.sum, Model]
)
def test_functions_ufuncs_and_classes(function):
    sf.implements(function)(lambda x: x * 10)
    assert given(lambda x: function(x)) == [10, 20]


def test_a_ufunc_is_its_operator_too():
    @sf.implements(np.multiply)
    def multiply(a, b):
        return a * b + 1

    def function(x):
        y = x.copy()
        y *= 4
        return np.stack([np.multiply(x, 2), 3 * x, y])

    assert given(function) == [[3, 5], [4, 7], [5, 9]]


def test_methods():
    model = Model(3)
    sf.implements(Model.predict)(lambda self, x: x + self.scale)
    sf.implements(Model.__call__)(lambda self, x: x - self.scale)
    sf.implements(Model.default)(lambda cls, x: -x)
    results = given(
        lambda x: np.stack([model.predict(x), Model.predict(model, x), model(x), Model.default(x)])
    )
    assert results == [[4, 5], [4, 5], [-2, -1], [-1, -2]]


def test_methods_of_an_array():
    sf.implements(np.ndarray.byteswap)(lambda x: -x)
    sf.implements(np.ndarray.sum)(lambda x: x.sum() * 10)
    assert given(lambda x: x.byteswap() + x.sum()) == [29, 28]


def test_a_call_without_a_tensor_is_the_functions_own():
    sf.implements(helper)(lambda x: x * 10)
    assert given(lambda x: helper(x) + helper(1) + helper(np.ones(2))) == [14, 24]


def test_a_later_one_replaces_an_earlier_one_which_it_may_call():
    script = sf.script()(lambda x: helper(x))
    assert script(X).tolist() == [2, 3]
    sf.implements(helper)(lambda x: helper(x) * 10)
    assert script(X).tolist() == [20, 30]
    sf.implements(helper)(lambda x: -helper(x))
    assert script(X).tolist() == [-20, -30]


def test_a_users_replaces_ours():
    special = pytest.importorskip("scipy.special")
    stand_ins.declared()
    sf.implements(special.expit)(lambda x: special.expit(x * 0))
    assert given(lambda x: special.expit(x)) == [0.5, 0.5]


def test_a_refusal_shows_the_lines_that_add_the_function():
    lines = r"@sf.implements\(np.i0\)\n +def i0\(x, ...\):\n +return ..."
    with pytest.raises(
        sf.ScriptError,
        match=rf"test_implements.py:\d+: np.i0 is not supported.*\n.*\n +You can add it.*:\n +{lines}",
    ):
        given(lambda x: np.i0(x))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"function must be .*; got 'np.i0'"):
        sf.implements("np.i0")
    with pytest.raises(TypeError, match="must decorate a function; got 1"):
        sf.implements(np.i0)(1)


@pytest.mark.parametrize("name", ["opencv", "scipy"])
def test_ours_use_public_names_alone(name):
    path = Path(sf.__file__).parent / "libraries" / f"{name}.py"
    imported = list(imports_of(path))
    assert [each for each in imported if each.startswith("scatterfuncs.") or "._" in each] == []
    tree = ast.parse(path.read_text(encoding="utf-8"))
    used = [(ast.unparse(x.value), x.attr) for x in ast.walk(tree) if isinstance(x, ast.Attribute)]
    assert {attribute for owner, attribute in used if owner == "sf"} <= {*sf.__all__}
    modules = {"np", *(each.rpartition(".")[2] for each in imported)}
    assert [pair for pair in used if pair[0].partition(".")[0] in modules and pair[1].startswith("_")] == []
