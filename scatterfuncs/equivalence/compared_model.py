"""One of the two models of a comparison, with its inlined graph and its normal form."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import onnx
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.equivalence.model.attributes import Attribute
from scatterfuncs.equivalence.model.graphs import Graph, read_program
from scatterfuncs.equivalence.model.inlining import inline
from scatterfuncs.equivalence.model.loading import Source
from scatterfuncs.equivalence.model.serialization import common_opsets
from scatterfuncs.equivalence.model.shape_inference import infer_facts
from scatterfuncs.equivalence.model.signatures import element_type, is_open
from scatterfuncs.equivalence.proof.ambiguities import name_clashes, stale_shapes
from scatterfuncs.equivalence.proof.folded_form import FoldedForm, can_fold
from scatterfuncs.equivalence.proof.normal_form import NormalForm, is_random
from scatterfuncs.equivalence.proof.terms import Terms
from scatterfuncs.errors import LiteralError
from scatterfuncs.graph.protos import from_proto, to_proto
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass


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
        if source.order:
            self.program.main.body.inputs, self.program.main.body.outputs = source.order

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
    def facts(self) -> dict[str, Fact]:
        return infer_facts(self.graph, self.opsets)

    @functools.cached_property
    def folded(self) -> NormalForm:
        """The normal form with constants and shapes folded, which costs more."""
        if not can_fold(self.form):
            return self.form
        with blaming(self.name):
            return FoldedForm(self.graph, self.terms, self.facts)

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

    @functools.cached_property
    def element_types(self) -> set[int]:
        """The types of its inputs and of what it computes."""
        computed = (name for node in self.graph.walk() if node.inputs for name in node.outputs)
        return set(map(self.form.type_of, (*self.graph.inputs, *computed)))

    @functools.cached_property
    def ambiguities(self) -> list[str]:
        """Where onnxruntime may read it otherwise than ONNX defines."""
        stale = stale_shapes(self.graph, lambda: self.facts) if self.has_hints else ()
        return [*name_clashes(self.program), *stale]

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

    def ordered(self, inputs: list[str], outputs: list[str]) -> Side:
        body = self.program.main.body
        if (inputs, outputs) == (body.inputs, body.outputs):
            return self
        return self._with(dataclasses.replace(self.source, order=(inputs, outputs)), self.bindings)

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
        model = from_proto(self.source.model)
        try:
            modified = LegalizeTypesPass()(model).modified
        except LiteralError:
            raise
        except ValueError:  # it does not suit these types, and onnxruntime will say why
            return self
        if not modified:
            return self
        return self._with(
            dataclasses.replace(self.source, model=to_proto(model, lambda tensor: tensor)), self.bindings
        )

    def _with(self, source: Source, bindings: Mapping[str, Attribute]) -> Side:
        side = Side(self.name, source, self.terms)
        side.bindings = bindings
        return side
