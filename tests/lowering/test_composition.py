"""Sharing sorts and fusing Gathers, on random scripts of gathers, weights, reductions and softmaxes."""

import importlib.util

import numpy as np
import pytest

import scatterfuncs as sf
from tests.support import assert_close, runner

HEADER = """
import scatterfuncs as sf
from onnxscript import FLOAT, INT64

@sf.script()
def f(x: FLOAT[{0}, 64], s: INT64[{1}], t: INT64[{1}], w: FLOAT[{1}, 1]):
"""


def random_lines(rng):
    nodes, edges, lines = ["x"], ["x[s]"], []

    def pick(choices):
        return choices[rng.integers(len(choices))]

    for number in range(rng.integers(2, 5)):
        rows = pick([f"{pick(nodes)}[{pick('sst')}]", pick(edges)])
        rows = pick(["{}", "{}", "{} * w", "w * {}", "{} * 0.5"]).format(rows)
        index, kind = pick("ttts"), rng.random()
        if kind < 0.3:
            lines.append(f"m{number} = {rows}")
            edges.append(rows := f"m{number}")
        if rng.random() < 0.2:
            lines.append(f"e{number} = sf.segment_softmax({rows}, {index}, len(x))")
            edges.append(rows := f"e{number}")
        if rng.random() < 0.25:
            lines.append(f"v{number} = {pick(nodes)}.at[{index}].{pick(['add', 'max'])}({rows})")
        else:
            reduction = pick(["add", "mean", "max", "min"])
            lines.append(f"v{number} = sf.segment_reduce({rows}, {index}, len(x), reduction={reduction!r})")
        nodes.append(f"v{number}")
    return [*lines, f"return {', '.join(nodes[1:] + edges[1:2] * int(rng.integers(2)))}"]


def check(lines, sizes, folder):
    (path := folder / "generated.py").write_text(HEADER.format(*sizes) + "".join(f"    {x}\n" for x in lines))
    spec = importlib.util.spec_from_file_location("generated", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(200, 64)).astype(np.float32), rng.random((6000, 1), np.float32)
    feeds = {"x": x, "s": rng.integers(0, 200, 6000), "t": rng.integers(0, 190, 6000), "w": w}
    expected = runner(sf.to_model(module.f, target="plain"), threads=None)(feeds)
    model = sf.to_model(module.f)
    runs = [runner(model, threads=None)(feeds)]
    if library := kernels():
        runs += [runner(model, library=library)(feeds), sf.kernels.session(model).run(None, feeds)]
    for results in runs:
        for result, wanted in zip(results, expected, strict=True):
            assert_close(result, wanted, rtol=1e-3, atol=1e-4 * max(1, abs(wanted).max()))


def kernels():
    try:
        return sf.kernels.library_path()
    except FileNotFoundError:
        return None


def test_a_weighted_sum_beside_a_mean_of_the_same_rows(tmp_path):
    line = (
        'return sf.segment_reduce(x[s] * w, t, len(x)), sf.segment_reduce(x[s], t, len(x), reduction="mean")'
    )
    check([line], ('"N"', '"E"'), tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_the_default_target_and_the_kernels_agree_with_plain(seed, tmp_path):
    sizes = [('"N"', '"E"'), (200, 6000)][seed % 2]
    check(random_lines(np.random.default_rng(seed)), sizes, tmp_path)
