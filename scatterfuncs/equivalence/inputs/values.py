"""Arrays of plain values, in styles that each bring out another kind of difference."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from scatterfuncs.equivalence.inputs.roles import input_behind
from scatterfuncs.equivalence.model.attributes import Tensor
from scatterfuncs.equivalence.model.floats import float_info
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Node
from scatterfuncs.equivalence.proof.normal_form import NormalForm

ORDINARY, POSITIVE, CONSTANTS, UNIFORM, SINGLE = (
    "both signs",
    "positive",
    "near constants",
    "uniform",
    "one-hot",
)
COMPARED = "compared constants together"
STYLES = (
    ORDINARY,
    CONSTANTS,
    "NaN and infinities",
    POSITIVE,
    "ties",
    UNIFORM,
    "signed zeros",
    "negative",
    "large",
    SINGLE,
    "fractions",
    "tiny",
)

_WORDS = ("", "a", "A", "b", "a b", " a  b ", "a,b", "monday", "The", "1", "-2.5", "é")
_SMALL_CONSTANT = 32
_MOST_CONSTANTS = 64
_T = onnx.TensorProto
_FIRST_LOST: dict[int, int] = {
    _T.INT8: 2**7,
    _T.UINT8: 2**8,
    _T.INT16: 2**15,
    _T.UINT16: 2**16,
    _T.FLOAT16: 2**11 + 1,
    _T.BFLOAT16: 2**8 + 1,
}


class Constants:
    """The numbers in both graphs, those that only one has first."""

    def __init__(self, a: NormalForm, b: NormalForm) -> None:
        numbers: dict[bool, dict[float, None]] = {True: {}, False: {}}
        words: dict[str, None] = {}
        in_attributes = [
            {item for node in form.nodes.values() for listed in _attribute_lists(node) for item in listed}
            for form in (b, a)
        ]
        for form, other, theirs in zip((a, b), (b, a), in_attributes, strict=True):
            for term in form.names:
                found = numbers[term not in other.names]
                items = []
                if (tensor := form.terms.tensors.get(term)) and tensor.size <= _SMALL_CONSTANT:
                    items = tensor.array().ravel().tolist()
                elif node := form.nodes.get(term):
                    # Of a forest's many thresholds, those that the other side lacks come first.
                    for listed in _attribute_lists(node):
                        items += sorted(dict.fromkeys(listed), key=theirs.__contains__)[:_SMALL_CONSTANT]
                found |= {
                    item: None for item in items if isinstance(item, int | float) and math.isfinite(item)
                }
                words |= {item.decode(errors="replace"): None for item in items if isinstance(item, bytes)}
        self.overflows = list(dict.fromkeys([*_overflows(a, b), *_overflows(b, a)]))
        """The least whole numbers that the casts of one side alone do not keep."""
        own = sorted(numbers[True], key=lambda number: all(number in each for each in in_attributes))
        self.unshared = [*self.overflows, *own][:_MOST_CONSTANTS]
        self.tested: dict[int, list[float]] = {}
        """For an input's position, the numbers with which its own elements are compared."""
        for form in (a, b):
            positions = {form.values[name]: i for i, name in enumerate(form.graph.required)}
            for operand, number in _compared(form):
                if (position := positions.get(input_behind(form.terms, operand))) is not None:
                    self.tested.setdefault(position, []).append(number)
        # Exporters write the limits of a type for "no bound"; sums of those overflow in one order only.
        shared = [n for n in numbers[False] if n not in numbers[True] and abs(n) < 2**62]
        self.compared = list(dict.fromkeys(n for form in (a, b) for _, n in _compared(form)))[
            :_MOST_CONSTANTS
        ]
        self.numbers = list(dict.fromkeys(self.unshared + self.compared + shared))[:_MOST_CONSTANTS]
        self.words = [*list(words)[:_MOST_CONSTANTS], *_WORDS]

    def thresholds(self) -> Iterator[float]:
        """The constants, then the inputs that one step of arithmetic takes to them."""
        yield from self.numbers
        yield 0
        for target, step in itertools.permutations(self.numbers[:5], 2):
            derived = target - step, target + step, target * step, target / step if step else 0
            yield from (number for number in derived if abs(number) < 1e9)


def _attribute_lists(node: Node) -> Iterator[list[Any]]:
    """The numbers and strings in each attribute that may be data. A single integer is a setting."""
    kinds = onnx.AttributeProto
    for name, value in node.attributes.items():
        if isinstance(value.value, Tensor) and node.op not in ("Constant", INITIALIZER):
            yield value.value.array().ravel().tolist()
        elif value.type in (kinds.FLOAT, kinds.FLOATS, kinds.INTS, kinds.STRINGS) and not name.startswith(
            "axes"
        ):
            yield value.items


def _compared(form: NormalForm) -> Iterator[tuple[int, float]]:
    """The terms that the graph compares with a single number, and that number."""
    terms = form.terms
    for test in (terms[n] for n in form.nodes if terms[n].op.startswith(("Less", "Greater", "Equal"))):
        for operand, other in zip(test.operands, test.operands[::-1], strict=True):
            item = (
                tensor.array().item() if (tensor := terms.tensors.get(other)) and tensor.size == 1 else None
            )
            if isinstance(item, int | float) and math.isfinite(item):
                yield operand, item


def _overflows(form: NormalForm, other: NormalForm) -> Iterator[int]:
    terms = form.terms
    for number in form.nodes:
        is_own_cast = terms[number].op == "Cast" and number not in other.names and terms[number].operands
        sources = (terms[number].operands[0], input_behind(terms, number)) if is_own_cast else ()
        is_whole = any(terms.types[source] in (_T.INT32, _T.INT64) for source in sources)
        if is_whole and terms.types[number] in _FIRST_LOST:
            yield _FIRST_LOST[terms.types[number]]


class Values:
    def __init__(self, constants: Constants, rng: np.random.Generator, *, divides: bool) -> None:
        self._constants = constants
        self._rng = rng
        self._divides = divides
        self._pools: dict[np.dtype, np.ndarray] = {}
        self._cursors: Counter[Hashable] = Counter()

    def make(self, style: str, dtype: np.dtype, shape: tuple[int, ...], owner: int) -> np.ndarray:
        """`owner` tells inputs apart, so that each goes through all the constants in turn."""
        count = math.prod(shape)
        flat: np.ndarray
        with np.errstate(all="ignore"):
            if dtype.kind == "O":
                flat = self._rng.choice(np.array(self._constants.words, object), count)
            elif dtype.kind == "b":
                share = self._next([1.0, 0.0], 1, owner)[0] if style == UNIFORM else 0.5
                flat = self._rng.random(count) < {SINGLE: 1 / max(count, 2), POSITIVE: 0.9}.get(style, share)
            elif style == COMPARED and owner in self._constants.tested:
                steps = self._rng.choice([0, 1, -1], count, p=[0.7, 0.15, 0.15])
                flat = self._rng.choice(self._constants.tested[owner], count) + steps
            elif style == COMPARED:
                return self.make(ORDINARY, dtype, shape, owner)
            elif style in (CONSTANTS, UNIFORM, SINGLE):
                flat = self._near_constants(style, dtype, count, owner)
            elif float_info(dtype):
                flat = self._floats(style, dtype, count, owner)
            else:
                flat = self._integers(style, dtype, count, owner)
            return flat.astype(dtype).reshape(shape)

    def _next(self, pool: Sequence[float] | np.ndarray, count: int, cursor: Hashable) -> np.ndarray:
        start = self._cursors[cursor]
        self._cursors[cursor] += count
        return np.take(pool, np.arange(start, start + count) % len(pool))

    def _near_constants(self, style: str, dtype: np.dtype, count: int, owner: int) -> np.ndarray:
        if dtype not in self._pools:
            self._pools[dtype] = self._pool(dtype)
        pool = self._pools[dtype]
        if count <= 1:
            return self._next(pool, count, owner)
        if style == CONSTANTS:
            return self._rng.permutation(self._next(pool, count, owner))
        (value,) = self._next(pool, 1, (owner, style))
        if style == UNIFORM:
            return np.full(count, value)
        flat = np.zeros(count, pool.dtype)
        flat[self._rng.integers(count)] = value
        return flat

    def _pool(self, dtype: np.dtype) -> np.ndarray:
        thresholds = list(dict.fromkeys(self._constants.thresholds()))
        if (info := float_info(dtype)) is None:
            low, high = self._limits(dtype)
            around = (int(n) + step for n in thresholds for step in (0, 1, -1))
            whole = dict.fromkeys(n for n in around if low <= n <= high)
            return np.array(list(whole), np.uint64 if dtype == np.uint64 else np.int64)
        numbers: list[float] = []
        for i, threshold in enumerate(thresholds):
            at = float(np.array(float(threshold)).astype(dtype).real)
            step = abs(at) * float(info.eps) or float(info.eps) ** 1.25
            numbers += [at, at + step, at - step]
            if i < len(self._constants.numbers):
                numbers += [at * 1.01, -at]
        return np.array([n for n in dict.fromkeys(numbers) if abs(n) <= float(info.max)])

    def _floats(self, style: str, dtype: np.dtype, count: int, owner: int) -> np.ndarray:
        rng = self._rng
        flat = rng.standard_normal(count) * 2
        decades = min(9.0, math.log10(float(float_info(dtype).max)) / 2)  # products stay finite
        if style in (POSITIVE, "negative"):
            return (abs(flat) + 0.05) * (1 if style == POSITIVE else -1)
        if style == "ties":
            return rng.integers(-6, 7, count) / 2
        if style == "fractions":
            return rng.uniform(rng.choice([0, -1]), 1, count)
        if style in ("large", "tiny"):
            exponent = self._next([0.15, 1.0, 0.3, 0.6], 1, (owner, style))[0] * decades
            return np.asarray(flat * 10.0 ** (exponent if style == "large" else -exponent))
        if style == ORDINARY:
            return flat
        odd = [-0.0, 0.0] if style == "signed zeros" else [math.nan, math.inf, -math.inf]
        # By turns a single odd value, which a reduction does not hide among others, and many.
        share = self._next([0.0, 0.5, 0.0, 0.0, 1.0], 1, (owner, style, "share"))[0]
        places = rng.permutation(count)[: max(1, int(count * share))]
        flat[places] = self._next(odd, len(places), (owner, style))
        return flat

    def _limits(self, dtype: np.dtype) -> tuple[int, int]:
        limits = ml_dtypes.iinfo(dtype)
        # Dividing the lowest integer by -1 kills the process.
        return int(limits.min) + (self._divides and limits.min < 0), int(limits.max)

    def _integers(self, style: str, dtype: np.dtype, count: int, owner: int) -> np.ndarray:
        low, high = self._limits(dtype)
        if style == "NaN and infinities":  # an integer's own odd values; alone, so that no sum overflows
            odd = [n for n in (high, low, 2**24 + 1, 2**53 + 1, 2**32 + 1) if n <= high]
            flat = np.zeros(count, dtype)
            flat[self._rng.permutation(count)[:1]] = odd[self._next(range(len(odd)), 1, (owner, style))[0]]
            return flat
        wide = high if high < 2**16 else min(high >> 12, 2**40)
        spans = {POSITIVE: (1, 9), "negative": (-9, -1), "ties": (-2, 2), "large": (-wide - 1, wide)}
        spans |= {"signed zeros": (0, 1), "tiny": (0, 3), "fractions": (1, 100)}
        start, stop = spans.get(style, (-9, 9))
        if stop < low:
            start, stop = high - 8, high
        flat = self._rng.integers(max(start, low), min(stop, high), count, endpoint=True)
        if self._divides and style in (ORDINARY, "large"):
            flat[flat == 0] = 1
        return flat
