"""Formulas, means and contrasts: agreement with R, the honesty of curves, and speed."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from taskwise import AdditiveClassifier, AdditiveRegressor
from taskwise.warnings import TaskwiseWarning

from .harness import Headline, Section, Settings, Table, warm_seconds
from .published import ANALYSES, Analysis, Answer, ask_r

_LIMITS = {"Estimates": 1e-3, "S.e.": 1e-3, "Log lik.": 1e-3, "Df": 0.01, "P": 0.01}
_SMALLEST_P = 1e-6  # below which R's ptukey has no two digits
_CURVES = {
    "none": np.zeros_like,
    "line": lambda x: x,
    "bowl": lambda x: 2 * x**2,
    "wave": lambda x: np.sin(2 * np.pi * x),
    "bump": lambda x: 2 * np.exp(-((4 * x) ** 2)),
}


def differences(analysis: Analysis, answer: Answer) -> dict[str, float]:
    """The largest of each kind, over the coefficients, the type III tests and the contrasts."""
    options = {"formula": analysis.formula, "reml": analysis.reml, "integration": "laplace"}
    model = AdditiveRegressor(family=analysis.family, **options)
    if analysis.family == "binomial" and not analysis.formula.startswith("cbind"):
        model = AdditiveClassifier(**options)
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        summary = model.fit(answer.data).summary()
        pairs = [(summary.coefficients.dropna(subset="estimate"), answer.coefficients)]
        if analysis.contrast:
            found = model.contrasts(analysis.contrast, by=analysis.by or None, average="grid")
            pairs.append((found, answer.contrasts))
    if len(answer.tests):
        pairs.append((summary.terms, answer.tests))
    worst = dict.fromkeys(_LIMITS, 0.0)
    worst["Log lik."] = abs(summary.log_likelihood - answer.log_likelihood)
    for ours, theirs in pairs:
        for kind, key in {
            "Estimates": "estimate",
            "S.e.": "se",
            "Df": "df",
            "P": "p_value",
        }.items():
            if key in theirs:
                floor = theirs["se"] if key == "estimate" else _SMALLEST_P * (key == "p_value")
                worst[kind] = max(worst[kind], _relative(ours[key], theirs[key], floor))
    return worst


def _relative(ours: pd.Series, theirs: pd.Series, floor: pd.Series | float) -> float:
    """Infinite unless both have as many values, and gaps in the same places."""
    a, b = ours.to_numpy(float), theirs.to_numpy(float)
    if a.shape != b.shape or np.any(np.isnan(a) != np.isnan(b)):
        return np.inf
    differs = (a != b) & ~np.isnan(a)
    scale = np.maximum(np.abs(b), np.asarray(floor))[differs]
    return float(np.nan_to_num(np.abs(a[differs] - b[differs]) / scale, nan=np.inf).max(initial=0))


def agrees(worst: dict[str, float]) -> bool:
    return all(worst[kind] <= limit for kind, limit in _LIMITS.items())


def _published(settings: Settings) -> Table:
    rows = []
    for analysis, answer in zip(ANALYSES, ask_r(ANALYSES), strict=True):
        formula = analysis.formula.replace("|", "&#124;").replace("*", "&#42;")
        row = {"Source": analysis.source, "Formula": f"<code>{formula}</code>"}
        try:
            worst = differences(analysis, answer)
        except ValueError as error:
            rows.append(row | {"Agrees": f"refused: {str(error).splitlines()[0]}"})
            continue
        cells = {kind: f"{value:.0e}" if value else "0" for kind, value in worst.items()}
        rows.append(row | cells | {"Agrees": "yes" if agrees(worst) else "no"})
    note = (
        "Formulas from the help pages, vignettes and scripts of R's packages, on their own data, "
        'against lmerTest, `lm` or glmmTMB, and emmeans, with `integration="laplace"` and '
        '`average="grid"`. Each figure is the largest difference over the coefficients, '
        "lmerTest's type III tests, and one set of pairwise contrasts or slopes. That of the log "
        "likelihood is absolute, and the others are relative: an estimate's to itself or to its "
        "standard error if that is larger, and a p-value's to at least 1e-6. To agree is to be "
        "within 1e-3, and for degrees of freedom and p-values within 1%. Both sides use treatment "
        "contrasts for ordered factors, and z for glmmTMB's contrasts. On `grouseticks`, glmmTMB's "
        "standard error of `HEIGHT` moves to ours once that column is centred. In `cake`, `temp` "
        "is implied by `temperature`: lmerTest tests it, by a hypothesis that depends on which "
        "level it drops, and we give no test."
    )
    return Table("Published formulas, against R", note, rows)


def _simulate(family: str, curve: str, seed: int) -> tuple[pd.DataFrame, float]:
    """Also return the part of η that the reference grid holds fixed."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(30), 10 if family == "gaussian" else 20)
    x = 2 * rng.beta(1.5, 2, len(group)) - 1
    z = x + rng.normal(size=len(group))
    eta = _CURVES[curve](x) + 0.3 * z + rng.normal(0, 0.5, 30)[group]
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame({"group": group, "x": x, "z": z, "y": draws[family]()}), 0.3 * z.mean()


def _curves(family: str, is_default: bool, settings: Settings) -> Table:
    model = AdditiveRegressor(formula="y ~ s(x) + z + (1 | group)", family=family)
    if is_default:
        model = AdditiveRegressor("group", family=family)
    null, along = "line" if is_default else "none", np.linspace(-0.9, 0.8, 35)
    row = {"Family": family, "Model": "Default" if is_default else "`s(x)`"}
    for curve in (null, "bowl", "wave", "bump"):
        covered, rejected = [], []
        for seed in range(settings.n_seeds * (2 if curve == null else 1)):
            data, rest = _simulate(family, curve, seed)
            with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
                model.fit(data.drop(columns="y"), data["y"])
            band, truth = model.means("x", at={"x": along}, average="grid"), _CURVES[curve](along)
            covered.append(
                np.mean((band["lower"] <= truth + rest) & (truth + rest <= band["upper"]))
            )
            rejected.append(model.summary().curves["p_value"].get("s(x)", 1.0) < 0.05)
        if curve == null:
            row["Null rejected, %"] = 100 * np.mean(rejected)
        row["Null" if curve == null else curve.capitalize()] = 100 * np.mean(covered)
    note = (
        "Per cent of the true curve inside its 95% band, on average along it, and how often the "
        "curve's test rejects a true null at 0.05. The null is no effect for `s(x)`, and a "
        "straight line for the default, where the column has a coefficient too. There are 30 "
        "groups of 10 rows (Gaussian) or 20, a skewed x, and a second column that is correlated "
        f"with it. The null has {2 * settings.n_seeds} data sets, and each other curve "
        f"{settings.n_seeds}."
    )
    return Table("Bands and tests for curves", note, [row])


def _speed(settings: Settings) -> Table:
    school = pd.read_csv(settings.data / "school.csv")
    X, y = school.drop(columns="score"), school["score"]
    text = f"score ~ {' + '.join(X.columns.drop('school'))} + (1 | school)"
    by_formula = partial(AdditiveRegressor(formula=text).fit, school)
    by_options = partial(AdditiveRegressor("school", smooth=[], varying=[]).fit, X, y)
    rows = [
        _ratio("School: a formula, beside the same model by options", by_formula, by_options, 21)
    ]

    rng, size = np.random.default_rng(0), 100_000
    data = pd.DataFrame(rng.normal(size=(size, 3)), columns=["x", "z", "w"])
    arm, data["group"] = rng.integers(10, size=size), rng.integers(1000, size=size)
    data["arm"] = np.array(list("abcdefghij"))[arm]
    eta = 0.1 * arm + np.sin(data["x"]) + 0.5 * data["z"] + rng.normal(size=1000)[data["group"]]
    formula, target = "arm + x + z + w + (1 | group)", rng.normal(eta)
    models = {
        "a formula": (AdditiveRegressor(formula=formula), target),
        "a formula, binary": (AdditiveClassifier(formula=formula), target > 0),
        "the default": (AdditiveRegressor("group"), target),
    }
    for name, (model, y) in models.items():
        fit, pairs = partial(model.fit, data, y), partial(model.contrasts, "arm")
        rows.append(
            _ratio(f"10⁵ rows, {name}: all 45 pairs of ten levels, beside the fit", pairs, fit, 3)
        )
    return Table("Speed of formulas and contrasts", "Medians of warm calls.", rows)


def _ratio(name: str, work: partial, other: partial, repeats: int) -> dict[str, object]:
    theirs, ours = warm_seconds(other, repeats), warm_seconds(work, repeats)
    return {"Work": name, "Seconds": ours, "Beside, s": theirs, "Ratio": ours / theirs}


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    verdicts = tables["Published formulas, against R"]["Agrees"]
    found = f"{verdicts.eq('yes').sum()} of {len(verdicts)}"
    return [Headline("Published formulas that agree with R", found, "lmerTest, glmmTMB, emmeans")]


SECTION = Section(
    "Groups: formulas, means and contrasts",
    19,
    {"published": _published}
    | {
        f"{'default' if is_default else 'formula'}-{family}": partial(_curves, family, is_default)
        for is_default in (False, True)
        for family in ("gaussian", "binomial", "poisson")
    }
    | {"speed": _speed},
    _summary,
    threads=1,
)
