"""The faults of a scatter node that another exporter wrote."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Iterator

import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.index_grids import constant_positions, has_unique_indices, match_block
from scatterfuncs.analysis.index_patterns import is_added_to_data, match_rows
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size
from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import BoundsError
from scatterfuncs.functions.onnx import _check_elements, _check_nd
from scatterfuncs.functions.reductions import ALIASES, REDUCTIONS, SELECTING, has_reduction
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.lowering.onnxruntime.sorted_rows import may_be_faster
from scatterfuncs.lowering.targets import Target
from scatterfuncs.passes.constants import FLOATS, NUMBERS, type_name
from scatterfuncs.repair import costs, gpu_rules
from scatterfuncs.repair.findings import Finding, Waivers, finding, given_up
from scatterfuncs.repair.replacing import Scatter

_SCATTER_REMOVED = 11
_TORCH_CALL = "pkg.torch.onnx.fx_node"  # the metadata in which torch's exporter records a node's source
_TORCH_MEAN = re.compile(r"\.aten\.scatter_reduce\.two\].*, mean\)")


@dataclasses.dataclass(frozen=True)
class Fault:
    """A finding and its fix. With neither of the others, a pass over the whole model mends it.

    Attributes:
        scatter: To be replaced.
        respell: To become a ScatterElements if it is a Scatter, and to lose any `reduction="none"`.
    """

    finding: Finding
    scatter: Scatter | None = None
    respell: ir.Node | None = None


def reduction_of(node: ir.Node) -> str:
    return str(node.attributes["reduction"].value) if "reduction" in node.attributes else "none"


def _at_most(count: Size, index: ir.Value, facts: Shapes) -> Size:
    """An index that a NonZero lists, as in a mixture of experts, is no longer than its mask."""
    node = index.producer()
    while node is not None and node.inputs and node.inputs[0] is not None:
        mask = facts[node.inputs[0]].size
        if is_operator(node, "NonZero") and (facts[node.outputs[0]].shape or ())[1:] == (count,):
            return mask if isinstance(mask, int) else count
        node = node.inputs[0].producer()
    return count


class ScatterRules:
    def __init__(self, node: ir.Node, facts: Shapes, opset: int, target: Target, waivers: Waivers) -> None:
        self._node, self._facts, self._opset = node, facts, opset
        self._target, self._waivers = target, waivers
        self._reduction, self._dtype = reduction_of(node), facts[node.outputs[0]].dtype

    def faults(self, found: list[Finding], *, is_live: bool) -> list[Fault]:
        """`found` holds what any operator may have against it. A node that is never run may have any shapes."""
        node, reduction = self._node, self._reduction
        if reduction not in REDUCTIONS or (reduction == "mean" and not self._has_reduction):
            advice = f"; ONNX's word is {ALIASES[reduction]!r}" if reduction in ALIASES else ""
            reason = f"opset {self._opset} has no reduction {reduction!r}, so onnxruntime overwrites instead"
            return [Fault(finding("unknown-reduction", node, reason + advice, None))]
        if (misfit := self._misfit()) is not None:
            return [Fault(finding("invalid-shape", node, f"it cannot run: {misfit}", None))] * is_live
        if (lost := self._lost_mean() or self._lost_repeats()) is not None:
            # Any fix would hide the pattern, and with it this finding.
            return [Fault(lost), *(Fault(given_up(each)) for each in found)]
        faults = [*map(Fault, found), *self._spelling_faults(), *self._index_faults()]
        is_replaced = any(f.scatter and not self._waivers.ignores(f.finding.rule) for f in faults)
        if reduction in SELECTING and self._dtype in FLOATS and not is_replaced:
            faults.append(
                self._replace("lost-nan", f"back ends lose a NaN in its {reduction}, each in its own way")
            )
        return faults

    @property
    def _has_reduction(self) -> bool:
        return self._opset >= REDUCTIONS[self._reduction].first_opset

    @functools.cached_property
    def _unique(self) -> bool:
        return self._waivers.is_unique(self._node) or has_unique_indices(self._node, self._facts)

    def _misfit(self) -> str | None:
        node = self._node
        if len(node.inputs) != 3 or None in node.inputs:
            return f"it must have 3 inputs; got {sum(value is not None for value in node.inputs)}"
        data, indices, updates = (Spec.of_fact(self._facts[value]) for value in node.inputs)
        try:
            if node.op_type == "ScatterND":
                _check_nd(data, indices, updates)
            else:
                _check_elements(data, indices, updates, node.attributes.get_int("axis", 0))
        except (ValueError, BoundsError) as error:
            return str(error)
        return None

    def _lost_mean(self) -> Finding | None:
        node, call = self._node, self._node.metadata_props.get(_TORCH_CALL, "")
        is_overwrite = "reduction" in node.attributes and self._reduction == "none"
        if not is_overwrite or not _TORCH_MEAN.search(call) or self._waivers.ignores("lost-mean"):
            return None
        # Without include_self, a first scatter clears the data; and the mean of one update is that update.
        clears = any(
            user.op_type == node.op_type and user.metadata_props.get(_TORCH_CALL) == call
            for user in node.successors()
        )
        if clears or ("include_self: False" in call and self._unique):
            return None
        reason = (
            "torch's exporter wrote a scatter_reduce with 'mean' as an overwrite, so the last update wins; "
            "export again with scatterfuncs.torch.translation_table()"
        )
        return finding("lost-mean", node, reason, None)

    def _lost_repeats(self) -> Finding | None:
        if (
            "reduction" in self._node.attributes
            or self._waivers.ignores("lost-repeats")
            or not is_added_to_data(self._node, self._facts)
            or self._unique
        ):
            return None
        reason = (
            "it writes into zeros that are then added to the data, so of the updates with one index only "
            "the last is added and the repeats are lost; if all should count, export again at opset 16 or "
            'later, or give the node reduction="add"'
        )
        return finding("lost-repeats", self._node, reason, None)

    def _spelling_faults(self) -> Iterator[Fault]:
        node, reduction, opset = self._node, self._reduction, self._opset
        fix = self._respell if reduction == "none" and self._scatter.block is None else self._replace
        if "reduction" in node.attributes and not self._has_reduction:
            first = REDUCTIONS[reduction].first_opset
            yield fix(
                "unknown-reduction", f"reduction {reduction!r} needs opset {first}, and the model has {opset}"
            )
        if "reduction" in node.attributes and not self._target.has_reductions:
            yield fix("not-portable", "some back ends lack or ignore the attribute reduction")
        if reduction == "mean":
            yield self._replace("no-kernel", "onnxruntime cannot run the reduction 'mean'")
        if node.op_type == "Scatter" and opset >= _SCATTER_REMOVED:
            yield self._respell(
                "removed-operator", f"ScatterElements replaced it in opset {_SCATTER_REMOVED}"
            )

    def _index_faults(self) -> Iterator[Fault]:
        node, scatter = self._node, self._scatter
        if not self._target.scatters_well and self._reduction == "none":
            array = self._facts[node.inputs[1]].array
            if scatter.block is not None and "reduction" not in node.attributes:
                yield self._replace("not-portable", "it only writes slices, and many NPUs have no scatter")
            elif array is not None and array.size and not (self._unique and array.min() >= 0):
                yield self._replace("not-portable", "some back ends misplace a negative or repeated index")
        if self._target.suits_gpus and (reason := gpu_rules.hazard(node, self._facts)):
            yield self._replace(gpu_rules.RULE, reason)
        if self._unique:
            return
        if node.op_type == "ScatterND" and not self._target.exact_scatter_nd:
            loss = "the last update may not win" if self._reduction == "none" else "updates can be lost"
            reason = f"onnxruntime splits the indices over threads, so where one repeats {loss}"
            yield self._replace("lost-updates", reason)
        elif scatter.rows is not None and self._may_be_faster and self._is_sped_up():
            reason = "its index is expanded across whole rows, which are then scattered one element at a time"
            yield self._replace("slow-scatter", reason)

    def _is_sped_up(self) -> bool:
        rows = self._scatter.rows
        return self._target.sorts or (self._target.exact_scatter_nd and rows is not None and rows.axis == 0)

    @functools.cached_property
    def _may_be_faster(self) -> bool:
        """Whether the sizes allow a strategy for many wide rows."""
        data, indices, updates = (self._facts[value].shape for value in self._node.inputs)
        if not has_reduction(self._opset, self._reduction):
            return False
        if (rows := self._scatter.rows) is not None:
            spread = indices or updates or ()
            count = _at_most(spread[rows.axis], rows.index, self._facts)
            return may_be_faster(Fact(shape=data or spread), count, rows.axis, self._reduction)
        if self._node.op_type != "ScatterND":
            return False
        if not data or not indices or not isinstance(depth := indices[-1], int):
            return True
        flat = Fact(shape=(math.prod(data[:depth]), *data[depth:]))
        return may_be_faster(flat, math.prod(indices[:-1]), 0, self._reduction)

    @functools.cached_property
    def _scatter(self) -> Scatter:
        node, facts, reduction = self._node, self._facts, self._reduction
        block = positions = None
        if not self._target.scatters_well and self._dtype in NUMBERS:
            if reduction == "none" or (reduction != "mean" and self._dtype != ir.DataType.BOOL):
                block = match_block(node, facts)
            if isinstance(size := facts[node.inputs[0]].size, int) and size:
                positions = constant_positions(node, facts)
        rows = None if node.op_type == "ScatterND" else match_rows(node, facts)
        return Scatter(node, reduction, block, rows, positions, self._unique)

    def _respell(self, rule: str, reason: str) -> Fault:
        return Fault(finding(rule, self._node, reason, costs.NOTHING), respell=self._node)

    def _replace(self, rule: str, reason: str) -> Fault:
        if (dtype := self._dtype) not in NUMBERS:
            why = (
                "its element type is not known" if dtype is None else f"no function takes {type_name(dtype)}"
            )
            return Fault(finding(rule, self._node, f"{reason}; {why}", None))
        cost = costs.of_replacing(
            self._scatter,
            self._facts,
            target=self._target,
            sorts=self._target.sorts and self._may_be_faster,
            has_reduction=has_reduction(self._opset, self._reduction),
        )
        return Fault(finding(rule, self._node, reason, cost), self._scatter)
