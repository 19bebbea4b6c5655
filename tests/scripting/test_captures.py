"""What a script captures is read when it is exported or called, and state between calls is refused."""

import importlib
import sys
import types

import numpy as np
import pytest
from onnxscript import FLOAT

import scatterfuncs as sf
from scatterfuncs.numpy import script as script_module
from tests.scripting.generated import define
from tests.support import assert_same, runner

X = np.ones(2, np.float32)


def both(script):
    """The result of a call, which the export must give too."""
    result = script(X)
    assert_same(runner(sf.to_model(script, FLOAT[2]))(X), result)
    return result


class Layer:
    gain = 1

    def __init__(self):
        self.weights = {"w": np.eye(2, dtype=np.float32)}

    def __call__(self, x):
        return x @ self.weights["w"] * self.gain


def test_each_kind_of_capture_is_read_again(monkeypatch):
    layer, offset, settings = Layer(), 0, types.ModuleType("settings")
    settings.scale = 1
    function = define("x", ["return helper(x @ W + W.sum()) * K"], W=np.eye(2, dtype="f"), K=1, helper=abs)
    names, inner = function.__globals__, sf.script()(function)

    def whole(x):
        return layer(inner(x)) * settings.scale + offset

    script = sf.script()(whole)
    for change in (
        lambda: None,
        lambda: names["W"].__imul__(2),
        lambda: names.update(W=np.ones((2, 2), "f")),
        lambda: names.update(K=3),
        lambda: names.update(helper=lambda v: -v),
        lambda: layer.weights["w"].fill(3),
        lambda: layer.weights.update(w=np.eye(2, dtype="f") * 5),
        lambda: monkeypatch.setattr(Layer, "gain", 7),
        lambda: setattr(settings, "scale", 2),
    ):
        change()
        assert_same(both(script), layer(function(X)) * settings.scale)
    offset = 1
    assert_same(both(script), layer(function(X)) * 2 + 1)


def test_a_repeated_call_translates_nothing(monkeypatch):
    script = sf.script()(Layer())
    script(X)
    monkeypatch.setattr(script_module, "translate", None)
    assert_same(script(X * 2), X * 2)


def test_a_helpers_write_is_seen_from_then_on():
    table = np.ones(2, np.float32)

    def bump():
        table[:] = 5

    @sf.script()
    def script(x):
        y = x * table
        bump()
        return y + table

    assert_same(both(script), X * 6)
    assert_same(table, X)


class Stateful:
    def __init__(self):
        self.m, self.steps, self.first, self.table = np.zeros(2, np.float32), 0, True, None
        self.items, self.rng, self.counts = [], np.random.default_rng(0), iter(range(9))

    def rebinds(self, x):
        self.m = self.m + x
        return self.m

    def writes(self, x):
        self.m += x
        return x * self.m

    def counts_calls(self, x):
        self.bump()
        return x * (self.steps // 10)

    def bump(self):
        self.steps += 1

    def is_different_at_first(self, x):
        y, self.first = x if self.first else x * 2, False
        return y

    def remembers(self, x):
        self.items.append(x)
        return x * min(len(self.items), 5)

    def draws(self, x):
        return x + self.rng.random()

    def advances(self, x):
        return x + next(self.counts)

    def caches(self, x):
        if self.table is None:
            self.table = np.arange(2, dtype=np.float32)
        self.last, self.m[:] = x, x
        return self.last + self.table + self.m


@pytest.mark.parametrize(
    "name", ["rebinds", "writes", "counts_calls", "is_different_at_first", "remembers", "draws", "advances"]
)
def test_state_for_the_next_call_is_refused(name):
    owner = Stateful()
    with pytest.raises(sf.ScriptError, match="take the state as an argument"):
        sf.script()(getattr(owner, name))(X)
    assert (owner.m.any(), owner.steps, owner.first, owner.items, next(owner.counts)) == (
        False,
        0,
        True,
        [],
        0,
    )


def test_a_global_counter_is_refused():
    function = define(
        "x", ["def bump():", "    global K", "    K += 1", "y = x * K", "bump()", "return y + K"], K=1
    )
    with pytest.raises(sf.ScriptError, match="leaves state for its next call"):
        sf.to_model(sf.script()(function), X)
    assert function.__globals__["K"] == 1


def test_a_cache_and_a_scratch_buffer_are_no_state():
    assert_same(both(sf.script()(Stateful().caches)), Stateful().caches(X))


@pytest.mark.parametrize(
    "edited", ["def negate(x):\n    return -x\n{}", "def double(x):\n    return 2 + x\n"]
)
def test_a_file_that_changed_since_its_import_is_not_believed(tmp_path, monkeypatch, edited):
    path, text = tmp_path / "edited_helpers.py", "def double(x):\n    return 2 * x\n"
    path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    double = importlib.import_module("edited_helpers").double
    del sys.modules["edited_helpers"]
    path.write_text(edited.format(text) + "\n")
    assert_same(both(sf.script()(lambda x: double(x * 3))), X * 6)
    with pytest.raises(sf.ScriptError, match="has changed since it was imported"):
        sf.script()(double)
