"""The kernels on their own."""

import numpy as np
import pytest

from tests.kernels import differential
from tests.support import ELEMENT_TYPES, FLOATS, assert_same


@pytest.mark.parametrize("reduction", differential.REDUCTIONS)
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_reductions_give_the_same_bits_on_any_machine(library, dtype, reduction):
    rng = np.random.default_rng([ELEMENT_TYPES.index(dtype), differential.REDUCTIONS.index(reduction)])
    for _ in range(12 if dtype == np.float32 else 2):
        differential.check_reduction(library, rng, dtype, reduction)
    differential.check_elements(library, rng, dtype, reduction)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax(library, dtype, log):
    rng = np.random.default_rng(FLOATS.index(dtype))
    for _ in range(6):
        differential.check_softmax(library, rng, dtype, log)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_exp_and_log_are_accurate_over_their_whole_range(library, dtype):
    info, count = np.finfo(dtype), 5000
    x = np.linspace(np.log(float(info.smallest_subnormal)) - 3, 0, count).astype(dtype)
    inputs = [np.stack([x, 0 * x]), np.array([0, 0]), np.array([1])]
    powers = np.exp(x.astype(np.longdouble))
    result = differential.call(library, "softmax_rows", inputs)[0]
    np.testing.assert_allclose(result, powers / (1 + powers), rtol=3 * info.eps, atol=info.smallest_subnormal)
    sizes = np.arange(1, 300)
    ids = np.repeat(sizes, sizes)
    result = differential.call(
        library, "softmax_rows", [np.zeros(ids.size, dtype), ids, np.array([300])], log=1
    )
    np.testing.assert_allclose(result, -np.log(ids), rtol=2 * info.eps)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_positions_and_orders(library, dtype):
    rng = np.random.default_rng(ELEMENT_TYPES.index(dtype))
    for reduction in ("max", "min"):
        differential.check_position(library, rng, dtype, reduction)
        differential.check_sorting(library, rng, dtype)


@pytest.mark.parametrize("include_self", [0, 1])
def test_the_result_may_be_the_data(library, include_self):
    for reduction in differential.REDUCTIONS:
        differential.check_in_place(library, np.random.default_rng(0), reduction, include_self)


def test_index_tuples(library):
    rng = np.random.default_rng(0)
    for _ in range(10):
        differential.check_tuples(library, rng)


def test_a_sum_in_chunks_keeps_a_negative_zero_that_no_update_names(library):
    inputs = [np.float32([-0.0, 0]), np.ones(200_000, np.int64), np.ones(200_000, np.float32)]
    result = differential.call(library, "scatter_rows", inputs, reduce="add")
    assert result.tobytes() == np.float32([-0.0, 200_000]).tobytes()


def test_a_bad_index_or_shape_is_an_error(library):
    differential.check_wrong_shapes(library)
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
