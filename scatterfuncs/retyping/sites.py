"""Split a model into sites: the operands and results that must change their float type together."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import onnx
import onnx_ir as ir

from scatterfuncs.analysis import schemas
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.analysis.model_types import places
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import reachable
from scatterfuncs.graph.wiring import Use, inputs_of, links, outputs_of
from scatterfuncs.passes.constants import FLOATS

# The schema lets these operands have any float type, but they are coordinates, sizes or settings.
_SETTINGS = {"Resize": (1,), "OneHot": (0, 1), "Dropout": (1,), "MelWeightMatrix": (3, 4)}
MOVING = frozenset(
    """Cast Compress Concat ConstantOfShape Expand Flatten Gather GatherElements GatherND Identity Pad Reshape
    Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
_SEQUENCE_MAKERS = ("Optional", "SequenceConstruct", "SequenceEmpty", "SplitToSequence")


@dataclasses.dataclass(eq=False)
class Site:
    """The float operands and results of an operator, or one value that enters or leaves a graph."""

    uses: list[Use]
    results: list[ir.Value]
    node: ir.Node | None = None
    schema: onnx.defs.OpSchema | None = None
    is_operator: bool = False
    """False where a value is only handed on: by control flow, by a call or at the model's boundary."""
    dtype: ir.DataType | None = None
    """The type that all its values get. With None, each keeps its own."""
    reason: str = ""
    """Why it does not get the type that was asked for."""

    @property
    def op_type(self) -> str:
        return self.node.op_type if self.node and self.is_operator else "Identity"

    @property
    def operands(self) -> list[ir.Value]:
        return [use.value for use in self.uses]

    @property
    def values(self) -> list[ir.Value]:
        return [*self.operands, *self.results]


class Flow:
    """Which site makes each value, and which sites read it."""

    def __init__(self, sites: list[Site]) -> None:
        self.sites = sites
        self.makers = {value: site for site in sites for value in site.results}
        self.readers: dict[ir.Value, list[Site]] = collections.defaultdict(list)
        for site in sites:
            for use in site.uses:
                self.readers[use.value].append(site)

    def downstream(self, values: Iterable[ir.Value], through: Callable[[Site], bool]) -> set[ir.Value]:
        """These values, and all that are computed from them by sites for which `through` is true."""
        return reachable(
            values, lambda v: (r for site in self.readers[v] if through(site) for r in site.results)
        )

    def upstream(self, values: Iterable[ir.Value], through: Callable[[Site], bool]) -> set[ir.Value]:
        """These values, and all from which such sites compute them."""
        return reachable(
            values, lambda v: site.operands if (site := self.makers.get(v)) and through(site) else ()
        )


def find_sites(model: ir.Model, types: Types) -> list[Site]:
    """The sites of all nodes. Those that can never change have their `reason`. Fills gaps in `types`."""
    sites: list[Site] = []
    for node, _, opset, _ in places(model):
        if node.op_identifier() not in model.functions:
            sites += _node_sites(node, schemas.schema_of(node, opset), types)
    sites += _call_sites(model)
    for site in sites:
        site.uses = [use for use in site.uses if types.get(use.value) in FLOATS]
        site.results = [value for value in site.results if value.name and types.get(value) in FLOATS]
    return [site for site in sites if site.values]


def holds_sequence(value: ir.Value) -> bool:
    """Whether `value` is declared or made as a sequence or an optional, which Cast does not take."""
    is_declared = isinstance(value.type, ir.SequenceType | ir.OptionalType)
    return is_declared or is_operator(value.producer(), *_SEQUENCE_MAKERS)


def _node_sites(node: ir.Node, schema: onnx.defs.OpSchema | None, types: Types) -> Iterable[Site]:
    if is_operator(node, "If", "Loop", "Scan"):
        return [Site(link.uses, link.results, node, schema) for link in links(node)]
    if is_operator(node, "Constant") and constant_tensor(node.outputs[0]) is not None:
        return []
    if schema is None:
        reason = "its operator is not a standard one"
    elif "quantize" in node.op_type.lower() or node.op_type.startswith("QLinear"):
        reason = "it quantises"
    # The definition of MeanVarianceNormalization has float32 constants.
    elif node.op_type in ("BitCast", "Constant", "MeanVarianceNormalization") or any(subgraphs(node)):
        reason = "its operator depends on the type"
    elif node.op_type != "ReverseSequence" and ("Sequence" in node.op_type or "Optional" in node.op_type):
        reason = "it handles a sequence or an optional"
    else:
        return _operator_sites(node, schema, types)
    ends = [use for body in subgraphs(node) for use in outputs_of(body)]
    return [Site([*inputs_of(node), *ends], list(node.outputs), node, schema, True, reason=reason)]


def _operator_sites(node: ir.Node, schema: onnx.defs.OpSchema, types: Types) -> list[Site]:
    free = Site([], [], node, schema, True)
    fixed = Site([], [], node, schema, True, reason="its schema fixes the type of an operand")
    inputs = list(schemas.parameters(node.inputs, schema.inputs))
    outputs = list(schemas.parameters(node.outputs, schema.outputs))
    # A custom operator's result gets its type from the standard operator that reads it.
    binding = schemas.bind(node, schema, types)
    for value, parameter in zip((*node.inputs, *node.outputs), (*inputs, *outputs), strict=True):
        if value is not None and parameter and parameter in binding:
            types.setdefault(value, binding[parameter])

    def has_choice(parameter: str | None) -> bool:
        return parameter is not None and len(schemas.admitted(schema, parameter) & FLOATS) > 1

    for use in inputs_of(node):
        is_free = has_choice(inputs[use.slot]) and use.slot not in _SETTINGS.get(node.op_type, ())
        (free if is_free else fixed).uses.append(use)
    for value, parameter in zip(node.outputs, outputs, strict=True):
        is_free = has_choice(parameter) and (parameter in inputs or "stash_type" not in schema.attributes)
        (free if is_free else fixed).results.append(value)
    return [free, fixed]


def _call_sites(model: ir.Model) -> Iterator[Site]:
    calls: dict[ir.OperatorIdentifier, list[ir.Node]] = {}
    for node in all_nodes(model):
        if node.op_identifier() in model.functions:
            calls.setdefault(node.op_identifier(), []).append(node)
    for identifier, nodes in calls.items():
        function = model.functions[identifier]
        arguments: Sequence[Use] = [use for node in nodes for use in inputs_of(node)]
        for slot, formal in enumerate(function.inputs):
            yield Site([use for use in arguments if use.slot == slot], [formal], nodes[0])
        for end in outputs_of(function.graph):
            yield Site([end], [value for node in nodes for value in node.outputs[end.slot :][:1]], nodes[0])
