"""Stored models name these templates, and `prepare` swaps their bodies for those of the day."""

import inspect

from scatterfuncs.export import registry
from tests.twins.test_twins import LIBRARY

STORED = {
    "apply_operator": "data index updates reduction target",
    "count_rows": "index size plan drop target",
    "plan_rows": "index width sorted_indices target",
    "reduce_anew": "size index updates plan source reduction zero_empty sorted_indices target",
    "reduce_many_rows": "data index updates plan source nans reduction drop sorted_indices target",
    "reduce_rows": "data index updates plan source reduction drop sorted_indices target",
    "replace_rows": "data index updates plan source drop target",
    "scatter_along": "data indices updates axis reduction include_self unique_indices target",
    "scatter_directly": "data index updates source reduction drop target",
    "scatter_plainly": "data index updates reduction target",
    "start_directly": "fill shape index updates reduction zero_empty plainly target",
    "start_many_rows": "fill shape index updates plan source suspect reduction zero_empty sorted_indices target",
    "uses_tree": "plan width target",
}


def test_templates_with_a_target_keep_their_parameters():
    parameters = {name: inspect.signature(registry.template(name)).parameters for name in LIBRARY}
    assert {name: " ".join(found) for name, found in parameters.items() if "target" in found} == STORED
