"""The public names, which `scatterfuncs` gives as its own."""

import scatterfuncs.passes as passes
from scatterfuncs.equivalence import Counterexample, Report, assert_equivalent, compare
from scatterfuncs.errors import BoundsError, LiteralError, ScriptError
from scatterfuncs.export.api import prepare, to_model
from scatterfuncs.functions.onnx import scatter_elements, scatter_nd, tensor_scatter
from scatterfuncs.functions.promotion import (
    add_scalar,
    div_scalar,
    epsilon_like,
    equal_scalar,
    fill_where,
    full_like,
    highest_like,
    identity_like,
    lowest_like,
    mul_scalar,
    ones_like,
    zeros_like,
)
from scatterfuncs.functions.segment import (
    segment_argmax,
    segment_argmin,
    segment_csr,
    segment_log_softmax,
    segment_reduce,
    segment_softmax,
)
from scatterfuncs.passes import fold_cast_like, insert_cast_like
from scatterfuncs.scripting import Variant, script

__all__ = [
    "BoundsError",
    "Counterexample",
    "LiteralError",
    "Report",
    "ScriptError",
    "Variant",
    "add_scalar",
    "assert_equivalent",
    "compare",
    "div_scalar",
    "epsilon_like",
    "equal_scalar",
    "fill_where",
    "fold_cast_like",
    "full_like",
    "highest_like",
    "identity_like",
    "insert_cast_like",
    "lowest_like",
    "mul_scalar",
    "ones_like",
    "passes",
    "prepare",
    "scatter_elements",
    "scatter_nd",
    "script",
    "segment_argmax",
    "segment_argmin",
    "segment_csr",
    "segment_log_softmax",
    "segment_reduce",
    "segment_softmax",
    "tensor_scatter",
    "to_model",
    "zeros_like",
]
