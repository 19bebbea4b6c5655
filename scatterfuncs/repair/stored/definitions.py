"""Replace the library functions of a stored model by their definitions, so that it can be lowered again."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.functions.catalogue import TEMPLATES
from scatterfuncs.functions.onnx import scatter_nd
from scatterfuncs.functions.steps import merge_at
from scatterfuncs.graph import marks
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Builder, Names, set_inputs
from scatterfuncs.graph.linking import AnyFunction, Linker, complete_imports
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.lowering.loops.in_place import undo_in_place
from scatterfuncs.lowering.primitives import ON_ROWS
from scatterfuncs.lowering.targets import Target
from scatterfuncs.repair.stored import format_1, format_2


def restore_definitions(model: ir.Model, target: Target) -> None:
    """Turn calls of stored functions, and inlined scatters that `target` cannot run, into calls of definitions."""
    undo_in_place(model)
    format_2.finish_scripts(model)
    stored = dict(model.functions)
    calls: list[tuple[ir.Node, AnyFunction]] = []
    pending, seen = [model.graph], set()
    while pending:
        graph = pending.pop()
        names = Names(graph)
        for node in list(graph.all_nodes()):
            if (callee := stored.get(node.op_identifier())) is None:
                function = _raised(node, target, names)
            elif (function := _redirected(node, callee, names)) is None and callee not in seen:
                seen.add(callee)
                pending.append(callee.graph)
            calls += [] if function is None else [(node, function)]
    # The stored functions go first, so that the definitions can have their names.
    for node, _ in calls:
        node.domain, node.op_type, node.overload = marks.DOMAIN, "", ""
        node.attributes.clear()
    RemoveUnusedFunctionsPass()(model)
    linker = Linker(model)
    for node, function in calls:
        node.op_type = linker.add(function).name
    complete_imports(model)


def _raised(node: ir.Node, target: Target, names: Names) -> AnyFunction | None:
    kind = marks.scatter_kind(node) if is_operator(node, "ScatterND", "ScatterElements") else None
    if marks.IGNORED in node.meta:
        return None
    races = kind == marks.NATIVE_SCATTER and not target.exact_scatter_nd
    unsupported = kind and not target.has_reductions and "reduction" in node.attributes
    if not (races or unsupported or marks.UNSAFE in node.meta):
        return None
    reduction = node.attributes.get_string("reduction", "none")
    if node.op_type == "ScatterND":
        return scatter_nd.function(reduction=reduction)
    build = Builder(names, "index")
    node.replace_input_with(1, build.op("Cast", node.inputs[1], to=int(ir.DataType.INT64)))
    node.prepend(build.nodes)
    return merge_at.function(broadcast=False, axis=node.attributes.get_int("axis", 0), reduction=reduction)


def _redirected(node: ir.Node, stored: ir.Function, names: Names) -> AnyFunction | None:
    """The definition for a call, if there is one. The call is then given that function's inputs."""
    name, options = marks.template_of(stored) or "", marks.options_of(stored)
    given = {str(formal.name): value for formal, value in zip(stored.inputs, node.inputs, strict=False)}
    if marks.BODY not in stored.metadata_props:
        if (found := format_1.successor(stored)) is None:
            return None
        function, wanted = found
        source = next((name for name in format_1.SOURCES if name in given.keys() - wanted), None)
        rows = source and next(name for name in format_1.SOURCES[source] if name in wanted)
    elif name in TEMPLATES and options is not None:
        function = TEMPLATES[name].function(**options)
        wanted = [str(value.name) for value in function.function_ir.inputs]
        source = "source" if name in ON_ROWS and given.get("source") else None
        rows = source and wanted[ON_ROWS[name]]
    else:
        return None
    if source and rows:
        build = Builder(names, "messages")
        given[rows] = build.op("Gather", given[rows], given[source])
        if given.get("weights"):
            given[rows] = build.op("Mul", given[rows], given["weights"])
        node.prepend(build.nodes)
    before = list(node.inputs)
    set_inputs(node, [given[parameter] for parameter in wanted])
    remove_unused(before)
    return function
