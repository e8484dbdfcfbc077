"""The quantile path beside quantreg and LightGBM."""

from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor, early_stopping

from taskwise import QuantilePathRegressor
from taskwise.metrics import pinball_loss
from taskwise.metrics.scores import QUANTILES
from taskwise.report.holdout import held_out

from .harness import options, print_table, run_python, run_r, seconds, warm_seconds

# The target, the columns left out, and the number of splits.
DATA = {
    "cps1988": ("wage", [], 1),
    "bone": ("spnbmd", ["idnum"], 10),
    "mcycle": ("accel", [], 10),
    "engel": ("foodexp", [], 10),
}

_QUANTREG = """
suppressMessages(library(quantreg))
terms <- sapply(setdiff(names(train), "y"), function(name)
  if (DF > 1 && is.numeric(train[[name]])) sprintf("splines::ns(%s, df = DF)", name) else name)
fit <- suppressWarnings(rq(reformulate(terms, "y"), 1:19 / 20, train, method = "fn"))
cat(format(t(predict(fit, test)), digits = 10))
"""
_PFNB = """
suppressMessages(library(quantreg))
x <- cbind(1, as.matrix(rows[names(rows) != "y"]))
set.seed(SEED)
cat(system.time(suppressWarnings(rq.fit.pfnb(x, rows$y, 1:99 / 100)))[3])
"""
SPLINE_SIZES = (3, 5, 8, 12)


def quantreg(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, df: int) -> np.ndarray:
    """Predict 19 levels, with natural splines of ``df`` degrees of freedom; 1 is linear."""
    output = run_r(_QUANTREG.replace("DF", str(df)), train=X.assign(y=y), test=new)
    return np.array(output.split(), dtype=float).reshape(len(new), -1)


def lightgbm(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> np.ndarray:
    """Predict with one model a level, each stopped early on a quarter of the training rows."""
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


def accuracy(folder: Path) -> None:
    rows = []
    for name, (_, _, n_seeds) in DATA.items():
        X, y = read(folder, name)
        results, gap = [], 0.0
        for seed in range(n_seeds):
            test = held_out(len(y), seed)
            arguments = (X[~test], y[~test], X[test])
            model = QuantilePathRegressor().fit(*arguments[:2])
            gap = max(gap, model.gap_)
            made = {"taskwise": model.predict(X[test], QUANTILES), "LightGBM": lightgbm(*arguments)}
            # Its columns have too few values for the larger splines.
            sizes = SPLINE_SIZES[:1] if name == "cps1988" else SPLINE_SIZES
            made |= {df: quantreg(*arguments, df) for df in (1, *sizes)}
            for who, quantiles in made.items():
                crossed = (np.diff(quantiles) < 0).any(axis=1).mean()
                results.append((str(who), pinball_loss(y[test], quantiles), crossed))
        means = pd.DataFrame(results, columns=["who", "loss", "crossed"]).groupby("who").mean()
        splines = means.loc[[str(df) for df in sizes], "loss"].idxmin()
        shown = {"taskwise": "taskwise", "quantreg, linear": "1"}
        shown |= {"quantreg, best splines": splines, "LightGBM": "LightGBM"}
        cells = {
            title: f"{means.loc[who, 'loss']:.4g} ({means.loc[who, 'crossed']:.0%})"
            for title, who in shown.items()
        }
        ratio = means.loc["taskwise", "loss"] / means["loss"].drop("taskwise").min()
        rows.append({"Data": name, **cells, "Ratio to the best": ratio, "Largest gap": gap})
    print_table("Pinball loss, and in brackets the rows on which quantiles cross", rows)


def simulate(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 10))
    return X, X @ rng.standard_normal(10) + (1 + 0.3 * np.abs(X[:, 0])) * rng.standard_normal(
        n_rows
    )


def fit_continuum(X: np.ndarray, y: np.ndarray) -> QuantilePathRegressor:
    return QuantilePathRegressor(alpha=1, share=None, basis="linear", location=None).fit(X, y)


def count_knots(n_rows: int) -> int:
    return len(fit_continuum(*simulate(n_rows)).path_.knots)


def pfnb_seconds(X: np.ndarray, y: np.ndarray, repeats: int) -> float:
    """Return the median time of ``pfnb``, which from some random starts never ends."""
    table, times = pd.DataFrame(X).add_prefix("x").assign(y=y), []
    for seed in range(4 * repeats):
        with suppress(TimeoutExpired):
            code = _PFNB.replace("SEED", str(seed))
            times.append(float(run_r(code, 4 + len(y) / 8000, rows=table)))
        if len(times) == repeats:
            break
    return float(np.median(times))


def continuum(n_rows: int) -> dict[str, object]:
    X, y = simulate(n_rows)
    repeats = 3 if n_rows < 10**6 else 1
    model = fit_continuum(X, y)
    ours = warm_seconds(lambda: fit_continuum(X, y), repeats)
    theirs = pfnb_seconds(X, y, repeats)
    usage = run_python(count_knots, n_rows)
    return {
        "Rows": f"{n_rows:,}",
        "Knots": f"{int(usage.output):,}",
        "taskwise, s": ours,
        "pfnb, 99 levels, s": theirs,
        "Ratio": ours / theirs,
        "Predicting 19 levels, s": warm_seconds(lambda: model.predict(X, QUANTILES), repeats),
        "Peak MB": round(usage.megabytes),
    }


def default_fit(folder: Path) -> None:
    X, y = read(folder, "cps1988")
    test = held_out(len(y), 0)
    ours = warm_seconds(lambda: QuantilePathRegressor().fit(X[~test], y[~test]))
    theirs = seconds(lambda: lightgbm(X[~test], y[~test], X[test]))
    row = {"taskwise, s": ours, "19 LightGBM models, s": theirs, "Ratio": ours / theirs}
    print_table("The default fit on cps1988, tuning included", [row])


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--max-rows", type=int, default=10**6)
    arguments = parser.parse_args()
    sizes = [size for size in (10**3, 10**4, 10**5, 10**6) if size <= arguments.max_rows]
    print_table("The whole continuum", [continuum(size) for size in sizes])
    default_fit(arguments.data)
    accuracy(arguments.data)


if __name__ == "__main__":
    main()
