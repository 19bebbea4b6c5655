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


def widened(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
