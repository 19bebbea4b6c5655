"""The public names, which `scatterfuncs` gives as its own."""

import scatterfuncs.kernels as kernels
import scatterfuncs.passes as passes
from scatterfuncs.composing.called_model import from_model
from scatterfuncs.equivalence import Counterexample, Report, assert_equivalent, compare
from scatterfuncs.errors import BoundsError, LiteralError, ScriptError
from scatterfuncs.exporting import save, to_model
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
from scatterfuncs.functions.sorting import argsort, searchsorted, unique
from scatterfuncs.functions.torch import (
    bincount,
    diagonal_scatter,
    index_add,
    index_copy,
    index_fill,
    index_put,
    index_reduce,
    masked_scatter,
    scatter_reduce,
    select_scatter,
    slice_scatter,
)
from scatterfuncs.functions.xla import ScatterDims, dynamic_update_slice, xla_scatter
from scatterfuncs.numpy.script import script
from scatterfuncs.numpy.stand_ins import implements
from scatterfuncs.passes import fold_cast_like, insert_cast_like
from scatterfuncs.repair import Finding, lint, rewrite
from scatterfuncs.repair.prepare import prepare
from scatterfuncs.retyping.api import retype
from scatterfuncs.scripting import Variant

__all__ = [
    "BoundsError",
    "Counterexample",
    "Finding",
    "LiteralError",
    "Report",
    "ScatterDims",
    "ScriptError",
    "Variant",
    "add_scalar",
    "argsort",
    "assert_equivalent",
    "bincount",
    "compare",
    "diagonal_scatter",
    "div_scalar",
    "dynamic_update_slice",
    "epsilon_like",
    "equal_scalar",
    "fill_where",
    "fold_cast_like",
    "from_model",
    "full_like",
    "highest_like",
    "identity_like",
    "implements",
    "index_add",
    "index_copy",
    "index_fill",
    "index_put",
    "index_reduce",
    "insert_cast_like",
    "kernels",
    "lint",
    "lowest_like",
    "masked_scatter",
    "mul_scalar",
    "ones_like",
    "passes",
    "prepare",
    "retype",
    "rewrite",
    "save",
    "scatter_elements",
    "scatter_nd",
    "scatter_reduce",
    "script",
    "searchsorted",
    "segment_argmax",
    "segment_argmin",
    "segment_csr",
    "segment_log_softmax",
    "segment_reduce",
    "segment_softmax",
    "select_scatter",
    "slice_scatter",
    "tensor_scatter",
    "to_model",
    "unique",
    "xla_scatter",
    "zeros_like",
]
