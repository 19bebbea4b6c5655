"""Run a Python function beside a model, and find the first variable at which the two part."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.report.findings import Difference, Place
from scatterfuncs.equivalence.run.executable import Executable
from scatterfuncs.equivalence.run.pairing import Limits, Pairing, Result
from scatterfuncs.equivalence.run.python_function import PythonFunction
from scatterfuncs.equivalence.run.runner import Outcome
from scatterfuncs.graph import marks
from scatterfuncs.scripting.source import Source, source_of

_OPEN = re.compile(r"\b(empty|empty_like|argsort|argpartition|partition)\(")


class PythonPairing(Pairing):
    """Both `sides` are the model, from which inputs and the allowance for rounding follow.

    The function's results take the place of those of the side at `position`.
    """

    def __init__(
        self,
        function: PythonFunction,
        position: int,
        sides: Sequence[Side],
        options: Options,
        limits: Limits,
        stack: contextlib.ExitStack,
        graphs: Sequence[Graph] = (),
    ) -> None:
        super().__init__(sides, options, limits, stack, graphs)
        self._function, self._position = function, position
        self._given: list[Any] | None = None  # results that stand in for the function's
        types = map(sides[0].form.type_of, self._graphs[0].outputs)
        self._dtypes = [each and onnx.helper.tensor_dtype_to_np_dtype(each) or None for each in types]  # noqa: RUF021

    def _run_both(
        self, executables: Sequence[Executable], values: Sequence[Any], seconds: float, more: Any = ()
    ) -> list[Outcome]:
        if executables is not self._plain:
            return super()._run_both(executables, values, seconds, more)
        python, model = Outcome(self._given), Outcome()
        if self._given is None:
            python = self._function.run(values[: len(self.sides[0].graph.required)], seconds, self._dtypes)
        if python.outputs is not None:
            if len(python.outputs) != len(self._dtypes):
                count = len(self._dtypes)
                raise ValueError(
                    f"the function must give the model's {count} outputs; got {len(python.outputs)}"
                )
            model = self._run(executables, 1 - self._position, values, self.limits.seconds)
        if model.outputs is None and not model.unloadable and self._function.has_warned:
            python = dataclasses.replace(python, outputs=None)
        return [python, model] if self._position == 0 else [model, python]

    def judge(self, values: Sequence[Any]) -> Result:
        result = super().judge(values)
        if not result.mismatches or (settled := self._function.settled(values, self._dtypes)) is None:
            return result
        if not settled:  # it depends on something that NumPy leaves open, and on more than NumPy computes
            return Result((Outcome(error="NumPy leaves the results open"), Outcome()))
        self._given = settled
        try:
            return super().judge(values)
        finally:
            self._given = None

    def located(self, values: Sequence[Any], result: Result) -> Difference:
        """The model's values are named after the variables, and its nodes after the lines."""
        source, graph = source_of(self._function.script.program.function), self.sides[0].graph
        body = source.definition.body
        statements: Sequence[ast.stmt | ast.expr] = body if isinstance(body, list) else [body]
        spans = [range(each.lineno, (each.end_lineno or 0) + 1) for each in statements]
        changes = self._function.variables(values[: len(graph.required)], self.limits.seconds, spans)
        candidates = [
            (number, variable, node, name)
            for number, statement in enumerate(statements)
            if not _OPEN.search(ast.unparse(statement))
            for variable in changes[number]
            for node in graph.nodes
            if _statement_of(node.name, source, spans) in (number, None)
            for name in node.outputs
            if re.fullmatch(rf"{re.escape(variable)}(_out|_\d+)*", name)
        ]
        inner = dataclasses.replace(graph, outputs=[name for *_, name in candidates])
        with contextlib.ExitStack() as stack:
            arguments = self.sides, self.options, self.limits, stack, [inner] * 2
            pairing = PythonPairing(self._function, self._position, *arguments)
            pairing._given = [changes[number][variable] for number, variable, *_ in candidates]
            found = Pairing.judge(pairing, values).mismatches if candidates else {}
        agreeing = {candidate[:2] for position, candidate in enumerate(candidates) if position not in found}
        parting = [(*candidates[at], how) for at, how in found.items() if candidates[at][:2] not in agreeing]
        position, how = next(iter(result.mismatches.items()))
        last = next((node for node in graph.nodes if graph.outputs[position] in node.outputs), None)
        number, variable, node, name, how = [
            *parting,
            (-1, "the result", last, graph.outputs[position], how),
        ][0]
        line, text = source.location(statements[number]), source.line(statements[number])
        places = [Place("", line, variable, "", text)]
        places.insert(
            1 - self._position,
            Place(node.op, node.name, name, "", f"{name} = {node.op}") if node else places[0],
        )
        return Difference(f"{variable}, at {line}, {how}", *places)


def _statement_of(name: str, source: Source, spans: Sequence[range]) -> int | None:
    """Which top-level statement a node is from; None for one from a helper."""
    file, _, line = marks.line_of(name).rpartition(":")
    is_here = file == source.location(source.definition).rpartition(":")[0]
    return next(
        (number for number, span in enumerate(spans) if is_here and int(line.partition(",")[0]) in span), None
    )
