"""A caller's tensor as the array that onnxruntime reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt
from onnxscript.tensor import Tensor as EagerTensor


def as_array(name: str, value: Any) -> npt.NDArray[Any]:
    if type(value) is not np.ndarray:
        value = _converted(name, value.value if isinstance(value, EagerTensor) else value)
    array: npt.NDArray[Any] = value
    # onnxruntime reads the bytes as they lie.
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _converted(name: str, value: Any) -> npt.NDArray[Any]:
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise TypeError(f"{name} must have no masked elements; got {np.ma.count_masked(value)}")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        kind = type(value).__name__
        raise TypeError(
            f"{name} must convert to a NumPy array; got a {kind} that does not: {error}"
        ) from error
