"""Make a model of generic functions run in the element types of its inputs."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.model_types import TypedPass, model_types
from scatterfuncs.lowering.declare_subgraphs import DeclareSubgraphsPass
from scatterfuncs.lowering.onnxruntime.missing_kernels import CastForMissingKernelsPass
from scatterfuncs.lowering.onnxruntime.round_literals import RoundLiteralsPass
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.opsets.convert import ConvertOpsetPass


class LegalizeTypesPass(ir.passes.InPlacePass):
    """Specialise the functions, round literals, convert to `opset` if given, cast for kernels, type subgraphs.

    The model's inputs must be typed and its nodes in topological order. A second run changes nothing.
    """

    def __init__(self, opset: int | None = None, *, installed: bool = True) -> None:
        super().__init__()
        conversion = [] if opset is None else [ConvertOpsetPass(opset)]
        self._steps = [
            SpecialisePass(),
            RoundLiteralsPass(),
            *conversion,
            CastForMissingKernelsPass(installed=installed),
            DeclareSubgraphsPass(),
        ]

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        # Not `ir.passes.Sequential`, which would hide a LiteralError inside a PassError.
        types, modified = None, False
        for step in self._steps:
            if isinstance(step, TypedPass):
                types = types or model_types(model)
                changed = step.edit(model, types)
            else:
                changed = step(model).modified
            if changed:
                types, modified = None, True
        return ir.passes.PassResult(model, modified)
