"""The exported operators, against what each target promises and what TensorRT and CUDA document."""

import math

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from scatterfuncs.lowering.portable import MOST_DENSE
from tests.back_ends.trials import trials

CONTROL_FLOW = {"If", "Loop", "Scan", "NonZero", "Unique", "Compress"}
# TensorRT computes in none of these.
LACKING_TYPES = {ir.DataType[name] for name in ("DOUBLE", "INT16", "UINT16", "UINT32", "UINT64")}


def typed_nodes(model):
    return list(ir.from_proto(onnx.shape_inference.infer_shapes(model, data_prop=True)).graph.all_nodes())


@pytest.mark.parametrize("trial", [*trials("plain"), *trials("plain", ["float32"], symbolic=True)], ids=str)
def test_plain_keeps_to_tensorrts_limits(trial):
    for node in typed_nodes(trial.export[0]):
        assert node.op_type not in CONTROL_FLOW
        # Many integers are sorted, since CUDA would reduce them as floats.
        assert node.op_type != "TopK" or (trial.dtype.kind == "i" and node.outputs[0].shape[0] < 3840)
        assert node.op_type != "ScatterND" or "reduction" not in node.attributes
        assert node.outputs[0].dtype not in LACKING_TYPES
        # Floats count exactly only to 2**24, so a total of unknown size stays an integer.
        assert node.op_type != "CumSum" or trial.symbolic or node.outputs[0].dtype == ir.DataType.FLOAT


@pytest.mark.parametrize(
    "trial", [t for t in trials("native", ["float32"]) if t.case.options.get("reduction")], ids=str
)
def test_native_reduces_only_floats_by_scatter_nd_as_cuda_needs(trial):
    nodes = [
        n for n in typed_nodes(trial.export[0]) if n.op_type == "ScatterND" and "reduction" in n.attributes
    ]
    assert {node.outputs[0].dtype for node in nodes} <= {ir.DataType.FLOAT}


@pytest.mark.parametrize("trial", trials("portable", ["float32"]), ids=str)
def test_portable_has_no_control_flow_and_no_repeated_or_negative_index(trial):
    model, arrays, _ = trial.export
    nodes = typed_nodes(model)
    assert not [n for n in nodes if n.op_type in CONTROL_FLOW | {"CastLike"} or "reduction" in n.attributes]
    feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
    with np.errstate(all="ignore"):
        values = ReferenceEvaluator(model).run(None, feeds, intermediate=True)
    for node in (node for node in nodes if node.op_type.startswith("Scatter")):
        index = values[node.inputs[1].name]
        places = index.reshape(-1, index.shape[-1] if node.op_type == "ScatterND" else 1)
        assert places.min() >= 0
        assert len(np.unique(places, axis=0)) == len(places)


@pytest.mark.parametrize("reduction", ["none", "add", "max", "mean"])
def test_portable_has_one_loop_for_symbolic_sizes(reduction):
    function = sf.segment_reduce.function(reduction=reduction)
    model = sf.to_model(function, FLOAT["E", "F"], INT64["E"], INT64, target="portable", inline=True)
    assert [node.op_type for node in typed_nodes(model) if node.op_type in CONTROL_FLOW] == ["Loop"]


@pytest.mark.parametrize(("rows", "count"), [(100, 160), (100, 170), (3000, 5000)])
def test_portables_memory_does_not_grow_as_rows_times_updates(rows, count):
    types = FLOAT[rows, 4], INT64[count, 1], FLOAT[count, 4]
    model = sf.to_model(sf.scatter_nd.function(reduction="max"), *types, target="portable", inline=True)
    largest = max(math.prod(node.outputs[0].shape) for node in typed_nodes(model))
    assert largest <= max(MOST_DENSE, 4 * (rows + count))
