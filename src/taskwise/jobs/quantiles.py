"""Findings for a quantile path: held-out loss and coverage, and effects at each level."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..metrics.scores import QUANTILES, pinball_loss
from ..tables.data import Data
from ..tables.encoding import column_name
from ..tables.inputs import find_column
from ..warnings import UNSEEN, expecting
from ..wording import count
from . import baselines, paths
from .findings import Findings, Table, label, percent, versus
from .holdout import fit_afresh

_SHOWN_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)


def quantile_findings(model: Any, rows: Data, seed: int) -> Findings:
    key = model.task if model.task is not None else getattr(model.location, "task", None)
    task = None if key is None else find_column(rows.frame, key, "task")
    levels = _within(QUANTILES, model.quantile_range)
    train, test = rows.split(seed, None if task is None else rows.frame[task])
    with expecting(*UNSEEN):
        ours = fit_afresh(model, train).predict(test.frame, quantiles=levels)
    predictions = {"taskwise": ours, **_baselines(model, train, test, task, levels)}

    part = "a quarter of all" if task is None else f"a quarter of each {column_name(task)}"
    scores = _scores(predictions, test, levels, part, model.log_target)
    loss, coverage = scores.frame["pinball_loss"], scores.frame["coverage"]
    sentences = [
        f"On held-out rows the pinball loss is {versus(loss[0], loss[1])} that of a linear model "
        f"with one spread for all rows, and {versus(loss[0], loss[2])} that of ignoring the "
        "columns.",
        f"The interval from the {_level(levels[0])} to the {_level(levels[-1])} quantile covers "
        f"{percent(coverage[0])} of held-out rows; it aims at {_level(levels[-1] - levels[0])}.",
    ]
    scale = f"log {rows.target}" if model.log_target else rows.target
    effects = paths.effects_table(
        model,
        {_level(level): level for level in _within(_SHOWN_LEVELS, model.quantile_range)},
        "Effects, from low quantiles to high",
        f"that quantile of {scale}",
    )
    shared = paths.shared_tables(model, "the quantiles")
    sentences += [
        *_spread(model, rows, levels),
        *paths.leading_columns(shared, "The spread depends"),
    ]
    sentences.append(paths.certificate(model))

    tables = {
        "held_out": scores,
        "effects": effects,
        "calibration": _calibration(ours, test, levels),
        **shared,
    }
    facts = {"log_target": model.log_target, **paths.solver_facts(model)}
    title = f"Quantiles of {rows.target}"
    if task is not None:
        facts["task"] = column_name(task)
        title += f" by {facts['task']}"
        tables["tasks"] = _tasks(model, rows, task)
    title += f": {count(len(rows), 'row')}"
    return Findings("quantiles", title, sentences, tables, facts, model)


def _level(level: float) -> str:
    return f"{100 * level:.4g}%"


def _within(levels: tuple[float, ...], fitted: tuple[float, float]) -> np.ndarray:
    """Those of the usual levels that were fitted or, in a narrow range, as many across it."""
    inside = np.array([level for level in levels if fitted[0] <= level <= fitted[1]])
    return inside if len(inside) > 2 else np.linspace(*fitted, len(levels) + 2)[1:-1]


def _baselines(
    model: Any, train: Data, test: Data, task: Hashable | None, levels: np.ndarray
) -> dict[str, np.ndarray]:
    def quantiles_of(values: np.ndarray) -> np.ndarray:
        return np.quantile(values, levels, weights=train.weights, method="inverted_cdf")

    y = np.log(train.y) if model.log_target else train.y
    known, new = baselines.encode(model, train, test, exclude=task)
    line = baselines.linear_regression(known, y, train.weights)
    shifted = line.predict(new)[:, None] + quantiles_of(y - line.predict(known))
    return {
        "linear model, one spread": np.exp(shifted) if model.log_target else shifted,
        "ignoring the columns": np.tile(quantiles_of(train.y), (len(test), 1)),
    }


def _scores(
    predictions: dict[str, np.ndarray], test: Data, levels: np.ndarray, part: str, logged: bool
) -> Table:
    records = []
    for name, each in predictions.items():
        record: dict[str, Any] = {"model": name}
        record["pinball_loss"] = pinball_loss(test.y, each, levels, sample_weight=test.weights)
        if logged:
            record["log_pinball_loss"] = pinball_loss(
                np.log(test.y), np.log(each), levels, sample_weight=test.weights
            )
        record["coverage"] = test.mean((each[:, 0] <= test.y) & (test.y <= each[:, -1]))
        record["width"] = test.mean(each[:, -1] - each[:, 0])
        records.append(record)
    aim = _level(levels[-1] - levels[0])
    return Table(
        "Held-out score",
        pd.DataFrame(records),
        f"On {count(len(test), 'row')} held out, {part}. The loss is the mean over "
        f"{len(levels)} levels; lower is better. All else is from a refit on all rows.",
        {"log_pinball_loss": "in logs", "coverage": f"{aim} covers"},
        percent=("coverage",),
    )


def _calibration(predictions: np.ndarray, test: Data, levels: np.ndarray) -> Table:
    below = [test.mean(test.y <= column) for column in predictions.T]
    frame = pd.DataFrame({"quantile": levels, "below": below})
    return Table(
        "Calibration",
        frame,
        "The share of held-out rows at or below each predicted quantile, which it should equal.",
        {"below": "rows below"},
        percent=("quantile", "below"),
        brief=frame.head(0),
    )


def _spread(model: Any, rows: Data, levels: np.ndarray) -> list[str]:
    """Whether the rows differ in uncertainty, which is what a single spread would miss."""
    sample = rows.frame.iloc[:: max(1, len(rows.frame) // 5000)]
    ends = model.predict(sample, quantiles=levels[[0, -1]])
    narrow, wide = np.quantile(ends[:, 1] - ends[:, 0], [0.05, 0.95])
    if not narrow > 0:
        return []
    if wide < 1.1 * narrow:
        return ["That interval is about equally wide for all rows."]
    return [f"It is {wide / narrow:.1f} times as wide for the least certain rows as for the most."]


def _tasks(model: Any, rows: Data, task: Hashable) -> Table:
    levels = _within(_SHOWN_LEVELS, model.quantile_range)
    levels = levels[[0, len(levels) // 2, -1]]
    names = [_level(level) for level in levels]
    predictions = pd.DataFrame(model.predict(rows.frame, quantiles=levels), columns=names)
    sums = predictions.mul(rows.weights, axis=0).assign(n=rows.weights)
    sums = sums.groupby(rows.frame[task].rename("task"), sort=False, observed=True).sum()
    frame = sums[names].div(sums["n"], axis=0).sort_values(names[1], ascending=False)
    frame.insert(0, "n", rows.frame[task].value_counts())
    frame = frame.reset_index()
    return Table(
        f"Each {label(column_name(task))}, from highest to lowest",
        frame,
        f"The predicted quantiles of {rows.target}, averaged over the task's own rows.",
        {"task": column_name(task), "n": "rows"},
        labels=("task",),
        brief=frame if len(frame) <= 12 else pd.concat([frame.head(3), frame.tail(3)]),
    )
