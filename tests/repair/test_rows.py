"""Expand + ScatterElements."""

import numpy as np
import onnx
import pytest

import scatterfuncs as sf
from tests.repair.models import mended, parse, rules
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
    model = expanded("N,32", "E,32", "-1,1", f'reduction="{reduction}"')
    result = assert_keeps_values(model, ((4, 32), INDEX, (6, 32)), ((4, 32), INDEX[:0], (0, 32)))
    assert not [node for node in result.graph.node if "spread" in node.output]
    with pytest.raises(Exception, match=r"bounds|range"):
        runner(result)(np.zeros((3, 32), "float32"), INDEX, np.zeros((6, 32), "float32"))


def test_another_axis_and_int32_indices():
    model = expanded("2,N,32", "2,E,32", "-1,1", 'axis=-2, reduction="add"', index="int32[E]")
    assert rules(model) == ["slow-scatter"]
    assert_keeps_values(model, ((2, 4, 32), INDEX.astype("int32"), (2, 6, 32)))


def test_sizes_that_may_differ_at_run_time():
    model = expanded("A,N,B", "C,D,F", "-1,1", 'axis=1, reduction="add"')
    cases = (
        [(2, 4, 32), INDEX, (2, 6, 32)],
        [(2, 4, 32), INDEX, (1, 6, 2)],
        [(2, 4, 32), INDEX[:1], (2, 6, 32)],
    )
    assert_keeps_values(model, *cases)


@pytest.mark.parametrize(
    ("data", "updates", "view"), [("N,50", "E,32", "-1,1"), ("N,32", "E,32", "1,-1"), ("N,1", "E,1", "-1,1")]
)
def test_what_is_not_rows_is_left_alone(data, updates, view):
    model = expanded(data, updates, view, 'reduction="add"')
    assert sf.lint(model) == []
    assert sf.rewrite(model) == model


@pytest.mark.parametrize(
    ("data", "updates", "view", "attributes", "slow"),
    [
        ("10000,64", "100000,64", "-1,1", 'reduction="add"', True),
        ("16,1000", "16,100000", "1,-1", 'axis=-1, reduction="add"', False),
        ("100000,16", "100000,16", "1,-1", 'axis=-1, reduction="add"', False),
        ("100000,64", "16,64", "-1,1", 'reduction="add"', False),
        ("100000,64", "16,64", "-1,1", 'reduction="max"', False),
        ("100000,64", "2000,64", "-1,1", 'reduction="add"', False),
        ("N,8", "E,8", "-1,1", 'reduction="add"', False),
        ("1,8,N,64", "1,8,E,64", "-1,1", "axis=2", False),
    ],
)
def test_slow_scatter_is_reported_only_where_the_rewrite_is_faster(data, updates, view, attributes, slow):
    model = expanded(data, updates, view, attributes)
    findings = sf.lint(model, ignore=["lost-nan"])
    assert [(f.rule, f.severity) for f in findings] == [("slow-scatter", "slow")] * slow
    assert (sf.rewrite(model, ignore=["lost-nan"]) != model) == slow
    assert sf.lint(model, target="plain", ignore=["lost-nan"]) == []


@pytest.mark.parametrize("target", ["native", "portable"])
def test_targets(target):
    model = expanded("N,32", "E,32", "-1,1", 'reduction="add"')
    result = assert_keeps_values(model, ((4, 32), INDEX, (6, 32)), target=target)
    assert ("lost-updates" in rules(result)) == (target == "native")
    if target == "portable":
        text = onnx.printer.to_text(result)
        assert "CastLike (" not in text
        assert "reduction: string" not in text
    else:
        assert_keeps_values(model, ((4, 32), INDEX, (6, 32)))
        mended(result)


@pytest.mark.parametrize("opset", [9, 10])
def test_legacy_scatter(opset):
    model = expanded("N,32", "E,32", "-1,1", "axis=0", op="Scatter", opset=opset)
    assert rules(model) == ["slow-scatter"]
    assert_keeps_values(model, ((4, 32), INDEX % 4, (6, 32)))


@pytest.mark.parametrize("reduction", ["none", "min"])
def test_updates_of_one_number_are_never_built(reduction):
    model = parse(f"""g (float[N,32] x, int64[E,1] i, float[E,32] u) => (float[N,32] y) {{
        shape = Shape(u)
        spread = Expand(i, shape)
        fill = ConstantOfShape <value = float[1] {{0.75}}> (shape)
        y = ScatterElements <reduction = "{reduction}"> (x, spread, fill)
    }}""")
    result = assert_keeps_values(model, ((7, 32), INDEX[:, None], (6, 32)))
    assert not [node for node in result.graph.node if "fill" in node.output]
