"""Whether Dask collections give their rows in one order. A shuffle does not repeat its order.

After a merge every partition is indexed 0, 1, ..., so the index does not show the difference.
"""

from typing import Any, Literal

Order = Literal["repeatable", "persisted", "shuffled"]


def row_order(collection: Any) -> Order:
    """``"persisted"`` rows stay in one order, but may have been shuffled into it."""
    from dask.dataframe.dask_expr._concat import Concat
    from dask.dataframe.dask_expr._expr import Blockwise
    from dask.dataframe.dask_expr._repartition import Repartition
    from dask.dataframe.dask_expr.io import IO, FromGraph

    order: Order = "repeatable"
    pending, seen = [collection.expr], set()
    while pending:
        step = pending.pop()
        if id(step) in seen or not getattr(step, "ndim", 0):  # a scalar has no rows
            continue
        seen.add(id(step))
        if isinstance(step, FromGraph):
            order = "persisted"
        elif isinstance(step, IO):
            continue
        elif isinstance(step, Blockwise | Concat | Repartition):
            pending += step.dependencies()
        else:
            return "shuffled"
    return order


def pairs_by_position(frame: Any, series: Any) -> bool:
    """Whether the n-th value of ``series`` is sure to be that of the n-th row of ``frame``."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    orders = {row_order(frame), row_order(series)}
    is_repeatable = "repeatable" in orders and "shuffled" not in orders
    return is_repeatable or bool(are_co_aligned(frame.expr, series.expr))
