"""Raise a model from opsets 7 to 12 to opset 13, the oldest that the library's functions take.

ONNX's own converter works on a serialised copy, and drops functions and metadata.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import constant_tensor, read
from scatterfuncs.analysis.model_types import model_types, places, standard_opset
from scatterfuncs.graph.call_graph import scopes
from scatterfuncs.graph.editing import Replacement, describe
from scatterfuncs.opsets.adapters import shapes_without_zeros
from scatterfuncs.opsets.convert import OLDEST_OPSET, OpsetError

_Outputs = Sequence[ir.Value] | None
_LOWEST, _HIGHEST = float(np.finfo(np.float32).min), float(np.finfo(np.float32).max)


def raise_opset(model: ir.Model) -> None:
    """Raises OpsetError if a node has no equivalent."""
    types = model_types(model)
    for node, _, opset, names in places(model):
        changed_in, adapt = _ADAPTERS.get(node.op_type, (0, None))
        if node.domain or opset >= OLDEST_OPSET:
            continue
        node.version = None
        if adapt is None or opset >= changed_in:
            continue
        if any(attribute.is_ref() for attribute in node.attributes.values()):
            raise _refusal(node, "its attributes are a function's")
        if (outputs := adapt(build := Replacement(node, names, types), opset)) is not None:
            build.commit(outputs)
    for scope, opset in [(scope, standard_opset(scope, model)) for scope in scopes(model)]:
        scope.opset_imports[""] = max(opset, OLDEST_OPSET)


def _refusal(node: ir.Node, reason: str) -> OpsetError:
    return OpsetError(f"{describe(node)} cannot go to opset {OLDEST_OPSET}: {reason}")


def _as_inputs(*names: str) -> Callable[[Replacement, int], _Outputs]:
    """For integer attributes that became the inputs after the first."""

    def adapt(build: Replacement, opset: int) -> _Outputs:
        given = [build.node.attributes[name].value for name in names if name in build.node.attributes]
        operands = [build.constant(np.ravel(value).tolist()) for value in given if value != ()]
        return build.again(*build.node.inputs, *operands, **dict.fromkeys(names))

    return adapt


def _number(build: Replacement, name: str, default: float) -> ir.Value:
    """A float attribute as a scalar of the first operand's type."""
    if (dtype := build.types.get(build.node.outputs[0])) is None:
        raise _refusal(build.node, "its element type is not known")
    return build.cast(
        build.constant(build.node.attributes.get_float(name, default), ir.DataType.FLOAT), dtype
    )


def _clip(build: Replacement, opset: int) -> _Outputs:
    bounds = _number(build, "min", _LOWEST), _number(build, "max", _HIGHEST)
    return build.again(*build.node.inputs, *bounds, min=None, max=None)


def _pad(build: Replacement, opset: int) -> _Outputs:
    pads = build.constant(build.node.attributes["pads"].value)
    return build.again(*build.node.inputs, pads, _number(build, "value", 0), pads=None, value=None)


def _dropout(build: Replacement, opset: int) -> _Outputs:
    if opset < 10 and any(mask.uses() or mask.is_graph_output() for mask in build.node.outputs[1:]):
        raise _refusal(build.node, "its mask has another type there")
    for mask in build.node.outputs[1:]:
        mask.type = ir.TensorType(ir.DataType.BOOL)
    return build.again(*build.node.inputs, ratio=None)


def _softmax(build: Replacement, opset: int) -> _Outputs:
    """The old operator works on all the axes from `axis` on, as one."""
    (x,), axis = build.node.inputs, build.node.attributes.get_int("axis", 1)
    if axis == -1:
        return None
    if x is not None and x.shape is not None and axis == len(x.shape) - 1:
        return build.again(x, axis=-1)
    (rows,) = build.again(build.op("Flatten", x, axis=axis), axis=-1)
    stand_in, emptied = shapes_without_zeros(build, build.op("Shape", x))
    return [build.op("Expand", build.op("Reshape", rows, stand_in), emptied)]


def _resize(build: Replacement, opset: int) -> _Outputs:
    node = build.node
    if opset >= 11:
        if node.attributes.get_string("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
            raise _refusal(node, "that opset has no mode tf_half_pixel_for_nn")
        return None
    x, scales = [*node.inputs, None][:2]
    scales = scales or build.constant(node.attributes["scales"].value, ir.DataType.FLOAT)  # before opset 9
    if node.op_type == "Resize" and node.attributes.get_string("mode", "nearest") == "nearest":
        factors = read(constant_tensor(scales))
        if factors is None or (factors < 1).any():
            raise _refusal(node, f"opset {opset} does not say how it rounds when it shrinks")
    return build.again(
        x,
        None,
        scales,
        op_type="Resize",
        scales=None,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _batch_normalization(build: Replacement, opset: int) -> _Outputs:
    """With `spatial=0`, each element of a sample is a channel."""
    x, *statistics = build.node.inputs
    if build.node.attributes.get_int("spatial", 1):
        return build.again(x, *statistics, spatial=None)
    vectors = [build.op("Reshape", each, build.constant([-1])) for each in statistics]
    rows, *others = build.again(build.op("Flatten", x), *vectors, spatial=None)
    return [build.op("Reshape", rows, build.op("Shape", x)), *others]


def _scan(build: Replacement, opset: int) -> _Outputs:
    """The old operator scans each sample of a batch, so it becomes a Scan over the batch around a new one."""
    lengths, *operands = build.node.inputs
    if lengths is not None:
        raise _refusal(build.node, "it has sequence_lens")
    samples = [ir.Value(name=build.names.fresh("sample")) for _ in operands]
    directions = build.node.attributes.get_ints("directions")
    results = build.again(*samples, directions=None, scan_input_directions=directions)
    body = ir.Graph(samples, results, nodes=[build.nodes.pop()], name="batch")
    settings = {"body": body, "num_scan_inputs": len(operands)}
    return build.add(ir.node("Scan", operands, settings, num_outputs=len(results)))  # type: ignore[arg-type]


def _scatter(build: Replacement, opset: int) -> _Outputs:
    return build.again(*build.node.inputs, op_type="ScatterElements")


_ADAPTERS: dict[str, tuple[int, Callable[[Replacement, int], _Outputs] | None]] = {
    "BatchNormalization": (9, _batch_normalization),
    "Clip": (11, _clip),
    "Dropout": (12, _dropout),
    "Pad": (11, _pad),
    "Scan": (9, _scan),
    "Scatter": (13, _scatter),
    "Slice": (10, _as_inputs("starts", "ends", "axes")),
    "Split": (13, _as_inputs("split")),
    "TopK": (10, _as_inputs("k")),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), (13, _softmax)),
    **dict.fromkeys(("ReduceSum", "Squeeze", "Unsqueeze"), (13, _as_inputs("axes"))),
    **dict.fromkeys(("Resize", "Upsample"), (13, _resize)),
}
"""For each operator whose form changed: the opset from which it needs nothing, and what it needs before."""
