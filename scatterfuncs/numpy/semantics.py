"""NumPy's meaning for the operators, subscripts and calls in a user's script."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import onnx_ir as ir
from onnxscript.values import Op, Opset

from scatterfuncs.numpy import calls, objects, python_functions
from scatterfuncs.numpy.array import MEMBERS, OPERATORS, TABLE, Array, NeedsSignature, TypeOf, defers_to
from scatterfuncs.numpy.complex_array import Complex
from scatterfuncs.numpy.core import cast, emit, require, same, size, weak
from scatterfuncs.numpy.entries import creation, indexing
from scatterfuncs.numpy.entries.assembly import by_brackets
from scatterfuncs.numpy.entries.elementwise import where
from scatterfuncs.numpy.entries.views import OpenShape
from scatterfuncs.numpy.operator_calls import apply_operator
from scatterfuncs.numpy.promotion import BOOL, IN_ENTRY, asarray, is_number, is_weak, store
from scatterfuncs.numpy.standard_library import run
from scatterfuncs.numpy.table import is_known, unwrapped, wrapped
from scatterfuncs.scripting.control_flow import negated
from scatterfuncs.scripting.failures import UNKNOWN_TEXT, natively, origin_of
from scatterfuncs.scripting.generators import Generator
from scatterfuncs.scripting.joining import Items, is_growing
from scatterfuncs.scripting.literals import is_literal
from scatterfuncs.scripting.loops import SHORT_LOOP
from scatterfuncs.scripting.semantics import (
    PYTHON_OPERATORS,
    CallResolver,
    Counted,
    CountedIterator,
    Semantics,
)
from scatterfuncs.scripting.tensors import Traced, overlaps
from scatterfuncs.scripting.tracing import Operand, current
from scatterfuncs.scripting.trees import leaves, mapped

_BRACKETS: dict[int, Callable[[Any], Any]] = {
    id(np.r_): functools.partial(by_brackets, columns=False),
    id(np.c_): functools.partial(by_brackets, columns=True),
    id(np.mgrid): functools.partial(creation.grid, sparse=False),
    id(np.ogrid): functools.partial(creation.grid, sparse=True),
}
_CONSUMERS = (list, tuple, sorted, sum, min, max, any, all, math.prod)
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}

TABLE[operator.iadd] = store


class OtherOpset(BaseException):
    """The script names another opset than the one assumed, and must be read again. No line is to blame."""

    def __init__(self, version: int) -> None:
        self.version = version


@runtime_checkable
class NestedScript(Protocol):
    def call_in_script(self, meaning: NumpySemantics, args: list[Any], kwargs: dict[str, Any]) -> Any: ...


class NumpySemantics(Semantics):
    """The meaning of a user's script, and of the helpers that it calls.

    Args:
        home: The package that the script is in.
        has_opset: Whether the tracer's opset is the script's own, and no guess.
    """

    tensor_class = Array

    def __init__(self, home: str, has_opset: bool) -> None:
        self.home, self._has_opset = home, has_opset

    def call_back(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A call from an entry, or from code that runs as it is."""
        token = IN_ENTRY.set(False)
        try:
            return self.call(function, [self.adopt(x, None) for x in args], kwargs)
        finally:
            IN_ENTRY.reset(token)

    def require_known_text(self, value: Any) -> None:
        if any(isinstance(x, str) and UNKNOWN_TEXT in x for x in leaves(value)):
            raise TypeError(
                "this string must be known at export; got one that depends on a tensor, a size or a counter"
            )

    def adopt(self, value: Any, name: str | None) -> Any:
        if isinstance(value, Array):
            is_number = value.scalar and isinstance(value.buffer.content, np.ndarray)
            return value if not is_number else value.known.item() if value.weak else value.known[()]  # type: ignore[index, union-attr]
        if isinstance(value, Complex) and value.re.scalar and is_known(value):
            return mapped(lambda x: self.adopt(x, None), value)
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OSUmM":
            return Array.adopt(value, name or "weight")
        if type(value) is list and name is not None:
            current().list_reads[id(value)] += 1
        if isinstance(value, Items):
            raise TypeError(
                "a list whose length only a run knows cannot be used like this; np.stack it first"
            )
        return value

    def truth(self, value: Any) -> Any:
        if is_growing(value) or isinstance(value, Counted):
            return python_functions.length(value) > 0
        if method := objects.special_method(value, "__bool__") or objects.special_method(value, "__len__"):
            return self.truth(self.call(method, [value], {}))
        if isinstance(value, str) and value == UNKNOWN_TEXT:  # which may be empty
            self.require_known_text(value)
        if not isinstance(value, Array) or (value.fact.size == 1 and value.known is not None):
            return natively(bool, value)
        if value.fact.dtype == ir.DataType.STRING:
            raise NeedsSignature("value, as a string attribute,")
        flags = cast(value, BOOL)
        if flags.known is not None and flags.known.size == 1:
            return bool(flags)
        return Array(flags.content, weak=value.weak)

    def is_elementwise(self, condition: Traced) -> bool:
        return condition.fact.size != 1

    def logical(self, is_or: bool, a: Traced, b: Any) -> Any:
        if not isinstance(b, Array) and not isinstance(b, bool | np.bool_) and a.fact.rank is None:
            raise NeedsSignature("rank")
        for x in (a, b):
            if (dtype := asarray(x).fact.dtype) not in (None, ir.DataType.BOOL):
                raise TypeError(
                    f"`and` and `or` on an array need the type bool; got {dtype.numpy()}. Write `x != 0`"
                )
        both = emit("Or" if is_or else "And", asarray(a), asarray(b))
        return weak(both) if is_weak(a) and is_weak(b) and both.fact.rank == 0 else both

    def select(self, condition: Traced, a: Any, b: Any) -> Any:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return tuple(self.select(condition, *pair) for pair in zip(a, b, strict=True))
        chosen = where(condition, a, b)
        return Array(chosen.content, weak=is_weak(a) and is_weak(b))

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        if isinstance(symbol, ast.Is | ast.IsNot):
            identical = _is_identical(*operands)
            return identical if isinstance(symbol, ast.Is) else negated(identical, weak=True)
        if isinstance(operands[0], str) and isinstance(symbol, ast.Mod) and not is_known(operands[1]):
            return operands[0] + UNKNOWN_TEXT
        if not isinstance(symbol, ast.Add | ast.Mod):
            self.require_known_text([x for x in operands if isinstance(x, str | tuple)])
        if (value := self._overloaded(symbol, operands)) is not NotImplemented:
            return value
        operands = tuple(tuple(x) if isinstance(x, OpenShape) else x for x in operands)
        if any(isinstance(x, Array) and x.fact.dtype == ir.DataType.STRING for x in operands):
            raise NeedsSignature("value, as a string attribute,")
        if isinstance(symbol, ast.In | ast.NotIn) and not is_known(
            operands[0 if isinstance(operands[1], dict) else slice(2)]
        ):
            found = self._contains(*operands)
            return found if isinstance(symbol, ast.In) else negated(found, weak=True)
        if any(map(is_growing, operands[isinstance(symbol, ast.Add) :])):
            raise TypeError("a list whose length only a run knows can only be added to at its end")
        if any(isinstance(x, list | tuple | str) for x in operands):
            if all(isinstance(x, list | tuple) for x in operands) and isinstance(symbol, ast.Eq | ast.NotEq):
                equal = self._equal(*operands)
                return equal if isinstance(symbol, ast.Eq) else negated(equal, weak=True)
            if not any(isinstance(x, Array) and not x.scalar for x in operands) and not isinstance(
                symbol, ast.Mod
            ):
                # Python's own meaning, as in `[0] * n`.
                operands = tuple(
                    operator.index(x) if isinstance(x, Array) and x.weak else x for x in operands
                )
        if isinstance(symbol, ast.Eq) and isinstance(operands[1], Array) and is_number(operands[0]):
            return OPERATORS[np.equal](*operands)  # Python would swap them
        if isinstance(symbol, ast.In | ast.NotIn):
            found = self.call(operator.contains, [operands[1], operands[0]], {})
            return found if isinstance(symbol, ast.In) else not found
        return run(PYTHON_OPERATORS[type(symbol)], list(operands), {})

    def _overloaded(self, symbol: ast.AST, operands: Sequence[Any], prefix: str = "") -> Any:
        """What a class of the user's makes of an operator, or else NotImplemented."""
        name, (first, *others) = PYTHON_OPERATORS[type(symbol)].__name__.rstrip("_"), operands
        tries = [(f"__{prefix}{name}__", operands)]
        if isinstance(symbol, ast.In) and (method := objects.special_method(others[0], "__contains__")):
            return self.truth(self.call(method, [others[0], first], {}))
        if others and not prefix and (not isinstance(first, Array) or defers_to(others[0])):
            tries.append((f"__{_REFLECTED.get(name, f'r{name}')}__", operands[::-1]))
        for name, ordered in tries:
            method = objects.special_method(ordered[0], name)
            if method and (value := self.call(method, list(ordered), {})) is not NotImplemented:
                return value
        return NotImplemented

    def _equal(self, a: Any, b: Any) -> Any:
        if not (isinstance(a, list | tuple) and isinstance(b, list | tuple)):
            return self.truth(a == b)
        if len(a) != len(b) or isinstance(a, list) != isinstance(b, list):
            return False
        return self._all(False, [self._equal(*pair) for pair in zip(a, b, strict=True)])

    def _all(self, is_or: bool, conditions: Sequence[Any]) -> Any:
        tensors = [condition for condition in conditions if isinstance(condition, Array)]
        if any(condition is is_or for condition in conditions) or not tensors:
            return is_or if any(condition is is_or for condition in conditions) else not is_or
        return functools.reduce(functools.partial(self.logical, is_or), tensors)

    def _contains(self, item: Any, choices: Any) -> Any:
        if isinstance(choices, Array) or is_growing(choices):
            return weak((asarray(choices) == item).any())
        return self._all(
            True,
            [
                self._equal(item, choice)
                for choice in (sorted(choices) if isinstance(choices, set) else choices)
            ],
        )

    def operate_in_place(self, symbol: ast.operator, target: Any, value: Any) -> Any:
        if (result := self._overloaded(symbol, (target, value), "i")) is not NotImplemented:
            return result
        name = f"i{PYTHON_OPERATORS[type(symbol)].__name__.rstrip('_')}"
        if isinstance(target, Complex):
            return getattr(operator, name)(target, value)
        if isinstance(target, Array):
            if not (target.scalar or target.weak or defers_to(value)):
                return natively(getattr(operator, name), target, value)
        elif hasattr(type(target), f"__{name}__"):
            current().heap.touch(target)
            is_extended = isinstance(target, list) and isinstance(symbol, ast.Add)
            return natively(
                getattr(operator, name), target, self.unpack(value, None) if is_extended else value
            )
        return self.operate(symbol, target, value)

    def read(self, subject: Any, key: Any) -> Any:
        if is_growing(subject):
            if isinstance(key, slice):
                raise TypeError("a list whose length only a run knows cannot be sliced; np.stack it first")
            return python_functions.counted(subject).item(key)  # type: ignore[union-attr]
        if isinstance(subject, Array | Complex | indexing.At | np.generic):
            return (asarray(subject) if isinstance(subject, np.generic) else subject)[key]
        if isinstance(subject, str) and UNKNOWN_TEXT in subject:
            return UNKNOWN_TEXT
        self.require_known_text(key)
        if id(subject) not in _BRACKETS and (method := objects.special_method(subject, "__getitem__")):
            return self.call(method, [subject, key], {})
        if is_known(key):
            if isinstance(subject, collections.defaultdict) and key not in subject:
                current().heap.touch(subject)
            found = natively(operator.getitem, subject, mapped(unwrapped, key))
            if isinstance(subject, list) and isinstance(key, slice):
                return current().heap.created(found)
            return mapped(wrapped, found) if id(subject) in _BRACKETS else found
        if id(subject) in _BRACKETS:
            return _BRACKETS[id(subject)](key)
        is_table = (
            isinstance(subject, list | tuple) and len(set(map(type, subject))) == 1 and is_number(subject[0])
        )
        if is_table and isinstance(key, Array) and key.fact.rank == 0:
            return weak(asarray(subject)[key])
        if isinstance(subject, dict):
            raise TypeError("a dictionary's key must be known at export; got a tensor")
        return subject[key]

    def write(self, subject: Any, key: Any, value: Any) -> None:
        if isinstance(subject, Array | Complex):
            subject[key] = value
        elif is_growing(subject):
            raise TypeError("a list whose length only a run knows can only be appended to")
        elif method := objects.special_method(subject, "__setitem__"):
            self.call(method, [subject, key, value], {})
        else:
            self.require_known_text(key)
            current().heap.touch(subject)
            natively(operator.setitem, subject, mapped(unwrapped, key) if is_known(key) else key, value)

    def update(self, subject: Any, key: Any, symbol: ast.operator, value: Callable[[], Any]) -> None:
        if isinstance(subject, Array) and indexing.has_mask(key):
            given = value()

            def updated(x: Array) -> Any:
                return self.operate_in_place(symbol, x, given)

            if indexing.update_by_mask(subject, key, updated, given):
                return None
            return super().update(subject, key, symbol, lambda: given)
        if isinstance(subject, Array) and isinstance(symbol, ast.Add | ast.Sub) and current().loops:
            before, given = subject.frozen(), value()
            is_unchanged = before.content is subject.content
            if is_unchanged and indexing.accumulate_in_loop(
                subject, key, given, subtracts=isinstance(symbol, ast.Sub)
            ):
                return None
            # Python reads the old elements first, which matters if they are a copy and the value's code writes them.
            old = subject[key] if is_unchanged or subject[key].views else before[key]
            self.write(subject, key, self.operate_in_place(symbol, self.adopt(old, None), given))
            return None
        return super().update(subject, key, symbol, value)

    def member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Array):
            if name in MEMBERS or owner.known is None or not hasattr(np.ndarray, name) or name[0] == "_":
                return owner.member(name)
            found = getattr(np.ndarray, name)
            return (
                functools.partial(calls.on_copies, found, owner)
                if callable(found)
                else getattr(owner.known, name)
            )
        if isinstance(owner, Opset) and not owner.domain and name not in ("domain", "version"):
            if owner.version != current().opset and self._has_opset:
                raise ValueError(f"a script must use one opset, {current().opset}; got {owner.version}")
            if owner.version != current().opset:
                raise OtherOpset(owner.version)
            self._has_opset = True
        if isinstance(owner, Opset):
            return super().member(owner, name)
        return objects.attribute(self, owner.dtype if isinstance(owner, TypeOf) else owner, name)

    def set_member(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, Complex) and name in ("real", "imag"):
            return self.write(getattr(owner, name), ..., value)
        if isinstance(owner, Array | Complex) or type(owner).__name__ == "Flags":
            raise TypeError(f"a script cannot assign to `.{name}` of a tensor; assign to a variable instead")
        objects.set_attribute(self, owner, name, value)

    def _has_member(self, owner: Any, name: str) -> bool:
        if isinstance(owner, Array):
            return hasattr(owner.python_class, name)
        return self._member_or(owner, name, _BRACKETS) is not _BRACKETS

    def _member_or(self, owner: Any, name: str, *default: Any) -> Any:
        self.require_known_text(name)
        try:
            return self.adopt(self.member(owner, name), None if isinstance(owner, Array) else name)
        except AttributeError as error:
            if not (default and origin_of(error).is_pythons):
                raise
            return default[0]

    def iterate(self, value: Any) -> Iterator[Any]:
        if method := objects.special_method(value, "__iter__"):
            value = self.call(method, [value], {})
        if method := objects.special_method(value, "__next__"):
            return iter(lambda: self.call(method, [value], {}), _BRACKETS)
        if isinstance(value, Iterator) and not isinstance(value, Generator | CountedIterator):
            current().heap.touch(value)
        return natively(iter, python_functions.counted(value) if is_growing(value) else value)

    def unpack(self, value: Any, count: int | None) -> list[Any]:
        items = python_functions.counted(value) if isinstance(value, Array) or is_growing(value) else None
        if items is None or count is None or isinstance(items.count, int):
            return natively(list, self.iterate(value if items is None else items))
        if not same(items.count, count):
            require(items.count == count, f"{count} names must be given as many values")
        return [items.item(position) for position in range(count)]

    def counted(self, value: Any) -> Counted | None:
        is_weights = isinstance(value, Array) and value.known is not None and size(value) <= SHORT_LOOP
        return None if is_weights else python_functions.counted(value)

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any], outputs: int | None = 1) -> Any:
        if isinstance(callee, functools.partial):
            return self.call(callee.func, [*callee.args, *args], {**callee.keywords, **kwargs}, outputs)
        if isinstance(callee, Array | indexing.At):
            raise TypeError(f"{callee!r} cannot be called")
        if isinstance(callee, Op) and isinstance(callee, NestedScript):
            return callee.call_in_script(self, args, kwargs)
        if (
            type(callee) is Op
            and callee.name == "ConstantOfShape"
            and len(args) == 1
            and is_literal(kwargs.get("value", ""))
        ):
            return super().call(
                Op(callee.opset, "Expand"), [np.array(kwargs["value"], object).item(), *args], {}
            )
        if isinstance(callee, Op | CallResolver):
            return super().call(callee, args, kwargs, outputs)
        if callee is getattr or callee is hasattr or callee is setattr:
            return {getattr: self._member_or, hasattr: self._has_member, setattr: self.set_member}[callee](
                *args
            )  # type: ignore[operator]
        if callee is dataclasses.replace and not any(x.init is False for x in dataclasses.fields(args[0])):
            fields = {field.name: getattr(args[0], field.name) for field in dataclasses.fields(args[0])}
            return self.call(type(args[0]), [], fields | kwargs)
        if callee is len and (method := objects.special_method(args[0], "__len__")):
            return self.call(method, args, {})
        if len(args) > 0 and any(callee is consumer for consumer in _CONSUMERS):
            args = [
                self._consumed(callee, args[0]) if len(args) == 1 or callee is sum else args[0],
                *args[1:],
            ]
            if callee is list and is_growing(args[0]):
                return current().heap.created(list(args[0]))
        return calls.call(self, self.home, callee, args, kwargs)

    def _consumed(self, consumer: Any, iterable: Any) -> Any:
        """The items that a function such as `sum` reads from an iterator, as a list."""
        stop = {any: True, all: False}.get(consumer)

        def kept(item: Any) -> Any:
            if stop is not None:
                return self.truth(item)
            # A generator may yield one array again and again, and write it in between.
            return item.frozen() if consumer is sum and isinstance(item, Array) else item

        if isinstance(iterable, Generator) and iterable.is_fresh:
            return iterable.listed(kept, until=stop)
        if not isinstance(iterable, Iterator):
            return iterable
        items = current().heap.created([])
        for item in self.iterate(iterable):
            items.append(kept(item))
            if stop is not None and items[-1] is stop:
                break
        return items

    def apply(
        self, callee: Op, inputs: Sequence[Any], attributes: Mapping[str, ir.Attr], count: int
    ) -> list[Any]:
        return apply_operator(callee, inputs, attributes, count)

    def operand(self, value: Any) -> Operand:
        return super().operand(value) if is_literal(value) else asarray(value).value


def _is_identical(a: Any, b: Any) -> Any:
    """`a is b`, where a tensor may be either of two objects after a branch."""
    a, b = (x.dtype if isinstance(x, TypeOf) and b is not None else x for x in (a, b))
    if isinstance(a, Array) and isinstance(b, bool) and a.weak and a.fact.dtype == ir.DataType.BOOL:
        return a if b else negated(a, weak=True)
    if isinstance(a, Array) and isinstance(b, Array) and a is not b:
        is_linked = a.buffer is not b.buffer and not overlaps(a).keys().isdisjoint(overlaps(b))
        if is_linked or (a.scalar and b.scalar):
            raise TypeError("whether these two are one object is not known at export; compare their values")
    return a is b
