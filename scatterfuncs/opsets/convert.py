"""Bring a model's main graph and all its functions to one opset."""

from __future__ import annotations

import numpy as np
import onnx
import onnx_ir as ir

from scatterfuncs.analysis import schemas
from scatterfuncs.analysis.call_sites import CallSites, NotConstantError
from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.model_types import mark_settled, model_types, standard_opset
from scatterfuncs.graph.call_graph import all_nodes, scopes
from scatterfuncs.graph.dead_code import remove_dead_code
from scatterfuncs.graph.editing import Names, describe, values_of
from scatterfuncs.graph.nodes import bind_attributes
from scatterfuncs.opsets.adapters import DOWN, UP, Adaptation, NoEquivalentError
from scatterfuncs.opsets.bodies import own_body, spell_out_head_sizes
from scatterfuncs.opsets.changes import COMPATIBLE, changed_at
from scatterfuncs.opsets.substitute_types import carriers
from scatterfuncs.runtime.installed import newest_opset

OLDEST_OPSET = 13
NEWEST_OPSET = newest_opset()
"""The newest opset that the installed onnx defines and the installed onnxruntime loads."""

# Operators that are replaced by their definition on crossing a version. GroupNormalization's scale is per
# group before 21 and per channel after; onnxruntime cannot run Swish above 24.
_EXPANDED_AT = {"GroupNormalization": 21, "Swish": 25}
# These are replaced on the way down only. HammingWindow's coefficients changed; the others took on more cases.
_EXPANDED_BELOW = {"Attention": 24, "HammingWindow": 29, "MeanVarianceNormalization": 29}
_ACCOUNTED_FOR = {*UP, *DOWN, *COMPATIBLE, *_EXPANDED_AT.items(), *_EXPANDED_BELOW.items()}


class OpsetError(ValueError):
    """A node cannot be written in the opset that was asked for."""


class ConvertOpsetPass(ir.passes.InPlacePass):
    """Convert the main graph, its subgraphs and every function, each from its own opset, to `opset`.

    - Operators whose form changed are rewritten: axes as attribute or input, Shape's range, Reshape's
      `allowzero`, Split's `num_outputs`, CastLike below 15, and the others in `adapters.py`.
    - An operator that the opset lacks is replaced by ONNX's definition of it, or by that in `bodies.py`.
    - An attribute that the opset lacks is dropped if it has its default value.
    - Anything else raises `OpsetError`, which names the node. So does an operator whose schema changed on
      the way, if the change has no adapter and is not known to be compatible.
    - The IR version becomes the oldest that the result fits.

    Run it after `SpecialisePass`, so that types are known, and before `CastForMissingKernelsPass`, which mends the
    element types that the new opset does not admit.
    """

    def __init__(self, opset: int) -> None:
        super().__init__()
        if not isinstance(opset, int | np.integer) or not OLDEST_OPSET <= opset <= NEWEST_OPSET:
            raise ValueError(f"opset must be an integer from {OLDEST_OPSET} to {NEWEST_OPSET}; got {opset!r}")
        self.opset = int(opset)

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        sources = [standard_opset(scope, model) for scope in scopes(model)]
        if max(sources) > (known := onnx.defs.onnx_opset_version()):
            raise OpsetError(
                f"the model's opset must be one that the installed onnx defines, up to {known}; got {max(sources)}"
            )
        modified = set(sources) != {self.opset}
        if modified:
            types, calls = model_types(model), CallSites(model)
            for scope, source in zip(scopes(model), sources, strict=True):
                converter = _Converter(self.opset, Names(scope), types, calls)
                for node in list(scope.all_nodes()):
                    try:
                        converter.convert(node, source)
                    except (NoEquivalentError, NotConstantError) as error:
                        place = f" in function {scope.name!r}" if isinstance(scope, ir.Function) else ""
                        reason = str(error) or "that opset needs a constant where this node's operand varies"
                        raise OpsetError(
                            f"{describe(node)}{place} cannot go from opset {source} to {self.opset}: {reason}"
                        ) from None
                if converter.relied_on_types:
                    mark_settled(scope, types)
        for scope in scopes(model):
            scope.opset_imports.pop("ai.onnx", None)
            scope.opset_imports[""] = self.opset
        ir_version = fitting_ir_version(model)
        modified |= ir_version != model.ir_version
        model.ir_version = ir_version
        return ir.passes.PassResult(model, modified)


class _Converter:
    """Converts the nodes of one main graph or function."""

    def __init__(
        self, opset: int, names: Names, types: dict[ir.Value, ir.DataType], calls: CallSites
    ) -> None:
        self.opset, self.names, self.types, self.calls = opset, names, types, calls
        self.relied_on_types = False

    def convert(self, node: ir.Node, source: int) -> None:
        if node.domain != "" or source == self.opset:
            return
        node.version = None
        old, new = schemas.schema_of(node, source), schemas.schema_of(node, self.opset)
        if old is None:
            raise NoEquivalentError(f"opset {source} has no such operator")
        if source < self.opset:
            versions, adapters = range(source + 1, self.opset + 1), UP
        else:
            versions, adapters = range(source, self.opset, -1), DOWN
        is_lost = new is None and node.op_type not in ("CastLike", "TensorScatter")  # these have adapters
        is_narrowed = self.opset < _EXPANDED_BELOW.get(node.op_type, 0) <= source
        if is_lost or is_narrowed or _EXPANDED_AT.get(node.op_type) in versions:
            self._expand(node, old, source)
            return
        if new is not None and new.since_version == old.since_version:
            return
        if source < OLDEST_OPSET:
            raise NoEquivalentError(f"only opsets from {OLDEST_OPSET} up can be converted")
        for version in versions:
            if (node.op_type, version) not in _ACCOUNTED_FOR and changed_at(node.op_type, version):
                raise NoEquivalentError(f"the operator changed in opset {version}, and has no adapter")
        steps = [adapters[node.op_type, v] for v in versions if (node.op_type, v) in adapters]
        for adapt in steps:
            build = self._adaptation(node)
            if (outputs := adapt(build)) is not None:
                build.commit(outputs)
                self.relied_on_types |= node.op_type in ("BitShift", "CastLike", "Gemm", "Mod")
                node = build.successor
        self._fit(node, old)

    def _adaptation(self, node: ir.Node) -> Adaptation:
        return Adaptation(node, self.names, self.opset, self.types, self.calls)

    def _fit(self, node: ir.Node, old: onnx.defs.OpSchema) -> None:
        """Drop what the new schema lacks, if that changes nothing."""
        new = schemas.schema_of(node, self.opset)
        assert new is not None
        for name in [name for name in node.attributes if name not in new.attributes]:
            given = self.calls.attribute(node, name)
            if given is not None and not _is_idle(node, given, old):
                raise NoEquivalentError(f"that opset has no attribute {name!r}, which is {given.value!r}")
            del node.attributes[name]
        if any(node.inputs[new.max_input :]) or any(value.name for value in node.outputs[new.max_output :]):
            raise NoEquivalentError("that opset's operator has fewer inputs or outputs")
        node.resize_inputs(min(len(node.inputs), new.max_input))
        node.resize_outputs(min(len(node.outputs), new.max_output))
        if self._mixes_types(node, new) and not self._mixes_types(node, old):
            raise NoEquivalentError("that opset's operator needs one element type where this node has two")
        for parameter, dtype in schemas.bind(node, new, self.types).items():
            admitted = schemas.admitted(new, parameter)
            mendable = {c.dtype for c in carriers(node.op_type, dtype, admitted)}
            # A type that was wrong already is for the checker to report.
            if dtype in schemas.admitted(old, parameter) and not admitted & mendable:
                raise NoEquivalentError(f"that opset's operator does not take {dtype.name.lower()}")

    def _mixes_types(self, node: ir.Node, schema: onnx.defs.OpSchema) -> bool:
        binding = schemas.bind(node, schema, self.types)
        operands = zip(node.inputs, schemas.parameters(node.inputs, schema.inputs), strict=True)
        return any(binding[p or ""] != self.types[v] for v, p in operands if p in binding and v in self.types)

    def _expand(self, node: ir.Node, schema: onnx.defs.OpSchema, source: int) -> None:
        """Replace a node by the body of its operator's definition, and convert that."""
        attributes = {name: given for name in node.attributes if (given := self.calls.attribute(node, name))}
        defaults = [a.default_value for a in schema.attributes.values() if a.default_value.name]
        bindings = {a.name: ir.serde.deserialize_attribute(a) for a in defaults} | attributes
        dtype = self.types.get(node.inputs[0]) if node.inputs and node.inputs[0] else None
        proto = own_body(node, source, bindings, dtype) or self._standard_body(
            node, schema, source, attributes
        )
        # The body makes only the outputs that the node asks for.
        proto.output[:] = [
            name for name, value in zip(proto.output, node.outputs, strict=False) if value.name
        ]
        definition = ir.serde.deserialize_function(proto)
        remove_dead_code(definition.graph)
        bind_attributes(definition, bindings)
        if node.op_type in ("Attention", "RotaryEmbedding"):
            spell_out_head_sizes(definition)
        operands = [*node.inputs, *[None] * len(definition.inputs)][: len(definition.inputs)]
        self.types |= infer_element_types(
            definition,
            opset_imports=definition.opset_imports,
            functions={},
            input_types=[self.types.get(value) if value else None for value in operands],
        )
        for value in values_of(definition):
            if value.name:
                value.name = self.names.fresh(f"{node.outputs[0].name}_{value.name}")
        for formal, operand in zip(definition.inputs, operands, strict=True):
            for user, position in formal.uses():
                user.replace_input_with(position, operand)
        inner, results = list(definition.all_nodes()), iter(definition.outputs)
        outputs = [next(results) if value.name else ir.Value(name="") for value in node.outputs]
        for made in inner:
            made.name = self.names.fresh(f"{node.name or node.op_type}_{made.op_type}")
        build = self._adaptation(node)
        build.nodes = list(definition)
        definition.outputs.clear()
        definition.remove(build.nodes)
        build.commit(outputs)
        self.relied_on_types = True
        for made in inner:
            # A Swish is taken for one of opset 24, so that it too is expanded where it cannot run.
            self.convert(made, 24 if made.op_type == "Swish" else definition.opset_imports[""])

    def _standard_body(
        self, node: ir.Node, schema: onnx.defs.OpSchema, source: int, attributes: dict[str, ir.Attr]
    ) -> onnx.FunctionProto:
        fixed = [v for v in schema.function_opset_versions if v <= source]  # type: ignore[attr-defined]
        typed = [v for v in schema.context_dependent_function_opset_versions if v <= source]  # type: ignore[attr-defined]
        body = b""
        if fixed:
            body = schema.get_function_with_opset_version(max(fixed))  # type: ignore[attr-defined]
        elif typed:
            call = ir.serde.serialize_node(node)
            del call.attribute[:]
            call.attribute.extend(map(ir.serde.serialize_attribute, attributes.values()))
            operand_types = [_type_proto(value, self.types) for value in node.inputs]
            body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                max(typed), call.SerializeToString(), [proto.SerializeToString() for proto in operand_types]
            )
        proto: onnx.FunctionProto = onnx.FunctionProto.FromString(body)
        if not proto.node:
            raise NoEquivalentError("that opset lacks the operator")
        if not any(entry.domain == "" for entry in proto.opset_import):
            proto.opset_import.add(domain="", version=max(fixed or typed))
        return proto


def _type_proto(value: ir.Value | None, types: dict[ir.Value, ir.DataType]) -> onnx.TypeProto:
    if value is None or value not in types:
        return onnx.TypeProto()
    if isinstance(value.type, ir.SequenceType):
        return ir.serde.serialize_type(value.type)
    sizes = None if value.shape is None else [size if isinstance(size, int) else None for size in value.shape]
    return onnx.helper.make_tensor_type_proto(types[value], sizes)


def _is_idle(node: ir.Node, attribute: ir.Attr, schema: onnx.defs.OpSchema) -> bool:
    """Whether the node would do the same without the attribute."""
    if node.op_type == "Cast" and attribute.name in ("saturate", "round_mode"):
        to = node.attributes["to"].value
        if to is not None and to <= ir.DataType.BFLOAT16:  # these attributes are for the later, 8-bit floats
            return True
    if attribute.name == "dilations":
        return set(attribute.value) <= {1}
    default = schema.attributes[attribute.name].default_value if attribute.name in schema.attributes else None
    return bool(default and default.name and ir.serde.deserialize_attribute(default).value == attribute.value)


def _declares_types(function: ir.Function) -> bool:
    return any(value.type for value in (*function.inputs, *(v for node in function for v in node.outputs)))


def fitting_ir_version(model: ir.Model) -> int:
    """The oldest IR version that has all that the model uses."""
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in model.opset_imports.items()]
    functions = model.functions.values()
    values = [value for scope in scopes(model) for value in values_of(scope)]
    has_late_types = any(value.dtype is not None and value.dtype > ir.DataType.BFLOAT16 for value in values)
    nodes = list(all_nodes(model))
    needs = [
        (onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True), True),
        (8, bool(functions)),
        (9, any(attribute.value is not None for f in functions for attribute in f.attributes.values())),
        (10, any(f.overload or _declares_types(f) for f in functions)),
        (10, any(part.metadata_props for part in (*scopes(model), *nodes, *values))),
        (model.ir_version, has_late_types or bool(model.device_configurations)),
    ]
    return max(version for version, needed in needs if needed)
