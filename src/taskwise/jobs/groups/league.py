"""One grouping's league table, and what it says in words."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...diagnostics.influence import TaskInfluence
from ...grouped.estimator import GroupedEstimator
from ...grouped.summary import Summary
from ...tables.encoding import column_name
from ..findings import Table, label, listed, number, percent
from .outcome import Outcome

SIGNIFICANCE = 0.05
_EXTREMES = 3
_MOST_SLOPES = 3
_INFLUENCE = ["ev_without", "ev_drop", "harm", "p_value"]
_STANDING = ["raw_mean", "adjusted_mean", "rank", "rank_lower", "rank_upper"]
_HEADINGS = {
    "n": "rows",
    "raw_mean": "raw",
    "adjusted_mean": "adjusted",
    "rank_lower": "best rank",
    "rank_upper": "worst rank",
    "versus_average": "vs average",
    "harmful": "hurts others",
}


class League(NamedTuple):
    name: str
    effects: pd.DataFrame  # as task_effects gives them
    slopes: dict[str, pd.DataFrame]  # the same for each term, with its whole "slope"
    coverage: float
    influence: TaskInfluence | None  # None where it could not be found
    method: str  # by which outliers are flagged

    def flagged(self, method: str) -> list[Any]:
        return [] if self.influence is None else self.influence.outliers(method, SIGNIFICANCE)  # type: ignore[arg-type]

    def facts(self) -> dict[str, Any]:
        return {
            "task": self.name,
            "tasks": len(self.effects),
            "outliers": self.flagged(self.method),
            "harmful": self.flagged("harm"),
            "left_out": 0 if self.influence is None else self.influence.table["ev_drop"].count(),
        }


def league_key(position: int, league: League) -> str:
    """That of its table, among the findings'."""
    return f"tasks:{league.name}" if position else "tasks"


def league_facts(leagues: list[League]) -> dict[str, Any]:
    each = [league.facts() for league in leagues]
    return (each[0] if each else {}) | {"groupings": each}


def find_slopes(
    model: GroupedEstimator, summary: Summary, grouping: Any, coverage: float
) -> dict[str, pd.DataFrame]:
    """Each group's slope in every term that varies among them, the most clearly varying first."""
    own = summary.components[summary.components["grouping"] == column_name(grouping)]
    slopes, terms = {}, [term.name for term in model.model_.schema.encoding.terms]
    # An intercept comes first, and a column may have that name too.
    own = own[int(own["term"].iloc[0] == "intercept") :]
    estimates = summary.coefficients["estimate"][
        int(summary.coefficients.index[0] == "intercept") :
    ]
    for term in own.loc[own["variance"].gt(0) & own["term"].isin(terms), "term"]:
        effects = model.task_effects(coverage, grouping=grouping, term=term)
        # A prior may shrink the shared slope and leave some of it to the groups. The reported
        # coefficient is the whole, so that part must not be counted twice.
        shared = estimates.get(term, np.nan) - effects["effect"].mean()
        slopes[term] = effects.assign(slope=np.nan_to_num(shared) + effects["effect"])
    clarity = {term: (each["effect"] / each["se"]).abs().max() for term, each in slopes.items()}
    return {term: slopes[term] for term in sorted(slopes, key=lambda term: -clarity[term])}


def differs(effects: pd.DataFrame) -> pd.Series:
    return (effects["lower"] > 0) | (effects["upper"] < 0)


def league_table(league: League, outcome: Outcome, credit: str) -> Table:
    """Its columns of influence are empty until `with_verdicts` fills them."""
    effects = league.effects
    frame = effects[["n", "effect", "se", "lower", "upper"]].copy()
    frame[_INFLUENCE], frame[["outlier", "harmful"]] = np.nan, False
    frame[_STANDING] = effects[_STANDING]
    frame["versus_average"] = np.select(
        [frame["lower"] > 0, frame["upper"] < 0], ["above", "below"], ""
    )
    for term, slopes in league.slopes.items():
        frame[f"slope_{term}"] = slopes["slope"]
    frame = (
        frame.sort_values("effect", ascending=False, kind="stable")
        .rename_axis("task")
        .reset_index()
    )

    main = ["task", "n", "raw_mean", "adjusted_mean", "effect", "lower", "upper"]
    brief = frame[main].assign(
        ranks=frame["rank_lower"].astype(str) + "-" + frame["rank_upper"].astype(str)
    )
    if len(frame) > 4 * _EXTREMES:
        brief = pd.concat([brief.head(_EXTREMES), brief.tail(_EXTREMES)])
    clear = [f"slope_{term}" for term, each in league.slopes.items() if differs(each).any()]
    verdicts = ["rank", "rank_lower", "rank_upper", "versus_average", "outlier", "harmful"]
    own = f"mean {outcome.mean.removeprefix('the ')}"
    own = f"the share of {outcome.event}" if outcome.is_chance else own
    note = (
        f"Raw is {own} in the group's own rows; adjusted is what it would be in the rows of all "
        "groups, drawn towards the average as far as it may be chance. The effect on "
        f"{outcome.scale} and the rank (1 is the highest) have {100 * league.coverage:g}% "
        f"intervals.{credit}"
    )
    return Table(
        f"Each {league.name}, from highest to lowest",
        frame,
        note,
        _HEADINGS
        | {"task": league.name}
        | {f"slope_{term}": f"slope of {term}" for term in league.slopes},
        percent=("ev_without", "ev_drop", "harm", *_STANDING[: 2 * outcome.is_share]),
        labels=("task",),
        brief=brief,
        shown=(*main, "ranks", *verdicts, *clear[:_MOST_SLOPES]),
        decimals=_decimals(frame[["raw_mean", "adjusted_mean"]])
        | _decimals(frame[["effect", "lower", "upper"]]),
    )


def with_verdicts(table: Table, league: League) -> Table:
    if league.influence is None:
        return table
    frame, facts = table.frame.copy(), league.facts()
    found = league.influence.table.reindex(pd.Index(frame["task"], tupleize_cols=False))
    frame[_INFLUENCE] = found[_INFLUENCE].to_numpy()
    frame["outlier"], frame["harmful"] = (
        found.index.isin(facts[key]) for key in ("outliers", "harmful")
    )
    return replace(table, frame=frame)


def _decimals(columns: pd.DataFrame) -> dict[str, int]:
    """The same for all these columns: about three digits of a value, or two of their spread."""
    size = min(columns.abs().mean(axis=None), 10 * columns.std().max())
    if not 1e-4 <= size < 1e12:
        return {}
    return dict.fromkeys(columns, max(2 - int(np.floor(np.log10(3 * size))), 0))


def ranking_sentences(league: League, outcome: Outcome) -> list[str]:
    effects, name = league.effects.sort_values("effect", kind="stable"), league.name
    above, below = int((effects["lower"] > 0).sum()), int((effects["upper"] < 0).sum())
    if not above + below:
        # This holds whether or not the test of all groups together finds that they vary.
        sentences = [
            f"Taken one by one, no {name} is known well enough to say that it differs from the "
            "average, so their order means little."
        ]
    else:
        spell = percent if outcome.is_share else number
        ends = [
            f"{name} {label(effects.index[at])}"
            + (f" ({spell(mean)})" if pd.notna(mean := effects["adjusted_mean"].iloc[at]) else "")
            for at in (-1, 0)
        ]
        sentences = [
            f"Other things being equal, {outcome.mean} is highest for {ends[0]} and lowest for "
            f"{ends[1]}. Of the {len(effects):,}, {above + below:,} "
            f"differ{'s' * (above + below == 1)} from the average: {above:,} above and "
            f"{below:,} below."
        ]
    if varied := [term for term, each in league.slopes.items() if differs(each).any()]:
        slopes = league.slopes[varied[0]]["slope"]
        more = f" So does that of {listed(varied[1:])}." * (len(varied) > 1)
        sentences.append(
            f"The slope of {varied[0]} varies by {name}, from {number(slopes.min())} to "
            f"{number(slopes.max())}.{more}"
        )
    return sentences


def definitions(coverage: float, method: str) -> str:
    """One sentence on the two verdicts, which answer different questions."""
    outlier = {
        "test": "its level, slopes or scatter lie outside the range that the other groups set, "
        "so a group can be either without being the other",
        "harm": "the other groups are predicted better without it, whatever its own level",
    }.get(
        method, f"it adds unusually little to the fit (the 5% {method} cutoff), whatever its level"
    )
    return (
        f'A group "differs from the average" if the {100 * coverage:g}% interval of its effect '
        f'excludes zero, as many do where groups vary; it is an "outlier" only if {outlier}.'
    )


def coverage_sentences(leagues: list[League]) -> list[str]:
    """Say where not every level was left out."""
    parts = [
        f"{found.table['ev_drop'].count():,} of the {len(found.table):,} levels of {league.name}"
        for league in leagues
        if (found := league.influence) is not None and not found.is_complete
    ]
    return [
        "To leave out every level of such large crossed groupings would take far longer than the "
        "fit. So influence, harm and the test of effects cover the most influential: "
        f"{listed(parts)}. In Python, task_influence covers them all."
    ] * bool(parts)


def outlier_sentences(leagues: list[League]) -> list[str]:
    sentences, ordinary = [], []
    method = leagues[0].method
    how = ", at a false discovery rate of 5%" * (method in ("test", "harm"))
    for league in leagues:
        if league.influence is None:
            continue
        name, table, outliers = league.name, league.influence.table, league.flagged(method)
        harmful = league.flagged("harm") * (method != "harm")
        if outliers and method == "test":
            by_scatter = table["p_noise"] < table["p_effects"]
            kinds = {
                "level or slopes": [each for each in outliers if not by_scatter.loc[each]],
                "scatter": [each for each in outliers if by_scatter.loc[each]],
            }
            parts = [f"{name} {listed(each, 10)} in {kind}" for kind, each in kinds.items() if each]
            sentences.append(f"Outliers{how}: {'; '.join(parts)}.")
        elif outliers:
            sentences.append(f"Outliers{how}: {name} {listed(outliers, 10)}.")
        elif harmful:
            sentences.append(f"No {name} is an outlier{how}.")
        else:
            ordinary.append(name)
        if harmful:
            sentences.append(f"Hurting predictions for the others: {name} {listed(harmful, 10)}.")
    if ordinary:
        names = " or ".join(ordinary)
        sentences.append(
            f"No {names} is an outlier{how}, and none clearly hurts predictions for the others."
        )
    return sentences
