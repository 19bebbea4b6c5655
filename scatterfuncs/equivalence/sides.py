"""One side of a comparison, from its source to something that runs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from scatterfuncs.equivalence.attributes import Attribute
from scatterfuncs.equivalence.graphs import Graph, read_program
from scatterfuncs.equivalence.inlining import inline
from scatterfuncs.equivalence.normal_form import NormalForm, is_random
from scatterfuncs.equivalence.runner import Outcome, Runner
from scatterfuncs.equivalence.signatures import element_type, is_open
from scatterfuncs.equivalence.sources import Source
from scatterfuncs.equivalence.terms import Terms
from scatterfuncs.equivalence.writing import Builder, common_opsets, fresh_name, write_model

_T = onnx.TensorProto


@contextlib.contextmanager
def blaming(side: str) -> Iterator[None]:
    """Say which argument a malformed model was."""
    try:
        yield
    except (ValueError, OSError, ir.serde.SerdeError) as error:
        raise ValueError(f"{side} cannot be compared: {error}") from error


class Side:
    def __init__(self, name: str, source: Source, terms: Terms) -> None:
        self.name = name
        self.source = source
        self.terms = terms
        self.bindings: Mapping[str, Attribute] = {}
        """The values of a function's own attributes."""
        with blaming(name):
            self.program = read_program(source.model, source.folder, source.entry)

    @functools.cached_property
    def graph(self) -> Graph:
        with blaming(self.name):
            return inline(self.program, self.bindings)

    @functools.cached_property
    def form(self) -> NormalForm:
        graph = self.graph
        with blaming(self.name):
            return NormalForm(graph, self.terms)

    @functools.cached_property
    def opsets(self) -> dict[str, int]:
        return common_opsets(self.graph, self.program)

    @functools.cached_property
    def is_random(self) -> bool:
        return any(map(is_random, self.graph.walk()))

    @property
    def input_types(self) -> list[onnx.TypeProto | None]:
        body = self.program.main.body
        return [body.declared.get(name) for name in body.required]

    def bound(self, bindings: Mapping[str, Attribute]) -> Side:
        if not bindings:
            return self
        side = Side(self.name, self.source, self.terms)
        side.bindings = bindings
        return side

    def typed(self, types: Sequence[onnx.TypeProto | None], *, mend: bool = False) -> Side:
        """With `types` for the inputs that declare none, and with `mend`, fit for onnxruntime's kernels."""
        pairs = zip(self.program.main.body.required, self.input_types, types, strict=True)
        chosen = {
            name: new for name, old, new in pairs if new is not None and is_open(old) and not is_open(new)
        }
        if not chosen:
            return self
        model = onnx.ModelProto()
        model.CopyFrom(self.source.model)
        for value in model.graph.input:
            if value.name in chosen and value.type.tensor_type.HasField("shape"):
                value.type.tensor_type.elem_type = element_type(chosen[value.name])
            elif value.name in chosen:
                value.type.CopyFrom(chosen[value.name])
        side = Side(
            self.name, dataclasses.replace(self.source, model=_mended(model) if mend else model), self.terms
        )
        side.bindings = self.bindings
        return side


def _mended(model: onnx.ModelProto) -> onnx.ModelProto:
    return model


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
        model = write_model(Graph(inputs, outputs, builder.nodes, declared, graph.defaults), side.opsets)
        self._runner = Runner(model.SerializeToString(), side.source.folder)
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
            for value, element in zip(outcome.outputs, self._types, strict=True)
        ]
        return dataclasses.replace(outcome, outputs=outputs)
