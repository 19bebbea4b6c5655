"""Run the CastLike passes over one of the onnx package's node tests, and compare the results before and after."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnx.reference import ReferenceEvaluator

from scatterfuncs.passes import InsertCastLikePass, fold_cast_like
from tests.support import runner

RANDOM = ("Bernoulli", "RandomUniformLike")


def run_onnxruntime(model, feeds):
    onnxruntime.set_seed(0)
    return runner(model)(feeds)


def run_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def same(a, b):
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(same, a, b))
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    return a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()


def as_feed(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def with_constant_inputs(model, feeds):
    """The test with each small input after the first as a Constant, which gives the pass more to do."""
    model, feeds = onnx.ModelProto.FromString(model.SerializeToString()), dict(feeds)
    for value in list(model.graph.input)[1:]:
        array = feeds.get(value.name)
        if isinstance(array, np.ndarray) and value.type.HasField("tensor_type") and array.size <= 64:
            tensor = onnx.numpy_helper.from_array(feeds.pop(value.name))
            model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [value.name], value=tensor))
            model.graph.input.remove(value)
    return model, feeds


def variants(case):
    """A node test's model and feeds: as generated, and with constant inputs."""
    names = [value.name for value in case.model.graph.input]
    feeds = dict(zip(names, map(as_feed, case.data_sets[0][0]), strict=False))
    return [(case.model, feeds), with_constant_inputs(case.model, feeds)]


def outcomes(model, feeds):
    """What happens to one model, as labels to be counted. Those of failures start with FAILED."""
    yield "models"
    result = InsertCastLikePass()(ir.from_proto(model))
    inserted = ir.to_proto(result.model)
    if result.modified:
        yield "changed by the pass"
    if InsertCastLikePass()(result.model).modified:
        yield "FAILED: changed by a second run"
    rewritten = {"insert": inserted, "insert and fold": fold_cast_like(inserted)}
    for runtime, run in {"onnxruntime": run_onnxruntime, "reference": run_reference}.items():
        try:
            expected = run(model, feeds)
        except Exception:
            continue
        if any(node.op_type in RANDOM for node in model.graph.node) and runtime == "reference":
            yield f"{runtime}: random, with no way to seed it"
            continue
        yield f"{runtime}: ran before"
        for step, candidate in rewritten.items():
            try:
                agrees = same(expected, run(candidate, feeds))
            except Exception:
                agrees = False
            yield f"{runtime}: same after {step}" if agrees else f"FAILED: {runtime} after {step}"
