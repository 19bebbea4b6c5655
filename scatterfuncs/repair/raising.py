"""Turn every scatter of whole rows into a call of the library, whether or not anything is wrong with it."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.index_patterns import match_rows
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.functions.reductions import (
    COMBINERS,
)
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET
from scatterfuncs.passes.constants import NUMBERS
from scatterfuncs.repair.calls import inline_scatters
from scatterfuncs.repair.declarations import forget_false_shapes
from scatterfuncs.repair.replacing import Scatter, replace_scatters


def raise_row_scatters(model: ir.Model) -> None:
    """A model in an opset that the library lacks is left alone."""
    if not OLDEST_OPSET <= standard_opset(model.graph, model) <= NEWEST_OPSET:
        return
    inline_scatters(model)
    shapes = Shapes(model)
    if scatters := [found for node in model.graph.all_nodes() if (found := _match(node, shapes))]:
        forget_false_shapes(model, shapes)
        replace_scatters(model, scatters, shapes)


def _match(node: ir.Node, shapes: Shapes) -> Scatter | None:
    if not is_operator(node, "ScatterND", "ScatterElements"):
        return None
    reduction, dtype = node.attributes.get_string("reduction", "none"), shapes[node.outputs[0]].dtype
    if reduction not in ("none", *COMBINERS) or dtype is None or dtype not in NUMBERS:
        return None
    if node.op_type == "ScatterND":
        return Scatter(node, reduction)
    rows = match_rows(node, shapes, single_elements=True)
    return None if rows is None else Scatter(node, reduction, rows=rows)
