"""Convert a real transformer to float16, and compare its embeddings with the original's.

Downloads Xenova/all-MiniLM-L6-v2 (90 MB), an export of sentence-transformers/all-MiniLM-L6-v2:

    pip install ".[hub]" && python examples/half_transformer.py
"""

import argparse

import numpy as np
import onnxruntime

import scatterfuncs as sf

try:
    from huggingface_hub import hf_hub_download
except ModuleNotFoundError as error:
    raise SystemExit(f'{error}. This example needs it for its model: pip install ".[hub]"') from None

argparse.ArgumentParser(description=__doc__).parse_args()
path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
half = sf.retype(path, "float16").SerializeToString()  # a warning lists what lost digits

tokens = np.array([[101, 7592, 2088, 102, 0, 0]])  # "hello world", padded
feeds = {"input_ids": tokens, "attention_mask": np.sign(tokens), "token_type_ids": 0 * tokens}
before, after = (onnxruntime.InferenceSession(model).run(None, feeds)[0] for model in (path, half))
print(
    f"{len(half) / 1e6:.0f} MB; largest error {abs(after - before).max():.4f} in values up to {abs(before).max():.1f}"
)
