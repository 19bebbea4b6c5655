"""A tensor as a variant's check sees it: a fact in which a symbolic size is just unknown."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """An element type, a shape and contents. Each of them, and each dimension, is None if it is not known."""

    dtype: ir.DataType | None = None
    shape: tuple[int | None, ...] | None = None
    value: npt.NDArray[Any] | None = None

    @classmethod
    def of_fact(cls, fact: Fact) -> Spec:
        shape = (
            None
            if fact.shape is None
            else tuple(size if isinstance(size, int) else None for size in fact.shape)
        )
        return cls(fact.dtype, shape, fact.array)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def type_name(self) -> str:
        return "unknown" if self.dtype is None else self.dtype.numpy().name
