"""Evaluate expressions: by Python where no tensor takes part, and as nodes of the graph otherwise.

A list or tuple may hold both kinds of value, which is how a script handles several tensors. Here each Python
operator is one ONNX operator, which is all that the library's definitions use. `frontend` adds NumPy's meaning.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import copy
import dataclasses
import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import onnx_ir as ir
import onnxscript
from onnxscript.values import Op, Opset

from scatterfuncs.scripting.control_flow import Unavailable
from scatterfuncs.scripting.signatures import as_attribute, split_arguments
from scatterfuncs.scripting.source import Source
from scatterfuncs.scripting.tracing import Traced, Tracer, holds_tensors, is_tensor

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    ast.Div: "Div",
    ast.Mod: "Mod",
    ast.Pow: "Pow",
    ast.MatMult: "MatMul",
    ast.USub: "Neg",
    ast.Eq: "Equal",
    ast.Lt: "Less",
    ast.LtE: "LessOrEqual",
    ast.Gt: "Greater",
    ast.GtE: "GreaterOrEqual",
    **dict.fromkeys((ast.And, ast.BitAnd), "And"),
    **dict.fromkeys((ast.Or, ast.BitOr), "Or"),
    **dict.fromkeys((ast.Not, ast.Invert), "Not"),
}
_VARIADIC = 2**31 - 1  # a schema's count for any number of outputs


@runtime_checkable
class CallResolver(Protocol):
    """A callable whose keyword options choose the ONNX function that a script calls."""

    def resolve_call(
        self, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[onnxscript.OnnxFunction[..., Any], list[Any]]: ...


@dataclasses.dataclass(frozen=True)
class NestedFunction:
    """A `def` inside a script: what a call gives, and the subgraph that it is as an attribute. Both take the caller."""

    call: Callable[..., Any]
    as_graph: Callable[[Evaluator], ir.Graph]


class Evaluator:
    """Evaluation in one function's scope."""

    located = False
    """Whether nodes record their lines."""

    def __init__(self, source: Source, environment: Mapping[str, Any], tracer: Tracer) -> None:
        self.source, self.tracer = source, tracer
        self.scope: ChainMap[str, Any] = ChainMap({}, dict(environment), vars(builtins))

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Give the line of `node` to the nodes that are added and the errors that are raised."""
        outer, self.tracer.location = self.tracer.location, self.source.location(node)
        with self.source.blaming(node):
            yield
        self.tracer.location = outer

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            return getattr(self, f"_{type(node).__name__}", self._python)(node)

    def operate(self, operator: ast.AST, *operands: Any) -> Traced:
        """A Python operator, of whose operands at least one is a tensor."""
        if isinstance(operator, ast.UAdd):
            return self.tracer.tensor(operands[0])
        if isinstance(operator, ast.NotEq):
            return self.tracer.op("Not", self.operate(ast.Eq(), *operands))
        if type(operator) not in OPERATORS:
            raise ValueError(f"the operator {type(operator).__name__} has no ONNX form; call an op instead")
        is_float_mod = isinstance(operator, ast.Mod) and isinstance(operands[1], float)
        return self.tracer.op(OPERATORS[type(operator)], *operands, fmod=1 if is_float_mod else None)

    def apply(self, operator: ast.AST, *operands: Any) -> Any:
        """A Python operator on any values."""
        if any(map(is_tensor, operands)):
            return self.operate(operator, *operands)
        a, b = ast.Name("a", ast.Load()), ast.Name("b", ast.Load())
        node: ast.expr
        if isinstance(operator, ast.unaryop):
            node = ast.UnaryOp(operator, a)
        elif isinstance(operator, ast.cmpop):
            node = ast.Compare(a, [operator], [b])
        else:
            assert isinstance(operator, ast.operator)
            node = ast.BinOp(a, operator, b)
        return _run(node, dict(zip("ab", operands, strict=False)))

    def truth(self, value: Any) -> Any:
        """`value` as the condition of an If or a Loop."""
        return value

    def read(self, subject: Any, key: Any) -> Any:
        """`subject[key]`, where one of them holds a tensor."""
        if not isinstance(key, slice) or key.step is not None:
            raise ValueError(f"a library function's subscript must be `start:stop`; got {key!r}")
        numbers = [key.start or 0, 2**63 - 1 if key.stop is None else key.stop, 0, 1]
        constants = {number: self.tracer.tensor([number]) for number in numbers}
        return self.tracer.op("Slice", subject, *(constants[number] for number in numbers))

    def write(self, subject: Any, key: Any, value: Any, operator: ast.operator | None) -> Any:
        """`subject` after `subject[key] = value`, or after the augmented assignment with `operator`."""
        raise ValueError("a library function can assign only to names")

    def unpack(self, tensor: Traced, count: int) -> Sequence[Any]:
        raise ValueError(f"{count} names must be given as many values; got one tensor")

    def counted(self, *bounds: Any) -> tuple[Any, Callable[[Traced], Any]]:
        """The length of `range(*bounds)`, and its item at a Loop's counter."""
        (count,) = bounds
        return count, lambda counter: counter

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any], written: str = "") -> Any:
        """A call of `callee`, which the source spells as `written`."""
        if isinstance(callee, NestedFunction):
            return callee.call(self, *args, **kwargs)
        if isinstance(callee, CallResolver):
            return self.call(*callee.resolve_call(args, kwargs), {})
        if isinstance(callee, Op):
            return self.call_operator(callee, args, kwargs)
        if holds_tensors([*args, *kwargs.values()]):
            raise ValueError(
                f"`{written}` is given a tensor, so it must be an ONNX operator, a "
                f"script function or a plain `def`; got {callee!r}"
            )
        return callee(*args, **kwargs)

    def call_operator(self, callee: Op, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs, given = split_arguments(callee, args, kwargs)
        attributes = {
            name: as_attribute(
                name, value.as_graph(self) if isinstance(value, NestedFunction) else value, declared
            )
            for name, (value, declared) in given.items()
            if value is not None
        }
        if isinstance(callee, onnxscript.OnnxFunction):
            count = len(callee.function_ir.outputs)
        else:
            count = max(callee.op_schema.min_output if callee.op_schema else 1, 1)
            if callee.name == "Split" and isinstance(kwargs.get("num_outputs"), int):
                count = kwargs["num_outputs"]
        results = self.tracer.node(callee, inputs, attributes, count)
        return results[0] if count == 1 else tuple(results)

    def several(self, node: ast.expr, count: int) -> Any:
        """`evaluate`, for `count` names: an operator then gives its optional outputs too."""
        call, selection = node, None
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            call, selection = node.value, node.slice
        value = self.evaluate(call)
        producer = value.value.producer() if isinstance(call, ast.Call) and is_tensor(value) else None
        callee = None if producer is None else producer.meta.get("callee")
        if producer is not None and type(callee) is Op and len(producer.outputs) == 1:
            most = callee.op_schema.max_output if callee.op_schema else _VARIADIC
            if most > 1:
                value = self.tracer.results(
                    producer, most if selection and most < _VARIADIC else min(count, most)
                )
        return value if selection is None else self.subscript(value, self.evaluate(selection))

    def subscript(self, subject: Any, key: Any) -> Any:
        return self.read(subject, key) if is_tensor(subject) or key_has_tensor(key) else subject[key]

    def python_value(self, node: ast.expr) -> Any:
        value = self.evaluate(node)
        if is_tensor(value):
            raise ValueError(f"`{ast.unparse(node)}` must be known while scripting; got a tensor")
        return value

    def items(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += self.python_value(node.value) if isinstance(node, ast.Starred) else [self.evaluate(node)]
        return items

    def _python(self, node: ast.expr) -> Any:
        """Any other expression, which Python evaluates from the values of its parts."""
        operands: dict[str, Any] = {}

        def placeholder(child: Any) -> Any:
            if not isinstance(child, ast.expr):
                return child
            value = self.evaluate(child)
            operands[name := f"_{len(operands)}"] = value
            return ast.Name(name, ast.Load())

        skeleton = copy.copy(node)
        for field, child in ast.iter_fields(node):
            setattr(
                skeleton, field, [*map(placeholder, child)] if isinstance(child, list) else placeholder(child)
            )
        return _run(skeleton, operands)

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        if node.id not in self.scope:
            raise NameError(f"name {node.id!r} is not defined")
        value = self.scope[node.id]
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, Unavailable):
                raise ValueError(item.reason)
        if isinstance(value, np.ndarray):
            self.tracer.labels.setdefault(id(value), node.id)
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self.member(self.evaluate(node.value), node.attr)

    def member(self, owner: Any, name: str) -> Any:
        if is_tensor(owner):
            raise ValueError(
                f"a tensor has `shape`, `ndim`, `size` and `at`; got `{name}`. Call an op instead"
            )
        if not isinstance(owner, Opset) or name in ("domain", "version"):
            return getattr(owner, name)
        if owner.domain == "":
            if name not in owner:
                raise ValueError(f"opset {owner.version} has no operator {name}")
            self.tracer.opset = self.tracer.opset or owner.version
            if owner.version != self.tracer.opset:
                raise ValueError(f"a script must use one opset, {self.tracer.opset}; got {owner.version}")
        return Op(owner, name)

    def _JoinedStr(self, node: ast.JoinedStr | ast.Lambda) -> Any:
        return _run(node, dict(self.scope))

    _Lambda = _JoinedStr

    def _List(self, node: ast.List) -> list[Any]:
        return self.items(node.elts)

    def _Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        self.scope = self.scope.new_child()
        items = [self.evaluate(node.elt) for _ in self._iterate(node.generators)]
        self.scope = self.scope.parents
        return items

    _GeneratorExp = _ListComp

    def _DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        pair = ast.copy_location(ast.Tuple([node.key, node.value]), node)
        return dict(self._ListComp(ast.ListComp(pair, node.generators)))

    def _SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(self._ListComp(ast.ListComp(node.elt, node.generators)))

    def _iterate(self, generators: list[ast.comprehension]) -> Iterator[None]:
        if not generators:
            yield
            return
        for item in self.python_value(generators[0].iter):
            self._bind(generators[0].target, item)
            if all(self.python_value(condition) for condition in generators[0].ifs):
                yield from self._iterate(generators[1:])

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self._bind(part, item)
        else:
            self.scope[ast.unparse(target)] = value

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.evaluate(node.body if self.python_value(node.test) else node.orelse)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self.apply(node.op, self.evaluate(node.operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        return self.apply(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def _Compare(self, node: ast.Compare) -> Any:
        def links() -> Iterator[Any]:
            left = self.evaluate(node.left)
            for operator, comparator in zip(node.ops, node.comparators, strict=True):
                right = self.evaluate(comparator)
                if isinstance(operator, ast.Is | ast.IsNot):
                    yield (left is right) == isinstance(operator, ast.Is)
                else:
                    yield self.apply(operator, left, right)
                left = right

        return next(links()) if len(node.ops) == 1 else self._join(ast.And(), links())

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._join(node.op, map(self.evaluate, node.values), len(node.values))

    def _join(self, operator: ast.boolop, values: Iterator[Any], count: int = 0) -> Any:
        tensors = []
        for position, value in enumerate(values, 1):
            if is_tensor(value):
                tensors.append(value)
            elif (position == count and not tensors) or bool(value) == isinstance(operator, ast.Or):
                return value
        return functools.reduce(functools.partial(self.operate, operator), tensors) if tensors else value

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.subscript(self.evaluate(node.value), self.evaluate(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _Call(self, node: ast.Call) -> Any:
        callee = self.python_value(node.func)
        if inspect.ismethod(callee) and isinstance(callee.__self__, Opset):
            callee = self.member(callee.__self__, callee.__name__)
        args = self.items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update(value if keyword.arg is None else {keyword.arg: value})
        return self.call(callee, args, kwargs, ast.unparse(node.func))


def key_has_tensor(key: Any) -> bool:
    if isinstance(key, slice):
        return holds_tensors([key.start, key.stop, key.step])
    return any(map(key_has_tensor, key)) if isinstance(key, list | tuple) else is_tensor(key)


def _run(node: ast.expr, names: dict[str, Any]) -> Any:
    return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<script>", "eval"), names)
