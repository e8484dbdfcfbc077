"""The default on tables with ids by the ten thousand, beside published figures and CatBoost."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise import TaskwiseWarning

from . import catboost_peer
from .harness import Headline, Row, Section, Settings, Table, installed, isolated, seconds
from .mixed_data import Case
from .peers import peer_loss

SETS = {
    "spotify": Case(
        "spotify", "danceability", ["artist_id", "album_id", "playlist_id", "subgenre_id"]
    ),
    "insteval": Case("insteval", "y", ["s", "d", "dept"]),
    "imports": Case("imports", "log_trade", ["commodity_id"]),
    "imports-in-time": Case("imports", "log_trade", ["commodity_id"], time="t"),
    "wide": Case("wide", "y", ["buyer", "seller"]),
}
# The least error in Sigrist (2023), arXiv 2307.02071, among its tuned methods.
_PUBLISHED = {
    "spotify": ("CatBoost", 0.00868),
    "insteval": ("LightGBM", 1.425),
    "imports": ("GPBoost", 0.651),
}
_ACCURACY, _TIME = "Held-out mean squared error", "Time and memory"
_OVER_PUBLISHED, _COVERS = "Over the best published", "90% intervals cover"


def simulate_wide() -> pd.DataFrame:
    """30 numbers and 130 flags, with curves, products and steps, and two crossed groupings."""
    rng, n_rows = np.random.default_rng(0), 110_000
    numbers = rng.normal(size=(n_rows, 30))
    numbers[:, 20:] = np.exp(numbers[:, 20:])
    flags = rng.random((n_rows, 130)) < rng.beta(0.6, 2.5, 130).clip(0.003)
    x = np.column_stack([numbers, flags])
    y = x @ (rng.normal(0, 0.15, 160) * (rng.random(160) < 0.4))
    y += 0.5 * np.sin(2 * x[:, 0]) + 0.4 * np.abs(x[:, 1]) + 0.5 * np.log(x[:, 20])
    y += 0.4 * x[:, 2] * x[:, 3] + 0.6 * (x[:, 4] > 0) * (x[:, 5] > 0.5)
    y += np.vecdot(x[:, 30:36], 0.4 * x[:, 6:12]) + 0.6 * rng.normal(size=n_rows)
    data = pd.DataFrame(x).add_prefix("x")
    for name, n_levels, sd in (("buyer", 65_000, 0.5), ("seller", 1_700, 0.4)):
        frequency = rng.lognormal(size=n_levels)
        data[name] = rng.choice(n_levels, n_rows, p=frequency / frequency.sum())
        y += rng.normal(0, sd, n_levels)[data[name]]
    return data.assign(y=y, test=np.arange(n_rows) % 5 == 0)


def read(name: str, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows and test rows."""
    data = (
        simulate_wide()
        if name == "wide"
        else pd.read_csv(folder / f"many_ids/{SETS[name].file}.csv.gz")
    )
    test = data.pop("test").astype(bool)
    return data[~test], data[test]


def catboost_error(name: str, settings: Settings) -> float:
    def measure() -> float:
        case, (train, test) = SETS[name], read(name, settings.data)
        return np.mean((catboost_peer.means(case, train, test) - test[case.target]) ** 2)

    return peer_loss("CatBoost", f"many_ids/{SETS[name].file}", settings, measure)


def _accuracy(name: str, settings: Settings) -> Table:
    case, (train, test) = SETS[name], read(name, settings.data)
    model, y = case.fit(train, plain=False), test[case.target]
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        error = np.mean((model.predict(test) - y) ** 2)
        covered = y.between(*model.predict_interval(test, 0.9).T).mean()
    row = {"Data": name, "Rows": len(train), "Trees": "yes" if model.trees_ else "no"}
    row |= {"taskwise": f"{error:.4g}", "CatBoost": f"{catboost_error(name, settings):.4g}"}
    row[_COVERS] = f"{covered:.1%}"
    if case.file in _PUBLISHED:
        peer, best = _PUBLISHED[case.file]
        row |= {"Best published": f"{best} ({peer})", _OVER_PUBLISHED: f"{error / best:.3f}"}
    note = (
        "Three of the five sets of Sigrist (2023), arXiv 2307.02071, whose methods are tuned. The "
        "test rows are its first fold; for imports they are a random fifth, and the published "
        "figure is a mean over five folds. imports-in-time has `time='t'`. The wide table is "
        "simulated: 160 columns, 130 of them 0 or 1, and crossed groupings of 37,000 and 1,700 "
        f"levels. {catboost_peer.METHOD}"
    )
    return Table(_ACCURACY, note, [row])


def _fit_seconds(name: str, folder: Path) -> float:
    case, (train, _) = SETS[name], read(name, folder)
    case.fit(train[:: len(train) // 500], plain=False, trees=True)  # loads the compiled code
    return seconds(partial(case.fit, train, plain=False))


def _time(name: str, settings: Settings) -> Table:
    ours, megabytes = isolated(_fit_seconds, name, settings.data)
    row: Row = {"Data": name, "taskwise, s": ours, "Peak MB": megabytes}
    if installed("catboost"):
        rows = read(name, settings.data)
        n_models = 1 if name == "wide" else 3
        theirs = seconds(partial(catboost_peer.means, SETS[name], *rows, n_models)) * 3 / n_models
        row = {**row, "CatBoost, s": theirs, "Ratio": ours / theirs}
    note = (
        "One fit, once compiled. On the wide table, CatBoost's time is three times that of its "
        "first fold's model."
    )
    return Table(_TIME, note, [row])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    ratios = tables[_ACCURACY][_OVER_PUBLISHED].dropna().astype(float)
    ours = f"{ratios.min():.3f} to {ratios.max():.3f}"
    lines = [
        Headline("Squared error on three sets of Sigrist (2023)", ours, "1, the best published")
    ]
    if "Ratio" in tables[_TIME]:
        times = tables[_TIME]["Ratio"]
        ours = f"{times.min():.2f} to {times.max():.2f}"
        lines.append(Headline("Time on those and a wide table", ours, "1, CatBoost"))
    return lines


SECTION = Section(
    "Groups: many ids",
    13,
    {name: partial(_accuracy, name) for name in SETS}
    | {f"time-{name}": partial(_time, name) for name in SETS if SETS[name].time is None},
    _summary,
    threads=1,
)
