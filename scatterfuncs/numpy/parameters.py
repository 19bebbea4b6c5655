"""From a script's annotations and arguments to a signature.

A signature gives each parameter a `Slot` for a tensor, a Python value that is fixed, or a list, a tuple or a
dictionary of those. A parameter that it leaves out has its default.
"""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.shapes import declared_fact
from scatterfuncs.graph.arrays import as_array, open_shape
from scatterfuncs.numpy.promotion import is_number
from scatterfuncs.scripting.joining import Slot
from scatterfuncs.scripting.literals import is_literal, literal_as, weak_type
from scatterfuncs.scripting.signatures import attribute_type, declare, without_none
from scatterfuncs.scripting.trees import leaves, mapped

FIXED = (type(None), bool, str, np.dtype, type)
"""The types of the arguments that are never tensors."""

_UNTYPED = Slot(None, None, weak=False, scalar=False)
_EMPTY = inspect.Parameter.empty


class Parameters:
    """The parameters of the script `name`."""

    def __init__(self, name: str, signature: inspect.Signature) -> None:
        self._name, self.signature, self._all = name, signature, signature.parameters
        self.annotated = {p.name: slot for p in self._all.values() if (slot := _annotated(p.annotation))}
        self._attributes = {
            p.name: kind for p in self._all.values() if (kind := attribute_type(p.annotation))
        }
        self.inputs = [
            p.name
            for p in self._all.values()
            if p.name not in self._attributes and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            if p.default is _EMPTY or p.default is None or p.name in self.annotated
        ]
        """Those that are tensors in the generic function."""

    @property
    def are_annotated(self) -> bool:
        """Whether the annotations and the defaults make a whole signature."""
        return bool(self.annotated) and all(
            n in self.annotated or p.default is not _EMPTY for n, p in self._all.items()
        )

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self.complete(self.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None

    def complete(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """In the order of the parameters, with `*args` and `**kwargs` present."""
        rest = {inspect.Parameter.VAR_POSITIONAL: (), inspect.Parameter.VAR_KEYWORD: dict[str, Any]()}
        given = {**{p.name: rest[p.kind] for p in self._all.values() if p.kind in rest}, **arguments}
        for p in (p for p in self._all.values() if p.name not in given and p.default is _EMPTY):
            if p.name in self._attributes:
                raise TypeError(
                    f"the attribute {p.name} of {self._name} must have a value; it has no default"
                )
            raise TypeError(
                f"input {p.name} must have an element type; annotate it, or give to_model an example array or a "
                "type for each input"
            )
        return {name: given[name] for name in self._all if name in given}

    def generic(self, *, with_sizes: bool) -> dict[str, Any]:
        """The signature of the function that plain onnxscript calls, in which attributes stay attributes."""
        inputs = {name: self.annotated.get(name, _UNTYPED) for name in self.inputs}
        if not with_sizes:
            # A combiner of rows may well be annotated with scalars.
            has_ranks = any(slot.shape for slot in leaves(inputs))
            inputs = mapped(_without_sizes if has_ranks else _without_rank, inputs)
        defaults = {name: p.default for name, p in self._all.items() if p.default is not _EMPTY}
        return {
            **inputs,
            **{name: ir.Attr(name, kind, defaults.get(name)) for name, kind in self._attributes.items()},
        }

    def of_inputs(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The signature for `to_model`'s inputs, which may leave out all attributes, or with none the annotations."""
        if not inputs:
            return self.complete(self.annotated)
        return self._described(self.bound_inputs(inputs), _of_example)

    def bound_inputs(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """`to_model`'s inputs by the names of their parameters."""
        tensors = [p for p in self._all.values() if p.name not in self._attributes]
        at_attributes = [x for name, x in zip(self._all, inputs, strict=False) if name in self._attributes]
        has_attributes = len(inputs) > len(tensors) or any(map(_is_python, at_attributes))
        try:
            bound = (self.signature if has_attributes else inspect.Signature(tensors)).bind(*inputs)
        except TypeError:
            names = ", ".join(p.name for p in tensors)
            raise TypeError(
                f"inputs must be one array or type for each of ({names}); got {len(inputs)}"
            ) from None
        return self.complete(bound.arguments)

    def of_arrays(self, arguments: Mapping[str, Any], *, with_sizes: bool) -> dict[str, Any]:
        """The signature for a call. With `with_sizes`, its sizes and Python numbers are fixed."""
        return self._described(arguments, _of_this_size if with_sizes else _of_any_size)

    def _described(self, arguments: Mapping[str, Any], describe: Callable[[str, Any], Any]) -> dict[str, Any]:
        def described(name: str, argument: Any) -> Any:
            if name in self._attributes and _is_python(argument):
                return argument
            return mapped(lambda x: x if _is_fixed(x) else describe(name, x), argument)

        return {name: described(name, argument) for name, argument in arguments.items()}

    def as_arrays(self, name: str, argument: Any) -> Any:
        """A list of numbers is one array. It and a number take the annotated type, which an array must have."""
        dtype = getattr(self.annotated.get(name), "dtype", None)
        if name not in self._attributes and is_literal(argument):
            if dtype is not None:
                return literal_as(name, argument, dtype.numpy())
            if isinstance(argument, list) and argument:
                return np.array(argument)
        arrays = mapped(
            lambda x: x if isinstance(x, (*FIXED, int, float, complex, np.generic)) else as_array(name, x),
            argument,
        )
        if (
            dtype is not None
            and isinstance(arrays, np.ndarray | np.generic)
            and arrays.dtype != dtype.numpy()
        ):
            raise TypeError(f"{name} must have its annotated type, {dtype.numpy()}; got {arrays.dtype}")
        return arrays


def _is_fixed(x: Any) -> bool:
    return isinstance(x, FIXED) and not hasattr(x, "to_type_proto")


def _is_python(argument: Any) -> bool:
    return all(_is_fixed(x) or is_number(x) for x in leaves(argument))


def _annotated(annotation: Any) -> Any:
    """The slot that an annotation states, or a tuple of them; None if it states none."""
    annotation = without_none(annotation)
    if typing.get_origin(annotation) is tuple:
        slots = tuple(map(_annotated, typing.get_args(annotation)))
        return slots if all(slots) else None
    return slot_of(declare(ir.Value(), annotation)) if hasattr(annotation, "to_type_proto") else None


def slot_of(value: ir.Value) -> Slot:
    """The slot for a value's declared type and shape."""
    fact = declared_fact(value)
    if fact.shape is None or value.shape is None:
        return Slot(fact.dtype, None, weak=False, scalar=False)
    # A dimension without a name gets its symbol in each translation, so that equal signatures look equal.
    pairs = zip(fact.shape, value.shape, strict=True)
    shape = tuple(size if isinstance(dim, int) or dim.value else None for size, dim in pairs)
    return Slot(fact.dtype, shape, weak=False, scalar=not shape)


def _without_sizes(slot: Slot) -> Slot:
    return dataclasses.replace(slot, shape=slot.shape and (None,) * len(slot.shape))


def _without_rank(slot: Slot) -> Slot:
    return dataclasses.replace(slot, shape=None, scalar=False)


def _of_this_size(name: str, x: Any) -> Any:
    if is_number(x) or type(x) is complex:
        return x
    try:
        return Slot(ir.DataType.from_numpy(x.dtype), x.shape, weak=False, scalar=isinstance(x, np.generic))
    except TypeError:
        raise TypeError(f"{name} must be an array of an ONNX element type; got {x.dtype}") from None


def _of_example(name: str, x: Any) -> Any:
    if is_number(x):
        return Slot(weak_type(x), (), weak=True, scalar=True)
    if type(x) is complex:
        return Slot(ir.DataType.COMPLEX128, (), weak=True, scalar=True)
    if slot := _annotated(x):
        return slot
    if not hasattr(x, "__array__"):
        raise TypeError(
            f"the input for {name} must be a NumPy array or a type such as FLOAT['N', 64]; got {x!r}"
        )
    return _of_this_size(name, x if isinstance(x, np.generic) else as_array(name, x))


def _of_any_size(name: str, x: Any) -> Any:
    slot = _of_example(name, x)
    return dataclasses.replace(slot, shape=open_shape(slot.dtype, slot.shape))
