"""Keep a function from being called both inside and outside a subgraph."""

from __future__ import annotations

import itertools

import onnx_ir as ir

from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import rename
from scatterfuncs.graph.editing import nodes_by_level
from scatterfuncs.lowering.primitives import kernel_of


class SeparateLevelsPass(ir.passes.InPlacePass):
    """Copy each function that is called at several depths of If, Loop and Scan, so that each has its own.

    When onnxruntime inlines a function, it names the values after the function and keeps the names unique only
    within one graph. Its optimiser can then mistake an outer value for an inner one.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        originals = dict(model.functions)
        renames: list[tuple[ir.Node, str]] = []  # made last, so that copies are of unedited bodies
        names: dict[tuple[ir.OperatorIdentifier, int], str] = {}
        used: set[ir.OperatorIdentifier] = set()
        pending = [(model.graph, 0)]
        while pending:
            for node, level in nodes_by_level(*pending.pop()):
                if (key := node.op_identifier()) not in originals:
                    continue
                if (key, level) not in names:
                    function = (
                        _add_copy(model, originals[key], level) if key in used else model.functions[key]
                    )
                    used.add(key)
                    names[key, level] = function.name
                    pending.append((function.graph, level))
                renames.append((node, names[key, level]))
        for node, name in renames:
            node.op_type = name
        return ir.passes.PassResult(model, len(model.functions) > len(originals))


def _add_copy(model: ir.Model, function: ir.Function, level: int) -> ir.Function:
    copy = function.clone()
    # A lowered function is numbered like its other copies, by which names a kernel may stand in for it.
    lowered = function.metadata_props.get(marks.BODY, marks.DEFINITION) != marks.DEFINITION
    stem = kernel_of(function) or (lowered and marks.template_of(function)) or f"{function.name}__level"
    rename(copy, (f"{stem}_{number}" for number in itertools.count(level + lowered)), model.functions)
    model.functions[copy.identifier()] = copy
    return copy
