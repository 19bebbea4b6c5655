"""Each public function and each literal form against its twin: a flat, stock onnxscript function."""

import functools
import inspect

import numpy as np
import onnx
import onnx.inliner
import onnx_ir as ir
import pytest
from onnxscript import opset18 as op

import scatterfuncs as sf
from scatterfuncs.export.pipeline import lower
from scatterfuncs.functions import promotion as definitions
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.linking import link_call
from scatterfuncs.lowering.targets import TARGETS, Target
from scatterfuncs.passes.check import PROMOTED
from scatterfuncs.scripting import template, translate
from scatterfuncs.scripting.template import Template
from tests.support import runner
from tests.twins import literal_forms, onnx_family, promotion, segment, sorting, torch_family, xla

TWINS = {
    name: value
    for module in (onnx_family, promotion, segment, sorting, torch_family, xla, literal_forms)
    for name, value in vars(module).items()
    if hasattr(value, "to_function_proto")
}
FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "int32")

# Float arrays stand for the element type under test.
DATA, ROWS = np.arange(20.0).reshape(5, 4) - 11, np.array([[3.0, -1, 4, 1], [5, 9, -2, 6], [5, 3, 5, -8]])
INDEX, ELEMENTS = np.array([4, 0, 4]), np.array([[0, 4, 1, 1], [0, 2, 1, 3], [0, 4, 2, 3]])
SEGMENTS, VECTOR = (ROWS, np.array([1, -1, 1]), np.array(3)), np.array([2.0, np.nan, -1, np.inf, 2])
ROW_DIMS = sf.ScatterDims((1,), (0,), (0,), 1)


def case(name, types, *arrays, **options):
    return name, (functools.partial(getattr(sf, name).function, **options), types, arrays)


def form(definition, types=NUMBERS):
    arrays = (DATA > 0, DATA)[-len(inspect.signature(definition).parameters) :]
    return lambda: sf.script()(definition), types, arrays


CASES = dict(
    [
        case("scatter_nd", NUMBERS, DATA, INDEX[:, None], ROWS, reduction="add"),
        case("scatter_elements", FLOATS, DATA, ELEMENTS, ROWS, reduction="mean"),
        case(
            "tensor_scatter", NUMBERS, np.stack([DATA, -DATA]), np.stack([ROWS, ROWS]), INDEX[:2] // 2, axis=1
        ),
        case("segment_reduce", FLOATS, *SEGMENTS, reduction="mean"),
        case("segment_softmax", FLOATS, *SEGMENTS),
        case("segment_log_softmax", FLOATS, *SEGMENTS),
        case("segment_argmax", FLOATS, *SEGMENTS),
        case("segment_argmin", FLOATS, *SEGMENTS),
        case("segment_csr", NUMBERS, ROWS, np.array([1, 1, 3, 3])),
        case("scatter_reduce", FLOATS, DATA, ELEMENTS, ROWS, dim=0, reduction="max"),
        case("index_add", NUMBERS, DATA, INDEX, ROWS, dim=0, alpha=2),
        case("index_reduce", NUMBERS, DATA, INDEX, ROWS, dim=0, reduction="mul", include_self=False),
        case("index_copy", NUMBERS, DATA, np.array([4, 0, 2]), ROWS, dim=0),
        case("index_fill", NUMBERS, DATA, INDEX, dim=0, value=7),
        case("index_put", NUMBERS, DATA, INDEX, ROWS, indices=1, accumulate=True),
        case("masked_scatter", NUMBERS, DATA[:, 0], DATA[:, 0] > 0, ROWS[:, 0]),
        case("slice_scatter", NUMBERS, DATA, ROWS, start=1, end=4),
        case("select_scatter", NUMBERS, DATA, ROWS[0], dim=0, index=1),
        case("diagonal_scatter", NUMBERS, DATA, ROWS[0]),
        case("bincount", FLOATS, INDEX, ROWS[:, 0], weights=True),
        case("xla_scatter", NUMBERS, DATA, np.array([[4], [7], [4]]), ROWS, dims=ROW_DIMS, reduction="add"),
        case("dynamic_update_slice", NUMBERS, DATA[:, 0], ROWS[:, 0], np.array([4])),
        case("argsort", FLOATS, VECTOR),
        case("unique", FLOATS, VECTOR),
        case("searchsorted", FLOATS, np.sort(VECTOR), np.array([2, np.nan, -5])),
        case("full_like", NUMBERS, DATA, value=2),
        case("zeros_like", NUMBERS, DATA),
        case("ones_like", NUMBERS, DATA),
        case("lowest_like", FLOATS, DATA),
        case("highest_like", FLOATS, DATA),
        case("epsilon_like", FLOATS, DATA),
        case("identity_like", FLOATS, DATA, reduction="max"),
        case("add_scalar", NUMBERS, DATA, value=2),
        case("mul_scalar", NUMBERS, DATA, value=2),
        case("div_scalar", NUMBERS, DATA, value=2),
        case("equal_scalar", NUMBERS, DATA, value=2),
        case("fill_where", NUMBERS, DATA > 0, DATA, value=2),
    ]
)
FORMS = {
    "add_right": form(lambda A: A + 1),
    "add_left": form(lambda A: 1 + A),
    "equal_right": form(lambda A: A == 0),
    "equal_negative": form(lambda A: A == -11),
    "equal_left": form(lambda A: 0 == A),  # noqa: SIM300
    "divide": form(lambda A: A / 2, FLOATS),
    "divide_negative": form(lambda A: A / (-2), FLOATS),
    "where_first": form(lambda C, A: op.Where(C, 2, A)),
    "where_second": form(lambda C, A: op.Where(C, A, 3)),
}
ALL = CASES | FORMS
each_twin = pytest.mark.parametrize("name", ALL)

# Every literal of these meets an int64 index or size, so no element type needs a cast of one.
NEED_NO_CAST = {
    *("scatter_nd", "scatter_elements", "tensor_scatter", "index_copy", "index_put", "masked_scatter"),
    *("slice_scatter", "select_scatter", "diagonal_scatter", "dynamic_update_slice", "searchsorted"),
}
# Its literal is its result. That meets no tensor, so the pass has no type to give it.
IS_ONE_CAST = {"identity_like"}
# These definitions spell out each cast that matters, so the pass is given the twin with bare literals too.
CAST_BY_HAND = {
    "segment_reduce",
    "segment_csr",
    "index_reduce",
    "bincount",
    "xla_scatter",
    "argsort",
    "unique",
}
NEED_THE_PASS = [name for name in ALL if name not in NEED_NO_CAST | IS_ONE_CAST]
WRONG_TYPES = onnx.shape_inference.InferenceError


def arrays_of(name, dtype):
    return [array.astype(dtype) if array.dtype.kind == "f" else array for array in ALL[name][2]]


def typed(model, arrays):
    for value, array in zip(model.graph.inputs, arrays, strict=True):
        value.type, value.shape = ir.TensorType(ir.tensor(array).dtype), ir.Shape(array.shape)
    return model


def twin_model(name, arrays):
    return ir.to_proto(typed(ir.from_proto(TWINS[name].to_model_proto(ir_version=10)), arrays))


def folded(model, arrays):
    """The definition as it is written, for no target, with its branches on rank and type decided."""
    lowered = lower(typed(model, arrays), target=Target("none"), opset=18, inline=True)
    onnx.shape_inference.infer_shapes(ir.to_proto(lowered), check_type=True, strict_mode=True)
    return lowered


def with_bare_literals(function):
    """A model of the function without the casts that the library inserted."""
    model = link_call(function)
    for node in list(all_nodes(model)):
        if node.op_type == "CastLike" and PROMOTED in node.metadata_props:
            node.outputs[0].replace_all_uses_with(node.inputs[0], replace_graph_outputs=True)
            node.graph.remove(node, safe=True)
    return ir.to_proto(model)


def twin_with_bare_literals(name, dtype):
    """The twin without the casts of its literals, except those that ask what a type can hold."""
    model = ir.from_proto(twin_model(name, arrays_of(name, dtype)))
    for node in list(all_nodes(model)):
        source = node.inputs[0].producer() if node.op_type == "CastLike" else None
        if source and source.op_type == "Constant" and all(x.op_type != "Cast" for x in node.successors()):
            node.outputs[0].replace_all_uses_with(node.inputs[0], replace_graph_outputs=True)
            node.graph.remove(node, safe=True)
    return ir.to_proto(model)


def check_types(proto, arrays):
    """Check each node before folding can remove it. Shapes are left out, since every rank's branch is there."""
    model = ir.from_proto(proto)
    for value, array in zip(model.graph.inputs, arrays, strict=True):
        value.type, value.shape = ir.TensorType(ir.tensor(array).dtype), None
    flat = onnx.inliner.inline_local_functions(ir.to_proto(model))
    onnx.shape_inference.infer_shapes(flat, check_type=True, strict_mode=True)


def with_int32_indices(arrays):
    return [array.astype(np.int32) if array.dtype == np.int64 else array for array in arrays]


def assert_same_structure(model, name):
    arrays = arrays_of(name, "float64")
    sf.assert_equivalent(
        folded(model, arrays), twin_model(name, arrays), match="position", require="equivalent"
    )


def assert_the_pass_yields_the_twin(name):
    """In float64 and with int32 indices, a bare literal is wrong beside any input."""
    arrays = arrays_of(name, "float64")
    model = sf.insert_cast_like(with_bare_literals(ALL[name][0]()))
    check_types(model, with_int32_indices(arrays))
    assert_same_structure(ir.from_proto(model), name)
    if name in CAST_BY_HAND:
        twin = sf.insert_cast_like(twin_with_bare_literals(name, "float64"))
        check_types(twin, arrays)
        sf.assert_equivalent(twin, twin_model(name, arrays), match="position", require="equivalent")


def test_every_public_function_has_a_twin():
    public = {name for name in sf.__all__ if isinstance(getattr(sf, name), Template)}
    assert public == set(CASES)
    assert set(TWINS) == set(ALL)


@each_twin
def test_a_twin_calls_no_helper_and_spells_out_every_cast(name):
    nodes = list(ir.from_proto(TWINS[name].to_function_proto()).graph.all_nodes())
    assert {node.domain for node in nodes} == {""}
    casts = sum(node.op_type == "CastLike" for node in nodes)
    assert casts == inspect.getsource(TWINS[name].function).count("op.CastLike(")


@each_twin
def test_the_function_has_the_structure_of_its_twin(name):
    assert_same_structure(link_call(ALL[name][0]()), name)


@each_twin
def test_the_pass_yields_the_twin(name):
    assert_the_pass_yields_the_twin(name)


@pytest.mark.parametrize("name", FORMS)
def test_a_literal_form_is_its_twin_before_any_type_is_known(name):
    function = FORMS[name][0]()
    (cast,) = sf.insert_cast_like(with_bare_literals(function)).functions
    for ours in (function, cast):
        sf.assert_equivalent(ours, TWINS[name], match="position", require="identical")


def assert_the_values_of_the_twin(name, targets, **options):
    function, types, _ = ALL[name]
    for dtype in types:
        arrays = arrays_of(name, dtype)
        wanted = runner(twin_model(name, arrays))(*arrays)
        for target in targets:
            result = runner(sf.to_model(function(), *arrays, target=target), **options)(*arrays)
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(result, wanted, rtol=1e-6 if dtype == "float32" else 1e-14)


@each_twin
def test_each_target_gives_the_values_of_the_twin(name):
    assert_the_values_of_the_twin(name, TARGETS)


@each_twin
def test_the_kernels_give_the_values_of_the_twin(name, library):
    assert_the_values_of_the_twin(name, ["kernels"], library=library)


@pytest.mark.parametrize("name", NEED_THE_PASS)
def test_a_disabled_pass_is_caught(name, monkeypatch):
    monkeypatch.setattr(sf, "insert_cast_like", lambda model: model)
    with pytest.raises((AssertionError, ValueError, WRONG_TYPES)):
        assert_the_pass_yields_the_twin(name)


@pytest.mark.parametrize("name", sorted(NEED_NO_CAST))
def test_a_function_has_no_literal_that_needs_a_cast(name):
    function, types, _ = ALL[name]
    bare = with_bare_literals(function())
    for dtype in types:
        arrays = arrays_of(name, dtype)
        check_types(bare, arrays)
        check_types(bare, with_int32_indices(arrays))
        check_types(twin_with_bare_literals(name, dtype), arrays)
    assert_same_structure(ir.from_proto(bare), name)


@pytest.mark.parametrize("name", sorted(IS_ONE_CAST))
def test_a_twin_is_one_cast_of_a_literal(name):
    assert [node.op_type for node in TWINS[name].to_function_proto().node] == ["Constant", "CastLike"]


def test_a_definition_that_is_scripted_without_the_pass_is_caught(monkeypatch):
    monkeypatch.setattr(translate, "promote_literals", lambda *_: None)
    function = template(definitions.add_scalar.__wrapped__).function(value=2)
    with pytest.raises((AssertionError, ValueError, WRONG_TYPES)):
        assert_same_structure(link_call(function), "add_scalar")


@pytest.mark.parametrize(
    ("name", "operator", "mutant"),
    [
        ("add_scalar", "Add", "Sub"),
        ("segment_reduce", "Max", "Min"),
        ("segment_softmax", "Exp", "Sigmoid"),
        ("index_add", "Less", "LessOrEqual"),
    ],
)
def test_a_mutated_definition_is_caught(name, operator, mutant):
    model = link_call(ALL[name][0]())
    for node in all_nodes(model):
        if node.op_type == operator:
            node.op_type = mutant
    with pytest.raises(AssertionError):
        assert_same_structure(model, name)
