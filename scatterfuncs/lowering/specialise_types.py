"""Give each function one set of element types, by copying those that are called with several."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence

import onnx_ir as ir

from scatterfuncs.analysis.element_types import TypeInference, Types
from scatterfuncs.analysis.model_types import SETTLED, input_signature
from scatterfuncs.graph.call_graph import numbered, rename, set_functions
from scatterfuncs.graph.editing import values_of
from scatterfuncs.graph.nodes import Attributes, bind_attributes, call_bindings
from scatterfuncs.passes.check import check_literals
from scatterfuncs.passes.widen import is_widened, widen, widened_type

_Row = Sequence[ir.DataType | None]


class SpecialisePass(ir.passes.InPlacePass):
    """Settle the element types of every function that the main graph reaches.

    - A function keeps its name for the first set of types that it is called with. Each further set gets a
      copy, named after its input types.
    - `widened` becomes the Cast that its type needs, which changes the types after it.
    - Literals are checked against the types that they meet, before anything is changed.
    - Where functions were listed before their callers, they still are.

    Raises:
        LiteralError: if a literal meets an integer type that cannot hold it.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        planner = _Planner(model)
        types = planner.infer(model.graph, model.opset_imports)
        check_literals(model.graph, types)
        main_uses = planner.callees(model.graph, types, None)

        # Every copy is made before any original is edited.
        functions: dict[ir.OperatorIdentifier, ir.Function] = {}
        made: dict[_Use, ir.Function] = {}
        for use in planner.uses.values():
            function = use.function
            if function.identifier() in functions:
                function = function.clone()
                function.metadata_props.update(use.function.metadata_props)
                dtypes = dict.fromkeys(filter(None, use.types[: len(function.inputs)]))
                stem = "_".join([function.name, *(dtype.name.lower() for dtype in dtypes)])
                rename(function, numbered(stem), {*model.functions, *functions})
            made[use] = functions[function.identifier()] = function

        _retarget(model.graph, main_uses, made)
        modified = False
        for use, function in made.items():
            _retarget(function, use.callees, made)
            modified |= _redeclare(function, use.types)
            if is_widened(use.function) and use.types[0] is not None:
                modified |= widen(function, use.types[0])
        if functions.keys() - model.functions.keys():
            set_functions(model, [*functions.values(), *model.functions.values()])
            modified = True
        return ir.passes.PassResult(model, modified)


@dataclasses.dataclass(frozen=True, eq=False)
class _Use:
    """A function with the type of each of its values, inputs first, and what each of its nodes calls."""

    function: ir.Function
    types: tuple[ir.DataType | None, ...]
    callees: tuple[_Use | None, ...]


class _Planner(TypeInference):
    """Finds the distinct uses of each function, callees first, and changes nothing."""

    def __init__(self, model: ir.Model) -> None:
        super().__init__(model.functions)
        self.uses: dict[Hashable, _Use] = {}
        self._visited: dict[Hashable, _Use] = {}

    def call(self, callee: ir.Function, input_types: _Row, bindings: Attributes) -> _Row:
        if is_widened(callee):
            return [dtype and widened_type(dtype) for dtype in input_types]
        return super().call(callee, input_types, bindings)

    def callees(
        self, scope: ir.Graph | ir.Function, types: Types, bindings: Attributes | None
    ) -> tuple[_Use | None, ...]:
        found: list[_Use | None] = []
        for node in scope.all_nodes():
            if (callee := self.functions.get(node.op_identifier())) is None:
                found.append(None)
                continue
            input_types = tuple(types.get(value) if value else None for value in node.inputs)
            given = call_bindings(node, callee, bindings)
            key = (callee, input_types, repr(sorted(given.items())))
            if key not in self._visited:
                self._visited[key] = self._use(callee, input_types, given)
            found.append(self._visited[key])
        return tuple(found)

    def _use(self, function: ir.Function, input_types: _Row, bindings: Attributes) -> _Use:
        types = self.infer(function, function.opset_imports, input_types, bindings)
        signature = input_signature(function, types)
        if (settled := function.metadata_props.get(SETTLED, signature)) != signature:
            raise ValueError(
                f"function {function.name!r} was already prepared, so its input types must be {settled}; "
                f"got {signature}"
            )
        check_literals(function, types)
        if bindings:  # an attribute that stands for a literal has its number only now
            bound = function.clone()
            bind_attributes(bound, bindings)
            check_literals(bound, self.infer(bound, bound.opset_imports, input_types))
        row = tuple(types.get(value) for value in values_of(function))
        callees = self.callees(function, types, bindings)
        return self.uses.setdefault((function, row, callees), _Use(function, row, callees))


def _retarget(
    scope: ir.Graph | ir.Function, uses: Sequence[_Use | None], made: dict[_Use, ir.Function]
) -> None:
    for node, use in zip(scope.all_nodes(), uses, strict=True):
        if use is not None:
            node.op_type = made[use].name


def _redeclare(function: ir.Function, types: _Row) -> bool:
    """Correct the declared types that this use contradicts. Returns whether there were any."""
    wrong = [
        (value, dtype)
        for value, dtype in zip(values_of(function), types, strict=True)
        if dtype is not None and isinstance(value.type, ir.TensorType) and value.dtype != dtype
    ]
    for value, dtype in wrong:
        value.type = ir.TensorType(dtype)
    return bool(wrong)
