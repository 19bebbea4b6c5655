"""The one private class of onnxscript that this package needs: `OnnxFunction` takes no other as its body."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir
from onnxscript._internal.irbuilder import IRFunction

__all__ = ["IRFunction", "new_function"]


def new_function(name: str, domain: str, graph: ir.Graph, attributes: Iterable[ir.Attr] = ()) -> IRFunction:
    """`graph` as the body of an `OnnxFunction`."""
    function, attributes = IRFunction(name, domain), list(attributes)
    ir.Function.__init__(function, domain, name, graph=graph, attributes=attributes)
    function.ordered_inputs_and_attrs = [*graph.inputs, *attributes]
    return function
