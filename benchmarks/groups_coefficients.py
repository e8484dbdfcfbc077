"""Bias and coverage of the default's coefficients, in designs that invite a wrong answer."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from taskwise import AdditiveClassifier, AdditiveRegressor, TaskwiseWarning

from .harness import Headline, Section, Settings, Table

_RUNS = 400
_TITLE = "The default's coefficient of a treatment"


class Study(NamedTuple):
    model: Any
    X: pd.DataFrame  # with the column "treatment"
    y: np.ndarray
    truth: float


def _confounded(family: str, rng: np.random.Generator) -> Study:
    """Both extremes of a score are treated more often, and fare differently."""
    X = pd.DataFrame({"clinic": np.arange(900) // 30, "score": rng.normal(size=900)})
    bend, level = X["score"].to_numpy() ** 2, rng.normal(size=30)[X["clinic"]]
    X["treatment"] = rng.binomial(1, expit(bend - 1))
    if family == "binary":
        return Study(AdditiveClassifier("clinic"), X, rng.binomial(1, expit(bend - 1 + level)), 0)
    y = (
        rng.poisson(np.exp(0.3 * bend + level / 2))
        if family == "poisson"
        else rng.normal(bend + level)
    )
    return Study(AdditiveRegressor("clinic", family=family), X, y, 0)


def _dropout(rng: np.random.Generator) -> Study:
    """The treatment is time. A patient leaves after the first value above 1.2."""
    trend = rng.normal(size=(200, 1)) + rng.normal(0.18, 0.17, (200, 1)) * np.arange(6)
    y = rng.normal(trend, 0.35)
    is_high = y >= 1.2
    patient, visit = np.nonzero(np.cumsum(is_high, axis=1) - is_high == 0)
    X = pd.DataFrame({"patient": patient, "treatment": visit})
    return Study(AdditiveRegressor("patient"), X, y[patient, visit], 0.18)


def _spread(rng: np.random.Generator) -> Study:
    X = pd.DataFrame({"patient": np.arange(600) // 6, "treatment": np.arange(600) % 2})
    y = 10 * rng.lognormal(rng.normal(0, 0.6, 100)[X["patient"]] - 0.3 * X["treatment"], 0.3)
    return Study(AdditiveRegressor("patient"), X, y, 10 * np.exp(0.45 / 2) * np.expm1(-0.3))


def _subjects_and_items(rng: np.random.Generator) -> Study:
    subject, item = np.divmod(np.arange(288), 12)
    X = pd.DataFrame({"subject": subject, "item": item, "treatment": (subject + item) % 2})
    level, slope = (
        rng.normal(0, [1, 0.4], (24, 2))[subject].T + rng.normal(0, [0.5, 0.4], (12, 2))[item].T
    )
    y = rng.normal(level + slope * (X["treatment"] - 0.5))
    return Study(AdditiveRegressor(["subject", "item"]), X, y, 0)


def _centres(rng: np.random.Generator) -> Study:
    X = pd.DataFrame({"centre": np.arange(960) // 80, "treatment": np.arange(960) % 2})
    level, slope = rng.normal([-0.5, 0], 0.5, (12, 2))[X["centre"]].T
    y = rng.binomial(1, expit(level + slope * (X["treatment"] - 0.5)))
    return Study(AdditiveClassifier("centre"), X, y, 0)


DESIGNS: dict[str, Callable[[np.random.Generator], Study]] = {
    "Confounded by a curve": partial(_confounded, "gaussian"),
    "The same, binary": partial(_confounded, "binary"),
    "The same, counts": partial(_confounded, "poisson"),
    "Dropout after a high value": _dropout,
    "Spread that grows with the level": _spread,
    "Slopes by subject and by item": _subjects_and_items,
    "A binary trial in twelve centres": _centres,
}


def estimates(design: str, n_runs: int) -> pd.DataFrame:
    """For each run, the estimate's ``error``, its ``se``, and whether the interval ``covers``."""
    rows = []
    for rng in map(np.random.default_rng, range(n_runs)):
        model, X, y, truth = DESIGNS[design](rng)
        with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
            row = model.fit(X, y).summary().coefficients.loc["treatment"]
        rows.append((row["estimate"] - truth, row["se"], row["lower"] <= truth <= row["upper"]))
    return pd.DataFrame(rows, columns=["error", "se", "covers"])


def _measure(design: str, settings: Settings) -> Table:
    found = estimates(design, _RUNS)
    row = {"Design": design, "Bias": f"{found['error'].mean() / found['error'].std():+.2f}"}
    note = (
        f"Over {_RUNS} simulated studies each. Bias is in standard deviations of the estimate, "
        "with a standard error of 0.05; that of a coverage is 1.1 points."
    )
    return Table(
        _TITLE, note, [row | {"95% intervals cover": f"{100 * found['covers'].mean():.1f}"}]
    )


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    covers = tables[_TITLE]["95% intervals cover"].astype(float)
    measure = f"Coverage of 95% intervals for a treatment's effect, in {len(covers)} hard designs"
    return [Headline(measure, f"{covers.min():.1f}% to {covers.max():.1f}%", "")]


SECTION = Section(
    "Groups: adjusted coefficients",
    17,
    {f"design{at}": partial(_measure, name) for at, name in enumerate(DESIGNS, 1)},
    _summary,
    threads=1,
)
