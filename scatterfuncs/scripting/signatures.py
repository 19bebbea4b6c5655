"""Which parameters are tensors and which are attributes, in a script and in what it calls."""

from __future__ import annotations

import collections.abc
import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import onnxscript
from onnxscript.values import Op

from scatterfuncs.scripting.tracing import Traced, Tracer, holds_tensors

_SCALARS = {int: "int", bool: "int", float: "float", str: "string"}
_VARIADIC = onnx.defs.OpSchema.FormalParameterOption.Variadic


def declare(tensor: Traced, annotation: Any) -> Traced:
    """Give `tensor` the type and the shape that an annotation such as `FLOAT["N"]` states."""
    if hasattr(annotation, "to_type_proto"):
        declared = ir.from_proto(annotation.to_type_proto())
        tensor.value.type, tensor.value.shape = declared.type, declared.shape
        tensor.dtype = tensor.value.dtype
    return tensor


def parameter(tracer: Tracer, formal: inspect.Parameter) -> Traced:
    """An input of the graph, or a Constant that refers to an attribute."""
    base, is_list = formal.annotation, False
    while (origin := typing.get_origin(base)) is not None:
        members = [member for member in typing.get_args(base) if member is not type(None)]
        is_list |= origin in (list, collections.abc.Sequence)
        if not (is_list or origin is typing.Annotated or (origin is typing.Union and len(members) == 1)):
            break
        base = members[0]
    if not isinstance(base, type) or base not in _SCALARS:
        return declare(tracer.input(formal.name), formal.annotation)
    kind = _SCALARS[base] + "s" * is_list
    attribute_type = ir.AttributeType[kind.upper()]
    reference = ir.RefAttr(f"value_{kind}", formal.name, attribute_type)
    tensor = tracer.node("Constant", [], {reference.name: reference})[0]
    if base is bool:
        tensor = tracer.op("Cast", tensor, to=int(ir.DataType.BOOL))
    tracer.name(tensor, formal.name)
    default = None if formal.default is formal.empty else formal.default
    tensor.attribute, tensor.is_static = ir.Attr(formal.name, attribute_type, default), base is str
    return tensor


def declare_results(tracer: Tracer, result: Any, annotation: Any) -> None:
    """End the current graph with what a body returned."""
    if result is None:
        raise ValueError("a script must end by returning a tensor")
    several = isinstance(result, tuple) or holds_tensors(result)
    items = list(result) if several else [result]
    if typing.get_origin(annotation) is tuple:
        annotation = typing.get_args(annotation)
    if annotation in (inspect.Signature.empty, None, Any):
        annotation = [None] * len(items)
    annotations = annotation if isinstance(annotation, list | tuple) else [annotation]
    if len(annotations) != len(items):
        raise ValueError(f"`return` must give the {len(annotations)} annotated tensors; got {len(items)}")
    for position, (item, declared) in enumerate(zip(items, annotations, strict=True)):
        declare(tracer.output(item, f"return_val{position if len(items) > 1 else ''}"), declared)


def split_arguments(
    callee: Op, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, tuple[Any, ir.AttributeType | None]]]:
    """The inputs of a call, and its attributes, each with the type that the callee declares."""
    if isinstance(callee, onnxscript.OnnxFunction):
        given = inspect.signature(callee.function).bind(*args, **kwargs).arguments
        types = {name: attribute.type for name, attribute in callee.function_ir.attributes.items()}
        inputs = [
            given.get(name) for name in inspect.signature(callee.function).parameters if name not in types
        ]
    elif (schema := callee.op_schema) is None:
        return list(args), {name: (value, None) for name, value in kwargs.items()}
    else:
        types = {name: ir.AttributeType(a.type) for name, a in schema.attributes.items()}  # type: ignore[arg-type]
        names = [formal.name for formal in schema.inputs]
        is_variadic = bool(names) and schema.inputs[-1].option == _VARIADIC
        if unknown := kwargs.keys() - {*names, *types}:
            raise TypeError(
                f"{callee.name} takes {', '.join([*names, *types])}; got {', '.join(sorted(unknown))}"
            )
        if not is_variadic and len(args) > len(names) + len(types):
            raise TypeError(f"{callee.name} takes {', '.join([*names, *types])}; got {len(args)} arguments")
        given = {**({} if is_variadic else dict(zip([*names, *types], args, strict=False))), **kwargs}
        inputs = list(args) if is_variadic else [given.get(name) for name in names]
        required = [name for name, a in schema.attributes.items() if a.required]
        required += [] if is_variadic else names[: schema.min_input]
        if missing := [name for name in required if name not in given]:
            raise TypeError(f"{callee.name} must be given {', '.join(missing)}")
    while len(inputs) > len(args) and inputs[-1] is None:
        inputs.pop()
    return inputs, {name: (value, types[name]) for name, value in given.items() if name in types}


def as_attribute(name: str, value: Any, declared: ir.AttributeType | None) -> ir.Attr:
    if isinstance(value, Traced):
        if value.attribute is None:
            raise TypeError(f"the attribute {name} must be known while scripting; got a tensor")
        if declared not in (None, value.attribute.type):
            raise TypeError(f"the attribute {name} must have the type {declared}; got {value.attribute.type}")
        return ir.RefAttr(name, value.attribute.name, value.attribute.type)
    if declared == ir.AttributeType.TENSOR:
        value = ir.tensor(value)
    return ir.convenience.convert_attribute(name, value, declared)
