"""The graph that grows while a script is read, with what is known of each of its values."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript
from onnxscript.values import Op

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size, Symbolic
from scatterfuncs.graph import marks
from scatterfuncs.graph.linking import AnyFunction, called_functions, original
from scatterfuncs.graph.walking import made_by
from scatterfuncs.passes.check import EXPECTED
from scatterfuncs.passes.constants import converted
from scatterfuncs.passes.type_groups import Signatures
from scatterfuncs.scripting.failures import Place, Refusal, located, script_error, users_line, users_place
from scatterfuncs.scripting.literals import literal_array
from scatterfuncs.scripting.memory import Frame, Heap

_CURRENT: contextvars.ContextVar[Tracer] = contextvars.ContextVar("tracer")
CHECKS = "<checks>"


def current() -> Tracer:
    """The tracer of the function that is being translated."""
    return _CURRENT.get()


def is_tracing() -> bool:
    return _CURRENT.get(None) is not None


class NodeRefused(BaseException):
    """Ends an attempt to run code in Python alone. It is no Exception, so that no line is blamed for it."""


@dataclasses.dataclass(frozen=True)
class PendingCast:
    """An operand made of literals, which the CastLike pass will cast, with the facts that it will then have."""

    value: ir.Value
    fact: Fact


@dataclasses.dataclass
class Effects:
    """What reading a script has shown of it, apart from its graph.

    Attributes:
        lines: The user's lines that have nodes, by `file.py:line`.
        writes_outside: Whether it writes to something that it captures.
        calls_operators: Whether it calls ONNX operators, which NumPy cannot run.
        has_open_results: Whether it calls a function whose result NumPy leaves open, such as `np.empty`.
    """

    lines: dict[str, Place] = dataclasses.field(default_factory=dict)
    writes_outside: bool = False
    calls_operators: bool = False
    has_open_results: bool = False

    @property
    def runs_in_numpy(self) -> bool:
        return not (self.writes_outside or self.calls_operators)

    def include(self, callee: Effects) -> None:
        self.lines |= callee.lines
        self.calls_operators |= callee.calls_operators
        self.has_open_results |= callee.has_open_results


Operand = ir.Value | PendingCast | None


class Tracer:
    """Adds nodes to one function and its subgraphs.

    Args:
        name: Of the graph.
        opset: Of the standard operators.
        tensor_class: What stands for a tensor in Python.
        analyse: Whether to work out types and shapes. The library's definitions need neither.
    """

    def __init__(self, name: str, opset: int, tensor_class: Any, *, analyse: bool) -> None:
        self.graph = ir.Graph([], [], nodes=[], name=name, opset_imports={"": opset})
        self.opset, self.tensor_class, self.analyse = opset, tensor_class, analyse
        self.places: list[Place] = []
        """The syntax that is being read, from the script's own definition inwards."""
        self.call: Callable[..., Any]
        """Calls a function of the user's as a line of the script would."""
        self.stand_ins: list[Callable[..., Any]] = []
        """Those of `implements` that are running."""
        self.callees: dict[Any, Any] = _CURRENT.get().callees if is_tracing() else {}
        """The translations of other scripts that this export has made so far."""
        self.list_reads: collections.Counter[int] = collections.Counter()
        """How often each captured list was named for something other than `append`, by its `id`."""
        self.loops = 0
        """How many Loops are around this line."""
        self.catchers = 0
        """How many `try` and `with` statements are around this line."""
        self.loop_notes: dict[Any, Any] = {}
        """What earlier readings of each loop have shown, so that nested ones are not read exponentially often."""
        self.refuses_nodes = self.unrolls_short_loops = False
        self.names_lines = False
        """Whether nodes are named after their lines, as those of a user's script are."""
        self.effects = Effects()
        self.has_lost_overlap = False
        """Whether a write has made a tensor unavailable, since it may or may not share that memory."""
        self.unrolled = 1
        """How many times the unrolled loops around this line repeat it."""
        self.heap = Heap()
        self.adopted: dict[int, tuple[Any, Any, Any]] = {}
        """Each captured array with its tensor and that one's first content, by the array's `id`."""
        self.shortcuts: dict[ir.Value, Any] = {}
        """For a value that is costly to make, such as a sort, what gives a part of it without the whole."""
        self.functions: dict[ir.OperatorIdentifier, ir.Function] = {}
        self.signatures = Signatures(self.functions)
        self.shapes = Shapes.empty(self.functions, self.graph.opset_imports)
        self.state = Frame({CHECKS: 0})
        """Holds a zero that depends on every run-time check so far. It passes through If and Loop like a variable."""
        self._open = [self.graph]
        self._named: dict[ir.Value, bool] = {}  # for each result that has no final name, whether it has any
        self._pending: set[ir.Value] = set()
        self._holders: dict[Size, tuple[ir.Value, int]] = {}
        self._expected: dict[ir.Value, str] = {}
        self._checked: dict[ir.Value, ir.Graph] = {}

    @property
    def location(self) -> str:
        """The user's line that is being read, as `file.py:line`."""
        return users_line(self.places)

    @contextlib.contextmanager
    def active(self, definition: Place) -> Iterator[None]:
        """Make this the current tracer. Afterwards, all that the script captured is as it was."""
        token, self.places = _CURRENT.set(self), [definition]
        try:
            with self.heap.journal() as journal:
                self.state = Frame({CHECKS: 0})
                try:
                    yield
                finally:
                    journal.undo()
        except (Refusal, Exception) as failure:
            error = script_error(located(failure, self.places))
            raise error from error.__cause__
        finally:
            _CURRENT.reset(token)

    @contextlib.contextmanager
    def attempt(self, *, in_python_alone: bool = False) -> Iterator[None]:
        """Run code whose effects are undone if it is refused."""
        outer, checked = self.refuses_nodes, dict(self._checked)
        self.refuses_nodes |= in_python_alone
        try:
            with self.heap.journal():
                yield
        except Refusal:
            self._checked = checked  # no output depends on the newer checks any more
            raise
        finally:
            self.refuses_nodes = outer

    @contextlib.contextmanager
    def inside(self, graph: ir.Graph) -> Iterator[ir.Graph]:
        self._open.append(graph)
        self.graph = graph
        try:
            with self.shapes.scope():
                yield graph
        finally:
            self._open.pop()
            self.graph = self._open[-1]

    @property
    def is_in_subgraph(self) -> bool:
        return len(self._open) > 1

    def is_outermost(self, value: ir.Value) -> bool:
        return value.graph is self._open[0]

    def is_carried(self, value: ir.Value) -> bool:
        """Whether `value` is what an earlier turn of a Loop left in a variable."""
        return any(value in graph.inputs[2:] for graph in self._open[1:])

    def sees(self, value: ir.Value) -> bool:
        """Whether `value` is in scope."""
        return value.graph in self._open

    def name(self, value: object, stem: str, *, is_final: bool = False) -> None:
        """Name a result after the first variable that holds it. A final name replaces one that is not."""
        if not (isinstance(value, ir.Value) and value in self._named and stem.isidentifier()):
            return
        if is_final or not self._named[value]:
            value.name, self._named[value] = stem, True
        if is_final:
            del self._named[value]

    def define(self, value: ir.Value, fact: Fact) -> ir.Value:
        """State the facts of a value, in place of any that the analysis found."""
        if self.analyse:
            self.shapes.define(value, fact)
            self._note_sizes(value)
        return value

    def input(self, name: str, fact: Fact) -> ir.Value:
        self.graph.inputs.append(ir.Value(name=name))
        return self.define(self.graph.inputs[-1], fact)

    def output(self, value: ir.Value, stem: str) -> ir.Value:
        """End the current graph with `value`. Each output needs a node of its own there."""
        producer = value.producer()
        if producer is None or producer.graph is not self.graph or value.is_graph_output():
            value = self.op("Identity", value)
        self.name(value, stem)
        self.graph.outputs.append(value)
        return value

    def constant(self, tensor: Any, dtype: ir.DataType | None = None) -> ir.Value:
        """A Constant with a type of its own. Python's integers are int64."""
        array = tensor if dtype is None else converted(np.asarray(tensor), dtype)
        return self.op("Constant", value=ir.tensor(array if hasattr(array, "dtype") else np.array(array)))

    def literal(self, number: Any) -> ir.Value:
        """A Constant that the CastLike pass will give the type of what it meets."""
        value = self.constant(literal_array(number))
        value.producer().metadata_props[marks.LITERAL] = self.location  # type: ignore[union-attr]
        self._pending.add(value)
        return value

    def pending_cast(self, value: ir.Value, dtype: ir.DataType | None) -> PendingCast:
        """A value made of literals, as an operand that will be cast to `dtype`."""
        self._pending.add(value)
        fact = self.shapes[value]
        known = fact.array is not None and dtype is not None
        return PendingCast(value, Fact(dtype, fact.shape, converted(fact.array, dtype) if known else None))  # type: ignore[arg-type]

    def expect(self, value: ir.Value, kind: str) -> None:
        """Let export refuse the next node that reads `value` unless its type is of this kind, "float" or "number"."""
        self._expected[value] = kind

    def op(self, op_type: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        """A standard operator with one output."""
        return self.node(op_type, inputs, attributes)[0]

    def node(
        self,
        callee: Op | str,
        inputs: Sequence[Operand],
        attributes: Mapping[str, Any],
        outputs: int = 1,
        *,
        facts: Sequence[Fact] | None = None,
    ) -> list[ir.Value]:
        """Add a node. Its results get `facts`, or else those that the analysis finds."""
        if self.refuses_nodes:
            raise NodeRefused
        operands = [self.define(ir.Value(), x.fact) if isinstance(x, PendingCast) else x for x in inputs]
        op_type = callee if isinstance(callee, str) else callee.name
        node = ir.node(op_type, operands, attributes, num_outputs=outputs, name=self._node_name(op_type))
        if isinstance(callee, Op):
            node.domain, node.version, node.meta["callee"] = callee.opset.domain, callee.opset.version, callee
        for value in node.outputs:  # short names here pay for the lines in the nodes' names
            value.name = ("c" if op_type == "Constant" else "t") if self.names_lines else op_type.lower()
        self._named.update(dict.fromkeys(node.outputs, False))
        self.graph.append(node)
        if facts is not None:
            for value, fact in zip(node.outputs, facts, strict=True):
                self.define(value, fact)
        elif self.analyse:
            self.shapes.add(node)
            for value in node.outputs:
                self._note_sizes(value)
        for slot, operand in enumerate(inputs):
            if isinstance(operand, PendingCast):
                node.replace_input_with(slot, operand.value)
            elif operand is not None and (kind := self._expected.pop(operand, None)):
                node.metadata_props[EXPECTED] = json.dumps([slot, kind, self.location])
        return list(node.outputs)

    def _node_name(self, op_type: str) -> str:
        if not self.names_lines:
            return op_type
        place = users_place(self.places)
        self.effects.lines[line := place[0].source.location(place[1])] = place
        return f"{line}/0"

    def register(self, function: AnyFunction) -> ir.Function:
        """Make a callee, and all that it calls, known to the analysis and to the CastLike pass."""
        self.functions.update(_with_callees(original(function)))
        return original(function).function_ir

    def earliest(self, value: ir.Value) -> ir.Value:
        """The first value in scope that is known to equal `value`."""
        origin, node = self.shapes.origin(value), value.producer()
        is_marked = node is not None and EXPECTED in node.metadata_props
        return origin if self.sees(origin) and origin not in self._pending and not is_marked else value

    def holder(self, size: Size | None) -> tuple[ir.Value, int] | None:
        """The first tensor in scope that has a dimension of this size, and its axis."""
        found = None if size is None else self._holders.get(size)
        return found if found is not None and self.sees(found[0]) else None

    def _note_sizes(self, value: ir.Value) -> None:
        for axis, size in enumerate(self.shapes[value].shape or ()):
            if isinstance(size, Symbolic) and value.graph is not None and self.holder(size) is None:
                self._holders[size] = value, axis

    def negation(self, condition: ir.Value) -> ir.Value:
        node = made_by(condition, "Not")
        return (node and node.inputs[0]) or self.op("Not", condition)

    def require(self, conditions: ir.Value, message: str, location: str | None = None) -> None:
        """Fail the run, in a node whose name is this line and `message`, unless all of the bool `conditions` hold."""
        if self._checked.get(conditions) in self._open:
            return
        failures = self.negation(conditions)
        if self.shapes[conditions].rank != 0:  # onnxruntime sums floats ten times as fast as integers
            failures = self.op("ReduceSum", self.op("Cast", failures, to=int(ir.DataType.FLOAT)), keepdims=0)
        failures = self.op("Cast", failures, to=int(ir.DataType.INT64))
        scalar = [Fact(ir.DataType.INT64, ())]
        (zero,) = self.node("Gather", [self.constant([0], ir.DataType.INT64), failures], {}, facts=scalar)
        zero.producer().name = f"{location or self.location}: {message}"  # type: ignore[union-attr]
        if not isinstance(earlier := self.state[CHECKS], int):
            (zero,) = self.node("Add", [earlier.value, zero], {}, facts=scalar)
        self.heap.touch(self.state)
        self.state[CHECKS] = self.tensor_class(zero, weak=True)
        self._checked[conditions] = self.graph

    def after_checks(self, value: ir.Value) -> ir.Value:
        """`value`, made to depend on the run-time checks, so that no optimiser removes them."""
        if isinstance(zero := self.state[CHECKS], int):
            return value
        none = self.constant([0], ir.DataType.INT64)
        vector = self.op("Add", none, zero.value)
        return self.op("Expand", value, self.op("Slice", vector, none, none))


@functools.lru_cache(1024)
def _with_callees(function: onnxscript.OnnxFunction[..., Any]) -> dict[ir.OperatorIdentifier, ir.Function]:
    bodies = [each.function_ir for each in (*called_functions(function.function_ir), function)]
    return {body.identifier(): body for body in bodies}
