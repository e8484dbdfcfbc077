"""Forecasts of many series: loss and coverage on a panel, the cost of orders, and time.

The timed pieces need statsforecast, which needs pandas 2. Install it in an environment of its own,
and name that environment's interpreter in the variable STATSFORECAST_PYTHON.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

import taskwise
from taskwise.datasets import make_sales
from taskwise.solvers.smoothing import make_bank

from .harness import Headline, Row, Section, Settings, Table, installed, isolated, seconds

LEVELS = np.arange(1, 10) / 10
# Measured once on the same forecasts, with statsforecast 2.1 and nine LightGBM quantile models.
PEERS = pd.DataFrame(
    {
        "stations": [0.4954, 0.453, 0.5202, 0.3888],
        "employment": [0.3046, 0.1644, 0.1896, 0.144],
        "prisoners": [0.752, 0.5606, 0.5655, 0.5317],
        "pizzas": [0.3933, 0.2923, 0.2948, 0.2862],
        "road_deaths": [0.3801, 0.3872, 0.3815, 0.4001],
        "temperature": [0.4688, 0.3575, 0.3528, 0.3543],
    },
    ["Seasonal naive", "AutoETS", "AutoTheta", "LightGBM"],
)
_PANEL, _ORDERS, _SPEED, _LARGE = "The panel", "Orders", "Time", "Many series"
_PEER_SERIES, _TIMED_SERIES = 300, 60
_AUTO_ETS = """
import sys, time, numpy
from statsforecast.models import AutoETS
values, season, horizon = numpy.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
def forecast(y):
    return AutoETS(season_length=season).forecast(y, horizon, level=[20, 40, 60, 80])
forecast(values[0])
start = time.perf_counter()
for y in values:
    forecast(y)
print(time.perf_counter() - start)
"""


def _sets(settings: Settings) -> list[tuple[str, pd.DataFrame, int, int]]:
    """Each set's name, its values with a column for each series, its season and its horizon."""
    folder, sets = settings.data / "series", []
    for each in pd.read_csv(folder / "index.csv").itertuples():
        rows = pd.read_csv(folder / f"{each.name}.csv", parse_dates=["date"])
        wide = rows.pivot(index="date", columns="series", values="value")
        sets.append((each.name, wide, each.season, each.horizon))
    return sets


def _forecast(rows: pd.DataFrame, horizon: int) -> np.ndarray:
    model = taskwise.ForecastRegressor("date", task="series", horizon=horizon)
    return (
        model.fit(rows[["date", "series"]], rows["value"]).forecast(LEVELS).iloc[:, 3:].to_numpy()
    )


def _long(wide: pd.DataFrame) -> pd.DataFrame:
    return wide.melt(ignore_index=False).reset_index()


def score(wide: pd.DataFrame, season: int, horizon: int) -> tuple[float, float]:
    """Return the loss and the coverage on the last three horizons, each from all before it."""
    losses, covered = [], []
    for end in len(wide) - horizon * np.arange(3, 0, -1):
        made = _forecast(_long(wide[:end]), horizon)
        errors = wide[end : end + horizon].to_numpy().T.reshape(-1, 1) - made
        scale = wide[:end].diff(season).abs().mean().to_numpy().repeat(horizon)
        losses.append(np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=1) / scale)
        covered.append((errors[:, 0] >= 0) & (errors[:, -1] <= 0))
    return float(np.mean(losses)), float(np.mean(covered))


def _panel(settings: Settings) -> Table:
    rows: list[Row] = []
    for name, wide, season, horizon in _sets(settings):
        loss, coverage = score(wide, season, horizon)
        peers = PEERS[name] if name in PEERS else pd.Series(np.nan, PEERS.index)
        rows.append(
            {
                "Data": name,
                **{peer: f"{value:.4f}" for peer, value in peers.items()},
                "taskwise": f"{loss:.4f}",
                "Over AutoETS's": loss / peers["AutoETS"],
                "Over the best peer's": loss / peers.min(),
                "80% covers, %": 100 * coverage,
            }
        )
    note = (
        "Each of the last three horizons is forecast from all that came before it. The loss is the "
        "mean pinball loss at 0.1, ..., 0.9, each series' over its mean absolute seasonal change "
        "in the past. The peers' figures were measured once: statsforecast 2.1 with one model a "
        "series, and nine LightGBM quantile models on scaled lags. An interval of whole numbers "
        "includes its ends, so it covers more where counts are small. The defaults were developed "
        "on the times before these horizons, on over 20 other public sets and on simulations. "
        "These horizons were scored a few times on the way."
    )
    return Table(_PANEL, note, rows)


def _lightgbm_orders(X: pd.DataFrame, y: pd.Series, end: int, horizon: int) -> np.ndarray:
    """Fit the 0.8 quantile on lags and means as of each origin, and the day's own columns."""
    from lightgbm import Dataset, early_stopping, train

    n_items = X["item"].nunique()
    units, price, promotion = (
        pd.DataFrame(each.to_numpy(float).reshape(-1, n_items))
        for each in (y, X["price"], X["promotion"])
    )
    recent = [units, units.shift(1), units.shift(2), promotion.rolling(14, 1).mean()]
    recent += [units.rolling(span, 1).mean() for span in (7, 28, 91)]
    recent += [(units == 0).rolling(28, 1).mean(), units.mask(promotion > 0).rolling(56, 1).mean()]

    def features(origins: np.ndarray, steps: np.ndarray, items: np.ndarray) -> np.ndarray:
        days, back = origins + steps, origins + steps - 7 * -(-steps // 7)
        weekly = [units.to_numpy()[back - 7 * k, items] for k in range(4)]
        own = [each.to_numpy()[days, items] for each in (price, promotion)]
        latest = [each.to_numpy()[origins, items] for each in recent]
        return np.column_stack([steps, days % 7, *own, *latest, weekly[0], np.mean(weekly, 0)])

    random, size = np.random.default_rng(0), 60_000
    days, steps = random.integers(28 + horizon, end, size), random.integers(1, horizon + 1, size)
    items = random.integers(n_items, size=size)
    x, target, stop = (
        features(days - steps, steps, items),
        units.to_numpy()[days, items],
        days >= end - 42,
    )
    options = {"objective": "quantile", "alpha": 0.8, "num_leaves": 24, "verbose": -1}
    parts = Dataset(x[~stop], target[~stop]), Dataset(x[stop], target[stop])
    trial = train(options, parts[0], 500, [parts[1]], callbacks=[early_stopping(20, verbose=False)])
    model = train(options, Dataset(x, target), trial.best_iteration)
    steps, items = np.divmod(np.arange(horizon * n_items), n_items)
    return model.predict(features(np.full(len(steps), end - 1), steps + 1, items)).round().clip(0)


def _orders(settings: Settings) -> Table:
    rows: list[Row] = []
    for n_items, n_days, n_seeds in [(30, 180, 6), (200, 365, 3)]:
        costs, zeros = {"taskwise": 0.0, "LightGBM": 0.0}, []
        for seed in range(100, 100 + n_seeds):
            X, y = make_sales(n_items, n_days + 14, random_state=seed)
            known = X.index < n_items * n_days
            model = taskwise.ForecastRegressor("day", task="item", horizon=14)
            orders = {"taskwise": model.fit(X[known], y[known]).predict(X[~known], under=4, over=1)}
            orders["LightGBM"] = (
                _lightgbm_orders(X, y, n_days, 14) if installed("lightgbm") else np.nan
            )
            for name, order in orders.items():
                short = y[~known].to_numpy() - order
                costs[name] += float(np.maximum(4 * short, -short).mean()) / n_seeds
            zeros.append(np.mean(y == 0))
        sizes = {
            "Items": n_items,
            "Days": n_days,
            "Seeds": n_seeds,
            "Zeros, %": 100 * np.mean(zeros),
        }
        rows.append(sizes | costs | {"Ratio": costs["taskwise"] / costs["LightGBM"]})
    note = (
        "The mean cost a day and item over the next 14 days of `make_sales`, when a unit too few "
        "costs 4 and one too many 1. LightGBM fits the 0.8 quantile to 60,000 forecasts, with "
        "lags, means, the weekday, the price and the promotion, and is stopped early on the last "
        "six weeks."
    )
    return Table(_ORDERS, note, rows)


def _auto_ets_seconds(values: np.ndarray, season: int, horizon: int) -> float:
    """Time AutoETS on each row of ``values``, without its imports and its first call."""
    if (python := os.environ.get("STATSFORECAST_PYTHON")) is None:
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "values.npy"), np.ascontiguousarray(values, float))
        command = [python, "-I", "-W", "ignore", "-c", _AUTO_ETS, path, str(season), str(horizon)]
        return float(subprocess.check_output(command, text=True))


def _speed(settings: Settings) -> Table:
    rows: list[Row] = []
    for name, wide, season, horizon in _sets(settings):
        if season in (7, 12):
            work = partial(_forecast, _long(wide[:-horizon]), horizon)
            if not rows:
                work()  # which loads the compiled code
            make_bank.cache_clear()
            ours, peer = seconds(work), _auto_ets_seconds(wide[:-horizon].T, season, horizon)
            rows.append(
                {"Data": name, "taskwise, s": ours, "AutoETS, s": peer, "Ratio": ours / peer}
            )
    note = "To fit and forecast the last horizon, once compiled. Ours includes its backtest."
    return Table(_SPEED, note, rows)


def _fit_many(n_series: int) -> float:
    X, y = make_sales(n_series, 730)
    X, model = X[["day", "item"]], taskwise.ForecastRegressor("day", task="item", horizon=14)
    model.fit(X[: 30 * n_series : 50], y[: 30 * n_series : 50])
    return seconds(lambda: model.fit(X, y).forecast())


def _large(settings: Settings) -> Table:
    n_series = min(10_000, max(settings.max_rows // 5_000, 1) * 50)
    ours, megabytes = isolated(_fit_many, n_series)
    values = make_sales(_TIMED_SERIES, 730)[1].to_numpy().reshape(730, -1).T
    peer = _auto_ets_seconds(values, 7, 14) * _PEER_SERIES / _TIMED_SERIES
    row = {"Series": n_series, "taskwise, s": ours, "Peak MB": megabytes}
    note = (
        "Two years of daily sales from `make_sales`, backtested, fitted and forecast 14 days "
        f"ahead. The memory includes the rows. AutoETS is timed on {_TIMED_SERIES} series, one by "
        f"one, and scaled to {_PEER_SERIES}."
    )
    return Table(
        _LARGE, note, [row | {f"AutoETS on {_PEER_SERIES}, s": peer, "Ratio": ours / peer}]
    )


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    lines = []
    if (panel := tables.get(_PANEL)) is not None:
        best, ets = (gmean(panel[f"Over {peer}'s"]) for peer in ("the best peer", "AutoETS"))
        lines.append(
            Headline(
                "Loss on the panel", f"{best:.2f} of the best peer's", f"{ets:.2f} of AutoETS's"
            )
        )
        lines.append(Headline("80% intervals cover", f"{panel['80% covers, %'].mean():.1f}%", ""))
    if (orders := tables.get(_ORDERS)) is not None:
        lines.append(
            Headline("Cost of orders at 4:1", f"{gmean(orders['Ratio']):.2f}", "1 for LightGBM")
        )
    if (speed := tables.get(_SPEED)) is not None:
        lines.append(
            Headline("Time, daily and monthly", f"{gmean(speed['Ratio']):.2f}", "1 for AutoETS")
        )
    return lines


SECTION = Section(
    "Forecasts",
    45,
    {"panel": _panel, "orders": _orders, "speed": _speed, "large": _large},
    _summary,
    threads=1,
)
