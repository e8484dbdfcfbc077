"""Whether the grouped models' tests and intervals hold their level, by simulation."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from taskwise import AdditiveRegressor, TaskwiseWarning

from .harness import Headline, Section, Settings, Table

_PLAIN = {"smooth": [], "varying": [], "noise": "common"}
_GROUPS = (12, 18, 27)
# For each family: groups, rows in each, the intercept, and the s.d. of the groups' levels.
_CLUSTERS = {
    "Binary, 100 clusters of 5": ("binomial", 100, 5, -0.5, 1.0),
    "Poisson, 50 clusters of 8": ("poisson", 50, 8, 1.0, 0.6),
    "Negative binomial, 50 clusters of 8": ("negative_binomial", 50, 8, 1.0, 0.6),
    "Gamma, 50 clusters of 8": ("gamma", 50, 8, 1.0, 0.6),
}


def null_data(seed: int, slope_sd: float) -> tuple[pd.DataFrame, np.ndarray]:
    """Few groups of 4 to 10 rows, in which neither column has any effect on average."""
    rng, n_groups = np.random.default_rng(seed), _GROUPS[seed % len(_GROUPS)]
    group = np.repeat(np.arange(n_groups), rng.integers(4, 11, n_groups))
    between = (np.arange(n_groups) % 2 if seed % 2 else rng.normal(size=n_groups))[group]
    visit = np.arange(len(group)) - np.searchsorted(group, group)
    within = (visit - 3) / 2.3 if seed % 4 < 2 else rng.normal(size=len(group))
    level, slope = rng.normal(size=(2, n_groups))[:, group]
    y = level + slope_sd * slope * within + rng.normal(size=len(group))
    return pd.DataFrame({"group": group, "between": between, "within": within}), y


def _sizes(is_plain: bool, slope_sd: float, settings: Settings) -> Table:
    options = _PLAIN | {"varying": ["within"] * (slope_sd > 0)} if is_plain else {}
    model, n_seeds = AdditiveRegressor("group", **options), 10 * settings.n_seeds
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        tests = [model.fit(*null_data(s, slope_sd)).summary().terms.p_value for s in range(n_seeds)]
    rejected = 100 * (pd.DataFrame(tests) < 0.05).mean()
    row = {"Model": "Plain" if is_plain else "Default", "Slope s.d.": f"{slope_sd:g}"}
    row |= {f"{name.capitalize()} groups, %": rejected[name] for name in ("between", "within")}
    note = (
        f"True nulls rejected at 0.05, in {n_seeds:,} data sets of 12, 18 or 27 groups of 4 to 10 "
        "rows. Levels and noise have s.d. 1. Where the slope varies, the plain model is given it. "
        f"The standard error is {100 * np.sqrt(0.05 * 0.95 / n_seeds):.1f} points."
    )
    return Table("Coefficient tests with few groups", note, [row])


def _draw(family: str, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if family == "binomial":
        return rng.binomial(1, expit(eta))
    mean = np.exp(eta) * (1.0 if family == "poisson" else rng.gamma(3, 1 / 3, len(eta)))
    return mean if family == "gamma" else rng.poisson(mean)


def _coverage(name: str, settings: Settings) -> Table:
    family, n_groups, size, intercept, sd = _CLUSTERS[name]
    group, truth = np.repeat(np.arange(n_groups), size), np.array([intercept, 0.5, -0.5])
    rows = []
    for label, options in {"Plain": _PLAIN, "Default": {}}.items():
        model, covered, inside = AdditiveRegressor("group", family=family, **options), [], []
        for seed in range(n_seeds := settings.n_seeds * (10 if size == 5 else 5)):
            rng = np.random.default_rng(seed)
            x = {"between": rng.normal(size=n_groups)[group], "within": rng.normal(size=len(group))}
            X = pd.DataFrame({"group": group, **x})
            eta = intercept + truth[1:] @ list(x.values()) + rng.normal(0, sd, n_groups)[group]
            with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
                table = model.fit(X, _draw(family, eta, rng)).summary().coefficients
            covered.append((table.lower <= truth) & (truth <= table.upper))
            if family != "binomial" and seed < 40:
                new, (lower, upper) = _draw(family, eta, rng), model.predict_interval(X).T
                inside.append(np.mean((lower <= new) & (new <= upper)))
        shares = 100 * pd.DataFrame(covered).mean()
        row = {"Data": name, "Model": label, "Data sets": n_seeds}
        row |= shares.rename(str.capitalize).to_dict()
        rows.append(row | {"New rows": 100 * np.mean(inside) if inside else ""})
    note = (
        "Per cent covered by 95% intervals for each coefficient, and by 90% intervals for new rows "
        "of the same groups. Whole-number limits cover more than they are asked to. The standard "
        "error of a coefficient's figure is 22 points over the root of the number of data sets."
    )
    return Table("Intervals for other families", note, rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    sizes = tables["Coefficient tests with few groups"].filter(like="%").to_numpy(float)
    found = f"{sizes.min():.1f}% to {sizes.max():.1f}%"
    return [Headline("True nulls rejected at 0.05, with 12 to 27 groups", found, "")]


SECTION = Section(
    "Groups: tests and intervals",
    17,
    {
        f"{'plain' if is_plain else 'default'}-{sd:g}": partial(_sizes, is_plain, sd)
        for is_plain in (True, False)
        for sd in (0.0, 0.3, 0.8)
    }
    | {f"{each[0]}-{each[2]}": partial(_coverage, name) for name, each in _CLUSTERS.items()},
    _summary,
    threads=1,
)
