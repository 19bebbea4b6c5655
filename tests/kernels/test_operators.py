"""The kernels on their own."""

import numpy as np
import pytest

from tests.kernels import differential
from tests.support import ELEMENT_TYPES, FLOATS, assert_same


@pytest.mark.parametrize("reduction", differential.REDUCTIONS)
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_reductions_give_a_serial_loops_bits(library, dtype, reduction):
    rng = np.random.default_rng([ELEMENT_TYPES.index(dtype), differential.REDUCTIONS.index(reduction)])
    for _ in range(20 if dtype == np.float32 else 4):
        differential.check_reduction(library, rng, dtype, reduction)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax(library, dtype, log):
    rng = np.random.default_rng(FLOATS.index(dtype))
    for _ in range(6):
        differential.check_softmax(library, rng, dtype, log)


def test_a_bad_index_or_shape_is_an_error(library):
    rng = np.random.default_rng(0)
    for _ in range(80):
        differential.check_refusal(library, rng)


@pytest.mark.parametrize("huge", differential.HUGE)
def test_no_size_or_id_overflows(library, huge):
    differential.check_huge_numbers(library, huge)


def test_an_error_says_what_was_wrong(library):
    data, options = np.zeros((3, 2)), {"axis": 0, "reduce": "add"}
    with pytest.raises(differential.Refused, match=r"index must be in \[-3, 3\); got 3"):
        differential.call(
            library, "scatter_rows", [data, np.array([0, 3, 1]), data], include_self=1, drop=0, **options
        )
    with pytest.raises(differential.Refused, match="size must be one number, 0 or more; got -1"):
        differential.call(
            library, "segment_rows", [data, np.arange(3), np.array([-1])], empty="zero", **options
        )


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_half_is_read_and_rounded_as_numpy_does(library, dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype)
    others = np.random.default_rng(0).permutation(halves)
    for reduction, ufunc in (("add", np.add), ("mul", np.multiply)):
        options = {"axis": 0, "reduce": reduction, "include_self": 1, "drop": 0}
        result = differential.call(library, "scatter_rows", [halves, np.arange(2**16), others], **options)
        with np.errstate(all="ignore"):
            assert_same(result, ufunc(halves.astype(np.float32), others.astype(np.float32)).astype(dtype))
