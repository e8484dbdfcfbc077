"""Time and memory of the whole quantile continuum, beside peers that fit some of its levels."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

import numpy as np
import pandas as pd
from sklearn.linear_model import QuantileRegressor

from taskwise import QuantilePathRegressor
from taskwise.metrics import pinball_loss
from taskwise.metrics.scores import QUANTILES
from taskwise.tables.tasks import held_out

from .harness import (
    Headline,
    Row,
    Section,
    Table,
    Timing,
    installed,
    time_python,
    time_r,
    warm_seconds,
)
from .quantiles import lightgbm, read

LEVELS = [0.1, 0.5, 0.9]


def simulate(n_rows: int, n_columns: int = 10) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    mean = X @ rng.standard_normal(n_columns)
    return X, mean + (1 + 0.3 * np.abs(X[:, 0])) * rng.standard_normal(n_rows)


def fit_continuum(X: np.ndarray, y: np.ndarray, n_jobs: int | None = None) -> QuantilePathRegressor:
    model = QuantilePathRegressor(alpha=1, share=None, basis="linear", location=None, n_jobs=n_jobs)
    return model.fit(X, y)


# Each contender returns its intercept and coefficients at LEVELS, one level to a row.


def _ours(X: np.ndarray, y: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    corners = np.vstack([np.zeros(10), np.eye(10)])
    fits = fit_continuum(X, y, n_jobs).set_params(noncrossing=False).predict(corners, LEVELS).T
    return np.column_stack([fits[:, 0], fits[:, 1:] - fits[:, :1]])


def _scikit_learn(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    fits = (QuantileRegressor(quantile=level, alpha=0).fit(X, y) for level in LEVELS)
    return [np.r_[fit.intercept_, fit.coef_] for fit in fits]


def _statsmodels(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from statsmodels.api import QuantReg, add_constant

    return [QuantReg(y, add_constant(X)).fit(level).params for level in LEVELS]


def _rehline(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from rehline import plq_Ridge_Regressor

    # It minimises C × loss + ½‖β‖², so α = 1 is C = ½.
    models = (plq_Ridge_Regressor({"name": "QR", "qt": level}, C=0.5) for level in LEVELS)
    with warnings.catch_warnings(action="ignore"):
        return [np.r_[fit.intercept_, fit.coef_] for fit in (each.fit(X, y) for each in models)]


def time_pfnb(X: np.ndarray, y: np.ndarray, repeats: int) -> Timing:
    """From some random starts ``pfnb`` never ends. Those runs are dropped, in its favour."""
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for seed in range(20):
        setup = "suppressMessages(library(quantreg)); x <- cbind(1, as.matrix(rows[-ncol(rows)]))"
        call = f"{{set.seed({seed}); rq.fit.pfnb(x, rows$y, 1:99 / 100)}}"
        result = "value$coefficients[, c(10, 50, 90)]"
        limit = 6 + (2 + repeats) * X.size * X.shape[1] / 1_200_000
        with suppress(TimeoutExpired):
            return time_r(setup, call, result, repeats, limit, rows=table)
    raise RuntimeError("pfnb did not end from any start.")


def _excess_loss(X: np.ndarray, y: np.ndarray, ours: Timing, peer: Timing) -> str:
    def loss(timing: Timing) -> float:
        lines = np.reshape(timing.result, (len(LEVELS), -1))
        return pinball_loss(y, lines[:, 0] + X @ lines[:, 1:].T, quantiles=LEVELS)

    return f"{loss(ours) / loss(peer) - 1:+.0e}"


def _growth(max_rows: int) -> Table:
    rows: list[Row] = []
    before = np.nan
    for n_rows in (size for size in (10**3, 10**4, 10**5, 10**6) if size <= max_rows):
        X, y = simulate(n_rows)
        repeats = 5 if n_rows < 10**6 else 2
        ours, two = (time_python(_ours, X, y, n_jobs, repeats=repeats) for n_jobs in (1, 2))
        row = {"Rows": n_rows, **ours.cells(), "Growth": ours.warm / before if rows else ""}
        row["Faster on two threads"] = ours.warm / two.warm
        if installed("quantreg"):
            peer = time_pfnb(X, y, 3 if n_rows < 10**6 else 0)
            row |= {
                "`pfnb`, s": peer.warm,
                "Its MB": peer.megabytes,
                "Ratio": ours.warm / peer.warm,
            }
            row["Loss, relative"] = _excess_loss(X, y, ours, peer)
        if n_rows < 10**6:
            model = fit_continuum(X, y)
            row["Predict, s"] = warm_seconds(lambda: model.predict(X, QUANTILES))  # noqa: B023
        rows.append(row)
        before = ours.warm
    note = (
        "Ten normal columns, and noise whose spread follows one of them. taskwise fits every level "
        'with `alpha=1, share=None, basis="linear", location=None`, and quantreg\'s `pfnb` 99. '
        "Growth is the time over that of the row above. The loss is ours less the peer's, as a "
        "share of it, on the training rows at levels 0.1, 0.5 and 0.9; only ours has a penalty. "
        "Predicting is for all rows at 19 levels."
    )
    return Table("The whole continuum", note, rows)


def _python_peers(n_rows: int) -> Table:
    X, y = simulate(n_rows)
    ours = time_python(_ours, X, y)
    rows: list[Row] = [{"Fit": "taskwise, every level", **ours.cells()}]
    peers: dict[str, tuple[str, Callable[..., object], int]] = {
        "scikit-learn": ("sklearn", _scikit_learn, 0),
        "statsmodels": ("statsmodels", _statsmodels, 3),
        "ReHLine": ("rehline", _rehline, 3),
    }
    for name, (module, function, repeats) in peers.items():
        if installed(module):
            peer = time_python(function, X, y, repeats=repeats)
            figures = {
                "Ratio": ours.warm / peer.warm,
                "Loss, relative": _excess_loss(X, y, ours, peer),
            }
            rows.append({"Fit": f"{name}, 3 levels", **peer.cells(), **figures})
    return Table(
        "Python's linear quantile regressions", f"The same data, at {n_rows:,} rows.", rows
    )


def _default(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> np.ndarray:
    return QuantilePathRegressor().fit(X, y).predict(new, QUANTILES)


def _default_fit(folder: Path) -> Table:
    X, y = read(folder, "cps1988")
    test = held_out(len(y), 0)
    ours = time_python(_default, X[~test], y[~test], X[test])
    rows: list[Row] = [{"Fit": "taskwise", **ours.cells()}]
    if installed("lightgbm"):
        peer = time_python(lightgbm, X[~test], y[~test], X[test], repeats=1)
        rows.append({"Fit": "19 LightGBM models", **peer.cells(), "Ratio": ours.warm / peer.warm})
    return Table("The default fit on cps1988", "Tuning and predicting are included.", rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    last = tables["The whole continuum"].iloc[-1]
    peer = f"quantreg at 99 levels, {last['`pfnb`, s']:.3g} s" if "`pfnb`, s" in last else ""
    return [Headline(f"Every level of {last['Rows']:,} rows", f"{last['Warm, s']:.3g} s", peer)]


SECTION = Section(
    "Quantiles: speed",
    25,
    {
        "growth": lambda settings: _growth(settings.max_rows),
        "peers": lambda settings: _python_peers(min(settings.max_rows, 10**4)),
        "default": lambda settings: _default_fit(settings.data),
    },
    _summary,
    threads=1,
)
