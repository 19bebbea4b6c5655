"""`lint` and `rewrite`."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Iterable

import onnx

from scatterfuncs.graph.files import fits_in_a_proto, read_model, to_proto
from scatterfuncs.graph.tensors import in_memory
from scatterfuncs.repair.findings import Finding
from scatterfuncs.repair.mending import examine, repair


def lint(
    model: onnx.ModelProto | str | os.PathLike[str],
    *,
    target: str = "onnxruntime",
    ignore: Iterable[str] = (),
    assume_unique: Iterable[str] = (),
) -> list[Finding]:
    """The wrong, unrunnable and slow scatters of a model, and what else keeps it from running.

    The model is loaded in a child process, which `ignore=["does-not-load"]` saves. Subgraphs and called functions
    are examined too. `scatterfuncs.repair.examine` does the same for an `onnx_ir.Model`.

    Args:
        model: A model or the path of one.
        target: "onnxruntime", "plain", "native", "portable" or "kernels": the kind of back end that will run it.
        ignore: Names of rules and of nodes that are not to be reported. A node may also be named by its output. A
            name that matches nothing is an error.
        assume_unique: Names of scatter nodes whose indices, you promise, never repeat, such as the positions of a
            key-value cache. Nothing checks that.

    Example:
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float[N, 64] x, int64[E, 1] i, float[E, 64] u) => (float[N, 64] y) {
        ...         y = ScatterND<reduction = "add">(x, i, u)
        ...     }''')
        >>> [finding.rule for finding in sf.lint(model, ignore=["does-not-load"])]
        ['lost-updates']
    """
    read = read_model(model, read_only=True)
    return list(examine(read, target=target, ignore=ignore, assume_unique=assume_unique))


def rewrite(
    model: onnx.ModelProto | str | os.PathLike[str],
    *,
    target: str = "onnxruntime",
    inline: bool | None = None,
    ignore: Iterable[str] = (),
    assume_unique: Iterable[str] = (),
) -> onnx.ModelProto:
    """A new model in which all that `lint` finds is mended, if that takes no guess. A warning lists the rest.

    `scatterfuncs.repair.repair` does the work on an `onnx_ir.Model` without copying weights. Its result has
    `model`, `findings`, `mended` and `left`.

    Args:
        model: A model, which is not modified, or the path of one. A file's external data is read into the result,
            unless it exceeds 1.5 GB: the result then refers to it, and belongs in the same folder.
        target: "onnxruntime", "plain", "native", "portable" or "kernels".
        inline: True inlines every function, yours too, and False keeps the library's as calls. By default, a
            model that has no functions comes back with none.
        ignore: As for `lint`. These findings are neither reported nor mended.
        assume_unique: As for `lint`.

    Example:
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float[N, 64] x, int64[E, 1] i, float[E, 64] u) => (float[N, 64] y) {
        ...         y = ScatterND<reduction = "add">(x, i, u)
        ...     }''')
        >>> "ScatterND" in [node.op_type for node in sf.rewrite(model).graph.node]
        False
    """
    read = read_model(model)
    result = repair(read, target=target, inline=inline, ignore=ignore, assume_unique=assume_unique)
    if result.left:
        warnings.warn("\n".join(map(str, result.left)), stacklevel=2)
    proto = to_proto(result.model, in_memory if fits_in_a_proto(result.model) else lambda tensor: tensor)
    if isinstance(model, onnx.ModelProto) and result.model is read and _order(proto) == _order(model):
        return copy.deepcopy(model)
    return proto


def _order(model: onnx.ModelProto) -> list[set[str]]:
    """The outputs of every node, in the order in which the nodes are stored."""
    nodes = [node for scope in (model.graph, *model.functions) for node in scope.node]
    for node in nodes:
        nodes += (inner for attribute in node.attribute for inner in attribute.g.node)
    return [{*node.output} - {""} for node in nodes]
