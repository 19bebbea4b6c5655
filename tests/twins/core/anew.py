from tests.twins.builder import branch, op, twin
from tests.twins.core.direct import restore_nans, scatter_directly, scatter_plainly
from tests.twins.core.guards import holds, veiled
from tests.twins.core.layout import trim_table, write_rows
from tests.twins.core.plan import plan_rows, uses_tree
from tests.twins.core.reductions import may_hold_extremes, may_hold_nan
from tests.twins.core.tree import gather_by_tree
from tests.twins.element_types import widened
from tests.twins.promotion import identity_like
from tests.twins.samples import INDEX, SELECTING, TARGETS, cases, ints, new_rows, values


@twin(new_rows, *cases(reduction=["max", "add"], clear=[True, False]))
def start_plainly(fill, shape, index, updates, *, reduction, clear=False):
    start = op.Expand(fill, shape + op.CastLike([1, 0], shape))
    index = op.Clip(index, op.CastLike(-1, index), op.Gather(shape, 0))
    if clear:
        start = write_rows(
            start, index, op.Expand(identity_like(fill, reduction=reduction), op.Shape(updates))
        )
    return scatter_plainly(start, index, updates, reduction=reduction)[:-1]


@twin(new_rows, *cases(reduction=["max", "add"], zero_empty=[True, False], plainly=[False, True]))
def start_directly(fill, shape, index, updates, *, reduction, zero_empty, plainly=False):
    start = identity_like(fill, reduction=reduction) if zero_empty else fill
    if plainly:
        result = start_plainly(start, shape, index, updates, reduction=reduction)
    else:
        options = {"reduction": reduction, "drop": True, "target": "onnxruntime"}
        result = scatter_directly(op.Expand(start, shape), index, updates, **options)
    if not zero_empty:
        return result
    return op.Where(result == op.Reshape(start, [1, 1]), op.Reshape(fill, [1, 1]), result)


@twin(
    lambda dtype: (*new_rows(dtype), True),
    *cases(reduction=["max", "min", "add"], zero_empty=[True, False, False], suspect=[True, True, False]),
)
def start_without_plan(fill, shape, index, updates, suspect=None, *, reduction, zero_empty):
    operands = fill, shape, index, updates

    def directly():
        return start_directly(*operands, reduction=reduction, zero_empty=zero_empty)

    def cleared():
        return start_plainly(*operands, reduction=reduction, clear=zero_empty)

    def carefully():
        result = cleared()
        return branch(
            may_hold_nan(updates), lambda: restore_nans(result, index, updates, drop=True), lambda: result
        )

    def trusting():
        return branch(op.Gather(shape, 0) > op.Size(index), cleared, directly) if zero_empty else directly()

    return directly() if suspect is None else branch(suspect, carefully, trusting)


@twin(
    new_rows,
    *cases(
        reduction=["add", "max", "max"],
        zero_empty=[False, True, True],
        sorted_indices=[False],
        target=TARGETS,
        suspect=[False, True, True],
        plan=[False, True],
        source=[False, True],
    ),
)
def start_many_rows(
    fill,
    shape,
    index,
    updates,
    plan=None,
    source=None,
    suspect=None,
    *,
    reduction,
    zero_empty,
    sorted_indices,
    target,
):
    width, suspect = op.Gather(shape, [1]), None if suspect is None else holds(suspect)
    if plan is None:
        plan = plan_rows(index, width, sorted_indices=sorted_indices)

    def without_plan():
        rows = updates if source is None else op.Gather(updates, source)
        return start_without_plan(
            fill, shape, index, rows, suspect, reduction=reduction, zero_empty=zero_empty
        )

    if target == "portable":
        result = branch(
            uses_tree(plan, width),
            lambda: gather_by_tree(fill, shape, index, updates, plan, source, reduction=reduction),
            lambda: op.Expand(fill, shape),
        )
        if suspect is None:
            return result
        return branch(
            may_hold_nan(updates),
            lambda: restore_nans(result, index, updates, source, drop=True),
            lambda: result,
        )
    if target == "native":
        return without_plan()
    return branch(
        uses_tree(plan, width),
        lambda: gather_by_tree(fill, shape, index, updates, plan, source, suspect, reduction=reduction),
        without_plan,
    )


@twin(
    lambda dtype: (ints(3), INDEX, values(dtype, 5, 2)),
    {"reduction": "max", "zero_empty": True},
    {"reduction": "add", "source": True},
    {"reduction": "min", "target": "native"},
)
def reduce_anew(
    size,
    index,
    updates,
    plan=None,
    source=None,
    *,
    reduction,
    zero_empty=False,
    sorted_indices=False,
    target="onnxruntime",
):
    options, index = {"reduction": reduction, "zero_empty": zero_empty}, veiled(index)
    if source is not None:
        updates, source = trim_table(updates, source)
    fill = widened(identity_like(updates, reduction="add" if zero_empty else reduction))
    rows, shape, suspect = widened(updates), op.Concat(size, op.Shape(updates, start=1), axis=0), None
    if reduction in SELECTING:
        suspect = (may_hold_extremes if zero_empty else may_hold_nan)(rows)

    def plainly():
        members = rows if source is None else op.Gather(rows, source)
        return start_directly(fill, shape, index, members, **options, plainly=True)

    def many():
        choices = {"sorted_indices": sorted_indices, "target": target}
        return start_many_rows(fill, shape, index, rows, plan, source, suspect, **options, **choices)

    if target != "onnxruntime":
        return op.CastLike(many(), updates)
    elements = op.Size(rows) if source is None else op.Size(source) * op.Gather(shape, 1)
    few = elements + op.ReduceProd(shape, keepdims=0) < op.Min(op.Size(index), 2**18) + 2**15
    return op.CastLike(branch(few if suspect is None else few & ~suspect, plainly, many), updates)
