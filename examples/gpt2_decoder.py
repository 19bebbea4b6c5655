"""A GPT-2 decoder step in plain NumPy, with a list of caches. The same source exports to float32 and to float16.

Downloads distilbert/distilgpt2 (350 MB):

    pip install ".[hub]" && python examples/gpt2_decoder.py "The best way to learn"
"""

import argparse

import numpy as np
import onnxruntime
from onnxscript import FLOAT, FLOAT16, INT64

import scatterfuncs as sf

HEAD = 64


def decoder(weights):
    """The step for these weights, in their element type."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        wide = x.astype(np.float32)  # the squares overflow float16
        wide = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
        return wide.astype(x.dtype) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def gelu(x):
        return 0.5 * x * (1 + np.tanh(0.7978845608 * x * (1 + 0.044715 * x * x)))

    def step(tokens, caches):
        """The logits of the next token, and the caches. Each is `[2, heads, past, HEAD]`, for keys and values."""
        positions = caches[0].shape[2] + np.arange(len(tokens))
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
        hidden = np.arange(positions[-1] + 1) > positions[:, None]
        present = []
        for i, cache in enumerate(caches):
            qkv = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
            qkv = qkv.reshape(len(tokens), 3, -1, HEAD).transpose(1, 2, 0, 3)
            present.append(np.concatenate([cache, qkv[1:]], axis=2))
            keys, values = present[i]
            scores = np.where(hidden, -np.inf, qkv[0] / HEAD**0.5 @ keys.transpose(0, 2, 1))
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            attended = shares / shares.sum(-1, keepdims=True) @ values
            x = x + linear(attended.transpose(1, 0, 2).reshape(x.shape), f"h.{i}.attn.c_proj")
            x = x + linear(gelu(linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")), f"h.{i}.mlp.c_proj")
        logits = weights["wte.weight"] @ norm(x[-1], "ln_f")
        return logits, present

    return step


def empty_caches(weights):
    layers, embedding = sum(name.endswith("ln_1.bias") for name in weights), weights["wte.weight"]
    return [np.zeros((2, embedding.shape[1] // HEAD, 0, HEAD), embedding.dtype)] * layers


def exported(weights):
    """The step as onnxruntime runs it."""
    caches = empty_caches(weights)
    cache = (FLOAT16 if caches[0].dtype == np.float16 else FLOAT)[2, caches[0].shape[1], "past", HEAD]
    model = sf.to_model(sf.script()(decoder(weights)), INT64["new"], [cache] * len(caches))
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def step(tokens, caches):
        logits, *present = session.run(
            None, {"tokens": tokens, **{f"caches_{i}": c for i, c in enumerate(caches)}}
        )
        return logits, present

    return step


def generate(step, caches, prompt, count):
    """The likeliest tokens, one after another, and the logits that chose them."""
    tokens, history = np.array(prompt), []
    for _ in range(count):
        logits, caches = step(tokens, caches)
        tokens = logits.argmax(keepdims=True)
        history.append(logits)
    return np.argmax(history, 1).tolist(), np.array(history, np.float32)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt", nargs="?", default="The best way to learn")
    text = parser.parse_args().prompt
    try:
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer
    except ModuleNotFoundError as error:
        raise SystemExit(f'{error}. This example needs it for its model: pip install ".[hub]"') from None
    tokenizer = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    if not 1 <= len(prompt := tokenizer.encode(text).ids) <= 1000:
        parser.error(f"the prompt must have from 1 to 1000 tokens; got {len(prompt)}")
    stored = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    weights = {name.removeprefix("transformer."): array for name, array in stored.items()}

    tokens, expected = generate(decoder(weights), empty_caches(weights), prompt, 12)
    print(f"NumPy:   {tokenizer.decode(prompt + tokens)!r}")
    for dtype in ("float32", "float16"):
        typed = {name: array.astype(dtype, copy=False) for name, array in weights.items()}
        tokens, logits = generate(exported(typed), empty_caches(typed), prompt, 12)
        error = abs(logits[0] - expected[0]).max() / abs(expected[0]).max()
        print(
            f"{dtype}: {tokenizer.decode(prompt + tokens)!r}; the first logits are within {error:.0e} of NumPy's"
        )


if __name__ == "__main__":
    main()
