"""Print each of the nine basic forms of a literal beside its expansion."""

import argparse
import ast
import inspect

from onnxscript import opset18 as op

import scatterfuncs as sf


def forms(A, C):
    return (
        A + 1,
        1 + A,
        A == 0,
        A == -11,
        0 == A,  # noqa: SIM300
        A / 2,
        A / (-2),
        op.Where(C, 2, A),
        op.Where(C, A, 3),
    )


def expansion(value):
    node = value.producer()
    if node is None:
        return value.name
    if node.op_type == "Constant":
        return str(node.attributes["value"].value.numpy())
    return f"{node.op_type}({', '.join(map(expansion, node.inputs))})"


def main():
    source = ast.parse(inspect.getsource(forms))
    written = source.body[0].body[0].value.elts
    for form, value in zip(written, sf.script()(forms).function_ir.outputs, strict=True):
        print(f"{ast.unparse(form):20}{expansion(value)}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
