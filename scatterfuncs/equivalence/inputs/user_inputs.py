"""The caller's own inputs, checked against what the graphs declare."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.model.floats import float_info
from scatterfuncs.equivalence.model.formatting import listed
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.signatures import clash, element_type, inner_type, is_open, type_text
from scatterfuncs.equivalence.report.counterexample import Counterexample
from scatterfuncs.graph.arrays import as_array


def read_inputs(inputs: Any, a: Graph, b: Graph) -> list[list[Any]]:
    """Each set as a list: the required inputs in order, then those with defaults, None where not given."""
    if isinstance(inputs, np.ndarray | np.generic):
        inputs = [inputs]
    if not isinstance(inputs, Mapping | list | tuple | str | os.PathLike):
        raise TypeError(
            "inputs must be a dict by name, a list by position, the path of an .npz file or a list of those;"
            f" got {type(inputs).__name__}"
        )
    takes_sequences = any(inner_type(a.declared[name]) for name in a.required if name in a.declared)

    def is_set(item: Any) -> bool:
        if isinstance(item, list | tuple):
            return not takes_sequences and any(isinstance(value, np.ndarray | np.generic) for value in item)
        return isinstance(item, Mapping | os.PathLike) or (isinstance(item, str) and item.endswith(".npz"))

    several = isinstance(inputs, list | tuple) and inputs and all(map(is_set, inputs))
    sets: Any = inputs if several else [inputs]
    return [_read_set(each, a, b) for each in sets]


def input_names(graph: Graph) -> list[str]:
    return [*graph.required, *(name for name in graph.inputs if name in graph.defaults)]


def feeds_of(graph: Graph, values: Sequence[Any]) -> dict[str, Any]:
    """`values` has one for each required input, then one or None for each input with a default."""
    named = zip(input_names(graph), values, strict=False)
    return {name: value for name, value in named if value is not None or name not in graph.defaults}


def _read_set(given: Any, a: Graph, b: Graph) -> list[Any]:
    if isinstance(given, str | os.PathLike):
        given = Counterexample.load(given)
    count = len(a.required)
    # An input with a default can be fed only if it can be fed to both.
    width = len(a.inputs) if len(a.defaults) == len(b.defaults) else count
    names = input_names(a)[:width], input_names(b)[:width]
    if isinstance(given, Mapping):
        own = next((own for own in names if set(own[:count]) <= given.keys() <= set(own)), None)
        if own is None:
            got = listed([repr(name) for name in given]) or "none"
            raise ValueError(f"inputs must have the names {listed(list(map(repr, a.required)))}; got {got}")
        given = [given.get(name) for name in own]
    elif len(given) != count:
        raise ValueError(f"inputs must have one value for each of {listed(a.required)}; got {len(given)}")
    values = []
    for position, (value, x, y) in enumerate(zip(given, *names, strict=False)):
        types = [declared for declared in (a.declared.get(x), b.declared.get(y)) if declared is not None]
        if value is not None or position < count:
            value = _converted(value, next((t for t in types if not is_open(t)), None), x)
        if isinstance(value, np.ndarray) and types and not any(map(inner_type, types)):
            actual = type_of(value)
            if all(clash(actual, declared) for declared in types):
                raise ValueError(f"inputs must give {x} as {type_text(types[0])}; got {type_text(actual)}")
        values.append(value)
    return values


def type_of(array: np.ndarray) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _converted(value: Any, declared: onnx.TypeProto | None, name: str) -> Any:
    """Python numbers take the declared type, if it can hold them. Arrays keep their own."""
    if declared is not None and (inner := inner_type(declared)) is not None:
        if declared.HasField("optional_type"):
            return None if value is None else _converted(value, inner, name)
        if declared.HasField("map_type"):
            return value
        if not isinstance(value, Sequence):
            raise ValueError(f"inputs must give {name} as a list of arrays; got {type(value).__name__}")
        return [_converted(item, inner, name) for item in value]
    array = as_array(f"the input {name}", value)
    if array.dtype.kind in "SU":
        return array.astype(str).astype(object)
    if array.dtype.kind in "mM" or (
        array.dtype == object and not all(isinstance(v, str) for v in array.flat)
    ):
        raise ValueError(f"inputs must give {name} as an array of numbers or strings; got {value!r:.80}")
    if element_type(declared) and not hasattr(value, "dtype"):
        with np.errstate(all="ignore"):
            cast = array.astype(onnx.helper.tensor_dtype_to_np_dtype(element_type(declared)))
        if cast.dtype != object and (float_info(cast.dtype) or (cast == array).all()):
            return cast
    return array
