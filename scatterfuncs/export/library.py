"""A file of ONNX functions, for other tools to copy into their models."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.export.linking import AnyFunction, Linker, complete_imports
from scatterfuncs.export.targets import check_target, select_target
from scatterfuncs.opsets.convert import ConvertOpsetPass


def function_library(
    functions: Sequence[AnyFunction], *, opset: int = 18, target: str = "onnxruntime"
) -> ir.Model:
    """A model with an empty graph that holds `functions`, still generic in type, after all that they call."""
    check_target(target)
    convert = ConvertOpsetPass(opset)
    model = ir.Model(
        ir.Graph([], [], nodes=[], name="functions"), ir_version=10, producer_name="scatterfuncs"
    )
    linker = Linker(model)
    # Choosing a target drops the functions that nothing calls, so the graph calls each for the time being.
    for function in map(linker.add, functions):
        model.graph.append(ir.node(function.name, [], domain=function.domain))
    select_target(model, target, opset)
    complete_imports(model)
    model.graph.remove(list(model.graph))
    return convert(model).model
