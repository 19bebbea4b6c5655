"""Ordinary Python in a script, against the undecorated function."""

import collections
import dataclasses
import functools
import itertools
import re

import numpy as np
import pytest

import scatterfuncs as sf
from tests.scripting.generated import check, define, exported, needs_numpy_2, operators

pytestmark = needs_numpy_2

X = np.float32([[1, -2, 3], [4, 5, -6], [-7, 8, 9], [1, 1, 1]])
CALLS = [(X, np.int64(0)), (X, np.int64(1)), (X[:3], np.int64(3))]


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor

    @property
    def twice(self):
        return Scale(self.factor * 2)


class Shifted(Scale):
    def __call__(self, x):
        return super().__call__(x) + 1


@dataclasses.dataclass
class State:
    total: object
    count: int = 0


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return -function(*args, **kwargs)

    return wrapper


@decorated
def first_negative(row, *, otherwise=0):
    for value in row:
        if value < 0:
            return value
    return row[0] * otherwise


NAMES = {
    **{
        "layers": [Scale(2), Shifted(3), lambda x: x - 1],
        "Scale": Scale,
        "State": State,
        "itertools": itertools,
    },
    **{
        "functools": functools,
        "first_negative": first_negative,
        "Pair": collections.namedtuple("Pair", "a b"),
    },
    "pair": (lambda x: x + 1, lambda x: x * 5),
}


def program(body):
    return define("xn", body.split("\n"), **NAMES)


@pytest.mark.parametrize(
    "body",
    [
        # Conditions.
        "n = int(n)\nreturn x * (n or 7), x * (n and 5), x * (not n), x * (0 < n < 3), x * (n in (1, 2))",
        "return x * (n > 0 and x[3 // n - 1, 0] > 0), x * (n == 0 or len(x) > 3), x * (x.shape == (4, 3))",
        "if n > 2: return x\nif n: x = x + 1\nelse: return -x\nreturn x * 2",
        "if n:\n    if n > 2: return x, n\n    x = x * 2\nreturn x + 1, n + 1",
        "assert x.ndim == 2 and len(x) >= n, 'too short'\nif n < 0: raise ValueError(n)\nreturn x",
        "return max(n, 2), min(n, 2, len(x)), max(x[:, 0]), max(x[0, 0], 0.5), sum(x), any(x[0] > 2), "
        "all(v > 0 for v in x[:, 0])",
        # Loops.
        "for i in range(len(x)):\n    if i == n: continue\n    if x[i, 0] < 0: break\n    x[i] *= 2\n"
        "else: x += 1\nreturn x, i",
        "k = 0\nwhile True:\n    k += 1\n    if k > n: return x * k\n    if k == 2: continue\n    x = x + 1",
        "k = 0\nwhile k < len(x) and x[k, 1] < 6:\n    k += 1\n    if k == n: break\nreturn k",
        "for k in itertools.count(1):\n    if k * k > n: break\nreturn k",
        "for i, (row, first) in enumerate(zip(x, x[:, 0]), 1): y = row * first * i\nreturn y",
        "t = 0\nfor row in reversed(x): t = t * 2 + row\nfor w, row in zip([1, 2], x): t += w * row\nreturn t",
        "t = 0\nfor i in range(len(x) - 1, n, -2): t += i\nfor i in range(n, 9, n + 1): t -= i\nreturn t",
        "for i in range(3): x = layers[i](x)\nreturn x, layers[0].twice(x), pair[0](x), pair[1](x)",
        "i = 0\nwhile i < 3:\n    x = layers[i](x)\n    i += 1\nreturn x",
        "for i in range(3):\n    if x.sum() > 90 * n: break\n    x = layers[i](x)\nreturn x",
        "best = None\nfor row in x:\n    if best is None or row[0] > best[0]: best = row\nreturn best",
        "for i in range(len(x)):\n    if i > 0: x[i] += previous\n    previous = x[i] * 2\nreturn x",
        "y = x.astype(int)\nfor _ in range(100): y = y / 2 + 1\nreturn y",
        "size = 1\nfor _ in range(2): size *= 2\nreturn x[: size - 1].sum(size - 3)",
        "for i in range(len(x)):\n    for j in range(i + 1):\n        if j > n: break\n"
        "        x[i, j % 3] += x[j, 0]\nreturn x",
        "return np.array([first_negative(row, otherwise=2) for row in x])",
        "t = x[0, 0]\nfor i in range(n): t = t + [2, 3, 5][i]\nreturn t",
        # Lists.
        "parts = []\nfor i in range(3): parts.append(x * i)\na, *rest = parts\nreturn np.concatenate(rest), a",
        "parts = [x[:1]]\nfor i in range(n): parts.append(x[: i + 1])\n"
        "return np.concatenate(parts), len(parts), parts[-1]",
        "found = [(0, 0)]\nfor i in range(len(x)):\n    for j in range(3):\n"
        "        if x[i, j] < 0: found.append((i, j))\nreturn np.array(found)",
        "return sum(x[i, 0] for i in range(n)) * x, np.stack([row * 2 for row in x if row[0] > 0])",
        "seen = []\nfor _ in range(100):\n    x = x * 0.5 + 1\n    seen.append(x[0])\n"
        "return np.stack(seen, 1)",
        "grid = [[x[0, 0], 1], [0, x[1, 1]]]\ngrid[0][1] = x[2, 2]\nreturn x[:, :2] @ np.array(grid, x.dtype)",
        "state = [x, x * 2]\nfor _ in range(n): state[0] = state[0] + state[1]\nreturn state",
        "d = {'a': x, 'b': 1}\nfor _ in range(n): d = {k: v * 2 for k, v in d.items()}\nreturn d",
        # Functions and objects.
        "f = lambda v, by=2: v * by\n"
        "return f(x) + f(x, by=n.item()), list(map(f, [x, x + 1])), functools.reduce(np.add, [x, x])",
        "count = 0\ndef bump(v):\n    nonlocal count\n    count += 1\n    return v + count\n"
        "for _ in range(n): x = bump(x)\nreturn x, count",
        "s = State(x * 0)\nfor row in x[:n]:\n    s.total += row\n    s.count += 1\n"
        "return s.total, s.count, Scale(x)(x)",
        "p = Pair(x, 1)\nif n: p = Pair(p.a * 2, 5)\nreturn p.a * p.b",
        "with np.errstate(divide='ignore'): y = 1 / x\nprint(f'{y}'[:0], end='')\ndel x\n"
        "return y if isinstance(y, np.ndarray) else 0",
        "m = len(x)\nreturn x / math.sqrt(m), x * math.log(m, 2), x[: math.ceil(m / 3)], "
        "x * math.atan2(x[0, 0], m), int(x[0, 1] / 3), round(m / 2)",
    ],
)
@pytest.mark.parametrize("fixed", [False, True])
def test_as_in_python(body, fixed):
    check(program(body), *CALLS[: 3 - fixed], fixed=fixed)


@pytest.mark.parametrize(
    ("body", "loops"),
    [
        ("for _ in range(1000): x = x * 2", 1),
        ("for i in range(3): x = x * i", 1),
        ("for i in range(3): x = layers[i](x)", 0),
        ("for i in range(2):\n    for j in range(1000): x = layers[i](x)", 2),
    ],
)
def test_a_range_is_unrolled_only_for_its_counter(body, loops):
    assert operators(exported(program(f"{body}\nreturn x"), *CALLS[0])).count("Loop") == loops


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assert n < 3\nreturn x", r">:2: assert n < 3"),
        ("if n > 2: raise ValueError('too many')\nreturn x", r">:2: raise ValueError\('too many'\)"),
        ("for i in range(3 - n): y = x\nreturn y", r">:3: the loop that assigns y must have run"),
        ("a, b, c, d = x\nreturn a", r">:2: 4 names must be given as many values"),
        ("return x * math.sqrt(1 - n)", r">:2: math.sqrt must be given a number in its domain"),
    ],
)
def test_where_python_raises_the_run_fails_with_the_line(body, message):
    script = sf.script()(program(body))
    assert script(*CALLS[1]) is not None
    with pytest.raises(ValueError, match=message):
        script(*CALLS[2])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x + missing", "name 'missing' is not defined"),
        ("return op.Frobnicate(x)", "opset 18 has no operator Frobnicate"),
        ("return layers[n](x)", "must be known at export"),
        ("return x.sum(n)", "must be known at export"),
        ("return sf.add_scalar(x, value=x)", "the option value must be known at export"),
        ("return sf.scatter_nd(x, x, x, reduction='avg')", "reduction must be one of none, add"),
        ("return x if n else None", "must be a tensor or a number on every path; got None"),
        ("return x if n else x.astype(int)", "one element type on every path; got float32 and int64"),
        ("return Scale if n else x", "got <class"),
        ("return x + Scale(2)", "an operand must be a tensor"),
        ("return x(2)", "a tensor cannot be called"),
        ("return {x: 1}", "unhashable type: tensor"),
        ("return np.linalg.eigvals(x)", r"np\.linalg\.eigvals is not supported"),
        ("return x + b'1'", "got b'1'"),
        ("x.at[0].set(1); return x", "discarded"),
        (
            "n += 0.5; x = x.astype(int); x += n; return x",
            r"stored in int64; got float64\. Write `x = x \+ y`",
        ),
        ("if x > 0: return x", r"one element; got an array\. Write \.any\(\)"),
        ("class Inner: pass", "cannot hold a `class` statement"),
        ("for k in itertools.count(): x = x + k", "a loop must end"),
        ("for k in itertools.cycle([1]): x = x + k", "at most 10,000 turns"),
        ("f = lambda v: f(v + 1) if v < n else v; return f(x[0, 0])", "nest too deeply"),
    ],
)
def test_an_error_gives_the_users_line_and_nothing_inner(body, message):
    with pytest.raises(sf.ScriptError, match=f">:2: .*{message}") as caught:
        exported(program(body), *CALLS[0], fixed=True)
    assert not re.search(r"0x[0-9a-f]{6}|Traced|Array|scatterfuncs[./]", str(caught.value))


def test_a_helpers_error_gives_the_helpers_line():
    line = Scale.__call__.__code__.co_firstlineno + 1
    with pytest.raises(sf.ScriptError, match=rf"test_python\.py:{line}: the operands must broadcast"):
        exported(program("return Scale(x.T)(x)"), *CALLS[0], fixed=True)


def test_state_that_a_loop_cannot_follow_is_unrolled():
    check(program("it = iter([1, 2, 3])\nfor _ in range(3): x = x * 2 + next(it)\nreturn x"), *CALLS)
    check(
        program("rng = np.random.default_rng(0)\nfor _ in range(3): x = x + rng.normal(size=3)\nreturn x"),
        *CALLS,
    )
