"""What each input is used as: an index, a size, an axis or a plain value."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import Size
from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.model.attributes import constant_tensor
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Node
from scatterfuncs.equivalence.proof.terms import Terms

Role = Literal[
    "index", "element", "tuple", "length", "axes", "shape", "split", "size", "offset", "step", "scale"
]
INDICES: tuple[Role, ...] = ("index", "element", "tuple", "length")

_ROLES: dict[Role, str] = {
    "index": "Gather.1",
    "element": "GatherElements.1 ScatterElements.1 Scatter.1",
    "tuple": "GatherND.1 ScatterND.1",
    "length": "NegativeLogLikelihoodLoss.1 SoftmaxCrossEntropyLoss.1 ReverseSequence.1 RoiAlign.2 MaxUnpool.1"
    " TensorScatter.2 RNN.4 GRU.4 LSTM.4 RotaryEmbedding.3 Attention.6",
    "axes": "Squeeze.1 Unsqueeze.1 Slice.3 CumSum.1 CumProd.1 Pad.3 DFT.2",
    "shape": "Reshape.1",
    "split": "Split.1 SplitToSequence.1",
    "size": "Expand.1 ConstantOfShape.0 Tile.1 Range.1 Loop.0 TopK.1 OneHot.1 Pad.1 Resize.3 DFT.1"
    " HannWindow.0 HammingWindow.0 BlackmanWindow.0 STFT.1 STFT.3 Col2Im.1 Col2Im.2 CenterCropPad.1"
    " AffineGrid.1 MelWeightMatrix.0 MelWeightMatrix.1 NonMaxSuppression.2 MaxUnpool.2",
    "offset": "Slice.1 Slice.2 Range.0 Trilu.1 OneHot.0 SequenceAt.1 SequenceErase.1 SequenceInsert.2",
    "step": "Slice.4 Range.2",
    "scale": "Resize.2 Upsample.1",
}
_ROLE_OF = {operand: role for role, operands in _ROLES.items() for operand in operands.split()}
_LENGTH_AXES = {
    "NegativeLogLikelihoodLoss": 1,
    "SoftmaxCrossEntropyLoss": 1,
    "TensorScatter": -2,
    "Attention": -2,
}

# The inputs whose elements reach an operator's first output: unchanged, or by way of arithmetic.
_FIRST, _EVERY = slice(0, 1), slice(None)
_MOVES = dict.fromkeys(
    "Identity Cast CastLike Reshape Squeeze Unsqueeze Flatten Transpose Expand Tile Slice Split Gather"  # noqa: SIM905
    " GatherElements GatherND Compress Unique TopK".split(),
    _FIRST,
) | {"Concat": _EVERY}
_ARITHMETIC = (
    dict.fromkeys(("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Sum", "Clip"), _EVERY)
    | dict.fromkeys(("Neg", "Abs", "Relu", "Floor", "Ceil", "Round", "Pad", "CumSum"), _FIRST)
    | dict.fromkeys(("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"), _FIRST)
    | {"Where": slice(1, None)}
)
_MOST_USES = 24


class Use(NamedTuple):
    role: Role
    target: str
    """The value that is indexed, reshaped or split."""
    axis: int
    direct: bool = True
    """Whether the elements arrive as they were given."""
    ignored: int | None = None
    """An index that is allowed although it is out of range."""


@dataclasses.dataclass
class Uses:
    side: Side

    @functools.cached_property
    def by_input(self) -> list[list[Use]]:
        found: dict[str, dict[Use, None]] = defaultdict(dict)
        _trace(self.side.graph, found)
        return [list(found[name]) for name in self.side.graph.required]

    def shape(self, name: str, given: Sequence[tuple[int, ...]]) -> list[int | None] | None:
        """The shape of a value, as far as it can be told, when the inputs have the shapes `given`."""
        graph = self.side.graph
        while (node := graph.producers.get(name)) and node.standard_op in ("Identity", "Cast", "CastLike"):
            name = node.inputs[0]
        if name in graph.required:
            return list(given[graph.required.index(name)])
        if node and node.op in ("Constant", INITIALIZER) and (tensor := constant_tensor(node.attributes)):
            return list(tensor.proto.dims)
        facts = self.side.facts
        if (inferred := facts.get(name, Fact()).shape) is None:
            return None
        sizes: dict[Size, int] = {}
        for required, shape in zip(graph.required, given, strict=True):
            sizes |= zip(facts.get(required, Fact()).shape or (), shape, strict=False)
        return [size if isinstance(size, int) else sizes.get(size) for size in inferred]


def input_behind(terms: Terms, number: int) -> int:
    """The term whose elements reach this one unchanged, by way of casts and rearrangements."""
    while terms[number].op in _MOVES and terms[number].operands:
        number = terms[number].operands[0]
    return number


def _trace(graph: Graph, found: dict[str, dict[Use, None]]) -> None:
    def add(name: str, uses: Sequence[Use]) -> None:
        for use in uses if name else ():
            if len(found[name]) < _MOST_USES or (use.direct and len(found[name]) < 2 * _MOST_USES):
                found[name][use] = None

    def blurred(name: str) -> list[Use]:
        return [use._replace(direct=False) for use in found[name]]

    for node in reversed(graph.nodes):
        op = node.standard_op
        for body in node.subgraphs():
            for inner, outer in zip(body.outputs[op == "Loop" :], node.outputs, strict=False):
                add(inner, list(found[outer]))
            _trace(body, found)
            for inner, outer in zip(body.inputs, node.inputs, strict=False):
                add(outer, blurred(inner) if op == "Loop" else list(found[inner]))
        for slot, name in enumerate(node.inputs):
            role = "axes" if op.startswith("Reduce") and slot == 1 else _ROLE_OF.get(f"{op}.{slot}")
            if role:
                target = node.inputs[op in ("RotaryEmbedding", "Attention")]
                ignored = node.attributes["ignore_index"].value if "ignore_index" in node.attributes else None
                add(
                    name,
                    [
                        Use(
                            role,
                            target if role != "size" or op == "TopK" else "",
                            _axis(node),
                            ignored=ignored,
                        )
                    ],
                )
        for output in node.outputs[: None if op == "Split" else 1]:
            for name in node.inputs[_MOVES.get(op, slice(0))]:
                add(name, list(found[output]))
            for name in node.inputs[_ARITHMETIC.get(op, slice(0))]:
                add(name, blurred(output))


def _axis(node: Node) -> int:
    for name in ("axis", "batch_dims", "time_axis"):
        if name in node.attributes and isinstance(axis := node.attributes[name].value, int):
            return axis
    return -1 if node.op == "TopK" else _LENGTH_AXES.get(node.op, 0)
