"""Time and memory of the plain model, of other families and of several groupings, beside peers."""

from collections.abc import Callable
from functools import partial
from subprocess import TimeoutExpired

import numpy as np
import pandas as pd
from scipy.special import expit

from .groups_speed import make_tasks
from .harness import (
    Headline,
    Row,
    Section,
    Settings,
    Table,
    installed,
    isolated,
    seconds,
    time_r,
    warm_seconds,
)
from .mixed_data import CASES, Case

_SCHOOL, _TASKS = Case("school", "score", ["school"]), Case("100,000 rows", "y", ["task"])
_PATIENCE = 3  # lme4 is stopped once it has taken this many times our time


def _ours(case: Case, data: pd.DataFrame, *, plain: bool) -> Callable[[], object]:
    return partial(case.fit, data, plain=plain)


def _r_seconds(
    case: Case, data: pd.DataFrame, package: str, repeats: int, timeout: float | None = None
) -> float:
    setup, call = f"suppressMessages(library({package}))", case.r_call(data, package)
    return time_r(setup, call, "0", repeats, timeout, data=data).warm


def _public(names: list[str], settings: Settings) -> Table:
    rows = []
    for case in map(CASES.__getitem__, names):
        data = case.read(settings.data)
        row = {"Data": case.file, "Ours": warm_seconds(_ours(case, data, plain=True), 7)}
        if installed("gpboost"):
            row["GPBoost"] = warm_seconds(case.gpboost(data), 5)
        if installed("lme4"):
            # glmer.nb is many fits of glmer, and never the faster of the two.
            skipped = ["lme4"] * (case.family == "negative_binomial")
            packages = [each for each in ("lme4", "glmmTMB") if each not in skipped]
            row |= {
                each: _r_seconds(case, data, each, 1 if len(data) > 5_000 else 3)
                for each in packages
            }
        rows.append(row)
    note = (
        "Seconds for a warm fit with random intercepts. Ours starts from a data frame and includes "
        "standard errors; GPBoost's `GPModel` is handed arrays and computes none."
    )
    return Table("The plain model on public data", note, rows)


def _mixedlm_rs(case: Case, data: pd.DataFrame) -> Callable[[], object]:
    from mixedlm_rs import MixedLM

    def design(columns: list[str]) -> np.ndarray:
        terms = pd.get_dummies(data[columns].assign(intercept=1.0), drop_first=True)
        return terms.to_numpy(float)

    y, x = data[case.target].to_numpy(float), design(case.features(data))
    groups, slopes = data[case.groupings[0]].to_numpy(), design(list(case.slopes))
    return lambda: MixedLM(y, x, groups, exog_re=slopes).fit()


def _prepare_and_fit(prepare: Callable[..., Callable[[], object]], data: pd.DataFrame) -> object:
    return prepare(data)()


def _gaussian(case: Case, slopes: list[str], settings: Settings) -> Table:
    data, rows = case.read(settings.data) if case is _SCHOOL else make_tasks(10**5, 1_000), []
    for each in (case, case._replace(slopes=slopes)):
        peers = {"GPBoost": each.gpboost} if installed("gpboost") else {}
        if installed("mixedlm_rs"):
            peers["mixedlm-rs"] = partial(_mixedlm_rs, each)
        works = [_ours(each, data, plain=True)]
        works += [partial(_prepare_and_fit, prepare, data) for prepare in peers.values()]
        works += [prepare(data) for prepare in peers.values()]
        ours, *times = np.median([list(map(seconds, works)) for _ in range(16)][1:], axis=0)
        whole, bare = times[: len(peers)], times[len(peers) :]
        row = {"Data": case.file, "Slopes": ", ".join(each.slopes), "Ours": ours}
        row |= dict(zip(peers, whole, strict=True))
        row["Ratio"] = ours / min(whole, default=np.inf)
        row["Ratio, given arrays"] = ours / min(bare, default=np.inf)
        rows.append(row)
    note = (
        "Seconds for a warm fit from a data frame, which `pandas.get_dummies` encodes for the "
        "peers. Ratios are to the faster peer; the last leaves out its encoding, but not ours. "
        "GPBoost's slopes are independent, and the others' correlated. Each is the median of 15 "
        "fits, taken in turn."
    )
    return Table("The plain Gaussian model", note, rows)


def _million(is_binary: bool) -> float:
    case, data = _TASKS, make_tasks(10**6, 10**4)
    if is_binary:
        chance = expit(data["y"] / 2)
        case = case._replace(family="binary")
        data["y"] = np.random.default_rng(2).random(len(data)) < chance
    case.fit(data[data["task"] < 20], plain=False)  # compiles
    return seconds(_ours(case, data, plain=False))


def _binary(settings: Settings) -> list[Table]:
    if settings.max_rows < 10**6:
        return []
    (gaussian, low), (binary, high) = (isolated(_million, each) for each in (False, True))
    rows: list[Row] = [
        {"Outcome": "Gaussian", "Seconds": gaussian, "Peak MB": low},
        {"Outcome": "Binary", "Seconds": binary, "Peak MB": high, "Ratio": binary / gaussian},
    ]
    note = "The default, on 10⁴ simulated groups with 10 columns, three varying slopes and a sine."
    return [Table("A million rows", note, rows)]


def make_ratings(n_rows: int = 75_000, n_raters: int = 3_000, n_items: int = 1_100) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rater, item = rng.integers([[n_raters], [n_items]], size=(2, n_rows))
    columns = {"age": rng.normal(size=n_raters)[rater], "price": rng.normal(size=n_items)[item]}
    data = pd.DataFrame({"rater": rater, "item": item, **columns, "hour": rng.normal(size=n_rows)})
    y = rng.normal(0, 0.4, n_raters)[rater] + rng.normal(0, 0.5, n_items)[item]
    return data.assign(y=y + data["age"] / 5 + np.sin(data["hour"]) / 3 + rng.normal(size=n_rows))


def _crossed(settings: Settings) -> Table:
    case, data = Case("ratings", "y", ["rater", "item"]), make_ratings()
    case.fit(make_ratings(500, 30, 10), plain=False)
    default, plain = (seconds(_ours(case, data, plain=each)) for each in (False, True))
    row: dict[str, object] = {"Default": default, "Plain": plain}
    if installed("lme4"):
        try:
            row["lme4, intercepts"] = _r_seconds(case, data, "lme4", 0, 8 + _PATIENCE * default)
        except TimeoutExpired:
            row["lme4, intercepts"] = f"over {_PATIENCE * default:.0f}"
    note = "Seconds for 75,000 simulated ratings by 3,000 raters of 1,100 items, with 3 columns."
    return Table("Crossed groupings", note, [row])


def make_pupils(n_rows: int) -> pd.DataFrame:
    """Classes of about 20 pupils, ten to a school. Schools differ in one slope."""
    rng = np.random.default_rng(0)
    room, x = rng.integers(n_rows // 20, size=n_rows), rng.normal(size=(n_rows, 4))
    level, slope = rng.normal(0, 0.4, (2, n_rows // 200))[:, room // 10]
    eta = level + rng.normal(0, 0.4, n_rows // 20)[room] + (0.5 + slope) * x[:, 0] + np.sin(x[:, 1])
    data = pd.DataFrame(x).add_prefix("x").assign(school=room // 10, room=room)
    return data.assign(y=rng.random(n_rows) < expit(eta))


def _nested_seconds(n_rows: int, plain: bool) -> float:
    case = Case("pupils", "y", ["school", "room"], "binary")
    case.fit(make_pupils(2_000), plain=plain)
    return seconds(_ours(case, make_pupils(n_rows), plain=plain))


def _nested(settings: Settings) -> Table:
    rows = []
    for plain in (True, False):
        sizes = settings.max_rows // 10, settings.max_rows
        (small, low), (large, high) = (isolated(_nested_seconds, n, plain) for n in sizes)
        row = {"Model": "Plain" if plain else "Default", f"{sizes[0]:,} rows, s": small}
        row |= {f"{sizes[1]:,} rows, s": large, "Growth in time": large / small}
        rows.append(row | {"Peak MB": f"{low:,} and {high:,}", "Growth in memory": high / low})
    return Table("Nested groupings", "A binary outcome of pupils in classes in schools.", rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    times = (
        tables["The plain model on public data"]
        .set_index("Data")
        .apply(pd.to_numeric, errors="coerce")
    )
    peers = {"the faster of lme4 and glmmTMB": ["lme4", "glmmTMB"], "GPBoost": ["GPBoost"]}
    return [
        Headline(
            "Time of the plain model, geometric mean of nine sets",
            f"{np.exp(np.log(times['Ours'] / times[columns].min(axis=1)).mean()):.2f}",
            f"{name}, 1",
        )
        for name, columns in peers.items()
        if columns[0] in times
    ]


SECTION = Section(
    "Groups: speed of the plain model, families and groupings",
    18,
    {
        "public": partial(_public, list(CASES)),
        "school": partial(_gaussian, _SCHOOL, ["vr_band"]),
        "100000": partial(_gaussian, _TASKS, ["x0", "x1", "x2"]),
        "binary": _binary,
        "crossed": _crossed,
        "nested": _nested,
    },
    _summary,
    threads=1,
)
