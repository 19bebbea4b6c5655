"""The last steps for the target `kernels`: every scatter that has a kernel calls it, by a name that it has."""

from __future__ import annotations

import collections
import json

import onnx_ir as ir

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.functions.reductions import COMBINERS
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import renaming
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Names, Replacement
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import skip_back
from scatterfuncs.graph.wiring import inputs_of
from scatterfuncs.lowering.primitives import ON_ELEMENTS, is_primitive, kernel_of
from scatterfuncs.passes.constants import NUMBERS

COPIES = 32
"""How many names the library registers for each primitive: `segment_rows`, `segment_rows_2` and so on."""


def why_no_kernel(node: ir.Node, shapes: Shapes) -> str | None:
    """What keeps every kernel from running a scatter operator, or None if nothing in the node itself does."""
    reduction, dtype = node.attributes.get_string("reduction", "none"), shapes[node.outputs[0]].dtype
    if not is_operator(node, "ScatterND", "ScatterElements"):
        return f"there is no kernel for {node.op_type}"
    if reduction not in ("none", *COMBINERS):
        return f"there is no kernel for the reduction {reduction!r}"
    if dtype is None:
        return "its element type is not known"
    if dtype not in NUMBERS:
        return f"there is no kernel for the type {dtype.name.lower()}"
    return None


def call_element_kernels(model: ir.Model) -> None:
    """Wrap each ScatterElements that is left in the main graph in a function, which a kernel replaces."""
    if not (nodes := [node for node in model.graph.all_nodes() if is_operator(node, "ScatterElements")]):
        return
    shapes, names = Shapes(model), Names(model.graph)
    for node, indices in [(n, shapes[n.inputs[1]]) for n in nodes if not why_no_kernel(n, shapes)]:
        function = _wrapper(node, model.opset_imports[""])
        function = model.functions.setdefault(function.identifier(), function)
        build, (data, index, updates) = Replacement(node, names, {}), node.inputs
        if index is not None and indices.dtype != ir.DataType.INT64:
            index = build.cast(index, ir.DataType.INT64)
        options = marks.options_of(function) or {}
        attributes = {"axis": options["axis"], "reduce": options["reduction"]}
        call = ir.node(
            function.name,
            [data, index, updates],
            attributes,
            domain=marks.DOMAIN,
            overload=function.overload,
            name=node.name,
        )
        build.commit(build.add(call))


def _wrapper(node: ir.Node, opset: int) -> ir.Function:
    axis, reduction = node.attributes.get_int("axis", 0), node.attributes.get_string("reduction", "none")
    inputs = [ir.Value(name=name) for name in ("data", "index", "updates")]
    body = ir.node(
        node.op_type, inputs, node.attributes, outputs=[ir.Value(name="result")], name=node.op_type
    )
    options = json.dumps({"axis": axis, "reduction": reduction, "broadcast": False})
    graph = ir.Graph(inputs, body.outputs, nodes=[body], opset_imports={"": opset})
    graph.metadata_props.update({marks.TEMPLATE: ON_ELEMENTS, marks.OPTIONS: options, marks.BODY: "kernels"})
    attributes = [
        ir.Attr("axis", ir.AttributeType.INT, None),
        ir.Attr("reduce", ir.AttributeType.STRING, None),
    ]
    return ir.Function(marks.DOMAIN, ON_ELEMENTS, f"{reduction}_{axis}", graph=graph, attributes=attributes)


def connect_kernels(model: ir.Model) -> None:
    """Declare each kernel's results, and let it read its index from before a round trip through Unsqueeze.

    onnxruntime infers no shape through a kernel, and needs them to optimise what follows and to work in place. It
    copies a model's input to unsqueeze it.
    """
    kernels = {key for key, function in model.functions.items() if is_primitive(function)}
    if not (calls := [node for node in model.graph.all_nodes() if node.op_identifier() in kernels]):
        return
    shapes, operands = Shapes(model), [use for call in calls for use in inputs_of(call)]
    shapes.declare((value for call in calls for value in call.outputs), model.graph.inputs)
    for use in operands:
        source = skip_back(use.value, "Identity", "Squeeze", "Unsqueeze")
        if isinstance(use.owner, ir.Node) and shapes[source].shape == shapes[use.value].shape is not None:
            use.owner.replace_input_with(use.slot, source)
    remove_unused(use.value for use in operands)


def name_for_kernels(model: ir.Model, copies: int = COPIES) -> None:
    """Number each primitive's bodies up to `copies`. Any further ones are overloads of the bare name."""
    counts: collections.Counter[str] = collections.Counter()
    with renaming(model) as functions:
        for function in filter(is_primitive, functions):
            name = kernel_of(function) or ""
            counts[name] += 1
            function.name = f"{name}_{counts[name]}" if 1 < counts[name] <= copies else name
            function.overload = str(counts[name]) if counts[name] > copies else ""
