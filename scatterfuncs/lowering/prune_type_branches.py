"""Take the branches that the library's functions keep for other element types out of a specialised model."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs import marks
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import TypedPass, mark_settled, scopes
from scatterfuncs.analysis.operator_types import is_operator

_ANSWERS: dict[str, Callable[[ir.DataType], bool]] = {
    marks.IS_FLOAT: lambda dtype: dtype.is_floating_point(),
    marks.IS_UINT64: lambda dtype: dtype == ir.DataType.UINT64,
}


class PruneTypeBranchesPass(TypedPass):
    """Replace each If on `is_float(x)` or `is_uint64(x)` by the branch that the type of `x` selects.

    onnxruntime would do the same when it loads, but every other pass and back end is spared the dead half. A
    CastLike that narrows the core's result to the type that it has becomes an Identity: into an output, it would copy.
    """

    def edit(self, model: ir.Model, types: Types) -> bool:
        modified = False
        for scope in scopes(model):
            # Inner branches first, while their graphs are still attached.
            for node in reversed([node for node in scope.all_nodes() if is_operator(node, "If")]):
                if (answer := _answer(node, model, types)) is not None:
                    _splice(node, node.attributes["then_branch" if answer else "else_branch"].as_graph())
                    mark_settled(scope, types)
                    modified = True
            if isinstance(scope, ir.Function) and scope.domain == marks.DOMAIN:
                modified |= _drop_last_cast(scope, types)
        if modified:
            RemoveUnusedFunctionsPass()(model)
        return modified


def _drop_last_cast(function: ir.Function, types: Types) -> bool:
    last = function.outputs[0].producer()
    if last is None or not is_operator(last, "CastLike") or not _is_cores_result(last.inputs[0]):
        return False
    before, after = (types.get(value) if value else None for value in last.inputs)
    if before is None or before != after:
        return False
    last.op_type = "Identity"
    last.resize_inputs(1)
    mark_settled(function, types)
    return True


def _is_cores_result(value: ir.Value | None) -> bool:
    producer = value.producer() if value else None
    return producer is not None and (producer.domain == marks.DOMAIN or is_operator(producer, "If"))


def _answer(branch: ir.Node, model: ir.Model, types: Types) -> bool | None:
    call = branch.predecessors()[0] if branch.predecessors() else None
    if call is None or call.domain != marks.DOMAIN or call.op_identifier() not in model.functions:
        return None
    question = _ANSWERS.get(model.functions[call.op_identifier()].metadata_props.get(marks.TEMPLATE, ""))
    subject = call.inputs[0]
    return question(types[subject]) if question and subject in types else None


def _splice(node: ir.Node, taken: ir.Graph) -> None:
    graph, (call,) = node.graph, node.predecessors()
    assert graph is not None and call.graph is not None
    nodes, outputs = list(taken), list(taken.outputs)
    taken.outputs.clear()
    taken.remove(nodes)
    for attribute in node.attributes.values():
        for dead in attribute.as_graph().all_nodes():
            for position in range(len(dead.inputs)):
                dead.replace_input_with(position, None)
    ir.convenience.replace_nodes_and_values(graph, node, [node], nodes, node.outputs, outputs)
    if not call.outputs[0].uses() and not call.outputs[0].is_graph_output():
        call.graph.remove(call, safe=True)
