"""Crossed groupings of any size: the iterative solver beside the dense one, and beside GPBoost."""

from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from .harness import Headline, Section, Settings, Table, installed, isolated, seconds
from .mixed_data import Case

_CASE = Case("ratings", "y", ["user", "item"])
_SIZES = {10**5: (10_000, 2_000), 10**6: (100_000, 20_000), 10**7: (500_000, 50_000)}


def make_crossed(n_rows: int, n_users: int, n_items: int) -> pd.DataFrame:
    """Ids with lognormal frequencies and effects of s.d. 0.6 and 0.4; 5 columns; unit noise."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n_rows, 5))).add_prefix("x")
    y = data.to_numpy() @ np.linspace(-0.4, 0.4, 5) + rng.normal(size=n_rows)
    for name, size, sd in (("user", n_users, 0.6), ("item", n_items, 0.4)):
        frequency = rng.lognormal(size=size)
        data[name] = rng.choice(size, n_rows, p=frequency / frequency.sum())
        y += rng.normal(0, sd, size)[data[name]]
    return data.assign(y=y)


def _designs(settings: Settings) -> dict[str, tuple[Case, pd.DataFrame]]:
    rng, data = np.random.default_rng(1), make_crossed(30_000, 3_000, 1_700)
    category = data["item"] % 40
    nearby = (data["user"] * 17 // 30 + rng.integers(-5, 5, len(data))) % 1_700
    songs = pd.read_csv(settings.data / "many_ids/spotify.csv.gz").query("artist_id % 5 == 0")
    ids = [name for name in songs if name.endswith("_id")]
    return {
        "Users and items": (_CASE, data),
        "The same, binary": (
            _CASE._replace(family="binary"),
            data.assign(y=rng.random(len(data)) < expit(data["y"])),
        ),
        "The same, counts": (
            _CASE._replace(family="poisson"),
            data.assign(y=rng.poisson(np.exp(data["y"] / 2))),
        ),
        "Items in categories, a slope by user": (
            _CASE._replace(groupings=["user", "item", "category"], slopes=["x0"]),
            data.assign(
                category=category,
                y=data["y"]
                + rng.normal(0, 0.3, 40)[category]
                + rng.normal(0, 0.3, 3_000)[data["user"]] * data["x0"],
            ),
        ),
        "Users meet only neighbouring items": (
            _CASE,
            data.assign(item=nearby, y=data["y"] + rng.normal(0, 0.6, 1_700)[nearby]),
        ),
        "A fifth of spotify's artists": (
            Case("spotify", "danceability", ids),
            songs[[*ids, "danceability", "energy", "tempo"]],
        ),
    }


def _figures(case: Case, data: pd.DataFrame, most_dense: int) -> dict[str, Any]:
    limits = {"_ALWAYS_DENSE": most_dense, "_CUBE_PER_ROW": 0}
    with patch.multiple("taskwise.solvers.mixed.layout", **limits):
        model = case.fit(data, plain=True)
    summary = model.summary()
    levels = [model.task_effects(grouping=each)["se"].sort_index() for each in case.groupings]
    return {
        "log likelihood": summary.log_likelihood,
        "variances": summary.components["variance"].to_numpy(),
        "coefficients": summary.coefficients["se"].to_numpy(),
        "levels": np.concatenate(levels),
    }


def _agreement(settings: Settings) -> Table:
    rows = []
    for name, (case, data) in _designs(settings).items():
        exact, found = (_figures(case, data, most_dense) for most_dense in (10**4, 0))
        error = {key: 100 * np.abs(found[key] / exact[key] - 1) for key in exact}
        rows.append(
            {
                "Design": name,
                "Log likelihood": abs(found["log likelihood"] - exact["log likelihood"]),
                "Variances, %": error["variances"].max(),
                "Coefficients' s.e., %": error["coefficients"].max(),
                "Levels' s.e., 99th percentile, %": np.quantile(error["levels"], 0.99),
                "Levels' s.e., %": error["levels"].max(),
            }
        )
    note = (
        "The largest differences between two plain fits, one by each solver. Simulated designs "
        "have 30,000 rows of 3,000 users and 1,700 items."
    )
    return Table("The iterative solver against the dense one", note, rows)


def _seconds(n_rows: int, peer: bool) -> float:
    def fit(data: pd.DataFrame) -> Any:
        return _CASE.gpboost(data) if peer else partial(_CASE.fit, data, plain=True)

    fit(make_crossed(10_000, 3_000, 2_500))()  # compiles
    return seconds(fit(make_crossed(n_rows, *_SIZES[n_rows])))


def _speed(n_rows: int, settings: Settings) -> list[Table]:
    if n_rows > 10 * settings.max_rows:
        return []
    time, megabytes = isolated(_seconds, n_rows, False)
    row = {"Rows": n_rows, "Levels": "{:,} × {:,}".format(*_SIZES[n_rows])}
    row |= {"Seconds": time, "Peak MB": megabytes}
    if installed("gpboost") and n_rows <= 10**6:
        peer, peer_megabytes = isolated(_seconds, n_rows, True)
        row |= {"GPBoost, s": peer, "GPBoost, MB": peer_megabytes, "Ratio": time / peer}
    note = (
        "Two ids with lognormal frequencies, and five columns. Ours starts from a data frame and "
        "includes standard errors; GPBoost's `GPModel` is handed arrays and computes none."
    )
    return [Table("The plain model's time", note, [row])]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    million = tables["The plain model's time"].set_index("Rows").reindex([10**6]).iloc[0]
    times = (f"{million.get(column, np.nan):.1f} s" for column in ("Seconds", "GPBoost, s"))
    what = "A million rows of 100,000 × 20,000 crossed levels, plain model"
    return [Headline(what, next(times), f"GPBoost, {next(times)}")]


SECTION = Section(
    "Groups: crossed groupings of any size",
    19,
    {"agreement": _agreement} | {str(n_rows): partial(_speed, n_rows) for n_rows in _SIZES},
    _summary,
    threads=1,
)
