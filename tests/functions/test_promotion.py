import math

import ml_dtypes
import numpy as np
import pytest

import scatterfuncs as sf
from tests.support import ELEMENT_TYPES, FLOATS, INTEGERS, assert_same, random_values, runner


@sf.script()
def constants(x):
    return (
        sf.zeros_like(x),
        sf.ones_like(x),
        sf.lowest_like(x),
        sf.highest_like(x),
        *[sf.identity_like(x, reduction=r) for r in ("sum", "mul", "max", "amin")],
    )


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_constants_of_every_type(dtype, reference):
    x = np.ones((2, 3), dtype)
    if dtype in FLOATS:
        limits, identities = (ml_dtypes.finfo(dtype).min, ml_dtypes.finfo(dtype).max), (-np.inf, np.inf)
    else:
        limits = identities = (
            (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype in INTEGERS else (False, True)
        )
    expected = [np.zeros_like(x), x, *limits, 0, 1, *identities]
    for result, wanted in zip(
        runner(sf.to_model(constants, x), reference=reference)(x), expected, strict=True
    ):
        assert_same(np.asarray(result), np.array(wanted, dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_keep_every_digit(dtype):
    x, tenth = np.array([0.1, 3, -7], dtype), dtype.type(0.1)
    assert_same(sf.epsilon_like(x), np.array(ml_dtypes.finfo(dtype).eps, dtype))
    assert_same(sf.full_like(x, value=0.1), np.full_like(x, tenth))
    assert_same(sf.add_scalar(x, value=0.1), x + tenth)
    assert_same(sf.mul_scalar(x, value=0.1), x * tenth)
    assert_same(sf.div_scalar(x, value=0.1), x / tenth)
    assert_same(sf.equal_scalar(x, value=0.1), [True, False, False])
    assert_same(sf.fill_where([False, True, False], x, value=-math.inf), np.array([0.1, -np.inf, -7], dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_are_exact_at_their_limits(dtype):
    top = int(np.iinfo(dtype).max)
    x = np.append(random_values(np.random.default_rng(0), dtype, 4), np.array([top, top - 1], dtype))
    assert_same(sf.full_like(x, value=top), np.full_like(x, top))
    assert_same(sf.add_scalar(x, value=top), x + top)
    assert_same(sf.mul_scalar(x, value=3), x * 3)
    assert_same(
        sf.div_scalar(x, value=3), np.array([abs(v) // 3 * (-1 if v < 0 else 1) for v in x.tolist()], dtype)
    )
    assert_same(sf.equal_scalar(x, value=top), x == top)
    assert_same(sf.fill_where(x < top, x, value=top), np.full_like(x, top))


def test_bool():
    x = np.array([True, False])
    assert_same(sf.add_scalar(x, value=True), [True, True])
    assert_same(sf.mul_scalar(x, value=True), x)
    assert_same(sf.equal_scalar(x, value=False), ~x)
    assert_same(sf.fill_where(x, x, value=False), [False, False])


def test_the_lowest_integer_over_minus_one_wraps():
    assert_same(sf.div_scalar(np.int32([-(2**31), 6]), value=-1), np.int32([-(2**31), -6]))


@pytest.mark.parametrize("value", [0.0, -0.0, 2.0])
def test_fill_where_keeps_the_signs_of_zeros(value):
    result = sf.fill_where([True, False, False], np.array([1, -0.0, 0.0]), value=value)
    assert result.tobytes() == np.array([value, -0.0, 0.0]).tobytes()


@pytest.mark.parametrize("variant", [sf.full_like, sf.add_scalar, sf.mul_scalar, sf.equal_scalar])
@pytest.mark.parametrize("value", [0.5, 300, -1])
def test_a_value_that_the_type_cannot_hold_is_refused(variant, value):
    with pytest.raises(sf.LiteralError, match=rf"uint8 .* got {value}"):
        variant(np.zeros(2, np.uint8), value=value)


def test_what_is_not_defined_is_refused():
    with pytest.raises(TypeError, match="x must have a floating-point type; got int64"):
        sf.epsilon_like([1])
    with pytest.raises(ValueError, match="value must not be 0"):
        sf.div_scalar([1], value=0)
    with pytest.raises(TypeError, match="value must be a real number; got '1'"):
        sf.add_scalar([1], value="1")
