"""A graph loaded into onnxruntime, with casts for the types that NumPy lacks."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name, write_model
from scatterfuncs.equivalence.model.signatures import element_type
from scatterfuncs.equivalence.run.runner import Outcome, Runner

_T = onnx.TensorProto
_HEAVY = 2**22
"""With more weights than this, running both sides at once is worth starting a second process."""


def _carrier(element: int) -> int:
    """The type in which values of a type that NumPy lacks cross into and out of onnxruntime; else 0."""
    return _T.FLOAT if element >= _T.BFLOAT16 else 0


class Executable:
    """`graph` is the side's own graph, or one made from it."""

    def __init__(self, side: Side, graph: Graph, stack: contextlib.ExitStack) -> None:
        builder = Builder()
        declared = dict(graph.declared)
        self._carried: dict[str, str] = {}
        for name in graph.required:
            if carrier := _carrier(element := element_type(declared.get(name))):
                outer = self._carried[name] = fresh_name()
                declared[outer] = onnx.TypeProto()
                declared[outer].CopyFrom(declared[name])
                declared[outer].tensor_type.elem_type = carrier
                keep_infinities = {"saturate": 0} if element == _T.FLOAT8E5M2 else {}
                builder.op("Cast", outer, output=name, to=element, **keep_infinities)
        builder.nodes += graph.nodes
        self._types = [side.form.type_of(name) for name in graph.outputs]
        outputs = [
            builder.op("Cast", name, to=_carrier(element)) if _carrier(element) else name
            for name, element in zip(graph.outputs, self._types, strict=True)
        ]
        inputs = [self._carried.get(name, name) for name in graph.inputs]
        source = side.source
        self.lane = int(side.name == "b" and side.weights > _HEAVY)
        casts = self._carried or outputs != graph.outputs
        if graph is side.graph and side.ambiguities and not (casts or source.entry or source.partial):
            # Inlining would settle what is ambiguous, and it is the optimiser that relies on declared shapes.
            written = [value.name for value in source.model.graph.output]
            self._positions = list(map(written.index, outputs))
            self._runner = Runner(
                source.model.SerializeToString(), source.folder, optimised=True, lane=self.lane
            )
        else:
            model = write_model(Graph(inputs, outputs, builder.nodes, declared, graph.defaults), side.opsets)
            self._positions = list(range(len(outputs)))
            self._runner = Runner(model.SerializeToString(), source.folder, lane=self.lane)
        stack.callback(self._runner.close)

    def run(
        self, feeds: dict[str, Any], seconds: float, memory: int | None, seed: int | None = None
    ) -> Outcome:
        carried = {
            self._carried.get(name, name): value.astype(np.float32) if name in self._carried else value
            for name, value in feeds.items()
        }
        outcome = self._runner.run(carried, seconds, memory, seed)
        if outcome.outputs is None:
            return outcome
        outputs = [
            value.astype(onnx.helper.tensor_dtype_to_np_dtype(element)) if _carrier(element) else value
            for value, element in zip((outcome.outputs[i] for i in self._positions), self._types, strict=True)
        ]
        return dataclasses.replace(outcome, outputs=outputs)
