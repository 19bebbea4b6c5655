"""Measure float16 copies of six networks on the WebGPU provider.

python -m benchmarks retype networks FOLDER

Needs the extras `benchmarks` and `webgpu`. Downloads five models from Hugging Face; FOLDER keeps their exports.
"""

import argparse
import functools
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnxruntime.transformers.float16 import convert_float_to_float16

import scatterfuncs as sf
from benchmarks.timing import print_table
from tests import webgpu

CONVERTERS = {"onnxruntime": convert_float_to_float16, "`retype`": functools.partial(sf.retype, to="float16")}
TEXT = [
    "Translate English to German: the house by the river is old, and its roof leaks when it rains.",
    "A short sentence, which is padded.",
]


def tokens(name):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(TEXT, padding=True, return_tensors="pt"))


def export(path, network, call, feeds, symbolic=False):
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, *tensors):
            return call(self.network, *tensors)

    shapes = (({0: "batch", 1: "length"},) * len(feeds),) if symbolic else None
    arguments = tuple(feeds.values())
    torch.onnx.export(
        Wrapper().eval(), arguments, path, input_names=[*feeds], dynamic_shapes=shapes, external_data=False
    )
    return feeds


def t5(path, name="google-t5/t5-small"):
    from transformers import T5EncoderModel

    network = T5EncoderModel.from_pretrained(name, attn_implementation="eager")
    return export(path, network, lambda net, ids, mask: net(ids, mask)[0], tokens(name), symbolic=True)


def flan_t5(path):
    return t5(path, "google/flan-t5-small")


def flan_t5_unpadded(path):
    return {name: tensor[:1] for name, tensor in flan_t5(path).items()}


def gpt2(path):
    from transformers import AutoModelForCausalLM

    def logits(network, ids, mask):
        return network(ids, attention_mask=mask, use_cache=False).logits

    name = "distilbert/distilgpt2"
    return export(path, AutoModelForCausalLM.from_pretrained(name), logits, tokens(name))


def minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return tokens("sentence-transformers/all-MiniLM-L6-v2")


def whisper(path):
    from transformers import WhisperFeatureExtractor, WhisperModel

    name = "openai/whisper-tiny"
    seconds = np.arange(10 * 16_000) / 16_000
    sound = 0.3 * np.sin(400 * seconds**2) + np.random.default_rng(0).normal(0, 0.02, seconds.size)
    feeds = WhisperFeatureExtractor.from_pretrained(name)(sound, sampling_rate=16_000, return_tensors="pt")
    return export(path, WhisperModel.from_pretrained(name).encoder, lambda net, x: net(x)[0], dict(feeds))


def graph_network(path):
    import torch
    from torch_geometric.nn import GATConv, SAGEConv

    torch.manual_seed(0)
    layers = torch.nn.ModuleList([SAGEConv(32, 32), GATConv(32, 16, heads=2, add_self_loops=False)])
    feeds = {"x": torch.randn(200, 32), "edges": torch.randint(200, (2, 1000))}
    return export(path, layers, lambda net, x, edges: net[1](net[0](x, edges).relu(), edges), feeds)


NETWORKS = {
    "t5-small's encoder": t5,
    "flan-t5-small's encoder": flan_t5,
    "The same, on the sentence with no padding": flan_t5_unpadded,
    "distilgpt2": gpt2,
    "all-MiniLM-L6-v2": minilm,
    "whisper-tiny's encoder": whisper,
    "SAGEConv and GATConv": graph_network,
}


def prepared(folder, make):
    path, sample = folder / f"{make.__name__}.onnx", folder / f"{make.__name__}.npz"
    if not sample.exists():
        np.savez(sample, **{name: tensor.numpy() for name, tensor in make(path).items()})
    return path, dict(np.load(sample))


def error(half, feeds, expected):
    """The largest error, as a share of the largest output."""
    feeds = {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in feeds.items()}
    try:
        actual = webgpu.run(half, feeds)[0].astype(np.float64)
    except Exception as failure:
        print(str(failure)[:300], file=sys.stderr)
        return "does not run"
    return f"{abs(actual - expected).max() / abs(expected).max():.1e}" if actual.any() else "all zeros"


def half_weights(half):
    """How many weights of MatMul, Gemm and Conv are stored and used in float16."""

    def stored_types(value):
        node = value.producer()
        if node and node.op_type in ("Cast", "Transpose", "Identity"):
            types = stored_types(node.inputs[0])
            return types and [*types, node.attributes.get_int("to", types[0])]
        return [value.dtype] if value.is_initializer() else []

    products = [n for n in ir.from_proto(half).graph.all_nodes() if n.op_type in ("MatMul", "Gemm", "Conv")]
    weights = [types for node in products for value in node.inputs[:2] if (types := stored_types(value))]
    return f"{sum(set(types) == {ir.DataType.FLOAT16} for types in weights)} of {len(weights)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, make in NETWORKS.items():
        path, feeds = prepared(folder, make)
        expected = onnxruntime.InferenceSession(path).run(None, feeds)[0]
        halves = [convert(onnx.load(path)) for convert in CONVERTERS.values()]
        rows.append([name, *(error(half, feeds, expected) for half in halves), half_weights(halves[-1])])
    print_table(["Network", *CONVERTERS, "Weights in float16"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
