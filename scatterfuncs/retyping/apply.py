"""Give each site its planned type, and put casts between sites that differ."""

from __future__ import annotations

import collections

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.graph.call_graph import scopes
from scatterfuncs.graph.editing import QUANTIZATION, Builder, Names, bypass
from scatterfuncs.graph.wiring import Use
from scatterfuncs.passes.constants import as_literal, type_name
from scatterfuncs.retyping.constants import Loss, convert, largest, loss_of
from scatterfuncs.retyping.plan import Plan
from scatterfuncs.retyping.sites import Site

TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype")
_CLIP_INPUTS_OPSET = 11


def apply_plan(model: ir.Model, plan: Plan) -> tuple[list[Loss], list[str]]:
    """Edit the model in place. Returns the constants that lost digits, and the names of the clipped masks."""
    editor = _Editor(model, plan)
    demands: dict[ir.Value, list[tuple[Use, Site]]] = collections.defaultdict(list)
    for site in plan.sites:
        editor.retype_results(site)
        for use in site.uses:
            demands[use.value].append((use, site))
    for value in plan.constants:
        editor.serve_constant(value, demands.pop(value, []))
    for value, readers in demands.items():
        for use, site in readers:
            editor.connect(use, editor.cast(value, site.dtype or plan.types[value]))
    for site in plan.sites:
        if site.op_type == "Cast" and site.dtype and site.uses and site.results and site.node:
            bypass(site.node, site.node.inputs[0] or site.operands[0])
    return editor.losses, editor.clipped


class _Editor:
    def __init__(self, model: ir.Model, plan: Plan) -> None:
        self.losses: list[Loss] = []
        self.clipped: list[str] = []
        self._model, self._plan = model, plan
        self._types = dict(plan.types)
        self._casts: dict[tuple[ir.Value, DataType], ir.Value] = {}
        self._renamed: set[ir.Value] = set()
        self._scopes: dict[ir.Graph | None, tuple[Names, int]] = {}
        for scope in scopes(model):
            graphs = (scope.graph if isinstance(scope, ir.Function) else scope, *scope.subgraphs())
            self._scopes |= dict.fromkeys(graphs, (Names(scope), standard_opset(scope, model)))

    def retype_results(self, site: Site) -> None:
        if (dtype := site.dtype) is None:
            return
        for value in site.results:
            if value.is_initializer() and value.const_value is not None:  # an input's default
                self._store(value, value.const_value, dtype)
            self._declare(value, dtype)
        if site.node is None or site.schema is None or not site.results:
            return
        attributes = site.node.attributes
        for name in TYPE_ATTRIBUTES:
            if name in site.schema.attributes:
                attributes[name] = ir.AttrInt64(
                    name, int(dtype), getattr(attributes.get(name), "doc_string", None)
                )
        if site.op_type == "ConstantOfShape":
            fill = attributes.get("value") or ir.AttrTensor("value", ir.tensor([0], DataType.FLOAT))
            converted = self._converted(site.results[0], fill.as_tensor(), dtype)
            attributes["value"] = ir.AttrTensor("value", converted, fill.doc_string)

    def serve_constant(self, value: ir.Value, readers: list[tuple[Use, Site]]) -> None:
        """Store the constant in each type that is wanted of it, so that no reader sees it rounded twice."""
        plan = self._plan
        tensor, own = plan.constants[value], plan.types[value]
        # A weight is stored in the new type even if its operator has no kernel for that.
        shrinks = plan.narrows(value) and as_literal(value) is None and not plan.overflows(value)
        stored = [plan.to if shrinks and site in plan.widened else site.dtype or own for _, site in readers]
        first = plan.to if plan.to in stored or not stored else stored[0]
        copies = {first: value}
        for dtype in stored:
            if dtype not in copies:
                copies[dtype] = self._copy(value, tensor, dtype)
        self._store(value, tensor, first)
        for (use, site), dtype in zip(readers, stored, strict=True):
            self.connect(use, self.cast(copies[dtype], site.dtype or own))

    def cast(self, value: ir.Value, dtype: DataType) -> ir.Value:
        if self._types[value] == dtype:
            return value
        if (value, dtype) not in self._casts:
            names, opset = self._scopes[value.graph]
            build, source = Builder(names, value.name), value
            if value in self._plan.masks and dtype == self._plan.to:
                bounds = {"min": -largest(dtype), "max": largest(dtype)}
                if opset < _CLIP_INPUTS_OPSET:
                    source = build.op("Clip", value, **bounds)
                else:
                    limits = (build.constant(bound, self._types[value]) for bound in bounds.values())
                    source = build.op("Clip", value, *limits)
                self.clipped.append(value.name or "")
            cast = self._casts[value, dtype] = build.cast(source, dtype)
            cast.type, cast.shape = ir.TensorType(dtype), value.shape
            _place_after(value, build.nodes)
        return self._casts[value, dtype]

    def connect(self, use: Use, value: ir.Value) -> None:
        if value is use.value:
            return
        if isinstance(use.owner, ir.Node):
            use.owner.replace_input_with(use.slot, value)
            return
        use.owner.outputs[use.slot] = value
        if use.owner is self._model.graph and value not in self._renamed:
            self._renamed.add(value)
            name, names = use.value.name, self._scopes[use.owner][0]
            use.value.name = names.fresh(f"{name}_{type_name(self._types[use.value])}")
            value.name, value.doc_string = name, use.value.doc_string
            value.metadata_props.update(use.value.metadata_props)
            use.value.doc_string = None
            use.value.metadata_props.clear()
            if QUANTIZATION in use.value.meta:
                value.meta[QUANTIZATION] = use.value.meta.pop(QUANTIZATION)

    def _copy(self, value: ir.Value, tensor: ir.TensorProtocol, dtype: DataType) -> ir.Value:
        assert value.graph is not None
        name = self._scopes[value.graph][0].fresh(f"{value.name}_{type_name(dtype)}")
        copy = ir.Value(name=name, type=ir.TensorType(dtype), shape=ir.Shape(tensor.shape.numpy()))
        # Converted even to its own type: a tensor holds one name, so two values cannot share it.
        converted = convert(tensor, dtype)
        converted.doc_string = None  # the labels stay with the original alone
        converted.metadata_props.clear()
        if value.is_initializer():
            copy.const_value = converted
            value.graph.register_initializer(copy)
        else:
            _place_after(value, [ir.node("Constant", [], {"value": converted}, outputs=[copy], name=name)])
        self._types[copy] = dtype
        return copy

    def _store(self, value: ir.Value, tensor: ir.TensorProtocol, dtype: DataType) -> None:
        if tensor.dtype == dtype:
            return
        converted = self._converted(value, tensor, dtype)
        if (node := value.producer()) is None:
            value.const_value = converted
        else:
            value.const_value = None
            (old,) = node.attributes.values()
            node.attributes.clear()
            node.attributes.add(ir.AttrTensor("value", converted, old.doc_string))
        self._declare(value, dtype)

    def _converted(self, value: ir.Value, tensor: ir.TensorProtocol, dtype: DataType) -> ir.TensorProtocol:
        if loss := loss_of(value.name or "", tensor, dtype):
            self.losses.append(loss)
        return convert(tensor, dtype)

    def _declare(self, value: ir.Value, dtype: DataType) -> None:
        self._types[value] = dtype
        if value.type is not None:
            value.type = ir.TensorType(dtype, denotation=value.type.denotation)


def _place_after(value: ir.Value, nodes: list[ir.Node]) -> None:
    assert value.graph is not None
    if (producer := value.producer()) is not None:
        producer.append(nodes)
    elif len(value.graph):
        value.graph[0].prepend(nodes)
    else:
        value.graph.extend(nodes)
