"""Drop the Reshape that ends a variant, where it changes nothing and gives an output of the model.

onnxruntime reshapes in place, except into an output: there it copies. Shape inference needs the node, so it is
marked first and dropped once the outputs are declared.
"""

from __future__ import annotations

import collections

import onnx_ir as ir

from scatterfuncs import marks
from scatterfuncs.analysis.model_types import scopes
from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.export.survey import Survey

_IDLE = "scatterfuncs.idle"


def mark_ending(model: ir.Model, body: ir.Graph) -> None:
    """`body` is that of a variant, in `model`, whose arguments satisfy `Instance.takes_matrix`."""
    last = body.outputs[0].producer()
    assert last is not None
    callee = model.functions.get(last.op_identifier())
    if is_operator(last, "Reshape") or (
        callee and callee.metadata_props.get(marks.TEMPLATE) == marks.FROM_ROWS
    ):
        last.meta[_IDLE] = True


def mark_endings(model: ir.Model, survey: Survey) -> None:
    """Mark each variant that is called just once, for an output of the model."""
    uses = collections.Counter(node.op_identifier() for s in scopes(model) for node in s.all_nodes())
    calls = collections.Counter(call.original for call in survey.calls)
    for call in survey.calls:
        identifier, specs = call.node.op_identifier(), list(survey.arguments(call).values())
        alone = uses[identifier] == calls[call.original] == 1
        if alone and call.node.outputs[0] in survey.flat.graph.outputs and call.instance.takes_matrix(specs):
            mark_ending(model, model.functions[identifier].graph)


def drop_endings(model: ir.Model) -> None:
    for node in (node for scope in scopes(model) for node in scope if node.meta.pop(_IDLE, False)):
        node.domain, node.op_type = "", "Identity"
        node.attributes.clear()
        node.resize_inputs(1)
