"""Carry the user's line of each node through lowering, and leave it at the start of the node's name.

onnxruntime's errors and profiles quote that name, and Netron shows it.
"""

from __future__ import annotations

import collections
import itertools

import onnx_ir as ir

from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, reached
from scatterfuncs.graph.editing import name_uniquely
from scatterfuncs.graph.nodes import subgraphs

_MOST_LINES = 3


def note_lines(model: ir.Model) -> None:
    """Copy each line into the node's metadata, which replacing and inlining pass on. A function's follow its calls."""
    ours = {node for f in model.functions.values() if f.domain == marks.DOMAIN for node in f.all_nodes()}
    for node in all_nodes(model):
        if node not in ours and (line := marks.line_of(node.name)):
            node.metadata_props[marks.LINE] = line


def name_by_lines(model: ir.Model) -> None:
    """A node without a line takes that of its reader. A function's nodes take those of its calls."""
    if not any(marks.LINE in node.metadata_props for node in all_nodes(model)):
        return
    callers: dict[ir.OperatorIdentifier, list[str]] = collections.defaultdict(list)
    for function in (None, *reversed(reached(model))):
        graph = model.graph if function is None else function.graph
        lines = _lines(graph, "" if function is None else _joined(callers[function.identifier()]))
        numbers = collections.defaultdict[str, "itertools.count[int]"](itertools.count)
        for node in graph.all_nodes():
            callers[node.op_identifier()].append(line := lines[node])
            node.name = _name(node, line, next(numbers[line])) if line else node.name
        name_uniquely(graph)
    for node in all_nodes(model):
        node.metadata_props.pop(marks.LINE, None)


def _lines(graph: ir.Graph, default: str) -> dict[ir.Node, str]:
    lines: dict[ir.Node, str] = {}
    for node in reversed(graph):
        own = node.metadata_props.get(marks.LINE, "")
        for inner in subgraphs(node):
            lines |= _lines(inner, own or default)
        readers = (lines.get(use.node) for value in node.outputs for use in value.uses())
        makers = (maker.metadata_props.get(marks.LINE) for maker in node.predecessors())
        lines[node] = own or next(filter(None, itertools.chain(readers, [default], makers)), "")
    return lines


def _joined(lines: list[str]) -> str:
    """As in `a.py:3,7`, for a body that several lines call. Only the first file is named."""
    places = [line.rpartition(":") for line in lines if line]
    numbers = {int(n) for file, _, listed in places if file == places[0][0] for n in listed.split(",")}
    return f"{places[0][0]}:{','.join(map(str, sorted(numbers)[:_MOST_LINES]))}" if places else ""


def _name(node: ir.Node, line: str, number: int) -> str:
    """A name that says something, such as a check's or a called model's, stays behind the line."""
    name = node.name or ""
    if own := marks.line_of(name):
        rest = name.removeprefix(own)
        return f"{line}/{number}" if rest[1:].replace("_", "").isdecimal() else line + rest
    is_marked = marks.scatter_kind(node) or marks.CHECK_NAME in name or marks.MENDED in name
    return f"{line}/{name if is_marked else number}"
