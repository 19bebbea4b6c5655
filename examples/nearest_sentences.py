"""all-MiniLM-L6-v2, its pooling and a search of a table, as one file. It needs the `hub` extra."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxscript import INT64
from tokenizers import Tokenizer

import scatterfuncs as sf

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()


def tokenize(sentences):
    encodings = tokenizer.encode_batch(sentences)
    return np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])


def embed(ids, mask):
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    (states,) = session.run(["last_hidden_state"], feeds)
    weights = mask[..., None].astype(np.float32)
    pooled = (states * weights).sum(1) / weights.sum(1).clip(min=1e-9)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


SUBJECTS = [
    "a cat",
    "the train",
    "my neighbour",
    "a storm",
    "the market",
    "an orchestra",
    "the river",
    "a child",
]
EVENTS = ["is asleep", "arrived late", "makes a lot of noise", "was in the news", "moves quickly"]
SENTENCES = [f"{subject} {event}" for subject in SUBJECTS for event in EVENTS]
table = embed(*tokenize(SENTENCES))


def nearest(ids, mask):
    scores = embed(ids, mask) @ table.T
    rows = np.argsort(-scores, axis=1)[:, :10]
    return rows, np.take_along_axis(scores, rows, 1)


with tempfile.TemporaryDirectory() as folder:
    path, tokens = Path(folder, "nearest.onnx"), INT64["batch", "tokens"]
    sf.save(sf.script()(nearest), path, tokens, tokens, external_data=False)
    exported = onnxruntime.InferenceSession(path)

ids, mask = tokenize(
    ["the kitten is taking a nap on the sofa", "bad weather has delayed all the trains today"]
)
rows, scores = exported.run(None, {"ids": ids, "mask": mask})
np.testing.assert_array_equal(rows, nearest(ids, mask)[0])
np.testing.assert_allclose(scores, nearest(ids, mask)[1], atol=1e-5)
print("The nearest sentences:", [SENTENCES[row] for row in rows[:, 0]])
for name, run in (
    ("Python", lambda: nearest(ids, mask)),
    ("One file", lambda: exported.run(None, {"ids": ids, "mask": mask})),
):
    print(f"{name}: {min(timeit.repeat(run, number=10, repeat=10)) * 100:.2f} ms")
