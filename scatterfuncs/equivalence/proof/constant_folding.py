"""Operations on constants whose result every runtime agrees on."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from scatterfuncs.equivalence.model.attributes import Tensor
from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.model.serialization import write_model

_T = onnx.TensorProto
FLOATS = (_T.FLOAT, _T.DOUBLE, _T.FLOAT16, _T.BFLOAT16)
_PLAIN = (*FLOATS, _T.BOOL, _T.INT8, _T.INT16, _T.INT32, _T.INT64, _T.UINT8, _T.UINT16, _T.UINT32, _T.UINT64)
_LARGEST_FOLDED = 1 << 20


_REARRANGING = {"Concat", "Expand", "Flatten", "Gather", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_REARRANGING |= {"ConstantOfShape", "Where", "Not", "And", "Or"}
_CORRECTLY_ROUNDED = {"Add", "Sub", "Mul", "Div", "Sqrt", "Neg", "Abs"}
_LARGEST_EVALUATED = 1 << 24


def fold_node(node: Node, operands: Sequence[Tensor], size: int) -> Tensor | None:
    """The result, of `size` elements, of a node that only moves values or that IEEE 754 defines to the bit."""
    types = {tensor.proto.data_type for tensor in operands}
    if node.standard_op in _CORRECTLY_ROUNDED:  # runtimes keep float16 results in float32
        exact = len(types) == 1 and types <= {_T.FLOAT, _T.DOUBLE, _T.INT32, _T.INT64}
        exact &= node.op not in ("Div", "Sqrt") or types <= set(FLOATS)
    else:
        exact = node.standard_op in _REARRANGING and types <= set(_PLAIN)
    if not exact or node.opset < 7 or size > _LARGEST_EVALUATED:
        return None
    feeds = {f"operand{i}": tensor.array() for i, tensor in enumerate(operands)}
    alone = dataclasses.replace(node, inputs=list(feeds), outputs=["result"])
    model = write_model(Graph(list(feeds), ["result"], [alone]), {"": node.opset})
    try:
        with np.errstate(all="ignore"):
            (computed,) = ReferenceEvaluator(model).run(None, feeds)
            result = np.asarray(computed)
    except (ValueError, TypeError, IndexError, RuntimeError):  # the node is invalid
        return None
    is_open = node.op in _CORRECTLY_ROUNDED and np.isnan(result).any()  # a NaN's bits are not defined
    return None if is_open or result.size != size else Tensor.of(result)


def fold_cast(tensor: Tensor, to: int) -> Tensor | None:
    """None where ONNX leaves the result open, or runtimes round in different ways."""
    if to not in _PLAIN or tensor.proto.data_type not in _PLAIN or tensor.size > _LARGEST_FOLDED:
        return None
    source = tensor.array()
    target = onnx.helper.tensor_dtype_to_np_dtype(to)
    with np.errstate(all="ignore"):
        result = source.astype(target)
        if target.kind in "iu" and tensor.proto.data_type in FLOATS:
            limits = np.iinfo(target)
            numbers = np.trunc(source.astype(np.float64)).ravel().tolist()
            if not all(limits.min <= number <= limits.max for number in numbers):
                return None
        # Some runtimes round twice, by way of float32.
        is_half = to in (_T.FLOAT16, _T.BFLOAT16)
        if is_half and source.astype(np.float32).astype(target).tobytes() != result.tobytes():
            return None
    return Tensor.of(result)
