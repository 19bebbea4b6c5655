"""With the kernels, an array that a Loop reads and writes in parts is written in place.

Calls of two functions are put into its history. Their bodies leave the graph's meaning as it was. Their kernels keep
the array in one copy outside the Loop, its *home*, and pass on empty tensors, which only put the nodes in order:

| Call | Body | Kernel |
|---|---|---|
| `edit_in_place<copy>(x)` | `x` | A copy: the home |
| `edit_in_place<wait>(version, read)` | `version` | An empty tensor, once `read` has been made |
| `edit_in_place<none or add>(version, home, index, updates)` | The scatter | An empty tensor, after the write |
| `view_in_place(home, version)` | `version` | The home's memory |

So either all of the calls must be inlined, or none.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, bodies, numbered, rename
from scatterfuncs.graph.dead_code import remove_dead_code
from scatterfuncs.graph.editing import Names, bypass, name_uniquely, turn_into
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import reachable
from scatterfuncs.lowering.loops.histories import (
    READS,
    Version,
    all_versions,
    free_from_form,
    history_of,
    only_needs_form,
)
from scatterfuncs.lowering.primitives import EDIT, VIEW, kernel_of
from scatterfuncs.passes.constants import NUMBERS

_CHEAP_COPY = 4096  # elements that are copied in the time of one more call
_PLAIN_ROWS = {"axis": 0, "drop": 0, "wrap": 1, "include_self": 1}


def undo_in_place(model: ir.Model) -> None:
    """Take the calls out again, before anything else edits a stored model."""
    kernels = {
        key: name
        for key, function in model.functions.items()
        if (name := kernel_of(function)) in (EDIT, VIEW)
    }
    if not kernels:
        return
    for node in [
        node for node in all_nodes(model) if node.op_identifier() in kernels and not node.inputs[2:]
    ]:
        version, node.domain, node.overload = node.inputs[kernels[node.op_identifier()] == VIEW], "", ""
        bypass(node, version)  # type: ignore[arg-type]
    InlinePass(criteria=lambda function: function.identifier() in kernels)(model)
    for key in kernels:
        model.functions.pop(key, None)
    for graph in bodies(model):
        remove_dead_code(graph)
        name_uniquely(graph)


def write_in_place(model: ir.Model) -> None:
    """Outer Loops come first, so that an array is copied once for a whole nest."""
    loops = [node for node in model.graph.all_nodes() if is_operator(node, "Loop")]
    if not loops:
        return
    editor = _Editor(model)
    for loop in loops:
        for slot in range(2, len(loop.inputs)):
            if history := history_of(loop, slot, editor.is_write):
                editor.edit(loop, slot, history)


class _Editor:
    def __init__(self, model: ir.Model) -> None:
        self._model, self._names, self._shapes = model, Names(model.graph), Shapes(model)
        self._functions: dict[bytes, ir.Function] = {}

    def is_write(self, node: ir.Node) -> bool:
        if is_operator(node, "ScatterND"):
            return node.attributes.get_string("reduction", "none") in ("none", "add")
        callee = self._model.functions.get(node.op_identifier())
        is_rows = callee is not None and kernel_of(callee) == "scatter_rows" and not any(node.inputs[3:])
        is_plain = is_rows and all(
            node.attributes.get_int(name) == value for name, value in _PLAIN_ROWS.items()
        )
        return is_plain and node.attributes.get_string("reduce") in ("none", "add")

    def edit(self, loop: ir.Node, slot: int, history: list[Version]) -> None:
        first, last, versions = loop.inputs[slot], loop.outputs[slot - 2], list(all_versions(history))
        self._fact = fact = self._shapes[first]
        readers = (node for version in versions for node in version.readers)
        if fact.dtype not in NUMBERS or not fact.rank or not all(map(self._result_of, readers)):
            return
        if first is None or (isinstance(fact.size, int) and fact.size <= _CHEAP_COPY):
            return
        free_from_form(history, first)
        home = self._call(loop, EDIT, "copy", [first])
        loop.replace_input_with(slot, self._call(loop, EDIT, "wait", [first]))
        for version in versions:
            self._rewire(version, home)
        uses = list(last.uses())
        whole = self._call(loop, VIEW, "", [home, last], is_after=True)
        if last.is_graph_output():
            assert last.graph is not None
            last.name, whole.name, whole.shape = whole.name, last.name, last.shape
            last.graph.outputs[last.graph.outputs.index(last)] = whole
        for node, position in uses:
            node.replace_input_with(position, whole)
        for value in (last, *(version.value for version in versions)):
            value.shape = None

    def _rewire(self, version: Version, home: ir.Value) -> None:
        if direct := [node for node in version.readers if is_operator(node, *READS)]:
            view = self._call(direct[0], VIEW, "", [home, version.value])
            for node in direct:
                node.replace_input_with(0, view)
        if (successor := version.successor) is None:
            return
        # The next write may start only when every read of this version has ended.
        state, earlier = version.value, reachable(successor.inputs, _operands)
        for reader in (node for node in version.readers if earlier.isdisjoint(node.outputs)):
            read = self._result_of(reader)
            if self._shapes[read].dtype != self._fact.dtype:
                successor.prepend(cast := ir.node("Cast", [read], {"to": self._fact.dtype}))
                (read,), cast.outputs[0].name = cast.outputs, self._names.fresh("read")
            state = self._call(successor, EDIT, "wait", [state, read])
        arms = list(subgraphs(successor))
        inside = {successor, *(node for graph in arms for node in graph.all_nodes())}
        for node, position in [use for use in version.value.uses() if use.node in inside]:
            node.replace_input_with(position, state)
        for captured in (inner for graph in arms for inner in all_versions(version.inner[graph])):
            captured.value = state if captured.value is version.value else captured.value
        if self.is_write(successor):
            self._replace_write(successor, home)

    def _result_of(self, reader: ir.Node) -> ir.Value | None:
        """One that is a tensor."""
        return next((value for value in reader.outputs if self._shapes[value].shape is not None), None)

    def _replace_write(self, node: ir.Node, home: ir.Value) -> None:
        formals = [ir.Value(name=name) for name in ("version", "home", "index", "updates")]
        scatter = ir.node(node.op_type, [formals[0], *formals[2:]], node.attributes, domain=node.domain)
        scatter.overload, scatter.name = node.overload, node.op_type if node.domain else marks.IN_LOOP
        reduction = node.attributes.get_string("reduce" if node.domain else "reduction", "none")
        callee, (state, index, updates) = self._function(EDIT, formals, scatter), node.inputs[:3]
        # For the kernel, `axis` says whether the index is a vector of rows or holds tuples.
        turn_into(
            node, callee.name, state, home, index, updates, reduce=reduction, axis=int(bool(node.domain))
        )
        node.domain, node.overload, node.version = callee.domain, "", None
        node.name = self._names.fresh("write")
        node.outputs[0].type = ir.TensorType(self._fact.dtype)  # type: ignore[arg-type]

    def _call(
        self,
        beside: ir.Node,
        kernel: str,
        step: str,
        inputs: Sequence[ir.Value | None],
        *,
        is_after: bool = False,
    ) -> ir.Value:
        formals = [ir.Value(name=f"input_{position}") for position in range(len(inputs))]
        callee = self._function(
            kernel, formals, ir.node("Identity", [formals[kernel == VIEW]], name="Identity")
        )
        node = ir.node(callee.name, inputs, {"reduce": step} if step else {}, domain=callee.domain)
        (result,) = node.outputs
        node.name = result.name = self._names.fresh(step or "view")
        result.type = ir.TensorType(self._fact.dtype)  # type: ignore[arg-type]
        if step != "wait":
            result.shape = ir.Shape([n if isinstance(n, int) else None for n in self._fact.shape or ()])
        (beside.append if is_after else beside.prepend)(node)
        return result

    def _function(self, kernel: str, formals: list[ir.Value], node: ir.Node) -> ir.Function:
        node.outputs[0].name = "result"
        imports = {"": self._model.opset_imports[""], **({node.domain: 1} if node.domain else {})}
        graph = ir.Graph(formals, node.outputs, nodes=[node], opset_imports=imports)
        graph.metadata_props.update({marks.TEMPLATE: kernel, marks.BODY: "kernels"})
        settings = [
            ir.Attr("reduce", ir.AttributeType.STRING, None),
            ir.Attr("axis", ir.AttributeType.INT, None),
        ]
        function = ir.Function(
            marks.DOMAIN, kernel, graph=graph, attributes=settings if kernel == EDIT else []
        )
        if self._functions.setdefault(key := ir.to_proto(function).SerializeToString(), function) is function:
            rename(function, numbered(kernel), self._model.functions)
            self._model.functions[function.identifier()] = function
        return self._functions[key]


def _operands(value: ir.Value) -> list[ir.Value | None]:
    """Those that no optimiser can do without."""
    node = value.producer()
    if node is None or is_operator(node, "If", "Loop"):
        return []
    return [operand for slot, operand in enumerate(node.inputs) if not only_needs_form(node, slot)]
