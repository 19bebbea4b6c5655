"""Patterns that overflow or lose their digits in a half type, whatever the sample inputs show."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.passes.constants import FLOATS
from scatterfuncs.retyping.sites import MOVING, Flow, Site

_ADDING = frozenset(["Add", "Sub", "Sum", "Mean"])
_SUMS = frozenset(
    ["CumSum", "ReduceMean", "ReduceSum", "ScatterElements", "ScatterND", "AveragePool", "GlobalAveragePool"]
)
_MAXIMA = frozenset(["Max", "ReduceMax", "ReduceLogSumExp", "ScatterElements", "ScatterND", "TopK"])
_ARITHMETIC = _ADDING | {"Abs", "Ceil", "Clip", "Div", "Floor", "Max", "Min", "Mul", "Neg", "Round"}
_STATISTICS = MOVING | _ARITHMETIC | _SUMS | {"Log", "Pow", "Reciprocal", "Sqrt"}
_COORDINATE_READERS = frozenset(
    ["Equal", "Greater", "GreaterOrEqual", "GridSample", "Less", "LessOrEqual", "RoiAlign"]
)
_PRODUCTS = frozenset(["Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"])
_LONG_SUM = 512
_MOST_HEADS = 0.1
_LARGEST_STRIDE = 1e9
"""An integer times a larger factor is a mask, not a coordinate."""


def find_hazards(
    flow: Flow,
    data: set[ir.Value],
    constants: Mapping[ir.Value, ir.TensorProtocol],
    types: Mapping[ir.Value, DataType],
    open_sums: Container[ir.Node | None],
) -> dict[Site, str]:
    """The sites to keep in float32, each with its reason. `data` are the values that depend on floats."""
    finder = _Finder(flow, data, constants, types)
    patterns = {
        "it is part of a sum over a symbolic axis": finder.sums(open_sums),
        "it computes an angle": finder.angles(),
        "it carries an integer as a float": finder.carried_integers(),
        "it computes coordinates that are offset by an integer": finder.coordinates(),
        "it is part of an Exp that is not shifted by a maximum": finder.exponentials(),
        "it is part of a sum of squares": finder.norms(),
        "the model casts to float32 for it": finder.cast_stretches(),
    }
    # An input or an output that is a half already has no digits to keep.
    return {
        site: reason
        for reason, sites in patterns.items()
        for site in sites
        if site.node or types[site.values[0]].bitwidth > 16
    }


def find_long_sums(flow: Flow, constants: Mapping[ir.Value, ir.TensorProtocol]) -> dict[Site, str]:
    """Products to compute in float32, since some devices, such as WebGPU's, also accumulate in float16.

    These are long sums without weights, as in attention over a long sequence, and those that give the model's
    outputs, where no later layer evens the error out. The latter are taken only if they are few.
    """
    products = [site for site in flow.sites if site.op_type in _PRODUCTS]
    weights = flow.downstream(
        constants, lambda site: site.op_type in ("Cast", "Identity", "Reshape", "Transpose")
    )
    layers = [site for site in products if not weights.isdisjoint(site.operands)]
    outputs = _operands(site for site in flow.sites if site.node is None)
    last = flow.upstream(
        outputs,
        lambda site: _moves(site) or (site.op_type == "Add" and not weights.isdisjoint(site.operands)),
    )
    heads = [site for site in layers if not last.isdisjoint(site.results) and _terms(site) >= _LONG_SUM]
    found = [site for site in products if weights.isdisjoint(site.operands) and _terms(site) >= _LONG_SUM]
    found += heads if len(heads) <= _MOST_HEADS * len(layers) else []
    return dict.fromkeys(found, "it adds up so many terms that a float16 accumulator would lose digits")


def _terms(product: Site) -> int:
    """The length of a matrix product's sums, or 0 if it is not declared."""
    if product.op_type not in ("MatMul", "Gemm") or product.node is None:
        return 0
    flags = product.node.attributes
    axes = (-1 - (flags.get_int("transA") or 0), -2 + (flags.get_int("transB") or 0))
    shapes = (value.shape or () for value in product.operands)
    sizes = (shape[max(axis, -len(shape))] for shape, axis in zip(shapes, axes, strict=False) if len(shape))
    return max((size for size in sizes if isinstance(size, int)), default=0)


class _Finder:
    def __init__(
        self,
        flow: Flow,
        data: set[ir.Value],
        constants: Mapping[ir.Value, ir.TensorProtocol],
        types: Mapping[ir.Value, DataType],
    ) -> None:
        self._flow, self._data, self._constants, self._types = flow, data, constants, types

    def sums(self, nodes: Container[ir.Node | None]) -> set[Site]:
        """Sums of any number of terms, and all from there to a division. Softmax's weights make a mean already."""
        weights = self._flow.downstream(_results(self._of(["Softmax"])), _moves)
        seeds = [site for site in self._flow.sites if site.node in nodes and site.is_operator]
        seeds = [site for site in seeds if site.op_type not in _PRODUCTS or weights.isdisjoint(site.operands)]
        large = self._flow.downstream(
            _results(site for site in seeds if site.op_type not in ("GlobalAveragePool", "ReduceMean")),
            lambda site: site.op_type != "Div" and site.op_type in _STATISTICS,
        )
        readers = (site for value in large for site in self._flow.readers[value])
        return {*seeds, *(site for site in readers if site.op_type in _STATISTICS and site.node)}

    def angles(self) -> set[Site]:
        """Sin, Cos and Tan, and the arithmetic and the inputs before them: an angle's error is absolute."""
        waves = self._of(["Cos", "Sin", "Tan"])
        before = self._flow.upstream(_operands(waves), _computes)
        makers = filter(None, map(self._flow.makers.get, before & self._data))
        return {
            *(site for site in waves if not self._data.isdisjoint(site.values)),
            *filter(_computes, makers),
        }

    def carried_integers(self) -> set[Site]:
        """What moves an integer to an output, a comparison or a cast back, or an input to a cast to an integer."""

        def carries(site: Site) -> bool:
            return _moves(site) or (site.op_type in ("Add", "Sub") and self._data.isdisjoint(site.operands))

        casts, ends = self._of(["Cast"]), [site for site in self._flow.sites if site.node is None]
        made = [site for site in casts if _is_wide_integer(self._source_type(site))]
        back = [s for s in casts if s.node and _is_wide_integer(self._types.get(s.node.outputs[0]))]
        sites: set[Site] = set()
        for sources, sinks in ((made, [*back, *ends, *self._of(["Equal"])]), (ends, back)):
            carried = self._flow.downstream(_results(sources), carries)
            carried &= self._flow.upstream(_operands(sinks), carries)
            sites |= {self._flow.makers[value] for value in carried}
            sites |= {site for site in sinks if not carried.isdisjoint(site.operands)}
        return sites

    def norms(self) -> set[Site]:
        """Squares that are summed, and all from there to the division by the norm."""
        summed = self._flow.upstream(
            _operands(self._of(_SUMS)), lambda site: site.op_type in MOVING | _ADDING
        )
        squares = list(filter(self._is_square, self._flow.sites))
        seeds = [site for site in squares if not summed.isdisjoint(site.results)]
        sites = self._statistic([*seeds, *self._of(["LpNormalization", "ReduceL2", "ReduceSumSquare"])])
        read = set(_operands(sites))  # a variance may subtract the square of the mean
        return sites | {site for site in squares if not read.isdisjoint(site.results)}

    def exponentials(self) -> set[Site]:
        """Exp of anything but a difference from a maximum, and all from there to the division by its sum."""
        maxima = self._flow.downstream(_results(self._of(_MAXIMA)), _moves)
        differences = [site for site in self._of(["Sub"]) if maxima.intersection(site.operands[1:])]
        shifted = self._flow.downstream(_results(differences), _moves)
        unshifted = [site for site in self._of(["Exp"]) if shifted.isdisjoint(site.operands)]
        return self._statistic(unshifted)

    def coordinates(self) -> set[Site]:
        """Sums of floats and scaled integers, what is computed from them, and the arithmetic on boxes."""

        def scales(site: Site) -> bool:
            factors = [self._constants[value] for value in site.operands if value in self._constants]
            is_mask = any(
                tensor.size == 1 and abs(tensor.numpy().item()) >= _LARGEST_STRIDE for tensor in factors
            )
            return _computes(site) and self._data.isdisjoint(site.operands) and not is_mask

        casts = [site for site in self._of(["Cast"]) if self._source_type(site).is_integer()]
        integers = self._flow.downstream(_results([*casts, *self._of(["Range"])]), scales)
        offsets = [
            site
            for site in self._of(_ADDING)
            if not integers.isdisjoint(site.operands) and not self._data.isdisjoint(site.operands)
        ]
        shifted = self._flow.downstream(_results(offsets), _computes)
        readers = (site for value in shifted for site in self._flow.readers[value])
        sites = {
            *offsets,
            *(site for site in readers if _computes(site) or site.op_type in _COORDINATE_READERS),
        }
        # The class may also be a float column, or its stride the largest coordinate.
        boxes = [use.value for site in self._of(["NonMaxSuppression"]) for use in site.uses if use.slot == 0]
        makers = (self._flow.makers.get(value) for value in self._flow.upstream(boxes, _computes))
        return {site for site in (*sites, *filter(_computes, filter(None, makers))) if site.node}

    def cast_stretches(self) -> set[Site]:
        """What lies between a Cast to float32 and the next Cast to a float type."""
        casts = [site for site in self._of(["Cast"]) if site.results and self._source_type(site) in FLOATS]
        openings = [
            site
            for site in casts
            if self._types[site.results[0]] == DataType.FLOAT and site.operands[0] not in self._constants
        ]
        widening = [site for site in openings if self._source_type(site).bitwidth == 16]
        # In a float32 model, the Cast that ends one stretch looks like the start of another, so products end it.
        after = self._flow.downstream(_results(widening), lambda site: site.op_type != "Cast")
        after |= self._flow.downstream(
            _results(openings), lambda site: site.op_type not in _PRODUCTS | {"Cast"}
        )
        before = self._flow.upstream(_operands(casts), lambda site: site.op_type != "Cast")
        inside = after & before
        return {
            site
            for site in self._flow.sites
            if not inside.isdisjoint(site.results) and site.op_type != "Cast" and site.node
        }

    def _statistic(self, seeds: list[Site]) -> set[Site]:
        """The seeds and the arithmetic on their results, up to the Mul or Div that applies it to other data."""
        sites, pending = set(seeds), list(_results(seeds))
        while pending:
            for site in self._flow.readers[value := pending.pop()]:
                if site.op_type in _STATISTICS and site.node and site not in sites:
                    sites.add(site)
                    others = self._data.intersection(site.operands) - {value}
                    if site.op_type not in ("Div", "Mul") or not others:
                        pending += site.results
        return sites

    def _is_square(self, site: Site) -> bool:
        if site.op_type == "Pow" and site.node and site.node.inputs[1]:
            exponent = constant_tensor(site.node.inputs[1])
            return exponent is None or bool((exponent.numpy() > 1).any())
        return site.op_type == "Mul" and len(set(site.operands)) == 1

    def _source_type(self, cast: Site) -> DataType:
        source = cast.node and cast.node.inputs[0]
        return self._types.get(source, DataType.UNDEFINED) if source else DataType.UNDEFINED

    def _of(self, op_types: Iterable[str]) -> list[Site]:
        return [site for site in self._flow.sites if site.op_type in op_types]


def _moves(site: Site) -> bool:
    return site.op_type in MOVING


def _computes(site: Site) -> bool:
    return site.op_type in MOVING or site.op_type in _ARITHMETIC


def _is_wide_integer(dtype: DataType | None) -> bool:
    return dtype is not None and dtype.is_integer() and dtype.bitwidth > 8


def _operands(sites: Iterable[Site]) -> Iterator[ir.Value]:
    return (value for site in sites for value in site.operands)


def _results(sites: Iterable[Site]) -> Iterator[ir.Value]:
    return (value for site in sites for value in site.results)
