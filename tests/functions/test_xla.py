"""What `xla_scatter` promises beyond its values on small inputs: bounds, promises, cost, composing."""

import runpy
from pathlib import Path

import numpy as np
import onnxscript
import pytest
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from scatterfuncs import ScatterDims as Dims
from scatterfuncs.functions.xla.windows import fold_filled, window_rows
from tests.functions.xla_problems import by_loop, far_indices
from tests.support import assert_same, random_values, runner, symbolic

ROWS = Dims((1,), (0,), (0,), 1)
RUNS = Dims((1,), (), (0,), 1)
CELLS = Dims((1,), (0, 1), (1, 0), 1)


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [("int64", "drop"), ("int64", "clip"), ("uint64", "drop"), ("uint64", "clip"), ("uint32", "drop")],
)
def test_extreme_indices_never_come_back_into_range(dtype, mode):
    near_and_far = np.concatenate([np.array([0, 1], dtype), far_indices(np.dtype(dtype))])
    indices = np.stack(np.meshgrid(near_and_far, near_and_far), -1).reshape(-1, 2)
    arrays = np.zeros((3, 4), np.int64), indices, np.arange(2 * len(indices)).reshape(-1, 2)
    dims = Dims((1,), (0,), (0, 1), 1)
    assert_same(
        sf.xla_scatter(*arrays, dims=dims, reduction="add", mode=mode), by_loop(*arrays, dims, "add", mode)
    )


def test_extreme_row_numbers_are_dropped_under_partial_windows():
    indices = np.append(far_indices(np.dtype(np.int64)), 1)
    result = sf.xla_scatter(np.zeros((3, 4)), indices, np.ones((len(indices), 3)), dims=ROWS, reduction="add")
    assert result.tolist() == [[0, 0, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0]]


def test_one_function_serves_every_rank_of_indices():
    rng, function = np.random.default_rng(0), sf.xla_scatter.function(dims=ROWS)
    for indices_shape, updates_shape in [((5,), (5, 2)), ((5, 1), (5, 2)), ((5, 1, 3, 2), (5, 2, 3, 2))]:
        arrays = np.zeros((4, 2)), rng.integers(-1, 5, indices_shape), rng.random(updates_shape)
        assert_same(function(*arrays), by_loop(*arrays, ROWS))


@pytest.mark.parametrize(
    ("dims", "mode", "shape", "indices", "window"),
    [
        (ROWS, "drop", (4, 2), [-5, -1, 0, 2, 4, 9], 2),
        (ROWS, "clip", (4, 2), [-5, -1, 0, 2, 4, 9], 2),
        (RUNS, "drop", (6,), [0, 1, 2, 5], 3),
    ],
)
def test_distinct_starts_are_enough_for_unique_indices(dims, mode, shape, indices, window):
    arrays = np.ones(shape), np.array(indices), np.arange(len(indices) * window * 1.0).reshape(-1, window)
    result = sf.xla_scatter(*arrays, dims=dims, reduction="add", mode=mode, unique_indices=True)
    assert_same(result, by_loop(*arrays, dims, "add", mode))


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_sorted_indices_need_not_give_sorted_rows(order):
    # Enough for the core to reduce by runs. Windows overlap, and some are dropped in the middle.
    rng = np.random.default_rng(0)
    indices = np.array(sorted(rng.integers(-1, 6, (3000, 2)).tolist()))
    operand, updates = np.zeros((5, 5, 32), np.int32), rng.integers(0, 9, (3000, 2, 32), np.int32)
    expected = operand.copy()
    for (row, column), window in zip(indices[:, order], updates, strict=True):
        if 0 <= row < 5 and 0 <= column < 4:
            expected[row, column : column + 2] += window
    dims = Dims((1, 2), (0,), order, 1)
    assert_same(
        sf.xla_scatter(operand, indices, updates, dims=dims, reduction="add", sorted_indices=True), expected
    )


def test_no_update_is_lost_on_four_threads():
    arrays = np.zeros((2, 16), np.float32), np.zeros(100_000, np.int64), np.ones((100_000, 16), np.float32)
    model = sf.to_model(sf.xla_scatter.function(dims=ROWS, reduction="add"), *symbolic(*arrays))
    assert runner(model, threads=4)(*arrays).tolist() == [[100_000] * 16, [0] * 16]


def test_nan_propagates_unless_it_is_dropped():
    updates = [[np.nan, 1], [5, 5], [np.nan, np.nan]]
    result = sf.xla_scatter(np.zeros((2, 2)), [0, 0, -1], updates, dims=ROWS, reduction="amax")
    assert_same(result, [[np.nan, 5], [0, 0]])


def test_whole_rows_reach_the_primitive_without_a_copy():
    types = FLOAT["N", "F"], INT64["E"], FLOAT["E", "F"]
    model = sf.to_model(sf.xla_scatter.function(dims=ROWS, reduction="add"), *types)
    assert [node.op_type for node in model.graph.node if "updates" in node.input] == ["scatter_rows"]


@pytest.mark.parametrize(
    ("sizes", "window", "corners", "rows_shape"),
    [
        ([100, 8, 4], [1, 8, 4], [7, 3], [2, 32]),
        ([100, 8, 4], [1, 6, 4], [0, 9], [12, 4]),
        ([1000, 1000], [2, 3], [5], [6, 1]),
        ([10**6, 10**6], [10**5, 10**5], [], [0, 1]),
    ],
)
def test_a_row_is_all_the_last_dimensions_that_a_window_fills(sizes, window, corners, rows_shape):
    *folded, width = fold_filled(np.array(sizes), np.array(window), np.equal(sizes, window))
    index = window_rows(np.array(corners, np.int64), *folded, along=tuple(range(len(sizes))))
    assert [index.size, width.item()] == rows_shape


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_a_plain_script_runs_without_prepare(dtype):
    rng = np.random.default_rng(0)
    arrays = (
        random_values(rng, dtype, (3, 3, 4)),
        rng.integers(-1, 4, (9, 2)),
        random_values(rng, dtype, (9, 3)),
    )
    scatter, write = sf.xla_scatter.function(dims=CELLS, reduction="max"), sf.dynamic_update_slice.function()

    @onnxscript.script()
    def forward(operand, indices, updates):
        result = scatter(operand, indices, updates)
        return write(result, op.Unsqueeze(updates[:1], [0]), op.Constant(value_ints=[9, -9, 1]))

    types = symbolic(*arrays)
    expected = by_loop(*arrays, CELLS, "max")
    expected[2, 0, 1:] = arrays[2][0]
    assert_same(runner(forward.to_model_proto(input_types=types, output_types=types[:1]))(*arrays), expected)


def test_calls_in_a_loop_of_a_script():
    @sf.script()
    def forward(x: FLOAT["N", 2], index: INT64["E"], u: FLOAT["E", 2]) -> FLOAT["N", 2]:
        for _ in range(3):
            x = sf.xla_scatter(x, index, u, dims=Dims((1,), (0,), (0,), 1), reduction="add")
        return sf.dynamic_update_slice(x, u[:1], [5, 0])

    run = runner(sf.to_model(forward, inline=True))
    result = run(np.zeros((2, 2), np.float32), np.array([0, 0]), np.float32([[1, 2], [3, 4]]))
    assert result.tolist() == [[12, 18], [1, 2]]


def test_dynamic_update_slice_takes_python_values():
    assert sf.dynamic_update_slice([[0, 0, 0], [0, 0, 0]], [[1, 2]], (-1, 2)).tolist() == [
        [0, 1, 2],
        [0, 0, 0],
    ]
    assert sf.dynamic_update_slice(1.0, 2.0, []) == 2


def test_the_scatter_that_vmap_makes():
    jax = pytest.importorskip("jax")
    rng = np.random.default_rng(0)
    x, u = random_values(rng, np.float32, (2, 4, 3)), random_values(rng, np.float32, (2, 5, 3))
    index = rng.integers(0, 6, (2, 5), np.int32)
    batched = jax.vmap(lambda x, index, u: x.at[index].add(u))
    (equation,) = [e for e in jax.make_jaxpr(batched)(x, index, u).eqns if e.primitive.name == "scatter-add"]
    numbers = equation.params["dimension_numbers"]
    assert Dims.from_jax(numbers, 3) == Dims((2,), (1,), (1,), 2, (0,), (0,))
    result = sf.xla_scatter(x, index[..., None], u, dims=Dims.from_jax(numbers), reduction="add")
    assert_same(result, batched(x, index, u))


def test_the_example(capsys, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setattr("sys.argv", ["xla_from_jax.py"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "xla_from_jax.py"), run_name="__main__")
    assert "[[1. 1. 2. 2. 2. 2. 1. 1.]\n [0. 2. 2. 2. 2. 0. 0. 0.]]" in capsys.readouterr().out
