"""Check that a rewrite of a model kept its values, and replay the inputs on which it did not."""

import argparse
import tempfile
from pathlib import Path

import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes.common import CommonSubexpressionEliminationPass
from onnxscript import FLOAT, opset18 as op

import scatterfuncs as sf


@sf.script()
def normalise(x: FLOAT["N", 4]) -> FLOAT["N", 4]:
    return op.Abs(x) / (op.ReduceSum(op.Abs(x), [1]) + 1e-9)


def main():
    model = sf.fold_cast_like(sf.to_model(normalise))

    shared = CommonSubexpressionEliminationPass()(ir.from_proto(model)).model
    print(sf.assert_equivalent(model, shared, require="equivalent"), end="\n\n")

    # This optimiser takes 1e-9 for zero, so a row of zeros becomes 0 / 0.
    optimised = onnxscript.optimizer.optimize(ir.from_proto(model))
    report = sf.compare(model, optimised)
    print(report, end="\n\n")

    # The two agree as long as no row is near zero.
    print("From 1 to 9:", sf.compare(model, optimised, ranges={"x": (1, 9)}).verdict)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "counterexample.npz")
        report.counterexample.save(path)
        print("Replayed:", sf.compare(model, optimised, inputs=path).verdict)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
