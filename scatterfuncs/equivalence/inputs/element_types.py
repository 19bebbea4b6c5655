"""The element types in which to try inputs that declare none."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import onnx

from scatterfuncs.analysis.schemas import admitted, parameters
from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.inputs.roles import Use
from scatterfuncs.equivalence.model.signatures import is_open
from scatterfuncs.equivalence.proof.terms import ELEMENT_TYPES
from scatterfuncs.passes.type_groups import Partition

_T = onnx.TensorProto
_TRIED = (_T.FLOAT, _T.DOUBLE, _T.INT64, _T.FLOAT16, _T.INT32, _T.UINT8, _T.BOOL)
_ALL = frozenset(ELEMENT_TYPES.values())


class _Groups:
    """Types that must be equal, with what the operators accept for each."""

    def __init__(self) -> None:
        self._partition: Partition[Hashable] = Partition()
        self.root = self._partition.find
        self.accepted: dict[Hashable, frozenset[int]] = {}
        self.fixed: dict[Hashable, int] = {}

    def join(self, keys: Sequence[Hashable], accepted: frozenset[int] = _ALL, fixed: int = 0) -> None:
        first, *others = dict.fromkeys(map(self.root, keys))
        for key in (first, *others):
            accepted &= self.accepted.get(key, _ALL)
            fixed = fixed or self.fixed.get(key, 0)
        self._partition.join([first, *others])
        self.accepted[first], self.fixed[first] = accepted, fixed


def _groups(side: Side) -> _Groups:
    form, groups = side.form, _Groups()
    for node in side.graph.walk():
        if node.schema is None:
            continue
        variables: dict[str, tuple[frozenset[int], list[int]]] = {}
        for name, variable in zip(node.inputs, parameters(node.inputs, node.schema.inputs), strict=True):
            if name and variable and (accepted := frozenset(map(int, admitted(node.schema, variable)))):
                variables.setdefault(variable, (accepted, []))[1].append(form.terms.types[form.values[name]])
        for accepted, types in variables.values():
            if unknown := [key for key in types if key < 0]:
                groups.join(unknown, accepted, max(0, *types))
    for name in side.graph.outputs:
        if (key := form.terms.types[form.values[name]]) < 0:
            groups.join([key], fixed=form.type_of(name))
    return groups


def type_choices(sides: Sequence[Side], uses: Sequence[Sequence[Use]]) -> list[list[onnx.TypeProto | None]]:
    """Lists of types for the open inputs, within what the operators of both sides accept."""
    positions = [i for i, declared in enumerate(sides[0].input_types) if is_open(declared)]
    joint = _Groups()
    free: set[int] = set()
    for side in sides:
        groups = _groups(side)
        for i in positions:
            root = groups.root(side.terms.types[side.form.values[side.graph.required[i]]])
            joint.join([i, (side.name, root)], groups.accepted.get(root, _ALL), groups.fixed.get(root, 0))
            if not groups.fixed.get(root):
                free.add(i)
    plain = {joint.root(i) for i in positions if not uses[i]}

    def choose(i: int, wanted: int) -> int:
        root = joint.root(i)
        fixed, accepted = joint.fixed[root], joint.accepted[root]
        # A constant may tie down one side and not the other, and that is a difference to be found.
        if fixed and (i not in free or wanted == _TRIED[0] or root not in plain):
            return fixed
        whole = (_T.INT32 if wanted == _T.INT32 else _T.INT64, _T.INT64)
        preferred = (wanted, fixed) if root in plain else whole
        return next((t for t in (*preferred, *_TRIED, *sorted(accepted)) if t in accepted and t), wanted)

    choices = dict.fromkeys(tuple(choose(i, wanted) for i in positions) for wanted in _TRIED)
    by_position = (dict(zip(positions, choice, strict=True)) for choice in choices)
    return [
        [
            onnx.helper.make_tensor_type_proto(chosen[i], None) if i in chosen else None
            for i in range(len(uses))
        ]
        for chosen in by_position
    ]
