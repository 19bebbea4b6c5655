"""Put the graphs of called models into an export, once the script's own nodes have been lowered.

So no pass for scripts touches their nodes, and a runtime fuses them as it did before.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import name_of
from scatterfuncs.export.pipeline import inline_functions
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, callees_first, holders_of, numbered, scopes
from scatterfuncs.graph.dead_code import remove_dead_code, remove_unused
from scatterfuncs.graph.editing import QUANTIZATION, Names, bypass, describe, name_uniquely, values_of
from scatterfuncs.graph.linking import complete_imports
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.lowering.loops.in_place import undo_in_place
from scatterfuncs.lowering.onnxruntime.separate_levels import SeparateLevelsPass
from scatterfuncs.lowering.primitives import is_primitive
from scatterfuncs.lowering.targets import Target
from scatterfuncs.opsets.convert import OLDEST_OPSET, ConvertOpsetPass, fitting_ir_version
from scatterfuncs.opsets.legacy import raise_opset
from scatterfuncs.passes.constants import MAX_LITERAL_SIZE
from scatterfuncs.repair.calls import SCATTERS
from scatterfuncs.repair.mending import repair

_MOST_SCALES = 8
# For each operator of ai.onnx.ml that has changed, the versions in which its older nodes still mean the same.
_ML_VERSIONS = {
    "LabelEncoder": range(2, 6),
    "TreeEnsembleClassifier": range(1, 5),
    "TreeEnsembleRegressor": range(1, 5),
}


def splice(
    model: ir.Model, called: Mapping[str, Any], *, target: Target, opset: int, inline: bool
) -> ir.Model:
    """`called` has the `CalledModel` for the operator type of each call."""
    holders = holders_of(model, lambda node: node.domain == marks.CALLED_MODEL)
    inline_functions(model, lambda function: function.identifier() in holders)
    shapes, names = Shapes(model), Names(model.graph)
    calls = [node for node in model.graph.all_nodes() if node.domain == marks.CALLED_MODEL]
    parts = {key: _converted(called[key], opset) for key in dict.fromkeys(node.op_type for node in calls)}
    _import_domains(model, list(parts.values()))
    weights = {key: _take_over(model, part, names) for key, part in parts.items()}
    sizes = [[shapes[value].shape for value in call.inputs] for call in calls]
    for number, call in enumerate(calls):
        _replace(
            call, parts[call.op_type].graph.clone(), weights[call.op_type], sizes[number], f"call{number}."
        )
    for scope in scopes(model):
        scope.opset_imports.pop(marks.CALLED_MODEL, None)
    remove_dead_code(model.graph)
    remove_unused(list(model.graph.initializers.values()))
    RemoveUnusedFunctionsPass()(model)
    name_uniquely(model.graph)
    nodes = (node for part in parts.values() for node in all_nodes(part))
    if any(is_operator(node, *SCATTERS) or node.domain == marks.DOMAIN for node in nodes):
        mended = repair(model, target=target.name, inline=inline, ignore=["does-not-load"])
        if mended.left:
            warnings.warn("\n".join(map(str, mended.left)), stacklevel=2)
        model = mended.model
    elif inline:
        inline_functions(model, lambda function: not (target.runs_kernels and is_primitive(function)))
    SeparateLevelsPass()(model)
    complete_imports(model)
    model.ir_version = max([model.ir_version, *(part.ir_version for part in parts.values())])
    model.ir_version = fitting_ir_version(model)
    return model


def _converted(called: Any, opset: int) -> ir.Model:
    part: ir.Model = called.model.clone()
    part.opset_imports.setdefault("", opset)
    undo_in_place(part)
    if 0 < called.opset < OLDEST_OPSET:
        raise_opset(part)
    ConvertOpsetPass(opset)(part)
    # Every weight becomes an initializer of the main graph, which all calls then share.
    names = Names(part.graph)
    for graph in list(part.graph.subgraphs()):
        for value in [value for value in graph.initializers.values() if not value.is_graph_output()]:
            graph.initializers.pop(str(value.name))
            part.graph.register_initializer(value)
    for node in [node for node in part.graph.all_nodes() if is_operator(node, "Constant")]:
        tensor = node.attributes["value"].value if "value" in node.attributes else None
        if tensor is not None and _is_shared(tensor):
            weight = ir.Value(name=names.fresh(f"{node.outputs[0].name}_weight"), const_value=tensor)
            part.graph.register_initializer(weight)
            bypass(node, weight)
    return part


def _is_shared(tensor: ir.TensorProtocol) -> bool:
    """Axes, shapes and scales stay beside their node, since shape inference does not look into an outer graph."""
    return tensor.size > (_MOST_SCALES if tensor.dtype.is_floating_point() else MAX_LITERAL_SIZE)


def _import_domains(model: ir.Model, parts: list[ir.Model]) -> None:
    """A model has one version of each domain, so the highest is taken."""
    everyone = [scope for each in (model, *parts) for scope in scopes(each)]
    for domain, version in (item for scope in everyone for item in list(scope.opset_imports.items())):
        model.opset_imports[domain] = max(version, model.opset_imports.get(domain, version))
    for scope in everyone:
        for node in (node for node in scope.all_nodes() if node.domain == onnx.defs.ONNX_ML_DOMAIN):
            own, new = (each.opset_imports.get(node.domain, 1) for each in (scope, model))
            if own != new and not {own, new} <= {*_ML_VERSIONS.get(node.op_type, (own, new))}:
                raise ValueError(
                    f"{describe(node)} cannot go from version {own} of {node.domain} to another model's {new}"
                )
        scope.opset_imports.update({domain: model.opset_imports[domain] for domain in scope.opset_imports})


def _take_over(model: ir.Model, part: ir.Model, names: Names) -> dict[str, ir.Value]:
    """Move the part's functions into the model, under free names, and give the model its weights."""
    renamed: dict[ir.OperatorIdentifier, str] = {}

    def redirect(scope: ir.Graph | ir.Function) -> None:
        for node in scope.all_nodes():
            node.op_type = renamed.get(node.op_identifier(), node.op_type)

    for function in callees_first(part.functions.values(), part.functions):
        redirect(function)
        key = function.identifier()
        for function.name in numbered(function.name):  # noqa: B020
            is_free = function.identifier() == key or function.identifier() not in part.functions
            if is_free and model.functions.setdefault(function.identifier(), function) is function:
                break
        renamed[key] = function.name
    redirect(part.graph)
    weights = {}
    for name, value in part.graph.initializers.items():
        if (tensor := value.const_value) is not None and _is_shared(tensor):
            weights[name] = ir.val(
                names.fresh(name), tensor.dtype, list(tensor.shape.numpy()), const_value=tensor
            )
            model.graph.register_initializer(weights[name])
    return weights


def _replace(
    call: ir.Node, body: ir.Graph, weights: Mapping[str, ir.Value], shapes: list[Any], prefix: str
) -> None:
    """Replace the call by the nodes of `body`. `shapes` are those of its arguments."""
    _rename_dimensions(body, shapes, prefix)
    given = {
        formal: actual for formal, actual in zip(body.inputs, call.inputs, strict=False) if actual is not None
    }
    nodes = list(body)
    for name, value in body.initializers.items():
        if value not in given and name not in weights:
            nodes.insert(0, ir.node("Constant", [], {"value": value.const_value}, name=name))
            nodes[0].outputs[0].name = name
        given.setdefault(value, weights.get(name) or nodes[0].outputs[0])
    results = [given.get(value, value) for value in body.outputs]
    body.outputs.clear()
    for formal, actual in given.items():
        formal.replace_all_uses_with(actual)
    body.remove(list(body))
    for result, output in zip(results, call.outputs, strict=True):
        if result not in given.values():
            result.shape = output.shape  # a model's declared output may be wrong for these arguments
        nodes.append(ir.node("Identity", [result]))
    for node in nodes:
        node.name = f"{marks.line_of(call.name)}/{node.name or node.op_type}"
    outputs = [node.outputs[0] for node in nodes[-len(results) :]]
    assert call.graph is not None
    ir.convenience.replace_nodes_and_values(call.graph, call, [call], nodes, call.outputs, outputs)
    for result, output in zip(results, outputs, strict=True):
        if not output.is_graph_output():
            bypass(output.producer(), result)  # type: ignore[arg-type]


def _rename_dimensions(body: ir.Graph, shapes: list[Any], prefix: str) -> None:
    """A dimension takes the name of the script's that it is given, or else one that belongs to this call."""
    given: dict[Any, set[str | None]] = {}
    for formal, shape in zip(body.inputs, shapes, strict=False):
        for dimension, size in zip(formal.shape or (), shape or itertools.repeat(0), strict=False):
            given.setdefault(dimension, set()).add(name_of(size))

    def renamed(dimension: int | ir.SymbolicDim) -> int | str | None:
        if isinstance(dimension, int):
            return dimension if dimension >= 0 else None
        names = given.get(dimension, set())
        return dimension.value and ((len(names) == 1 and next(iter(names))) or f"{prefix}{dimension.value}")

    for value in values_of(body):
        value.meta.pop(QUANTIZATION, None)
        value.shape = value.shape and ir.Shape([*map(renamed, value.shape)])
