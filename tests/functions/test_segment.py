import collections

import numpy as np
import pytest

import scatterfuncs as sf
from tests import oracles
from tests.support import (
    ELEMENT_TYPES,
    FLOATS,
    TARGETS,
    assert_close,
    assert_same,
    random_values,
    runner,
    symbolic,
)

INF = np.inf


def members(values, index, size, axis):
    """For each place in the result, the positions of its values."""
    axis %= values.ndim
    groups = collections.defaultdict(list)
    for position in np.ndindex(values.shape):
        place = [min(at, size - 1) for at, size in zip(position, index.shape, strict=False)]
        segment = int(index[position[axis]] if index.ndim == 1 else index[tuple(place)])
        if 0 <= segment < size:
            groups[(*position[:axis], segment, *position[axis + 1 :])].append(position)
    return groups


def reduced(values, index, size, axis, reduce, fill, dtype=None):
    shape = list(values.shape)
    shape[axis] = size
    result = np.full(shape, fill, dtype or values.dtype)
    for place, positions in members(values, index, size, axis).items():
        result[place] = reduce([values[p].item() for p in positions], positions)
    return result


def basic(values, index, size, axis, reduction, fill=None):
    fill = int(reduction == "mul") if fill is None else fill
    return reduced(
        values, index, size, axis, lambda xs, _: oracles.reduce_numbers(xs, reduction, values.dtype), fill
    )


def softmax(values, index, size, axis):
    result = np.zeros(values.shape)
    for positions in members(values, index, size, axis).values():
        xs = np.array([values[p] for p in positions], np.float64)
        for position, x in zip(positions, xs, strict=True):
            result[position] = np.exp(x - np.logaddexp.reduce(xs))
    return result


def random_cases(seed, dtype, axis, count=16):
    """Rank 3, with vector, full and broadcasting indices, dropped ids and empty dimensions."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        shape, size = rng.integers(0 if number > count - 5 else 1, 6, 3), int(rng.integers(0, 4))
        thin = [1 if i != axis % 3 and rng.random() < 0.5 else n for i, n in enumerate(shape)]
        index = rng.integers(
            -2, size + 2, [shape[axis], shape, thin, thin[: max(axis % 3 + 1, 2)]][number % 4]
        )
        yield random_values(rng, dtype, shape), index, size


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min", "mean"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_reductions_on_any_axis(reduction, axis):
    for values, index, size in random_cases(0, np.float64, axis):
        result = sf.segment_reduce(values, index, size, reduction=reduction, axis=axis)
        assert_same(result, basic(values, index, size, axis, reduction))


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_every_type(dtype):
    rng = np.random.default_rng(1)
    values, index = random_values(rng, dtype, (9, 2)), np.array([0, 3, 0, -1, 1, 3, 3, 9, 0])
    lowest = -INF if dtype in FLOATS else 0 if dtype.kind == "b" else np.iinfo(dtype).min
    assert_same(sf.segment_reduce(values, index, 4, reduction="mean"), basic(values, index, 4, 0, "mean"))
    assert_same(sf.segment_reduce(values, index, 4, reduction="min"), basic(values, index, 4, 0, "min"))
    result = sf.segment_reduce(values, index, 4, reduction="max", empty="identity")
    assert_same(result, basic(values, index, 4, 0, "max", lowest))
    first_largest = reduced(values, index, 4, 0, lambda xs, places: places[xs.index(max(xs))][0], 9, np.int64)
    assert_same(sf.segment_argmax(values, index, 4), first_largest)


@pytest.mark.parametrize("axis", [0, -2])
def test_statistics(axis):
    for values, index, size in random_cases(2, np.float64, axis):
        for reduction, options, oracle in [
            ("var", {}, lambda xs, _: np.var(xs, ddof=1) if len(xs) > 1 else 0),
            ("std", {"correction": 0}, lambda xs, _: np.std(xs)),
            ("logsumexp", {}, lambda xs, _: np.logaddexp.reduce(xs)),
        ]:
            result = sf.segment_reduce(values, index, size, reduction=reduction, axis=axis, **options)
            assert_close(result, reduced(values, index, size, axis, oracle, 0), atol=1e-14)
        expected = softmax(values, index, size, axis)
        assert_close(sf.segment_softmax(values, index, size, axis=axis), expected)
        np.testing.assert_allclose(np.exp(sf.segment_log_softmax(values, index, size, axis=axis)), expected)
        first = reduced(
            values, index, size, axis, lambda xs, at: at[np.argmin(xs)][axis], values.shape[axis], int
        )
        assert_same(sf.segment_argmin(values, index, size, axis=axis), first)


def test_stable_for_large_values_and_for_minus_infinity():
    values = np.array([2**30, 2**30 + 128, -INF, -INF, 1e30, 3e30, np.nan], np.float32)
    index = np.array([0, 0, 1, 1, 2, 2, -1])
    assert_same(sf.segment_softmax(values, index, 4), np.float32([0, 1, 0, 0, 0, 1, 0]))
    assert_same(sf.segment_log_softmax(values, index, 4)[[0, 1, 2, 6]], np.float32([-128, 0, -INF, -INF]))
    assert_same(
        sf.segment_reduce(values, index, 4, reduction="logsumexp"), np.float32([2**30 + 128, -INF, 3e30, 0])
    )
    assert sf.segment_reduce(values, index, 4, reduction="logsumexp", empty="identity")[3] == -INF
    assert_same(sf.segment_reduce(values, index, 4, reduction="var"), np.float32([8192, 0, INF, 0]))
    result = sf.segment_reduce(values, index, 4, reduction="std", correction=0)
    np.testing.assert_allclose(result, [64, 0, 1e30, 0], rtol=1e-6)


def test_nan_is_the_extreme_of_its_segment_alone():
    values, index = np.array([1, np.nan, 9, np.nan, 2, np.nan]), np.array([0, 0, 0, 0, 1, 2])
    assert_same(sf.segment_reduce(values, index, 2, reduction="max"), [np.nan, 2])
    assert_same(sf.segment_argmax(values, index, 2), [1, 4])
    assert_same(sf.segment_argmin(values, index, 2), [1, 4])


def test_float16_beyond_its_highest_count():
    values, index = np.tile(np.float16([1, 3]), 40_000), np.zeros(80_000, np.int32)
    assert_same(sf.segment_reduce(values, index, 1, reduction="mean"), np.float16([2]))
    assert_same(sf.segment_reduce(values, index, 1, reduction="var"), np.float16([1]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("reference", [False, True])
def test_exported_with_a_size_known_at_run_time(target, reference):
    @sf.script()
    def pooled(values, index, size):
        largest = sf.segment_reduce(values, index, size, reduction="max", sorted_indices=True)
        return largest, sf.segment_softmax(values, index, size, sorted_indices=True)

    rng = np.random.default_rng(3)
    values = random_values(rng, np.float32, (7, 2))
    for index in (np.sort(rng.integers(-1, 4, 7)), np.sort(rng.integers(-1, 4, (7, 2)), axis=0)):
        model = sf.to_model(pooled, *symbolic(values, index, np.int32(0)), target=target)
        run = runner(model, reference=reference)
        for count, size in ((7, 3), (7, 0), (0, 2)):
            largest, shares = run(values[:count], index[:count], np.int32(size))
            assert_same(largest, basic(values[:count], index[:count], size, 0, "max"))
            np.testing.assert_allclose(shares, softmax(values[:count], index[:count], size, 0), rtol=1e-6)


@pytest.mark.parametrize("pointers", [[0, 2, 2, 5], [1, 1, 4], [5, 5], [3], np.zeros(0, int)])
@pytest.mark.parametrize("reduction", ["add", "max"])
def test_csr(pointers, reduction):
    values = random_values(np.random.default_rng(4), np.int32, (2, 5))
    index = np.searchsorted(pointers, np.arange(5), side="right") - 1
    result = sf.segment_csr(values, pointers, reduction=reduction, axis=1)
    assert_same(result, basic(values, index, max(len(pointers) - 1, 0), 1, reduction))


@pytest.mark.parametrize("target", TARGETS)
def test_pointers_for_each_batch_entry(target):
    values = random_values(np.random.default_rng(5), np.float32, (2, 5, 3))
    function = sf.segment_csr.function(reduction="mean", axis=1)
    run = runner(sf.to_model(function, *symbolic(values, np.eye(2, dtype=int)), target=target))
    for pointers in map(np.array, ([[0, 2, 5], [1, 1, 4]], [[0, 1, 5]], np.zeros((2, 0), int))):
        index = np.array([np.searchsorted(row, np.arange(5), side="right") - 1 for row in pointers])
        assert_same(run(values, pointers), basic(values, index, max(pointers.shape[1] - 1, 0), 1, "mean"))
    with pytest.raises(Exception, match="pointers_rise"):
        run(values, np.array([[0, 2, 5], [1, 0, 4]]))


def test_without_a_size_the_largest_id_is_the_last():
    @sf.script()
    def both(values, index):
        return sf.segment_reduce(values, index), sf.segment_reduce(values, index, 1)

    values = np.float32([2, 6, 4])
    assert [x.tolist() for x in both(values, np.uint8([0, 0, 2]))] == [[8, 0, 4], [8]]
    assert sf.segment_argmax(values, [1, 1, -1]).tolist() == [3, 1]
    assert sf.segment_softmax(values[[0, 0]], [4, 4]).tolist() == [0.5, 0.5]
    run = runner(sf.to_model(sf.segment_reduce.function(size=False), *symbolic(values, np.arange(3))))
    assert run(values, np.array([-3, -2, -5])).shape == run(values[:0], np.arange(0)).shape == (0,)
    assert len(sf.segment_reduce.function().function_ir.inputs) == 3


@pytest.mark.parametrize("reduction", ["mean", "std", "logsumexp"])
def test_several_reductions_sort_once(reduction):
    function = sf.segment_reduce.function(reduction=reduction)
    model = sf.to_model(function, np.ones((3, 2)), np.zeros(3, int), np.int64(1), inline=True)
    assert str(model).count('op_type: "TopK"') == str(
        sf.to_model(sf.segment_reduce.function(), np.ones((3, 2)), np.zeros(3, int), np.int64(1), inline=True)
    ).count('op_type: "TopK"')


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: sf.segment_reduce([1.0], [0, 0], 1),
            ValueError,
            r"length of values along axis 0, \[1\]; got \[2\]",
        ),
        (lambda: sf.segment_reduce(np.eye(2), np.zeros((2, 3), int), 1), ValueError, "or else broadcast to"),
        (
            lambda: sf.segment_reduce(np.eye(2), [[0, 0]], 1),
            ValueError,
            r"along axis 0, \[2, 2\]; got \[1, 2\]",
        ),
        (lambda: sf.segment_reduce(np.ones((1, 1, 1)), [[0]], axis=2), ValueError, "reach axis 2"),
        (
            lambda: sf.segment_csr(np.eye(2), [[0, 2]]),
            ValueError,
            "axis must be the last dimension of pointers, 1",
        ),
        (
            lambda: sf.segment_csr(np.eye(2), [[0, 2], [2, 1]], axis=1),
            ValueError,
            r"never fall; got \[2, 1\]",
        ),
        (lambda: sf.segment_reduce([1.0], [0], -1), ValueError, "size must be 0 or more; got -1"),
        (
            lambda: sf.segment_reduce([1.0], [0], [1, 2]),
            ValueError,
            "size must be a scalar or hold one element",
        ),
        (
            lambda: sf.segment_reduce([1], [0], 1, reduction="var"),
            TypeError,
            "floating-point type; got int64",
        ),
        (lambda: sf.segment_reduce([1], [0], 1, reduction="median"), ValueError, "mean, var, std, logsumexp"),
        (lambda: sf.segment_softmax([1], [0], 1), TypeError, "values must have a floating-point type"),
        (lambda: sf.segment_csr([1, 2], [0, 2, 1]), ValueError, r"pointers must never fall; got \[2, 1\]"),
        (lambda: sf.segment_csr([1, 2], [0, 3]), sf.BoundsError, r"pointers must be in \[0, 2\]; got 3"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_deviation_of_values_at_both_ends_of_the_range():
    values = np.float32([3e38, -3e38])
    assert_same(sf.segment_reduce(values, [0, 0], 1, reduction="std", correction=0), values[:1])
    assert_same(sf.segment_reduce(values, [0, 0], 1, reduction="var", correction=0), np.float32([np.inf]))
