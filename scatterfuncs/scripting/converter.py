"""onnxscript's converter, made to keep literals exact and to give the same graph on every run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnxscript._internal import analysis, converter, irbuilder, sourceinfo
from onnxscript.values import Opset

from scatterfuncs import marks
from scatterfuncs.export.linking import start_loops
from scatterfuncs.scripting.expressions import load
from scatterfuncs.scripting.literals import is_literal, literal_array
from scatterfuncs.scripting.source import Source


class _SortedNames(set[str]):
    """The converter orders the outputs of If and Loop by iterating over sets of names."""

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__()))

    def intersection(self, *others: Iterable[Any]) -> _SortedNames:
        return _SortedNames(super().intersection(*others))

    def __or__(self, other: Any) -> _SortedNames:  # type: ignore[override]
        return _SortedNames(super().__or__(other))


class _Analyzer(analysis.AstAnalyzer):
    """Liveness that also counts loop bounds, loops that never run, and what nested functions capture."""

    def __init__(self, definition: ast.FunctionDef, captured: Iterable[str]) -> None:
        self._captured = set(captured)
        super().__init__(definition, lambda node, message: message)

    def do_liveness_analysis(self, fun: ast.FunctionDef) -> None:
        self._record(fun.body, set())

    def _record(self, block: Sequence[ast.stmt], live: set[str]) -> None:
        for statement in reversed(block):
            self._live_out[statement] = _SortedNames(live)
            before = self.exposed_uses([statement, ast.Return(ast.Tuple([load(name) for name in live]))])
            if isinstance(statement, ast.If):
                self._record(statement.body, live)
                self._record(statement.orelse, live)
            elif isinstance(statement, ast.For | ast.While):
                self._record(statement.body, live | before)
            elif isinstance(statement, ast.FunctionDef):
                self._record(statement.body, set())
            live = before

    def assigned_vars(self, stmt: ast.stmt | list[ast.stmt]) -> set[str]:
        return _SortedNames(super().assigned_vars(stmt))

    def outer_scope_variables(self, fun: ast.FunctionDef) -> set[str]:
        return super().outer_scope_variables(fun) - self._captured


class Converter(converter.Converter):
    """Translates a simplified function. Literals stay bare: the promotion pass casts them."""

    def __init__(
        self, source: Source, captured: dict[str, Any], opset: Opset, default_opset: Opset | None
    ) -> None:
        super().__init__(opset=opset, global_names=captured, default_opset=default_opset)
        self._origin = source

    def translate(self, definition: ast.FunctionDef, fallback_opset: Opset) -> irbuilder.IRFunction:
        self.default_opset_ = self.default_opset_ or self._find_onnx_opset(definition) or fallback_opset
        self._liveness = _Analyzer(definition, self.globals)
        with self._origin.blaming(definition):
            function = self.translate_function_def(definition)
        for graph in (function.graph, *function.graph.subgraphs()):
            self._tidy(graph)
        start_loops(function.graph)
        for node in function.graph.all_nodes():
            # The converter records an import only on the innermost graph.
            function.opset_imports.setdefault(node.domain, node.version or 1)
        function.opset_imports.setdefault("", self.default_opset.version)
        return function

    def _tidy(self, graph: ir.Graph) -> None:
        for position, output in enumerate(graph.outputs):
            if output.is_graph_input() or output in graph.outputs[:position]:
                name = self._generate_unique_name(f"{output.name}_copy")
                copy = ir.Value(name=name, type=output.type, shape=output.shape)
                graph.append(
                    ir.node("Identity", [output], outputs=[copy], version=self.default_opset.version)
                )
                graph.outputs[position] = copy
        for node in graph:
            if node.op_type == "Loop":
                # onnxruntime needs these two typed, which a nested function need not say.
                counters = node.attributes["body"].as_graph().inputs
                for value, dtype in zip(counters, (ir.DataType.INT64, ir.DataType.BOOL), strict=False):
                    if value.type is None:
                        value.type, value.shape = ir.TensorType(dtype), ir.Shape([])
            if (
                node.op_type == "Constant"
                and not node.outputs[0].uses()
                and node.outputs[0] not in graph.outputs
            ):
                graph.remove(node)

    @property
    def analyzer(self) -> analysis.AstAnalyzer:
        return self._liveness

    def _is_castable(self, var_name: str) -> bool:
        return False

    def _translate_stmt(self, node: ast.stmt, index_of_stmt: int | None = None) -> None:
        with self._origin.blaming(node):
            super()._translate_stmt(node, index_of_stmt)

    def _translate_nested_function_def(self, fn: ast.FunctionDef) -> None:
        outer = self.returntype  # which the nested function's own would replace
        super()._translate_nested_function_def(fn)
        self.returntype = outer

    def _emit_const(self, pyvalue: Any, suggested_name: str | None, info: sourceinfo.SourceInfo) -> ir.Value:
        literal = is_literal(pyvalue)
        if not (literal or isinstance(pyvalue, str | list | np.ndarray | np.generic | onnx.TensorProto)):
            raise TypeError(f"an operand must be a tensor, a number, a list or an array; got {pyvalue!r}")
        if not isinstance(pyvalue, onnx.TensorProto):
            pyvalue = literal_array(pyvalue) if literal else np.array(pyvalue)
        stem = "const" if suggested_name is None or suggested_name in self.globals else suggested_name
        name = self._generate_unique_name(stem)
        value = self._emit1([name], "Constant", [], [ir.AttrTensor("value", ir.tensor(pyvalue, name=name))])
        if literal:
            self._current_fn[-1].metadata_props[marks.LITERAL] = self._origin.location(info.ast_node)
        return value
