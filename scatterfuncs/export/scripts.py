"""Finish what a script could not settle without the types and shapes of its inputs."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.model_types import scopes
from scatterfuncs.analysis.operator_types import Attributes, call_bindings, is_operator, subgraphs
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.errors import ScriptError
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import remove_unused
from scatterfuncs.graph.linking import complete_imports
from scatterfuncs.passes import script_marks
from scatterfuncs.passes.operands import OperandResolver, edit_callee, is_scripted


def resolve_scripts(model: ir.Model) -> None:
    """Unify the types of operands, take the branches that ranks and strings decide, and check subscripts.

    Raises:
        ScriptError: with the line of an operand or a subscript that does not fit.
    """
    if not any(map(is_scripted, scopes(model))):
        return
    before = set(model.functions)
    modified = OperandResolver(model, model.graph).run()
    if _ShapeResolver(model, model.graph).run() or modified:
        RemoveUnusedFunctionsPass()(model)
        _restore_names(model, before)
        complete_imports(model)


def is_syntax(function: ir.Function) -> bool:
    """Whether a library function stands for an operator or a subscript, which users expect to see as nodes."""
    return (marks.template_of(function) or "").startswith("numpy_")


def remove_marks(model: ir.Model) -> None:
    for node in (node for scope in scopes(model) for node in scope.all_nodes()):
        for mark in script_marks.ALL:
            node.metadata_props.pop(mark, None)


class _ShapeResolver:
    """Edits one graph or function body, for one call of it."""

    def __init__(
        self,
        model: ir.Model,
        scope: ir.Graph | ir.Function,
        inputs: Sequence[Fact] = (),
        bindings: Attributes | None = None,
    ) -> None:
        self._model, self._scope, self._inputs, self._bindings = model, scope, inputs, bindings
        self._modified = False

    def run(self, *, check: bool = True) -> bool:
        """Whether anything changed."""
        graph = self._scope.graph if isinstance(self._scope, ir.Function) else self._scope
        stale = self._needs_shapes(self._scope)
        while stale:
            if isinstance(self._scope, ir.Function):
                shapes = Shapes.of_call(self._model.functions, self._scope, self._inputs, self._bindings)
            else:
                shapes = Shapes(self._model)
            stale = self._visit(graph, shapes, check)
        return self._modified

    def _needs_shapes(self, scope: ir.Graph | ir.Function) -> bool:
        for node in scope.all_nodes():
            if script_marks.CHECK in node.meta or is_operator(node, "If"):
                return True
            callee = self._model.functions.get(node.op_identifier())
            if callee is not None and callee.domain != marks.DOMAIN and self._needs_shapes(callee):
                return True
        return False

    def _visit(self, graph: ir.Graph, shapes: Shapes, check: bool) -> bool:
        """Stop, and say so, at the first change that may alter a shape."""
        for node in list(graph):
            facts = [shapes[value] for value in node.inputs]
            location = node.metadata_props.get(script_marks.SOURCE)
            try:
                if location and is_operator(node, "If") and _resolve_branch(node, facts[0]):
                    self._modified = True
                    return True
                if check and script_marks.CHECK in node.meta:
                    node.meta[script_marks.CHECK](facts)
            except (IndexError, TypeError, ValueError) as error:
                raise ScriptError(f"{location}: {error}") from None
            # A condition may be there to keep a subscript in range.
            if any(self._visit(body, shapes, False) for body in subgraphs(node)):
                return True
            callee = self._model.functions.get(node.op_identifier())
            if callee is not None and callee.domain != marks.DOMAIN and self._needs_shapes(callee):
                name, bindings = node.op_type, call_bindings(node, callee, self._bindings)

                def edit(
                    function: ir.Function, facts: list[Fact] = facts, bindings: Attributes = bindings
                ) -> bool:
                    return _ShapeResolver(self._model, function, facts, bindings).run(check=check)

                edit_callee(self._model, node, edit)
                if node.op_type != name:
                    self._modified = True
                    return True
        return False


def _resolve_branch(node: ir.Node, condition: Fact) -> bool:
    """Replace an If by the branch that it takes, or `a if c else b` by Where if `c` has dimensions."""
    kind, graph = node.metadata_props.get(script_marks.BRANCH), node.graph
    branches = [node.attributes[name].as_graph() for name in ("then_branch", "else_branch")]
    if kind == script_marks.EXPRESSION and condition.rank:
        pairs = zip(*(branch.outputs for branch in branches), strict=True)
        ends = [ir.node("Where", [node.inputs[0], *pair]) for pair in pairs]
    elif kind == script_marks.STATIC and (known := condition.numbers) and len(known) == 1:
        for dead in branches.pop(1 if known[0] else 0).all_nodes():
            dead.resize_inputs(0)
        ends = [ir.node("Identity", [value]) for value in branches[0].outputs]
    elif isinstance(condition.size, int) and condition.size != 1:
        raise ValueError(
            f"a condition must have one element; got {condition.size}. Choose elements with op.Where"
        )
    else:
        return False
    nodes = [inner for branch in branches for inner in branch]
    for branch in branches:
        branch.outputs.clear()
        branch.remove(list(branch))
    for end, value in zip(ends, node.outputs, strict=True):
        end.name = f"{node.name}_{value.name}"
    assert graph is not None
    old = list(node.inputs)
    results = [end.outputs[0] for end in ends]
    ir.convenience.replace_nodes_and_values(graph, node, [node], [*nodes, *ends], node.outputs, results)
    remove_unused(old)
    return True


def _restore_names(model: ir.Model, before: set[ir.OperatorIdentifier]) -> None:
    """An edited copy takes the name of its original, if nothing calls that any more."""
    functions = dict(model.functions)
    free = before - functions.keys()
    for function in (function for key, function in functions.items() if key not in before):
        stem = function.name
        while stem and (function.domain, stem, function.overload) not in before:
            stem = stem.rpartition("_")[0]
        if (function.domain, stem, function.overload) in free:
            function.name = stem
            free.remove(function.identifier())
    for node in (node for scope in scopes(model) for node in scope.all_nodes()):
        if (callee := functions.get(node.op_identifier())) is not None:
            node.op_type = callee.name
    model.functions.clear()
    model.functions.update({function.identifier(): function for function in functions.values()})
