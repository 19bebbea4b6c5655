"""Convert a constant to another float type, and say what it loses."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from scatterfuncs.graph.tensors import SparseTensor
from scatterfuncs.passes.constants import Array, converted

_SMALLEST_POSITIVE_MASK = 1e9
_CHUNK = 2**20


@dataclasses.dataclass(frozen=True)
class Extent:
    """The finite numbers of one or more constants."""

    lowest: float = 0.0
    highest: float = 0.0

    def __or__(self, other: Extent) -> Extent:
        return Extent(min(self.lowest, other.lowest), max(self.highest, other.highest))

    @property
    def magnitude(self) -> float:
        return max(-self.lowest, self.highest)

    def overflows(self, dtype: ir.DataType) -> bool:
        return self.magnitude > largest(dtype)

    def vanishes(self, dtype: ir.DataType) -> bool:
        return 0 < self.magnitude < smallest_normal(dtype)

    def is_mask(self, dtype: ir.DataType) -> bool:
        """Whether the numbers that overflow stand for an infinity, as -1e9 does in an attention mask."""
        return self.overflows(dtype) and not largest(dtype) < self.highest < _SMALLEST_POSITIVE_MASK


@dataclasses.dataclass(frozen=True)
class Loss:
    """A constant that changed. `before` and `after` are those of the element that changed most."""

    name: str
    size: int
    kind: str
    """Either "clamped" to stay finite, "raised" to stay nonzero, or just "rounded"."""
    before: float
    after: float


def largest(dtype: ir.DataType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy()).max)


def smallest_normal(dtype: ir.DataType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy()).smallest_normal)


def extent_of(tensor: ir.TensorProtocol) -> Extent:
    extent = Extent()
    for chunk in _chunks(tensor):
        finite = chunk[np.isfinite(chunk)]
        extent |= Extent(float(finite.min(initial=0)), float(finite.max(initial=0)))
    return extent


def convert(tensor: ir.TensorProtocol, dtype: ir.DataType) -> ir.TensorProtocol:
    """The nearest numbers that are still finite and nonzero. External data is read only when it is written."""

    labels: dict[str, Any] = {"name": tensor.name, "doc_string": tensor.doc_string}
    labels["metadata_props"] = dict(tensor.metadata_props)

    def compute() -> ir.TensorProtocol:
        parts = [_nearest(chunk, dtype) for chunk in _chunks(tensor)]
        array = np.concatenate([np.empty(0, dtype.numpy()), *parts]).reshape(tensor.shape.numpy())
        return ir.Tensor(array, dtype, **labels)

    if isinstance(tensor, SparseTensor):
        return SparseTensor(convert(tensor.values, dtype), tensor.indices, tensor.shape)
    if isinstance(tensor, ir.ExternalTensor):
        return ir.LazyTensor(compute, dtype, tensor.shape, **labels)
    return compute()


def loss_of(name: str, tensor: ir.TensorProtocol, dtype: ir.DataType) -> Loss | None:
    worst = (0.0, 0.0, 0.0)
    for chunk in _chunks(tensor):
        before = chunk[np.isfinite(chunk)]
        after = _nearest(before, dtype).astype(np.float64)
        if (errors := np.abs(after - before)).any():
            at = errors.argmax()
            worst = max(worst, (float(errors[at]), float(before[at]), float(after[at])))
    error, old, new = worst
    if not error:
        return None
    kind = "clamped" if abs(old) > largest(dtype) else "raised" if abs(new) >= 2 * abs(old) else "rounded"
    return Loss(name, tensor.size, kind, old, new)


def _chunks(tensor: ir.TensorProtocol) -> Iterator[Array]:
    flat = (tensor.values if isinstance(tensor, SparseTensor) else tensor).numpy().reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        with np.errstate(invalid="ignore"):
            chunk = flat[start : start + _CHUNK].astype(np.float64)
        yield chunk


def _nearest(numbers: Array, dtype: ir.DataType) -> Array:
    smallest = float(ml_dtypes.finfo(dtype.numpy()).smallest_subnormal)
    bounded = np.copysign(np.clip(np.abs(numbers), smallest, largest(dtype)), numbers)
    return converted(np.where(np.isfinite(numbers) & (numbers != 0), bounded, numbers), dtype)
