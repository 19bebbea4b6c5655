"""argsort, unique and searchsorted against NumPy."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.support import ELEMENT_TYPES, FLOATS, TARGETS, assert_same, random_values, runner, symbolic

ALL = {"return_index": True, "return_inverse": True, "return_counts": True}


def with_ties(dtype, shape):
    """Few distinct values, among them a type's extremes, both zeros and NaN."""
    rng = np.random.default_rng(0)
    edges = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1.5] if dtype in FLOATS else random_values(rng, dtype, 6)
    return rng.choice(np.array(edges).astype(dtype), shape)


def exact(array):
    """NumPy cannot sort bfloat16 with NaN."""
    return array.astype(np.float64) if array.dtype in FLOATS else array


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_every_element_type(dtype):
    x = with_ties(dtype, (3, 40))
    assert_same(sf.argsort(x), np.argsort(exact(x), kind="stable"))
    _, index, inverse, counts = np.unique(exact(x), **ALL)
    for actual, wanted in zip(
        sf.unique(x, **ALL), [x.flat[index], index, inverse.reshape(x.shape), counts], strict=True
    ):
        assert_same(actual, wanted)
    sequence = x[0][np.argsort(exact(x[0]))]
    for side in ("left", "right"):
        assert_same(sf.searchsorted(sequence, x, side=side), np.searchsorted(exact(sequence), exact(x), side))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("opset", [13, 18])
def test_every_target_with_symbolic_and_empty_shapes(target, opset):
    def exported(variant, *arrays, **options):
        return runner(
            sf.to_model(variant.function(**options), *symbolic(*arrays), target=target, opset=opset)
        )

    x = with_ties(np.dtype(np.int32), (30, 2))
    order, rows = exported(sf.argsort, x, axis=0), exported(sf.unique, x, axis=0, **ALL)
    search = exported(sf.searchsorted, x[:, 0], x)
    for part in (x, x[:1], x[:0]):
        assert_same(order(part), np.argsort(part, 0, kind="stable"))
        for actual, wanted in zip(rows(part), np.unique(part, axis=0, **ALL), strict=True):
            assert_same(actual, wanted)
        assert_same(search(np.sort(part[:, 0]), x), np.searchsorted(np.sort(part[:, 0]), x))


def test_slices_along_a_later_axis():
    x = np.random.default_rng(0).integers(2, size=(2, 12, 2)).astype(np.float32)
    assert_same(sf.unique(x, axis=-2), np.unique(x, axis=1))


def test_a_batch_of_sequences():
    assert sf.searchsorted([[0, 2], [5, 7]], [[1, 3, 0], [1, 6, 9]]).tolist() == [[1, 2, 0], [0, 1, 2]]
    with pytest.raises(ValueError, match=r"leading dimensions of sequence, \[2\]; got the shape \[3, 1\]"):
        sf.searchsorted([[0, 2], [5, 7]], [[1], [2], [3]])
