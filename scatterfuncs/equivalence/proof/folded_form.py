"""The normal form after constant folding and shape folding, outside subgraphs.

- An exact operation on constants is the constant that it gives.
- Arithmetic on shapes is the sizes that it gives. A size that is not fixed is an axis of an earlier term.
- A run of Reshape, Flatten, Squeeze and Unsqueeze is one change to the final shape.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

import onnx
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import Size
from scatterfuncs.equivalence.model.attributes import Tensor
from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.proof.constant_folding import fold_node
from scatterfuncs.equivalence.proof.normal_form import NormalForm
from scatterfuncs.equivalence.proof.terms import Term, Terms

_SIZES, _VIEW = "<sizes>", "<view>"
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def can_fold(form: NormalForm) -> bool:
    terms = form.terms
    return any(
        term.op in ("Shape", "Size", *_VIEWS)
        or (term.operands and all(n in terms.tensors for n in term.operands))
        for term in map(terms.__getitem__, form.nodes)
    )


class FoldedForm(NormalForm):
    def __init__(self, graph: Graph, terms: Terms, facts: Mapping[str, Fact]) -> None:
        self._facts = facts
        self._axes: dict[Size, tuple[int, int]] = {}
        """For a size that is not fixed, the first term and axis that have it."""
        self._shapes: dict[int, Hashable] = {}
        super().__init__(graph, terms)

    def _define(self, name: str, number: int, graph: Graph, node: Node | None = None) -> None:
        super()._define(name, number, graph, node)
        if graph is self.graph and (shape := self._fact(name).shape) is not None:
            for axis, size in enumerate(shape):
                self._axes.setdefault(size, (number, axis))
            self._shapes[number] = self._canonical(shape)

    def _fact(self, name: str) -> Fact:
        return self._facts.get(name) or Fact()

    def _canonical(self, sizes: Iterable[Size]) -> Hashable:
        """The sizes in a canonical form that both sides share, or None if there is none."""
        spelled = tuple(size if isinstance(size, int) else self._axes.get(size) for size in sizes)
        return None if None in spelled else spelled

    def _node(self, node: Node, depth: int) -> list[int]:
        numbers = super()._node(node, depth)
        if depth or len(numbers) != 1 or not node.schema or node.domain or numbers[0] in self.terms.tensors:
            return numbers
        if node.subgraphs() or not node.inputs or not node.attributes.keys() <= node.schema.attributes.keys():
            return numbers
        result = self._fact(node.outputs[0])
        return [self._constant(node, result) or self._sizes(result) or self._view(node, result) or numbers[0]]

    def _constant(self, node: Node, result: Fact) -> int | None:
        operands = [self.terms.tensors.get(self.values[name]) for name in node.inputs]
        if not all(operands) or not isinstance(result.size, int):
            return None
        tensor = fold_node(node, list(filter(None, operands)), result.size)
        return self.terms.constant(tensor) if tensor else None

    def _sizes(self, result: Fact) -> int | None:
        if result.dtype != ir.DataType.INT64 or result.contents is None:
            return None
        if result.array is not None:
            return self.terms.constant(Tensor.of(result.array))
        if result.sizes is None or (sizes := self._canonical(result.sizes)) is None:
            return None
        return self.terms.add(Term(_SIZES, detail=(result.contents.shape, sizes)), onnx.TensorProto.INT64)

    def _view(self, node: Node, result: Fact) -> int | None:
        source = self._fact(node.inputs[0])
        if (
            node.op not in _VIEWS
            or source.shape is None
            or result.shape is None
            or source.size != result.size
        ):
            return None
        if node.op == "Reshape" and not all(isinstance(size, int) for size in source.shape):
            # A size that turns out as 0 may mean "copy this axis", and leaves -1 undefined.
            target = self._fact(node.inputs[-1]).sizes or [-1]
            if not all(
                size >= 0 if isinstance(size, int) else source.shape[axis : axis + 1] == (size,)
                for axis, size in enumerate(target)
            ):
                return None
        if (shape := self._canonical(result.shape)) is None:
            return None
        root = self.values[node.inputs[0]]
        root = self.terms[root].operands[0] if self.terms[root].op == _VIEW else root
        if self._shapes.get(root) == shape:
            return root
        return self.terms.add(Term(_VIEW, (root,), detail=shape), self.terms.types[root])
