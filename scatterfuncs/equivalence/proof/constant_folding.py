"""Casts of constants whose result every runtime agrees on."""

from __future__ import annotations

import numpy as np
import onnx

from scatterfuncs.equivalence.model.attributes import Tensor

_T = onnx.TensorProto
FLOATS = (_T.FLOAT, _T.DOUBLE, _T.FLOAT16, _T.BFLOAT16)
_PLAIN = (*FLOATS, _T.BOOL, _T.INT8, _T.INT16, _T.INT32, _T.INT64, _T.UINT8, _T.UINT16, _T.UINT32, _T.UINT64)
_LARGEST_FOLDED = 1 << 20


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
