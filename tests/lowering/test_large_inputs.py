"""Sizes that reach each branch of each lowering, on more threads than onnxruntime's ScatterND survives."""

import numpy as np
import onnxscript.optimizer
import pytest

import scatterfuncs as sf
from tests.support import TARGETS, assert_same, random_values, runner, symbolic

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def expected(data, index, updates, reduction):
    result = data.copy()
    with np.errstate(all="ignore"):
        if reduction == "none":
            for row, update in zip(index, updates, strict=True):
                result[row] = update
        else:
            UFUNCS[reduction].at(result, index, updates)
    return result


def indices(rng, count, size):
    yield rng.integers(0, size, count)
    yield rng.integers(-size, size, count)
    yield np.minimum(rng.zipf(1.3, count), size) - 1
    yield np.sort(rng.integers(0, size, count))
    yield np.full(count, size - 1)
    yield np.arange(count) % size


def nd_runner(arrays, target="onnxruntime", threads=4, reference=False, **options):
    model = sf.to_model(sf.scatter_nd.function(**options), *symbolic(*arrays), target=target)
    return runner(model, threads=1 if target == "native" else threads, reference=reference)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [
        ("add", "float32"),
        ("max", "float32"),
        ("none", "float32"),
        ("mul", "int64"),
        ("min", "uint64"),
        ("add", "int32"),
    ],
)
def test_many_rows(target, reduction, dtype):
    rng = np.random.default_rng(0)
    run = None
    for count, size, width in [
        (6_000, 300, 40),
        (5_003 if target == "portable" else 41_003, 1_000, 33),
        (5_000, 70_000, 32),
        (9_000, 50, 3),
        (70, 9, 3000),
    ]:
        data, updates = random_values(rng, dtype, (size, width)), random_values(rng, dtype, (count, width))
        if reduction == "max":
            updates += rng.random(updates.shape, np.float32)
            updates[::997, 1] = data[::7, 2] = np.nan
        for index in indices(rng, count, size):
            run = run or nd_runner((data, index[:, None], updates), target, reduction=reduction)
            assert_same(run(data, index[:, None], updates), expected(data, index, updates, reduction))


def test_the_reference_evaluator_runs_the_sorting_path():
    rng = np.random.default_rng(1)
    data, updates = random_values(rng, "float32", (20, 512)), random_values(rng, "float32", (600, 512))
    index = np.minimum(rng.zipf(1.5, 600), 20) - 1
    run = nd_runner((data, index[:, None], updates), reference=True, reduction="add")
    assert_same(run(data, index[:, None], updates), expected(data, index, updates, "add"))


def test_no_update_is_lost_and_the_bits_never_vary():
    rng = np.random.default_rng(2)
    data, index = np.zeros((10_000, 64), np.float32), rng.integers(0, 10_000, (200_000, 1))
    whole = rng.integers(-8, 9, (200_000, 64)).astype(np.float32)
    run, exact = nd_runner((data, index, whole), reduction="add"), expected(data, index[:, 0], whole, "add")
    for _ in range(20):
        assert np.array_equal(run(data, index, whole), exact)
    rounding = whole / np.float32(7)
    alone = nd_runner((data, index, whole), threads=1, reduction="add")(data, index, rounding)
    assert run(data, index, rounding).tobytes() == alone.tobytes()


def test_all_updates_into_one_row():
    arrays = (
        np.zeros((1, 16), np.float32),
        np.zeros((100_000, 1), np.int64),
        np.ones((100_000, 16), np.float32),
    )
    assert_same(nd_runner(arrays, reduction="add")(*arrays), np.full((1, 16), 100_000, np.float32))


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_padding_a_block_leaves_infinities_alone(reduction):
    index = np.arange(5_000) ** 2 % 701
    updates = np.ones((5_000, 32))
    updates[-701:, 0] = np.inf
    data = np.ones((701, 32))
    assert_same(
        sf.scatter_nd(data, index[:, None], updates, reduction=reduction),
        expected(data, index, updates, reduction),
    )


@pytest.mark.parametrize("bad", [300, -301, 2**62, -(2**63)])
def test_out_of_range_on_the_sorting_path(bad):
    index = np.arange(50_000) % 300
    index[77] = bad
    data, updates = np.zeros((300, 32), np.float32), np.ones((50_000, 32), np.float32)
    with pytest.raises(Exception, match="indices_are_in_range"):
        nd_runner((data, index[:, None], updates), reduction="add")(data, index[:, None], updates)
    kept = np.delete(index, 77)
    assert_same(sf.segment_reduce(updates, index, 300), expected(data, kept, updates[1:], "add"))
    assert_same(sf.segment_reduce(-updates, index, 302, reduction="max")[[299, 301], 0], np.float32([-1, 0]))


def test_sorted_indices():
    rng = np.random.default_rng(3)
    index, updates = np.sort(rng.integers(0, 300, 9_000)), random_values(rng, "float32", (9_000, 32))
    data = np.zeros((300, 32), np.float32)
    assert_same(
        sf.segment_reduce(updates, index, 300, sorted_indices=True), expected(data, index, updates, "add")
    )
    index[-50:] = -1
    padded = sf.segment_reduce(updates, index, 300, sorted_indices=True)
    assert_same(padded, expected(data, index[:-50], updates[:-50], "add"))
    broken = rng.integers(0, 300, 9_000)
    assert_same(
        sf.segment_reduce(updates, broken, 300, sorted_indices=True), expected(data, broken, updates, "add")
    )


REGIMES = {
    "few": (40, 9, 3),
    "one column": (70_000, 50, 1),
    "narrow": (9_000, 50, 7),
    "a large result": (300, 20_000, 5),
    "short runs": (3_000, 700, 48),
    "long runs": (50_000, 3_000, 64),
}
"""Rows, segments and width."""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("reduction", "dtype"), [("add", "float64"), ("max", "float32"), ("min", "int64")])
def test_segments_in_every_regime(target, reduction, dtype):
    rng = np.random.default_rng(4)
    identity = sf.identity_like(np.zeros((), dtype), reduction=reduction)
    function = sf.segment_reduce.function(reduction=reduction)
    types = symbolic(np.zeros((1, 1), dtype), np.zeros(1, int), np.array(1))
    run = runner(sf.to_model(function, *types, target=target), threads=1 if target == "native" else 4)
    for count, size, width in REGIMES.values():
        index = np.minimum(rng.zipf(1.2, count), size + 3) * 2 % (size + 3) - 1
        inside = (index >= 0) & (index < size)
        for special in (1, identity, *([np.nan] if reduction == "max" else [])):
            values = random_values(rng, dtype, (count, width))
            values[index == 1] = values[::13, -1] = special
            wanted = expected(np.full((size, width), identity), index[inside], values[inside], reduction)
            wanted[np.bincount(index[inside], minlength=size) == 0] = 0
            assert_same(run(values, index, size), wanted)
        assert_same(run(values, np.full(count, -1), size), np.zeros((size, width), dtype))


@pytest.mark.parametrize("reduction", ["add", "max"])
def test_the_optimizer_leaves_the_check_of_indices(reduction):
    data, index = np.zeros((4, 3), np.float32), np.array([[0, 1], [1, 3]])
    updates = np.ones(2, np.float32)
    model = sf.to_model(sf.scatter_nd.function(reduction=reduction), data, index, updates)
    with pytest.raises(Exception, match="indices_are_in_range"):
        runner(onnxscript.optimizer.optimize(model))(data, index, updates)
