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
from onnx_ir.passes.common import TopologicalSortPass

from scatterfuncs.equivalence.attributes import Attribute
from scatterfuncs.equivalence.graphs import Graph, read_program
from scatterfuncs.equivalence.inlining import inline
from scatterfuncs.equivalence.normal_form import NormalForm, is_random
from scatterfuncs.equivalence.runner import Outcome, Runner
from scatterfuncs.equivalence.signatures import element_type, is_open
from scatterfuncs.equivalence.sources import Source
from scatterfuncs.equivalence.terms import Terms
from scatterfuncs.equivalence.writing import Builder, common_opsets, fresh_name, write_model
from scatterfuncs.errors import LiteralError
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass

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

    @functools.cached_property
    def size(self) -> int:
        return sum(1 for _ in self.graph.walk()) + 1

    @functools.cached_property
    def weights(self) -> int:
        """The number of elements in its constants."""
        return sum(self.terms.tensors[term].size for term in self.form.names if term in self.terms.tensors)

    @property
    def has_hints(self) -> bool:
        """Whether it declares the type of any value but its inputs and outputs."""
        main = self.program.main.body
        bodies = [main, *(function.body for function in self.program.functions.values())]
        inner = (graph for body in bodies for node in body.walk() for graph in node.subgraphs())
        return bool(main.declared.keys() - {*main.inputs, *main.outputs}) or any(g.declared for g in inner)

    @property
    def default_attributes(self) -> dict[str, Attribute]:
        return {name: value for name, value in self.program.main.parameters.items() if value is not None}

    def undefined_call(self) -> str | None:
        """The first operator from a domain that neither ONNX nor onnxruntime defines."""
        foreign = (
            node for node in self.graph.walk() if not node.domain.startswith(("ai.onnx", "com.microsoft"))
        )
        return next((f"{node.domain}::{node.op}" for node in foreign if node.domain), None)

    def bound(self, bindings: Mapping[str, Attribute]) -> Side:
        return self._with(self.source, bindings) if bindings else self

    def typed(self, types: Sequence[onnx.TypeProto | None]) -> Side:
        """With `types` for the inputs that declare no element type."""
        triples = zip(self.program.main.body.required, self.input_types, types, strict=False)
        chosen = {name: new for name, old, new in triples if new and is_open(old) and not is_open(new)}
        if not chosen:
            return self
        model = onnx.ModelProto()
        model.CopyFrom(self.source.model)
        for value in model.graph.input:
            if value.name in chosen and value.type.tensor_type.HasField("shape"):
                value.type.tensor_type.elem_type = element_type(chosen[value.name])
            elif value.name in chosen:
                value.type.CopyFrom(chosen[value.name])
        return self._with(dataclasses.replace(self.source, model=model, generic=True), self.bindings)

    def runnable(self) -> Side:
        """A function is fitted to onnxruntime's kernels, as its export would be. A typed model is not."""
        if not (self.source.entry or self.source.generic):
            return self
        model = ir.serde.deserialize_model(self.source.model)
        TopologicalSortPass()(model)
        try:
            modified = LegalizeTypesPass()(model).modified
        except LiteralError:
            raise
        except ValueError:  # it does not suit these types, and onnxruntime will say why
            return self
        if not modified:
            return self
        return self._with(
            dataclasses.replace(self.source, model=ir.serde.serialize_model(model)), self.bindings
        )

    def _with(self, source: Source, bindings: Mapping[str, Attribute]) -> Side:
        side = Side(self.name, source, self.terms)
        side.bindings = bindings
        return side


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
