"""Small inputs on which to run twins."""

import numpy as np

FLOATS = ("float32", "float64")
INDEX_ONLY = ("int64",)


def values(dtype, *shape):
    """Small whole numbers of both signs, the same on every call."""
    return np.random.default_rng(shape).integers(-4, 9, shape).astype(dtype)


def ints(*numbers):
    return np.array(numbers, np.int64)


def one_tensor(dtype):
    return (values(dtype, 2, 3),)


INDEX = ints(2, 0, 2, 3, 2)


def rows(dtype):
    """Data, an index and updates."""
    return values(dtype, 4, 2), INDEX, values(dtype, 5, 2)


def segments(dtype):
    """Values, an index and a size."""
    return values(dtype, 5, 2), INDEX, ints(3)


def cases(**choices):
    """One case for each position in the lists of `choices`; shorter lists repeat."""
    count = max(map(len, choices.values()))
    return [{name: options[i % len(options)] for name, options in choices.items()} for i in range(count)]


AXES = cases(axis=[1, 0, -1])
