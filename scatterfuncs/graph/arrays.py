"""A caller's tensor as the array that onnxruntime reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir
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
    if isinstance(value, np.matrix):
        raise TypeError(f"{name} must be a plain array; got an np.matrix, whose `*` is a matrix product")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        kind = type(value).__name__
        raise TypeError(
            f"{name} must convert to a NumPy array; got a {kind} that does not: {error}"
        ) from error


def open_shape(dtype: ir.DataType | None, shape: Sequence[Any]) -> tuple[int | None, ...]:
    """The shape for a session that serves all sizes.

    A last dimension of 1 is kept, since the graph for index tuples of one entry is much simpler.
    """
    is_column = len(shape) > 1 and shape[-1] == 1 and dtype is not None and dtype.is_integer()
    return (*[None] * (len(shape) - 1), 1) if is_column else (None,) * len(shape)
