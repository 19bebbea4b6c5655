"""An array that a Loop only writes, or only accumulates into, leaves the Loop and is scattered once after it.

Each turn gives its index tuples and its updates, flattened. They are scan outputs if every turn has as many, and
otherwise go into sequences. A write that its condition skips gives tuples that are filtered out.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable

import onnx_ir as ir

from scatterfuncs.functions.onnx import scatter_nd
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import bodies
from scatterfuncs.graph.dead_code import remove_dead_code, sources_in
from scatterfuncs.graph.editing import Builder, Names, turn_into
from scatterfuncs.graph.linking import Linker
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import reachable
from scatterfuncs.lowering.loops.histories import Version, all_versions, free_from_form, history_of

_SKIPPED = 1 - 2**63
_FIRST_REDUCTIONS = 16  # the opset in which ScatterND adds


def defer_writes(model: ir.Model, opset: int) -> None:
    """A write that stays in its Loop and names no position twice becomes a bare ScatterND, which is then exact."""
    for graph in [graph for graph in bodies(model) if any(map(_write, graph.all_nodes()))]:
        while graph.opset_imports[""] >= marks.OPSET and _defer_one(model, graph):
            remove_dead_code(graph)
        for node in graph.all_nodes():
            write = _write(node)
            if write and write.is_unique and (write.reduction == "none" or opset >= _FIRST_REDUCTIONS):
                reduction = {} if write.reduction == "none" else {"reduction": write.reduction}
                turn_into(node, "ScatterND", *node.inputs, **reduction)
                node.domain, node.version, node.name = "", None, marks.IN_LOOP


def _write(node: ir.Node) -> marks.Write | None:
    text = node.metadata_props.get(marks.WRITE)
    return None if text is None else marks.Write(*json.loads(text))


def _defer_one(model: ir.Model, graph: ir.Graph) -> bool:
    """Inner Loops come first, since their scatter is then a write of the outer one."""
    for loop in reversed([node for node in graph.all_nodes() if is_operator(node, "Loop")]):
        for slot in range(2, len(loop.inputs)):
            history = history_of(loop, slot, lambda node: _write(node) is not None)
            if history is None or any(version.readers for version in all_versions(history)):
                continue
            steps = [v.successor for v in all_versions(history) if v.successor is not None]
            writes = {node: write for node in steps if (write := _write(node))}
            is_alike = len({(write.depth, write.reduction) for write in writes.values()}) == 1
            if (
                is_alike
                and not any(is_operator(node, "Loop") for node in steps)
                and _pays(loop, slot, writes)
            ):
                _Deferral(loop, slot, history, writes, Names(graph)).apply(Linker(model))
                return True
    return False


def _pays(loop: ir.Node, slot: int, writes: dict[ir.Node, marks.Write]) -> bool:
    """Large updates to the same few places would take far more memory than the array does."""
    (body,) = subgraphs(loop)
    varying, sources = {*body.inputs} - {body.inputs[slot]}, sources_in(body)

    def operands(value: ir.Value) -> Iterable[ir.Value | None]:
        node = value.producer()
        return () if node and node.op_type.startswith(("Mod", "numpy_remainder", "Shape")) else sources(value)

    return all(w.is_small or varying & reachable([node.inputs[1]], operands) for node, w in writes.items())


@dataclasses.dataclass
class _Deferral:
    loop: ir.Node
    slot: int
    history: list[Version]
    writes: dict[ir.Node, marks.Write]
    names: Names

    def __post_init__(self) -> None:
        self.first, self.write = self.loop.inputs[self.slot], next(iter(self.writes.values()))
        (self.body,) = subgraphs(self.loop)
        self.before = Builder(self.names, "updates")
        self.row = self.before.op("Shape", self.first, start=self.write.depth)
        self.is_even = all(
            write.count is not None or (write.is_steady and node.graph is self.body)
            for node, write in self.writes.items()
        )
        self.has_gaps = False

    def apply(self, linker: Linker) -> None:
        loop, after, last = self.loop, Builder(self.names, "updates"), next(iter(self.writes))
        assert self.first is not None and loop.graph is not None
        free_from_form(self.history, self.first)
        tuples, updates = self._gathered(self._of_graph(self.body, self._parts(self.history)[0]), after)
        tuples = after.op("Reshape", tuples, after.constant([-1, self.write.depth]))
        shape = after.op("Concat", after.op("Shape", tuples, end=1), self.row, axis=0)
        updates = after.op("Reshape", updates, shape, allowzero=1)
        if self.has_gaps:
            kept = after.op(
                "Greater", after.op("Gather", tuples, after.constant(0), axis=1), after.constant(_SKIPPED)
            )
            tuples, updates = (after.op("Compress", each, kept, axis=0) for each in (tuples, updates))
        callee = linker.add(scatter_nd.function(reduction=self.write.reduction))
        scatter = ir.node(callee.name, [self.first, tuples, updates], domain=callee.domain)
        is_small = all(write.is_small for write in self.writes.values())
        whole = marks.Write(self.write.depth, self.write.reduction, is_small=is_small)
        scatter.metadata_props.update({**last.metadata_props, marks.WRITE: json.dumps(whole)})
        old, (new,) = self.loop.outputs[self.slot - 2], after.add(scatter)
        old.name, new.name, new.type, new.shape = new.name, old.name, old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        self.loop.prepend(self.before.nodes)
        self.loop.append(after.nodes)

    def _gathered(self, turn: list[ir.Value], after: Builder) -> list[ir.Value]:
        """The tuples and the updates of all turns, from those of one."""
        loop, body = self.loop, self.body
        if self.is_even:
            body.outputs.extend(turn)
            return self._more_outputs(loop, len(loop.outputs))
        build, carried = Builder(self.names, "updates"), len(loop.inputs) - 2
        loop.resize_inputs(carried + 4)
        for position, (own, nothing) in enumerate(zip(turn, self._padding(0), strict=True), carried):
            loop.replace_input_with(position + 2, self.before.op("SequenceConstruct", nothing))
            body.inputs.append(ir.Value(name=self.names.fresh("earlier")))
            body.outputs.insert(position + 1, build.op("SequenceInsert", body.inputs[-1], own))
        body.extend(build.nodes)
        return [after.op("ConcatFromSequence", each, axis=0) for each in self._more_outputs(loop, carried)]

    def _more_outputs(self, node: ir.Node, position: int) -> list[ir.Value]:
        """Two new outputs at `position`. Those that were there move on."""
        node.resize_outputs(len(node.outputs) + 2)
        for value in node.outputs[-2:]:
            value.name = self.names.fresh("updates")
        for old, new in reversed(
            list(zip(node.outputs[position:], node.outputs[position + 2 :], strict=False))
        ):
            old.replace_all_uses_with(new)
        return list(node.outputs[position : position + 2])

    def _parts(self, history: list[Version]) -> tuple[list[list[ir.Value]], int]:
        """The tuples and the updates of each write and each If in one graph, and the number of the tuples."""
        parts, count = [], 0
        for version in history:
            if (node := version.successor) in self.writes:
                parts.append([value for value in node.inputs[1:3] if value is not None])
                count += self.writes[node].count or 0
            elif node is not None and node.op_type == "If":
                arms = {graph: self._parts(inner) for graph, inner in version.inner.items()}
                most = max(own for _, own in arms.values()) * self.is_even
                for graph, (own_parts, own) in arms.items():
                    padding = [self._padding(max(most - own, 0))] * (own < most or not own_parts)
                    graph.outputs.extend(self._of_graph(graph, own_parts + padding, is_flat=True))
                parts.append(self._more_outputs(node, len(node.outputs)))
                count += most
        return parts, count

    def _of_graph(
        self, graph: ir.Graph, parts: list[list[ir.Value]], *, is_flat: bool = False
    ) -> list[ir.Value]:
        """The parts as two results of nodes in `graph`."""
        build = Builder(self.names, "updates")
        if len(parts) == 1 and self.is_even and not is_flat:
            results = [build.op("Identity", value) for value in parts[0]]
        else:
            vectors = [[build.op("Reshape", value, build.constant([-1])) for value in part] for part in parts]
            results = [
                build.op("Concat", *own, axis=0) if own[1:] else own[0] for own in zip(*vectors, strict=True)
            ]
        graph.extend(build.nodes)
        return results

    def _padding(self, count: int) -> list[ir.Value]:
        build, self.has_gaps = self.before, self.has_gaps or count > 0
        size = build.op("ReduceProd", build.op("Concat", build.constant([count]), self.row, axis=0))
        zero = build.op("CastLike", build.constant(0), self.first)
        return [build.constant([_SKIPPED] * count * self.write.depth), build.op("Expand", zero, size)]
