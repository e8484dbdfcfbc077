"""What all groups share: the coefficients, the variance components, and the tests of each part."""

from typing import Any

import numpy as np
import pandas as pd

from ...diagnostics.budget import is_costly, rows_to_test
from ...diagnostics.components import MAX_ROWS, component_tests
from ...estimator import Estimator, model_of
from ...grouped.curve_tests import JOINT_CURVE
from ...grouped.summary import Summary
from ...progress import track
from ...solvers.families.zeros import ExcessZeros
from ...tables.data import RowSource
from ...tables.encoding import Encoding, column_name
from ..findings import Table, listed, number, percent, reference_levels
from .figures import sensible_step, with_limits
from .outcome import Outcome

_MOST_TERMS = 25
_SIGNIFICANCE = 0.05


def summary_tables(
    summary: Summary, encoding: Encoding, outcome: Outcome, coverage: float, credit: str
) -> dict[str, Table]:
    tables = {"coefficients": _coefficients(summary, encoding, outcome, coverage, credit)}
    terms = summary.terms.rename_axis("term").reset_index()
    tables["terms"] = Table(
        "Joint tests",
        terms,
        "One test for all the levels of a category, or all the terms of an interaction.",
        {"statistic": "F", "num_df": "terms", "p_value": "p"},
        brief=terms[:_MOST_TERMS],
        is_for_people=bool(terms["num_df"].gt(1).any()),
        shown=_with_df(terms, list(terms.columns)),
    )
    curves = summary.curves.rename_axis("curve").reset_index()
    tables["curves"] = Table(
        "Curves",
        curves,
        "How far each bends, in degrees of freedom. A column with a linear effect above is tested "
        "against that straight line, and any other against no effect.",
        {"dof": "df", "p_value": "p"},
        brief=curves[curves["dof"] > 0.5][:_MOST_TERMS],
        is_for_people=bool(curves["dof"].gt(0.5).any()),
        shown=("curve", "dof", "p_value"),
    )
    components = summary.components
    latent = "" if outcome.is_gaussian else " The residual is that of the family, on this scale."
    spelling = {"kernel": JOINT_CURVE}
    spelling |= {
        t: t.replace("rough curve", "fine detail")
        for t in components["term"]
        if t.startswith("rough curve of ")
    }
    meaning = (
        f"How much {outcome.scale} varies from group to group, beyond the columns. An intercept is "
        "taken where the columns are 0, and its share at their average."
        if len(components) > 1
        else f"How much {outcome.scale} varies beyond the columns."
    )
    tables["components"] = Table(
        "Variance components",
        components,
        f"{meaning}{latent}{credit}" + "".join(f" {note}" for note in summary.notes),
        {"sd": "std. dev."},
        percent=("share",),
        labels=("grouping",),
        spelling=spelling,
        brief=components[components["variance"].rank(ascending=False) <= _MOST_TERMS]
        if len(components) > _MOST_TERMS
        else None,
    )
    correlations = summary.correlations.dropna()
    tables["correlations"] = Table(
        "Correlations of the groups' effects",
        correlations,
        "Between two terms of the same group.",
        {"other": "with"},
        labels=("grouping",),
        brief=correlations if len(correlations) <= 3 else correlations[:0],
    )
    return tables


def _coefficients(
    summary: Summary, encoding: Encoding, outcome: Outcome, coverage: float, credit: str
) -> Table:
    frame = summary.coefficients.rename_axis("term").reset_index()
    note = f"Change in {outcome.scale} for one unit more, with a {100 * coverage:g}% interval"
    shown = ["term", "estimate", "se", "df", "lower", "upper", "p_value"]
    if frame["ratio"].notna().any():
        for side in ("lower", "upper"):
            frame[f"ratio_{side}"] = np.exp(frame[side].clip(upper=700)).where(
                frame["ratio"].notna()
            )
        frame["step"] = _steps(frame["term"], encoding)
        frame["ratio_for_step"] = [_ratio(row) for _, row in frame.iterrows()]
        shown = [*(key for key in shown if key != "df"), "ratio_for_step"]
    note += reference_levels(encoding) + credit
    if outcome.order:
        note += " A row such as a|b is the threshold between two classes."
    if isinstance(outcome.family, ExcessZeros):
        note += " The rows zero: are for the log odds of a further zero, and have odds ratios."
    if summary.unidentified:
        note += f" Constant, or implied by other columns: {listed(summary.unidentified)}."
    brief = frame.dropna(subset="estimate")
    if len(brief) > _MOST_TERMS:
        brief = brief.loc[brief["p_value"].nsmallest(_MOST_TERMS).index].sort_index()
    headings = {"se": "s.e.", "p_value": "p", "ratio_for_step": outcome.ratio}
    return Table(
        "Linear effects",
        frame,
        note,
        headings,
        labels=("reference",),
        brief=brief,
        shown=_with_df(frame, shown),
    )


def _steps(names: pd.Series, encoding: Encoding) -> list[float]:
    """For one unit of a column in the thousands, any ratio would print as 1.00."""
    spreads = {term.name: term.scale for term in encoding.terms}
    return [sensible_step(spreads.get(name.removeprefix("zero:"), 1.0)) for name in names]


def _ratio(row: pd.Series) -> str | None:
    if pd.isna(row["ratio"]):
        return None
    logs = row[["estimate", "lower", "upper"]].astype(float) * row["step"]
    limits = np.exp(logs.clip(upper=700))
    # Three digits serve a wide interval, whose ends may differ a hundredfold.
    is_narrow = limits["upper"] < 1.1 * limits["lower"]
    ratio, lower, upper = with_limits(*limits) if is_narrow else map(number, limits)
    step = f" per {row['step']:,.12g}" * bool(row["step"] != 1)
    return f"{ratio} ({lower} to {upper}){step}"


def _with_df(frame: pd.DataFrame, columns: list[str]) -> tuple[str, ...]:
    """Degrees of freedom are shown only where there are any to speak of."""
    return tuple(each for each in columns if each != "df" or np.isfinite(frame["df"]).any())


def share_sentences(summary: Summary) -> list[str]:
    levels = summary.components.dropna(subset="share")
    serial = levels[levels["term"].eq("ar1")]
    levels = levels[levels["term"].eq("intercept") & levels["grouping"].ne("residual")]
    shares = [
        f"{row.grouping} {'accounts ' * (not at)}for {percent(row.share)}"
        for at, row in enumerate(levels.itertuples())
    ]
    if not shares:
        return []
    rest = "".join(
        f", and the process in time within {row.grouping} for {percent(row.share)}"
        for row in serial.itertuples()
    )
    opening = f"Of the variance that the columns leave, {listed(shares)}"
    return [f"{opening} (intraclass correlation){rest}."]


def tests_table(model: Estimator, rows: RowSource, groupings: list[Any], credit: str) -> Table:
    schema, samples = model_of(model).schema, [rows] * len(groupings)
    if len(schema.groupings) > 1:
        sample = rows.sample(MAX_ROWS)
        if is_costly(levels := schema.levels(sample.frame)):
            samples = [rows_to_test(sample, codes) for codes in levels.T[: len(groupings)]]
            credit += (
                " With so many crossed levels, each test uses a sample of a few thousand rows, and "
                "may miss a part that matters little."
            )
    frames: list[pd.DataFrame] = []
    for name, tested in zip(
        track(groupings, "Testing each part of the model"), samples, strict=True
    ):
        X, y, weights = tested.arguments
        tests = component_tests(model, X, y, grouping=name, sample_weight=weights)
        frames.append(
            tests.loc[["tasks"]].set_axis([f"tasks:{column_name(name)}"]) if frames else tests
        )
    frame = pd.concat(frames).dropna(how="all").rename_axis("part").reset_index()
    keys = ["tasks", *(each.index[0] for each in frames[1:])]
    spelling = {
        key: f"groups of {column_name(name)}" for key, name in zip(keys, groupings, strict=True)
    }
    frame["needed"] = np.where(frame["p_value"] < _SIGNIFICANCE, "yes", "not shown")
    # AIC and BIC draw the line elsewhere than 5% does, so people are given one verdict.
    return Table(
        "Is each part needed?",
        frame,
        "Each part is removed in turn, and is shown to be needed if p is below 0.05." + credit,
        {"p_value": "p"},
        shown=("part", "p_value", "needed"),
        spelling={"linear": "linear effects", "smooth": "curves"} | spelling,
    )
