"""Choose a type for each cluster of literals, and insert the casts that give it that type."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis import kernel_support, schemas
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Names
from scatterfuncs.graph.wiring import Use
from scatterfuncs.passes.check import check_literal, mark_promoted
from scatterfuncs.passes.constants import FLOATS, Array, Literal, constant_node, converted, loses_digits
from scatterfuncs.passes.flow import Cluster, Demand, LiteralFlow
from scatterfuncs.passes.type_groups import Signatures, TypeGroups

CAST_LIKE_OPSET = 15
_BOOL, _INT64, _UINT64 = ir.DataType.BOOL, ir.DataType.INT64, ir.DataType.UINT64
_FLOAT, _DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE
_LARGEST = {dtype: float(dtype.max) for dtype in FLOATS}


@dataclasses.dataclass(frozen=True)
class Edit:
    """A use of a weak value, and the cast put in front of it: None if its type could not be found."""

    use: Use
    cast: ir.Node | None
    literals: Sequence[Literal]
    source_type: ir.DataType
    target_type: ir.DataType | None


class Promotion:
    """Promotes the literals of one graph or function body, in place.

    In a script (`scripted`), numbers have no type yet: they may be widened, narrowed or refused. Elsewhere
    every constant has one, and only casts that do nothing in a valid graph are inserted.
    """

    def __init__(
        self,
        owner: ir.Graph | ir.Function,
        opset_imports: Mapping[str, int],
        signatures: Signatures,
        *,
        scripted: bool,
        sizes: Container[ir.Value] = (),
    ) -> None:
        self._opset = opset_imports.get("", opset_imports.get("ai.onnx", 0))
        self._graph = owner.graph if isinstance(owner, ir.Function) else owner
        self._name = owner.name or ""
        self._scripted = scripted
        self._has_cast_like = self._opset >= CAST_LIKE_OPSET
        self._body = TypeGroups(self._graph, opset_imports, signatures, sizes=sizes, scripted=scripted)
        self._flow = LiteralFlow(self._body, follow_meetings=scripted)
        self._names = Names(self._graph)
        self._edits: list[Edit] = []
        self._replaced: list[ir.Value] = []

    def run(self) -> list[Edit]:
        for cluster in self._flow.clusters():
            literals = [self._body.literals[use.value] for use in cluster.literals]
            first, constraints = len(self._edits), cluster.constraints
            typed = any(literal.typed for literal in literals)
            has_sizes = any(literal.value in self._body.sizes for literal in literals)
            # As in Python, a script's arithmetic on numbers alone is done in int64 or float64.
            is_wide = self._scripted and constraints.computes and not typed
            is_wide = is_wide and _runs_in_double(cluster, self._opset)
            own_type = has_sizes or is_wide or _would_narrow(cluster, literals)
            if own_type or not self._push_down(cluster, literals):
                self._cast_results(cluster, literals)
            for edit in self._edits[first:]:
                if self._scripted and edit.cast is not None:
                    floating = constraints.allowed <= FLOATS
                    mark_promoted(edit.cast, edit.literals, self._name, floating=floating)
        remove_unused(self._replaced)
        return self._edits

    def _push_down(self, cluster: Cluster, literals: Sequence[Literal]) -> bool:
        """Cast the literals themselves, if all that the cluster meets has one type that is in reach."""
        demands = cluster.demands or cluster.outputs
        if not demands or cluster.constraints.pinned or len(set(map(self._flow.type_key, demands))) > 1:
            return False
        demand = demands[0]
        known, allowed = demand.known, cluster.constraints.allowed
        if known and any(output.known != known for output in cluster.outputs):
            return False
        if known and known not in allowed:
            return False
        if not demand.fixed and _FLOAT in allowed and ir.DataType.FLOAT16 not in allowed:
            return False  # An operator such as Range would tie the graph to the types that it takes.
        witnesses = [self._witness(demand, use) for use in cluster.literals]
        if all(witnesses):
            for use, literal, witness in zip(cluster.literals, literals, witnesses, strict=True):
                self._satisfy(demand, use, [literal], literal.dtype, witness)
        elif known and (demand.fixed or not self._has_cast_like):
            self._convert(cluster, literals, known)
        else:
            return False
        self._redeclare(cluster, known)
        return True

    def _cast_results(self, cluster: Cluster, literals: Sequence[Literal]) -> None:
        """Compute the cluster in a type of its own, and cast wherever it meets another."""
        dtype = _own_type(cluster, literals, self._scripted)
        self._convert(cluster, literals, dtype)
        for demand in [*cluster.demands, *cluster.outputs]:
            if not (demand.is_index and demand.known in (None, dtype)):
                self._satisfy(demand, demand.use, literals, dtype, self._witness(demand, demand.use))
        self._redeclare(cluster, dtype)

    def _witness(self, demand: Demand, use: Use) -> ir.Value | None:
        return self._flow.witness(demand, use) if self._has_cast_like else None

    def _satisfy(
        self,
        demand: Demand,
        use: Use,
        literals: Sequence[Literal],
        dtype: ir.DataType,
        witness: ir.Value | None,
    ) -> None:
        """Give `use`, which has type `dtype`, the demanded type."""
        # In a finished model, a cast that can never do anything would only hide a constant from back ends.
        if demand.fixed == dtype and (dtype in (_INT64, _BOOL) or not self._scripted):
            return
        if witness is not None:
            self._cast(use, literals, dtype, demand.known, witness)
        elif demand.known is None:
            self._edits.append(Edit(use, None, literals, dtype, None))
        elif demand.known != dtype:
            self._cast(use, literals, dtype, demand.known)

    def _convert(self, cluster: Cluster, literals: Sequence[Literal], dtype: ir.DataType) -> None:
        if all(literal.dtype == dtype for literal in literals):
            return
        for use, literal in zip(cluster.literals, literals, strict=True):
            if not self._scripted:
                # All or none: a literal left bare beside a Cast would be cast by a second run.
                self._cast(use, [literal], literal.dtype, dtype)
            elif literal.dtype == dtype:
                continue
            elif literal.array is None or dtype == _DOUBLE:
                self._cast(use, [literal], literal.dtype, dtype)
            else:
                check_literal(literal, dtype, self._name)
                self._insert(use, constant_node(converted(literal.array, dtype), literal.location), dtype)
                self._replaced.append(use.value)

    def _cast(
        self,
        use: Use,
        literals: Sequence[Literal],
        source_type: ir.DataType,
        target_type: ir.DataType | None,
        witness: ir.Value | None = None,
    ) -> None:
        limits = None if self._scripted or target_type is None else self._limits(use, target_type)
        if limits is not None:
            self._insert(use, constant_node(limits), source_type)
            self._replaced.append(use.value)
        source = _current(use)
        if witness is not None:
            cast = ir.Node("", "CastLike", [source.value, witness])
        else:
            assert target_type is not None
            cast = ir.Node("", "Cast", [source.value], [ir.AttrInt64("to", int(target_type))])
        self._insert(source, cast, target_type)
        self._edits.append(Edit(use, cast, literals, source_type, target_type))

    def _limits(self, use: Use, dtype: ir.DataType) -> Array | None:
        """The constant with its own type's largest floats changed for those of a narrower `dtype`.

        Exporters write them for "as low as can be", as in attention masks, where infinity times 0 is NaN.
        """
        literal = self._body.literals.get(use.value)
        if literal is None or literal.array is None or not {literal.dtype, dtype} <= FLOATS:
            return None
        largest, limit = _LARGEST[literal.dtype], _LARGEST[dtype]
        if limit >= largest or not (extreme := np.abs(literal.array) == largest).any():
            return None
        return converted(np.where(extreme, np.sign(literal.array) * limit, literal.array), literal.dtype)

    def _insert(self, use: Use, node: ir.Node, dtype: ir.DataType | None) -> None:
        """Let `use` read the output of `node`."""
        old, new = use.value, node.outputs[0]
        new.name = self._names.fresh(f"{old.name}_cast")
        node.name = self._names.fresh(f"{node.op_type}_{old.name}")
        if isinstance(use.owner, ir.Node):
            assert use.owner.graph is not None
            use.owner.graph.insert_before(use.owner, node)
            use.owner.replace_input_with(use.slot, new)
            return
        use.owner.append(node)
        use.owner.outputs[use.slot] = new
        if use.owner is self._graph:
            old.name, new.name = new.name, old.name
            new.type, new.shape, old.type, old.shape = old.type, old.shape, None, None
        elif old.type is not None and not self._scripted:
            new.type, new.shape = ir.TensorType(dtype) if dtype else old.type, old.shape

    def _redeclare(self, cluster: Cluster, dtype: ir.DataType | None) -> None:
        """Correct the declared types of values that now have another."""
        for value in cluster.values:
            if value.type is None or (value.is_graph_output() and value.graph is self._graph):
                continue
            if self._scripted:
                value.type = value.shape = None
            elif dtype is not None:
                value.type = ir.TensorType(dtype)


def _runs_in_double(cluster: Cluster, opset: int) -> bool:
    """Whether every onnxruntime has a float64 kernel for each operator of the cluster that takes only floats."""
    for group in cluster.groups:
        node = group.results[0].producer() if group.results and group.allowed <= FLOATS else None
        if node is not None and (schema := schemas.schema_of(node, opset)) is not None:
            binding = schemas.bind(node, schema, dict.fromkeys(group.results, _DOUBLE))
            if not kernel_support.runs(node, schema, binding, installed=False):
                return False
    return True


def _would_narrow(cluster: Cluster, literals: Sequence[Literal]) -> bool:
    """Whether a cast of the literals would move their arithmetic to a type of fewer bits."""
    bits = min(literal.dtype.bitwidth for literal in literals)
    is_typed = all(literal.location is None for literal in literals)
    narrower = any(demand.known and demand.known.bitwidth < bits for demand in cluster.demands)
    return cluster.constraints.computes and is_typed and narrower


def _own_type(cluster: Cluster, literals: Sequence[Literal], scripted: bool) -> ir.DataType:
    """The type in which to compute a cluster that cannot simply follow one tensor."""
    constraints = cluster.constraints
    typed = [literal for literal in literals if literal.typed or not scripted]
    dtypes = {literal.dtype for literal in typed or literals}
    may_meet_float = not constraints.pinned and any(
        demand.known is None or demand.known in FLOATS for demand in cluster.demands
    )
    if constraints.divides and may_meet_float and not typed:
        dtypes.add(_DOUBLE)
    keep_digits = bool(typed or cluster.demands or constraints.cast) and not constraints.pinned
    needs_double = (
        _DOUBLE in dtypes
        or (constraints.computes and not typed)
        or any(literal.array is not None and loses_digits(literal.array, _FLOAT) for literal in literals)
    )
    floats = [_DOUBLE, _FLOAT] if keep_digits and needs_double else [_FLOAT, _DOUBLE]
    integers = [_UINT64, _INT64] if _UINT64 in dtypes else [_INT64, ir.DataType.INT32, _UINT64]
    choices = [*floats, *integers] if dtypes & FLOATS else [*integers, *floats]
    if len(dtypes) == 1 and (typed or not dtypes & FLOATS):
        choices = [*dtypes, *choices]
    choices += sorted(constraints.allowed)
    return next((dtype for dtype in choices if dtype in constraints.allowed), choices[0])


def _current(use: Use) -> Use:
    value = use.owner.inputs[use.slot] if isinstance(use.owner, ir.Node) else use.owner.outputs[use.slot]
    assert value is not None
    return use._replace(value=value)
