"""The declared types of inputs and outputs: their keys, their text, and where two of them clash."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import onnx

from scatterfuncs.equivalence.model.graphs import Graph

Dimension = int | str | None
_HALVES = {"float16", "bfloat16"}
_FLOATS = _HALVES | {"float32", "float64"}


def element_type(declared: onnx.TypeProto | None) -> int:
    """A tensor's element type; 0 if it is not declared, or not a tensor."""
    return declared.tensor_type.elem_type if declared else 0


def inner_type(declared: onnx.TypeProto) -> onnx.TypeProto | None:
    """What a sequence, an optional or a map holds."""
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        inner: onnx.TypeProto = getattr(declared, kind).elem_type
        return inner
    return declared.map_type.value_type if kind == "map_type" else None


def leaf_type(declared: onnx.TypeProto) -> onnx.TypeProto:
    inner = inner_type(declared)
    return declared if inner is None else leaf_type(inner)


def dimensions(declared: onnx.TypeProto | None) -> list[Dimension] | None:
    """None if the rank is open. Some exporters write -1 for an unknown size."""
    if declared is None:
        return None
    leaf = leaf_type(declared)
    tensor = leaf.sparse_tensor_type if leaf.HasField("sparse_tensor_type") else leaf.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    ]


def type_name(element: int) -> str:
    name = onnx.TensorProto.DataType.Name(element).lower()
    return {"float": "float32", "double": "float64"}.get(name, name)


def kind_text(declared: onnx.TypeProto) -> str:
    """The type without its shape."""
    kind = (declared.WhichOneof("value") or "").removesuffix("_type")
    if inner := inner_type(declared):
        key = f"{type_name(declared.map_type.key_type)}, " if kind == "map" else ""
        return f"{kind}({key}{kind_text(inner)})"
    if kind == "sparse_tensor":
        return f"sparse {type_name(declared.sparse_tensor_type.elem_type)}"
    if kind == "opaque":
        return f"opaque({declared.opaque_type.domain}, {declared.opaque_type.name})"
    return type_name(element_type(declared))


def type_text(declared: onnx.TypeProto | None) -> str:
    if declared is None:
        return "untyped"
    shape = dimensions(declared)
    sizes = "..." if shape is None else ", ".join("?" if size is None else str(size) for size in shape)
    return f"{kind_text(declared)}[{sizes}]"


def is_open(declared: onnx.TypeProto | None) -> bool:
    """Whether the element type is left to the caller."""
    return declared is None or kind_text(declared) == "undefined"


def signature_key(graph: Graph, names: Iterable[str]) -> Hashable:
    """The types of `names`, with symbolic dimensions numbered as they first occur."""
    symbols: dict[Hashable, int] = {}

    def size_key(size: Dimension) -> Hashable:
        return size if isinstance(size, int) else (symbols.setdefault(size or object(), len(symbols)),)

    def key(declared: onnx.TypeProto | None) -> Hashable:
        shape = dimensions(declared)
        kind = kind_text(declared) if declared else "undefined"
        return kind, None if shape is None else tuple(map(size_key, shape))

    return tuple(key(graph.declared.get(name)) for name in names)


def clash(a: onnx.TypeProto | None, b: onnx.TypeProto | None, role: str = "") -> bool:
    """Whether no value can have both types. An output may differ in its float type, and an input may be a half."""
    if a is None or b is None:
        return False
    if not is_open(a) and not is_open(b) and len(kinds := {kind_text(a), kind_text(b)}) > 1:
        convertible = kinds <= _FLOATS and (role == "output" or (role == "input" and kinds & _HALVES))
        if not convertible:
            return True
    first, second = dimensions(a), dimensions(b)
    if first is None or second is None:
        return False
    return len(first) != len(second) or any(
        isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(first, second, strict=True)
    )


def input_mismatch(a: Graph, b: Graph) -> str | None:
    """Why the inputs, matched by position, do not fit each other."""
    return _mismatch("input", a, a.required, b, b.required)


def output_mismatch(a: Graph, b: Graph) -> str | None:
    return _mismatch("output", a, a.outputs, b, b.outputs)


def _mismatch(role: str, a: Graph, first: list[str], b: Graph, second: list[str]) -> str | None:
    if len(first) != len(second):
        return f"the number of {role}s is {len(first)} in a and {len(second)} in b"
    for position, (x, y) in enumerate(zip(first, second, strict=True)):
        if clash(a.declared.get(x), b.declared.get(y), role):
            return (
                f"{role} {position} is {x}: {type_text(a.declared[x])} in a"
                f" and {y}: {type_text(b.declared[y])} in b"
            )
    return None
