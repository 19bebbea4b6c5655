"""Check a model after a pass, in onnxruntime and in the reference evaluator."""

import numpy as np
import onnx
import onnx_ir as ir

from tests.support import OLD_RELEASES, runner


def parse(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "scatterfuncs": 1]>'
    return ir.from_onnx_text(header + text)


def assert_gives(model, arrays, expected, *, rtol=0, reference=True):
    """The model passes the full checker, and both runtimes give `expected`."""
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    feeds = {value.name: np.asarray(array) for value, array in zip(model.graph.inputs, arrays, strict=True)}
    runs = [runner(proto)(feeds)]
    if reference and not OLD_RELEASES:
        runs.append(runner(proto, reference=True)(feeds))
    for results in runs:
        for result, wanted in zip(map(np.asarray, results), map(np.asarray, expected), strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            if result.dtype.kind in "biu":
                np.testing.assert_array_equal(result, wanted)
            else:
                np.testing.assert_allclose(result.astype(np.float64), wanted.astype(np.float64), rtol=rtol)
