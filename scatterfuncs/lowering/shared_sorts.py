"""Share one sort among the primitives that have the same index, and fuse Gathers into them.

- Calls on one index take one `order`, which is also lifted out of loops.
- The order of a constant index is a constant.
- A Gather whose only use is as the rows of such calls, with or without a weight for each row, is left to them.
- For kernels, a constant index and a constant source are sorted together, as in a CSR matrix.

The functions that hold these calls are inlined, where that is needed.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, NameFixPass

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size, unknown
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, holders_of
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Builder, Names, Replacement, set_inputs
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import made_by
from scatterfuncs.lowering.calls import FUSIBLE, Lowering, name_copies
from scatterfuncs.lowering.onnxruntime.sorted_rows import SORTING_A_ROW, may_pay, row_width
from scatterfuncs.lowering.primitives import ON_ROWS, ONE_REDUCTION, OPTIONAL_INPUTS

_ASSUMED_WIDTH = 64  # of rows that are made inside a loop, where one sort serves every turn


@dataclasses.dataclass
class _Plan:
    """What one call will be given."""

    node: ir.Node
    rows_at: int
    rows: ir.Value
    extra: dict[str, ir.Value] = dataclasses.field(default_factory=dict)


def share_sorts(model: ir.Model, lowering: Lowering, *, always: bool = False) -> bool:
    """Returns whether the model changed. Its functions must have one opset.

    With `always`, even a single call takes its order from outside, for calls in other models to share.
    """
    holders = holders_of(model, lambda node: FUSIBLE in node.meta)
    if not holders and not any(FUSIBLE in node.meta for node in model.graph.all_nodes()):
        return False
    trial = _Sharing.of_model(_inlined(model.clone(), holders), always)
    if not trial.shares() and not trial.fuses():
        return False
    # A Gather can be fused inside a user's function, if one call settles its shapes.
    uses = collections.Counter(node.op_identifier() for node in all_nodes(model))
    kept = set() if trial.shares() else {key for key in holders if key[0] != marks.DOMAIN and uses[key] == 1}
    pending = [_Sharing.of_model(_inlined(model, holders - kept), always)]
    for sharing in pending:
        for node in (node for node in sharing.graph.all_nodes() if node.op_identifier() in kept):
            function, facts = model.functions[node.op_identifier()], [sharing.shapes[x] for x in node.inputs]
            pending.append(_Sharing(function.graph, Shapes.of_call(model.functions, function, facts), always))
    for sharing in pending:
        sharing.apply(lowering)
    name_copies(model)
    return True


def _inlined(model: ir.Model, functions: set[ir.OperatorIdentifier]) -> ir.Model:
    InlinePass(criteria=lambda function: function.identifier() in functions)(model)
    return NameFixPass()(model).model


class _Sharing:
    """What can be shared and fused in one graph."""

    @classmethod
    def of_model(cls, model: ir.Model, always: bool) -> _Sharing:
        return cls(model.graph, Shapes(model), always)

    def __init__(self, graph: ir.Graph, shapes: Shapes, always: bool) -> None:
        self.graph, self.shapes, self._always, self._names = graph, shapes, always, Names(graph)
        self._owners = {subgraph: node for node in graph.all_nodes() for subgraph in subgraphs(node)}
        self._made: dict[ir.Value, Fact] = {}
        self._plans = {}
        for node in graph.all_nodes():
            if FUSIBLE in node.meta:
                rows_at = ON_ROWS[marks.template_of(node.meta[FUSIBLE]) or ""]
                self._plans[node] = _Plan(node, rows_at, self.shapes.origin(node.inputs[rows_at]))
        readers = {(plan.node, plan.rows_at) for plan in self._plans.values()}
        self._fusible = functools.cache(lambda rows: self._only_read_by(rows, readers))
        for plan in self._plans.values():
            self._fuse(plan)

    def shares(self) -> bool:
        return any(self._groups())

    def fuses(self) -> bool:
        return any(plan.extra for plan in self._plans.values())

    def apply(self, lowering: Lowering) -> None:
        for index, place, group in list(self._groups()) if lowering.target.sorts else ():
            order = self._order(lowering, index, place, group)
            for plan in group:
                plan.extra["order"] = order
        replaced: list[ir.Value | None] = []
        for plan in (plan for plan in self._plans.values() if plan.extra):
            node, before = plan.node, plan.node.inputs[plan.rows_at]
            messages = self.shapes.origin(before)
            node.replace_input_with(plan.rows_at, plan.rows)
            extra = [plan.extra.get(name) for name in OPTIONAL_INPUTS]
            extra[0] = extra[0] and self._as_int64(extra[0], node)
            set_inputs(node, [*node.inputs[:3], *extra[: 1 + max(map(OPTIONAL_INPUTS.index, plan.extra))]])
            facts = [None if x is None else self._made.get(x) or self.shapes[x] for x in node.inputs]
            lowering.lower_primitive(node, node.meta[FUSIBLE], facts)
            replaced += (before, messages)
        remove_unused(replaced)  # only now, since a later call may be given what an earlier one has let go
        gathers = collections.defaultdict(list)
        for node in filter(self._gathers_rows, self.graph.all_nodes()):
            gathers[*map(self.shapes.origin, node.inputs)].append(node)
        for plan in (plan for plan in self._plans.values() if "source" in plan.extra):
            self._measure_without_messages(plan, gathers[plan.rows, plan.extra["source"]])
            if lowering.target.runs_kernels:
                self._sort_edges(plan)

    def _sort_edges(self, plan: _Plan) -> None:
        node, build = plan.node, Builder(self._names, "sorted")
        index, source = self.shapes[node.inputs[1]].array, self.shapes[plan.extra["source"]].array
        # A negative index names a row that another may name too, and their order must be kept.
        if index is None or source is None or index.shape != source.shape or (index < 0).any():
            return
        node.attributes["sorted_indices"] = ir.AttrInt64("sorted_indices", 1)
        if (index[:-1] <= index[1:]).all():
            return
        order = np.argsort(index, kind="stable")
        inputs = {1: build.constant(index[order]), 3: build.constant(source[order])}
        if (weights := plan.extra.get("weights")) and (fact := self.shapes[weights]).size != 1:
            # onnxruntime folds this if the weights are constant. If not, GatherElements is its fastest way.
            is_column = fact.size == index.size
            picks = order.reshape(-1, *[1] * ((fact.rank or 1) - 1)) if is_column else order
            inputs[4] = build.op("GatherElements" if is_column else "Gather", weights, build.constant(picks))
        node.prepend(build.nodes)
        before = list(node.inputs)
        for position, value in inputs.items():
            node.replace_input_with(position, value)
        remove_unused(before)

    def _as_int64(self, value: ir.Value, place: ir.Node) -> ir.Value:
        if self.shapes[value].dtype == ir.DataType.INT64:
            return value
        build = Builder(self._names, value.name)
        cast = build.cast(value, ir.DataType.INT64)
        self._made[cast] = Fact(ir.DataType.INT64, self.shapes[value].shape)
        place.prepend(build.nodes)
        return cast

    def _fuse(self, plan: _Plan) -> None:
        messages, weights = plan.rows, None
        axis = plan.node.attributes.get_int("axis", 0)
        reads_once = marks.template_of(plan.node.meta[FUSIBLE]) in ONE_REDUCTION
        if not reads_once or axis not in (0, -(self.shapes[messages].rank or 0)):
            return
        if not self._fusible(messages):
            return
        if product := made_by(messages, "Mul"):
            position = 0 if self._weighs_rows(product.inputs[1], product.inputs[0]) else 1
            messages, weights = (self.shapes.origin(product.inputs[i]) for i in (position, 1 - position))
            if not self._weighs_rows(weights, messages) or not self._only_read_by(
                messages, {(product, position)}
            ):
                return
        if (gather := messages.producer()) is not None and self._gathers_rows(gather):
            plan.rows, plan.extra["source"] = map(self.shapes.origin, gather.inputs)
            plan.extra.update({} if weights is None else {"weights": weights})

    def _gathers_rows(self, node: ir.Node) -> bool:
        if not is_operator(node, "Gather") or self.shapes[node.inputs[1]].rank != 1:
            return False
        return node.attributes.get_int("axis", 0) in (0, -(self.shapes[node.inputs[0]].rank or 0))

    def _weighs_rows(self, weights: ir.Value | None, rows: ir.Value | None) -> bool:
        """Whether `weights` is one number, or has the first few sizes of `rows` and ones after them."""
        own, shape = self.shapes[weights].shape, self.shapes[rows].shape
        if own is None or not shape or own == shape or len(own) > len(shape):
            return False
        return set(own) <= {1} or any(
            own == (*shape[:count], *[1] * (len(shape) - count)) for count in range(1, len(shape))
        )

    def _only_read_by(self, value: ir.Value, readers: set[tuple[ir.Node, int]]) -> bool:
        """Nodes that read only its shape do not count."""
        return not value.is_graph_output() and all(
            (node, position) in readers
            or is_operator(node, "Shape")
            or (self.shapes.origin(node.outputs[0]) is value and self._only_read_by(node.outputs[0], readers))
            for node, position in value.uses()
        )

    def _measure_without_messages(self, plan: _Plan, gathers: Sequence[ir.Node]) -> None:
        """Where only the shape of the fused rows is still read, take it from the table and the source."""
        source = plan.extra["source"]
        pending = [node.outputs[0] for node in gathers if node.graph is not None]
        for messages in pending:
            for reader in messages.consumers():
                if is_operator(reader, "Mul") and plan.extra.get("weights") in reader.inputs:
                    pending.append(reader.outputs[0])
                elif is_operator(reader, "Shape"):
                    build = Replacement(reader, self._names, {})
                    width = build.slice(build.op("Shape", plan.rows), 1, None)
                    shape = build.op("Concat", build.op("Shape", source), width, axis=0)
                    start, end = reader.attributes.get_int("start", 0), reader.attributes.get_int("end")
                    build.commit([build.slice(shape, start, end)])
        remove_unused(pending)

    def _groups(self) -> Iterator[tuple[ir.Value, ir.Node, list[_Plan]]]:
        """Each index worth a sort of its own, the node before which that goes, and the calls that use it."""
        by_index = collections.defaultdict(list)
        for node, plan in self._plans.items():
            if not any(node.attributes.get_int(name) for name in ("sorted_indices", "unique_indices")):
                by_index[self.shapes.origin(node.inputs[1])].append(plan)
        for index, group in by_index.items():
            chain = [group[0].node]
            while chain[-1].graph is not index.graph:
                chain.append(self._owners[chain[-1].graph])  # type: ignore[index]
            repeats = (
                self._always or len(group) > 1 or any(is_operator(node, "Loop", "Scan") for node in chain)
            )
            pays = any(may_pay(self.shapes[index].size, self._width(plan), SORTING_A_ROW) for plan in group)
            if self.shapes[index].array is not None or (repeats and pays):
                yield index, chain[-1], group

    def _width(self, plan: _Plan) -> Size:
        return row_width(self.shapes[plan.rows], plan.node.attributes.get_int("axis", 0))

    def _order(self, lowering: Lowering, index: ir.Value, place: ir.Node, group: Sequence[_Plan]) -> ir.Value:
        build, fact = Builder(self._names, "order"), self.shapes[index]
        if fact.array is not None:
            tensor = ir.Tensor(np.argsort(fact.array, kind="stable").astype(np.int64))
            order = build.op("Constant", value=tensor)
            self._made[order] = Fact.of_tensor(tensor)
        else:
            first, widths = group[0], [self._width(plan) for plan in group]
            rows = [first.rows] if first.node is place and not isinstance(widths[0], int) else []
            width = max(w if isinstance(w, int) else 0 if rows else _ASSUMED_WIDTH for w in widths)
            axis = first.node.attributes.get_int("axis", 0)
            sort = lowering.sort(fact, self.shapes[rows[0]] if rows else None, axis, width)
            (order,) = build.add(
                ir.node(sort.name, [index, *rows], domain=marks.DOMAIN, overload=sort.overload)
            )
            always = not any(is_operator(node, "If") for node in sort)
            self._made[order] = Fact(ir.DataType.INT64, fact.shape if always else (unknown(),))
        place.prepend(build.nodes)
        return order
