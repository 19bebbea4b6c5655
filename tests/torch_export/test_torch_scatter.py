"""torch_scatter's compiled operators, by a stand-in. benchmarks/pytorch/torch_scatter.py checks the real package."""

import numpy as np
import pytest

from tests.support import assert_same, runner

torch = pytest.importorskip("torch")

from torch.utils import _pytree as pytree  # noqa: E402

from tests.torch_export import cases, stand_in  # noqa: E402
from tests.torch_export.exporting import export  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

ops = torch.ops.torch_scatter


@pytest.fixture(autouse=True)
def registered():
    stand_in.register()


def assert_matches(function, draw, sizes, dynamic, **options):
    def flat(*tensors):
        return pytree.tree_leaves(function(*tensors))

    run = runner(export(flat, *draw(*sizes[0]), dynamic=dynamic, **options))
    for arrays in (draw(*each) for each in sizes):
        for result, expected in zip(run(*arrays), flat(*map(cases.to_torch, arrays)), strict=True):
            assert_same(result, expected.numpy())
    return run


def test_scatter_max_gives_values_and_positions():
    arrays = np.float32([[2], [6], [4]]), np.array([0, 0, 2])
    values, positions = runner(export(lambda x, i: ops.scatter_max(x, i, 0, None, 3), *arrays))(*arrays)
    assert (values.tolist(), positions.tolist()) == ([[6], [0], [4]], [[1], [3], [2]])


def test_scatters_with_a_symbolic_size_without_one_and_into_out():
    def function(x, index, like):
        largest = like.clone()
        ops.scatter_max(x, index, 0, largest, None)  # as scatter_logsumexp does
        return (
            largest,
            ops.scatter_min(x, index, 0, None, like.shape[0]),
            ops.scatter_max(x.T, index, -1, None, None),
            ops.scatter_mul(x, index, 0, None, like.shape[0]),
        )

    def draw(count, size):
        rng = np.random.default_rng(count)
        x = rng.choice(np.float32([-2, 0.5, 1, 1, np.nan, np.inf, -np.inf]), (count, 2))
        return x, rng.integers(size, size=count), cases.values(rng, "float32", (size, 2))

    run = assert_matches(function, draw, [(7, 3), (30, 9), (1, 1)], [{0: "E"}, {0: "E"}, {0: "N"}])
    # With no rows at all the real package gives 0 for a product, though 1 for any other empty segment.
    x, index, like = draw(0, 2)
    zeros, nothing = np.zeros((2, 2), np.float32), np.zeros((2, 0), np.float32)
    expected = like, zeros, zeros.astype(np.int64), nothing, nothing.astype(np.int64), zeros + 1
    for result, right in zip(run(x, index, like), expected, strict=True):
        assert_same(result, right)


@pytest.mark.parametrize(("lanes", "dtype"), [((), "float32"), ((2,), "int64")])
def test_segments_and_gathers(lanes, dtype):
    def function(x, index, pointers):
        size = pointers.shape[-1] - 1
        sums = ops.segment_sum_csr(x, pointers, None)
        return (
            ops.segment_mean_coo(x, index, None, size),
            ops.segment_min_coo(x, index, None, None),
            ops.segment_mean_csr(x, pointers // 2 + 1, None),
            ops.segment_max_csr(x, pointers, None),
            ops.gather_coo(sums, index, None),
            ops.gather_csr(sums, pointers, None),
        )

    def draw(count, size):
        rng = np.random.default_rng(count)
        index = np.sort(rng.integers(size, size=(*lanes, count)))
        pointers = (index[..., None] < np.arange(size + 1)).sum(-2)
        return cases.values(rng, dtype, (*lanes, count, 3)), index, pointers

    dynamic = [{len(lanes): name} for name in "EEP"]
    assert_matches(function, draw, [(7, 4), (20, 6), (1, 1)], dynamic, target="plain")
