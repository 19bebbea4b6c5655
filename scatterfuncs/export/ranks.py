"""Give every output of a script's model a rank, without which `onnx.checker` refuses it."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.shapes import Shapes


class _ShapesOfLoopsThatRun(Shapes):
    """A sum that starts from 0 is a scalar only if its loop never runs, so this takes the rank after two turns."""

    def _loop(self, node: ir.Node, inputs: Sequence[Fact]) -> list[Fact]:
        body, carried = node.attributes["body"].as_graph(), inputs[2:]
        for _ in range(2):
            state = [Fact(fact.dtype, fact.shape) for fact in carried]
            counters = [Fact(ir.DataType.INT64, ()), Fact(ir.DataType.BOOL, ())]
            carried = self._subgraph(body, [*counters, *state])[1 : 1 + len(state)]
        return super()._loop(node, [*inputs[:2], *carried])


def require_ranks(proto: onnx.ModelProto) -> None:
    """Declare the ranks that are still open, in place, or say what to write."""
    tensors = [
        (i, output) for i, output in enumerate(proto.graph.output) if output.type.HasField("tensor_type")
    ]
    unranked = [(i, output) for i, output in tensors if not output.type.tensor_type.HasField("shape")]
    if not unranked:
        return
    model = InlinePass()(ir.from_proto(proto)).model
    shapes = _ShapesOfLoopsThatRun(model)
    for position, output in unranked:
        if (rank := shapes[model.graph.outputs[position]].rank) is None:
            raise ValueError(
                f"output {output.name} of {proto.graph.name} must have a known rank, or onnx.checker refuses the "
                "model; annotate the result, as in `-> FLOAT[None, None]`, or give to_model example arrays"
            )
        output.type.tensor_type.shape.SetInParent()
        output.type.tensor_type.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in range(rank))
