"""What is known of a tensor before a graph runs."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy.typing as npt
import onnx_ir as ir


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """An element type, a shape and contents. Each of them, and each dimension, is None if it is not known."""

    dtype: ir.DataType | None = None
    shape: tuple[int | None, ...] | None = None
    value: npt.NDArray[Any] | None = None

    @classmethod
    def of_array(cls, name: str, array: npt.NDArray[Any]) -> Spec:
        try:
            return cls(ir.DataType.from_numpy(array.dtype), array.shape, array)
        except TypeError:
            raise TypeError(f"{name} must be an array of an ONNX element type; got {array.dtype}") from None

    @classmethod
    def of_value(cls, value: ir.Value | None) -> Spec:
        if value is None:
            return cls()
        constant = None if value.is_graph_input() else ir.convenience.get_const_tensor(value)
        if constant is not None:
            # Contents are for checking indices; weights are left unread.
            contents = constant.numpy() if constant.dtype.is_integer() else None
            return cls(constant.dtype, tuple(constant.shape.numpy()), contents)
        if value.shape is None:
            return cls(value.dtype)
        return cls(value.dtype, tuple(size if isinstance(size, int) else None for size in value.shape))

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def type_name(self) -> str:
        return "unknown" if self.dtype is None else self.dtype.numpy().name
