"""The limits on the size of a model or a script, which hold for every entry point."""

MAX_NESTING = 100
"""How deep calls and subgraphs together may lie within one another."""

MAX_SUBGRAPH_NESTING = 31
"""How deep subgraphs may lie within one another. Protobuf's parsers read no deeper."""

MAX_NODES = 2_000_000
"""How many nodes a model may have once its functions are inlined."""

MAX_UNROLLED_ITERATIONS = 10_000
"""How many iterations of a script's Python loops may be unrolled."""

MAX_PROTO_BYTES = 2**31 - 1
"""The size of the largest protobuf message, and so of a model that holds its own weights."""

MAX_MEASURED_GROWTH = 20_000
"""How many nodes inlining may add to a model that `retype` runs. onnxruntime loads it in quadratic time."""

INT64_MAX = 2**63 - 1
"""The largest index or size. As the end of a Slice, it means the end of the dimension."""

FAR = 2**62
"""Past the end of any dimension, with room left in int64 for arithmetic."""
