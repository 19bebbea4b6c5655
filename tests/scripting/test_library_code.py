"""The Python that other people's code is written in, against the undecorated function."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import operator
import typing
import warnings

import numpy as np
import pytest
from onnxscript import FLOAT

import scatterfuncs as sf
from tests.scripting.generated import check, define, exported, needs_numpy_2, operators
from tests.support import assert_same, runner

if typing.TYPE_CHECKING:
    from numpy.typing import NDArray

pytestmark = needs_numpy_2

X = np.float32([[1, -2, 3], [4, 5, -6], [-7, 8, 9], [1, 1, 1]])
CALLS = [(X, np.int64(0)), (X, np.int64(1)), (X[:3], np.int64(3))]
k = 100


@dataclasses.dataclass
class Bumped:
    values: object
    by: dataclasses.InitVar[int] = 1
    notes: list = dataclasses.field(default_factory=list)

    def __post_init__(self, by):
        self.values += by if type(self.values) is np.ndarray else 100


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    total: object
    count: object = 0


class Box:
    def __init__(self, v):
        self.v, self.__w = v, 3

    def __mul__(self, other):
        return self.v * other * (2 if isinstance(other, np.ndarray) else 7)

    def __add__(self, other):
        return Box(self.v - other)

    def __iadd__(self, other):
        self.v = self.v + other * self.__w
        return self

    def __getitem__(self, i):
        return self.v if i > 0 else -self.v

    def __enter__(self):
        return self.v * 2

    def __exit__(self, kind, error, trace):
        self.v = self.v + 1
        return kind is KeyError

    @property
    def half(self):
        return self.v / 2

    @half.setter
    def half(self, value):
        self.v = value * 2

    @functools.cached_property
    def double(self):
        return self.v * 2


def bumping(x, count=3):
    for _ in range(count):
        x += 1 if type(x) is np.ndarray else 100
        yield x


def positive_rows(x):
    for row in x:
        if row[0] > 0:
            yield row


def chained(x):
    try:
        yield from bumping(x, 2)
        yield x * 5
    finally:
        x *= 2


@contextlib.contextmanager
def doubled(x):
    x *= 2
    yield x + 1
    x -= 1


@functools.singledispatch
def kind(x):
    return 1


kind.register(np.ndarray, lambda x: x * 2)
kind.register(int, lambda x: x + 3)


def annotated(x: "NDArray") -> "NDArray":
    return x + 1


@np.errstate(divide="ignore")
def inverse(x):
    return 1 / x


def validated(x):
    message = f"expected positive values, got {x.min()} in {x.shape}"
    if x.min() < -50:
        raise ValueError(message + " and %d rows" % len(x))  # noqa: UP031
    return x


def program(body):
    modules = {module.__name__: module for module in (collections, itertools, operator, warnings)}
    names = {**globals(), **modules, "P": {"b1": 100}, "logger": logging.getLogger("quiet")}
    return define("xn", body.split("\n"), **names)


@pytest.mark.parametrize(
    "body",
    [
        # Text.
        *(
            f"for t in range(2): x = x + P.get({key}, 0)\nreturn x"
            for key in ("f'b{t}'", "'b' + str(t)", "'b{}'.format(t)", "'b%d' % t", "'b%r' % (t,)")
        ),
        "if n: logger.debug('%s', x); logging.debug(f'{x.shape}'); warnings.warn(f'{n}')\nreturn validated(x)",
        "s = [x, x * 2]\nprint(s.pop())\nreturn s",
        # Generators and iterators.
        "g = (x * k for k in (1, 10))\nreturn next(g) + next(g), next(g, 5)",
        "g = (x * k for k in (1, 10))\nreturn sum(g), sum(g)",
        "g = (x * k for k in (1, 10))\nx += 1\nreturn list(g)",
        "z, t = zip(x, x), 0\nfor _ in range(2):\n    for a, b in z: t += a[0] * b[1]\nreturn t",
        "e, t = enumerate(x), 0\nfor i, r in e: t += i\nfor i, r in e: t += 100\nreturn t",
        "e = enumerate([x, x + 1])\nreturn next(e), list(e), len(list(e))",
        "t = x * 0\n[t := t + x * k for k in (1, 2)]\nreturn t",
        "return sum(bumping(x)), x",
        "for y in bumping(x):\n    y *= 2\n    break\nreturn x",
        "t = 0\nfor row in positive_rows(x):\n    t = t + row\n    if row[0] > n: break\nreturn t",
        "return np.stack(list(positive_rows(x))), max(r[1] for r in positive_rows(x))",
        "g = chained(x)\nreturn [y + 0 for y in g], x, next(g, 0)",
        "g = (v for v in (0, 1, 2))\nreturn x * all(v is not None and v.ndim == 2 for v in (x, None, 1)), "
        "any(iter(g))",
        "return [a + b for a, b in itertools.islice(zip(bumping(x), itertools.count(5)), 2)]",
        "it = iter([1, 2, 3])\nfor v in it: break\nreturn x * next(it)",
        # Writes.
        "return Bumped(x, 2).values, x",
        "operator.iadd(x, 1)\nreturn x",
        "b = c = Box(x)\nb += x\nreturn c.v, b * x, (b + x).v, b[n]",
        "o = [Box(x), Box(x * 2)]\nlast = o[1]\no.pop().v += 1\nreturn len(o), last.v",
        "b = Box(x)\nb.half += 1\nif n: b.half = x\nreturn b.v, b.double, b.double",
        # A tensor as an array.
        "return x * (type(x) is np.ndarray), x.__class__ is np.ndarray, x.dtype is np.dtype('f4'), "
        "isinstance(x.dtype, np.dtype), type(x.sum()) is np.float32, isinstance(len(x), int)",
        "for t in range(n): x = x + (type(t) is int)\nreturn x",
        "return hasattr(x.sum(), '__len__'), getattr(x, 'nbytes', 0), hasattr(x, 'toarray'), "
        "getattr(len(x), 'shape', 3), hasattr(x, '__array__'), x.strides",
        "xp = x.__array_namespace__()\nreturn xp.sum(x), x.flags.c_contiguous, x.flags['WRITEABLE'], "
        "np.iscomplexobj(x), np.isrealobj(x), np.issubdtype(x.dtype, np.floating), np.may_share_memory(x, x + 1)",
        "return kind(x), kind(len(x)), kind(x.sum()), annotated(x), inverse(x)",
        "flag = len(x) > 3\nreturn x * (flag is True)",
        "return round(float(x[0, 0]) * 0.15, 1), round(float(n) + 0.25, 1), round(float(n) + 2.675, 2)",
        # Exceptions, contexts and patterns.
        "try: y = P['missing']\nexcept (TypeError, KeyError) as e: y = x * len(e.args)\nelse: y = 0\n"
        "finally: x = x + 1\nreturn x, y",
        "try:\n    x += 1\n    int('a')\n    x += 10\nexcept ValueError: x *= 2\nreturn x",
        "try:\n    try: raise KeyError(1)\n    except KeyError: raise\n    finally: x += 1\n"
        "except Exception: return x",
        "y = x * 2\ntry:\n    if n: return x\n    y = y + 1\nfinally: x += y\nreturn y",
        "for i in range(3):\n    try: x = x * [2, 3][i]\n    except IndexError: break\nreturn x",
        "try: len(x.sum())\nexcept TypeError: x = -x\ntry: x.toarray()\nexcept AttributeError: x = x * 2\nreturn x",
        "try: import no_such_module\nexcept ImportError: x = -x\nit = iter([])\n"
        "try: next(it)\nexcept StopIteration: x = x * 3\nreturn x",
        "with contextlib.suppress(KeyError), doubled(x) as y:\n    z = y * 2\nreturn x, z",
        "b = Box(x)\nwith b as y:\n    P['missing']\nreturn y, b.v",
        "match {'mode': (x, 2)}:\n    case {'mode': (np.ndarray() as y, 1)}: return y\n"
        "    case {'mode': (y, int(by))} if n > 1: return y * by\n    case _: return -x",
        "for i in range(3):\n    match i:\n        case 0 | 2: x = x * 2\n        case _: x = x + 1\nreturn x",
        # What both arms of a branch do.
        "y, d = 1, {}\nif n: y = d['a'] = 2\nelse: y = d['a'] = 2\nreturn x * y * d['a']",
        "for _ in range(2):\n    if n: return x\n    else: return -x\nreturn x * 2",
        # Scopes.
        "k = 1\ndef inner():\n    global k\n    return k\nreturn x * inner()",
        "def twice(f):\n    @functools.wraps(f)\n    def wrapper(v): return f(f(v))\n    return wrapper\n"
        "@twice\n@twice\ndef f(v): return v * 2\nreturn f(x), len(f.__name__)",
        # Dataclasses.
        "s = State(x[0] * 0)\nfor row in x: s = dataclasses.replace(s, total=s.total + row, count=s.count + 1)\n"
        "if n: s = State(-s.total, 5)\nreturn s.total, s.count",
        # Empty lists and open ranks.
        "return np.array([v for v in x[:, 0] if v > 3 + n], np.float32)",
        "keep = []\nfor i in range(len(x)):\n    if x[i, 0] > 3 * n: keep.append(i)\nreturn x[keep]",
        "y = x.ravel()\nif n: y = y.reshape(-1, 3).sum(1)\nreturn y",
    ],
)
def test_as_in_python(body):
    check(program(body), *CALLS)


@pytest.mark.parametrize(
    "body",
    [
        "try: y = x.reshape(5, 5)\nexcept ValueError: y = x\nreturn y",
        "try: y = x + x.T\nexcept ValueError: y = x\nreturn y",
        "try: y = np.sum(x, axis=2)\nexcept np.exceptions.AxisError: y = x\nreturn y",
        "return x + P.get(f'b{len(x) - 3}', 0)",
    ],
)
def test_as_in_python_at_fixed_sizes(body):
    check(program(body), CALLS[0], fixed=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x + P.get(f'b{len(x)}', 0)", "string must be known at export"),
        ("y = x if n else x + 1\nreturn x * (y is x)", "one object"),
        ("d = collections.deque([1])\nif n: d[0] = 7\nreturn x * d[0]", "deque must not change"),
        ("s = {1, 2}\nif n: s.difference_update([1])\nreturn x * len(s)", "set must not change"),
        ("d = collections.defaultdict(int)\nif n: d[1]\nreturn x * len(d)", "same keys"),
        ("it = iter([1, 2])\nif n: next(it)\nreturn x * next(it)", "cannot follow"),
        ("with contextlib.suppress(Exception): x = np.linalg.eigvals(x)\nreturn x", "not supported"),
        ("try: x = x.sum(n)\nexcept BaseException: pass\nreturn x", "must be known at export"),
        ("try: x = x * float(len(x.tobytes()))\nexcept: pass\nreturn x", "no `tobytes`"),
        ("y = x * k\nk = 2\nreturn y", "k is read before it is assigned"),
        ("return x * np.ones((1, 3)).view(np.matrix)", "np.matrix"),
        ("return x + np.random.default_rng().random()", "random numbers"),
        ("return x + np.random.RandomState().random()", "random numbers"),
    ],
)
def test_what_cannot_be_modelled_is_refused(body, message):
    with pytest.raises(sf.ScriptError, match=message):
        exported(program(body), *CALLS[0])


def test_a_counter_changes_only_where_its_branch_is_taken():
    check(program("c = collections.Counter(a=3)\nif n: c.subtract({'a': 1})\nreturn x * c['a']"), *CALLS)


def test_a_failure_in_the_run_is_never_caught():
    body = "try:\n    if n > 2: raise KeyError('far')\nexcept KeyError: x = -x\nreturn x"
    script = sf.script()(program(body))
    assert_same(script(*CALLS[0]), X)
    with pytest.raises(ValueError, match="far"):
        script(*CALLS[2])


def test_a_dataclass_goes_in_and_out():
    @sf.script()
    def step(state, x):
        return State(state.total + x, state.count + 1)

    result = step(State(X, np.int64(2)), X)
    assert isinstance(result, State) and result.count == 3
    assert_same(result.total, X * 2)
    model = sf.to_model(step, State(FLOAT["N"], 0), FLOAT["N"])
    assert [value.name for value in model.graph.input] == ["state_total", "state_count", "x"]
    assert [value.name for value in model.graph.output] == ["total", "count"]


@pytest.mark.parametrize(
    "callee",
    [Box(2).__mul__, functools.partial(np.multiply, 3), functools.partial(inverse), np.tanh, np.cumsum, kind],
)
def test_any_callable_is_a_script(callee):
    np.testing.assert_allclose(runner(sf.to_model(sf.script()(callee), FLOAT["N", 3]))(X), callee(X), 1e-6)


def test_a_numba_function_is_translated_from_its_source():
    numba = pytest.importorskip("numba")

    @numba.njit(parallel=True)
    def total(x):
        t = np.float32(0)
        for i in numba.prange(len(x)):
            t += x[i, 0]
        return t

    model = exported(lambda x: total(x), X)
    assert "Loop" in operators(model)
    assert_same(runner(model)(X), total.py_func(X))


def test_nested_loops_are_not_read_exponentially_often():
    reads = []
    lines = [" " * depth + f"for i{depth} in range(n):" for depth in range(12)]
    model = exported(
        define("xn", [*lines, " " * 12 + "x = x + note()", "return x"], note=counter(reads)), *CALLS[1]
    )
    assert_same(runner(model)(*CALLS[1]), X + 1)
    assert len(reads) <= 2 * 12


def counter(reads):
    class Note:
        """Counts outside the script's sight, since a script undoes what it writes."""

        __module__ = "scatterfuncs.test"

        def __call__(self):
            reads.append(None)
            return 1

    return Note()
