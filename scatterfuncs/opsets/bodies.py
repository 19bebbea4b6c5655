"""Bodies that stand in for an operator, where ONNX's own definition gives other values than the operator.

- Its normalisations take the variance as the mean of squares less the squared mean, which cancels far from zero.
  They also fail on empty tensors, and LayerNormalization's does not broadcast its scale.
- Its Bernoulli gives 1 with the probability 1 - p.
- Its Attention and RotaryEmbedding fail on an empty batch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import onnx
import onnx_ir as ir

from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.graph.editing import Builder, Names
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import made_by

_Options = Mapping[str, Any]


def _normalise(axes: list[int], stash: int) -> str:
    """From `rows` to `normal`, `mean` and `spread`."""
    return f"""
        wide = Cast<to = {stash}>(rows)
        mean = ReduceMean<axes = {axes}>(wide)
        deviation = Sub(wide, mean)
        square = Mul(deviation, deviation)
        variance = ReduceMean<axes = {axes}>(square)
        number = Constant<value_float: float = @epsilon>()
        epsilon = Cast<to = {stash}>(number)
        padded = Add(variance, epsilon)
        spread = Sqrt(padded)
        quotient = Div(deviation, spread)
        normal = CastLike(quotient, x)"""


def _stash(options: _Options, dtype: ir.DataType | None) -> int:
    """onnxruntime keeps float64 whatever `stash_type` says."""
    return int(ir.DataType.DOUBLE if dtype == ir.DataType.DOUBLE else options.get("stash_type", 1))


def _layer_normalization(node: ir.Node, version: int, options: _Options, dtype: ir.DataType | None) -> str:
    axis, stash = options["axis"], _stash(options, dtype)
    if axis < 0:
        text = f"""rows = Identity(x) {_normalise(list(range(axis, 0)), stash)}
            shaped = Identity(normal) centre = Identity(mean) inverse = Reciprocal(spread)"""
    else:
        text = f"""rows = Flatten<axis = {axis}>(x) {_normalise([1], stash)}
            shape = Shape(x)
            shaped = Reshape<allowzero = 1>(normal, shape)
            before = Shape<end = {axis}>(x)
            after = Shape<start = {axis}>(x)
            count = Shape(after)
            ones = ConstantOfShape<value = int64[1] {{1}}>(count)
            reduced = Concat<axis = 0>(before, ones)
            centre = Reshape<allowzero = 1>(mean, reduced)
            flat = Reciprocal(spread)
            inverse = Reshape<allowzero = 1>(flat, reduced)"""
    last = (
        "scaled = Mul(shaped, scale) y = Add(scaled, bias)"
        if any(node.inputs[2:])
        else "y = Mul(shaped, scale)"
    )
    return f"""(x, scale, bias) => (y, means, inverses) {{ {text} {last}
        means = Cast<to = {options["stash_type"]}>(centre)
        inverses = Cast<to = {options["stash_type"]}>(inverse) }}"""


def _group_normalization(node: ir.Node, version: int, options: _Options, dtype: ir.DataType | None) -> str:
    """The scale and the bias are per group before opset 21, and per channel from then on."""
    return f"""(x, scale, bias) => (y) {{
        batch = Shape<end = 1>(x)
        channels = Shape<start = 1, end = 2>(x)
        space = Shape<start = 2>(x)
        groups = Constant<value_ints = [{options["num_groups"]}]>()
        members = Div(channels, groups)
        one = Constant<value_ints = [1]>()
        sizes = Concat<axis = 0>(space, one)
        places = ReduceProd(sizes)
        grouped = Concat<axis = 0>(batch, groups, members, places)
        rows = Reshape<allowzero = 1>(x, grouped)
        {_normalise([2, 3], _stash(options, dtype))}
        column = Concat<axis = 0>(groups, {"members" if version >= 21 else "one"}, one)
        scales = Reshape(scale, column)
        biases = Reshape(bias, column)
        scaled = Mul(normal, scales)
        biased = Add(scaled, biases)
        shape = Shape(x)
        y = Reshape<allowzero = 1>(biased, shape) }}"""


def _bernoulli(node: ir.Node, version: int, options: _Options, dtype: ir.DataType | None) -> str:
    cast = f"Cast<to = {options['dtype']}>(hit)" if "dtype" in options else "CastLike(hit, p)"
    return f"""(p) => (y) {{
        drawn = RandomUniformLike<seed: float = @seed>(p)
        hit = Less(drawn, p)
        y = {cast} }}"""


_BODIES: dict[str, Callable[[ir.Node, int, _Options, ir.DataType | None], str]] = {
    "Bernoulli": _bernoulli,
    "GroupNormalization": _group_normalization,
    "LayerNormalization": _layer_normalization,
}


def own_body(
    node: ir.Node, version: int, attributes: Mapping[str, ir.Attr], dtype: ir.DataType | None
) -> onnx.FunctionProto | None:
    """None if ONNX's definition serves. `attributes` include the defaults, and `dtype` is the first operand's."""
    if node.op_type not in _BODIES:
        return None
    options = {name: attribute.value for name, attribute in attributes.items()}
    text = _BODIES[node.op_type](node, version, options, dtype)
    return onnx.parser.parse_function(f'<domain: "local", opset_import: ["": 17]> body {text}')


def spell_out_head_sizes(body: ir.Function) -> None:
    """Compute the -1 of each Reshape that splits or joins the heads, since it is ambiguous in an empty tensor."""
    names = Names(body)
    for node in [node for node in body if is_operator(node, "Reshape") and _ends_open(node.inputs[1])]:
        (x, shape), build = node.inputs, Builder(names, "heads")
        others = build.op("Abs", build.op("ReduceProd", build.slice(shape, 2, 4)))
        last = build.op("Div", build.op("ReduceProd", build.op("Shape", x, start=2)), others)
        node.replace_input_with(1, build.op("Concat", build.slice(shape, 0, -1), last, axis=0))
        node.prepend(build.nodes)


def _ends_open(shape: ir.Value | None) -> bool:
    if node := made_by(shape, "Concat"):
        return len(node.inputs) > 2 and _ends_open(node.inputs[-1])
    tensor = constant_tensor(shape)
    return tensor is not None and tensor.numpy().ravel().tolist()[-1:] == [-1]
