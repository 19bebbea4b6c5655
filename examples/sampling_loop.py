"""distilgpt2, exported by torch with its cache, in a sampling loop, as one file. It needs torch and transformers."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxscript import FLOAT, INT64
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import scatterfuncs as sf

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
END, LAYERS, HEADS, WIDTH = tokenizer.eos_token_id, 6, 12, 64


class Step(torch.nn.Module):
    """From new tokens and the keys and values of the earlier ones, the next token's logits and the longer cache."""

    def __init__(self):
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager"
        )

    def forward(self, ids, past):
        cache = DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.network(ids, past_key_values=cache, logits_to_keep=1).logits
        return logits[0, -1], *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export_step(path):
    past = [torch.zeros(1, HEADS, 3, WIDTH) for _ in range(2 * LAYERS)]
    shapes = {1: torch.export.Dim.DYNAMIC}, [{2: torch.export.Dim.DYNAMIC}] * len(past)
    torch.onnx.export(
        Step().eval(), (torch.ones(1, 2, dtype=torch.int64), past), path, dynamic_shapes=shapes, verbose=False
    )


def generate(prompt, draws):
    """At most one new token for each random number in [0, 1), chosen among the forty likeliest."""
    names = [value.name for value in session.get_inputs()]
    past = [np.zeros((1, HEADS, 0, WIDTH), np.float32) for _ in range(2 * LAYERS)]
    ids, tokens = prompt[None], []
    for draw in draws:
        logits, *past = session.run(None, dict(zip(names, [ids, *past], strict=True)))
        likeliest = np.argsort(-logits)[:40]
        totals = np.cumsum(np.exp(logits[likeliest] - logits.max()))
        token = likeliest[(totals[:-1] < draw * totals[-1]).sum()]
        if token == END:
            break
        tokens.append(token)
        ids = token.reshape(1, 1)
    return np.array(tokens, np.int64)


with tempfile.TemporaryDirectory() as folder:
    export_step(Path(folder, "step.onnx"))
    session = onnxruntime.InferenceSession(Path(folder, "step.onnx"))
    sf.save(
        sf.script()(generate),
        Path(folder, "generate.onnx"),
        INT64["tokens"],
        FLOAT["draws"],
        external_data=False,
    )
    exported = onnxruntime.InferenceSession(Path(folder, "generate.onnx"))

random = np.random.default_rng(0).random(30, np.float32)
for text, draws in (
    ("Thank you for reading.\n\n", random[:0]),
    ("Follow us on Twitter and like us on Facebook.", random * 0),
    ("The best way to learn", random),
):
    feeds = {"prompt": np.array(tokenizer.encode(text)), "draws": draws}
    (tokens,) = exported.run(None, feeds)
    np.testing.assert_array_equal(tokens, generate(**feeds))
    print(f"{len(tokens)} of at most {len(draws)} tokens: {text + tokenizer.decode(tokens)!r}")
for name, run in (("Python", lambda: generate(**feeds)), ("One file", lambda: exported.run(None, feeds))):
    print(f"{name}: {min(timeit.repeat(run, number=1, repeat=5)) * 1000:.0f} ms")
