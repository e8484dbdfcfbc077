"""The diagnostics of every family and kind of grouping: exactness, error rates and cost."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import false_discovery_control

from taskwise import AdditiveRegressor, DataWarning, component_tests, task_influence
from taskwise.solvers.linearised.outliers import compare_levels
from taskwise.tables.data import Data
from taskwise.warnings import UNSEEN, expecting

from .harness import Headline, Section, Settings, Table

N_SEEDS = 100
FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")
# The groupings, and the one that is questioned.
KINDS: dict[str, tuple[list[str], str]] = {
    "single": (["a"], "a"),
    "inner": (["a", "outer"], "a"),
    "outer": (["a", "outer"], "outer"),
    "crossed": (["a", "b"], "a"),
    "crossing": (["a", "b"], "b"),
}


class Case(NamedTuple):
    family: str
    kind: str = "single"
    n_levels: int = 40  # of the grouping "a"
    n_rows: int = 8  # in each of them
    intercept: float = 0.0
    sd: float = 0.6  # of each grouping's effects
    trials: int = 1
    slope_sd: float = 0.0

    @property
    def grouping(self) -> str:
        return KINDS[self.kind][1]

    def model(self, *, plain: bool = True) -> AdditiveRegressor:
        trials = "trials" if self.family == "binomial" else None
        model = AdditiveRegressor(KINDS[self.kind][0], family=self.family, trials=trials)
        model.set_params(linear=["x", "z"], smooth=[] if plain else ["x", "z"])
        return model.set_params(varying=["x"] * (self.slope_sd > 0) if plain else "all")

    def simulate(
        self, seed: int, planted: float = 0.0, absent: str | None = "smooth"
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The first two levels of the questioned grouping are moved by ± ``planted``."""
        rng, n = np.random.default_rng(seed), self.n_levels * self.n_rows
        a = np.repeat(np.arange(self.n_levels), self.n_rows)
        X = pd.DataFrame({"a": a, "outer": a // 4, "b": rng.integers(0, self.n_levels // 2, n)})
        X = X.assign(x=rng.normal(size=n), z=rng.uniform(-1, 1, n), trials=self.trials)
        eta = self.intercept + 0.5 * X["x"].to_numpy() * (absent != "linear")
        eta += (1.5 * X["z"].to_numpy() ** 2 - 0.5) * (absent != "smooth")
        eta += rng.normal(0, self.slope_sd, self.n_levels)[a] * X["x"].to_numpy()
        for name in KINDS[self.kind][0]:
            effects = rng.normal(0, self.sd, self.n_levels)
            if name == self.grouping:
                effects *= absent != "tasks"
                effects[:2] = [planted, -planted] if planted else effects[:2]
            eta += effects[X[name]]
        mean = np.exp(eta)
        draw: dict[str, Callable[[], np.ndarray]] = {
            "gaussian": lambda: rng.normal(eta),
            "binomial": lambda: rng.binomial(self.trials, expit(eta)),
            "poisson": lambda: rng.poisson(mean),
            "negative_binomial": lambda: rng.poisson(mean * rng.gamma(2, 1 / 2, n)),
            "gamma": lambda: mean * rng.gamma(2, 1 / 2, n),
        }
        return X, draw[self.family]().astype(float)


def fit_quietly(model: Any, X: pd.DataFrame, y: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # levels of only zeros, and the like
        return model.fit(X, y)


def deletion_errors(
    model: Any, X: pd.DataFrame, y: np.ndarray, grouping: str, most: int = 12
) -> np.ndarray:
    """For some levels, the error of the change in deviance over its bound: 2% of it, or 0.01.

    The oracle fits all the other rows again at the same variances, and predicts every row.
    """
    value, data = model.model_, Data.read(X, y)
    family, size, scale = value.family, value.reader.size(X), value.target.scale

    def deviance(mean: np.ndarray) -> float:
        return float(family.deviance(y, size, mean).sum() / scale**2)

    full, null = deviance(value.predict(X)), deviance(size * y.sum() / size.sum())
    table = task_influence(model, X, y, grouping=grouping, tests=False).table
    levels = table.index[:: -(-len(table) // most)]
    exact = np.empty(len(levels))
    for at, level in enumerate(levels):
        others = X[grouping] != level
        as_new = X.assign(**{grouping: X[grouping].where(others, -1)})
        with expecting(*UNSEEN):
            exact[at] = deviance(value.refit(data.take(others.to_numpy())).predict(as_new)) - full
    error = np.abs(null * table.loc[levels, "ev_drop"].to_numpy() - exact)
    return error / np.maximum(0.02 * np.abs(exact), 0.01)


# Name: family, target, groupings, features, and the column of trials or exposure.
REAL = {
    "contraception": ("binomial", "use", ["district"], ["age", "urban", "livch"], None),
    "cbpp": ("binomial", "incidence", ["herd"], ["period"], "size"),
    "verbagg": ("binomial", "r2", ["id", "item"], ["anger", "gender", "btype", "situ"], None),
    "grouseticks": ("poisson", "ticks", ["brood", "location"], ["year", "height"], None),
    "mmmec": ("negative_binomial", "deaths", ["region", "nation"], ["uvb"], "expected"),
}
NULLS = {
    "binary, 100 groups of 5": Case("binomial", n_levels=100, n_rows=5, sd=1.0),
    "binary, 40 groups of 30": Case("binomial", n_rows=30),
    "binomial, 10 trials": Case("binomial", trials=10),
    "Poisson, rare events": Case("poisson", n_levels=100, intercept=-2.5),
    "Poisson, with slopes": Case("poisson", intercept=1.5, slope_sd=0.3),
    "Poisson, outer grouping": Case("poisson", "outer", n_levels=60, intercept=1.0, sd=0.9),
    "negative binomial": Case("negative_binomial", intercept=1.0),
    "gamma": Case("gamma"),
    "Gaussian, inner grouping": Case("gaussian", "inner"),
    "Gaussian, crossed": Case("gaussian", "crossed"),
}
EXACT, RATES, COST = (
    "Deletions against refits",
    "Outlier tests in other families and groupings",
    "Cost of the diagnostics",
)


def _exactness(settings: Settings) -> Table:
    rows = []
    for family in FAMILIES:
        cases = [Case(family, kind) for kind in KINDS if (family, kind) != ("gaussian", "single")]
        cases += [Case(family, "inner", n_levels=2000, n_rows=5, sd=1.0)]
        errors = []
        for case in cases:
            X, y = case.simulate(0, planted=2.0)
            errors += [*deletion_errors(fit_quietly(case.model(), X, y), X, y, case.grouping, 8)]
        rows.append(
            {"data": f"simulated, {family}", "deletions": len(errors), "worst": max(errors)}
        )
    for name, (family, target, groupings, features, size) in REAL.items():
        frame = pd.read_csv(settings.data / f"{name}.csv").dropna()
        X, y = frame[[*groupings, *features, *filter(None, [size])]].copy(), frame[target]
        X[groupings] = X[groupings].apply(lambda column: column.factorize()[0])
        y = (y if y.dtype.kind in "if" else y == y.max()).to_numpy(float)
        sizes = {"trials" if family == "binomial" else "exposure": size}
        model = fit_quietly(AdditiveRegressor(groupings, family=family, **sizes), X, y)
        errors = [error for each in groupings for error in deletion_errors(model, X, y, each, 12)]
        rows.append({"data": name, "deletions": len(errors), "worst": max(errors)})
    note = (
        "The error in a deletion's change in deviance, as a share of its bound: 2% of the change, "
        "or 0.01. The oracle refits at the same variances. Simulations use the plain model with "
        "single, nested and crossed groupings of up to 2,000 levels; real data use the default."
    )
    return Table(EXACT, note, rows)


def _flagged(case: Case, seed: int, planted: float) -> set[int]:
    X, y = case.simulate(seed, planted)
    model = fit_quietly(case.model(), X, y)
    # The p-values of task_influence, without the deletions and harm that take most of its time.
    g = model.model_.schema.find_grouping(case.grouping)
    fit = model.model_.restore(model.model_.shards(Data.read(X, y)))
    design = model.model_.structure.designs[g]
    p_values = compare_levels(fit, g, design.n_random_linear).p_value
    return set(np.flatnonzero(false_discovery_control(p_values) <= 0.05).tolist())


def _rates(name: str) -> Table:
    case, row = NULLS[name], dict[str, Any](data=name)
    row["any flag, none planted"] = 100 * np.mean(
        [bool(_flagged(case, s, 0.0)) for s in range(N_SEEDS)]
    )
    flags = [_flagged(case, seed, 6 * case.sd) for seed in range(N_SEEDS // 4)]
    row["found"] = 100 * np.mean([len(each & {0, 1}) / 2 for each in flags])
    row["false discovery rate"] = 100 * np.mean(
        [len(each - {0, 1}) / max(len(each), 1) for each in flags]
    )
    note = (
        f"Per cent, by `outliers()` of the plain model at significance 0.05: over {N_SEEDS} data "
        f"sets with no outlier, and {N_SEEDS // 4} with two levels planted at ±6 standard "
        "deviations. Five binary rows are never rare enough to flag, and rare events tell too "
        "little of the variance."
    )
    return Table(RATES, note, [row])


def _awkward(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    if "categories" in name:
        group, category = rng.integers(0, [30, 1000], (3000, 2)).T
        X = pd.DataFrame({"kind": category.astype(str), "x": rng.normal(size=3000)})
        y = 0.5 * rng.normal(size=1000)[category]
    else:
        group = np.repeat(np.arange(20_000), 2)
        X = pd.DataFrame(rng.normal(size=(len(group), 3)), columns=["x", "u", "v"])
        y = np.sin(2 * X["u"].to_numpy())
    y = y + X["x"].to_numpy() + rng.normal(size=group.max() + 1)[group] + rng.normal(size=len(y))
    return X.assign(group=group), y


def _cost(name: str, settings: Settings) -> Table:
    (X, y), model = _awkward(name), AdditiveRegressor("group")
    few = X[["x", "group"]][:200], y[:200]
    task_influence(fit_quietly(model, *few), *few)  # loads what is imported or compiled lazily
    steps = {
        "fit": partial(fit_quietly, model),
        "task_influence": partial(task_influence, model),
        "component_tests": partial(component_tests, model),
    }
    rows = []
    for step, work in steps.items():
        tracemalloc.start()
        start = time.perf_counter()
        work(X, y)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append({"data": name, "step": step, "seconds": seconds, "peak MB": peak >> 20})
    return Table(COST, "The default model on one thread. Memory is by `tracemalloc`.", rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    peaks = tables[COST].pivot(index="data", columns="step", values="peak MB")
    ratio = (peaks.drop(columns="fit").max(axis=1) / peaks["fit"]).max()
    return [
        Headline("Memory of the diagnostics, on awkward data", f"{ratio:.1f} times the fit's", "")
    ]


AWKWARD = {"categories": "3,000 rows, 1,000 categories", "pairs": "20,000 groups of two rows"}
PIECES: dict[str, Callable[[Settings], Any]] = {"deletions": _exactness}
PIECES["outliers"] = lambda settings: [_rates(name) for name in NULLS]
PIECES |= {key: partial(_cost, name) for key, name in AWKWARD.items()}
SECTION = Section("Groups: diagnostics of every family", 17, PIECES, _summary, threads=1)
