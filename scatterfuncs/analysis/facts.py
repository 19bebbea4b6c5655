"""What is known of one tensor before a graph runs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable
from typing import Any, cast

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.analysis.sizes import Size, Sizes
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by, skip_back

Array = npt.NDArray[Any]
Bounds = tuple[int, int]

VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
"""The operators that change a shape and nothing else."""

SMALL = 256
"""The most elements in a tensor that is computed from smaller ones before the graph runs."""


@dataclasses.dataclass(frozen=True, eq=False)
class Fact:
    """An element type, a shape and the elements; each is None if it is not known.

    If some elements are symbolic, `contents` is an array of objects. Only int64 and bool tensors have those.
    `bounds` are the least and the greatest value that integer elements can have.
    """

    dtype: ir.DataType | None = None
    shape: Sizes | None = None
    contents: Array | None = None
    bounds: Bounds | None = None

    @classmethod
    def of_tensor(cls, tensor: ir.TensorProtocol) -> Fact:
        """Weights are left unread, but indices and masks of any size are not."""
        is_weight = tensor.dtype.is_floating_point() or tensor.dtype in (ir.DataType.INT8, ir.DataType.UINT8)
        wanted = tensor.dtype != ir.DataType.STRING and (tensor.size <= SMALL or not is_weight)
        return cls(tensor.dtype, tuple(tensor.shape.numpy()), read(tensor) if wanted else None)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Size | None:
        return None if self.shape is None else math.prod(self.shape)

    @property
    def array(self) -> Array | None:
        """The elements, if none is symbolic."""
        return None if self.contents is None or self.contents.dtype == np.object_ else self.contents

    @property
    def sizes(self) -> Sizes | None:
        """The elements of a small tensor, flattened."""
        small = self.contents is not None and self.contents.size <= SMALL
        return tuple(self.contents.ravel().tolist()) if small and self.contents is not None else None

    @property
    def numbers(self) -> list[int] | None:
        """`sizes`, if none is symbolic."""
        return None if self.array is None or self.sizes is None else self.array.ravel().tolist()

    @property
    def key(self) -> Hashable:
        """Equal for small tensors that are known to be equal, and None for any other."""
        if self.contents is None or self.contents.size > SMALL:
            return None
        return self.dtype, self.shape, self.sizes if self.array is None else self.contents.tobytes()


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor behind `value`, unless it is computed or a caller may override it."""
    if value is None or value.is_graph_input():
        return None
    node = value.producer()
    if node is not None and any(a.is_ref() or a.name == "sparse_value" for a in node.attributes.values()):
        return None
    if node is not None and is_operator(node, "Constant") and "value" in node.attributes:
        # get_const_tensor would rename it, and as_tensor checks a protocol, which is slow.
        return cast("ir.TensorProtocol", node.attributes["value"].value)
    return ir.convenience.get_const_tensor(value)


def repeated_constant(value: ir.Value) -> ir.TensorProtocol | None:
    """The constant whose elements are all that `value` holds, whatever its shape."""
    value = skip_back(value, "Expand", "Tile", *VIEWS)
    if (node := made_by(value, "ConstantOfShape")) is None:
        return constant_tensor(value)
    fill = node.attributes.get("value")
    return ir.tensor([0.0], ir.DataType.FLOAT) if fill is None else fill.value


def lacks_negative_zero(array: Array | None) -> bool:
    """Whether the elements are known, and none of them is -0.0."""
    return array is not None and not np.signbit(array[array == 0].astype(np.float32)).any()


def read(tensor: ir.TensorProtocol | None) -> Array | None:
    """The elements, unless they are in a file whose folder is not known."""
    if tensor is None or (isinstance(tensor, ir.ExternalTensor) and not tensor.base_dir):
        return None
    return tensor.numpy()
