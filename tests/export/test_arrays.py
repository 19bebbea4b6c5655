"""What callers pass in place of plain arrays."""

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from tests.support import assert_same

INDEX = np.array([0, 0, 2])


class Unreadable:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("detach it first")


class Readable:
    def __array__(self, dtype=None, copy=None):
        return np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (np.ma.array([1.0, 2, 3], mask=[0, 1, 0]), TypeError, "values must have no masked elements; got 1"),
        (
            Unreadable(),
            TypeError,
            "values must convert to a NumPy array; got a Unreadable .* detach it first",
        ),
        ([[1], [2, 3], [4]], ValueError, "values must be nested lists of equal lengths"),
    ],
)
def test_the_argument_is_named(values, error, message):
    with pytest.raises(error, match=message):
        sf.segment_reduce(values, INDEX, 3)


def test_a_mask_that_hides_nothing_is_no_obstacle():
    assert_same(sf.segment_reduce(np.ma.array([1.0, 2, 3]), INDEX, 3), [3.0, 0, 3])


def test_a_slice_is_not_an_index():
    with pytest.raises(TypeError, match="indices must hold arrays, with None for a whole dimension"):
        sf.index_put(np.ones((3, 4)), (slice(None), INDEX), 5.0)


def test_an_unknown_option_lists_the_known():
    with pytest.raises(TypeError, match=r"the options are reduction, axis, .*; got dim"):
        sf.segment_reduce(np.ones(3), INDEX, 3, dim=0)


def test_a_repeated_call_still_checks_its_options_and_arrays():
    assert_same(sf.segment_reduce(np.ones(3), INDEX, 3, axis=0), [2.0, 0, 1])
    with pytest.raises(TypeError, match="axis must be an integer; got False"):
        sf.segment_reduce(np.ones(3), INDEX, 3, axis=False)
    with pytest.raises(ValueError, match="size must be 0 or more"):
        sf.segment_reduce(np.ones(3), INDEX, -1, axis=0)


def test_an_example_may_be_any_tensor():
    model = sf.to_model(sf.add_scalar.function(value=1), Readable())
    assert onnx.printer.to_text(model.graph).count("float[3]") == 2
