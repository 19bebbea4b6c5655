"""Find the values that are made of literals alone, and the tensors that they meet.

A value is *weak* if only literals decide its element type, and *strong* otherwise. Weak values that must
share a type form a cluster. Each use of a literal counts apart, so one constant can serve several types.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

import onnx_ir as ir

from scatterfuncs.graph.wiring import Use
from scatterfuncs.passes.type_groups import Group, Partition, TypeGroups


@dataclasses.dataclass(frozen=True, slots=True)
class Demand:
    """A use at which a weak value must have the type of `operand`, or else `fixed`."""

    use: Use
    operand: ir.Value | None
    fixed: ir.DataType | None
    """The type, whatever the graph's inputs are."""
    known: ir.DataType | None
    """The type, given those that the graph's inputs declare."""
    is_index: bool = False


@dataclasses.dataclass(slots=True)
class Cluster:
    """Uses of literals, and the values made of them, that share one type."""

    literals: list[Use] = dataclasses.field(default_factory=list)
    values: list[ir.Value] = dataclasses.field(default_factory=list)
    demands: list[Demand] = dataclasses.field(default_factory=list)
    outputs: list[Demand] = dataclasses.field(default_factory=list)
    """What annotations ask for."""
    constraints: Group = dataclasses.field(default_factory=Group)
    groups: list[Group] = dataclasses.field(default_factory=list)
    """Those in which its values meet only each other."""


class LiteralFlow:
    """The clusters of a graph, and the strong values from which each can take its type."""

    def __init__(self, body: TypeGroups, *, follow_meetings: bool) -> None:
        self._body = body
        self._readers: dict[ir.Value, list[Group]] = defaultdict(list)
        for group in body.groups:
            for use in group.uses:
                self._readers[use.value].append(group)
        self._weak = {value for group in body.groups for value in group.results} | body.literals.keys()
        self._strong_groups: set[Group] = set()
        self._strengthen(
            group
            for group in body.groups
            if group.fixed or not group.uses or any(use.value not in self._weak for use in group.uses)
        )
        if follow_meetings:
            self._merge_meetings()
        self._fixed = self._spread({value: g.fixed for g in body.groups if g.fixed for value in g.results})
        self._known = self._spread(self._declared_roots() | self._fixed)
        self._same: Partition[ir.Value] = Partition()
        for group in body.groups:
            if group in self._strong_groups:
                self._same.join([*self._operands(group), *group.results])
        self._earliest: dict[tuple[ir.Value, ir.Graph | None], ir.Value] = {}
        for item in body.order:
            if isinstance(item, ir.Value) and item not in self._weak and item.name:
                self._earliest.setdefault((self._same.find(item), item.graph), item)

    def type_key(self, demand: Demand) -> ir.DataType | ir.Value | None:
        """Equal for demands that are sure to ask for the same type."""
        return demand.fixed or (self._same.find(demand.operand) if demand.operand else None)

    def witness(self, demand: Demand, use: Use) -> ir.Value | None:
        """A value of the demanded type that exists by the time of `use`."""
        operand, owner = demand.operand, use.owner
        if operand is None or (
            isinstance(owner, ir.Node) and owner is demand.use.owner and operand in owner.inputs
        ):
            return operand
        order = self._body.order
        graph = owner.graph if isinstance(owner, ir.Node) else owner
        scopes = []
        while graph is not None:
            scopes.append(graph)
            graph = self._body.parents.get(graph)
        others = (self._earliest.get((self._same.find(operand), scope)) for scope in scopes)
        for value in (operand, *others):
            if value is not None and value.graph in scopes and order.get(value, 0) < order[owner]:
                return value
        return None

    def clusters(self) -> list[Cluster]:
        literals = self._body.literals
        linked: Partition[Use | ir.Value] = Partition()
        clusters: dict[Use | ir.Value, Cluster] = defaultdict(Cluster)

        def member(use: Use) -> Use | ir.Value:
            return use if use.value in literals else use.value

        for group in self._body.groups:
            if group not in self._strong_groups:
                linked.join([*map(member, group.uses), *group.results])
        for group in self._body.groups:
            weak_uses = [use for use in group.uses if use.value in self._weak]
            if not weak_uses:
                continue
            is_strong = group in self._strong_groups
            operands = self._operands(group)
            for use in weak_uses:
                cluster = clusters[linked.find(member(use))]
                if use.value in literals:
                    cluster.literals.append(use)
                if is_strong:
                    cluster.demands.append(self._demand(use, group, operands))
                elif group.declared:
                    cluster.outputs.append(Demand(use, None, group.declared, group.declared))
                if not is_strong or (group.pinned and not group.fixed):
                    cluster.constraints.constrain(group)
                    cluster.constraints.pinned |= group.pinned
            if not is_strong:
                cluster.values += group.results
                cluster.groups.append(group)
        return [cluster for cluster in clusters.values() if cluster.literals]

    def _demand(self, use: Use, group: Group, operands: list[ir.Value]) -> Demand:
        if not operands:
            return Demand(use, None, group.fixed, group.fixed)
        # A loop's next value, or another branch's result, may be all there is to follow.
        operand = operands[0]
        known = self._known.get(operand) or group.fixed
        return Demand(use, operand, self._fixed.get(operand), known, is_index=group.pinned)

    def _operands(self, group: Group) -> list[ir.Value]:
        return [use.value for use in group.uses if use.value not in self._weak]

    def _strengthen(self, groups: Iterable[Group]) -> None:
        pending = list(groups)
        while pending:
            group = pending.pop()
            self._strong_groups.add(group)
            for value in group.results:
                if value in self._weak:
                    self._weak.remove(value)
                    pending += (
                        reader for reader in self._readers[value] if reader not in self._strong_groups
                    )

    def _merge_meetings(self) -> None:
        merged: Partition[Group] = Partition()
        for pair in self._body.meetings:
            kept, dropped = map(merged.find, pair)
            strong = [group in self._strong_groups for group in (kept, dropped)]
            if kept is dropped or all(strong):
                continue
            merged.join([kept, dropped])
            kept.constrain(dropped)
            for use in dropped.uses:
                self._readers[use.value].append(kept)
            kept.uses += dropped.uses
            kept.results += dropped.results
            dropped.uses, dropped.results = [], []
            if any(strong):
                self._strengthen([kept])

    def _declared_roots(self) -> dict[ir.Value, ir.DataType]:
        """Declared types of the values that nothing else explains; the others' may be stale."""
        derived = {value for group in self._body.groups if group.uses for value in group.results}
        return {
            value: value.dtype
            for value in self._readers
            if value not in derived and value not in self._weak and value.dtype
        }

    def _spread(self, types: dict[ir.Value, ir.DataType]) -> dict[ir.Value, ir.DataType]:
        pending = list(types)
        reached = set()
        for source in pending:
            for group in self._readers.get(source, ()):
                if group not in reached:
                    reached.add(group)
                    for value in group.results:
                        if value not in types:
                            types[value] = types[source]
                            pending.append(value)
        return types
