"""Scatters with known results. The first nineteen have the inputs of XLA's own tests."""

import numpy as np
import pytest

import scatterfuncs as sf
from scatterfuncs import ScatterDims as Dims
from tests.support import assert_same

GRID = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]

# The dimension numbers, the reduction, the operand; the indices, the updates; the result. Lists are int32.
# fmt: off
CASES = {
    "replace rows": (
        Dims((1,), (0,), (0,), 1), "none", GRID,
        [0, 2], [[10, 20, 30], [70, 80, 90]],
        [[10, 20, 30], [4, 5, 6], [70, 80, 90]],
    ),
    "replace columns": (
        Dims((0,), (1,), (1,), 1), "none", GRID,
        [0, 2], [[10, 30], [40, 60], [70, 90]],
        [[10, 2, 30], [40, 5, 60], [70, 8, 90]],
    ),
    "add rows": (
        Dims((1,), (0,), (0,), 1), "add", GRID,
        [0, 2], [[10, 20, 30], [70, 80, 90]],
        [[11, 22, 33], [4, 5, 6], [77, 88, 99]],
    ),
    "multiply rows": (
        Dims((1,), (0,), (0,), 1), "mul", GRID,
        [0, 2], [[10, 20, 30], [70, 80, 90]],
        [[10, 40, 90], [4, 5, 6], [490, 640, 810]],
    ),
    "add float rows": (
        Dims((1,), (0,), (0,), 1), "add", np.float32([[1.1, 2.2, 3.3], [4.4, 5.5, 6.6], [7.7, 8.8, 9.9]]),
        [2, 1], np.float32([[0.4, 1.1, 0.7], [2.3, 3.1, 1.6]]),
        np.float32([[1.1, 2.2, 3.3], [6.7, 8.6, 8.2], [8.099999, 9.900001, 10.599999]]),
    ),
    "repeated indices": (
        Dims((1,), (0,), (0,), 1), "add", GRID,
        [1, 1], [[10, 20, 30], [70, 80, 90]],
        [[1, 2, 3], [84, 105, 126], [7, 8, 9]],
    ),
    "several batch dimensions": (
        Dims((1,), (1,), (1,), 2), "add", GRID,
        [[0, 2], [2, 1]], [[[10, 30], [40, 60], [70, 90]], [[5, 5], [5, 5], [5, 5]]],
        [[11, 7, 38], [44, 10, 71], [77, 13, 104]],
    ),
    "index vectors": (
        Dims((1,), (0, 1), (0, 1), 1), "none",
        [[[-1, 1], [-2, 2], [-3, 3]], [[-4, 4], [-5, 5], [-6, 6]], [[-7, 7], [-8, 8], [-9, 9]]],
        [[0, 0], [1, 0]], [[-10, 10], [-40, 40]],
        [[[-10, 10], [-2, 2], [-3, 3]], [[-40, 40], [-5, 5], [-6, 6]], [[-7, 7], [-8, 8], [-9, 9]]],
    ),
    "index vectors on axis 0": (
        Dims((1,), (0, 1), (0, 1), 0), "none",
        [[[-1, 1], [-2, 2], [-3, 3]], [[-4, 4], [-5, 5], [-6, 6]], [[-7, 7], [-8, 8], [-9, 9]]],
        [[0, 0], [1, 0]], [[-10, 10], [-20, 20]],
        [[[-20, 20], [-10, 10], [-3, 3]], [[-4, 4], [-5, 5], [-6, 6]], [[-7, 7], [-8, 8], [-9, 9]]],
    ),
    "dynamic update slice": (
        Dims((0, 1), (), (0, 1), 0), "none", GRID,
        [1, 1], [[10]],
        [[1, 2, 3], [4, 10, 6], [7, 8, 9]],
    ),
    "batched dynamic update slice": (
        Dims((1, 2), (), (0, 1), 0), "none", GRID,
        [[2, 1], [1, 1]], [[[10]], [[20]]],
        [[1, 2, 3], [4, 20, 6], [7, 10, 9]],
    ),
    "zero-size dimension": (
        Dims((1,), (0,), (0,), 1), "none", np.zeros((3, 0), np.int32),
        [0, 2], np.zeros((2, 0), np.int32),
        np.zeros((3, 0), np.int32),
    ),
    "no window dimensions": (
        Dims((), (0,), (0,), 2), "add", [0, 1, 2],
        [[[0], [1]], [[2], [1]]], [[10, 20], [30, 40]],
        [10, 61, 32],
    ),
    "out-of-bounds indices": (
        Dims((1, 2), (), (0, 1), 1), "none", GRID,
        [[2, 7], [2, 1], [1, 1], [5, 1], [2147483647, 1], [1, 2]],
        [[[10]], [[20]], [[30]], [[40]], [[50]], [[60]]],
        [[1, 2, 3], [4, 30, 60], [7, 20, 9]],
    ),
    "out-of-bounds unsigned indices": (
        Dims((1, 2), (), (0, 1), 1), "none", GRID,
        np.uint32([[2, 7], [2, 1], [1, 1], [5, 1], [2147483648, 1], [1, 2]]), [[[10]],
        [[20]], [[30]], [[40]], [[50]], [[60]]],
        [[1, 2, 3], [4, 30, 60], [7, 20, 9]],
    ),
    "negative indices": (
        Dims((1, 2), (), (0, 1), 1), "none", GRID,
        [[2, 7], [2, 1], [1, 1], [-500, 1], [-2147483648, 1], [1, 2]],
        [[[10]], [[20]], [[30]], [[40]], [[50]], [[60]]],
        [[1, 2, 3], [4, 30, 60], [7, 20, 9]],
    ),
    "one scalar index": (
        Dims((0, 1, 2), (), (0,), 0), "none", [[[1, 2], [3, 4], [5, 6]], [[7, 8], [9, 10], [11, 12]]],
        1, [[[10, 20], [30, 40], [50, 60]]],
        [[[1, 2], [3, 4], [5, 6]], [[10, 20], [30, 40], [50, 60]]],
    ),
    "scalar update": (
        Dims((), (0,), (0,), 0), "none", [1, 2, 3, 4],
        1, 25,
        [1, 25, 3, 4],
    ),
    "empty indices": (
        Dims((), (0,), (0,), 1), "none", [1, 2, 3],
        np.zeros((0,), np.int32), np.zeros((0,), np.int32),
        [1, 2, 3],
    ),
    "a window dimension before the one that counts": (
        Dims((0,), (0,), (0,), 1), "add", [[0, 0], [0, 0], [0, 0]],
        [[2], [0]], [[1, 2], [3, 4]],
        [[2, 4], [0, 0], [1, 3]],
    ),
    "batching dimensions": (
        Dims((), (1,), (1,), 2, (0,), (0,)), "add", GRID,
        [[[0], [0]], [[2], [3]], [[-1], [1]]], [[10, 20], [30, 40], [50, 60]],
        [[31, 2, 3], [4, 5, 36], [7, 68, 9]],
    ),
    "a scalar operand": (
        Dims((), (), (), 1), "add", 1,
        np.zeros((3, 0), np.int32), [10, 20, 30],
        61,
    ),
    "a window that would spill into the next row": (
        Dims((1,), (0,), (0, 1), 1), "none", GRID,
        [[0, 2], [1, -1], [2, 1]], [[10, 20], [30, 40], [50, 60]],
        [[1, 2, 3], [4, 5, 6], [7, 50, 60]],
    ),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_known_result(name):
    dims, reduction, *tensors = CASES[name]
    *arrays, expected = (x if isinstance(x, np.ndarray) else np.array(x, np.int32) for x in tensors)
    assert_same(sf.xla_scatter(*arrays, dims=dims, reduction=reduction), expected)


def test_clip_moves_a_window_inside():
    dims = Dims((), (0,), (0,), 1)
    result = sf.xla_scatter([1, 2, 3, 4], [[-1], [9]], [10, 20], dims=dims, reduction="sum", mode="clip")
    assert result.tolist() == [11, 2, 3, 24]
