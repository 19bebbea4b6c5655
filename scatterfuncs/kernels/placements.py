"""Which scatters of a model get a kernel, and why the others do not."""

from __future__ import annotations

import dataclasses
import os

import onnx
import onnx_ir as ir

from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import reached
from scatterfuncs.graph.files import read_model
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.lowering.kernel_calls import why_no_kernel
from scatterfuncs.lowering.primitives import ON_ROWS, VIEW, is_primitive, kernel_of
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET
from scatterfuncs.repair.calls import SCATTERS
from scatterfuncs.repair.raising import has_library_opset, lower_for_kernels


@dataclasses.dataclass(frozen=True)
class Placement:
    """How `session` runs one scatter or sort.

    Attributes:
        output: The name of its result.
        kernel: The name of the kernel that runs it, or None.
        detail: What the kernel does, or why there is none.

    Example:
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float[N, 64] x, int64[E, 1] i, float[E, 64] u) => (float[N, 64] y) {
        ...         y = ScatterND<reduction = "add">(x, i, u)
        ...     }''')
        >>> (placement,) = sf.kernels.report(model)
        >>> placement.output
        'y'
    """

    output: str
    kernel: str | None
    detail: str

    def __str__(self) -> str:
        return f"{self.output}: {self.kernel or 'no kernel'} ({self.detail})"


def report(model: onnx.ModelProto | str | os.PathLike[str]) -> list[Placement]:
    """What `session` does with each scatter of a model or a file, in order. It needs no built library.

    | Kernel | Runs |
    |---|---|
    | `scatter_rows`, `segment_rows` | Reductions of whole rows along any axis, and the Gather and Mul before them |
    | `merge_at` | Reductions of single elements, and segments whose index has several dimensions |
    | `softmax_rows` | `segment_softmax` and `segment_log_softmax` |
    | `segment_position` | `segment_argmax` and `segment_argmin` |
    | `sort_order`, `group_elements` | `argsort`, `unique`, and NumPy's sorts, by a stable radix sort |
    | `edit_in_place` | Writes to an array that a Loop also reads |
    | `number_rows` | The row numbers of index tuples |

    Args:
        model: A model or the path of one.

    Example:
        >>> model = sf.to_model(sf.segment_reduce.function(), FLOAT["E", 8], INT64["E"], INT64)
        >>> [placement.kernel for placement in sf.kernels.report(model)]
        ['segment_rows']
    """
    read = read_model(model, read_only=True)
    lower_for_kernels(read)
    shapes, placements = Shapes(read), []
    others = [function.graph for function in reached(read) if not is_primitive(function)]
    for node in (node for scope in (read.graph, *others) for node in scope.all_nodes()):
        if (callee := read.functions.get(node.op_identifier())) is not None and is_primitive(callee):
            if kernel_of(callee) == VIEW or node.attributes.get_string("reduce") in ("copy", "wait"):
                continue
            placements.append(Placement(str(node.outputs[0].name), kernel_of(callee), _work(node, shapes)))
        elif is_operator(node, *SCATTERS, "TensorScatter"):
            placements.append(Placement(str(node.outputs[0].name), None, _obstacle(node, read, shapes)))
    return placements


def _work(call: ir.Node, shapes: Shapes) -> str:
    dtype = shapes[call.inputs[0]].dtype
    optional = call.inputs[3:] if call.op_type.startswith(tuple(ON_ROWS)) else ()
    fused = [name for name, value in zip(("Gather", "Mul"), optional, strict=False) if value is not None]
    words = [call.attributes.get_string("reduce"), None if dtype is None else dtype.name.lower()]
    words += [f"with its {' and '.join(fused)}"] if fused else []
    return ", ".join(filter(None, words))


def _obstacle(node: ir.Node, model: ir.Model, shapes: Shapes) -> str:
    if not has_library_opset(model):
        opset = standard_opset(model.graph, model)
        return f"the kernels need an opset from {OLDEST_OPSET} to {NEWEST_OPSET}, and the model has {opset}"
    if marks.scatter_kind(node) == marks.EXACT_SCATTER:
        return "it only copies to distinct positions, which the standard operator does as fast"
    return why_no_kernel(node, shapes) or "the ranks of its inputs are not known"
