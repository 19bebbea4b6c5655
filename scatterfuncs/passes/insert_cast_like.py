"""Rewrite literal operands into CastLike form."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from scatterfuncs.passes.check_literals import check_literals
from scatterfuncs.passes.element_types import infer_element_types
from scatterfuncs.passes.promotion import Promotion
from scatterfuncs.passes.type_groups import Signatures


def promote_literals(function: ir.Function, functions: Mapping[ir.OperatorIdentifier, ir.Function]) -> None:
    """Give each literal of a newly scripted function the type of what it meets, in place.

    `functions` holds all that it calls, already promoted; they are not modified.

    Raises:
        LiteralError: if a literal meets an integer type, known by now, that cannot hold it.
    """
    Promotion(function, function.opset_imports, Signatures(functions), scripted=True).run()
    types = infer_element_types(function, opset_imports=function.opset_imports, functions=functions)
    check_literals(function, types)
