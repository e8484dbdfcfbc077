"""The pictures of each job's report, drawn for a wide page and for a phone."""

from collections.abc import Iterator

from ..jobs.findings import Findings, Table
from ..jobs.money import MODELS
from ..paths.core.base import PathEstimator
from ..plots import (
    BacktestDisplay,
    CalibrationDisplay,
    CostCurveDisplay,
    DriversDisplay,
    EffectPathDisplay,
    GainsDisplay,
    QuantileFanDisplay,
    RepresentationDisplay,
)
from ..plots.effect_path import find_effects, outcome
from ..plots.quantile_fan import find_fan
from ..plots.representation import find_shares
from ..tables.data import Data
from ..tables.encoding import column_name
from ..warnings import DataWarning, expecting
from .forecast_pictures import forecast_pictures
from .group_pictures import group_pictures
from .picture import Picture

WIDE, NARROW = 7.6, 3.6  # inches; the page shows the text of either at about 12 pixels
_MOST_DRIVERS, _MOST_PANELS = 12, 6
_SLOPES = (
    "A level line shifts the whole distribution, a rising one also widens it, and a falling one "
    "narrows it."
)
_MOST_ROWS = 100_000  # fetched from a cluster


def pictures_for(findings: Findings) -> list[Picture]:
    if findings.job == "forecast":
        return list(forecast_pictures(findings))
    jobs = {"groups": group_pictures, "quantiles": _quantiles, "costs": _costs, "drift": _drift}
    rows = findings.rows if findings.rows.is_local else findings.rows.sample(_MOST_ROWS)
    return list(jobs[findings.job](findings, rows))


def _quantiles(findings: Findings, rows: Data) -> Iterator[Picture]:
    model = findings.model
    fan, data = find_fan(model, rows.frame, rows.y, None, None, rows.weights)
    yield Picture(
        f"The range of {rows.target} by {column_name(fan.index.name)}",
        "Each band lies between two predicted quantiles, and each dot is a row."
        + " The other columns vary as they do in the data." * (rows.frame.shape[1] > 1),
        QuantileFanDisplay(fan, data=data, log_scale=model.log_target, target_name=rows.target),
    )
    yield from _drivers(findings, "pinball loss")
    drivers = findings.tables["drivers"].frame.head(_MOST_PANELS)
    if "effects" in findings.tables and findings.tables["effects"].is_for_people:
        with expecting(DataWarning):  # the findings have given these cautions
            yield from list(_effects(
                findings, rows, "How each effect changes from low quantiles to high",
                f"{_SLOPES} The bands are 90% bootstrap intervals.",
            ))  # fmt: skip
    elif len(drivers):
        levels = [key for key in drivers if key.endswith("%")]
        changes = drivers.melt("column", levels, "at", "estimate").rename(
            columns={"column": "term"}
        )
        changes = changes.assign(at=changes["at"].str[:-1].astype(float) / 100, spread=1.0)
        yield Picture(
            "How each column moves the low quantiles and the high",
            f"The change in each quantile of {rows.target} as the column goes from its low value "
            f"to its high one, as in the table of drivers. {_SLOPES}",
            EffectPathDisplay(changes, at_name="quantile", target_name=rows.target),
        )
    tails = findings.tables["tails"]
    if len(frame := tails.frame.dropna().head(_MOST_DRIVERS).set_index("column")) > 1:
        yield Picture(tails.title, tails.note, DriversDisplay(frame))


def _drivers(findings: Findings, loss: str) -> Iterator[Picture]:
    frame = findings.tables["drivers"].frame.set_index("column")
    if len(frame) > 1:
        yield Picture(
            "What drives the predictions",
            "Each bar has two standard errors on either side, and is grey where they reach zero."
            + f" Of {len(frame):,} columns, the first {_MOST_DRIVERS} are drawn."
            * (len(frame) > _MOST_DRIVERS),
            DriversDisplay(
                frame.head(_MOST_DRIVERS),
                value_name=f"rise in held-out {loss} when the column is shuffled",
            ),
        )


def _cost_curve(tables: dict[str, Table]) -> Picture:
    title, ranked = "What the decisions cost", ["taskwise", "logistic", "boosted", "constant"]
    if "by_price" not in tables:
        return Picture(
            title,
            "On held-out rows, where a false negative costs 1 minus what a false positive does. "
            "Lower is better.",
            CostCurveDisplay(
                tables["by_cost"].frame.set_index("cost")[ranked].rename(columns=MODELS)
            ),
        )
    frame = tables["by_price"].frame
    total, own = frame["false_positive"] + frame["false_negative"], frame.iloc[len(frame) // 2]
    losses = frame[ranked].div(total, axis=0).set_axis(frame["false_positive"] / total)
    return Picture(
        title,
        "On held-out rows and with no budget, were a false positive cheaper or dearer than you "
        "said. A cost that differs by row is named by its mean. Lower is better.",
        CostCurveDisplay(
            losses.rename(columns=MODELS),
            false_positive=own["false_positive"],
            false_negative=own["false_negative"],
        ),
    )


def _costs(findings: Findings, rows: Data) -> Iterator[Picture]:
    tables, name = findings.tables, findings.facts.get("positive")
    if "classes" in findings.facts:
        yield from _drivers(findings, "log loss")
        yield Picture(
            "Whether the probabilities come true",
            "For each held-out row's likeliest class. About one interval in ten misses the line.",
            CalibrationDisplay(tables["calibration"].frame, class_name="the likeliest class"),
        )
        return
    yield _cost_curve(tables)
    yield from _drivers(findings, "cost per row")
    if "gains" in tables:
        curves = tables["gains"].frame.set_index("flagged").rename(columns=MODELS)
        yield Picture(
            "What a budget catches",
            "Held-out rows are flagged in the order of their probabilities. Higher is better.",
            GainsDisplay(curves, positive_rate=findings.facts["positive_rate"], class_name=name),
        )
    yield Picture(
        "Whether the probabilities come true",
        "On held-out rows. About one interval in ten misses the line by chance.",
        CalibrationDisplay(tables["calibration"].frame, class_name=name),
    )
    if "effects" in tables and tables["effects"].is_for_people:
        yield from _effects(
            findings,
            rows,
            "How each effect changes with the cost",
            "An effect falls to zero where one answer is best for all rows.",
        )
        yield from _shared(findings.model, "the classifiers")


def _drift(findings: Findings, rows: Data) -> Iterator[Picture]:
    classifies = hasattr(findings.model, "classes_")
    table = findings.tables["errors"]
    errors = table.frame.set_index("at").rename_axis(findings.facts["time"])
    yield Picture(
        "The error over time",
        "On the held-out rows, each predicted from earlier ones alone. Lower is better.",
        BacktestDisplay(errors.rename(columns=table.headings), classifies=classifies),
    )
    yield from _effects(
        findings,
        rows,
        f"How each effect has moved over {findings.facts['time']}",
        "Slow movements are drift; quick ones are mostly the noise of a short window.",
    )
    yield from _shared(findings.model, "all times")


def _effects(findings: Findings, rows: Data, title: str, caption: str) -> Iterator[Picture]:
    n_terms = len(findings.tables["effects"].frame)
    if not n_terms:
        return
    effects, at_name = find_effects(findings.model, None, None, "auto")
    shown, target = effects["term"].nunique(), outcome(findings.model, rows.target)
    part = ", the most important first and each on its own scale" * (shown > 1)
    part += f" ({shown} of {n_terms:,} terms)" * (shown < n_terms)
    yield Picture(
        title,
        f"The change in {target} for one unit more of each term{part}. {caption}",
        EffectPathDisplay(effects, at_name=at_name, target_name=target),
    )


def _shared(model: PathEstimator, across: str) -> Iterator[Picture]:
    if model.direction_shares_.empty or len(shares := find_shares(model, 12)) < 2:
        return
    caption = "A direction is a blend of columns; the fewer that matter, the more is shared."
    if model.column_shares_ is not None:
        caption = f"Each bar is one column's part. {caption}"
    yield Picture(f"What {across} have in common", caption, RepresentationDisplay(shares))
