import numpy as np
import onnx_ir as ir
import onnxscript
from onnxscript import BOOL, FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from scatterfuncs.lowering.onnxruntime.separate_levels import SeparateLevelsPass, nodes_by_level
from tests.support import assert_same, runner


def levels_of_each_function(model):
    levels, pending = {}, [(model.graph, 0)]
    while pending:
        for node, level in nodes_by_level(*pending.pop()):
            if function := model.functions.get(node.op_identifier()):
                levels.setdefault(function.name, set()).add(level)
                pending.append((function.graph, level))
    return levels


def test_a_function_called_inside_and_outside_a_branch_is_copied():
    @onnxscript.script()
    def size(x):
        return op.ReduceProd(op.Shape(x))

    @onnxscript.script(default_opset=op)
    def both(x: FLOAT["A"], y: FLOAT["B"], flag: BOOL) -> INT64[1]:
        total = size(x)
        if flag:
            total = total + size(y)
        return total

    proto = sf.to_model(both)
    model = ir.from_proto(proto)
    assert sorted(levels_of_each_function(model).values(), key=min) == [{0}, {1}]
    assert not SeparateLevelsPass()(model).modified
    assert_same(runner(proto)(np.zeros(2, "f"), np.zeros(5, "f"), True), [7])


def test_the_library_needs_no_pass():
    argmax = sf.segment_argmax.function()

    @onnxscript.script()
    def plain(values: INT64["E", "F"], index: INT64["E"], size: INT64) -> INT64["N", "F"]:
        return argmax(values, index, size)

    proto = plain.to_model_proto()
    assert {len(levels) for levels in levels_of_each_function(ir.from_proto(proto)).values()} == {1}
    assert_same(runner(proto)([[1, 9], [5, 2]], [0, 0], 1), [[1, 0]])
