"""The findings that every path model has: effects along the path, what was shared, and the gap."""

from typing import Any

import numpy as np
import pandas as pd

from .findings import Table, listed, percent, reference_levels

_MOST_TERMS = 15
_MOST_SHARES = 5


def effects_table(model: Any, at: dict[str, Any], title: str, outcome: str) -> Table:
    """One row a term, and one column for each point of the path in ``at``, under its key."""
    effects = model.effects(list(at.values()))
    # Terms are lined up by position, since a user's column may itself be called "intercept".
    points = [point for _, point in effects.groupby("at", sort=False)]
    estimates = {key: point["estimate"].to_numpy() for key, point in zip(at, points, strict=False)}
    frame = pd.DataFrame(
        estimates, index=points[0]["term"] if points else pd.Index([], name="term")
    )
    if len(frame) and frame.index[0] == "intercept" and model.basis_ == "linear":
        frame = frame.iloc[1:]
    # Where the path is flat, all that is left of an effect is the solver's tie-breaking jitter.
    size = frame.abs().to_numpy()
    largest = size.max(axis=1, keepdims=True, initial=0)
    is_level = np.array([str(term).endswith("]") for term in frame.index], dtype=bool)
    largest[is_level] = largest[is_level].max(initial=0)  # levels are all in the outcome's unit
    frame = frame.mask(size < 1e-6 * largest, 0.0).reset_index()
    references = reference_levels(model.model_.schema.encoding)
    note = f"Average change in {outcome} for one unit more{references}"
    return Table(title, frame, note, {key: key for key in at}, brief=frame.head(_MOST_TERMS))


def shared_tables(model: Any, across: str) -> dict[str, Table]:
    """Each column's share of the learned representation, if there is one to read."""
    shares = getattr(model, "column_shares_", None)
    if shares is None or len(shares) < 2:
        return {}
    frame = shares.sort_values(ascending=False).rename_axis("column").reset_index(name="share")
    note = f"Each column's share of the directions that {across} have in common."
    brief = frame.head(_MOST_SHARES)
    return {"shared": Table("What was shared", frame, note, percent=("share",), brief=brief)}


def leading_columns(shared: dict[str, Table], what: str) -> list[str]:
    """A sentence on the fewest columns that make up two thirds of what was shared."""
    if not shared:
        return []
    frame = shared["shared"].frame
    n_leading = int(np.searchsorted(frame["share"].cumsum(), 2 / 3)) + 1
    return [f"{what} mostly on {listed(frame['column'][:n_leading])}."]


def solver_facts(model: Any) -> dict[str, Any]:
    return {"alpha": model.alpha_, "gap": model.gap_}


def certificate(model: Any) -> str:
    if model.gap_ < 1e-5:
        return "The fit is certified optimal to within 0.001% (duality gap)."
    return f"The fit is certified to be within {percent(model.gap_)} of optimal (duality gap)."
