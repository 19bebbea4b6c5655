"""The finding for a model that onnxruntime does not load, where no other rule says why."""

from __future__ import annotations

import re

import onnx_ir as ir

from scatterfuncs.analysis.model_types import places
from scatterfuncs.graph.files import external_tensors
from scatterfuncs.repair.findings import Finding, Waivers, finding, name_of, record_places
from scatterfuncs.runtime.validation import loading_fault

RULE = "does-not-load"
EXPLAINING = frozenset(
    [
        "constant-type",
        "invalid-shape",
        "missing-function",
        "missing-import",
        "mixed-types",
        "new-opset",
        "no-kernel",
        "open-script",
        "removed-operator",
        "stale-type",
        "unknown-reduction",
    ]
)
"""The rules whose findings can keep a model from loading."""

# onnxruntime writes a name in brackets, in quotes or after a colon.
_NAME = re.compile(r"""(?=\(([^()]+)\)|'([^']+)'|"([^"]+)"|(?:Node|name|Name): ?([^\s),]+))""")


def load_findings(model: ir.Model, waivers: Waivers) -> list[Finding]:
    """At most one. A proto whose weights are in files that it cannot locate is not tried."""
    if waivers.ignores(RULE) or any(not tensor.base_dir for tensor in external_tensors(model)):
        return []
    model = model.clone()
    record_places(model)
    nodes: dict[str | None, ir.Node] = {}
    for node, _, _, names in places(model):
        node.name = node.name or names.fresh(f"{node.op_type}_of_{name_of(node)}")
        nodes.setdefault(node.name, node)
    if not (fault := loading_fault(model)):
        return []
    nodes = {value.name: node for node in nodes.values() for value in node.outputs} | nodes
    named = ("".join(groups) for groups in _NAME.findall(fault))
    reason = f"onnxruntime says: {fault}"
    if (blamed := next((nodes[name] for name in named if name in nodes), None)) is None:
        return [Finding(RULE, "", "", "the model", reason, mendable=False)]
    return [] if waivers.ignores(RULE, blamed) else [finding(RULE, blamed, reason, None)]
