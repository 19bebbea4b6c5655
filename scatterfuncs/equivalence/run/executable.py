"""A graph loaded into a back end, with casts for the types that NumPy lacks."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.model.floats import converted, float_info
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.serialization import Builder, fresh_name, write_model
from scatterfuncs.equivalence.model.signatures import element_type
from scatterfuncs.equivalence.run.backends import Backend
from scatterfuncs.equivalence.run.half_precision import HALVES, rounded
from scatterfuncs.equivalence.run.runner import Outcome, Runner

_T = onnx.TensorProto
_HEAVY = 2**22
"""With more weights than this, running both sides at once is worth starting a second process."""
_MOST_EMBEDDED = 2**27


def _carrier(element: int) -> int:
    """The type in which a type that NumPy lacks is fed and fetched; 0 for any other."""
    return _T.FLOAT if element >= _T.BFLOAT16 else 0


class Executable:
    """`graph` is the side's own graph, or one made from it."""

    def __init__(
        self, side: Side, graph: Graph, stack: contextlib.ExitStack, backend: Backend = None
    ) -> None:
        def type_of(name: str) -> int:
            return side.form.type_of(name) or element_type(graph.declared.get(name))

        builder = Builder()
        declared = dict(graph.declared)
        self._input_types = {name: element_type(declared.get(name)) for name in graph.inputs}
        self._carried: dict[str, str] = {}
        for name in graph.required:
            if carrier := _carrier(element := self._input_types[name]):
                outer = self._carried[name] = fresh_name()
                declared[outer] = onnx.TypeProto()
                declared[outer].CopyFrom(declared[name])
                declared[outer].tensor_type.elem_type = carrier
                keep_infinities = {"saturate": 0} if element == _T.FLOAT8E5M2 else {}
                builder.op("Cast", outer, output=name, to=element, **keep_infinities)
        rounds = backend is None and not side.element_types.isdisjoint(HALVES)
        builder.nodes += (rounded(graph, type_of) if rounds else graph).nodes
        self._types = list(map(type_of, graph.outputs))
        outputs = [
            builder.op("Cast", name, to=_carrier(element)) if _carrier(element) else name
            for name, element in zip(graph.outputs, self._types, strict=True)
        ]
        source, path = side.source, ""
        edited = graph is not side.graph or rounds or self._carried or outputs != graph.outputs
        # Inlining would hide what is ambiguous, and writing a heavy model again costs more than a run.
        is_slow_to_write = source.path and side.weights > _HEAVY and not source.model.functions
        if (backend or side.ambiguities or is_slow_to_write) and not (
            edited or source.entry or source.partial
        ):
            # Only the optimiser relies on declared shapes.
            model, backend = source.model, backend or ("onnxruntime-basic" if side.ambiguities else None)
            path = "" if source.generic else source.path
            self._positions = list(map([value.name for value in model.graph.output].index, outputs))
        else:
            inputs = [self._carried.get(name, name) for name in graph.inputs]
            model = write_model(Graph(inputs, outputs, builder.nodes, declared, graph.defaults), side.opsets)
            self._positions = list(range(len(outputs)))
        self.lane = int(side.name == "b" and side.weights > _HEAVY)
        needs_file = isinstance(backend, bytes) or backend in ("reference", "openvino")
        stored = path or (_saved(model, side, stack) if needs_file else model.SerializeToString())
        self._count = len(model.graph.output)
        self._runner = Runner(
            stored, os.path.dirname(path) or source.folder, backend=backend or "onnxruntime", lane=self.lane
        )
        stack.callback(self._runner.close)

    def run(
        self, feeds: dict[str, Any], seconds: float, memory: int | None, seed: int | None = None
    ) -> Outcome:
        fed = {self._carried.get(name, name): self._converted(name, value) for name, value in feeds.items()}
        outcome = self._runner.run(fed, seconds, memory, seed)
        if outcome.outputs is None:
            return outcome
        if len(outcome.outputs) != self._count:
            raise ValueError(f"backend must give a list of {self._count} outputs; got {len(outcome.outputs)}")
        outputs = [
            value.astype(onnx.helper.tensor_dtype_to_np_dtype(element)) if _carrier(element) else value
            for value, element in zip((outcome.outputs[i] for i in self._positions), self._types, strict=True)
        ]
        return dataclasses.replace(outcome, outputs=outputs)

    def _converted(self, name: str, value: Any) -> Any:
        """The other side may take this input in another float type."""
        if self._input_types.get(name) and isinstance(value, np.ndarray) and float_info(value.dtype):
            value = converted(value, onnx.helper.tensor_dtype_to_np_dtype(self._input_types[name]))
        return value.astype(np.float32) if name in self._carried else value


def _saved(model: onnx.ModelProto, side: Side, stack: contextlib.ExitStack) -> str:
    path = os.path.join(
        stack.enter_context(tempfile.TemporaryDirectory(prefix="scatterfuncs-")), "model.onnx"
    )
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    onnx.load_external_data_for_model(whole, side.source.folder)
    onnx.save(whole, path, save_as_external_data=side.weights > _MOST_EMBEDDED)
    return path
