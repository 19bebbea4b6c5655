"""No argument is ignored: each entry against the signature of NumPy's own function."""

import dis
import inspect

import numpy as np
import onnx_ir as ir
import pytest

import scatterfuncs as sf
from scatterfuncs.analysis.facts import Fact
from scatterfuncs.numpy.array import TABLE, Array
from scatterfuncs.numpy.table import NAMES, find, numpy_parameters, positional
from scatterfuncs.scripting.failures import Call
from scatterfuncs.scripting.source import source_of
from scatterfuncs.scripting.tracing import Tracer, current
from tests.scripting.generated import define, exported, needs_numpy_2

pytestmark = needs_numpy_2

UNREAD = {
    *[(name, "assume_unique") for name in ("isin", "in1d", "intersect1d", "setxor1d")],
    ("histogram_bin_edges", "weights"),
    ("real_if_close", "tol"),
}
"""The parameters that cannot change a result."""


def entries():
    """Each name with NumPy's parameters and the entry. Elementwise ufuncs share one front, and are tested below."""
    assert sf.script  # which fills the table
    for name in NAMES:
        theirs = numpy_parameters(function := find(name)) if find(name) else None
        if theirs and inspect.isfunction(TABLE[function]):
            yield name, theirs, TABLE[function].__wrapped__


def test_positions_and_defaults_are_numpys():
    wrong = []
    for name, theirs, entry in entries():
        ours = inspect.signature(entry).parameters
        # A name that NumPy takes only by position, or that goes to its **kwargs, need not be the same.
        for own, their in zip(positional(ours), positional(theirs), strict=False):
            if (
                own != their
                and theirs[their].kind is not inspect.Parameter.POSITIONAL_ONLY
                and their != "self"
            ):
                wrong.append((name, own, their))
        for option in ours.keys() & theirs.keys():
            default = theirs[option].default
            is_open = default is inspect.Parameter.empty or repr(default) == "<no value>"
            if (
                not is_open
                and ours[option].default != default
                and (default or ours[option].default not in (None, False, "C"))
            ):
                wrong.append((name, option, default))
    assert wrong == []


def test_each_parameter_of_an_entry_is_read():
    unread = set()
    for name, _, entry in entries():
        code = inspect.unwrap(getattr(entry, "func", entry)).__code__
        read = {*code.co_cellvars}
        for step in dis.get_instructions(code):
            if "LOAD_FAST" in step.opname:
                read |= {*step.argval} if isinstance(step.argval, tuple) else {step.argval}
        unread |= {(name, option) for option in inspect.signature(entry).parameters.keys() - read}
    assert unread <= UNREAD


def test_each_keyword_that_an_entry_lacks_is_refused():
    def function(x):
        for name, theirs, entry in entries():
            ours = inspect.signature(entry).parameters
            if any(each.kind is each.VAR_KEYWORD for each in ours.values()):
                continue
            for option in {*theirs, "unheard_of"} - {*ours, "out", "optimize"}:
                with pytest.raises(TypeError, match=f"`{option}`|'{option}'"):
                    TABLE[find(name)](x, **{option: "odd"})

    source = source_of(function)
    with Tracer("walk", 18, Array, analyse=True).active((Call(source, is_users=True), source.definition)):
        function(Array(current().input("x", Fact(ir.DataType.FLOAT, (2, 3)))))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("np.exp(x, signature='f->f')", "got signature"),
        ("np.exp(x, casting='no')", "got 'no'"),
        ("np.quantile(x, 0.5, weights=x)", "`weights`"),
        ("np.fill_diagonal(x, 0, True)", "`wrap`"),
        ("np.divmod(x, 2, out=(x, x))", "out must be one array"),
        ("x.sort(order='name')", "`order`"),
        ("x.copy('Z')", "order must be one of"),
        ("x.astype(int, 'K', 'safe')", "by the rule 'safe'"),
        ("x.sum(0, None, None, True, keepdims=True)", "`keepdims` once"),
        ("np.add.outer(x, x, axes=0)", "got axes"),
    ],
)
def test_options_that_are_not_modelled_are_named(case, message):
    with pytest.raises(sf.ScriptError, match=message):
        exported(define("x", [f"return {case}"]), np.ones((2, 3), np.float32))
