"""The names and metadata by which one part of the package recognises another's work in a graph."""

DOMAIN = "scatterfuncs"
"""The ONNX domain of the library's functions."""

LITERAL = "scatterfuncs.literal"
"""On a Constant node that stands for a Python number: where it was written, as `file.py:line`."""

TEMPLATE = "scatterfuncs.template"
"""On a library function: the name of the template that it was scripted from."""

OPTIONS = "scatterfuncs.options"
"""On a library function whose options are plain values: those options, as JSON."""

SAFE_SCATTER = "scatterfuncs.safe"
"""On a scatter node of the library's own: the target for which its use is exact, or "any"."""

WIDENED = "widened"
"""The library function that marks where a narrow element type must grow before it is accumulated."""

FROM_ROWS = "from_rows"
"""The library function that gives the core's matrix the shape of a variant's result."""

IS_FLOAT = "is_float"
IS_UINT64 = "is_uint64"
"""The library functions that ask about an element type, which export can answer."""
