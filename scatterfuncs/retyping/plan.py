"""Choose the float type of each site."""

from __future__ import annotations

import collections
import math
from collections.abc import Container

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis import kernel_support, schemas
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.graph.call_graph import scopes
from scatterfuncs.graph.editing import values_of
from scatterfuncs.graph.wiring import outputs_of
from scatterfuncs.passes.constants import FLOATS, type_name
from scatterfuncs.retyping.constants import Extent, extent_of, largest, smallest_normal
from scatterfuncs.retyping.hazards import find_hazards, find_long_sums
from scatterfuncs.retyping.magnitudes import Magnitudes
from scatterfuncs.retyping.sites import MOVING, Flow, Site, find_sites, holds_sequence
from scatterfuncs.retyping.sums import open_sums

_BOUNDING = frozenset(["Clip", "Max", "Min", "Where"])
_COMPARING = frozenset(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
_MASKING = MOVING | _BOUNDING | _COMPARING | {"Add", "Attention", "Sub"}
"""Operators for which the largest finite number masks as well as a larger one."""
_SCALING = frozenset(["Conv", "Div", "Gemm", "MatMul", "Mul"])
_HEADROOM, _FOOTROOM = 4, 16
"""How far measured magnitudes must stay from the largest and from the smallest normal number, as factors."""
_LONGEST_TABLE = 256
"""A constant vector up to this length may be a table, such as rotary frequencies, rather than a weight."""


class Plan:
    """The sites of a model, each with its type. Each function must be called with one set of types.

    It is made in two steps, so that the model is run only once its functions are final: `choose` is the second.
    """

    def __init__(self, model: ir.Model, types: Types, to: DataType) -> None:
        self.types, self.to = types, to
        self.sites = find_sites(model, types)
        self.constants = {
            value: tensor
            for scope in scopes(model)
            for value in values_of(scope)
            if types.get(value) in FLOATS and (tensor := constant_tensor(value)) is not None
        }
        self.widened: set[Site] = set()
        """The sites that run in float32 although their operands fit the new type, so their weights are stored in it."""
        self._open_sums = open_sums(model) if to == DataType.FLOAT16 else set()
        graph = model.graph
        self._inputs = [Site([], [value]) for value in graph.inputs if types.get(value) in FLOATS]
        self._outputs = [Site([use], []) for use in outputs_of(graph) if types.get(use.value) in FLOATS]
        self.sites = [*self._inputs, *self.sites, *self._outputs]
        self._flow = Flow(self.sites)
        self._readers, self._makers = self._flow.readers, self._flow.makers
        self._keep_sequences()
        for site in self._inputs:
            readers = self._readers[site.results[0]]
            if readers and all(reader.reason and not reader.results for reader in readers):
                site.reason = readers[0].reason
        self.data = self._find_data(self._inputs)
        self._extents = self._find_extents()
        self.at_risk: set[Site] = set()
        """The sites that are kept because the new type would, or might, give wrong values."""
        self.masks: set[ir.Value] = set()
        """The values that keep their type and may hold a mask that is too large for the new one."""

    def choose(self, magnitudes: Magnitudes, keep: Container[ir.Node | None], *, keep_io_types: bool) -> None:
        """Give each site its type, or its reason to keep one."""
        name = type_name(self.to)
        for site in (*self._inputs, *self._outputs):
            (value,) = site.values
            if keep_io_types:
                site.reason = "the types of inputs and outputs are kept"
                site.dtype = value.dtype if site.uses and not holds_sequence(value) else None
            elif not site.reason and any(
                largest(self.to) < size < math.inf for size in magnitudes.get(value, ())
            ):
                self._keep(site, f"its values exceed the range of {name}")
        hazards = (
            find_hazards(self._flow, self.data, self.constants, self.types, self._open_sums)
            if self.to.bitwidth == 16
            else {}
        )
        long_sums = find_long_sums(self._flow, self.constants) if self.to == DataType.FLOAT16 else {}
        for site in self.sites:
            if site.reason:
                continue
            sizes = [size for value in site.values for size in magnitudes.get(value, ())] if site.node else []
            if site.node in keep:
                self._keep(site, "it is named in keep", at_risk=False)
            elif site in hazards:
                self._keep(site, hazards[site])
            elif reason := self._needs_digits(site):
                self._keep(site, reason, at_risk=False)
            elif any(size > largest(self.to) / _HEADROOM for size in sizes):
                self._keep(site, f"its values come near or beyond the largest {name}")
            elif any(0 < size < smallest_normal(self.to) * _FOOTROOM for size in sizes):
                self._keep(site, f"its values are too small for {name} to keep their digits")
            elif site in long_sums:
                site.reason, site.dtype = long_sums[site], DataType.FLOAT
                self.at_risk.add(site)
                self.widened.add(site)
            else:
                self._convert(site)
        self._keep_between_kept_sites()
        self._keep_what_feeds_kept_sites()
        self.masks = self._find_masks()

    def narrows(self, value: ir.Value) -> bool:
        dtype = self.types[value]
        return dtype != self.to and dtype.bitwidth >= self.to.bitwidth

    def overflows(self, value: ir.Value) -> bool:
        return self._extents.get(value, Extent()).overflows(self.to)

    def _keep_sequences(self) -> None:
        seeds = {value for site in self.sites for value in site.values if holds_sequence(value)}
        sequences = self._flow.downstream(seeds, lambda site: site.op_type == "Identity")
        for site in self.sites:
            if not sequences.isdisjoint(site.values):
                site.reason = site.reason or "it handles a sequence or an optional"

    def _find_data(self, inputs: list[Site]) -> set[ir.Value]:
        """The values that depend on float inputs or weights. The others come from integers and literals alone."""
        seeds = {value for site in self.sites if site.reason for value in site.results}
        seeds |= {site.results[0] for site in inputs}
        seeds |= {v for site in self.sites if site.op_type.startswith("Random") for v in site.results}
        seeds |= {
            value for value in self._readers if value not in self._makers and value not in self.constants
        }
        for value, tensor in self.constants.items():
            if tensor.size > _LONGEST_TABLE or tensor.size > max(tensor.shape.numpy(), default=1):
                seeds.add(value)
        return self._flow.downstream(seeds, lambda site: True)

    def _find_extents(self) -> dict[ir.Value, Extent]:
        """The range of each constant, and of each value that only rearranges small ones."""
        extents = {
            value: extent_of(tensor) for value, tensor in self.constants.items() if self.narrows(value)
        }
        for site in self.sites:
            if site.op_type == "ConstantOfShape" and site.node and "value" in site.node.attributes:
                extents |= dict.fromkeys(site.results, extent_of(site.node.attributes["value"].as_tensor()))
        pending = [value for value in extents if value not in self.data]
        while pending:
            source = pending.pop()
            for site in self._readers[source]:
                for value in site.results if site.op_type in MOVING else ():
                    old = extents.get(value, Extent())
                    if value not in self.data and (new := old | extents[source]) != old:
                        extents[value] = new
                        pending.append(value)
        return extents

    def _keep(self, site: Site, reason: str, *, at_risk: bool = True) -> None:
        """Each value keeps its type, unless one is a half already: then the site widens."""
        site.reason, site.dtype = reason, None
        types = {self.types[value] for value in site.values}
        if any(dtype.bitwidth == 16 for dtype in types) and self._runs(site, DataType.FLOAT):
            site.dtype = DataType.DOUBLE if DataType.DOUBLE in types else DataType.FLOAT
        if at_risk:
            self.at_risk.add(site)

    def _needs_digits(self, site: Site) -> str:
        narrows = any(map(self.narrows, site.values))
        if narrows and self._counts(site):
            return "it computes with indices, sizes or constants, which need their digits"
        if narrows and self._is_out_of_range(site):
            return f"it has a constant outside the range of {type_name(self.to)}"
        return ""

    def _convert(self, site: Site) -> None:
        name = type_name(self.to)
        if not self._runs(site, self.to):
            site.reason = f"its schema or onnxruntime has no {name} form of it"
            site.dtype = DataType.FLOAT if self._runs(site, DataType.FLOAT) else None
            self.widened.add(site)
        elif site.is_operator and site.op_type in MOVING - {"Cast"} and self._follows_kept(site):
            site.reason, site.dtype = "it only moves the result of such a node", DataType.FLOAT
            self.widened.add(site)
        else:
            site.dtype = self.to

    def _counts(self, site: Site) -> bool:
        if site.op_type == "Div":  # a sum over a count or a size, which a half type may not hold
            divisor = site.uses[-1].value
            if divisor not in self.data and divisor not in self.constants:
                return True
        is_moving = site.op_type in MOVING and (bool(site.results) or not site.is_operator)
        return not is_moving and self.data.isdisjoint(site.values)

    def _is_out_of_range(self, site: Site) -> bool:
        for use in site.uses:
            extent = self._extents.get(use.value, Extent())
            if extent.overflows(self.to) and not (site.op_type in _MASKING and self._is_mask(site, extent)):
                return True
            if extent.vanishes(self.to) and site.op_type in _SCALING:
                return True
        return False

    def _is_mask(self, site: Site, extent: Extent) -> bool:
        return extent.overflows(self.to) if site.op_type in _BOUNDING else extent.is_mask(self.to)

    def _runs(self, site: Site, dtype: DataType) -> bool:
        if site.node is None or site.schema is None:
            return True
        if not site.is_operator:
            return dtype in schemas.admitted(site.schema, "V")
        types = collections.ChainMap(dict.fromkeys(site.values, dtype), self.types)
        return kernel_support.runs(site.node, site.schema, schemas.bind(site.node, site.schema, types))

    def _follows_kept(self, site: Site) -> bool:
        makers = [self._makers.get(use.value) for use in site.uses]
        return bool(makers) and all(m and m in self.widened and m.dtype == DataType.FLOAT for m in makers)

    def _keep_between_kept_sites(self) -> None:
        """A value that is only moved from one kept site to another must not be rounded on the way."""

        def moves(site: Site) -> bool:
            return site.node is not None and site.op_type in MOVING and not site.reason

        kept = [site for site in self.sites if site.reason and site.node and site not in self.widened]
        made = [
            v
            for site in kept
            for v in site.results
            if (site.dtype or self.types[v]).bitwidth > self.to.bitwidth
        ]
        after = self._flow.downstream(made, moves)
        before = self._flow.upstream((value for site in kept for value in site.operands), moves)
        for site in filter(moves, self.sites):
            if not after.isdisjoint(site.operands) and not before.isdisjoint(site.results):
                self._keep(site, "it only moves values between kept nodes", at_risk=False)

    def _keep_what_feeds_kept_sites(self) -> None:
        """An index or a literal must not be rounded on its way to a site that keeps its digits."""
        pending = [site for site in self.sites if site.reason]
        while pending:
            reader = pending.pop()
            for use in reader.uses:
                maker = self._makers.get(use.value)
                if maker and not maker.reason and use.value not in self.data and self.narrows(use.value):
                    self._keep(maker, reader.reason, at_risk=False)
                    pending.append(maker)

    def _find_masks(self) -> set[ir.Value]:
        def carries(site: Site) -> bool:
            return bool(site.reason) and (site.op_type in _MASKING or site.op_type in ("Mul", "Neg"))

        seeds = {
            result
            for site in filter(carries, self.sites)
            if any(self._is_mask(site, self._extents.get(value, Extent())) for value in site.values)
            for result in site.results
        }
        return self._flow.downstream(seeds, carries)
