"""Simulated ratings, excess zeros, shares, claims and wild values, with known coefficients."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from taskwise import AdditiveClassifier, AdditiveRegressor, TaskwiseWarning

PLAIN = {"smooth": [], "varying": []}
GRADES, _THRESHOLDS = ["poor", "fair", "good", "best"], [-1.0, 0.3, 1.6]
_SLOPES = {"arm[b]": 0.5, "x": -0.4}
_ZEROS = {"zero:intercept": -0.8, "zero:x": 0.7}

Draw = Callable[[np.ndarray, pd.DataFrame, np.random.Generator], np.ndarray]


class Kind(NamedTuple):
    options: dict[str, Any]
    draw: Draw  # from η and the rows
    intercept: float = 0.0

    @property
    def truth(self) -> pd.Series:
        if "order" in self.options:
            names = map("{}|{}".format, GRADES, GRADES[1:])
            return pd.Series(dict(zip(names, _THRESHOLDS, strict=True)) | _SLOPES)
        zeros = _ZEROS if "zeros" in self.options else {}
        return pd.Series({"intercept": self.intercept} | _SLOPES | zeros)

    def model(self, task: Any = "group", **options: Any) -> Any:
        kind = AdditiveRegressor if "family" in self.options else AdditiveClassifier
        return kind(task, **self.options | options)

    def fit(self, X: pd.DataFrame, y: np.ndarray, **options: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
            return self.model(**options).fit(X, y)

    def simulate(
        self, seed: int, n_groups: int = 50, size: int = 8, bend: float = 0.0, sd: float = 0.6
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """``arm`` is constant within groups. ``x`` is skewed, and confounded with it."""
        rng, group = np.random.default_rng(seed), np.repeat(np.arange(n_groups), size)
        x = (rng.gamma(6, size=len(group)) - 6) / np.sqrt(6) + 0.5 * (group % 2)
        X = pd.DataFrame({"group": group, "arm": np.array(["a", "b"])[group % 2], "x": x})
        if {"exposure", "trials"} & self.options.keys():
            X["n"] = rng.integers(2, 12, len(x)) / (4 if "exposure" in self.options else 1)
        eta = self.intercept + _SLOPES["arm[b]"] * (group % 2) + _SLOPES["x"] * x
        eta += bend * np.cos(2 * x) + rng.normal(0, sd, n_groups)[group]
        return X, self.draw(eta, X, rng)


def _counts(shape: float | None, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(np.exp(eta) * (rng.gamma(shape, 1 / shape, len(eta)) if shape else 1.0))


def _positive(shape: float | None, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    y = np.zeros(len(eta))
    while (left := y == 0).any():
        y[left] = _counts(shape, eta[left], rng)
    return y


def _with_zeros(family: str, zeros: str, draw: Callable[..., np.ndarray]) -> Kind:
    def mixed(eta: np.ndarray, X: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        chance = expit(_ZEROS["zero:intercept"] + _ZEROS["zero:x"] * X["x"].to_numpy())
        return draw(eta, rng) * (rng.random(len(eta)) > chance)

    return Kind({"family": family, "zeros": zeros, "zero_columns": ["x"]}, mixed, 1.3)


def _share(eta: np.ndarray, X: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    return rng.beta(8 * expit(eta), 8 * expit(-eta)).clip(1e-12, 1 - 1e-12)


def _claims(eta: np.ndarray, X: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """The power is 1.5, and the dispersion 20."""
    root = np.sqrt(X["n"].to_numpy() * np.exp(eta))
    return rng.gamma(rng.poisson(root / 10), 10 * root)


KINDS = {
    "ordinal": Kind(
        {"order": GRADES},
        lambda eta, X, rng: np.array(GRADES)[np.searchsorted(_THRESHOLDS, rng.logistic(eta))],
    ),
    "probit": Kind({"link": "probit"}, lambda eta, X, rng: rng.binomial(1, ndtr(eta))),
    "cloglog": Kind(
        {"family": "binomial", "link": "cloglog", "trials": "n"},
        lambda eta, X, rng: rng.binomial(X["n"].astype(int), -np.expm1(-np.exp(eta))),
        -1.0,
    ),
    "inflated_poisson": _with_zeros("poisson", "inflated", lambda *a: _counts(None, *a)),
    "inflated_negative_binomial": _with_zeros(
        "negative_binomial", "inflated", lambda *a: _counts(3, *a)
    ),
    "hurdle_poisson": _with_zeros("poisson", "hurdle", lambda *a: _positive(None, *a)),
    "hurdle_negative_binomial": _with_zeros(
        "negative_binomial", "hurdle", lambda *a: _positive(3, *a)
    ),
    "hurdle_gamma": _with_zeros("gamma", "hurdle", lambda eta, rng: rng.gamma(2, np.exp(eta) / 2)),
    "beta": Kind({"family": "beta"}, _share, -0.5),
    "beta_binomial": Kind(
        {"family": "beta_binomial", "trials": "n"},
        lambda eta, X, rng: rng.binomial(X["n"].astype(int), _share(eta, X, rng)),
        -0.5,
    ),
    "tweedie": Kind({"family": "tweedie", "exposure": "n"}, _claims, 4.5),
    "student_t": Kind(
        {"family": "student_t"}, lambda eta, X, rng: eta + 0.7 * rng.standard_t(3, len(eta)), 10.0
    ),
}
