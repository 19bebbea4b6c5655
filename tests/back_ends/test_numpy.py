"""A case of each entry of the NumPy table, and the programs, on the back ends that the manual names.

A back end may refuse what it lacks, but it must not crash or be wrong. `export numpy_back_ends` is the full sweep.
"""

import contextlib
import importlib.util

import numpy as np
import pytest

import scatterfuncs as sf
from tests import webgpu
from tests.back_ends.numpy_trials import GROUPS, PROGRAMS, program_outcome, table_outcomes
from tests.back_ends.trials import BackEnd
from tests.scripting.generated import exported, needs_numpy_2
from tests.support import symbolic

pytestmark = needs_numpy_2

needs_openvino = pytest.mark.skipif(
    not importlib.util.find_spec("openvino"), reason="needs the extra openvino"
)
OPENVINO = pytest.param("openvino", "plain", marks=needs_openvino)
WEBGPU = pytest.param("webgpu", "native", marks=webgpu.required)
PAIRS = [("onnxruntime", "onnxruntime"), ("unoptimised", "onnxruntime"), OPENVINO, WEBGPU]
ON_OPENVINO = [OPENVINO, pytest.param("openvino", "portable", marks=needs_openvino)]


@pytest.fixture(scope="module")
def back_ends():
    with contextlib.ExitStack() as stack:
        names = "onnxruntime", "unoptimised", "openvino", "webgpu"
        yield {name: stack.enter_context(BackEnd(name)) for name in names}


@pytest.mark.parametrize(("name", "target"), PAIRS)
@pytest.mark.parametrize("group", GROUPS)
def test_the_table(back_ends, group, name, target):
    outcomes = table_outcomes(
        back_ends[name], target, group, GROUPS[group][0].split()[0], ["symbolic", "empty"]
    )
    others = {key: outcome for key, outcome in outcomes.items() if outcome[0] != "right"}
    allowed = () if target == "onnxruntime" else ("refused",)
    assert {key: outcome for key, outcome in others.items() if outcome[0] not in allowed} == {}
    assert len(others) <= len(outcomes) / 2


@pytest.mark.parametrize(("name", "target"), PAIRS)
def test_programs_that_sort_scatter_and_loop(back_ends, name, target):
    for program in PROGRAMS:
        if program.__name__ in ("anova", "kaplan_meier", "voxel_downsample", "top_p_sample", "gray_scott"):
            assert program_outcome(back_ends[name], target, program, "symbolic") == ("right", ""), program


@pytest.mark.parametrize(("name", "target"), [*ON_OPENVINO, WEBGPU])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_ties_stay_in_order(back_ends, dtype, name, target):
    rng, largest = np.random.default_rng(0), np.finfo(np.float32).max
    keys = [[1, 2], [], 2**30 + rng.integers(0, 9, 50), *(rng.integers(0, n, n) for n in (100, 5000))]
    keys += [[np.nan, np.inf, largest, -np.inf, -largest, np.nan, 0, -0.0, np.inf]] * (dtype == np.float32)
    keys = [np.array(each, dtype) for each in keys]
    model = sf.to_model(sf.argsort.function(), *symbolic(keys[0]), target=target, inline=True)
    _, results = back_ends[name].run(model, [[each] for each in keys])
    assert [order.tolist() for (order,) in results] == [np.argsort(x, kind="stable").tolist() for x in keys]


@pytest.mark.parametrize(("name", "target"), [OPENVINO])
def test_the_longest_sorts_with_32_bits(back_ends, name, target):
    rng = np.random.default_rng(0)
    longest, beyond = (
        np.float32(rng.permutation(46_339).clip(max=46_335)),
        np.float32(rng.permutation(70_000)),
    )
    model = exported(lambda x: np.argsort(x, kind="stable"), longest, target=target, inline=True)
    _, results = back_ends[name].run(model, [[longest], [beyond]])
    for keys, (order,) in zip((longest, beyond), results, strict=True):
        np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))


@pytest.mark.parametrize(("name", "target"), ON_OPENVINO)
def test_a_combiner_meets_its_updates_in_order(back_ends, name, target):
    @sf.script()
    def digits(old, new):
        return old * 10 + new

    @sf.script()
    def written(data, index, updates):
        return sf.xla_scatter(data, index, updates, dims=sf.ScatterDims((), (0,), (0,), 1), reduction=digits)

    arrays = np.zeros(2, np.float32), np.array([[0], [1], [0], [0]]), np.float32([1, 2, 3, 4])
    word, results = back_ends[name].run(sf.to_model(written, *arrays, target=target, inline=True), [arrays])
    assert word == "refused" or results[0][0].tolist() == [134, 2]
