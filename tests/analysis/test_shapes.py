"""The shape analysis, against what ONNX's own cases and evaluator give."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import at_least, named
from tests.support import needs_new_releases

N, E = named("N"), named("E")


def analyse(inputs, body):
    text = f'<ir_version: 10, opset_import: ["" : 18]> g ({inputs}) => (y) {{ {body} }}'
    model = ir.from_proto(onnx.parser.parse_model(text))
    return Shapes(model), {value.name: value for node in model.graph for value in node.outputs}


@needs_new_releases
def test_what_is_claimed_of_the_node_cases_is_true(node_cases):
    """With the inputs as constants, so that contents are computed wherever they can be."""
    shapes_known = contents_known = 0
    for case in node_cases:
        inputs, outputs = case.data_sets[0]
        if not all(isinstance(x, np.ndarray | np.generic) and x.dtype != object for x in (*inputs, *outputs)):
            continue
        model = ir.from_proto(case.model)
        for value, array in zip(list(model.graph.inputs), inputs, strict=True):
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(np.asarray(array))
            model.graph.register_initializer(value)
        shapes = Shapes(model)
        for fact, expected in zip((shapes[value] for value in model.graph.outputs), outputs, strict=True):
            if fact.shape is not None:
                shapes_known += 1
                sizes = zip(fact.shape, expected.shape, strict=True)
                assert all(size == real for size, real in sizes if isinstance(size, int)), case.name
            if fact.array is not None:
                contents_known += 1
                assert fact.array.tobytes() == np.asarray(expected).tobytes(), case.name
    assert shapes_known > 1500
    assert contents_known > 200


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("m = Constant<value_ints=[-1]>() y = Reshape(x, m)", (N * 6,)),
        ("m = Constant<value_ints=[-1, 2]>() y = Reshape(x, m)", (N * 3, 2)),
        ("y = Gather(x, i)", (E, 6)),
        ("y = Concat<axis=0>(x, x)", (N * 2, 6)),
        ("p = Constant<value_ints=[0, 0, 1, 0]>() y = Pad(x, p)", (N + 1, 6)),
        ("s = Shape(i) t = Shape<start=1>(x) u = Concat<axis=0>(s, t) y = ConstantOfShape(u)", (E, 6)),
    ],
)
def test_symbolic_sizes_are_followed(body, shape):
    shapes, values = analyse("float[N, 6] x, int64[E] i", body)
    assert shapes[values["y"]].shape == shape


def test_a_loop_keeps_only_the_sizes_that_its_body_keeps():
    shapes, values = analyse(
        "float[N, 6] x, int64 n",
        """y, z = Loop(n, , x, x) <body = b (int64 i, bool c, a, b) => (d, e, f) {
            d = Identity(c) e = Concat<axis=0>(a, a) f = Relu(b) }>""",
    )
    rows, width = shapes[values["y"]].shape
    assert rows not in (N, N * 2)
    assert (width, shapes[values["z"]].shape) == (6, (N, 6))


def test_equal_computations_have_one_origin_and_random_ones_do_not():
    shapes, values = analyse(
        "float[N] x", "a = Neg(x) y = Neg(x) r = RandomNormalLike(x) s = RandomNormalLike(x)"
    )
    assert shapes.origin(values["y"]) is values["a"]
    assert shapes.origin(values["s"]) is values["s"]


def test_a_sum_of_many_sizes_is_one_size():
    total = sum(named(f"n{i}") for i in range(40))
    assert at_least(total, 0) and total == sum(named(f"n{i}") for i in range(40))
