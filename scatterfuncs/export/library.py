"""A file of ONNX functions, for other tools to copy into their models."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.export.called_models import CalledModels
from scatterfuncs.graph import marks
from scatterfuncs.graph.linking import AnyFunction, Linker, complete_imports
from scatterfuncs.lowering import portable
from scatterfuncs.lowering.builder import FoldingBuilder
from scatterfuncs.lowering.targets import PORTABLE, target_named
from scatterfuncs.opsets.convert import ConvertOpsetPass


def function_library(
    functions: Sequence[AnyFunction], *, opset: int = 18, target: str = "onnxruntime"
) -> ir.Model:
    """A model with an empty graph that holds the definitions of `functions`, after all that they call.

    They stay generic in type and shape. Only a step that the target or the opset cannot run gets another body.
    """
    chosen = target_named(target)
    convert = ConvertOpsetPass(opset)
    model = ir.Model(
        ir.Graph([], [], nodes=[], name="functions"), ir_version=10, producer_name="scatterfuncs"
    )
    linker = Linker(model)
    # The graph calls each function for the time being, so that those which nothing calls can be dropped.
    for function in map(linker.add, functions):
        model.graph.append(ir.node(function.name, [], domain=function.domain))
    CalledModels(model).refuse("a file of functions")
    for key, function in list(model.functions.items()):
        reduction = (marks.options_of(function) or {}).get("reduction", "add")
        if marks.template_of(function) in portable.REDUCING and not chosen.reduces(reduction, opset):
            model.functions[key] = _portable_step(model, function)
    complete_imports(model)
    RemoveUnusedFunctionsPass()(model)
    model.graph.remove(list(model.graph))
    return convert(model).model


def _portable_step(model: ir.Model, step: ir.Function) -> ir.Function:
    build = FoldingBuilder(
        model.functions, {str(value.name): Fact() for value in step.inputs}, portable.REDUCING
    )
    function = build.finish({str(step.outputs[0].name): build.call(step, build.inputs)[0]})
    function.name, function.doc_string = step.name, step.doc_string
    function.metadata_props.update({**step.metadata_props, marks.BODY: PORTABLE.name})
    return function
