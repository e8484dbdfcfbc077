"""The pictures of the groups job. One that would tell nothing about this fit is left out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit

from ..estimator import model_of
from ..jobs.findings import Findings, Table, listed
from ..jobs.groups.league import League, differs
from ..jobs.groups.outcome import Outcome
from ..plots import (
    CalibrationDisplay,
    FunnelDisplay,
    InfluenceDensityDisplay,
    MeansDisplay,
    ResidualDisplay,
    TaskCurvesDisplay,
    TaskEffectsDisplay,
    TaskInfluenceDisplay,
)
from ..plots.means import MOST_SERIES
from ..plots.residuals import find_residuals
from ..plots.task_curves import find_curves
from ..tables.data import Data
from ..tables.encoding import column_name
from .picture import Picture

_MOST_CURVES = 200
_MOST_SLOPES = 2
_FEW = 10  # groups, below which a funnel or a density has no shape
_UNEVEN = 1.2  # the ratio of standard errors from which a funnel shows more than a ranking
_BENT = 0.05  # of a picture's height


def group_pictures(findings: Findings, rows: Data) -> Iterator[Picture]:
    outcome = Outcome.of(model_of(findings.model), rows.target)
    if means := findings.tables.get("means"):
        yield from _means(means, outcome, findings.facts["effects_coverage"])
    for league in findings.leagues:
        yield from _standing(league, outcome)
    if findings.leagues:
        yield from _curves(findings, rows, outcome)
    if "calibration" in findings.tables:
        yield Picture(
            "Whether the probabilities come true",
            "Held-out rows, in bins. Of the rows given a probability of 30%, about 30% should be "
            "positive, which puts their dot on the dashed line.",
            CalibrationDisplay(findings.tables["calibration"].frame, class_name=outcome.event),
        )
    # The residual of a single trial is nearly all randomisation.
    if hasattr(findings.model, "task_effects") and not (outcome.is_chance and outcome.size is None):
        residuals, name = find_residuals(model_of(findings.model), rows, 0)
        kind = "" if outcome.is_gaussian else " These are quantile residuals"
        ties = "class" if outcome.order else "count" if outcome.family.is_discrete else ""
        kind += kind and (f", randomised within each {ties}." if ties else ".")
        yield Picture(
            "Whether the noise is as the model assumes",
            "The residuals should form an even band about zero, and follow the dashed line. A fan "
            "or a bend calls for another family or the log scale. A flatter line need not: the fit "
            f"follows the rows of small groups closely.{kind}",
            ResidualDisplay(residuals, target_name=name),
        )
    if findings.facts["outlier_method"] in ("t", "kde"):
        for league in findings.leagues:
            yield from _cutoffs(league)


def _means(means: Table, outcome: Outcome, coverage: float) -> Iterator[Picture]:
    keys = list(means.frame.columns[: means.frame.columns.get_loc("estimate")])
    if keys[1:] and len(means.frame.drop_duplicates(keys[1:])) > MOST_SERIES:
        return
    yield Picture(
        f"How {outcome.mean} follows {listed(keys)}",
        f"{means.note} Two intervals may overlap although the difference is clear.",
        MeansDisplay(means.frame, coverage=coverage, target_name=outcome.mean.removeprefix("the ")),
    )


def _standing(league: League, outcome: Outcome) -> Iterator[Picture]:
    name, effects, flagged = league.name, league.effects, league.flagged(league.method)
    options = {"coverage": league.coverage, "target_name": outcome.scale}
    marks = {"highlight": flagged, "highlight_name": "outlier"}
    # Effects shrunk to a sliver of their standard errors would be a row of equal dots.
    if np.ptp(effects["effect"]) > 0.1 * effects["se"].median():
        yield Picture(
            f"Where each {name} stands",
            f"How far each {name} lies above or below the average, other things being equal. "
            "Where an interval crosses zero, the difference may be chance.",
            TaskEffectsDisplay(effects, **options, **marks),  # type: ignore[arg-type]
        )
        is_uneven = effects["se"].max() > _UNEVEN * effects["se"].min()
        if len(effects) >= _FEW and is_uneven and differs(effects).any():
            yield Picture(
                f"Each {name} against how well it is known",
                f"A {name} on the left has few or noisy rows, so it must lie farther from zero to "
                "differ from the average. The limits say only that; outliers are judged against "
                "the other groups.",
                FunnelDisplay(effects, **options, **marks),  # type: ignore[arg-type]
            )
    varied = [(term, slopes) for term, slopes in league.slopes.items() if differs(slopes).any()]
    for term, slopes in varied[:_MOST_SLOPES]:
        yield Picture(
            f"The slope of {term} in each {name}",
            "How much steeper or flatter it is than the slope that all share.",
            TaskEffectsDisplay(slopes, coverage=league.coverage, term=term),
        )


def _curves(findings: Findings, rows: Data, outcome: Outcome) -> Iterator[Picture]:
    league = findings.leagues[0]
    ends = (
        league.effects["effect"].sort_values().index[[-1, 0]] if len(league.effects) > 5 else None
    )
    try:
        curves, shared = find_curves(
            findings.model, rows.frame, None, ends, _MOST_CURVES, rows.weights
        )
    except ValueError:  # no column varies but the groups', or the grouping is a combination
        return
    link = logit if outcome.is_share else np.log if outcome.is_multiplicative else np.positive
    if _are_parallel_lines(link(curves.to_numpy()), link(shared)):
        return
    caption = "The other columns are held at typical values."
    if curves.shape[1] < len(league.effects):
        caption += f" Of {len(league.effects):,} curves, {curves.shape[1]} are drawn."
    if ends is not None:
        caption += f" The highest and the lowest {league.name} are named."
    yield Picture(
        f"How {outcome.mean} follows {column_name(curves.index.name)} in each {league.name}",
        caption,
        TaskCurvesDisplay(
            curves, shared, highlight=ends, target_name=outcome.mean.removeprefix("the ")
        ),
    )


def _are_parallel_lines(curves: np.ndarray, shared: pd.Series) -> bool:
    """Then the picture would only repeat one coefficient and the ranking."""
    values, height = shared.to_numpy(), np.nanmax(curves) - np.nanmin(curves)
    gaps = curves - values[:, None]
    bend = 0.0
    if shared.index.dtype != "category":
        x = np.asarray(
            (shared.index - shared.index[0]) / (shared.index[-1] - shared.index[0]), float
        )
        bend = np.ptp(values - np.polyval(np.polyfit(x, values, 1), x))
    return bool(max(bend, np.max(np.nanmax(gaps, 0) - np.nanmin(gaps, 0))) <= _BENT * height)


def _cutoffs(league: League) -> Iterator[Picture]:
    if league.influence is None:
        return
    name = league.name
    yield Picture(
        f"What is lost without each {name}",
        f"The model is fitted without one {name} at a time, and scored on all rows. A large "
        f"drop mostly marks a {name} that is large or needs a fit of its own; one below a "
        "cutoff adds unusually little.",
        TaskInfluenceDisplay(league.influence, method=league.method),
    )
    if len(league.effects) >= _FEW:
        yield Picture(
            "How those drops are spread",
            f"Each tick is one {name}. The density cutoff marks off the lowest 5% of the area.",
            InfluenceDensityDisplay(league.influence, method=league.method),
        )
