"""Run a function's statements, so that what depends on a tensor is left in the graph.

`return`, `break` and `continue` set a variable of the frame. If a tensor decides one, that variable is a tensor
too, and the statements after it run under an If.
"""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import operator
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.shapes import declared_fact
from scatterfuncs.scripting import handlers, loops
from scatterfuncs.scripting.control_flow import branch
from scatterfuncs.scripting.expressions import Evaluator, available
from scatterfuncs.scripting.failures import Call, Refusal, message_of, natively, origin_of, pythons
from scatterfuncs.scripting.generators import NOT_LAZY, Generator, yields
from scatterfuncs.scripting.memory import BROKE, CONTINUED, EXITS, RESULT, RETURNED, Frame
from scatterfuncs.scripting.scopes import Outside, created_arguments, new_frame, owner_of, signature_of
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.signatures import declare, result_annotations
from scatterfuncs.scripting.source import Definition, own_nodes, source_of
from scatterfuncs.scripting.tensors import Traced, is_tensor
from scatterfuncs.scripting.tracing import current

_Display = ast.ListComp | ast.GeneratorExp | ast.SetComp


def run_function(
    function: Any, arguments: Mapping[str, Any], meaning: Semantics, *, is_users: bool = True
) -> Any:
    """What a Python function returns, given a value for each of its parameters."""
    source = source_of(function)
    frame = new_frame(source.definition, arguments)
    is_method = next(iter(arguments), None) == "self" and arguments["self"] is not None
    shown = types.MethodType(function, arguments["self"]) if is_method else function
    return Interpreter(Call(source, is_users, shown), Outside(function), frame, meaning).result(
        source.definition
    )


@functools.lru_cache(1024)
def _is_generator(definition: ast.FunctionDef) -> bool:
    return yields(definition.body)


class Interpreter(Evaluator):
    on_yield: Callable[[Any], None] | None = None
    """In a generator that is read to its end in one go, what takes each item."""

    def result(self, definition: Definition) -> Any:
        if isinstance(definition, ast.Lambda):
            return self.evaluate(definition.body)
        if _is_generator(definition):
            return Generator(self, definition.body)
        self.run([*definition.body, ast.copy_location(ast.Return(None), definition)])
        return self.frame[RESULT]

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            if any(self.frame[flag] is not False for flag in EXITS):
                loops.unless_exited(self, functools.partial(self.run, statements[position:]))
                break
            if not isinstance(statement, ast.If):
                self.at(statement, self._execute)
            elif self.at(statement, functools.partial(self._if, rest=statements[position + 1 :])):
                break
            if len(self.tracer.places) == 1 and self.tracer.names_lines:
                self._name_variables()

    def _name_variables(self) -> None:
        """After a statement of the script's own body, so that a comparison finds each variable in the model."""
        for name, x in self.frame.items():
            if isinstance(x, Traced):
                self.tracer.name(x.last_content, name, is_final=True)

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
            self.meaning.set_member(self.evaluate(target.value), target.attr, value)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            self._assign_items(target.elts, value)

    def _assign_items(self, targets: Sequence[ast.expr], value: Any) -> None:
        star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        items = self.meaning.unpack(value, len(targets) if star is None else None)
        if star is not None and (end := len(items) - len(targets) + star + 1) >= star:
            items[star:end] = [self.tracer.heap.created(items[star:end])]
        if len(items) != len(targets):
            raise pythons(ValueError(f"{len(targets)} names must be given as many values; got {len(items)}"))
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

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
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            old = meaning.adopt(available(meaning.member(owner, target.attr)), target.attr)
            new = meaning.operate_in_place(statement.op, old, self.evaluate(statement.value))
            meaning.set_member(owner, target.attr, new)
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
            if isinstance(target, ast.Subscript):
                self.meaning.call(operator.delitem, [*map(self.evaluate, (target.value, target.slice))], {})
            elif isinstance(target, ast.Attribute):
                self.meaning.call(delattr, [self.evaluate(target.value), target.attr], {})
            elif (
                isinstance(target, ast.Name)
                and (frame := owner_of(target.id, self.frame))
                and target.id in frame
            ):
                self.tracer.heap.touch(frame)
                del frame[target.id]
            else:
                raise TypeError(
                    f"`del` must be given one of the script's variables; got `{ast.unparse(target)}`"
                )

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

    def _Yield(self, node: ast.Yield) -> None:
        if self.on_yield is None:
            raise Refusal(NOT_LAZY)
        self.on_yield(node.value and self.evaluate(node.value))

    def _YieldFrom(self, node: ast.YieldFrom) -> None:
        self.frame.locals |= {"_item"}
        item = ast.Name("_item")
        self.run([_placed(ast.For(item, node.value, [ast.Expr(ast.Yield(item))], []), node)])

    def _Pass(self, statement: ast.stmt) -> None:
        pass

    _Nonlocal = _Global = _Pass

    def _Import(self, statement: ast.Import) -> None:
        for alias in statement.names:
            module, first = natively(importlib.import_module, alias.name), alias.name.partition(".")[0]
            self.store(alias.asname or first, module if alias.asname else sys.modules[first])

    def _ImportFrom(self, statement: ast.ImportFrom) -> None:
        names = [alias.name for alias in statement.names]
        module = natively(
            __import__, statement.module or "", self.outside.globals, None, names, statement.level
        )
        for alias in statement.names:
            if not hasattr(module, alias.name):
                raise pythons(ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}"))
            self.store(alias.asname or alias.name, getattr(module, alias.name))

    def _With(self, statement: ast.With) -> None:
        with handlers.entered(self, statement.items):
            self.run(statement.body)

    def _Try(self, statement: ast.Try) -> None:
        with handlers.guarded(self, statement):
            self.run(statement.body)

    def _Match(self, statement: ast.Match) -> None:
        subject = self.evaluate(statement.subject)
        for position, case in enumerate(statement.cases):
            if handlers.matches(self, case.pattern, subject):
                others = ast.Match(ast.Constant(subject), statement.cases[position + 1 :])
                return self.run(
                    [_placed(ast.If(case.guard or ast.Constant(True), case.body, [others]), statement)]
                )
        return None

    def _Assert(self, statement: ast.Assert) -> None:
        def fail(_: ast.stmt) -> None:
            error = AssertionError(*([self.evaluate(statement.msg)] if statement.msg else []))
            reason = f": {message_of(error)}" if error.args else ""
            raise pythons(error, f"assert {ast.unparse(statement.test)} fails{reason}")

        if (condition := self.test(statement.test)) is False:
            fail(statement)
        elif condition is not True:
            branch(condition, lambda: None, lambda: self.at(statement, fail))

    def _Raise(self, statement: ast.Raise) -> None:
        error = self.evaluate(statement.exc) if statement.exc else sys.exception()
        error = self.meaning.call(error, [], {}) if inspect.isclass(error) else error
        if not isinstance(error, Exception) or not (statement.exc or origin_of(error).is_pythons):
            raise TypeError(f"`raise` must be given an Exception; got {error!r}")
        if statement.cause is not None:
            error.__cause__ = self.evaluate(statement.cause)
        raise pythons(error, f"raise {type(error).__name__}({str(error)!r})")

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

    def _GeneratorExp(self, node: _Display) -> Generator:
        """As nested `for` statements around a `yield`. The first iterable is evaluated at once, as in Python."""
        body: ast.stmt = ast.Expr(ast.Yield(node.elt))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = ast.If(test, [body], [])
            body = loops.Comprehension(clause.target, clause.iter, [body], [])
        body.iter = ast.Constant(self.evaluate(node.generators[0].iter))  # type: ignore[attr-defined]
        frame, targets = Frame({}, self.frame), own_nodes(clause.target for clause in node.generators)
        frame.locals, frame.is_comprehension = (
            frozenset(n.id for n in targets if isinstance(n, ast.Name)),
            True,
        )
        return Generator(Interpreter(self.call, self.outside, frame, self.meaning), [_placed(body, node)])

    _Comprehension = _For

    def _ListComp(self, node: _Display) -> Any:
        return self._GeneratorExp(node).listed()

    def _SetComp(self, node: ast.SetComp) -> Any:
        return self.meaning.call(set, [self._ListComp(node)], {})

    def _DictComp(self, node: ast.DictComp) -> Any:
        pairs = ast.copy_location(ast.ListComp(ast.Tuple([node.key, node.value]), node.generators), node)
        return self.meaning.call(dict, [self._ListComp(pairs)], {})

    def _Lambda(self, definition: Definition) -> Closure:
        given = definition.args
        defaults = [*map(self.evaluate, given.defaults)]
        pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
        keyword_defaults = {formal.arg: self.evaluate(default) for formal, default in pairs if default}
        closure = Closure(self, definition, signature_of(definition, defaults, keyword_defaults))
        return self.tracer.heap.created(closure)  # type: ignore[no-any-return]

    def _FunctionDef(self, definition: ast.FunctionDef) -> None:
        function: Any = self._Lambda(definition)
        for decorator in map(self.evaluate, reversed(definition.decorator_list)):
            # onnxscript's `@graph()` only marks a subgraph for its own converter.
            if not getattr(decorator, "__module__", "").startswith("onnxscript"):
                function = self.meaning.call(decorator, [function], {})
        self.store(definition.name, function)


def _placed(statement: ast.stmt, node: ast.AST) -> ast.stmt:
    """A statement that stands for `node`, with its line."""
    return ast.fix_missing_locations(ast.copy_location(statement, node))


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


class Closure:
    """A `def` or a lambda inside a script."""

    __slots__ = ("__dict__", "__signature__", "definition", "outer")  # functools.wraps copies the dictionary

    def __init__(self, outer: Interpreter, definition: Definition, signature: inspect.Signature) -> None:
        self.outer, self.definition, self.__signature__ = outer, definition, signature
        self.__name__ = self.__qualname__ = getattr(definition, "name", "<lambda>")

    def __repr__(self) -> str:
        return f"the function {self.__name__.strip('<>')}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound, outer = natively(self.__signature__.bind, *args, **kwargs), self.outer
        bound.apply_defaults()
        frame = new_frame(self.definition, created_arguments(bound), outer.frame)
        call = Call(outer.call.source, outer.call.is_users, self)
        return Interpreter(call, outer.outside, frame, outer.meaning).result(self.definition)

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
