"""Small inputs on which to run twins."""

import numpy as np


def values(dtype, *shape):
    """Small whole numbers of both signs, the same on every call."""
    return np.random.default_rng(shape).integers(-4, 9, shape).astype(dtype)


def ints(*numbers):
    return np.array(numbers, np.int64)


def one_tensor(dtype):
    return (values(dtype, 2, 3),)
