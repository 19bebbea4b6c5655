"""Run a function's statements, so that what depends on a tensor is left in the graph.

`return`, `break` and `continue` set a variable of the frame. If a tensor decides one, that variable is a tensor
too, and the statements after it run under an If.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import importlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.shapes import declared_fact
from scatterfuncs.scripting import loops
from scatterfuncs.scripting.control_flow import branch
from scatterfuncs.scripting.expressions import Evaluator, available
from scatterfuncs.scripting.joining import is_growing
from scatterfuncs.scripting.memory import BROKE, CONTINUED, RESULT, RETURNED, Frame
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.signatures import declare, result_annotations
from scatterfuncs.scripting.source import Definition, Source
from scatterfuncs.scripting.tensors import Traced, is_tensor
from scatterfuncs.scripting.tracing import current

_COLLECTED = "<items>"


def run_body(
    source: Source | None,
    definition: Definition,
    environment: Mapping[str, Any],
    frame: Frame,
    meaning: Semantics,
) -> Any:
    """What the function returns, with its arguments in `frame`."""
    interpreter = Interpreter(source, environment, frame, meaning)
    if isinstance(definition, ast.Lambda):
        return interpreter.evaluate(definition.body)
    interpreter.run([*definition.body, ast.copy_location(ast.Return(None), definition)])
    return frame[RESULT]


class Interpreter(Evaluator):
    def run(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            if any(self.frame[flag] is not False for flag in loops.EXITS):
                loops.unless_exited(self, functools.partial(self.run, statements[position:]))
                break
            if not isinstance(statement, ast.If):
                self.at(statement, self._execute)
            elif self.at(statement, functools.partial(self._if, rest=statements[position + 1 :])):
                break

    def _execute(self, statement: ast.stmt) -> None:
        if (handler := getattr(self, f"_{type(statement).__name__}", None)) is None:
            raise ValueError(
                f"a script cannot hold a `{ast.unparse(statement).split()[0].rstrip(':')}` statement"
            )
        handler(statement)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.store(target.id, self.meaning.adopt(value, None))
        elif isinstance(target, ast.Subscript):
            self.meaning.write(self.evaluate(target.value), self.evaluate(target.slice), value)
        elif isinstance(target, ast.Attribute):
            self._set_member(self.evaluate(target.value), target.attr, value)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            self._assign_items(target.elts, value)

    def _assign_items(self, targets: Sequence[ast.expr], value: Any) -> None:
        star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        items = self.meaning.unpack(value, len(targets) if star is None else None)
        if star is not None and (end := len(items) - len(targets) + star + 1) >= star:
            items[star:end] = [self.tracer.heap.created(items[star:end])]
        if len(items) != len(targets):
            raise ValueError(f"{len(targets)} names must be given as many values; got {len(items)}")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _set_member(self, owner: Any, name: str, value: Any) -> None:
        if is_tensor(owner) or not isinstance(getattr(owner, "__dict__", None), dict):
            raise TypeError(f"a script cannot assign to `.{name}` of {owner!r}; assign to a variable instead")
        self.tracer.heap.touch(vars(owner))
        setattr(owner, name, value)

    def _Assign(self, statement: ast.Assign) -> None:
        first = statement.targets[0]
        if isinstance(first, ast.Tuple | ast.List):
            value = self.several(statement.value, len(first.elts))
        else:
            value = self.evaluate(statement.value)
        for target in statement.targets:
            self.assign(target, value)

    def _AugAssign(self, statement: ast.AugAssign) -> None:
        target, meaning = statement.target, self.meaning
        if isinstance(target, ast.Subscript):
            subject, key = self.evaluate(target.value), self.evaluate(target.slice)
            meaning.update(subject, key, statement.op, lambda: self.evaluate(statement.value))
        else:
            old = self.evaluate(target)
            self.assign(target, meaning.operate_in_place(statement.op, old, self.evaluate(statement.value)))

    def _AnnAssign(self, statement: ast.AnnAssign) -> None:
        if statement.value is not None:
            value = self.evaluate(statement.value)
            if is_tensor(value) and value.fact.shape is None:  # the result of an operator that has no schema
                declared = declare(value.value, self.evaluate(statement.annotation))
                self.tracer.define(declared, declared_fact(declared) if declared.type else value.fact)
            self.assign(statement.target, value)

    def _Delete(self, statement: ast.Delete) -> None:
        for target in statement.targets:
            is_name = isinstance(target, ast.Name)
            owner = self.frame if is_name else self.evaluate(target.value)  # type: ignore[attr-defined]
            if not isinstance(owner, list | dict) or is_growing(owner):
                raise TypeError(
                    f"`del` must be given a variable or an item of a list; got `{ast.unparse(target)}`"
                )
            self.tracer.heap.touch(owner)
            del owner[target.id if is_name else self.evaluate(target.slice)]  # type: ignore[attr-defined]

    def _Return(self, statement: ast.Return) -> None:
        self.store(RESULT, statement.value and self.evaluate(statement.value))
        self.store(RETURNED, True)

    def _Break(self, statement: ast.Break) -> None:
        self.store(BROKE, True)

    def _Continue(self, statement: ast.Continue) -> None:
        self.store(CONTINUED, True)

    def _Expr(self, statement: ast.Expr) -> None:
        call = statement.value
        if not isinstance(call, ast.Call):
            self.evaluate(call)
        elif _is_functional_update(call):
            raise ValueError("this result is discarded: `x.at[key]` gives a new tensor, so assign it")
        else:
            self._Call(call)

    def _Pass(self, statement: ast.Pass) -> None:
        pass

    def _Nonlocal(self, statement: ast.Nonlocal | ast.Global) -> None:
        self.frame.nonlocals.update(statement.names)

    _Global = _Nonlocal

    def _Import(self, statement: ast.Import) -> None:
        for alias in statement.names:
            module, first = importlib.import_module(alias.name), alias.name.partition(".")[0]
            self.store(alias.asname or first, module if alias.asname else importlib.import_module(first))

    def _ImportFrom(self, statement: ast.ImportFrom) -> None:
        names = [alias.name for alias in statement.names]
        module = __import__(statement.module or "", dict(self.environment), None, names, statement.level)
        for alias in statement.names:
            self.store(alias.asname or alias.name, getattr(module, alias.name))

    def _With(self, statement: ast.With) -> None:
        item, *others = statement.items
        with self.evaluate(item.context_expr) as entered:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
            self.run(
                [ast.With(others, statement.body, lineno=statement.lineno)] if others else statement.body
            )

    def _Assert(self, statement: ast.Assert) -> None:
        condition, message = self.condition(statement.test), f"assert {ast.unparse(statement.test)}"
        if condition is False:
            raise AssertionError(f"{message} fails")
        if condition is not True:
            self.tracer.require(self._one_element(condition).value, message)

    def _Raise(self, statement: ast.Raise) -> None:
        raise AssertionError(ast.unparse(statement))

    def _one_element(self, condition: Traced) -> Traced:
        if any(isinstance(size, int) and size != 1 for size in condition.fact.shape or ()):
            raise ValueError(
                "a condition must have one element; got an array. Write .any() or .all(), or choose with np.where"
            )
        return condition

    def test(self, node: ast.expr) -> Any:
        """The condition of an `if` or a `while`."""
        condition = self.condition(node)
        return self._one_element(condition) if is_tensor(condition) else condition

    def _if(self, statement: ast.If, rest: Sequence[ast.stmt]) -> bool:
        """Returns whether the statements in `rest` have been run too."""
        condition, arms = self.test(statement.test), [statement.body, statement.orelse]
        if not is_tensor(condition):
            self.run(arms[not condition])
            return False
        # If only one arm can go on, the rest belongs to it.
        takes_rest = any(map(_always_leaves, arms))
        then, otherwise = ([*arm, *rest] if takes_rest else arm for arm in arms)
        branch(condition, lambda: self.run(then), lambda: self.run(otherwise))
        return takes_rest

    def _For(self, statement: ast.For) -> None:
        loops.run_for(self, statement)

    def _While(self, statement: ast.While) -> None:
        loops.run_while(self, statement)

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> Any:
        """As nested `for` statements that append to a list."""
        items = self.tracer.heap.created([])
        append = ast.Attribute(ast.Name(_COLLECTED), "append")
        body: ast.stmt = ast.Expr(ast.Call(append, [node.elt], []))
        for generator in reversed(node.generators):
            for test in reversed(generator.ifs):
                body = ast.If(test, [body], [])
            body = loops.Comprehension(generator.target, generator.iter, [body], [])
        inner = copy.copy(self)
        inner.frame = Frame({_COLLECTED: items}, self.frame)
        inner.run([ast.fix_missing_locations(ast.copy_location(body, node))])
        return items

    _GeneratorExp = _ListComp
    _Comprehension = _For

    def _SetComp(self, node: ast.SetComp) -> Any:
        return self.tracer.heap.created(set(self.meaning.unpack(self._ListComp(node), None)))

    def _DictComp(self, node: ast.DictComp) -> Any:
        pairs = ast.copy_location(ast.ListComp(ast.Tuple([node.key, node.value]), node.generators), node)
        return self.tracer.heap.created(dict(self.meaning.unpack(self._ListComp(pairs), None)))

    def _Lambda(self, definition: Definition) -> Closure:
        given, kind = definition.args, inspect.Parameter
        positional = [*given.posonlyargs, *given.args]
        defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
        formals = [
            *((kind.POSITIONAL_OR_KEYWORD, *pair) for pair in zip(positional, defaults, strict=True)),
            (kind.VAR_POSITIONAL, given.vararg, None),
            *((kind.KEYWORD_ONLY, *pair) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)),
            (kind.VAR_KEYWORD, given.kwarg, None),
        ]
        parameters = [
            kind(formal.arg, style, default=kind.empty if default is None else self.evaluate(default))
            for style, formal, default in formals
            if formal is not None
        ]
        return Closure(self, definition, inspect.Signature(parameters))

    def _FunctionDef(self, definition: ast.FunctionDef) -> None:
        function: Any = self._Lambda(definition)
        for decorator in map(self.evaluate, reversed(definition.decorator_list)):
            # onnxscript's `@graph()` only marks a subgraph for its own converter.
            if not decorator.__module__.startswith("onnxscript"):
                function = self.meaning.call(decorator, [function], {})
        self.store(definition.name, function)


def _is_functional_update(call: ast.Call) -> bool:
    match call.func:
        case ast.Attribute(value=ast.Subscript(value=ast.Attribute(attr="at"))):
            return True
    return False


def _always_leaves(statements: Sequence[ast.stmt]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)


@dataclasses.dataclass(eq=False, repr=False)
class Closure:
    """A `def` or a lambda inside a script."""

    outer: Interpreter
    definition: Definition
    signature: inspect.Signature

    def __repr__(self) -> str:
        return f"the function {getattr(self.definition, 'name', 'lambda')}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound, outer = self.signature.bind(*args, **kwargs), self.outer
        bound.apply_defaults()
        frame = Frame(bound.arguments, outer.frame)
        return run_body(outer.source, self.definition, outer.environment, frame, outer.meaning)

    def as_graph(self) -> ir.Graph:
        """The function as the attribute of an operator, typed by its annotations."""
        tracer, outer = current(), self.outer

        def annotation(node: ast.expr | None) -> Any:
            return node and outer.evaluate(node)

        with (
            tracer.heap.journal() as journal,
            tracer.inside(ir.Graph([], [], nodes=[], name="body")) as graph,
        ):
            for formal in self.definition.args.args:
                value = declare(ir.Value(name=formal.arg), annotation(formal.annotation))
                graph.inputs.append(tracer.define(value, declared_fact(value)))
            returned = available(self(*map(tracer.tensor_class, graph.inputs)))
            results = returned if isinstance(returned, tuple | list) else [returned]
            declared = result_annotations(annotation(getattr(self.definition, "returns", None)), len(results))
            for result, each in zip(results, declared, strict=True):
                declare(tracer.output(tracer.after_checks(outer.meaning.operand(result)), "result"), each)  # type: ignore[arg-type]
        journal.undo()
        if journal.owners.keys() - {id(tracer.state)}:
            raise ValueError(
                f"{self!r} is the body of an operator, so it must not write to anything outside it"
            )
        return graph
