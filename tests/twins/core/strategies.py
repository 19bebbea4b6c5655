from tests.twins.builder import branch, op, twin
from tests.twins.core.direct import reduce_plainly, restore_nans, scatter_directly
from tests.twins.core.guards import holds
from tests.twins.core.plan import plan_rows, uses_tree
from tests.twins.core.reductions import may_hold_nan
from tests.twins.core.tree import scatter_by_tree
from tests.twins.samples import SELECTING, TARGETS, cases, rows


@twin(
    rows,
    *cases(
        reduction=["add", "max", "max"],
        drop=[False],
        sorted_indices=[False],
        target=TARGETS,
        nans=[False, True, True],
        plan=[False, True],
    ),
)
def reduce_many_rows(
    data, index, updates, plan=None, source=None, nans=None, *, reduction, drop, sorted_indices, target
):
    options = {"reduction": reduction, "drop": drop}
    width, nans = op.Shape(data, start=1), None if nans is None else holds(nans)
    if plan is None:
        plan = plan_rows(index, width, sorted_indices=sorted_indices)

    def directly():
        return scatter_directly(data, index, updates, source, **options, target=target)

    def without_plan():
        if nans is None:
            return directly()
        return branch(
            nans | may_hold_nan(data),
            lambda: reduce_plainly(data, index, updates, source, **options, nans=True),
            directly,
        )

    if target == "portable":
        result = branch(
            uses_tree(plan, width),
            lambda: scatter_by_tree(data, index, updates, plan, source, **options),
            lambda: data,
        )
        if nans is None:
            return result
        return branch(
            nans | may_hold_nan(data),
            lambda: restore_nans(result, index, updates, source, data, drop=drop),
            lambda: result,
        )
    if target == "native":
        return without_plan()
    return branch(
        uses_tree(plan, width),
        lambda: scatter_by_tree(data, index, updates, plan, source, nans, **options),
        without_plan,
    )


@twin(
    rows,
    *cases(
        reduction=["max", "add", "add"],
        drop=[False],
        target=TARGETS[:1] * 2 + TARGETS[1:2],
        source=[False, True],
    ),
)
def reduce_rows(
    data,
    index,
    updates,
    plan=None,
    source=None,
    *,
    reduction,
    drop,
    sorted_indices=False,
    target="onnxruntime",
):
    options = {"reduction": reduction, "drop": drop}
    nans = may_hold_nan(updates) if reduction in SELECTING else None

    def many():
        choices = {"sorted_indices": sorted_indices, "target": target}
        return reduce_many_rows(data, index, updates, plan, source, nans, **options, **choices)

    if target != "onnxruntime":
        return many()
    elements = op.Size(updates) if source is None else op.Size(source) * op.Gather(op.Shape(updates), 1)
    few = elements + op.Size(data) < op.Min(op.Size(index), 2**18) + 2**15
    return branch(
        few if nans is None else few & ~nans,
        lambda: reduce_plainly(data, index, updates, source, **options),
        many,
    )
