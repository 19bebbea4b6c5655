"""Attributes and constant tensors, each with a key that is equal only where the bits are."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import AttributeProto

_SAMPLED_BYTES = 2**12


class Tensor:
    """A constant, whose data may lie in a file in `folder`."""

    def __init__(self, proto: onnx.TensorProto, folder: str = "") -> None:
        self.proto = proto
        self.folder = folder
        self.size = math.prod(proto.dims)

    @classmethod
    def of(cls, array: np.ndarray) -> Tensor:
        return cls(onnx.numpy_helper.from_array(array))

    @functools.cached_property
    def key(self) -> Hashable:
        proto = self.proto
        if proto.data_type == onnx.TensorProto.STRING:
            return proto.data_type, tuple(proto.dims), tuple(proto.string_data)
        try:
            data = self._bytes()
            sample = data[:: len(data) // _SAMPLED_BYTES | 1].tobytes()
            return proto.data_type, tuple(proto.dims), sample, len(sample) < len(data) and _Digest(self)
        except (OSError, ValueError, TypeError, ir.serde.SerdeError) as error:
            advice = "; pass the model's path" if onnx.external_data_helper.uses_external_data(proto) else ""
            raise ValueError(
                f"the data of the tensor {proto.name!r} cannot be read ({error}){advice}"
            ) from error

    @functools.cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self._bytes().data).digest()

    def _bytes(self) -> np.ndarray:
        return self.array().reshape(-1).view(np.uint8)  # a view, so that a file's weights are not copied

    def array(self) -> np.ndarray:
        return ir.serde.deserialize_tensor(self.proto, self.folder).numpy()


class _Digest:
    """The last part of a key, so that a tensor is hashed only if another has the same sample of bytes."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Digest) and self._tensor.digest == other._tensor.digest


@dataclasses.dataclass(frozen=True)
class Sparse:
    values: Tensor
    indices: Tensor
    dims: tuple[int, ...]

    @property
    def key(self) -> Hashable:
        return self.values.key, self.indices.key, self.dims


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Attribute:
    """A value of an `AttributeProto` type, or a `reference` to an attribute of the enclosing function."""

    type: AttributeProto.AttributeType
    value: Any
    reference: str = ""

    @property
    def items(self) -> list[Any]:
        """The value as a list, whether the type is singular or plural."""
        if self.reference:
            return []
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def holds_graphs(self) -> bool:
        return self.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS) and not self.reference

    @property
    def key(self) -> Hashable:
        """Not for graphs, whose meaning depends on the scope around them."""
        return self.type, self.reference, *map(_item_key, self.items)


def _item_key(item: Any) -> Hashable:
    if isinstance(item, float):
        return struct.pack("<f", item)  # 0.0 == -0.0 and nan != nan as numbers
    if isinstance(item, Tensor | Sparse):
        return item.key
    if isinstance(item, onnx.TypeProto):
        return bytes(item.SerializeToString(deterministic=True))
    assert isinstance(item, int | bytes)
    return item


_CONSTANT_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


def constant_tensor(attributes: dict[str, Attribute]) -> Tensor | None:
    """The dense tensor that a Constant node or an initializer with these attributes stands for."""
    if len(attributes) != 1:
        return None
    ((name, attribute),) = attributes.items()
    if name == "value" and isinstance(attribute.value, Tensor):
        return attribute.value
    if name in _CONSTANT_TYPES and AttributeProto.AttributeType.Name(attribute.type) == name[6:].upper():
        return None if attribute.reference else Tensor.of(np.array(attribute.value, _CONSTANT_TYPES[name]))
    return None
