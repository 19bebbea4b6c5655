"""The opsets that the installed packages know."""

from __future__ import annotations

import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail


def newest_opset() -> int:
    """onnxruntime does not say which opsets it loads, so it is given a model of each, newest first."""
    return next(opset for opset in range(onnx.defs.onnx_opset_version(), 0, -1) if _loads(opset))


def _loads(opset: int) -> bool:
    text = f'<ir_version: 8, opset_import: ["" : {opset}]> g (float x) => (float y) {{ y = Identity(x) }}'
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    model = onnx.parser.parse_model(text).SerializeToString()
    try:
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except (Fail, onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented):
        return False
    return True
