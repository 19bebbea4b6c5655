"""Run a model after a pass, in onnxruntime and in the reference evaluator."""

import ctypes

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

from tests.support import OLD_RELEASES


def parse(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "scatterfuncs": 1]>'
    return ir.from_onnx_text(header + text)


def on_onnxruntime(proto, feeds):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(proto.SerializeToString(), options)
    values = {name: _to_runtime(array) for name, array in feeds.items()}
    return [_from_runtime(value) for value in session.run_with_ort_values(None, values)]


def _to_runtime(array):
    if array.dtype.name == "bfloat16":
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
            array.view(np.uint16), onnx.TensorProto.BFLOAT16
        )
    return ort.OrtValue.ortvalue_from_numpy(array)


def _from_runtime(value):
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return value.numpy()
    array = np.empty(value.shape(), ir.DataType.BFLOAT16.numpy())
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


def assert_gives(model, arrays, expected, *, rtol=0, reference=True):
    """The model passes the full checker, and both runtimes give `expected`."""
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    feeds = {value.name: np.asarray(array) for value, array in zip(model.graph.inputs, arrays, strict=True)}
    runs = [on_onnxruntime(proto, feeds)]
    if reference and not OLD_RELEASES:
        with np.errstate(all="ignore"):
            runs.append(ReferenceEvaluator(proto).run(None, feeds))
    for results in runs:
        for result, wanted in zip(map(np.asarray, results), map(np.asarray, expected), strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            if result.dtype.kind in "biu":
                np.testing.assert_array_equal(result, wanted)
            else:
                np.testing.assert_allclose(result.astype(np.float64), wanted.astype(np.float64), rtol=rtol)
