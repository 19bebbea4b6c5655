"""Values that onnxruntime or onnxscript's optimizer would change, if export did not allow for them."""

import numpy as np
import onnxscript.optimizer
import pytest
from onnxscript import FLOAT

import scatterfuncs as sf
from scatterfuncs.export.runtime import Session
from tests.support import FLOATS, assert_same


def test_a_native_scatter_of_every_row_survives_onnxscripts_optimizer():
    @sf.script()
    def add(data: FLOAT[3, 2], updates: FLOAT[3, 2]):
        return sf.scatter_nd(data, np.array([[0], [1], [2]]), updates, reduction="add")

    model = onnxscript.optimizer.optimize(sf.to_model(add, target="native"))
    ones = np.ones((3, 2), np.float32)
    assert_same(Session(model).run({"data": ones, "updates": 2 * ones})[0], 3 * ones)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_mask_writes_and_keeps_negative_zeros(dtype):
    x, mask = np.array([1, -0.0, 0, np.inf], dtype), np.array([True, False, False, False])
    assert (
        sf.index_put(x, (mask,), np.array(-0.0, dtype)).tobytes() == np.array([-0.0, *x[1:]], dtype).tobytes()
    )
