"""The metadata that a user's script leaves on its nodes for export, which removes it."""

SOURCE = "scatterfuncs.source"
"""On each node: where it was written, as `file.py:line`."""

OPERATOR = "scatterfuncs.operator"
"""On the node that stands for a Python operator: its symbol. Its first two inputs must have one type."""

ASSIGNMENT, BOUND = "=", "a bound"
"""In place of a symbol: the write to a subscript, and the cast of a bound of a slice or a `range`."""

BRANCH = "scatterfuncs.branch"
"""On an If: STATIC if its condition depends on a rank or a string attribute, EXPRESSION for `a if c else b`."""

STATIC, EXPRESSION = "static", "expression"

CAPTURED = "scatterfuncs.captured"
"""On the Constant that holds a captured array: the name of its variable."""

COMPUTED = "scatterfuncs.computed"
"""On the cast of a scalar whose value only a run knows: its line. An integer type must hold that value."""

DIVISION = "scatterfuncs.division"
"""On a float64 Div of whole numbers and on the casts of its result, one label. It truncates if all meet integers."""

OPTIONAL_CAST = "scatterfuncs.optional_cast"
"""On a cast that export removes if it changes no type."""

ALL = (SOURCE, OPERATOR, BRANCH, CAPTURED, COMPUTED, DIVISION, OPTIONAL_CAST)

CHECK = "scatterfuncs.subscript_check"
"""In the `meta` of a subscript's node: a function that refuses the facts of inputs that do not fit."""
