"""The tensors of a model, and the two kinds that the loader makes: in a data file, and sparse."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir

from scatterfuncs.graph.call_graph import bodies

Tensor = ir.TensorProtocol


class FileTensor(ir.ExternalTensor):
    """Reads its own bytes on each use. onnx-ir's class maps the whole file, and holds a file handle for that."""

    def __init__(self, tensor: ir.ExternalTensor, folder: str) -> None:
        super().__init__(
            tensor.location,
            tensor.offset,
            tensor.length,
            tensor.dtype,
            shape=tensor.shape,
            name=tensor.name,
            doc_string=tensor.doc_string,
            metadata_props=tensor.metadata_props,
            base_dir=folder,
        )

    def tobytes(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset or 0)
            return file.read(self.nbytes)

    def numpy(self) -> npt.NDArray[Any]:
        if self.dtype.bitwidth < 8:
            packed = onnx.TensorProto(data_type=self.dtype, dims=self.shape.numpy(), raw_data=self.tobytes())
            return ir.serde.deserialize_tensor(packed).numpy()
        dtype = self.dtype.numpy().newbyteorder("<")
        return np.frombuffer(self.tobytes(), dtype).reshape(self.shape.numpy())

    def __array__(self, dtype: Any = None) -> npt.NDArray[Any]:
        return np.asarray(self.numpy(), dtype)


class SparseTensor(ir.LazyTensor):
    """Reads as the dense tensor that it stands for, and is written as it was stored."""

    def __init__(self, values: Tensor, indices: Tensor, shape: ir.Shape) -> None:
        super().__init__(self._dense, values.dtype, shape, name=values.name)
        self.values, self.indices = values, indices

    def _dense(self) -> Tensor:
        sizes, places = self.shape.numpy(), self.indices.numpy()
        dense = np.zeros(math.prod(sizes), self.dtype.numpy())
        flat = np.ravel_multi_index(tuple(places.T), sizes) if places.ndim == 2 else places
        dense[flat] = self.values.numpy()
        return ir.Tensor(dense.reshape(sizes), self.dtype, name=self.name)


def graphs_of(model: ir.Model) -> Iterator[ir.Graph]:
    """The main graph, the functions' bodies, and all their subgraphs."""
    for root in bodies(model):
        yield from (root, *root.subgraphs())


def map_tensors(model: ir.Model, replace: Callable[[Tensor], Tensor]) -> None:
    """Replace every initializer and every tensor in an attribute, in a fixed order."""
    holders = [function.attributes for function in model.functions.values()]
    for graph in graphs_of(model):
        for value in graph.initializers.values():
            if value.const_value is not None:
                value.const_value = replace(value.const_value)
        holders += (node.attributes for node in graph)
    for attributes in holders:
        for name, old in list(attributes.items()):
            if old.is_ref() or old.value is None:
                continue
            if old.type == ir.AttributeType.TENSOR and (new := replace(old.value)) is not old.value:
                attributes[name] = ir.AttrTensor(name, new, old.doc_string)
            elif old.type == ir.AttributeType.TENSORS:
                attributes[name] = ir.AttrTensors(name, list(map(replace, old.value)), old.doc_string)


def tensors_of(model: ir.Model) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(model, note)
    return found


def external_tensors(model: ir.Model) -> list[ir.ExternalTensor]:
    """The model's tensors whose values are in a data file."""
    return [tensor for tensor in tensors_of(model) if isinstance(tensor, ir.ExternalTensor)]


def stored_bytes(tensor: Tensor) -> int:
    if isinstance(tensor, SparseTensor):
        return stored_bytes(tensor.values) + stored_bytes(tensor.indices)
    return tensor.nbytes


def is_weight(tensor: Tensor) -> bool:
    """Whether a tensor may go to a data file. Shape inference cannot read axes or sizes from one."""
    if tensor.dtype == ir.DataType.STRING or isinstance(tensor, SparseTensor):
        return False
    return tensor.nbytes >= (2**16 if tensor.dtype == ir.DataType.INT64 else 2**10)


def placed(tensor: Tensor, location: str, offset: int = 0) -> ir.ExternalTensor:
    """A reference to the bytes of `tensor` in a data file."""
    return ir.ExternalTensor(
        location,
        offset,
        tensor.nbytes,
        tensor.dtype,
        shape=ir.Shape(tensor.shape.numpy()),
        name=tensor.name or "",
        doc_string=tensor.doc_string,
        metadata_props=dict(tensor.metadata_props),
    )


def in_memory(tensor: Tensor) -> Tensor:
    """A tensor of a data file whose folder is known, as one that is written into the model. Any other, as it is."""
    if not isinstance(tensor, ir.ExternalTensor) or not tensor.base_dir:
        return tensor
    return ir.LazyTensor(
        lambda: tensor,
        tensor.dtype,
        tensor.shape,
        name=tensor.name,
        doc_string=tensor.doc_string,
        metadata_props=tensor.metadata_props,
    )
