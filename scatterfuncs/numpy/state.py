"""Refuse a script that would leave state for its next call, which a model cannot do.

A script that changes something outside itself is read a second time, as its next call. A cache, a scratch buffer or
a value that is set on first use passes, since that call then does the same and leaves the same. So does a list that
is only appended to.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.graph.dead_code import sources_in
from scatterfuncs.graph.walking import reachable
from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.captures import Snapshot, reach
from scatterfuncs.scripting.failures import PASS_THE_STATE, Refusal, message_of
from scatterfuncs.scripting.tracing import CHECKS, current
from scatterfuncs.scripting.trees import leaves


def has_changed(before: Snapshot) -> bool:
    return not before.is_current() or any(is_written(value) for value, _ in before.objects)


def is_written(value: Any) -> bool:
    """Whether `value` is a captured array that the script has written, which only its tensor shows."""
    adopted = current().adopted.get(id(value))
    return adopted is not None and adopted[1].buffer.content is not adopted[2]


def require_no_state(before: Snapshot, returned: Any, call_again: Callable[[], Any]) -> None:
    """`returned` is what the first call gave. `call_again` takes inputs of its own."""
    tracer, state = current(), _described(before)
    inputs, first = set(tracer.graph.inputs), _computation(returned)
    with tracer.heap.journal() as journal, tracer.inside(ir.Graph([], [], nodes=[], name="next_call")):
        tracer.heap.touch(tracer.state)
        tracer.state[CHECKS] = 0
        try:
            second = _computation(call_again())
        except (Refusal, Exception) as error:
            reason = message_of(getattr(error, "reason", error))
            raise Refusal(
                f"this function changes what it captures, so that a second call fails: {reason}"
            ) from None
        is_same = inputs.isdisjoint(second) and _operators(first) == _operators(second)
        is_same = is_same and state == _described(before)
    journal.undo()
    if not is_same:
        raise Refusal(
            f"this function changes what it captures, and so leaves state for its next call. {PASS_THE_STATE}"
        )


def _computation(returned: Any) -> set[Any]:
    """The results that are known, and each value that the others and the run-time checks depend on."""

    sources = sources_in(current().graph)

    def operands(value: ir.Value) -> Iterable[ir.Value | None]:
        # A known value may be shared with the first call, and what it was made from does not matter.
        return sources(value) if current().shapes[value].array is None else ()

    results = list(leaves((returned, current().state[CHECKS])))
    contents = [x.content for x in results if isinstance(x, Array)]
    numbers = {repr(x) for x in results if isinstance(x, int | float | np.generic)}
    return {*numbers, *reachable([x for x in contents if isinstance(x, ir.Value)], operands)}


def _operators(computation: Iterable[Any]) -> set[Hashable]:
    def described(value: Any) -> Hashable:
        if isinstance(value, str):
            return value
        fact, node = current().shapes[value], value.producer()
        return (fact.rank == 0 and fact.key) if fact.array is not None else node and node.op_type

    return set(map(described, computation))


def _described(before: Snapshot) -> list[Hashable]:
    """All that the script captures now, by value. What depends on the inputs has only its place."""
    for value, items in before.objects:
        if current().list_reads.get(id(value)) == 0:
            current().heap.touch(value)
            value[:] = items

    def described(value: Any) -> Hashable:
        value = current().adopted[id(value)][1] if is_written(value) else value
        array = value.buffer.content if isinstance(value, Array) else value
        if isinstance(array, np.ndarray | np.generic) and array.dtype != object:
            return array.shape, zlib.crc32(np.ravel(array).view(np.uint8).data)
        return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__

    return [tuple(map(described, found)) for _, found in reach(before.roots, before.home)]
