"""Random dimension numbers. One export with symbolic shapes serves many shapes and indices."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.functions.xla_problems import Problem, by_jax, by_loop
from tests.support import ELEMENT_TYPES, INTEGERS, TARGETS, assert_same, runner, symbolic

WORDS = ["none", "add", "mul", "max", "min"]


@sf.script()
def horner(old, new):
    return old * 3 - new


@pytest.mark.parametrize("seed", range(14))
def test_against_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    problem, mode = Problem.draw(rng), rng.choice(["drop", "clip"])
    reduction = [*WORDS, "mean", horner][seed % 7]
    meaning = (lambda old, new: old * 3 - new) if reduction is horner else reduction
    dtype = rng.choice(INTEGERS if reduction is horner else ELEMENT_TYPES)
    index_dtype = rng.choice(INTEGERS)
    inputs = [problem.arrays(rng, dtype, index_dtype) for _ in range(25)]
    model = sf.to_model(
        sf.xla_scatter.function(dims=problem.dims, reduction=reduction, mode=mode),
        *symbolic(*inputs[0]),
        target=TARGETS[seed % 3],
        opset=int(rng.choice([13, 18, 18, 23])),
    )
    for run, count in (runner(model), 25), (runner(model, reference=True), 3):
        for arrays in inputs[:count]:
            assert_same(np.asarray(run(*arrays)), by_loop(*arrays, problem.dims, meaning, mode))


@pytest.mark.parametrize("seed", range(10))
def test_against_jax(seed):
    jax = pytest.importorskip("jax")
    rng = np.random.default_rng([seed, 1])
    problem, options = Problem.draw(rng), {"reduction": WORDS[seed % 5], "mode": ["drop", "clip"][seed % 2]}
    while not problem.dims.operand_rank:  # XLA's compiler fails on several updates of a scalar
        problem = Problem.draw(rng)
    for _ in range(3):
        arrays = problem.arrays(rng, np.float32, np.dtype(np.int32), extremes=False)
        expected = by_jax(jax, *arrays, problem.dims, **options)
        assert_same(sf.xla_scatter(*arrays, dims=problem.dims, **options), expected)


@pytest.mark.parametrize("rank", range(5))
def test_dynamic_update_slice_against_slicing(rank):
    rng = np.random.default_rng(rank)
    everything = tuple(range(rank))
    problem = Problem(sf.ScatterDims(everything, (), everything, 0), 0, False)
    dtype, index_dtype = rng.choice(ELEMENT_TYPES), INTEGERS[-1 - rank]
    inputs = [problem.arrays(rng, dtype, index_dtype) for _ in range(80)]
    inputs = [(operand, update, starts) for operand, starts, update in inputs]
    model = sf.to_model(
        sf.dynamic_update_slice.function(),
        *symbolic(*inputs[0]),
        target=TARGETS[rank % 3],
        opset=13 + 2 * rank,
    )
    for run, count in (runner(model), 80), (runner(model, reference=True), 8):
        for operand, update, starts in inputs[:count]:
            firsts = [
                max(0, min(start, size - length))
                for start, size, length in zip(starts.tolist(), operand.shape, update.shape, strict=True)
            ]
            expected = operand.copy()
            expected[tuple(slice(a, a + n) for a, n in zip(firsts, update.shape, strict=True))] = update
            assert_same(np.asarray(run(operand, update, starts)), expected)
