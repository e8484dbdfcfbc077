"""The findings that every path model has: its drivers and effects, what was shared, and the gap."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..paths.core.base import PathEstimator
from ..wording import number, spell
from .findings import Table, listed, percent, reference_levels

_MOST_TERMS = 15
_MOST_SHARES = 5
_MOST_DRIVERS = 10


def drivers_findings(
    drivers: pd.DataFrame, loss: str, outcome: str, *, in_points: bool = False
) -> tuple[Table, list[str]]:
    """Lay out a model's ``drivers``, one line a column, and name those that matter.

    ``loss`` is what the importance is a rise in, and ``outcome`` what changes; ``in_points`` says
    that it is a probability. Any further columns of ``drivers`` are more changes, but for
    ``label``: with many classes that names the class that changes, in place of "{label}".
    """
    frame = drivers.assign(low=drivers["low"].map(spell), high=drivers["high"].map(spell))
    changes = [key for key in frame if key not in ("importance", "se", "low", "high", "label")]
    frame = frame[
        ["importance", "se", "low", "high", *changes, *frame.filter(["label"])]
    ].reset_index()
    clear = frame[frame["importance"] > 2 * frame["se"]]
    n_shown = int(np.clip(clear.index.max() + 1 if len(clear) else 0, 3, _MOST_DRIVERS))
    table = Table(
        "What drives it",
        frame,
        f"Importance is the rise in held-out {loss} when the column is shuffled. The change is "
        f"that of {outcome.replace('{label}', 'the class that gains most')}, on average, as the "
        "column goes from one value to the other: its 10th "
        "and 90th percentiles, or its two most different common categories.",
        {"se": "±", "low": "from", "high": "to", "label": "class"},
        labels=("label",),
        percent=tuple(changes) * in_points,
        brief=frame.head(n_shown),
    )
    if clear.empty:
        return table, ["No single column clearly matters."] * (len(frame) > 0)
    leaders = clear[clear["importance"] > clear["importance"].iloc[0] / 20].head(4)
    name, others, sizes = leaders["column"].iloc[0], leaders["column"][1:], leaders["change"].abs()
    follow = f" Then come{'s' * (len(others) == 1)} {listed(others)}." * (len(others) > 0)
    if sizes.iloc[0] >= sizes.max() / 5:
        return table, [
            f"What matters most is {name}: {_move(leaders.iloc[0], outcome, in_points)}.{follow}"
        ]
    # Such a column acts in its tails, in both directions, or only together with others.
    widest = leaders.loc[sizes.idxmax()]
    return table, [
        f"What matters most is {name}, though not by a steady rise or fall over its usual range."
        f"{follow} As {widest['column']} goes {_move(widest, outcome, in_points)}."
    ]


def _move(driver: pd.Series, outcome: str, in_points: bool) -> str:
    change, outcome = driver["change"], outcome.replace("{label}", str(driver.get("label")))
    size = f"{number(100 * abs(change))} points" if in_points else number(abs(change))
    move = f"{'rises' if change > 0 else 'falls'} by {size}" if change else "ends where it began"
    return f"from {driver['low']} to {driver['high']}, {outcome} {move} on average"


def effects_table(model: PathEstimator, at: dict[str, Any], title: str, outcome: str) -> Table:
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


def beside_drivers(model: PathEstimator, tables: dict[str, Table]) -> dict[str, Table]:
    """Keep the tables of effects and shares off the terminal, where the drivers stand for them.

    Off a straight line they leave the report too: an average of local slopes can be far from what
    happens over the column's range.
    """
    is_straight = model.basis_ == "linear" and model.model_.sample is not None
    return {
        key: replace(table, brief=table.frame.head(0), is_for_people=is_straight)
        for key, table in tables.items()
    }


def shared_tables(model: PathEstimator, across: str) -> dict[str, Table]:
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


def solver_facts(model: PathEstimator) -> dict[str, Any]:
    return {"alpha": model.alpha_, "gap": model.gap_}


def certificate(model: PathEstimator) -> str:
    if model.gap_ < 1e-5:
        return "The fit is certified optimal to within 0.001% (duality gap)."
    return f"The fit is certified to be within {percent(model.gap_)} of optimal (duality gap)."
