"""The accuracy of the quantile path beside quantreg and LightGBM."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise import QuantilePathRegressor
from taskwise.metrics import pinball_loss
from taskwise.metrics.scores import QUANTILES
from taskwise.tables.tasks import held_out

from .harness import Headline, Section, Settings, Table, installed, run_r

# The target, the columns left out, and the number of splits.
DATA = {
    "cps1988": ("wage", [], 1),
    "bone": ("spnbmd", ["idnum"], 10),
    "mcycle": ("accel", [], 10),
    "engel": ("foodexp", [], 10),
}

_QUANTREG = """
suppressMessages(library(quantreg))
for (df in c(SIZES)) {
  terms <- sapply(setdiff(names(train), "y"), function(name)
    if (df > 1 && is.numeric(train[[name]])) sprintf("splines::ns(%s, %d)", name, df) else name)
  fit <- suppressWarnings(rq(reformulate(terms, "y"), 1:19 / 20, train, method = "fn"))
  cat(format(t(predict(fit, test)), digits = 10), "")
}
"""
SPLINE_SIZES = (3, 5, 8, 12)


def quantreg(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, sizes: Sequence[int]) -> np.ndarray:
    """Predict 19 levels with natural splines of each size, in degrees of freedom; 1 is linear."""
    code = _QUANTREG.replace("SIZES", ", ".join(map(str, sizes)))
    output = run_r(code, train=X.assign(y=y), test=new)
    return np.array(output.split(), dtype=float).reshape(len(sizes), len(new), -1)


def lightgbm(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> np.ndarray:
    """Predict with one model a level, each stopped early on a quarter of the training rows."""
    from lightgbm import LGBMRegressor, early_stopping

    stop, columns = held_out(len(y), seed=1), []
    for level in QUANTILES:
        model = LGBMRegressor(objective="quantile", alpha=level, n_estimators=1000, verbose=-1)
        model.set_params(learning_rate=0.05, num_leaves=15).fit(
            X[~stop],
            y[~stop],
            eval_X=X[stop],
            eval_y=y[stop],
            callbacks=[early_stopping(30, verbose=False)],
        )
        columns.append(model.predict(new))
    return np.column_stack(columns)


def read(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    target, dropped, _ = DATA[name]
    X = pd.read_csv(folder / f"{name}.csv").drop(columns=dropped)
    y = X.pop(target)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, np.log(y) if name == "cps1988" else y


def _compare(folder: Path, name: str) -> dict[str, object]:
    X, y = read(folder, name)
    # The columns of cps1988 have too few values for the larger splines.
    sizes = (1, *SPLINE_SIZES[: 1 if name == "cps1988" else None])
    results = []
    for seed in range(DATA[name][2]):
        test = held_out(len(y), seed)
        arguments = (X[~test], y[~test], X[test])
        model = QuantilePathRegressor().fit(*arguments[:2])
        made = [("taskwise", 0, model.predict(X[test], QUANTILES))]
        if installed("quantreg"):
            for df, quantiles in zip(sizes, quantreg(*arguments, sizes), strict=True):
                made.append(("quantreg, best splines" if df > 1 else "quantreg", df, quantiles))
        if installed("lightgbm"):
            made.append(("LightGBM", 0, lightgbm(*arguments)))
        for who, df, quantiles in made:
            crossed = (np.diff(quantiles) < 0).any(axis=1).mean()
            results.append((who, df, pinball_loss(y[test], quantiles), crossed))
    frame = pd.DataFrame(results, columns=["who", "df", "loss", "crossed"])
    means = frame.groupby(["who", "df"], sort=False).mean()
    best = means.loc[means["loss"].groupby("who", sort=False).idxmin()].droplevel("df")
    cells = {who: f"{loss:#.4g} ({crossed:.0%})" for who, loss, crossed in best.itertuples()}
    ratio = best.loc["taskwise", "loss"] / best["loss"].drop("taskwise").min()
    return {"Data": name, **cells, "Loss over the best peer's": f"{ratio:.3f}"}


def _accuracy(name: str, settings: Settings) -> Table:
    note = (
        "The mean over levels 0.05, 0.10, ..., 0.95 and ten splits; one for cps1988, whose target "
        "is the log wage. In brackets are the test rows on which quantiles cross. quantreg's "
        "splines are the best of four sizes on the test rows. LightGBM has a model for each level, "
        "stopped early on a quarter of the training rows."
    )
    return Table("Pinball loss", note, [_compare(settings.data, name)])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    ratios = tables["Pinball loss"]["Loss over the best peer's"].astype(float)
    measure = f"Pinball loss over the best peer's, on {len(ratios)} data sets"
    return [Headline(measure, f"{ratios.min():.3f} to {ratios.max():.3f}", "quantreg, LightGBM")]


SECTION = Section(
    "Quantiles: beside quantreg",
    22,
    {name: partial(_accuracy, name) for name in DATA},
    _summary,
    threads=1,
)
