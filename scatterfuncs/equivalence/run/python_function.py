"""Run the user's function in NumPy, on copies and for a limited time."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import dataclasses
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from scatterfuncs.equivalence.run.runner import Outcome
from scatterfuncs.numpy.complex_array import as_pairs
from scatterfuncs.numpy.script import IN_NUMPY, Script, script
from scatterfuncs.scripting.trees import leaves

_T = TypeVar("_T")
_UNDEFINED = "invalid value encountered in cast"


def within(seconds: float, action: Callable[[], _T]) -> _T:
    """`action()`, or a TimeoutError. It runs on a thread of its own, which is then told to stop."""
    results: list[Any] = []

    def run() -> None:
        try:
            results.append((action(), None))
        except BaseException as error:
            results.append((None, error))

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    thread.start()
    try:
        thread.join(seconds)
    finally:
        if not results:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )
    if not results or isinstance(results[0][1], SystemExit):
        raise TimeoutError(f"still running after {seconds:.3g} s")
    if results[0][1] is not None:
        raise results[0][1]
    return results[0][0]  # type: ignore[no-any-return]


def as_tensor(value: Any) -> Any:
    """As a model takes or gives it: a complex number is a last axis of two."""
    array = np.asarray(value)
    return as_pairs(array) if array.dtype.kind == "c" else array


@dataclasses.dataclass
class PythonFunction:
    """A function as one side of a comparison.

    Attributes:
        arguments: From the model's inputs to the function's positional and keyword arguments.
        has_warned: Whether NumPy warned in the last run. An export may fail where it does.
    """

    function: Callable[..., Any]
    arguments: Callable[[Sequence[Any]], tuple[Sequence[Any], Mapping[str, Any]]] = lambda values: (
        values,
        {},
    )
    has_warned: bool = False

    def call(self, values: Sequence[Any], tracer: Callable[..., Any] | None = None) -> Any:
        args, kwargs = self.arguments([x.copy() if x.ndim else x[()] for x in values])
        IN_NUMPY.set(True)
        sys.settrace(tracer)
        return self.function(*args, **kwargs)

    def run(self, values: Sequence[Any], seconds: float, dtypes: Sequence[Any]) -> Outcome:
        """A Python number among the results takes the type that the model has for it, in `dtypes`."""
        start = time.perf_counter()
        try:
            with (
                warnings.catch_warnings(record=True, action="always") as caught,
                contextlib.redirect_stdout(None),
            ):
                results = [x for x in leaves(within(seconds, lambda: self.call(values))) if x is not None]
        except Exception as error:
            return Outcome(
                error=f"{type(error).__name__}: {error}"[:400], out_of_time=type(error) is TimeoutError
            )
        self.has_warned = any(issubclass(each.category, RuntimeWarning) for each in caught)
        if any(_UNDEFINED in str(each.message) for each in caught):
            return Outcome(error=_UNDEFINED)
        return Outcome(_tensors(results, dtypes), time.perf_counter() - start)

    def settled(self, values: Sequence[Any], dtypes: Sequence[Any]) -> list[Any] | None:
        """If NumPy leaves some of the function's work open: its results with an export's choices, where known."""
        args, kwargs = self.arguments([x if x.ndim else x[()] for x in values])
        try:
            results = self.script.settled(args, kwargs)
        except (TypeError, ValueError):  # it is no function that we could export
            return None
        return results and _tensors(results, dtypes)

    @property
    def script(self) -> Script:
        return script()(self.function)

    def variables(
        self, values: Sequence[Any], seconds: float, spans: Sequence[range]
    ) -> list[dict[str, Any]]:
        """The arrays and numbers that each top-level statement changed. `spans` are the statements' lines."""
        code, changes = self.script.program.function.__code__, [dict[str, Any]() for _ in spans]
        seen: dict[str, Any] = {}
        running: list[tuple[types.FrameType, int | None]] = []

        def trace(frame: types.FrameType, event: str, _: Any) -> Any:
            if frame.f_code is not code or (running and running[0][0] is not frame):
                return None
            now = next(
                (i for i, span in enumerate(spans) if event == "line" and frame.f_lineno in span), None
            )
            if running and (last := running[0][1]) == now:
                return trace
            for name, x in frame.f_locals.items():
                if isinstance(x, np.ndarray | np.generic | int | float) and not _is_same(seen.get(name), x):
                    seen[name] = np.array(x)
                    if running and last is not None:
                        changes[last][name] = seen[name]
            running[:] = [(frame, now)]
            return trace

        with (
            contextlib.suppress(Exception),
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(None),
        ):
            within(seconds, lambda: self.call(values, trace))
        return changes


def _is_same(old: Any, new: Any) -> bool:
    return old is not None and old.shape == np.shape(new) and old.tobytes() == np.asarray(new).tobytes()


def _tensors(results: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
    def tensor(x: Any, dtype: Any) -> Any:
        with np.errstate(all="ignore"):
            is_weak = (
                type(x) in (int, float) and dtype is not None and np.can_cast(type(x), dtype, "same_kind")
            )
            return as_tensor(x).astype(dtype) if is_weak else as_tensor(x)

    return [tensor(*pair) for pair in zip(results, [*dtypes, *[None] * len(results)], strict=False)]
