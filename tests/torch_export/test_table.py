"""The drop-in, with the exporter's default options, against torch itself."""

import math

import numpy as np
import onnx
import pytest

from tests.support import assert_same, runner

torch = pytest.importorskip("torch")

from scatterfuncs.torch import translation_table  # noqa: E402
from tests.torch_export import cases  # noqa: E402
from tests.torch_export.exporting import export, export_calls  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

DATA, INDEX, UPDATES = np.float32([10, 20, 30]), np.array([0, 0, 2]), np.float32([2, 6, 4])
USUAL = (DATA, INDEX, UPDATES)


def eager(function, *arrays):
    return cases.to_numpy(function(*map(cases.to_torch, arrays)))


def assert_calls_match(calls, **options):
    for call, result in zip(calls, export_calls(calls, **options), strict=True):
        assert_same(result, eager(*call))


def assign(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def test_what_the_exporter_gets_wrong_alone():
    half = (np.float16(DATA), INDEX, np.float16(UPDATES))
    faults = [
        ([6, 20, 17], lambda x, i, u: x.scatter_reduce(0, i, u, "mean"), *USUAL),
        ([4, 20, 4], lambda x, i, u: x.scatter_reduce(0, i, u, "mean", include_self=False), *USUAL),
        ([12, 26, 34], lambda x, u: x.index_add(0, torch.tensor([0, 1, 2]), u), DATA, UPDATES),
        ([120, 20, 120], lambda x, i, u: x.scatter(0, i, u, reduce="multiply"), *USUAL),
        ([120, 20, 120], lambda x, i, u: x.index_reduce(0, i, u, "prod"), *USUAL),
        ([18, 20, 34], lambda x, i, u: x.scatter_add(0, i, u), *half),
        ([18, 20, 34], lambda x, i, u: x.index_add(0, i, u), DATA, np.int32(INDEX), UPDATES),
        ([12, 26, 30], lambda x, i, u: x.scatter_add(0, i, u), DATA, np.array([0, 1]), UPDATES),
        (6, lambda x, i, u: x.scatter_add(0, i, u), np.array(1.0), np.array(0), np.array(5.0)),
        (
            [math.nan, 20, 30],
            lambda x, i, u: x.scatter_reduce(0, i, u, "amax"),
            *(DATA, INDEX[:2], np.float32([math.nan, 5])),
        ),
        (
            [False, False, True],
            lambda x, i, u: x.scatter_reduce(0, i, u, "amin"),
            *(DATA != 20, np.array([0, 1]), np.array([False, True])),
        ),
        ([0.1, 20, 0.1], lambda x, i: x.index_fill(0, i, 0.1), np.float64(DATA), INDEX),
    ]
    for (expected, _, data, *_), result in zip(faults, export_calls([f[1:] for f in faults]), strict=True):
        assert_same(result, np.array(expected, data.dtype))


@pytest.mark.parametrize(
    ("dtypes", "options"),
    [
        (["float16"], {}),
        (["bool", "bfloat16", "int8"], {"opset_version": 23}),
        (["float64", "uint8"], {"target": "portable", "opset_version": 18, "optimize": False}),
    ],
    ids=["float16", "narrow", "portable"],
)
def test_every_operator(dtypes, options):
    rng = np.random.default_rng(1)
    calls = [
        (case.oracle, *case.draw(rng, dtypes[i % len(dtypes)])) for i, case in enumerate(cases.ONE_OF_EACH)
    ]
    assert_calls_match(calls, **options)


def test_scalars_and_assignments():
    x, mask = np.arange(6.0).reshape(2, 3), np.array([True, False, True])
    assert_calls_match(
        [
            (lambda x, i: x.scatter(0, i, 0.1), np.float64(DATA), INDEX),
            (lambda x, i: x.scatter(0, i, 1e-9, reduce="add"), np.zeros(3), INDEX),
            (lambda x, i: x.scatter(0, i, 2.7), np.int16(DATA), INDEX),
            (lambda x, i, u: x.index_add(0, i, u, alpha=1.000001), np.zeros(3), INDEX, np.ones(3)),
            (lambda x, i, u: x.index_add(0, i, u, alpha=-1), np.uint8(DATA), INDEX, np.uint8(UPDATES)),
            (lambda x, i, v: x.index_fill(0, i, v), DATA, INDEX - 1, np.array(0.5, np.float32)),
            (lambda x, m: assign(x, (slice(None), m), 0.1), x, mask),
            (lambda x, m: assign(x, m, 0.1), x, x > 2),
            (lambda x, m, v: x.index_put((m,), v), DATA, np.uint8(mask), UPDATES[:2]),
            (lambda x, u: assign(x, (1, slice(1, None)), u), x, UPDATES[:2]),
            (lambda i, w: torch.bincount(i, w), INDEX, np.int8([100, 100, 1])),
        ]
    )


def test_segment_reduce():
    data = cases.values(np.random.default_rng(0), "float16", (2, 5, 3))
    lengths, offsets = np.array([[2, 0, 3], [4, 1, 0]]), np.int32([[1, 1, 3, 5], [0, 2, 4, 4]])
    assert_calls_match(
        [
            (lambda x, n: torch.segment_reduce(x, "max", lengths=n), data[0], lengths[0]),
            (lambda x, n: torch.segment_reduce(x, "mean", lengths=n, axis=1), np.float32(data), lengths),
            (lambda x, o: torch.segment_reduce(x, "mean", offsets=o, axis=1, initial=2), data, offsets),
            (lambda x, o: torch.segment_reduce(x, "prod", offsets=o, initial=0.5), data[0, :, 0], offsets[0]),
        ]
    )


def test_an_index_out_of_range_against_an_empty_one():
    def function(x, i, j):
        return x.index_put((i, j), x[0, 0] + 1)

    x, far, nothing = np.ones((2, 3), np.float32), np.array([9]), INDEX[:0]
    assert_calls_match([(function, x, far, nothing), (function, x, nothing, far)])
    run = runner(export(function, x, INDEX[:1], INDEX, dynamic=[{}, {}, {0: "E"}]))
    assert_same(run(x, far, nothing), x)


def test_rows_that_a_mask_selects():
    def function(x, chosen):
        (rows,) = torch.where(chosen)
        return (
            x.index_add(0, rows, x[rows] * 2),
            x.index_add(0, rows, x[rows], alpha=3),
            x.index_copy(0, rows, -x[rows]),
        )

    rng = np.random.default_rng(0)
    run = runner(export(function, np.ones((4, 40), np.float32), np.ones(4, bool), dynamic=[{0: "N"}] * 2))
    for count in (3, 5000):
        arrays = cases.values(rng, "float32", (count, 40)), rng.random(count) < 0.6
        for result, expected in zip(run(*arrays), function(*map(cases.to_torch, arrays)), strict=True):
            assert_same(result, expected.numpy())


def test_flat_writes_bags_and_repeats_with_dynamic_sizes():
    def function(x, index, offsets, repeats):
        bag, weights = torch.nn.functional.embedding_bag, index.to(x.dtype)
        fixed = torch.arange(9.0)[:, None] + x[:1]  # torch fixes the rows of a table with a padding_idx
        return (
            x.put(index - 1, weights, accumulate=True),
            x.as_strided_scatter(x[:, 0] * 2, (x.shape[0],), (2,), 1),
            bag(index, x, offsets, mode="sum", per_sample_weights=weights),
            bag(index, fixed, offsets, mode="mean", padding_idx=0),
            bag(index, fixed, offsets, mode="max", padding_idx=-1),
            torch.ops.aten._embedding_bag(x, index, offsets, False, 1, False, None, False, -1)[0],
            x.repeat_interleave(repeats, 0, output_size=index.shape[0]),
            torch.repeat_interleave(repeats),
        )

    def draw(rows, count):
        rng = np.random.default_rng(count)
        index, offsets = rng.integers(rows, size=count), np.sort([0, *rng.integers(count + 1, size=rows)])
        return cases.values(rng, "float32", (rows, 40)), index, offsets, np.bincount(index, minlength=rows)

    run = runner(export(function, *draw(4, 7), dynamic=[{0: name} for name in "NEBN"]))
    for arrays in (draw(9, 3000), draw(3, 0), draw(1, 1)):
        for result, expected in zip(run(*arrays), function(*map(cases.to_torch, arrays)), strict=True):
            np.testing.assert_allclose(result, expected.numpy(), rtol=1e-6, strict=True)


def test_strides_into_a_tensor_that_is_not_contiguous_are_refused():
    with pytest.raises(torch.onnx.OnnxExporterError, match="must be contiguous"):
        export(lambda x, u: x.T.as_strided_scatter(u, (3,), (1,)), np.ones((2, 3), np.float32), UPDATES)


def test_sizes_as_arguments():
    def function(x, index, y):
        n = y.shape[0]
        return (
            torch.slice_scatter(x, x[n:] * 2, 0, n),
            torch.select_scatter(x, x[0], 0, n - 1),
            x.index_fill(0, index, n),
            x.scatter(0, index[:, None], n),
            x.index_add(0, index, x[index], alpha=n),
            torch.bincount(index, minlength=n),
            x.masked_scatter(x > 0, x.flip(0)),
        )

    rng = np.random.default_rng(0)

    def draw(rows, count, n):
        return cases.values(rng, "float16", (rows, 2)), rng.integers(rows, size=count), np.zeros(n)

    run = runner(export(function, *draw(7, 5, 3), dynamic=[{0: "N"}, {0: "E"}, {0: "M"}]))
    for arrays in (draw(9, 12, 6), draw(4, 0, 4), draw(1, 1, 1)):
        for result, expected in zip(run(*arrays), function(*map(cases.to_torch, arrays)), strict=True):
            assert_same(result, expected.numpy())


@pytest.mark.parametrize("options", [{"opset_version": 16}, {"target": "native"}], ids=str)
def test_constant_indices_that_cover_the_data(options):
    def function(x, u):
        return x.index_put((torch.arange(3),), u, accumulate=True)

    model = export(function, DATA, UPDATES, **options)
    onnx.checker.check_model(model, full_check=True)
    assert_same(runner(model)(DATA, UPDATES), DATA + UPDATES)


def test_bounds_survive_the_optimizer():
    def function(x, i, j, k):
        return x.scatter_add(0, i, x), x.index_add(0, j, x), x.index_put((k[0], k[1]), x[0, 0])

    good = [np.ones((2, 2), np.float32), np.zeros((2, 2), np.int64), INDEX[:2], np.zeros((2, 1), np.int64)]
    run = runner(export(function, *good))
    run(*good)
    for position, step in ((1, -1), (1, 2), (2, -1), (2, 2), (3, np.array([[0], [2]]))):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(*(array + step if i == position else array for i, array in enumerate(good)))


def test_inside_a_conditional():
    def function(x, i, u):
        return torch.cond(x.sum() > 0, lambda: x.index_add(0, i, u), lambda: x.index_copy(0, i, u))

    run = runner(export(function, *USUAL))
    assert_same(run(*USUAL), np.float32([18, 20, 34]))
    assert_same(run(-DATA, INDEX, UPDATES), np.float32([6, -20, 4]))


def test_an_unknown_target_is_refused():
    with pytest.raises(ValueError, match="target must be one of"):
        translation_table(target="gpu")
