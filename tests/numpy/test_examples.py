"""The examples that are written in NumPy, against NumPy."""

import numpy as np
import pytest

from examples import gpt2_decoder, pillars


def test_pillars(capsys):
    pillars.main()
    assert capsys.readouterr().out.count("matches NumPy") == 2


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-2)])
def test_the_decoder_generates_what_numpy_does(dtype, tolerance):
    shapes = {"wte.weight": (50, 128), "wpe.weight": (16, 128), "ln_f.weight": (128,), "ln_f.bias": (128,)}
    layer = {"ln_1": (128,), "attn.c_attn": (128, 384), "attn.c_proj": (128, 128)}
    layer |= {"ln_2": (128,), "mlp.c_fc": (128, 256), "mlp.c_proj": (256, 128)}
    for name, shape in ((f"h.{i}.{name}", shape) for i in range(2) for name, shape in layer.items()):
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    typed = {name: array.astype(dtype) for name, array in weights.items()}
    (tokens, logits), (expected_tokens, expected) = (
        gpt2_decoder.generate(make(own), gpt2_decoder.empty_caches(own), [3, 1, 4], 4)
        for make, own in ((gpt2_decoder.exported, typed), (gpt2_decoder.decoder, weights))
    )
    assert tokens == expected_tokens
    np.testing.assert_allclose(logits, expected, atol=tolerance * abs(expected).max())
