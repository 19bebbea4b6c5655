"""Expand + ScatterElements."""

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from tests.repair.models import calls, mended, parse, rules
from tests.support import assert_same, random_values, runner

RNG = np.random.default_rng(0)
INDEX = np.array([0, -1, 2, 0, -4, 3])


def expanded(
    data, updates, view, attributes, *, index="int64[E]", element="float", opset=18, op="ScatterElements"
):
    return parse(
        f"""g ({element}[{data}] x, {index} i, {element}[{updates}] u) => ({element}[{data}] y) {{
            view = Constant <value = int64[{view.count(",") + 1}] {{{view}}}> ()
            column = Reshape(i, view)
            shape = Shape(u)
            spread = Expand(column, shape)
            y = {op} <{attributes}> (x, spread, u)
        }}""",
        opset,
    )


def assert_keeps_values(model, *cases, **options):
    result = mended(model, **options)
    before, after = runner(model), runner(result, threads=2)
    for data, index, updates in cases:
        arrays = random_values(RNG, "float32", data), index, random_values(RNG, "float32", updates)
        assert_same(after(*arrays), before(*arrays))
    return result


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_rows_wrap_negative_indices_and_fail_out_of_range(reduction):
    model = expanded("N,3", "E,3", "-1,1", f'reduction="{reduction}"')
    result = assert_keeps_values(model, ((4, 3), INDEX, (6, 3)), ((4, 3), INDEX[:0], (0, 3)))
    assert not calls(result, "Expand")
    with pytest.raises(Exception, match=r"bounds|range"):
        runner(result)(np.zeros((3, 3), "float32"), INDEX, np.zeros((6, 3), "float32"))


def test_another_axis_and_int32_indices():
    model = expanded("2,3,N", "2,3,E", "-1", 'axis=-1, reduction="add"', index="int32[E]")
    assert_keeps_values(model, ((2, 3, 4), INDEX.astype("int32"), (2, 3, 6)))


def test_sizes_that_may_differ_at_run_time():
    model = expanded("A,N,B", "C,D,F", "-1,1", 'axis=1, reduction="add"')
    cases = [(2, 4, 3), INDEX, (2, 6, 3)], [(2, 4, 3), INDEX, (1, 6, 2)], [(2, 4, 3), INDEX[:1], (2, 6, 3)]
    assert_keeps_values(model, *cases)


@pytest.mark.parametrize(
    ("data", "updates", "view"), [("N,5", "E,3", "-1,1"), ("N,3", "E,3", "1,-1"), ("N,1", "E,1", "-1,1")]
)
def test_what_is_not_rows_is_left_alone(data, updates, view):
    model = expanded(data, updates, view, 'reduction="add"')
    assert sf.lint(model) == []
    assert sf.rewrite(model) == model


@pytest.mark.parametrize("target", ["native", "portable"])
def test_targets(target):
    model = expanded("N,3", "E,3", "-1,1", 'reduction="add"')
    result = assert_keeps_values(model, ((4, 3), INDEX, (6, 3)), target=target)
    assert ("lost-updates" in rules(result)) == (target == "native")
    if target == "portable":
        text = "".join(onnx.printer.to_text(function) for function in result.functions)
        assert "CastLike (" not in text
        assert "reduction: string" not in text
    else:
        assert_keeps_values(model, ((4, 3), INDEX, (6, 3)))
        mended(result)


@pytest.mark.parametrize("opset", [9, 10])
def test_legacy_scatter(opset):
    model = expanded("N,3", "E,3", "-1,1", "axis=0", op="Scatter", opset=opset)
    assert_keeps_values(model, ((4, 3), INDEX % 4, (6, 3)))


@pytest.mark.parametrize("reduction", ["none", "min"])
def test_updates_of_one_number_are_never_built(reduction):
    model = parse(f"""g (float[N,3] x, int64[E,1] i, float[E,3] u) => (float[N,3] y) {{
        shape = Shape(u)
        spread = Expand(i, shape)
        fill = ConstantOfShape <value = float[1] {{0.75}}> (shape)
        y = ScatterElements <reduction = "{reduction}"> (x, spread, fill)
    }}""")
    result = assert_keeps_values(model, ((7, 3), INDEX[:, None], (6, 3)))
    assert not [node for node in result.graph.node if "fill" in node.output]
