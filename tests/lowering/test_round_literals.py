import numpy as np
import onnx_ir as ir
import pytest

from scatterfuncs.lowering.onnxruntime.round_literals import RoundLiteralsPass
from tests.text_models import model, run


def rounded(dtype, number):
    nodes = f"k = Constant<value=double{{{number!r}}}>()  c = CastLike(k, x)  y = Equal(x, c)"
    loaded = ir.from_proto(model(f"({dtype} x) => (bool y) {{ {nodes} }}"))
    return RoundLiteralsPass()(loaded).modified, ir.to_proto(loaded)


@pytest.mark.parametrize("number", [0.1, 1 + 2**-11 + 2**-30, 65519.9999, 1e300, 1e-50])
def test_a_half_equals_the_literal_that_it_was_made_from(number):
    changed, proto = rounded("float16", number)
    assert changed
    with np.errstate(over="ignore"):
        assert run(proto, x=np.array(number, np.float16)) == [True]


@pytest.mark.parametrize(("dtype", "number"), [("float16", 0.5), ("float", 0.1), ("double", 0.1)])
def test_other_casts_are_left(dtype, number):
    assert not rounded(dtype, number)[0]
