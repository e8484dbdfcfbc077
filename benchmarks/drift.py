"""The adaptive drift model beside the best fixed window and sliding logistic regression."""

import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from taskwise import DriftPathClassifier, DriftPathRegressor
from taskwise.estimator import holding
from taskwise.paths.drift.adaptive import WINDOWS
from taskwise.paths.drift.backtest import hold_out_latest, run_backtest, slide, timeline_of
from taskwise.tables.data import Data

from .harness import Headline, Row, Section, Settings, Table, seconds, warm_seconds
from .quantiles_speed import fit_continuum, simulate

STRETCH, REFIT, DELAYS = 8_000, 48, (1, 48)
FIXED_WINDOWS = 21 * 2 ** np.arange(11)  # one is 336 rows, a week of elec2
PEER = f"Logistic, refitted every {REFIT}"


def read(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.read_csv(folder / f"{name}.csv")
    labels = X.pop("label")
    return X, np.where(labels == labels.max(), 1.0, -1.0)


def adaptive(delay: int) -> DriftPathClassifier:
    return DriftPathClassifier("t", window="adaptive", past_only=True, delay=delay)


def sliding_logistic(x: np.ndarray, y: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every 48th row, and scikit-learn's fit to the window that ends there."""
    at, fits = np.arange(0, len(y), REFIT), []
    for last in at:
        rows = slice(max(last - window + 1, 0), last + 1)
        if np.ptp(y[rows]) == 0:
            fits.append(np.append(4 * y[last], np.zeros(x.shape[1])))
            continue
        with warnings.catch_warnings(action="ignore"):
            peer = LogisticRegression(C=10).fit(x[rows], y[rows])
        fits.append(np.append(peer.intercept_, peer.coef_))
    return at, np.array(fits)


def best_fixed(X: pd.DataFrame, y: np.ndarray, delay: int, first: int) -> tuple[float, int]:
    """Return the best accuracy of any one window on the scored rows, and that window."""
    options = {"past_only": True, "delay": delay, "tune_until": X["t"].iloc[first - delay - 1]}

    def score(window: int, **penalty: object) -> float:
        model = DriftPathClassifier("t", window=float(window), **options, **penalty)
        with warnings.catch_warnings(action="ignore"):
            return 100 * model.fit(X, y).score(X[first:], y[first:])

    scores = {int(each): score(each, alpha=1 / 16, share=None) for each in FIXED_WINDOWS}
    window = max(scores, key=scores.__getitem__)
    return max(scores[window], score(window)), window


def compare(label: str, X: pd.DataFrame, y: np.ndarray) -> list[Row]:
    rows: list[Row] = []
    data, fits = Data.read(X, y), None
    for delay in DELAYS:
        model = adaptive(delay).fit(X, y)
        backtest = run_backtest(model, data, test_size=0.75)
        scores = 100 * (1 - backtest.errors().mean())
        # Both delays share one scaling, and so the peer's fits.
        scaled_until = hold_out_latest(X["t"], max(DELAYS), 0.75)
        line = timeline_of(backtest.stream, None, scaled_until)
        fits = fits or cache(partial(sliding_logistic, line.raw[:, 1:], y))
        first = backtest.holdout.first
        peer = slide(line, first, lambda window, _, fits=fits: fits(window))
        best, window = best_fixed(X, y, delay, first)
        cells = {
            "taskwise": scores["taskwise"],
            "Best fixed window": best,
            PEER: 100 * np.mean((peer > 0) == (y[first:] > 0)),
            "Logistic, as in `fit drift`": scores["sliding"],
            "Last label": scores["last_known"],
        }
        figures = {who: f"{score:.2f}" for who, score in cells.items()}
        rows.append({"Rows": label, "Delay": delay, **figures, "That window": window})
    return rows


def _accuracy(name: str, whole: bool, settings: Settings) -> Table:
    X, y = read(settings.data, name)
    rows = compare(f"{name}, all", X, y) if whole else []
    for start in [] if whole else range(0, len(y) - STRETCH + 1, STRETCH):
        part = slice(start, start + STRETCH)
        rows += compare(f"{name}, from {start + 1:,}", X[part].reset_index(drop=True), y[part])
    note = (
        f"On whole streams and on stretches of {STRETCH:,} rows, scored after the first quarter. "
        'taskwise has `window="adaptive"`. The fixed window is the best of 21, 42, ..., 21,504 '
        "rows on the scored rows, with a small `alpha` or with the defaults tuned on the first "
        "quarter, whichever is better. Both logistic regressions blend taskwise's windows, by its "
        "weights or by quicker ones: "
        f"scikit-learn's is refitted every {REFIT} rows, and the baseline of `fit drift` "
        "eight times a window."
    )
    return Table("Forecast accuracy, per cent", note, rows)


def _random_stretches(settings: Settings) -> Table:
    X, y = read(settings.data, "elec2")
    n_rows, first, delay = 6_000, 2_000, 48

    def scores(start: int) -> tuple[float, float]:
        rows, labels = X[start : start + n_rows].reset_index(drop=True), y[start : start + n_rows]
        with warnings.catch_warnings(action="ignore"):
            ours = 100 * adaptive(delay).fit(rows, labels).score(rows[first:], labels[first:])
        return ours, best_fixed(rows, labels, delay, first)[0]

    drawn = np.random.default_rng(0).integers(len(y) - n_rows, size=20).tolist()
    rows: list[Row] = []
    for name, starts in {"20 drawn at random": drawn, "From row 29,000": [29_000]}.items():
        ours, best = np.transpose([scores(start) for start in starts])
        cells = {"taskwise": ours.mean(), "Best fixed window": best.mean()}
        cells |= {"Difference": np.mean(ours - best), "Worst": np.min(ours - best)}
        rows.append({"Stretches": name, **{key: f"{each:.2f}" for key, each in cells.items()}})
    note = (
        f"{n_rows:,} rows of elec2 with a delay of {delay}, scored after the first {first:,}. The "
        "fixed window is chosen as above, anew on each stretch's scored rows."
    )
    return Table("Accuracy on short stretches, per cent", note, rows)


def _series(settings: Settings) -> Table:
    rows: list[Row] = []
    for name, lag in {
        "stations": "7d",
        "pizzas": "7d",
        "temperature": "7d",
        "employment": "1y",
    }.items():
        X = pd.read_csv(settings.data / "series" / f"{name}.csv", parse_dates=["date"])
        y, delay = X.pop("value"), "7d" if lag == "7d" else "1mo"
        lags = [lag, "14d" if lag == "7d" else "2mo"]
        model = DriftPathRegressor(
            "date", task="series", window="adaptive", past_only=True, delay=delay, lags=lags
        )
        errors = run_backtest(model.fit(X, y), Data.read(X, y)).errors().mean()
        names = {"sliding": "Sliding linear", "lagged": "Best lag", "last_known": "Last known"}
        rows.append({"Data": name, "Delay": delay, "Lags": ", ".join(lags), **errors.rename(names)})
    note = "Mean absolute error on the latest quarter, with `task`. Each rival is within a series."
    return Table("Several series", note, rows)


def _jump(settings: Settings) -> Table:
    rows = []
    for delay in (0, *DELAYS):
        errors = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            X = pd.DataFrame(rng.normal(size=(2_000, 5))).add_prefix("x")
            y = X @ rng.normal(size=5) + rng.normal(size=2_000) + 200 * (X.index >= 1_800)
            X["t"] = X.index
            model = DriftPathRegressor("t", window="adaptive", past_only=True, delay=delay)
            each = (model.fit(X, y).predict(X) - y).abs()
            errors.append([each[1_000:1_800].mean(), each[1_830 + delay : 1_850 + delay].mean()])
        (before, after), worst = np.mean(errors, axis=0), np.max(errors, axis=0)[1]
        rows.append({"Delay": delay, "Before": before, "After": after, "Worst seed": worst})
    note = (
        "Five normal columns and standard normal noise, which alone gives a mean absolute error of "
        "0.80. The level jumps by 200. *After* is 30 to 50 rows after the first such target has "
        "arrived. Means over ten seeds."
    )
    return Table("Error after a jump in level", note, rows)


def _speed(settings: Settings) -> Table:
    X, y = read(settings.data, "elec2")
    adaptive(REFIT).fit(X[:200], y[:200])
    ours = seconds(lambda: adaptive(REFIT).fit(X, y).predict(X))
    x = X.drop(columns="t").to_numpy()
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    peer = seconds(lambda: [sliding_logistic(x, y, window) for window in WINDOWS])
    row = {"taskwise, s": ours, f"{PEER}, s": peer, "Ratio": ours / peer}
    return Table("The backtest of all of elec2", "45,312 rows and the same nine windows.", [row])


def _updates(settings: Settings) -> Table:
    X, y = read(settings.data, "elec2")
    models = {
        "336 rows": DriftPathClassifier("t", window=336, past_only=True, delay=48, alpha=0.1),
        "adaptive": adaptive(48),
    }
    rows = []
    for name, model in models.items():
        times = []
        for n_rows in (4_000, 40_000):
            value = model.set_params(tune_until=None if name == "adaptive" else 4_000)
            value, new = value.fit(X[:n_rows], y[:n_rows]).model_, slice(n_rows, n_rows + 48)
            update = lambda: holding(model, value).update(X[new], y[new])  # noqa: B023, E731
            times.append(warm_seconds(update, 5 if name == "adaptive" else 25))
        after = dict(zip(["After 4,000 rows, s", "After 40,000, s"], times, strict=True))
        rows.append({"Window": name, **after, "Growth": times[1] / times[0]})
    return Table("An update of 48 rows", "On elec2.", rows)


def _growth(settings: Settings) -> Table:
    fit_continuum(*simulate(300))
    sizes = settings.max_rows // 10, settings.max_rows
    small, large = (partial(fit_continuum, *simulate(n_rows)) for n_rows in sizes)
    rounds = [(np.mean([seconds(small) for _ in range(5)]), seconds(large)) for _ in range(5)]
    fewer, more = np.median(rounds, axis=0).tolist()
    times = {f"{sizes[0]:,} rows, s": fewer, f"{sizes[1]:,} rows, s": more}
    note = "The linear path of [the whole continuum](#the-whole-continuum); medians of five rounds."
    return Table("A path's growth in rows, on one thread", note, [times | {"Growth": more / fewer}])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    table = tables["Forecast accuracy, per cent"]
    mean = table.drop(columns="Rows").astype(float).mean().map("{:.2f}%".format)
    speed = tables["The backtest of all of elec2"].iloc[0]
    return [
        Headline(
            f"Forecast accuracy, mean of {len(table)} streams and delays",
            mean["taskwise"],
            f"the best fixed window in hindsight, {mean['Best fixed window']}; sliding logistic "
            f"regression, {mean[PEER]}, or {mean['Logistic, as in `fit drift`']} if refitted more "
            "often",
        ),
        Headline(
            "Adaptive backtest of 45,312 rows",
            f"{speed['taskwise, s']:.2g} s",
            f"sliding logistic regression, {speed[f'{PEER}, s']:.0f} s",
        ),
    ]


SECTION = Section(
    "Drift",
    40,
    {
        name + suffix: partial(_accuracy, name, not suffix)
        for name in ("elec2", "noaa_weather")
        for suffix in ("", "-stretches")
    }
    | {"random-stretches": _random_stretches, "series": _series}
    | {"jump": _jump, "speed": _speed, "updates": _updates, "growth": _growth},
    _summary,
    threads=1,
)
