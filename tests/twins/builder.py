"""Builds twins: each library function written out again, node by node, with onnx-ir alone.

A twin is traced as ordinary Python. Nothing is cast for it: a bare number becomes a bare Constant, so every
CastLike in its graph is one that its source spells out.
"""

import dataclasses
import inspect
import itertools

import numpy as np
import onnx_ir as ir

FLOAT, DOUBLE, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT64, ir.DataType.BOOL
DOMAIN = "scatterfuncs"
OPSETS = {"": 18, DOMAIN: 1}
TWINS = {}

_numbers = itertools.count()
_open_graphs = []
_functions = {}


def _binary(op_type):
    return lambda a, b: getattr(op, op_type)(a, b), lambda b, a: getattr(op, op_type)(a, b)


class Value:
    """A traced tensor. Python operators stand for single ONNX operators."""

    def __init__(self, dtype=None):
        self.value = ir.val(f"v{next(_numbers)}", dtype, None if dtype is None else [])

    __add__, __radd__ = _binary("Add")
    __sub__, __rsub__ = _binary("Sub")
    __mul__, __rmul__ = _binary("Mul")
    __truediv__, __rtruediv__ = _binary("Div")
    __mod__, __rmod__ = _binary("Mod")
    __and__, __or__, __eq__ = _binary("And")[0], _binary("Or")[0], _binary("Equal")[0]
    __lt__, __le__ = _binary("Less")[0], _binary("LessOrEqual")[0]
    __gt__, __ge__ = _binary("Greater")[0], _binary("GreaterOrEqual")[0]

    def __ne__(self, other):
        return op.Not(op.Equal(self, other))

    def __neg__(self):
        return op.Neg(self)

    def __invert__(self):
        return op.Not(self)

    def __bool__(self):
        raise TypeError("use branch() for a condition on a tensor")

    def __getitem__(self, part):
        """`x[start:stop]`, with equal numbers sharing a Constant, as onnxscript writes it."""
        numbers = [part.start or 0, 2**63 - 1 if part.stop is None else part.stop, 0, 1]
        constants = {number: constant([number]) for number in set(numbers)}
        return op.Slice(self, *(constants[number] for number in numbers))


def constant(value):
    """Python integers become int64, and floats float32 unless that loses digits."""
    array = np.array(value)
    if array.dtype == np.float64 and not isinstance(value, np.ndarray):
        with np.errstate(over="ignore"):
            narrow = array.astype(np.float32)
        array = narrow if np.array_equal(narrow, array, equal_nan=True) else array
    return op.Constant(value=ir.tensor(array))


def _emit(op_type, inputs, attributes, outputs, domain=""):
    operands = [x if x is None or isinstance(x, Value) else constant(x) for x in inputs]
    results = [Value() for _ in range(outputs)]
    node = ir.node(
        op_type,
        [None if operand is None else operand.value for operand in operands],
        {name: value for name, value in attributes.items() if value is not None},
        domain=domain,
        outputs=[result.value for result in results],
    )
    _open_graphs[-1].append(node)
    return results[0] if outputs == 1 else tuple(results)


class _Operators:
    def __getattr__(self, op_type):
        return lambda *inputs, outputs=1, **attributes: _emit(op_type, inputs, attributes, outputs)


op = _Operators()
"""`op.Name(*inputs, outputs=1, **attributes)`."""


def graph(body, inputs=()):
    """Trace `body(*inputs)`. A result that no node of its own makes is copied, as ONNX requires."""
    result = ir.Graph([x.value for x in inputs], [], nodes=[], name=f"g{next(_numbers)}")
    _open_graphs.append(result)
    try:
        outputs = body(*inputs)
        for output in outputs if isinstance(outputs, tuple) else (outputs,):
            output = output if isinstance(output, Value) else constant(output)
            producer = output.value.producer()
            if producer is None or producer.graph is not result or output.value in result.outputs:
                output = op.Identity(output)
            result.outputs.append(output.value)
    finally:
        _open_graphs.pop()
    return result


def branch(condition, then, otherwise):
    """An If. Several results come in the alphabetical order of the script's variables."""
    first, second = graph(then), graph(otherwise)
    return op.If(condition, then_branch=first, else_branch=second, outputs=len(first.outputs))


def repeat_while(condition, body, *state):
    """`while`, with `body(*state)` giving the next condition and then the next state, in alphabetical order."""

    def turn(i, running, *values):
        again, *values = body(*values)
        return op.Identity(again), *values

    inputs = [Value(INT64), Value(BOOL), *(Value() for _ in state)]
    return op.Loop(None, condition, *state, body=graph(turn, inputs), outputs=len(state))


@dataclasses.dataclass(frozen=True)
class Twin:
    """See `twin`."""

    definition: object
    example: object
    cases: tuple
    types: tuple

    def __call__(self, *args, **kwargs):
        """Call this twin from another."""
        arguments = inspect.signature(self.definition).bind(*args, **kwargs).arguments
        inputs = []
        for name in self._tensor_parameters():
            given = arguments.get(name)
            several = isinstance(given, tuple)
            arguments[name] = tuple(x is not None for x in given) if several else given is not None
            inputs += [x for x in (given if several else [given]) if x is not None]
        key = (self.definition.__name__, repr(sorted(arguments.items())))
        if key not in _functions:
            # Export knows `widened` by its name.
            name = key[0] if key[0] == "widened" else f"{key[0]}_{next(_numbers)}"
            _functions[key] = ir.Function(DOMAIN, name, graph=self._trace(arguments), attributes=[])
        function = _functions[key]
        return _emit(function.name, inputs, {}, len(function.outputs), DOMAIN)

    def model(self, **options):
        """A model with untyped inputs whose graph is this twin. Options are as for `Variant.function`."""
        _functions.clear()
        body = self._trace(options)
        return ir.to_proto(ir.Model(body, ir_version=10, functions=list(_functions.values())))

    def _tensor_parameters(self):
        parameters = inspect.signature(self.definition).parameters
        return {name: p.default is p.empty for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY}

    def _trace(self, options):
        arguments, inputs = dict(options), []
        for name, required in self._tensor_parameters().items():
            layout = options.get(name, required)
            several = not isinstance(layout, bool)
            flags = (
                (True,) * layout if several and isinstance(layout, int) else layout if several else (layout,)
            )
            values = tuple(Value() if present else None for present in flags)
            arguments[name] = values if several else values[0]
            inputs += [value for value in values if value is not None]
        body = graph(lambda *_: self.definition(**arguments), inputs)
        body.opset_imports.update(OPSETS)
        return body


def twin(example, *cases, types=("float32", "float64", "int32")):
    """Declare the twin of the library function of the same name.

    Args:
        example: Given a NumPy dtype, the inputs on which to run the first case.
        *cases: Dictionaries of options, which between them reach every line; by default, no options.
        types: The dtypes in which to run it.
    """

    def declare(definition):
        assert definition.__name__ not in TWINS
        TWINS[definition.__name__] = Twin(definition, example, cases or ({},), types)
        return TWINS[definition.__name__]

    return declare
