"""The shape analysis: each value's element type, shape and small contents, and which values are equal.

ONNX's inference of a whole model loses a size at the first Reshape or Slice that computes one, and believes
the shapes that exporters declare, which can be wrong. Here it is asked about one node at a time. The inputs'
declared shapes are believed, and dimensions with one name are taken to be equal.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.bounds import result_bounds
from scatterfuncs.analysis.element_types import output_types
from scatterfuncs.analysis.evaluation import result_contents
from scatterfuncs.analysis.facts import VIEWS, Fact, constant_tensor
from scatterfuncs.analysis.like_calls import CallResults
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.onnx_inference import onnx_shapes
from scatterfuncs.analysis.schemas import schema_of
from scatterfuncs.analysis.shape_rules import pad_widths, result_shape, slice_bounds
from scatterfuncs.analysis.sizes import Size, Sizes, named, unknown
from scatterfuncs.graph.call_graph import Functions, check_call
from scatterfuncs.graph.nodes import Attributes, bound_attributes, call_bindings, is_operator, subgraphs

RANDOM = ("Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomUniform")
_MOST_SIZES = 16  # a longer int64 vector is not taken for a shape


class Shapes:
    """The facts of one graph or function body and its subgraphs, as `shapes[value]`.

    Nodes must be in topological order. Calls are followed, but the values inside a callee have no facts here.
    """

    def __init__(self, model: ir.Model, *, until: ir.Node | None = None) -> None:
        """Analyse the main graph, or the nodes in it before `until`."""
        self._start(model.functions, model.graph.opset_imports | {"": standard_opset(model.graph, model)})
        self._visit(model.graph, [declared_fact(value) for value in model.graph.inputs], until)

    @classmethod
    def of_call(
        cls,
        functions: Functions,
        function: ir.Function,
        inputs: Sequence[Fact],
        bindings: Attributes | None = None,
    ) -> Shapes:
        """Analyse a function's body for one call."""
        shapes = cls.empty(functions, function.opset_imports, bindings)
        shapes._visit(function.graph, inputs)
        return shapes

    @classmethod
    def empty(
        cls, functions: Functions, opsets: Mapping[str, int], bindings: Attributes | None = None
    ) -> Shapes:
        """An analysis with no values yet, for a graph that is being built with `define` and `add`."""
        shapes = cls.__new__(cls)
        shapes._start(functions, opsets, bindings)
        return shapes

    def _start(
        self, functions: Functions, opsets: Mapping[str, int], bindings: Attributes | None = None
    ) -> None:
        self._functions, self._opsets, self._bindings = functions, opsets, bindings
        self._callers: list[ir.Function] = []  # if any, only the facts of the results are wanted
        self._facts: dict[ir.Value | None, Fact] = {}
        self._results = CallResults()  # shared with the callees' analyses
        self._origins: dict[ir.Value, ir.Value] = {}
        self._seen: collections.ChainMap[Hashable, ir.Value] = collections.ChainMap()

    def __getitem__(self, value: ir.Value | None) -> Fact:
        return self._facts.get(value) or Fact()

    def origin(self, value: ir.Value | None) -> ir.Value:
        """The earliest value in scope that is known to equal `value`."""
        assert value is not None
        return self._origins.get(value, value)

    def operands(self, node: ir.Node) -> list[Fact | None]:
        """The facts of a node's inputs, with None for one that is omitted."""
        return [None if value is None else self[value] for value in node.inputs]

    def taken_branch(self, node: ir.Node) -> ir.Graph | None:
        """The branch that runs, if `node` is an If whose condition is known."""
        if is_operator(node, "If") and (condition := self[node.inputs[0]].numbers):
            return node.attributes["then_branch" if condition[0] else "else_branch"].as_graph()
        return None

    def declare(self, values: Iterable[ir.Value], inputs: Iterable[ir.Value]) -> None:
        """Write the types and shapes that `values` lack. A symbolic size gets the name that it has in `inputs`."""
        names = {
            size: dim for x in inputs for size, dim in zip(self[x].shape or (), x.shape or (), strict=False)
        }
        for value in values:
            if (fact := self[value]).dtype and fact.shape is not None and value.shape is None:
                value.type = value.type or ir.TensorType(fact.dtype)
                value.shape = ir.Shape([n if isinstance(n, int) else names.get(n) for n in fact.shape])

    def holding(self, fact: Fact) -> ir.Value | None:
        """A value in the current scope that has the contents of `fact`."""
        return self._seen.get(fact.key)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is added inside is in a subgraph, and so is no origin of anything after it."""
        self._seen = self._seen.new_child()
        try:
            yield
        finally:
            self._seen = self._seen.parents

    def define(self, value: ir.Value, fact: Fact, key: Hashable = None) -> None:
        """Record `fact`. Values with one `key`, or with the same contents, are equal."""
        fact = _with_symbols(fact)
        keys = [each for each in (key, fact.key) if each is not None]
        origin = next((self._seen[each] for each in keys if each in self._seen), value)
        self._origins[value], self._facts[value] = origin, fact if origin is value else self[origin]
        for each in keys:
            self._seen.setdefault(each, origin)

    def add(self, node: ir.Node, *, branches_added: bool = False) -> None:
        """Analyse a node that comes after all those analysed so far, and its subgraphs unless they have been."""
        attributes = bound_attributes(node, self._bindings)
        facts = self._branch(node, added=True) if branches_added else self._infer(node, attributes)
        key = self._key(node, attributes)
        for position, (value, fact) in enumerate(zip(node.outputs, facts, strict=False)):
            if (same := self._unchanged(node, position, fact)) is not None:
                self._origins[value], self._facts[value] = self.origin(same), self[same]
            else:
                self.define(value, fact, key and (key, position))

    def _visit(self, graph: ir.Graph, inputs: Sequence[Fact], until: ir.Node | None = None) -> list[Fact]:
        for value in graph.initializers.values():
            if (tensor := constant_tensor(value)) is not None:
                self.define(value, Fact.of_tensor(tensor))
        for value, fact in zip(graph.inputs, itertools.chain(inputs, itertools.repeat(Fact())), strict=False):
            self.define(value, fact)
        for node in itertools.takewhile(lambda node: node is not until, graph):
            self.add(node)
        return [self[value] for value in graph.outputs]

    def _subgraph(self, graph: ir.Graph, inputs: Sequence[Fact] = ()) -> list[Fact]:
        with self.scope():
            return self._visit(graph, inputs)

    def _call(self, callee: ir.Function, inputs: Sequence[Fact], bindings: Attributes) -> list[Fact]:
        """Like calls are analysed once."""

        def analyse() -> list[Fact]:
            check_call(callee, self._callers)
            body = Shapes.empty(self._functions, callee.opset_imports, bindings)
            body._callers, body._results = [*self._callers, callee], self._results
            return body._visit(callee.graph, inputs)

        return self._results.get((callee, _settings(bindings)), inputs, analyse)

    def _infer(self, node: ir.Node, attributes: Attributes) -> Sequence[Fact]:
        inputs = [self[value] for value in node.inputs]
        if (callee := self._functions.get(node.op_identifier())) is not None:
            return self._call(callee, inputs, call_bindings(node, callee, self._bindings))
        if is_operator(node, "Constant") and (tensor := _constant(node, attributes)) is not None:
            return [Fact.of_tensor(tensor)]
        if is_operator(node, "If"):
            return self._branch(node)
        if is_operator(node, "Loop"):
            return self._loop(node, inputs)
        for graph in subgraphs(node):
            self._subgraph(graph, [declared_fact(value) for value in graph.inputs])
        schema = schema_of(node, self._opsets.get("", 0))
        if schema is None or any(True for _ in subgraphs(node)):
            return [declared_fact(value) for value in node.outputs]
        dtypes = output_types(node, [fact.dtype for fact in inputs], self._opsets, self._bindings)
        given = self.operands(node)
        values = {name: attribute.value for name, attribute in attributes.items()}
        shape = None
        with contextlib.suppress(IndexError, TypeError, ValueError):  # the node is invalid
            shape = result_shape(node.op_type, given, values)
        shapes: Sequence[Sizes | None] = [shape] * len(node.outputs)
        if shape is None:
            shapes = onnx_shapes(schema, self._opsets[""], given, attributes, len(node.outputs))
        results = []
        for position, (value, dtype, shape) in enumerate(zip(node.outputs, dtypes, shapes, strict=True)):
            fact, bounds = Fact(dtype or value.dtype, shape), None
            contents = None if position else result_contents(node.op_type, given, values, fact)
            with contextlib.suppress(IndexError, TypeError, ValueError):
                bounds = result_bounds(node, position, given, fact)
            results.append(Fact(fact.dtype, shape, contents, bounds))
        return results

    def _branch(self, node: ir.Node, *, added: bool = False) -> list[Fact]:
        if self._callers and (taken := self.taken_branch(node)) is not None:
            return self._subgraph(taken)
        branches = [node.attributes[name].as_graph() for name in ("then_branch", "else_branch")]
        then, otherwise = ([self[v] for v in b.outputs] if added else self._subgraph(b) for b in branches)
        if condition := self[node.inputs[0]].numbers:
            return then if condition[0] else otherwise
        return [_either(a, b) for a, b in zip(then, otherwise, strict=False)]

    def _loop(self, node: ir.Node, inputs: Sequence[Fact]) -> list[Fact]:
        """A loop-carried value keeps each dimension that the body does not change."""
        body = node.attributes["body"].as_graph()
        counters = [Fact(ir.DataType.INT64, ()), Fact(ir.DataType.BOOL, ())]
        carried, varying = [Fact(fact.dtype, fact.shape) for fact in inputs[2:]], set[tuple[int, int]]()
        while True:
            results = self._subgraph(body, [*counters, *carried])[1:]
            after = [_either(a, b) for a, b in zip(carried, results, strict=False)]
            changed = {
                (i, axis)
                for i, (a, b) in enumerate(zip(carried, after, strict=False))
                for axis, size in enumerate([a.rank, *(a.shape or ())])
                if b.shape is None or size != [b.rank, *b.shape][axis]
            }
            if changed <= varying:
                break
            carried, varying = after, varying | changed
        stacked = [Fact(r.dtype, None if r.shape is None else (unknown(), *r.shape)) for r in results]
        return [*after, *stacked[len(after) :]]

    def _key(self, node: ir.Node, attributes: Attributes) -> Hashable:
        """Equal for nodes that give equal results."""
        if node.domain or node.op_type.startswith(RANDOM) or node.op_type == "Constant":
            return None
        if any(True for _ in subgraphs(node)) or any(a.is_ref() for a in attributes.values()):
            return None
        operands = (value and self.origin(value) for value in node.inputs)
        return node.op_type, len(node.outputs), *operands, _settings(attributes)

    def _unchanged(self, node: ir.Node, position: int, result: Fact) -> ir.Value | None:
        """The value that the node passes on as its output at `position`."""
        if (taken := self.taken_branch(node)) is not None:
            origin = self.origin(taken.outputs[position])
            return None if origin.graph is taken else origin
        if node.domain or not node.inputs or position:
            return None
        source, inputs = node.inputs[0], self.operands(node)
        if node.op_type in ("Cast", "CastLike"):
            return source if result.dtype is not None and result.dtype == self[source].dtype else None
        if node.op_type == "Identity" or (node.op_type == "Concat" and len(inputs) == 1):
            return source
        if result.shape is None or result.shape != self[source].shape:
            return None
        if node.op_type == "Slice":
            idle = all(step == 1 for *_, step in (slice_bounds(inputs) or {0: (0, 0, 0)}).values())
        elif node.op_type == "Pad":
            idle = set(pad_widths(inputs) or ()) == {(0, 0)}
        elif node.op_type in ("Add", "Sub", "Mul") and result.dtype is not None and result.dtype.is_integer():
            idle = set(self[node.inputs[1]].sizes or [None]) == {int(node.op_type == "Mul")}
        else:
            idle = node.op_type in (*VIEWS, "Expand")
        return source if idle else None


def _settings(attributes: Attributes) -> Hashable:
    """Equal for equal attributes."""

    def key(attribute: ir.Attr) -> Hashable:
        if attribute.type == ir.AttributeType.TENSOR and attribute.value is not None:
            return Fact.of_tensor(attribute.value).key or id(attribute.value)
        return repr(attribute.value)

    return tuple((name, key(attributes[name])) for name in sorted(attributes))


def _with_symbols(fact: Fact) -> Fact:
    """A short int64 vector may hold sizes, so its elements get symbols that can be followed into shapes."""
    count = fact.size if fact.dtype == ir.DataType.INT64 and fact.rank in (0, 1) else None
    if fact.contents is not None or not isinstance(count, int) or not 0 <= count <= _MOST_SIZES:
        return fact
    symbols = np.array([unknown(signed=True) for _ in range(count)], object if count else np.int64)
    return Fact(fact.dtype, fact.shape, symbols if fact.rank else symbols.reshape(()), fact.bounds)


def declared_fact(value: ir.Value) -> Fact:
    """What the type and the shape that are written on `value` say."""

    def size(dim: int | ir.SymbolicDim) -> Size:
        if isinstance(dim, int):
            return dim if dim >= 0 else unknown()
        return unknown() if dim.value in (None, "", "?") else named(str(dim.value))

    is_tensor = value.shape is not None and isinstance(value.type, ir.TensorType | None)
    return Fact(value.dtype, tuple(map(size, value.shape or ())) if is_tensor else None)


def _constant(node: ir.Node, attributes: Attributes) -> ir.TensorProtocol | None:
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        bound = [ir.Attr(name, a.type, a.value) for name, a in attributes.items() if not a.is_ref()]
        return constant_tensor(ir.Node("", "Constant", [], bound).outputs[0]) if bound else None
    return constant_tensor(node.outputs[0])


def _either(a: Fact, b: Fact) -> Fact:
    if a.shape is None or b.shape is None or a.rank != b.rank:
        return Fact(a.dtype or b.dtype)
    sizes = tuple(x if x == y else unknown() for x, y in zip(a.shape, b.shape, strict=True))
    return Fact(a.dtype or b.dtype, sizes)
