"""A write in a Loop costs what it writes: it is scattered after the Loop, or with the kernels made in place."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.kernels.conftest import library  # noqa: F401
from tests.kernels.loop_programs import check_loop_program
from tests.scripting.generated import assert_like_numpy, check, define, exported, in_numpy, needs_numpy_2
from tests.support import runner

pytestmark = needs_numpy_2

RNG = np.random.default_rng(0)
GRID = RNG.integers(9, size=(6, 5)).astype(np.float32)
CALLS = [(GRID, np.int64([3, 0, -2, 3, 1])), (GRID, np.int64([])), (GRID[:2, :3], np.int64([0]))]
ONLY_WRITTEN = [
    "for t in range(len(k)): g[k[t]] = t * 0.5",
    "for t, j in enumerate(k): g[j, t] += t; g[0, t] -= 1",
    "for t, j in enumerate(k): g[:, j] = t",
    "for t, j in enumerate(k):\n if j > 0: g[j, 1] = t\n elif j: g[0, 0] = 7; g[1, 1] = 8",
    "for t, j in enumerate(k):\n if j > 0: g[j] += 2",
    "for t, j in enumerate(k):\n if j > 2: continue\n if j == 1: break\n g[j, t:] = t",
    "for i in range(len(k)):\n for j in range(i + 1):\n  if j != 2: g[k[i], j] += i - j",
    "for t in range(len(k)): np.add.at(g, k[: t + 1], 1)",
    "h = np.zeros(g.size, np.int32)\nfor t, j in enumerate(k): h[j : j + 2] += t; g[j] = t\ng = g + h.reshape(g.shape)",
    "t = 0\nwhile t < len(k) and k[t] >= 0: g[k[t], 0] = t; t += 1",
]
ALSO_READ = [
    "for j in k: g[j] = g[j] * 0.5 + 1",
    "for j in k:\n old = g[j, 0]; g[j, 0] = 5; g[0, 1] += old",
    "for j in k:\n if g[j, 0] > 3: g[j, 0] = 0\n else: g[j, 1] += g[0, 0]",
    "t = g[0, 0]\nfor j in k:\n if j > 0: t = t + g[j, 2]\n g[j, 2] = j\ng = g * t",
    "for i in k:\n for j in range(1, g.shape[1]): g[i, j] = g[i, j - 1] + g[i - 1, j]",
    "for i in k:\n t = g[0, 0]\n for j in range(2): t = t + g[j, 1]\n g[i, 1] = 3\n g[1, 0] = t",
    "for t in range(len(k)): g[k[: t + 1]] = g[k[t]] + 1",
    "h = g\ng = g.copy()\nfor j in k: g[j] = g[0] + h[j]\ng = g + h",
    "g, h = np.zeros_like(g), np.zeros_like(g)\nfor j in k: g[j] = g[j] + 1; h[j, 0] = h[j, 0] + 2\ng = g - h",
]
TANGLED = [
    "for j in k:\n h = g.copy(); g[j] = 1; g[0] += h[j]",
    "for j in k: g[j] = g.sum()",
    "h = g * 2\nfor j in k: g[j] = h[j]; g, h = h, g",
]


def program(body):
    return define("gk", [*body.split("\n"), "return g"])


def in_loops(model):
    nodes = [node for node in model.graph.node if node.op_type == "Loop"]
    for node in nodes:
        nodes += (inner for attribute in node.attribute for inner in attribute.g.node)
    return [node.op_type for node in nodes]


@pytest.mark.parametrize("body", ONLY_WRITTEN)
def test_an_array_that_is_only_written_is_scattered_after_the_loop(body):
    model = check(program(body), *CALLS, inline=True)
    assert not [name for name in in_loops(model) if name.startswith("Scatter")]


@pytest.mark.parametrize("body", [*ALSO_READ, *TANGLED])
def test_an_array_that_is_read_too_is_written_in_place(body, library):  # noqa: F811
    function = program(body)
    stored, default = (check(function, *CALLS, target=target) for target in ("kernels", "onnxruntime"))
    if body in ALSO_READ:
        assert not [name for name in in_loops(stored) if name.lower().startswith("scatter")]
        assert {each.kernel for model in (stored, default) for each in sf.kernels.report(model)} == {
            "edit_in_place"
        }
    sessions = [
        runner(stored, library=library),
        runner(sf.prepare(stored, target="kernels"), library=library),
    ]
    sessions += [
        lambda g, k, m=m: sf.kernels.session(m).run(None, {"g": g, "k": k}) for m in (stored, default)
    ]
    for run in sessions:
        for grid, index in (*CALLS, CALLS[0]):
            assert_like_numpy(run(given := grid.copy(), index), in_numpy(function, grid, index))
            np.testing.assert_array_equal(given, grid)


def test_random_programs_write_in_place_and_change_nothing_else(library):  # noqa: F811
    assert sum(check_loop_program(library, np.random.default_rng(seed)) for seed in range(25)) >= 15


def test_a_weight_is_not_written(library):  # noqa: F811
    table = np.arange(5000, dtype=np.float32)
    function = define("k", ["t = table.copy()", "for j in k: t[j] = t[j] + 1", "return t"], table=table)
    model = exported(function, index := np.int64([1, 1, 7]), target="kernels")
    assert [each.kernel for each in sf.kernels.report(model)] == ["edit_in_place"]
    run = runner(model, library=library)
    for _ in range(2):
        assert_like_numpy(run(index), in_numpy(function, index))
    with pytest.raises(Exception, match="5000"):
        run(index + 5000)


def test_large_updates_to_one_place_are_not_collected():
    assert "ScatterND" in in_loops(check(program("for t in range(len(k)): g[t % 2] += t"), *CALLS))


@pytest.mark.parametrize("body", ONLY_WRITTEN[:2])
def test_an_index_out_of_range_still_fails(body):
    with pytest.raises(IndexError, match=">:2: index 9"):
        sf.script()(program(body))(GRID, np.int64([0, 9]))


def test_loop_bodies_are_lean():
    body = "for i in range(len(g)):\n for j in range(g.shape[1]):\n"
    body += "  g[i, j] = g[j, i] * np.sqrt(g.size + (k[:1] * 0.5).sum())"
    model = check(program(body), (GRID[:5], CALLS[0][1]))
    inner = [name for name in in_loops(model) if name not in ("Constant", "Identity", "Loop")]
    assert sorted(inner) == [
        "Cast",
        "Cast",
        "Concat",
        "Gather",
        "Gather",
        "Mul",
        "ScatterND",
        "Unsqueeze",
        "Unsqueeze",
    ]
