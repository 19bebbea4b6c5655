"""The operations that every variant reduces to: scatter rows, reduce rows anew, and scatter elements.

Strategy, NaN and bounds live here alone. A template with a `target` option has one body for each target;
callers leave the option alone and export sets it.
"""

from scatterfuncs.functions.core.anew import reduce_anew
from scatterfuncs.functions.core.elements import flat_positions, scatter_along
from scatterfuncs.functions.core.guards import as_index, holds, require, same_shape
from scatterfuncs.functions.core.layout import (
    around_axis,
    element_count,
    from_rows,
    positions_where,
    to_rows,
    write_rows,
)
from scatterfuncs.functions.core.plan import plan_rows, sorted_runs
from scatterfuncs.functions.core.reductions import combine
from scatterfuncs.functions.core.rows import count_rows, scatter_rows

__all__ = [
    "around_axis",
    "as_index",
    "combine",
    "count_rows",
    "element_count",
    "flat_positions",
    "from_rows",
    "holds",
    "plan_rows",
    "positions_where",
    "reduce_anew",
    "require",
    "same_shape",
    "scatter_along",
    "scatter_rows",
    "sorted_runs",
    "to_rows",
    "write_rows",
]
