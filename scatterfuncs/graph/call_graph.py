"""Which of a model's functions call which, and the names of their copies."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

import onnx_ir as ir

from scatterfuncs.limits import MAX_NESTING

Functions = Mapping[ir.OperatorIdentifier, ir.Function]
Scope = ir.Graph | ir.Function


def scopes(model: ir.Model) -> list[Scope]:
    """The parts of a model that each have their own opsets and names."""
    return [model.graph, *model.functions.values()]


def bodies(model: ir.Model) -> list[ir.Graph]:
    """The main graph, and the graph of each function."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    """The nodes of the main graph, the functions and all their subgraphs."""
    return (node for scope in scopes(model) for node in scope.all_nodes())


def check_call(callee: ir.Function, callers: Sequence[ir.Function]) -> None:
    """Refuse a call that would never end, or would exhaust the stack."""
    if callee in callers:
        cycle = " -> ".join(function.name for function in [*callers[callers.index(callee) :], callee])
        raise ValueError(f"functions must not be recursive; got {cycle}")
    if len(callers) >= MAX_NESTING:
        raise ValueError(f"function calls must nest at most {MAX_NESTING} deep; got more at {callee.name}")


def callees(scope: Scope, functions: Functions) -> list[ir.Function]:
    """The function that each call in `scope` runs."""
    return [functions[key] for node in scope.all_nodes() if (key := node.op_identifier()) in functions]


def callees_first(roots: Iterable[ir.Function], functions: Functions) -> list[ir.Function]:
    """`roots` and all that they call, directly or not, each after its own callees."""
    found: dict[ir.Function, None] = {}

    def visit(function: ir.Function, callers: list[ir.Function]) -> None:
        if function not in found:
            check_call(function, callers)
            for callee in callees(function, functions):
                visit(callee, [*callers, function])
            found[function] = None

    for root in roots:
        visit(root, [])
    return list(found)


def reached(model: ir.Model) -> list[ir.Function]:
    """The functions that the main graph calls, directly or not, each after its callees."""
    return callees_first(callees(model.graph, model.functions), model.functions)


def holders_of(
    model: ir.Model, wanted: Callable[[ir.Node], bool], among: Callable[[ir.Function], bool] = lambda _: True
) -> set[ir.OperatorIdentifier]:
    """The reached functions that contain a `wanted` node, or call a function that does."""
    holders: set[ir.OperatorIdentifier] = set()
    for function in filter(among, reached(model)):
        if any(wanted(node) or node.op_identifier() in holders for node in function.all_nodes()):
            holders.add(function.identifier())
    return holders


def set_functions(model: ir.Model, functions: Iterable[ir.Function]) -> None:
    """Make these the model's functions, in this order and under their present names."""
    listed = {function.identifier(): function for function in functions}
    model.functions.clear()
    model.functions.update(listed)


@contextlib.contextmanager
def renaming(model: ir.Model) -> Iterator[list[ir.Function]]:
    """The model's functions, to be renamed inside the block. Their calls follow at its end."""
    before = dict(model.functions)
    yield list(before.values())
    for node in all_nodes(model):
        if (callee := before.get(node.op_identifier())) is not None:
            node.op_type, node.overload = callee.name, callee.overload
    set_functions(model, before.values())


def numbered(stem: str) -> Iterator[str]:
    """The names for a function and its copies: `stem`, `stem_2` and so on."""
    return itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))


def rename(function: ir.Function, names: Iterable[str], taken: Container[ir.OperatorIdentifier]) -> None:
    """Give `function` the first of `names` that is free."""
    function.name = next(name for name in names if (function.domain, name, function.overload) not in taken)
