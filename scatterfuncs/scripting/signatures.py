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

from scatterfuncs.scripting.tensors import Traced

ATTRIBUTE = "scatterfuncs.attribute"
"""In the `meta` of a value that holds an attribute of a generic function: that attribute."""

_SCALARS = {int: "INT", bool: "INT", float: "FLOAT", str: "STRING"}
_VARIADIC = onnx.defs.OpSchema.FormalParameterOption.Variadic


def without_none(annotation: Any) -> Any:
    """`X` for `Optional[X]` or `Annotated[X, ...]`."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated or (type(None) in members and len(members) == 2 and origin is not tuple):
        return without_none(next(member for member in members if member is not type(None)))
    return annotation


def attribute_type(annotation: Any) -> ir.AttributeType | None:
    """The type of a parameter that is an attribute, as `float` or `Sequence[int]` makes it."""
    base = without_none(annotation)
    if is_list := typing.get_origin(base) in (list, collections.abc.Sequence):
        (base,) = typing.get_args(base)
    return (
        ir.AttributeType[_SCALARS[base] + "S" * is_list]
        if isinstance(base, type) and base in _SCALARS
        else None
    )


def declare(value: ir.Value, annotation: Any) -> ir.Value:
    """Give `value` the type and the shape that an annotation such as `FLOAT["N"]` states."""
    if hasattr(annotation := without_none(annotation), "to_type_proto"):
        declared = ir.from_proto(annotation.to_type_proto())
        value.type, value.shape = declared.type, declared.shape
    return value


def result_annotations(annotation: Any, count: int) -> Sequence[Any]:
    """The annotation of each of `count` results, or None."""
    if typing.get_origin(annotation) is tuple:
        annotation = typing.get_args(annotation)
    annotations = annotation if isinstance(annotation, list | tuple) else [annotation]
    if Ellipsis in annotations or not any(hasattr(each, "to_type_proto") for each in annotations):
        return [None] * count
    if len(annotations) != count:
        raise ValueError(f"`return` must give the {len(annotations)} annotated tensors; got {count}")
    return annotations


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
        if is_variadic and any(value is None for value in args[len(names) - 1 :]):
            raise TypeError(
                f"{callee.name} must be given tensors; got None. Leave it out under `if x is None`"
            )
        inputs = list(args) if is_variadic else [given.get(name) for name in names]
        required = [name for name, a in schema.attributes.items() if a.required]
        required += [] if is_variadic else names[: schema.min_input]
        if missing := [name for name in required if name not in given]:
            raise TypeError(f"{callee.name} must be given {', '.join(missing)}")
    while len(inputs) > len(args) and inputs[-1] is None:
        inputs.pop()
    return inputs, {name: (value, types[name]) for name, value in given.items() if name in types}


def as_attribute(name: str, value: Any, declared: ir.AttributeType | None) -> ir.Attr:
    if isinstance(value, Traced) and value.known is not None:
        value = value.known if declared == ir.AttributeType.TENSOR else value.known.tolist()
    if isinstance(value, Traced):
        if (attribute := value.value.meta.get(ATTRIBUTE)) is None:
            raise TypeError(f"the attribute {name} must be known at export; got a tensor")
        if declared not in (None, attribute.type):
            raise TypeError(f"the attribute {name} must have the type {declared}; got {attribute.type}")
        return ir.RefAttr(name, attribute.name, attribute.type)
    if declared == ir.AttributeType.TENSOR:
        value = ir.tensor(value)
    return ir.convenience.convert_attribute(name, value, declared)
