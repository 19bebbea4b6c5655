"""The existing models that a script calls, as export sees them. `composing/` makes the calls and replaces them."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.lowering.targets import Target
from scatterfuncs.opsets.convert import NEWEST_OPSET


class CalledModels:
    """Those of a linked model. They are noted before lowering, which copies nodes without their `meta`."""

    def __init__(self, model: ir.Model) -> None:
        calls = (node for node in all_nodes(model) if node.domain == marks.CALLED_MODEL)
        self._called = {node.op_type: node.meta[marks.CALLED_MODEL] for node in calls}

    def refuse(self, what: str) -> None:
        if self._called:
            raise TypeError(f"{what} cannot hold a call of an existing model; use sf.to_model or sf.save")

    def opset(self, least: int) -> int:
        """The highest of their opsets and `least`, as far as onnxruntime loads it."""
        return min(max([least, *(each.opset for each in self._called.values())]), NEWEST_OPSET)

    def join(self, model: ir.Model, *, target: Target, opset: int, inline: bool) -> ir.Model:
        """The lowered `model` with their graphs in place of the calls."""
        for each in self._called.values():
            return each.join(model, self._called, target=target, opset=opset, inline=inline)  # type: ignore[no-any-return]
        return model
