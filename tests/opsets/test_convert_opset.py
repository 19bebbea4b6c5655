import numpy as np
import onnx
import onnx_ir as ir
import pytest

from scatterfuncs.lowering.legalize_types import LegalizeTypesPass
from scatterfuncs.opsets import convert
from scatterfuncs.opsets.changes import COMPATIBLE, changed_at
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET, ConvertOpsetPass, OpsetError
from tests.running import assert_gives, parse
from tests.support import OLD_RELEASES, needs_new_releases, runner

X = np.arange(-4, 6, dtype=np.float32).reshape(2, 5)


def model_of(body, source, rank=2, *, called):
    """`body` makes `y` from `x`, in the main graph or in a function that a model of another opset calls."""
    signature = f"g (float[?, ?] x) => (float{['?'] * rank or ''} y)".replace("'", "")
    if not called:
        return parse(f"{signature} {{ {body} }}", source)
    function = f'<domain: "local", opset_import: ["": {source}]> f (x) => (y) {{ {body} }}'
    return parse(f"{signature} {{ y = local.f(x) }} {function}", 16)


def ints(*values):
    return f"Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


CASES = {
    "axes attribute": (13, "y = ReduceMax<axes = [1]>(x)", X.max(1, keepdims=True)),
    "axes input": (18, f"a = {ints(-2)} y = ReduceMin<keepdims = 0>(x, a)", X.min(0)),
    "no axes": (18, "y = ReduceProd<keepdims = 0>(x)", X.prod()),
    "empty axes": (18, f"a = {ints()} y = ReduceL1<noop_with_empty_axes = 1>(x, a)", abs(X)),
    "shape range": (15, "s = Shape<start = -1>(x) y = Cast<to = 1>(s)", np.float32([5])),
    "cast like": (25, "k = Constant<value_int = 2>() c = CastLike(k, x) y = Mul(x, c)", X * 2),
    "even split": (13, "t, y = Split(x)", X[1:]),
    "uneven split": (18, "t, u, y = Split<axis = -1, num_outputs = 3>(x)", X[:, 4:]),
    "pad axes": (18, f'p = {ints(1, 2)} a = {ints(-1)} y = Pad(x, p, "", a)', np.pad(X, [(0, 0), (1, 2)])),
    "old float mod": (18, "k = Constant<value_float = 3.0>() y = Mod(x, k)", np.fmod(X, 3)),
    "floored float mod": (28, "k = Constant<value_float = -3.0>() y = Mod(x, k)", X % -3),
    "fixed definition": (24, "y = Swish<alpha = 0.5>(x)", X / (1 + np.exp(-X / 2))),
    "typed definition": (
        17,
        "s = Constant<value_floats = [1.0]>() y = LayerNormalization(x, s)",
        (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5),
    ),
    "changed default": (
        29,
        "n = Constant<value_int = 8>() y = HammingWindow(n)",
        np.hamming(9)[:8].astype(np.float32),
    ),
    "gemm of matrices": (29, "y = Gemm<transB = 1>(x, x)", X @ X.T),
    "gemm of rank 3": (
        29,
        f"""a = {ints(0)} t = Unsqueeze(x, a) c = Constant<value_floats = [1.0, 2.0]>()
        y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(t, x, c)""",
        X[None] @ X.T / 2 + np.float32([2, 4]),
    ),
    "shift past the width": (
        28,
        """a = Constant<value = uint32[2] {1, 1}>() b = Constant<value = uint32[2] {3, 33}>()
        s = BitShift<direction = "LEFT">(a, b) y = Cast<to = 1>(s)""",
        np.float32([8, 0]),
    ),
    "overwrite": (
        18,
        'i = Constant<value = int64[2, 1] {1, 0}>() y = ScatterND<reduction = "none">(x, i, x)',
        X[::-1],
    ),
    "subgraph": (
        18,
        f"""a = {ints(0)} c = Constant<value = bool {{1}}>()
        y = If(c) <then_branch = t () => (float[?, ?] p) {{ p = ReduceMax(x, a) }},
                   else_branch = e () => (float[?, ?] q) {{ q = Identity(x) }}>""",
        X[1:],
    ),
}


@pytest.mark.parametrize("called", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_meaning_is_kept(case, called):
    source, body, expected = CASES[case]
    if OLD_RELEASES and (source > NEWEST_OPSET or case in ("empty axes", "typed definition")):
        pytest.skip("the installed onnxruntime lacks that opset, or runs that operator wrongly")
    for opset in (13, 14, 17, 18, 21, NEWEST_OPSET):
        model = model_of(body, source, expected.ndim, called=called)
        LegalizeTypesPass(opset)(model)
        assert {scope.opset_imports[""] for scope in (model, *model.functions.values())} == {opset}
        assert_gives(model, [X], [expected], rtol=1e-5)
        assert not ConvertOpsetPass(opset)(model).modified


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((2, 3), (3, 2)),
        ((2, 3), (-1, 2)),
        ((0, 3), (3, 0)),
        ((4, 0), (0, 5, 0, 2)),
        ((0, 0), (0,)),
        ((1, 1), ()),
    ],
)
def test_allowzero_at_opset_13(before, after):
    x = np.arange(np.prod(before), dtype=np.float32).reshape(before)
    dims = f"[{', '.join('?' * len(after))}]" if after else ""
    model = parse(
        f"g (float[?, ?] x, int64[{len(after)}] s) => (float{dims} y) {{ y = Reshape<allowzero = 1>(x, s) }}"
    )
    assert ConvertOpsetPass(13)(model).modified
    assert_gives(model, [x, np.int64(after)], [x.reshape(after)])


def calling_twice(first, second):
    return parse(
        f"""g (float[2, 5] x) => (float[?] y) {{
            a = {ints(first)} b = {ints(second)}
            p = local.f<keep = 0>(x, a) q = local.f<keep = 0>(x, b) y = Concat<axis = 0>(p, q) }}
        <domain: "local", opset_import: ["": 18]>
        f <keep> (x, axes) => (y) {{ [largest] y = ReduceMax<keepdims: int = @keep>(x, axes) }}"""
    )


def test_constant_is_found_through_calls():
    model = ConvertOpsetPass(13)(calling_twice(1, 1)).model
    assert_gives(model, [X], [np.tile(X.max(1), 2)])


def test_axes_that_vary_are_refused():
    with pytest.raises(OpsetError, match=r"ReduceMax node 'largest' in function 'f' .* needs a constant"):
        ConvertOpsetPass(13)(calling_twice(0, 1))


@pytest.mark.parametrize(
    ("source", "node", "opset", "reason"),
    [
        (18, 'ScatterND<reduction = "add">(x, x, x)', 15, "no reduction 'add'; scatterfuncs.scatter_nd"),
        (18, 'ScatterElements<reduction = "max">(x, x, x)', 17, "'max'; scatterfuncs.scatter_elements"),
        (29, 'ScatterND<reduction = "mean">(x, x, x)', 28, "no reduction 'mean'"),
        (24, "TensorScatter(x, x)", 23, "scatterfuncs.tensor_scatter"),
        (14, "Trilu(x)", 13, "lacks the operator"),
        (19, 'Pad<mode = "wrap">(x, x)', 18, "no mode='wrap'"),
        (18, "Resize<antialias = 1>(x)", 17, "no attribute 'antialias'"),
        (21, "Cast<to = 22>(x)", 18, "does not take int4"),
        (20, "GridSample(x, x)", 15, "lacks the operator"),
        (29, "LinearAttention(x, x, x)", 28, "changed in opset 29, and has no adapter"),
        (24, "Cast<to = 18>(x)", 23, "an infinity cast to float8e4m3fnuz"),
        (20, "GridSample(x, x)", 19, "only an input of rank 4"),
        (11, "Softmax(x)", 18, "only opsets from 13 up"),
    ],
)
def test_what_cannot_be_said_is_refused_by_name(source, node, opset, reason):
    if source > onnx.defs.onnx_opset_version():
        pytest.skip("the installed onnx lacks that opset")
    model = model_of(f"[mine] y = {node}", source, called=False)
    with pytest.raises(OpsetError, match=f"node 'mine' cannot go from opset {source} to {opset}: .*{reason}"):
        ConvertOpsetPass(opset)(model)


@pytest.mark.parametrize(("opset", "called", "version"), [(13, False, 7), (13, True, 8), (21, True, 10)])
def test_ir_version_is_the_oldest_that_fits(opset, called, version):
    assert ConvertOpsetPass(opset)(model_of("y = Neg(x)", 18, called=called)).model.ir_version == version


@pytest.mark.parametrize("opset", [OLDEST_OPSET - 1, NEWEST_OPSET + 1, 18.0, "18", True])
def test_opset_out_of_range(opset):
    with pytest.raises(ValueError, match=f"opset must be an integer from 13 to {NEWEST_OPSET}; got"):
        ConvertOpsetPass(opset)


def test_newest_opset_is_the_last_that_onnxruntime_loads():
    def run(opset):
        return runner(ir.to_proto(model_of("y = Neg(x)", opset, called=False)))({"x": X})

    np.testing.assert_array_equal(run(NEWEST_OPSET), [-X])
    with pytest.raises(Exception, match="opset"):
        run(NEWEST_OPSET + 1)


@needs_new_releases
def test_every_change_in_the_schemas_is_accounted_for():
    schemas = onnx.defs.get_all_schemas_with_history()
    versions = {(s.name, s.since_version) for s in schemas if not s.domain and s.since_version > OLDEST_OPSET}
    changed = {version for version in versions if changed_at(*version)}
    assert changed - convert._ACCOUNTED_FOR == {("LinearAttention", 29)}
    assert not COMPATIBLE - changed


@pytest.mark.parametrize("shape", [(5,), (5, 3), (4, 5, 3)])
@needs_new_releases
def test_gemm_transposes_the_last_two_axes(shape):
    a = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    expected = (a.swapaxes(-1, -2) if a.ndim > 1 else a) @ X.T
    signature = f"(float{list(shape)} a, float[5, 2] b) => (float{list(expected.shape)} y)"
    model = parse(f"g {signature} {{ y = Gemm<transA = 1>(a, b) }}", 29)
    assert_gives(ConvertOpsetPass(28)(model).model, [a, X.T.copy()], [expected])


def test_operands_that_may_differ_in_type_only_later_are_refused():
    model = parse("g (float[2] x, float16 s) => (uint8[2] y) { y = QuantizeLinear(x, s) }", 23)
    with pytest.raises(OpsetError, match="needs one element type"):
        ConvertOpsetPass(21)(model)


def test_an_opset_that_onnx_does_not_know_is_not_converted():
    with pytest.raises(OpsetError, match="one that the installed onnx defines"):
        ConvertOpsetPass(18)(model_of("y = Neg(x)", onnx.defs.onnx_opset_version() + 1, called=False))
