"""NumPy's floating types and those of ml_dtypes, treated alike."""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np


@functools.cache
def float_info(dtype: np.dtype) -> Any:
    """None for a type that is not floating."""
    return ml_dtypes.finfo(dtype) if "float" in dtype.name or dtype.kind == "c" else None


def common_type(a: np.dtype, b: np.dtype) -> np.dtype | None:
    """The type by which two arrays are judged: the coarser of two float types. None if they cannot be compared."""
    if a != b and all(float_info(dtype) and dtype.kind != "c" for dtype in (a, b)):
        return max(a, b, key=lambda dtype: float(float_info(dtype).eps))
    return a if a == b else None


def cosine(x: np.ndarray, y: np.ndarray) -> float:
    """The cosine similarity of finite arrays; 0 if just one of them is all zeros."""
    if (equal := np.array_equal(x, y)) or not (x.any() and y.any()):
        return float(equal)
    x, y = x / abs(x).max(), y / abs(y).max()
    return min(1.0, float((x.conj() * y).sum().real / np.sqrt((abs(x) ** 2).sum() * (abs(y) ** 2).sum())))


def converted(array: np.ndarray, dtype: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)


def widened(array: np.ndarray) -> np.ndarray:
    return converted(array, np.complex128 if array.dtype.kind == "c" else np.float64)
