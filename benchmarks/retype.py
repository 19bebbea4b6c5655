"""Convert three networks with `retype` and with the usual float16 converters; count loads and measure errors.

    pip install ".[benchmarks]" && pip install --no-deps onnxconverter-common && python benchmarks/retype.py

Downloads Xenova/all-MiniLM-L6-v2 (90 MB). The other two networks have seeded random weights.
"""

import copy
import functools
import sys
import warnings

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator
from onnxconverter_common import float16 as common
from onnxruntime.transformers import float16 as runtime
from timing import print_table
from torch import nn
from torch_geometric.nn import GATConv, SAGEConv

import scatterfuncs as sf
from scatterfuncs.export.runtime import Session

CONVERTERS = {
    "onnxruntime, float16": runtime.convert_float_to_float16,
    "onnxconverter-common, float16": common.convert_float_to_float16,
    **{f"retype, {to}": functools.partial(sf.retype, to=to) for to in ("float16", "bfloat16", "float64")},
}


def transformer():
    random = np.random.default_rng(0)
    mask = (np.arange(32) < random.integers(8, 33, (8, 1))).astype(np.int64)
    tokens = random.integers(1000, 30000, mask.shape) * mask
    feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}
    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), feeds


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.middle, self.last = (
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in ((3, 16), (16, 32), (48, 16))
        )
        self.head = nn.Conv2d(16, 8, 1)

    def forward(self, x):
        fine = self.first(x)
        coarse = nn.functional.interpolate(self.middle(nn.functional.max_pool2d(fine, 2)), scale_factor=2.0)
        return self.head(self.last(torch.cat([fine, coarse], 1)))


class GraphNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv(32, 32), GATConv(32, 16, heads=2, add_self_loops=False)

    def forward(self, x, edges):
        return self.second(self.first(x, edges).relu(), edges)


def exported(network, **tensors):
    program = torch.onnx.export(
        network.eval(), tuple(tensors.values()), input_names=[*tensors], verbose=False
    )
    return program.model_proto, {name: tensor.numpy() for name, tensor in tensors.items()}


def outcome(convert, model, feeds, expected, keep_io_types):
    """Whether the result is valid, and its largest error as a share of the largest value."""
    stage = "does not convert"
    try:
        converted = convert(copy.deepcopy(model), keep_io_types=keep_io_types)
        types = {v.name: v.type.tensor_type.elem_type for v in converted.graph.input}
        feeds = {
            name: x.astype(onnx.helper.tensor_dtype_to_np_dtype(types[name])) for name, x in feeds.items()
        }
        stage = "does not load"
        session = Session(converted, threads=1)
        stage = "loads, does not run"
        text = error_of(session.run(feeds)[0], expected)
    except Exception as error:
        print(f"{stage}: {str(error)[:200]}", file=sys.stderr)
        return stage
    try:
        onnx.checker.check_model(converted, full_check=True)
    except Exception:
        return f"{text}, fails the checker"
    return text


def error_of(actual, expected):
    return f"{np.abs(actual.astype(np.float64) - expected).max() / np.abs(expected).max():.1e}"


def main():
    torch.manual_seed(0)
    networks = {
        "all-MiniLM-L6-v2": transformer(),
        "U-Net": exported(UNet(), x=torch.randn(1, 3, 32, 32)),
        "SAGEConv and GATConv": exported(
            GraphNetwork(), x=torch.randn(200, 32), edges=torch.randint(200, (2, 1000))
        ),
    }
    rows, in_half = [], []
    for name, (model, feeds) in networks.items():
        expected = Session(model, threads=1).run(feeds)[0]
        for keep in (False, True):
            cells = [outcome(convert, model, feeds, expected, keep) for convert in CONVERTERS.values()]
            rows.append([name, "kept" if keep else "converted", *cells])
        half = ReferenceEvaluator(sf.retype(model, "float16", keep_io_types=True))
        in_half.append([name, error_of(half.run(None, feeds)[0], expected)])
    print_table(["Network", "Inputs and outputs", *CONVERTERS], rows)
    print_table(["Network", "retype, float16, on the reference evaluator"], in_half)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
