"""How far rounding can move each output, measured by running the graph with its rounding errors enlarged.

No fixed tolerance can tell another order of summation, whose error follows the size of the terms, from a
small change of value. So each inexact operator's result is scaled by a random factor near 1, and two outputs
may differ by as much as that moves them. The factors are `_OVERDRIVE` times too large and the movement is
divided by the same, so that a jump, as at a threshold, never excuses itself.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.model.floats import float_info, widened
from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name
from scatterfuncs.equivalence.proof.alignment import Alignment

_T = onnx.TensorProto
_OVERDRIVE = 8
_ERRORS: dict[int, float] = {
    _T.DOUBLE: 2.0**-49,
    _T.FLOAT: 2.0**-21,
    _T.FLOAT16: 2.0**-10,
    _T.BFLOAT16: 2.0**-7,
}
"""The relative error allowed to one operation: a few units in the last place."""
_LARGE_CONSTANT = 2**16
_LARGEST_GAIN = 2400
"""However long a float32 sum is, it is allowed less than 0.1%."""
SPREAD, BIAS, RATE = _CONTROLS = "scatterfuncs:spread", "scatterfuncs:bias", "scatterfuncs:rate"


def _operators(names: str) -> frozenset[str]:
    return frozenset(names.split())


_EXACT = _operators(
    """<initializer> Constant ConstantOfShape EyeLike OneHot Identity Reshape Flatten Squeeze Unsqueeze Transpose
    Expand Tile Concat Split Slice Pad Gather GatherElements GatherND Compress Where Trilu Unique TopK Max Min Clip
    ReduceMax ReduceMin MaxPool GlobalMaxPool MaxUnpool Relu ThresholdedRelu Abs Neg Sign Floor Ceil Round Mod
    Hardmax Dropout DepthToSpace SpaceToDepth ReverseSequence CenterCropPad TensorScatter If Loop Scan SequenceAt
    ConcatFromSequence OptionalGetElement BitCast RandomNormal RandomUniform RandomNormalLike RandomUniformLike
    Bernoulli"""
)
_ONE_ROUNDING = _operators(
    "Add Sub Mul Div Sqrt Reciprocal Pow Exp Log LeakyRelu PRelu Shrink Range Cast CastLike DequantizeLinear"
)
# Computed by approximations, or by a subtraction from 1, whose error does not shrink with the result.
_APPROXIMATE = _operators(
    """Sigmoid Tanh Erf Softplus Softsign Gelu Elu Selu Celu Mish Swish HardSigmoid HardSwish Sin Cos Tan Asin Acos
    Atan Sinh Cosh Asinh Acosh Atanh HannWindow HammingWindow BlackmanWindow"""
)
_APPROXIMATE_SUMS = _operators("LogSoftmax ReduceLogSum ReduceLogSumExp SoftmaxCrossEntropyLoss RNN GRU LSTM")


def _is_inexact(node: Node, side: Side) -> bool:
    if node.standard_op.startswith("Scatter"):
        reduction = node.attributes.get("reduction")
        if reduction is None or reduction.value in (b"none", b"max", b"min"):
            return False
    if node.standard_op in ("Cast", "CastLike"):
        source, target = (
            _ERRORS.get(side.form.type_of(name), 1.0) for name in (node.inputs[0], node.outputs[0])
        )
        return source < target
    return node.standard_op not in _EXACT and any(side.form.type_of(name) in _ERRORS for name in node.outputs)


def inexact_nodes(side: Side) -> list[Node]:
    return [node for node in side.graph.walk() if _is_inexact(node, side)]


def is_one_edit(sides: Sequence[Side]) -> bool:
    """Whether the graphs differ in one constant or simple operator, and so not in the order of any sum."""
    alignment = Alignment(*(side.form for side in sides))
    if len(alignment.causes) != 1:
        return False
    for i, side in enumerate(sides):
        kept = {pair[i] for pair in alignment.children if pair not in alignment.causes}
        own = side.form.names.keys() - sides[1 - i].form.names.keys() - kept
        edited = [node.op for node in inexact_nodes(side) if side.form.values[node.outputs[0]] in own]
        if len(edited) > 1 or not _ONE_ROUNDING.issuperset(edited):
            return False
    return True


def shared_error(sides: Sequence[Side]) -> float:
    """The error of the coarsest type that both sides use. Rounding on one side alone counts as a difference."""

    def coarsest(side: Side) -> float:
        inexact = (name for node in inexact_nodes(side) for name in node.outputs)
        results = [_ERRORS[t] for t in map(side.form.type_of, side.graph.outputs) if t in _ERRORS]
        errors = [_ERRORS.get(side.form.type_of(name), 0.0) for name in inexact]
        return max([min(results, default=0.0), *errors])

    return min(map(coarsest, sides))


def shaken(side: Side, graph: Graph, error: float) -> Graph:
    """`graph` with more inputs: each error is `BIAS` plus `SPREAD` times a number that `RATE` scrambles."""
    copy = _Shaker(side, error).graph(graph)
    scalar = onnx.helper.make_tensor_type_proto(_T.FLOAT, [])
    declared = graph.declared | dict.fromkeys(_CONTROLS, scalar)
    return dataclasses.replace(copy, inputs=[*graph.inputs, *_CONTROLS], declared=declared)


def draw(number: int) -> dict[str, np.ndarray]:
    """The first draw has all errors lean one way, as they do in a long sum of like terms."""
    values = (0, 0.125, 1) if number == 0 else (0.8, 0, np.random.default_rng(number).uniform(500, 1000))
    return {name: np.array(value, np.float32) for name, value in zip(_CONTROLS, values, strict=True)}


def movement(plain: Any, moved: Any, so_far: Any) -> Any:
    """The larger of the allowance `so_far` and what one shaken run shows."""
    if isinstance(plain, list) and isinstance(moved, list) and len(plain) == len(moved):
        return list(map(movement, plain, moved, so_far or [None] * len(plain)))
    arrays = isinstance(plain, np.ndarray) and isinstance(moved, np.ndarray)
    if not arrays or plain.shape != moved.shape or not float_info(plain.dtype):
        return so_far
    with np.errstate(all="ignore"):  # if rounding can turn a value into NaN, any value is allowed
        distance = np.nan_to_num(abs(widened(moved) - widened(plain)), nan=np.inf) / _OVERDRIVE
    return distance if so_far is None else np.maximum(so_far, distance)


class _Shaker:
    def __init__(self, side: Side, error: float) -> None:
        self._side, self._form, self._error = side, side.form, error
        self._rng = np.random.default_rng(ord(side.name))

    def graph(self, graph: Graph) -> Graph:
        builder = Builder()
        for node in graph.nodes:
            if _is_inexact(node, self._side) and not node.subgraphs():
                self._shake(node, builder)
            else:
                builder.nodes.append(node.with_subgraphs(self.graph))
        return dataclasses.replace(graph, nodes=builder.nodes)

    def _shake(self, node: Node, builder: Builder) -> None:
        op = node.standard_op
        inputs = list(node.inputs)
        summed: list[str] = []
        if op not in _ONE_ROUNDING and op not in _APPROXIMATE:
            for name in inputs[:1] if op in ("Resize", "Upsample", "RoiAlign") else inputs:
                constant = self._form.terms.tensors.get(self._form.values[name])
                if self._form.type_of(name) in _ERRORS and not (constant and constant.size > _LARGE_CONSTANT):
                    summed.append(name)
        outputs = [fresh_name() if self._form.type_of(name) in _ERRORS else name for name in node.outputs]
        gain = self._gain(summed, builder) if summed else ""
        for slot, name in enumerate(inputs):
            if name in summed:
                inputs[slot] = self._disturb(name, name, fresh_name(), builder, gain=builder.op("Sqrt", gain))
        builder.nodes.append(dataclasses.replace(node, inputs=inputs, outputs=outputs))
        absolute = op in _APPROXIMATE or op in _APPROXIMATE_SUMS
        for exact, name in zip(outputs, node.outputs, strict=True):
            if exact != name:
                own = self._gain(summed, builder, exact) if summed else ""
                self._disturb(exact, name, name, builder, gain=own, absolute=absolute)

    def _gain(self, summed: list[str], builder: Builder, result: str = "") -> str:
        """A sum's error grows with its number of terms: at most the longest axis, or the inputs per output."""
        one = builder.constant([1], np.int64)
        lengths = [one, *(builder.op("Shape", name) for name in summed)]
        if result:
            results = builder.op("Add", builder.op("Size", result), one)
            lengths.append(builder.op("Div", builder.op("Size", summed[0]), results))
        counts = builder.op("Cast", builder.op("Concat", *lengths, axis=0), to=_T.FLOAT)
        scaled = builder.op(
            "Mul", builder.op("ReduceMax", counts, keepdims=0), builder.constant(1 / 16, np.float32)
        )
        scaled = builder.op("Min", scaled, builder.constant(_LARGEST_GAIN, np.float32))
        return builder.op("Add", scaled, builder.constant(1, np.float32))

    def _disturb(
        self, value: str, like: str, output: str, builder: Builder, *, gain: str = "", absolute: bool = False
    ) -> str:
        element = self._form.type_of(like)
        wide, dtype = (_T.DOUBLE, np.float64) if element == _T.DOUBLE else (_T.FLOAT, np.float32)
        value = builder.op("Cast", value, to=wide)
        noise = builder.op("Add", builder.op("Mul", self._noise(value, builder), SPREAD), BIAS)
        size = builder.constant(min(_ERRORS[element], self._error) * _OVERDRIVE, np.float32)
        if gain and element == wide:  # the half types are summed in float32
            size = builder.op("Mul", size, gain)
        noise = builder.op("Cast", builder.op("Mul", noise, size), to=wide)
        value = builder.op("Mul", value, builder.op("Add", noise, builder.constant(1, dtype)))
        if absolute:
            value = builder.op("Add", value, noise)
        return builder.op("Cast", value, output=output, to=element)

    def _noise(self, value: str, builder: Builder) -> str:
        """Numbers in [-1, 1] that, like rounding errors, are an erratic function of the value.

        onnxruntime has no kernels for the random operators of recent opsets.
        """

        def number(value: float) -> str:
            return builder.constant(value, np.float32)

        finite = builder.op("Min", builder.op("Cast", value, to=_T.FLOAT), number(1e38))
        finite = builder.op("Max", finite, number(-1e38))
        size = builder.op("Add", builder.op("Abs", finite), number(1e-37))
        angle = builder.op("Add", builder.op("Log", size), builder.op("Div", finite, size))
        rate = builder.op("Mul", RATE, number(self._rng.uniform(1, 2)))
        return builder.op("Sin", builder.op("Mul", angle, rate))
