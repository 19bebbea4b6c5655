"""Small models in ONNX's text syntax."""

import onnx

from tests.support import runner

UNARY = "(float[N] x) => (float[N] y)"
BINARY = "(float[N] x, float[N] z) => (float[N] y)"


def model(body, signature=UNARY, *, opset=18, functions="", stored="", ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(
        f"{header} g {signature} {stored and f'<{stored}>'} {{ {body} }} {functions}"
    )


def function(name, signature, body, *, opset=18):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {name} {signature} {{ {body} }}\n'


def constant(name, value, kind="float"):
    return f"{name} = Constant<value = {kind} {{{value}}}>() "


def branch(condition, then, otherwise, output="y"):
    """Each arm is nodes that define `t` and `e`."""
    arms = f"then_branch = p () => (t) {{ {then} }}, else_branch = q () => (e) {{ {otherwise} }}"
    return f"{output} = If({condition}) <{arms}> "


def run(proto, feeds):
    return runner(proto, optimize=False)(dict(feeds))
