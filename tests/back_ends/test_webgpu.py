"""Every variant on onnxruntime's WebGPU provider, and the copies between host and device."""

import dataclasses

import numpy as np
import pytest
from onnxscript import FLOAT, FLOAT16, INT64

import scatterfuncs as sf
from tests import webgpu
from tests.back_ends.trials import is_close, trials, trials_with_nan

pytestmark = webgpu.required


@pytest.mark.parametrize(
    "trial",
    [
        *trials("native", ["float32"]),
        *trials("native", ["float16"], symbolic=True),
        *trials_with_nan("native"),
    ],
    ids=str,
)
def test_it_is_right(trial):
    if trial.case.options.get("reduction") == "none" or trial.case.variant == "index_copy":
        trial = dataclasses.replace(trial, target="portable")  # the one under which the last overwrite wins
    model, arrays, expected = trial.export
    feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
    assert is_close(webgpu.run(model, feeds)[0], expected)


@pytest.mark.parametrize(
    ("kind", "sizes"), [(FLOAT, (3000, 64)), (FLOAT16, ("E", 64))], ids=["fixed", "symbolic"]
)
@pytest.mark.parametrize("reduction", ["add", "max", "mean", "softmax"])
def test_no_tensor_as_large_as_the_updates_is_copied(reduction, kind, sizes, tmp_path):
    variant = (
        sf.segment_softmax.function()
        if reduction == "softmax"
        else sf.segment_reduce.function(reduction=reduction)
    )
    model = sf.to_model(variant, kind[sizes], INT64[sizes[0]], INT64, target="native", inline=True)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 64)).astype(kind.dtype.numpy())
    feeds = {"values": values, "index": rng.integers(-1, 100, 3000), "size": np.array(100)}
    assert max(webgpu.copies(model, feeds, tmp_path), default=0) <= len(values)
