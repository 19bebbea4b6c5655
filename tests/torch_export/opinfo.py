"""Export and judge torch's OpInfo samples.

Samples are exported many at a time, and one by one if their batch fails to export. If it fails to run, each sample
is cut out of the model and run by itself.
"""

import collections
import dataclasses

import onnx_ir as ir
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch.utils import _pytree as pytree

from tests.support import runner

OPERATORS = (
    *("scatter", "scatter_add", "scatter_reduce", "index_add", "index_reduce", "index_copy", "index_fill"),
    *("index_put", "masked_scatter", "slice_scatter", "select_scatter", "diagonal_scatter", "bincount"),
    *("_segment_reduce", "put", "as_strided_scatter", "nn.functional.embedding_bag", "repeat_interleave"),
)
OUTCOMES = ("right", "wrong", "export fails", "run fails")
BATCH = 16


@dataclasses.dataclass
class Sample:
    name: str
    operator: object
    arguments: tuple

    def __str__(self):
        return f"{self.name}{pytree.tree_map_only(torch.Tensor, lambda x: list(x.shape), self.arguments)}"

    def tensors(self):
        return [leaf.detach().clone() for leaf in pytree.tree_leaves(self.arguments) if torch.is_tensor(leaf)]

    def __call__(self, tensors):
        """Call the operator with the next of `tensors` in place of each of its own."""
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda _: next(tensors), self.arguments)
        return self.operator(*args, **kwargs)


class Batch(torch.nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    def forward(self, *tensors):
        remaining = iter(tensors)
        return [sample(remaining) for sample in self.samples]


def all_samples(dtype):
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        Sample(info.name, info.op, ((each.input, *each.args), each.kwargs))
        for info in op_db
        if info.name in OPERATORS and dtype in info.supported_dtypes("cpu")
        for each in info.sample_inputs("cpu", dtype)
    ]


def outcomes(samples, table):
    """One of `OUTCOMES` for each sample."""
    tensors = [tensor for sample in samples for tensor in sample.tensors()]
    try:
        model = torch.onnx.export(
            Batch(samples).eval(), tuple(tensors), custom_translation_table=table, verbose=False
        ).model
    except torch.onnx.OnnxExporterError:
        if len(samples) == 1:
            return ["export fails"]
        return [outcomes([sample], table)[0] for sample in samples]
    feeds = {value.name: tensor.numpy() for value, tensor in zip(model.graph.inputs, tensors, strict=True)}
    results = run(model, feeds) or [
        (run(only_output(model, i), feeds) or [None])[0] for i in range(len(samples))
    ]
    return [judge(result, sample) for result, sample in zip(results, samples, strict=True)]


def only_output(model, position):
    part = model.clone()
    output = part.graph.outputs[position]
    part.graph.outputs.clear()
    part.graph.outputs.append(output)
    return RemoveUnusedNodesPass()(part).model


def run(model, feeds):
    try:
        return runner(ir.to_proto(model))(feeds)
    except Exception:  # onnxruntime's errors have no base class of their own
        return None


def judge(result, sample):
    if result is None:
        return "run fails"
    expected = sample(iter(sample.tensors()))
    # torch rounds float16 after every update, and we round once.
    tolerance = {"rtol": 1e-2, "atol": 2e-2} if expected.dtype == torch.float16 else {}
    try:
        torch.testing.assert_close(torch.from_numpy(result), expected, equal_nan=True, **tolerance)
    except AssertionError:
        return "wrong"
    return "right"


def sweep(samples, table):
    """For each operator, how often each outcome occurs."""
    counts = collections.defaultdict(collections.Counter)
    for start in range(0, len(samples), BATCH):
        batch = samples[start : start + BATCH]
        for sample, outcome in zip(batch, outcomes(batch, table), strict=True):
            counts[sample.name][outcome] += 1
            if table and outcome != "right":
                print(f"{outcome}: {sample}", flush=True)
    return counts
