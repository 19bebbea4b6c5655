"""The exporter's optimizer, and then onnxruntime's, on our nodes where their operands are constants."""

import numpy as np
import pytest

from tests.support import TARGETS, assert_same, runner

torch = pytest.importorskip("torch")

from tests.torch_export import cases  # noqa: E402
from tests.torch_export.exporting import export  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)


def assert_matches(function, run, *arrays):
    for result, expected in zip(run(*arrays), function(*map(cases.to_torch, arrays)), strict=True):
        assert_same(result, expected.numpy())


@pytest.mark.parametrize("target", TARGETS)
def test_constant_rows_that_cover_the_data(target):
    def function(x, u):
        index = torch.arange(3)
        return (
            x.index_add(0, index, u),
            x.index_reduce(0, index, u, "prod"),
            x.index_reduce(0, index, u, "amax"),
            x.index_reduce(0, index, u, "mean"),
            x.index_put((index,), u, accumulate=True),
        )

    arrays = [cases.values(RNG, "float32", (3, 4)) for _ in range(2)]
    assert_matches(function, runner(export(function, *arrays, target=target)), *arrays)


@pytest.mark.parametrize("count", [0, 5, 3000])
def test_a_constant_index_in_branches_that_may_be_dead(count):
    index = torch.from_numpy(RNG.integers(4, size=count))

    def function(x):
        rows = x[index]
        branches = (lambda: x.index_add(0, index, rows), lambda: x.clone())
        # Outside export, torch's cond fails on an empty tensor.
        inner = (
            torch.cond(torch.ones(2).sum() > 0, *branches) if torch.compiler.is_exporting() else branches[0]()
        )
        return inner, x.index_reduce(0, index, rows, "amin"), x.index_copy(0, index, rows * 2)

    run = runner(export(function, np.ones((4, 3), np.float32), dynamic=[{1: "F"}]), threads=2)
    for width in (1, 80, 0):
        assert_matches(function, run, cases.values(RNG, "float32", (4, width)))


def test_constant_operands_keep_their_nan():
    def function(x):
        index, updates = torch.tensor([0, 0, 2, 2]), torch.tensor([torch.nan, 1, 5, torch.nan])
        return [x + torch.zeros(3).scatter_reduce(0, index, updates, how) for how in ("amax", "amin", "mean")]

    assert_matches(function, runner(export(function, np.ones(3, np.float32))), np.ones(3, np.float32))


@pytest.mark.parametrize("target", ["onnxruntime", "native"])
@pytest.mark.parametrize("bad", [-1, 2])
def test_a_constant_index_out_of_range_still_fails(target, bad):
    x = np.ones((2, 2), np.float32)
    model = export(lambda x: x.index_add(0, torch.tensor([0, bad]), x), x, target=target)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        runner(model)(x)


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda x, n: torch.segment_reduce(x, "sum", lengths=n), [2, 1], [1, 1], "lengths_sum"),
        (lambda x, n: torch.segment_reduce(x, "sum", lengths=n), [2, 1], [4, -1], "pointers_rise"),
        (lambda x, n: x.repeat_interleave(n, output_size=4), [2, 0, 2], [2, 0, 1], "repeats_sum"),
        (lambda x, n: x.index_put((n > 0,), x[:2]), [1, 0, 1], [1, 0, 0], "values_broadcast"),
    ],
    ids=["lengths that sum short", "a negative length", "repeats that sum short", "too many values"],
)
def test_checks_survive(function, good, bad, message):
    x = np.float32([2, 6, 4])
    run = runner(export(function, x, np.array(good)))
    assert_same(run(x, np.array(good)), function(torch.from_numpy(x), torch.tensor(good)).numpy())
    with pytest.raises(Exception, match=message):
        run(x, np.array(bad))


def test_a_mask_writes_a_negative_zero():
    def write(x):
        x = x.clone()
        x[x > 0] = -0.0
        return x

    x = np.float32([1, 0, -2])
    assert runner(export(write, x))(x).tobytes() == np.float32([-0.0, 0, -2]).tobytes()
