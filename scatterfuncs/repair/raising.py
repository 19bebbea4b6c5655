"""Turn scatters into calls of the library so that kernels run them, whether or not anything is wrong with them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import onnx_ir as ir

from scatterfuncs.analysis.index_patterns import match_rows
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.export.pipeline import lower
from scatterfuncs.functions.catalogue import TEMPLATES
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Builder, Names, Replacement
from scatterfuncs.graph.linking import Linker
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.lowering.footprints import InlinedCall, inlined_call
from scatterfuncs.lowering.kernel_calls import why_no_kernel
from scatterfuncs.lowering.primitives import ON_ROWS, PRIMITIVES
from scatterfuncs.lowering.targets import KERNELS
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET
from scatterfuncs.repair.calls import SCATTERS, inline_scatters
from scatterfuncs.repair.declarations import forget_false_shapes
from scatterfuncs.repair.replacing import Scatter, replace_scatters
from scatterfuncs.repair.stored.definitions import restore_definitions


def has_library_opset(model: ir.Model) -> bool:
    return OLDEST_OPSET <= standard_opset(model.graph, model) <= NEWEST_OPSET


def lower_for_kernels(model: ir.Model, *, inline: bool = False) -> bool:
    """Raise what can be raised, and lower the model for the kernels. Returns whether there was anything to lower."""
    if not has_library_opset(model):
        return False
    raise_scatters(model)
    if not any(node.domain == marks.DOMAIN or is_operator(node, *SCATTERS) for node in all_nodes(model)):
        return False
    restore_definitions(model, KERNELS)
    lower(model, target=KERNELS, opset=standard_opset(model.graph, model), inline=inline)
    return True


def raise_scatters(model: ir.Model) -> None:
    """Recover the calls of inlined primitives, and then raise the other scatters of whole rows."""
    inline_scatters(model)
    shapes = Shapes(model)
    calls = [call for node in model.graph.all_nodes() if (call := inlined_call(node, shapes))]
    if calls := [call for call in calls if call.template in PRIMITIVES]:
        _restore_calls(model, calls)
        shapes = Shapes(model)
    if scatters := [found for node in model.graph.all_nodes() if (found := _match(node, shapes))]:
        forget_false_shapes(model, shapes)
        replace_scatters(model, scatters, shapes)
    if calls or scatters:
        _respell_gathers(model, shapes)


def _respell_gathers(model: ir.Model, shapes: Shapes) -> None:
    """torch writes `x[i]` as a GatherND of one column. As a Gather, it can be fused into a scatter."""
    names = Names(model.graph)
    for node in [node for node in model.graph.all_nodes() if is_operator(node, "GatherND")]:
        if (shapes[node.inputs[1]].shape or ())[1:] == (1,) and not node.attributes.get_int("batch_dims", 0):
            build = Replacement(node, names, {})
            picks = build.op("Squeeze", node.inputs[1], build.constant([1]))
            build.commit([build.op("Gather", node.inputs[0], picks)])


def _restore_calls(model: ir.Model, calls: Sequence[InlinedCall]) -> None:
    names, linker = Names(model.graph), Linker(model)
    made: dict[Hashable, Sequence[ir.Value]] = {}  # a call with several results is found once for each
    results = []
    for call in calls:
        place, callee = call.result.producer(), linker.add(TEMPLATES[call.template].function(**call.options))
        assert place is not None
        build = Builder(names, call.template)
        given = {
            name: x if isinstance(x, ir.Value) else build.op("Constant", value=ir.tensor(x))
            for name, x in call.inputs.items()
        }
        operands = [given[str(formal.name)] for formal in callee.inputs]
        if "source" in given:
            rows = build.op("Gather", operands[ON_ROWS[call.template]], given["source"])
            operands[ON_ROWS[call.template]] = (
                build.op("Mul", rows, given["weights"]) if "weights" in given else rows
            )
        if (key := (place.graph, callee, *operands)) not in made:
            made[key] = build.add(
                ir.node(callee.name, operands, domain=callee.domain, num_outputs=len(callee.outputs))
            )
            place.prepend(build.nodes)
        results.append(made[key][call.output])
    # All are placed before any result is replaced, since one call's result may be another's operand.
    for call, new in zip(calls, results, strict=True):
        old = call.result
        old.name, new.name, new.type, new.shape = names.fresh("inlined"), old.name, old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    remove_unused(call.result for call in calls)


def _match(node: ir.Node, shapes: Shapes) -> Scatter | None:
    if not is_operator(node, *SCATTERS) or why_no_kernel(node, shapes):
        return None
    reduction = node.attributes.get_string("reduction", "none")
    if node.op_type == "ScatterND":
        # A script's write in a Loop stays as it is, to be made in place.
        return None if marks.IN_LOOP in (node.name or "") else Scatter(node, reduction)
    rows = match_rows(node, shapes, single_elements=True)
    return None if rows is None else Scatter(node, reduction, rows=rows)
