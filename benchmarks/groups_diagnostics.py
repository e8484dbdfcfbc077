"""The diagnostics of every family and kind of grouping: exactness, error rates and cost."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from taskwise import AdditiveRegressor, DataWarning, task_influence
from taskwise.tables.data import Data
from taskwise.warnings import UNSEEN, expecting

FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")
# The groupings, and the one that is questioned.
KINDS: dict[str, tuple[list[str], str]] = {
    "single": (["a"], "a"),
    "inner": (["a", "outer"], "a"),
    "outer": (["a", "outer"], "outer"),
    "crossed": (["a", "b"], "a"),
    "crossing": (["a", "b"], "b"),
}


class Case(NamedTuple):
    family: str
    kind: str = "single"
    n_levels: int = 40  # of the grouping "a"
    n_rows: int = 8  # in each of them
    intercept: float = 0.0
    sd: float = 0.6  # of each grouping's effects
    trials: int = 1
    slope_sd: float = 0.0

    @property
    def grouping(self) -> str:
        return KINDS[self.kind][1]

    def model(self, *, plain: bool = True) -> AdditiveRegressor:
        trials = "trials" if self.family == "binomial" else None
        model = AdditiveRegressor(KINDS[self.kind][0], family=self.family, trials=trials)
        model.set_params(linear=["x", "z"], smooth=[] if plain else ["x", "z"])
        return model.set_params(varying=["x"] * (self.slope_sd > 0) if plain else "all")

    def simulate(
        self, seed: int, planted: float = 0.0, absent: str | None = "smooth"
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The first two levels of the questioned grouping are moved by ± ``planted``."""
        rng, n = np.random.default_rng(seed), self.n_levels * self.n_rows
        a = np.repeat(np.arange(self.n_levels), self.n_rows)
        X = pd.DataFrame({"a": a, "outer": a // 4, "b": rng.integers(0, self.n_levels // 2, n)})
        X = X.assign(x=rng.normal(size=n), z=rng.uniform(-1, 1, n), trials=self.trials)
        eta = self.intercept + 0.5 * X["x"].to_numpy() * (absent != "linear")
        eta += (1.5 * X["z"].to_numpy() ** 2 - 0.5) * (absent != "smooth")
        eta += rng.normal(0, self.slope_sd, self.n_levels)[a] * X["x"].to_numpy()
        for name in KINDS[self.kind][0]:
            effects = rng.normal(0, self.sd, self.n_levels)
            if name == self.grouping:
                effects *= absent != "tasks"
                effects[:2] = [planted, -planted] if planted else effects[:2]
            eta += effects[X[name]]
        mean = np.exp(eta)
        draw: dict[str, Callable[[], np.ndarray]] = {
            "gaussian": lambda: rng.normal(eta),
            "binomial": lambda: rng.binomial(self.trials, expit(eta)),
            "poisson": lambda: rng.poisson(mean),
            "negative_binomial": lambda: rng.poisson(mean * rng.gamma(2, 1 / 2, n)),
            "gamma": lambda: mean * rng.gamma(2, 1 / 2, n),
        }
        return X, draw[self.family]().astype(float)


def fit_quietly(model: Any, X: pd.DataFrame, y: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # levels of only zeros, and the like
        return model.fit(X, y)


def deletion_errors(
    model: Any, X: pd.DataFrame, y: np.ndarray, grouping: str, most: int = 12
) -> np.ndarray:
    """For some levels, the error of the change in deviance over its bound: 2% of it, or 0.01.

    The oracle fits all the other rows again at the same variances, and predicts every row.
    """
    value, data = model.model_, Data.read(X, y)
    family, size, scale = value.likelihood, value.reader.size(X), value.target.scale

    def deviance(mean: np.ndarray) -> float:
        return float(family.deviance(y, size, mean).sum() / scale**2)

    full, null = deviance(value.predict(X)), deviance(size * y.sum() / size.sum())
    table = task_influence(model, X, y, grouping=grouping, tests=False).table
    levels = table.index[:: -(-len(table) // most)]
    exact = np.empty(len(levels))
    for at, level in enumerate(levels):
        others = X[grouping] != level
        as_new = X.assign(**{grouping: X[grouping].where(others, -1)})
        with expecting(*UNSEEN):
            exact[at] = deviance(value.refit(data.take(others.to_numpy())).predict(as_new)) - full
    error = np.abs(null * table.loc[levels, "ev_drop"].to_numpy() - exact)
    return error / np.maximum(0.02 * np.abs(exact), 0.01)


def flagged(case: Case, seed: int, planted: float) -> list[int]:
    X, y = case.simulate(seed, planted)
    model = fit_quietly(case.model(), X, y)
    return task_influence(model, X, y, grouping=case.grouping).outliers()
