"""Writes are seen as in NumPy: through other names, views and helpers, in branches and loops."""

import contextlib
import dataclasses

import numpy as np
import pytest

import scatterfuncs as sf
from tests.scripting.generated import (
    assert_like_numpy,
    check,
    define,
    exported,
    in_numpy,
    needs_numpy_2,
    operators,
)
from tests.support import assert_same, runner

pytestmark = needs_numpy_2

X = np.arange(16.0).reshape(4, 4)
CALLS = [(X, X.T.copy() * 3, np.int64(n)) for n in (0, 1, 2, 3)]


def put(cache, position, value):
    cache[position] = value
    return cache[0] * 2


def first_rows(x):
    return x[:2]


def bumped(x):
    for row in x[:2]:
        row += 1
        yield row


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def program(lines):
    names = {
        "put": put,
        "first_rows": first_rows,
        "bumped": bumped,
        "Pair": Pair,
        "scratch": np.zeros((4, 4)),
    }
    return define("xyn", lines, **names, replace=dataclasses.replace, suppress=contextlib.suppress)


@pytest.mark.parametrize(
    "body",
    [
        "z = x; z[0] = 5; return x",
        "xy = x[:, :2]; xy -= 1; return x",
        "r = put(x, n, y[0]); return x, r",
        "v = first_rows(x); x += 1; v[0] = 9; return v, x",
        "t = x.T; t[n] = 0; f = x.reshape(-1); f[::5] = -1; return x, t, f",
        "x[n][1] = 7; x[1][n:] += 2; x[:, 1][n] = 3; return x",
        "a, b = np.split(x, 2); a *= b; return x",
        "for row in x: row -= row[0]\nreturn x",
        "s = x[0, 0]; s += 1; c = x[[0]]; c += 1; return x, s, c",
        "z = x if n > 1 else y; z[0] = -1; x[1] = -2; return x, y, z",
        "z = y\nif n: z = x[1:]\nz += 1; x *= 2; return x, y, z",
        "if n > 1: v = w = x * 2\nelse: v, w = x * 3, x * 4\nv[0] = 0; return v, w",
        "a, b = x, y\nfor _ in range(n):\n    b[1:-1] = a[:-2] + a[2:]\n    a, b = b, a\nreturn a, b, x, y",
        "z = x\nfor _ in range(n):\n    z[0] += 1\n    z = z * 2\nreturn x, z",
        "z = np.zeros((4, 4)); v = z[1]\nfor i in range(n): z[i] = x[i]\nreturn v",
        "both = [x, x]; both[0][0] = 1; d = {'k': y}; d['k'] += 1; return both[1], y",
        "np.add.at(x.T, [0, 0], 1); np.multiply(y, 2, out=y[::-1]); return x, y",
        "x[1:] = x[:-1]; y[n], y[0] = y[0], y[n]; return x, y",
        "x[x > 5] = -0.0; y[y > 5] = -x[0, 0]; y[y == 3] *= -0.0; return 1 / x, 1 / y",
    ],
)
def test_as_in_numpy(body):
    check(program(body.split("\n")), *CALLS)


def test_what_depends_on_strides_asks_for_a_copy():
    with pytest.raises(sf.ScriptError, match=r">:4: .*written at .*>:3.*\.copy\(\)"):
        exported(program(["f = x[:, 1:].reshape(-1)", "f[0] = 1", "return x"]), *CALLS[0])
    check(program(["f = x[:, 1:].reshape(-1)", "f[0] = 1", "return f"]), *CALLS)


@pytest.mark.parametrize(
    ("alias", "alone"),
    [
        ("v = x[1:]; z = x.T; x += 1; return x", "x += 1; return x"),
        ("v = x[:, :2]; v -= 1; return v", "return x[:, :2] - 1"),
        ("z = x if n else y; z += 1; return z", "return (x if n else y) + 1"),
    ],
)
def test_a_name_that_is_never_read_costs_no_node(alias, alone):
    ours, theirs = (operators(exported(program([body]), *CALLS[0], fixed=True)) for body in (alias, alone))
    assert ours == theirs


def test_swapped_buffers_cost_no_branch():
    lines = ["for _ in range(n):", "    y[1:-1] = x[:-2] + x[2:]", "    x, y = y, x", "return x"]
    (loop,) = (node for node in exported(program(lines), *CALLS[0]).graph.node if node.op_type == "Loop")
    assert len(loop.output) == 2 and "If" not in [node.op_type for node in loop.attribute[0].g.node]


def test_nothing_of_the_callers_or_captured_is_changed():
    table, history = np.zeros(4), []

    @sf.script()
    def inner(x):
        x[0] = 9
        return x

    @sf.script()
    def outer(x):
        table[:] = x * [0, 1, 0, 0]
        history.append(x)
        return inner(x) + x + table

    x = np.ones(4)
    assert_same(outer(x), [10.0, 3, 2, 2])
    assert x.tolist() == [1] * 4 and not table.any() and history == []


@pytest.mark.parametrize("line", ["kc[i, :, pos] = k", "kc[i][:, pos] = k", "kc[i, :, pos[None]] = k[None]"])
def test_a_write_to_a_cache_moves_nothing_else(line):
    given = np.zeros((3, 2, 5, 4), np.float32), np.int64(3), np.ones((2, 4), np.float32)
    function = define(["kc", "pos", "k"], [f"for i in (0, 1, 2): {line}", "return kc"])
    model = check(function, given, fixed=True, inline=True)
    assert "Transpose" not in operators(model) and operators(model).count("ScatterElements") == 3


NAMES = ["x", "y", "a", "b"]


def statements(rng, depth, counters, more=False):
    """Random lines in which every name stays a [4, 4] array. With `more`, they use more of Python."""

    def name():
        return rng.choice(NAMES)

    def index():
        return rng.choice(["0", "2", "-1", "n", *counters])

    def part():
        return rng.choice(
            [f"[{index()}]", f"[:, {index()}]", f".T[{index()}]", ".reshape(-1)[3:7]", f"[{index()}][::-1]"]
        )

    for _ in range(rng.integers(1, 4) + 3 * (depth == 0)):
        kind = rng.choice(12 if depth < 2 else 9)
        if more and rng.random() < 0.4:
            yield from rng.choice(
                [
                    f"try:\n {name()} += 1\n {{}}[0]\nexcept KeyError: {name()} = {name()}\nfinally: {name()}[0] = 1",
                    f"with suppress(ValueError):\n {name()}{part()} = 2\n int('a')\n {name()} *= 2",
                    f"match Pair({name()}, 1):\n case Pair(v, 1) if n > 1: v += 1\n case _: {name()} -= 1",
                    f"g = (v * 2 for v in ({name()}, {name()})); {name()} += 1; {name()} = next(g) + sum(g)",
                    f"{name()}[{index()}] = sum(bumped({name()}))",
                    f"p = replace(p, first=p.second + {name()}); {name()} = p.first * 1",
                    f"d['k'] = d['k'] + {name()}; {name()} += d['k']",
                    f"scratch[...] = {name()}; put(scratch, {index()}, 3); {name()} = scratch + 1",
                ]
            ).split("\n")
        elif kind < 9:
            yield [
                f"{name()} = {name()}",
                f"{name()} = {name()}{rng.choice(['.T', '[::-1]', '[:]', '.copy()'])}",
                f"{name()} = {name()} + {name()}",
                f"{name()}{part()} = {name()}{part()} + 1",
                f"{name()} -= {rng.integers(1, 5)}",
                f"v = {name()}{part()}; v += {index()}",
                f"put({name()}, {index()}, {name()}[1] * 2)",
                f"first_rows({name()})[:, {index()}] += 1",
                "{0}, {1} = {1}, {0}".format(name(), name()),
            ][kind]
        else:
            counter = f"i{depth}"
            yield [
                f"if n > {rng.integers(3)}:",
                f"for {counter} in range(n):",
                f"for {counter} in range(2):",
            ][kind - 9]
            yield from (
                f"    {line}"
                for line in statements(rng, depth + 1, [*counters, *[counter] * (kind > 9)], more)
            )
            if kind == 9 and rng.random() < 0.5:
                yield from ["else:", *(f"    {line}" for line in statements(rng, depth + 1, counters, more))]


@pytest.mark.parametrize(("more", "count"), [(False, 80), (True, 40)])
def test_random_programs_give_numpys_result_or_an_error(more, count):
    refused, start = [], "a, b, p, d = x * 2, y - 1, Pair(x + 1, y + 1), {'k': x * 3}"
    for seed in range(count):
        lines = [start, *statements(np.random.default_rng(seed), 0, [], more), "return x, y, a, b"]
        try:
            run = runner(sf.to_model(sf.script()(program(lines)), *CALLS[0]))
        except sf.ScriptError as error:
            assert ".copy()" in str(error), "\n".join(lines)
            refused.append(seed)
            continue
        for arrays in CALLS:
            assert_like_numpy(run(*arrays), in_numpy(program(lines), *arrays), ["\n".join(lines)] * 4)
    assert len(refused) <= count * 0.05, refused
