"""Ratings, excess zeros, shares, claims and wild values: agreement with R, and held-out scores."""

import re
import warnings
from collections import defaultdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, logsumexp, softmax
from sklearn.linear_model import TweedieRegressor
from sklearn.model_selection import GroupKFold

from taskwise import AdditiveRegressor, TaskwiseWarning
from taskwise.estimator import model_of
from taskwise.solvers.families.tweedie import Tweedie
from taskwise.tables.tasks import held_out

from .harness import Headline, Section, Settings, Table, installed, run_r
from .outcomes_data import CASES, Case
from .outcomes_simulated import KINDS, PLAIN

_BEHIND = "Default behind, %"
_POWER = 1.6

_REPORT = """
    suppressMessages(library({package}))
    fit <- suppressWarnings({call})
    table <- coef(summary(fit))
    sds <- VarCorr(fit)
    if (is.list(table)) {{
        if (!is.null(table$zi)) rownames(table$zi) <- paste0("zero:", rownames(table$zi))
        table <- rbind(table$cond, table$zi)
        sds <- sds$cond
    }}
    show <- function(name, values) cat(name, format(values, digits = 14), "\\n", sep = "\\t")
    for (name in rownames(table)) show(name, table[name, 1:2])
    for (name in names(sds)) show(paste("sd", name), attr(sds[[name]], "stddev"))
    show("logLik", as.numeric(logLik(fit)))
"""


def r_figures(case: Case, data: pd.DataFrame) -> dict[str, list[float]]:
    """Each coefficient with its standard error, each deviation, and the log likelihood."""
    lines = run_r(_REPORT.format(package=case.r_package, call=case.r_call), data=data).splitlines()
    cells = [line.strip().replace("(Intercept)", "intercept").split("\t") for line in lines]
    return {name: [float(each.replace("NA", "nan")) for each in rest] for name, *rest in cells}


def gaps(summary: Any, theirs: dict[str, list[float]]) -> dict[str, float]:
    """The largest differences from those figures."""
    ours = summary.coefficients.rename(lambda name: re.sub(r"[][]", "", name))
    estimate, se = np.array([theirs[name] for name in ours.index]).T
    levels = summary.components[summary.components.grouping != "residual"]
    sds = np.array([theirs[f"sd {name}"][0] for name in levels.grouping])
    return {
        "Estimates, % of s.e.": 100 * np.max(np.abs(ours.estimate - estimate) / se),
        "Standard errors, %": 100 * np.max(np.abs(ours.se / se - 1)),
        "Deviations, %": 100 * np.max(np.abs(levels.sd - sds) / np.maximum(sds, 0.01)),
        "Log likelihood": summary.log_likelihood - theirs["logLik"][0],
    }


def _agreement(package: str, settings: Settings) -> Table:
    rows = []
    for name, case in CASES.items():
        if case.r_package == package and installed(package):
            data = case.read(settings.data)
            found = gaps(case.fit_as_r(data).summary(), r_figures(case, data))
            rows.append({"Data": name} | {key: f"{abs(gap):.3f}" for key, gap in found.items()})
    note = (
        'The largest differences of the plain model, with `integration="laplace"`, from '
        "`ordinal::clmm` and glmmTMB. Estimates include thresholds and the zeros' coefficients. A "
        "deviation under 0.01 is compared as 0.01. On `rice_farms`, `seed` is in hundreds: in "
        "its own units glmmTMB stops at a maximum that is lower by 4.9."
    )
    return Table("Agreement with R", note, rows)


def _log_score(model: Any, test: pd.DataFrame, target: pd.Series) -> float:
    """Minus the mean log density of the rows, each averaged over what is unknown of its η."""
    value, y = model_of(model), target.to_numpy()
    if hasattr(model, "predict_proba"):
        return -float(np.log(model.predict_proba(test)[y[:, None] == model.classes_]).mean())
    predictive, (center, scale) = value.predictive(value.schema.read(test)), value.target
    nodes = np.linspace(-6, 6, 241)
    eta = predictive.eta[:, None] + np.sqrt(predictive.eta_variance)[:, None] * nodes
    family = predictive.family.take((slice(None), None))
    each = family.log_density((y[:, None] - center) / scale, predictive.size[:, None], eta)
    return float(np.log(scale) - logsumexp(each, b=softmax(-(nodes**2) / 2), axis=1).mean())


def _held_out(names: list[str], settings: Settings) -> Table:
    rows = []
    for name in names:
        case, scores = CASES[name], []
        data, groupings = case.read(settings.data), case.groupings.split()
        # Few rows are split many times.
        for seed in range(n_splits := int(np.clip(3_000 // len(data), 1, 12))):
            is_test = held_out(len(data), seed, data[groupings[0]], or_any_spare=True)
            X, y = data[~is_test].drop(columns=case.target), data[case.target][~is_test]
            with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
                models = (case.model(data, task=groupings, **each) for each in (PLAIN, {}))
                test = data[is_test].drop(columns=case.target), data[case.target][is_test]
                scores.append([_log_score(model.fit(X, y), *test) for model in models])
        plain, default = np.mean(scores, axis=0)
        row = {"Data": name, "Splits": n_splits, "Plain": f"{plain:.4f}"}
        rows.append(
            row | {"Default": f"{default:.4f}", _BEHIND: 100 * (default - plain) / abs(plain)}
        )
    note = (
        "Minus the mean log probability or density of held-out rows, so lower is better. A "
        "negative last figure puts the default ahead."
    )
    return Table("The default beside the plain model", note, rows)


def _lightgbm(train: pd.DataFrame, test: pd.DataFrame, power: float) -> np.ndarray:
    """Leaves, their least size and the rounds are tuned by three folds of whole people."""
    import lightgbm as lgb

    data = lgb.Dataset(
        train.drop(columns=["zper", "meddol"]),
        train["meddol"],
        params={"feature_pre_filter": False, "verbose": -1},
    )
    folds, trials = list(GroupKFold(3).split(train, groups=train["zper"])), []
    for leaves, least in product((4, 16, 64), (20, 200)):
        options = {"objective": "tweedie", "tweedie_variance_power": power, "verbose": -1}
        options |= {"num_leaves": leaves, "min_data_in_leaf": least, "learning_rate": 0.05}
        stopping = [lgb.early_stopping(20, verbose=False)]
        losses = lgb.cv(options, data, 1000, folds, callbacks=stopping)["valid tweedie-mean"]
        trials.append((losses[-1], len(losses), options))
    _, rounds, options = min(trials, key=lambda trial: trial[0])
    return lgb.train(options, data, rounds).predict(test.drop(columns=["zper", "meddol"]))


def _spending(settings: Settings) -> Table:
    data = pd.read_csv(settings.data / "studies/medical_spending.csv").astype({"site": "category"})
    columns = pd.get_dummies(data.drop(columns=["zper", "meddol"]), drop_first=True).astype(float)
    columns = ((columns - columns.mean()) / columns.std()).fillna(0.0)
    found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(data)))
    for train, test in GroupKFold(4, shuffle=True, random_state=1).split(data, groups=data["zper"]):
        X, y = data.drop(columns="meddol"), data["meddol"].iloc[train]
        for name, options in {"Default": {}, "Plain": PLAIN}.items():
            model = AdditiveRegressor(["site", "zper"], family="tweedie", **options)
            with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
                found[name][test] = model.fit(X.iloc[train], y).predict(X.iloc[test])
        glm = TweedieRegressor(power=_POWER, alpha=0, link="log", solver="newton-cholesky")
        found["GLM"][test] = glm.fit(columns.iloc[train], y).predict(columns.iloc[test])
        if installed("lightgbm"):
            found["LightGBM"][test] = _lightgbm(data.iloc[train], data.iloc[test], _POWER)
    family = Tweedie(shape=(logit(_POWER - 1),))
    losses = pd.DataFrame(
        {name: family.deviance(data["meddol"], np.ones(()), mean) for name, mean in found.items()}
    )
    gaps = losses.sub(losses["Default"], axis=0).groupby(data["zper"]).sum()
    rows = [
        {
            "Model": name,
            "Deviance": f"{losses[name].mean():.3f}",
            "S.e. of the gap to the default": gaps[name].std() * np.sqrt(len(gaps)) / len(data),
            "Predicted over actual total": mean.sum() / data["meddol"].sum(),
        }
        for name, mean in found.items()
    ]
    note = (
        f"Mean Tweedie deviance, at the power {_POWER}, in four folds of whole people. The peers "
        "are given that power, and ours estimate theirs. LightGBM is tuned within each fold. "
        "The check of new levels was developed on another split of these people."
    )
    return Table("Medical spending of new people", note, rows)


def _coverage(name: str, settings: Settings) -> Table:
    kind, rows, n_seeds = KINDS[name], [], 2 * settings.n_seeds
    for label, options in {"Plain": PLAIN, "Default": {"trees": False}}.items():
        tables = [
            kind.fit(*kind.simulate(seed), **options).summary().coefficients
            for seed in range(n_seeds)
        ]
        shares = (
            100
            * pd.DataFrame(
                [(t.lower <= kind.truth) & (kind.truth <= t.upper) for t in tables]
            ).mean()
        )
        row = {"Outcome": name.replace("_", " "), "Model": label, "Data sets": n_seeds}
        row |= {"Between": shares["arm[b]"], "Within": shares["x"]}
        rows.append(row | {"Others": shares.drop(["arm[b]", "x"]).mean()})
    note = (
        "Per cent covered by 95% intervals, with 50 groups of 8 rows: for a column that is "
        "constant within groups, for a skewed one that is confounded with it, and on average "
        "for the intercept, thresholds and zeros. Trees, which change no coefficient, are off. "
        "The standard error is 22 points over the root of the number of data sets. All outcomes "
        "share their seeds, so their errors are alike."
    )
    return Table("Intervals for coefficients", note, rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    covered = tables["Intervals for coefficients"][["Between", "Within", "Others"]].to_numpy(float)
    spending = tables["Medical spending of new people"].set_index("Model")["Deviance"].astype(float)
    peers = spending.drop(["Default", "Plain"])
    return [
        Headline(
            "Coefficients covered by 95% intervals, in 12 further kinds of outcome",
            f"{covered.min():.1f}% to {covered.max():.1f}%",
            "",
        ),
        Headline(
            "Tweedie deviance of medical spending",
            f"{spending['Default']:.2f}",
            f"{peers.min():.2f} ({peers.idxmin()})",
        ),
    ]


_LARGE = [name for name in CASES if name.startswith("medical_spending")]
SECTION = Section(
    "Groups: ratings, zeros, shares, claims and wild values",
    17,
    {package.lower(): partial(_agreement, package) for package in ("ordinal", "glmmTMB")}
    | {
        "held-out": partial(_held_out, [name for name in CASES if name not in _LARGE]),
        "held-out-large": partial(_held_out, _LARGE),
        "spending": _spending,
    }
    | {f"coverage-{name}": partial(_coverage, name) for name in KINDS},
    _summary,
    threads=1,
)
