"""How often each check of the residuals fires, on right models and on plainly wrong ones."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from taskwise import AdditiveRegressor
from taskwise.grouped import misfit
from taskwise.warnings import TaskwiseWarning

from .harness import Headline, Row, Section, Settings, Table

Draw = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # from η, as (groups, rows)
_TRIALS = 12
CHECKS = [misfit.ZEROS, misfit.OVERDISPERSION, misfit.UNDERDISPERSION, misfit.TAILS, misfit.SERIAL]
_SHAPES = [(20, 25), (80, 6), (250, 3), (1_000, 2)]  # groups, and rows in each


class Case(NamedTuple):
    options: dict[str, Any]
    draw: Draw
    wrong: str = ""  # the check that should fire
    shortest: int = 2  # group in which it could be told


def _series(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Of unit variance, with a correlation of 0.7 between neighbours."""
    shocks = random.normal(size=shape) * np.r_[1.0, np.full(shape[1] - 1, np.sqrt(1 - 0.7**2))]
    return lfilter([1.0], [1.0, -0.7], shocks)


def _poisson(eta: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.poisson(np.exp(eta + 1))


def _negative_binomial(eta: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.poisson(np.exp(eta + 1.5) * random.gamma(2, 0.5, eta.shape))


def _beta_binomial(eta: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.binomial(_TRIALS, random.beta(6 * expit(eta), 6 * expit(-eta)))


def _inflated(draw: Draw, eta: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return draw(eta, random) * (random.random(eta.shape) > 0.25)


_POISSON, _NB = {"family": "poisson"}, {"family": "negative_binomial"}
_BINOMIAL = {"family": "binomial", "trials": "trials"}
CASES = {
    "Gaussian": Case({}, lambda eta, r: eta + r.normal(size=eta.shape)),
    "Gaussian, large effects": Case({}, lambda eta, r: 4 * eta + r.normal(size=eta.shape)),
    "Poisson": Case(_POISSON, _poisson),
    "Poisson, rare": Case(_POISSON, lambda eta, r: _poisson(2 * eta - 2.5, r)),
    "Poisson, large effects": Case(_POISSON, lambda eta, r: _poisson(3 * eta - 0.7, r)),
    "Poisson, large counts": Case(_POISSON, lambda eta, r: _poisson(eta + 3, r)),
    "Negative binomial": Case(_NB, _negative_binomial),
    "Binomial": Case(_BINOMIAL, lambda eta, r: r.binomial(_TRIALS, expit(2 * eta - 1))),
    "Binary": Case({"family": "binomial"}, lambda eta, r: r.binomial(1, expit(2 * eta))),
    "Gamma": Case({"family": "gamma"}, lambda eta, r: np.exp(eta) * r.gamma(2, size=eta.shape)),
    "Zero-inflated Poisson": Case(_POISSON | {"zeros": "inflated"}, partial(_inflated, _poisson)),
    "Beta-binomial": Case(_BINOMIAL | {"family": "beta_binomial"}, _beta_binomial),
    "Student's t": Case({"family": "student_t"}, lambda eta, r: eta + r.standard_t(3, eta.shape)),
    "AR(1), with `time`": Case(
        {"time": "visit"}, lambda eta, r: eta + _series(eta.shape, r), "", 3
    ),
    "Poisson, a quarter more zeros": Case(_POISSON, partial(_inflated, _poisson), misfit.ZEROS),
    "Negative binomial, a quarter more zeros": Case(
        _NB, partial(_inflated, _negative_binomial), misfit.ZEROS
    ),
    "Negative binomial as Poisson": Case(_POISSON, _negative_binomial, misfit.OVERDISPERSION),
    "Beta-binomial as binomial": Case(
        _BINOMIAL,
        _beta_binomial,
        misfit.OVERDISPERSION,
    ),
    "Half the variance of a Poisson": Case(
        _POISSON,
        lambda eta, r: r.binomial(np.round(2 * np.exp(eta + 1.5)).astype(int), 0.5),
        misfit.UNDERDISPERSION,
    ),
    "t on 3 df as Gaussian": Case(
        {}, lambda eta, r: eta + r.standard_t(3, eta.shape), misfit.TAILS
    ),
    "AR(1) of 0.7, Gaussian": Case(
        {}, lambda eta, r: eta + _series(eta.shape, r), misfit.SERIAL, 3
    ),
    "AR(1) of 0.7, Poisson": Case(
        _POISSON,
        lambda eta, r: _poisson(eta + 1 + 0.6 * _series(eta.shape, r), r),
        misfit.SERIAL,
        6,
    ),
}


def fired(case: Case, shape: tuple[int, int], seed: int, *, plain: bool) -> list[bool]:
    """Which checks fire on one data set, whose groups differ by a standard deviation of 0.5."""
    random = np.random.default_rng(seed)
    group, visit = np.indices(shape)
    skewed = np.minimum(random.lognormal(0, 0.7, shape), 6.0)
    between = random.exponential(size=shape[0])[group]
    eta = 0.3 * (skewed - between) + 0.3 * visit / shape[1] + random.normal(0, 0.5, shape[0])[group]
    columns = {"group": group, "visit": visit, "skewed": skewed, "between": between}
    X = pd.DataFrame({name: each.ravel() for name, each in columns.items()})
    X = X.assign(trials=_TRIALS) if "trials" in case.options else X
    model = AdditiveRegressor(
        "group", **case.options, **{"smooth": [], "varying": []} if plain else {}
    )
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        notes = model.fit(X, case.draw(eta, random).ravel()).summary().notes
    return [any(note.startswith(check) for note in notes) for check in CHECKS]


def _rates(plain: bool, settings: Settings) -> list[Table]:
    n_seeds, right, wrong = settings.n_seeds // (2 if plain else 10), list[Row](), list[Row]()
    for name, case in CASES.items():
        shapes = [shape for shape in _SHAPES if shape[1] >= case.shortest]
        rates = 100 * np.mean(
            [[fired(case, each, seed, plain=plain) for each in shapes] for seed in range(n_seeds)],
            axis=0,
        )
        row = {"Data": name, "Model": "Plain" if plain else "Default", "Fits a design": n_seeds}
        if case.wrong:
            own = zip(shapes, rates[:, CHECKS.index(case.wrong)], strict=True)
            wrong.append(row | {f"{m:,} × {n}": rate for (m, n), rate in own})
        else:
            checks = zip(CHECKS, rates.mean(axis=0), strict=True)
            row |= {check.removesuffix(":"): rate for check, rate in checks}
            right.append(row | {"Worst in one design": rates.max()})
    designs = ", ".join(f"{m:,} × {n}" for m, n in _SHAPES)
    note = (
        f"Per cent of fits with each note, over four designs of groups × rows: {designs}. Each has "
        "fitted effects, a trend, and two skewed columns, one of them constant within groups."
    )
    return [
        Table("False alarms", note, right),
        Table("Wrong models", "Per cent of fits that name the fault, in each design.", wrong),
    ]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    worst = tables["False alarms"][[check.removesuffix(":") for check in CHECKS]].max(axis=None)
    return [Headline("False alarms of a check of the residuals", f"at most {worst:.1f}%", "")]


SECTION = Section(
    "Groups: checks of the residuals",
    18,
    {"plain": partial(_rates, True), "default": partial(_rates, False)},
    _summary,
    threads=1,
)
