"""Choose the float type of each site."""

from __future__ import annotations

import collections
from collections.abc import Callable

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis import kernel_support
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import scopes
from scatterfuncs.analysis.shapes import constant_tensor
from scatterfuncs.graph.editing import values_of
from scatterfuncs.passes.constants import FLOATS, type_name
from scatterfuncs.retyping.constants import Extent, extent_of
from scatterfuncs.retyping.sites import Site, find_sites, holds_sequence, outputs_of

_MOVING = frozenset(
    """Cast Compress Concat ConstantOfShape Expand Flatten Gather GatherElements GatherND Identity Pad Reshape
    Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
_BOUNDING = frozenset(["Clip", "Max", "Min", "Where"])
_COMPARING = frozenset(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
_MASKING = _MOVING | _BOUNDING | _COMPARING | {"Add", "Attention", "Sub"}
"""Operators for which the largest finite number masks as well as a larger one."""
_LONGEST_TABLE = 256
"""A constant vector up to this length may be a table, such as rotary frequencies, rather than a weight."""


class Plan:
    """The sites of a model, each with its type. Each function must be called with one set of types."""

    def __init__(self, model: ir.Model, types: Types, to: DataType, *, keep_io_types: bool) -> None:
        self.types, self.to = types, to
        self.sites = find_sites(model, types)
        self.constants = {
            value: tensor
            for scope in scopes(model)
            for value in values_of(scope)
            if types.get(value) in FLOATS and (tensor := constant_tensor(value)) is not None
        }
        self.no_kernel: set[Site] = set()
        """The sites that are kept only because the operator does not run in the new type."""
        graph = model.graph
        inputs = [Site([], [value]) for value in graph.inputs if types.get(value) in FLOATS]
        outputs = [Site([use], []) for use in outputs_of(graph) if types.get(use.value) in FLOATS]
        self.sites = [*inputs, *self.sites, *outputs]
        self._readers: dict[ir.Value, list[Site]] = collections.defaultdict(list)
        for site in self.sites:
            for use in site.uses:
                self._readers[use.value].append(site)
        self._makers = {value: site for site in self.sites for value in site.results}

        self._keep_sequences()
        for site in inputs:
            readers = self._readers[site.results[0]]
            if readers and all(reader.reason and not reader.results for reader in readers):
                site.reason = readers[0].reason
        for site in (*inputs, *outputs) if keep_io_types else ():
            site.reason = "the types of inputs and outputs are kept"
        self.data = self._find_data(inputs)
        self._extents = self._find_extents()
        for site in self.sites:
            if not site.reason:
                self._choose(site)
        self._keep_what_feeds_kept_sites()
        self.masks = self._find_masks()
        """The values that keep their type and may hold a mask that is too large for the new one."""

    def narrows(self, value: ir.Value) -> bool:
        dtype = self.types[value]
        return dtype != self.to and dtype.bitwidth >= self.to.bitwidth

    def overflows(self, value: ir.Value) -> bool:
        return self._extents.get(value, Extent()).overflows(self.to)

    def _spread(self, values: set[ir.Value], through: Callable[[Site], bool]) -> set[ir.Value]:
        """These values and all that is made from them by such sites."""
        pending = list(values)
        while pending:
            for site in filter(through, self._readers[pending.pop()]):
                pending += [value for value in site.results if value not in values]
                values.update(site.results)
        return values

    def _keep_sequences(self) -> None:
        seeds = {value for site in self.sites for value in site.values if holds_sequence(value)}
        sequences = self._spread(seeds, lambda site: site.op_type == "Identity")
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
        return self._spread(seeds, lambda site: True)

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
                for value in site.results if site.op_type in _MOVING else ():
                    old = extents.get(value, Extent())
                    if value not in self.data and (new := old | extents[source]) != old:
                        extents[value] = new
                        pending.append(value)
        return extents

    def _choose(self, site: Site) -> None:
        name = type_name(self.to)
        narrows = any(map(self.narrows, site.values))
        if narrows and self._counts(site):
            site.reason = "it computes with indices, sizes or constants, which need their digits"
        elif narrows and self._is_out_of_range(site):
            site.reason = f"it has a constant outside the range of {name}"
        elif not self._runs(site, self.to):
            site.reason = f"its schema or onnxruntime has no {name} form of it"
            site.dtype = DataType.FLOAT if self._runs(site, DataType.FLOAT) else None
            self.no_kernel.add(site)
        elif site.is_operator and site.op_type in _MOVING - {"Cast"} and self._follows_kept(site):
            site.reason, site.dtype = "it only moves the result of such a node", DataType.FLOAT
            self.no_kernel.add(site)
        else:
            site.dtype = self.to

    def _counts(self, site: Site) -> bool:
        if site.op_type == "Div":  # a sum over a count or a size, which a half type may not hold
            divisor = site.uses[-1].value
            if divisor not in self.data and divisor not in self.constants:
                return True
        is_moving = site.op_type in _MOVING and (bool(site.results) or not site.is_operator)
        return not is_moving and self.data.isdisjoint(site.values)

    def _is_out_of_range(self, site: Site) -> bool:
        for use in site.uses:
            extent = self._extents.get(use.value, Extent())
            if extent.overflows(self.to) and not (site.op_type in _MASKING and self._is_mask(site, extent)):
                return True
            if extent.vanishes(self.to) and site.op_type in ("Mul", "Div"):
                return True
        return False

    def _is_mask(self, site: Site, extent: Extent) -> bool:
        return extent.overflows(self.to) if site.op_type in _BOUNDING else extent.is_mask(self.to)

    def _runs(self, site: Site, dtype: DataType) -> bool:
        if site.node is None or site.schema is None:
            return True
        if not site.is_operator:
            return dtype in kernel_support.admitted(site.schema, "V")
        types = collections.ChainMap(dict.fromkeys(site.values, dtype), self.types)
        return kernel_support.runs(site.node, site.schema, kernel_support.bind(site.node, site.schema, types))

    def _follows_kept(self, site: Site) -> bool:
        makers = [self._makers.get(use.value) for use in site.uses]
        return bool(makers) and all(m and m in self.no_kernel and m.dtype == DataType.FLOAT for m in makers)

    def _keep_what_feeds_kept_sites(self) -> None:
        """An index or a literal must not be rounded on its way to a site that keeps its digits."""
        pending = [site for site in self.sites if site.reason]
        while pending:
            reader = pending.pop()
            for use in reader.uses:
                maker = self._makers.get(use.value)
                if maker and not maker.reason and use.value not in self.data and self.narrows(use.value):
                    maker.dtype, maker.reason = None, reader.reason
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
        return self._spread(seeds, carries)
