"""Values that onnxruntime or onnxscript's optimizer would change, if export did not allow for them."""

import numpy as np
import onnxscript.optimizer
import pytest
from onnxscript import FLOAT

import scatterfuncs as sf
from tests import text_models
from tests.support import FLOATS, assert_same, runner, symbolic


def test_a_native_scatter_of_every_row_survives_onnxscripts_optimizer():
    @sf.script()
    def add(data: FLOAT[3, 2], updates: FLOAT[3, 2]):
        return sf.scatter_nd(data, np.array([[0], [1], [2]]), updates, reduction="add")

    model = onnxscript.optimizer.optimize(sf.to_model(add, target="native"))
    ones = np.ones((3, 2), np.float32)
    assert_same(runner(model, threads=None)({"data": ones, "updates": 2 * ones})[0], 3 * ones)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_mask_writes_and_keeps_negative_zeros(dtype):
    x, mask = np.array([1, -0.0, 0, np.inf], dtype), np.array([True, False, False, False])
    assert (
        sf.index_put(x, (mask,), np.array(-0.0, dtype)).tobytes() == np.array([-0.0, *x[1:]], dtype).tobytes()
    )


@pytest.mark.parametrize("shapes", [lambda *arrays: arrays, symbolic], ids=["fixed", "symbolic"])
@pytest.mark.parametrize(
    ("reduction", "combine"),
    {
        "none": lambda _, new: new,
        "add": np.add,
        "mul": np.multiply,
        "max": np.maximum,
        "min": np.minimum,
    }.items(),
)
def test_the_portable_target_keeps_negative_zeros(reduction, combine, shapes):
    data = np.array([[-0.0, -0.0], [1, 1], [-1, 1], [-0.0, 0], [-0.0, -0.0]], np.float32)
    rows = np.array([[-0.0, -0.0], [-0.0, -0.0], [-0.0, 2], [-0.0, -0.0], [1, 0], [-1, -0.0]], np.float32)
    arrays = data, np.array([[0], [0], [1], [2], [4], [4]]), rows
    model = sf.to_model(sf.scatter_nd.function(reduction=reduction), *shapes(*arrays), target="portable")
    expected = data.copy()
    for (row,), update in zip(arrays[1], rows, strict=True):
        expected[row] = combine(expected[row], update)
    assert runner(model)(*arrays).tobytes() == expected.tobytes()


def test_a_rewritten_fill_writes_and_keeps_negative_zeros():
    model = text_models.model("""(float[N, 64] x, int64[E, 1] i) => (float[N, 64] y) {
        row = Constant<value_ints = [1, 64]>()
        index = Expand(i, row)
        shape = Shape(index)
        zeros = ConstantOfShape<value = float[1] {-0.0}>(shape)
        y = ScatterElements(x, index, zeros) }""")
    x = np.repeat(np.array([[1], [-0.0], [0]], np.float32), 64, axis=1)
    assert [finding.rule for finding in sf.lint(model)] == ["slow-scatter"]
    assert np.signbit(runner(sf.rewrite(model))(x, np.array([[0]]))[:, 0]).tolist() == [True, True, False]


@pytest.mark.parametrize("target", ["plain", "native", "portable"])
def test_only_onnxruntimes_targets_depend_on_the_installed_release(target, monkeypatch):
    function = sf.segment_reduce.function(reduction="max")
    inputs = [symbolic(np.ones((3, 2), dtype), np.ones(3, int), np.array(2)) for dtype in ("int8", "int64")]
    before = [sf.to_model(function, *types, target=target) for types in inputs]
    monkeypatch.setattr("scatterfuncs.analysis.kernel_support._is_registered", lambda *_: False)
    monkeypatch.setattr("scatterfuncs.lowering.onnxruntime.missing_kernels.orders_int64", lambda: False)
    assert [sf.to_model(function, *types, target=target) for types in inputs] == before
