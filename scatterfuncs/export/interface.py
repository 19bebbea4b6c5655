"""The types and shapes of a model's inputs and outputs."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.errors import ScriptError
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import name_uniquely
from scatterfuncs.graph.protos import from_proto, outline
from scatterfuncs.graph.walking import reachable
from scatterfuncs.runtime.session import Session


def declare_inputs(graph: ir.Graph, inputs: Sequence[Any]) -> None:
    """Type the inputs from example arrays or onnxscript types, which take the place of all annotations."""
    if len(inputs) != len(graph.inputs):
        names = ", ".join(str(value.name) for value in graph.inputs)
        raise TypeError(f"inputs must be one array or type for each of ({names}); got {len(inputs)}")
    before = [(value.type, value.shape) for value in graph.inputs]
    for value, given in zip(graph.inputs, inputs, strict=True):
        if isinstance(given, np.ndarray | np.generic):
            value.type, value.shape = (
                ir.TensorType(ir.DataType.from_numpy(given.dtype)),
                ir.Shape(given.shape),
            )
        elif hasattr(given, "to_type_proto"):
            declared = ir.from_proto(given.to_type_proto())
            value.type, value.shape = declared.type, declared.shape
        else:
            raise TypeError(
                f"the input for {value.name} must be a NumPy array or a type such as FLOAT['N', 64]; got {given!r}"
            )
    if any(old not in ((None, None), (v.type, v.shape)) for old, v in zip(before, graph.inputs, strict=True)):
        for node in graph.all_nodes():
            for output in node.outputs:
                output.type = output.shape = None


def name_outputs(graph: ir.Graph, names: Sequence[str]) -> None:
    taken = {value.name for value in graph.inputs}
    is_valid = not isinstance(names, str) and all(isinstance(name, str) and name for name in names)
    if not is_valid or not len(names) == len(set(names) - taken) == len(graph.outputs):
        raise ValueError(
            f"output_names must be {len(graph.outputs)} different names that no input has; got {names!r}"
        )
    for value, name in zip(graph.outputs, names, strict=True):
        value.name = name
    name_uniquely(graph)


def require_typed_inputs(graph: ir.Graph) -> None:
    for value in graph.inputs:
        if value.type is None:
            raise TypeError(
                f"input {value.name} must have an element type; annotate it, or give to_model an example array "
                "or a type for each input"
            )


def declare_outputs(model: ir.Model) -> None:
    """Give the outputs the types and shapes that the analysis finds, where they have none."""
    Shapes(model).declare(model.graph.outputs, model.graph.inputs)


def infer_outputs(model: ir.Model, examples: Sequence[Any] = ()) -> None:
    """Complete the outputs' types and shapes. A rank that inference cannot find is read from a run on `examples`."""
    outputs = model.graph.outputs
    if all(value.type is not None and value.shape is not None for value in outputs):
        return
    proto = outline(model)
    with contextlib.suppress(onnx.shape_inference.InferenceError):  # `check` reports it
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    inferred = from_proto(proto, consume=True).graph.outputs
    named = {
        size.value for value in model.graph.inputs for size in value.shape or () if not isinstance(size, int)
    }
    for value, found in zip(outputs, inferred, strict=True):
        value.type = value.type or found.type
        if value.shape is None and found.shape is not None:
            value.shape = ir.Shape(
                [s if isinstance(s, int) or s.value in named else None for s in found.shape]
            )
    runnable = len(examples) == len(model.graph.inputs) and all(
        isinstance(example, np.ndarray | np.generic) for example in examples
    )
    if runnable and any(value.shape is None for value in outputs):
        feeds = {
            str(v.name): np.asarray(example) for v, example in zip(model.graph.inputs, examples, strict=True)
        }
        for value, result in zip(outputs, Session(model).run(feeds), strict=True):
            if value.shape is None and isinstance(result, np.ndarray):
                value.type, value.shape = (
                    ir.TensorType(ir.tensor(result).dtype),
                    ir.Shape([None] * result.ndim),
                )


def require_typed_outputs(graph: ir.Graph) -> None:
    """Blame the line of an operator from another domain, whose result ONNX cannot infer."""
    untyped = [value for value in graph.outputs if value.type is None]
    for value in reachable(untyped, lambda value: (node := value.producer()) and node.inputs or ()):  # noqa: RUF021
        if (node := value.producer()) is not None and node.domain and (line := marks.line_of(node.name)):
            raise ScriptError(
                f"{line}: the element type of what {node.op_type} gives is not known. Annotate it, as in "
                f'`y: FLOAT["N", 4] = ...{node.op_type}(...)`, or annotate the script\'s parameters and result'
            )


def check(model: onnx.ModelProto) -> None:
    """ONNX's full check, except that the rank of an input or an output may be open, as `FLOAT[...]` leaves it."""
    ends = (*model.graph.input, *model.graph.output)
    unranked = [
        e.type.tensor_type
        for e in ends
        if e.type.HasField("tensor_type") and not e.type.tensor_type.HasField("shape")
    ]
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        for tensor_type in unranked:
            tensor_type.shape.SetInParent()
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"the graph of {model.graph.name} must be valid ONNX; got: {error}") from error
    finally:
        for tensor_type in unranked:
            tensor_type.ClearField("shape")
