"""Run a script function on arrays, by way of its exported graph."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx.inliner
import onnx_ir as ir

from scatterfuncs import marks
from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.export import registry
from scatterfuncs.export.endings import drop_endings, mark_ending
from scatterfuncs.export.linking import IR_VERSION, AnyFunction, Linker, link
from scatterfuncs.export.pipeline import settle
from scatterfuncs.export.runtime import Session
from scatterfuncs.export.specs import Spec
from scatterfuncs.literals.insert_cast_like import promote_literals
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET

_CACHED_SESSIONS = 128


def run_function(
    function: AnyFunction, arrays: Sequence[npt.NDArray[Any]], attributes: Mapping[str, Any]
) -> list[npt.NDArray[Any]]:
    """The outputs of `function`. One session serves all arrays of the same element types and ranks."""
    parameters = function.function_ir.inputs
    specs = [Spec.of_array(str(p.name), array) for p, array in zip(parameters, arrays, strict=True)]
    if instance := registry.instance(function.function_ir):
        instance.check(specs)
    for parameter, spec in zip(parameters, specs, strict=True):
        if parameter.dtype not in (None, spec.dtype):
            annotated = Spec(parameter.dtype).type_name
            raise TypeError(
                f"{parameter.name} must have its annotated type, {annotated}; got {spec.type_name}"
            )
    frozen = tuple((name, tuple(v) if isinstance(v, list) else v) for name, v in attributes.items())
    matrix = instance is not None and instance.takes_matrix(specs)
    session = _session(function, tuple((spec.dtype, spec.rank) for spec in specs), frozen, matrix)
    try:
        return session.run({str(p.name): array for p, array in zip(parameters, arrays, strict=True)})
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise ValueError(f"{function.name} failed on these inputs: {error}") from error


@functools.lru_cache(_CACHED_SESSIONS)
def _session(
    function: AnyFunction,
    types: tuple[tuple[ir.DataType, int], ...],
    attributes: tuple[tuple[str, Hashable], ...],
    matrix: bool,
) -> Session:
    model = link(function, dict(attributes))
    for value, (dtype, rank) in zip(model.graph.inputs, types, strict=True):
        value.type, value.shape = ir.TensorType(dtype), ir.Shape([None] * rank)
    for value in model.graph.outputs:
        value.type = value.shape = None
    opset = min(max(model.opset_imports.get("", 0), OLDEST_OPSET), NEWEST_OPSET)
    if matrix:
        mark_ending(model, model.graph)
    model = settle(model, target="onnxruntime", opset=opset)
    drop_endings(model)
    proto = ir.to_proto(model)
    return Session(onnx.inliner.inline_local_functions(proto))  # much faster than onnxruntime's own inlining


@functools.lru_cache(_CACHED_SESSIONS)
def argument_types(
    function: AnyFunction, dtypes: tuple[np.dtype[Any], ...], literals: tuple[bool, ...]
) -> list[np.dtype[Any]]:
    """The element type of each argument, where those flagged in `literals` take that of what they meet."""
    graph = ir.Graph([], [], nodes=[], opset_imports={"": 18, function.opset.domain: function.opset.version})
    model = ir.Model(graph, ir_version=IR_VERSION)
    arguments = []
    for position, (dtype, literal) in enumerate(zip(dtypes, literals, strict=True)):
        if literal:
            # The stand-in's number does not matter. A float that meets no tensor is float64, as in NumPy.
            zero = ir.tensor(np.zeros((), np.float64 if dtype.kind == "f" else dtype))
            graph.append(ir.node("Constant", [], {"value": zero}, metadata_props={marks.LITERAL: "argument"}))
            arguments.append(graph[-1].outputs[0])
        else:
            arguments.append(ir.val(f"argument_{position}", ir.DataType.from_numpy(dtype)))
            graph.inputs.append(arguments[-1])
    callee = Linker(model).add(function)
    call = ir.node(callee.name, arguments, domain=callee.domain, num_outputs=len(callee.outputs))
    graph.append(call)
    graph.outputs.extend(call.outputs)
    caller = ir.Function("", "caller", graph=graph, attributes=[])
    promote_literals(caller, model.functions)
    types = infer_element_types(caller, opset_imports=graph.opset_imports, functions=model.functions)
    return [
        (parameter.dtype or types[value]).numpy()
        for parameter, value in zip(callee.inputs, call.inputs, strict=True)
        if value is not None
    ]
