"""Small models in ONNX's text syntax, and the checks that every rewritten one must pass."""

import copy

import onnx

import scatterfuncs as sf


def parse(text, opset=18, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>\n'
    return onnx.parser.parse_model(header + text)


def rules(model, **options):
    return [finding.rule for finding in sf.lint(model, **options)]


def mended(model, inline=None, **options):
    """The rewritten model: valid, clean, a fixed point, and made without touching the original."""
    original = copy.deepcopy(model)
    result = sf.rewrite(model, inline=inline, **options)
    assert model == original
    onnx.checker.check_model(result, full_check=True)
    assert sf.lint(result, **options) == []
    assert sf.rewrite(result, **options) == result
    for before, after in ((model.graph.input, result.graph.input), (model.graph.output, result.graph.output)):
        assert [value.name for value in before] == [value.name for value in after]
    return result


def operators(graph):
    """The type of every node but the Constants, in subgraphs too."""
    found = [node.op_type for node in graph.node if node.op_type != "Constant"]
    return found + [name for node in graph.node for a in node.attribute for name in operators(a.g)]


def calls(model, prefix):
    return [node for node in model.graph.node if node.op_type.startswith(prefix)]
