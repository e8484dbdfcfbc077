"""A process in time and noise by column: agreement with R, coverage, forecasts and speed."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from taskwise import AdditiveClassifier, AdditiveRegressor, TaskwiseWarning

from .harness import (
    Headline,
    Row,
    Section,
    Settings,
    Table,
    installed,
    run_r,
    time_r,
    warm_seconds,
)

_AGREEMENT, _COVERAGE = "Agreement with R", "Coefficients under a correlation of 0.7"
_LAST, _SPEED, _GROWTH = "Each group's last period", "Time beside R", "Growth with the rows"
_TIMES = ("year", "Time", "period")
_R_SETUP = """
suppressMessages({library(nlme); library(glmmTMB)})
figures <- function(fit) {
  if (inherits(fit, "lme")) {
    serial <- coef(fit$modelStruct$corStruct, FALSE)
    shares <- if (is.null(serial)) 1 else c(1 - serial[["nugget"]], serial[["nugget"]])
    ratios <- coef(fit$modelStruct$varStruct, FALSE, allCoef = TRUE)
    noise <- if (is.null(ratios)) sqrt(shares) else sort(ratios)
    sd <- c(sqrt(diag(getVarCov(fit))), fit$sigma * noise)
    table <- summary(fit)$tTable
    phi <- if (is.null(serial)) NA else exp(-1 / serial[["range"]])
  } else {
    sd <- sapply(VarCorr(fit)$cond, function(each) attr(each, "stddev")[[1]])
    table <- summary(fit)$coefficients$cond
    phi <- exp(-exp(tail(getME(fit, "theta"), 1)))
  }
  # glmmTMB withholds its log likelihood where a variance is at zero.
  c(if (inherits(fit, "lme")) logLik(fit) else -fit$fit$objective, phi, table[, 1], table[, 2], sd)
}
"""


class Case(NamedTuple):
    """A random intercept, with a process in ``time`` or else ``noise`` by a category."""

    file: str
    fixed: str
    group: str
    time: str = ""
    noise: str = ""
    family: str = "gaussian"

    @property
    def peer(self) -> str:
        own = "`corExp`" if self.time else "`varIdent`"
        return f"nlme, {own}" if self.family == "gaussian" else "glmmTMB, `ou`"

    def read(self, settings: Settings) -> pd.DataFrame:
        return pd.read_csv(settings.data / f"{self.file}.csv")

    def fit(self, data: pd.DataFrame) -> Any:
        formula = f"{self.fixed} + (1 | {self.group})"
        formula += f" + ar1({self.time} | {self.group})" * bool(self.time)
        options = {"noise": [self.noise]} if self.noise else {}
        model = AdditiveRegressor(
            formula=formula, family=self.family, integration="laplace", **options
        )
        with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
            return model.fit(data)

    def r_call(self, control: str = "") -> str:
        if self.family != "gaussian":
            family = {"gamma": "Gamma(log)", "student_t": "t_family"}
            serial = f"ou(0 + numFactor({self.time}) | {self.group})"
            formula = f"{self.fixed} + (1 | {self.group}) + {serial}"
            return f"glmmTMB({formula}, data, {family.get(self.family, self.family)})"
        own = f"weights = varIdent(form = ~ 1 | {self.noise})"
        if self.time:
            own = f"correlation = corExp(form = ~ {self.time} | {self.group}, nugget = TRUE)"
        return f"lme({self.fixed}, data, ~ 1 | {self.group}, {own}{control})"


CASES = [
    Case("groups/milk_protein", "protein ~ Diet + Time", "Cow", "Time"),
    Case("groups/blackmore_exercise", "log(exercise + 1) ~ age + group", "subject", "age"),
    Case("groups/produc_unemp", "unemp ~ log(gsp) + log(emp)", "state", "year"),
    Case("groups/orthodont_distance", "distance ~ age + Sex", "Subject", noise="Sex"),
    Case("groups/machines_score", "score ~ Machine", "Worker", noise="Machine"),
    Case("groups/ratpupweight_weight", "weight ~ Lsize + sex", "Litter", noise="Treatment"),
    Case("groups/epil_y", "y ~ trt + age + period", "subject", "period", family="poisson"),
    Case("groups/fatalities_fatal", "fatal ~ beertax + unemp", "state", "year", family="poisson"),
    Case("groups/produc_unemp", "unemp ~ log(emp)", "state", "year", family="gamma"),
    Case("groups/milk_protein", "protein ~ Diet + Time", "Cow", "Time", family="student_t"),
    Case("groups/milk_protein", "protein ~ Diet + Time", "Cow", "Time", family="gamma"),
    Case("groups/milk_protein", "floor(protein / 3.4) ~ Diet", "Cow", "Time", family="binomial"),
]


def _agreement(settings: Settings) -> list[Table]:
    rows: list[Row] = []
    for case in CASES if installed("lme4") else []:
        summary = case.fit(data := case.read(settings)).summary()
        call = case.r_call(", control = list(msMaxIter = 500)")
        code = f"{_R_SETUP}\ncat(format(figures(suppressWarnings({call})), digits = 10))"
        printed = run_r(code, data=data).replace("NA", "nan").split()
        table, sd = summary.coefficients, summary.components["sd"].to_numpy()
        (likelihood, phi), estimate, se, theirs = np.split(
            np.array(printed, dtype=float), 2 + len(table) * np.arange(3)
        )
        sd = np.r_[sd[0], np.sort(sd[2:])] if case.noise else sd[: len(theirs)]
        # A deviation at zero has no relative error, so the largest sets the least scale.
        gap = np.abs(sd - theirs) / np.maximum(theirs, 0.1 * theirs.max())
        rows.append(
            {
                "Data": case.file.partition("/")[2],
                "Family": case.family,
                "Peer": case.peer,
                "Estimates, % of s.e.": f"{100 * np.max(abs(table.estimate - estimate) / se):.2f}",
                "Standard errors, %": f"{100 * np.max(abs(table.se / se - 1)):.2f}",
                "Deviations, %": f"{100 * gap.max():.2f}",
                "φ, ours and R's": f"{summary.autocorrelation:.4f}, {phi:.4f}" * bool(case.time),
                "Log likelihood, ours less R's": f"{summary.log_likelihood - likelihood:.4f}",
            }
        )
    note = (
        "The largest difference from R of the plain model with a random intercept, under "
        "`integration='laplace'`. A deviation near zero is judged against a tenth of the largest."
    )
    return [Table(_AGREEMENT, note, rows)]


def make_series(n_series: int, length: int, family: str, seed: int = 0) -> pd.DataFrame:
    """Uneven times, one unit apart on average. ``x`` drifts slowly, and ``arm`` is confounded."""
    rng = np.random.default_rng(seed)
    gaps = rng.uniform(0.3, 1.7, (length, n_series))
    states = rng.normal(size=(2, length, n_series))
    for k, decay in enumerate(0.7 ** gaps[1:], 1):
        states[:, k] = decay * states[:, k - 1] + np.sqrt(1 - decay**2) * states[:, k]
    arm, time = np.arange(n_series) % 2 + 0 * gaps, gaps.cumsum(axis=0)
    x = np.exp(states[0] / 2) + arm / 2
    eta = 0.3 * x + 0.5 * arm + 0.4 * time / length - 0.8
    eta += rng.normal(0, 0.4, n_series) + 0.7 * states[1]
    y = {
        "gaussian": lambda: eta + rng.normal(0, 0.4, eta.shape),
        "binary": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta + 1)),
        "gamma": lambda: rng.gamma(4, np.exp(eta) / 4),
    }[family]()
    columns = {"id": np.arange(n_series) + 0 * gaps, "t": time, "x": x, "arm": arm, "y": y}
    return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()})


def _fit_series(data: pd.DataFrame, family: str, **options: Any) -> Any:
    kind = AdditiveClassifier if family == "binary" else partial(AdditiveRegressor, family=family)
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        return kind("id", **options).fit(data.drop(columns="y"), data["y"])


def _coverage(family: str, settings: Settings) -> Table:
    plain, length = {"smooth": [], "varying": []}, 10
    truth = pd.Series({"x": 0.3, "arm": 0.5, "t": 0.4 / length})
    default = {"time": "t", "trees": False}  # trees play no part in the coefficients
    models = {"Default": default, "Plain": {"time": "t", **plain}, "Plain, no `time`": plain}
    covered: dict[str, list[pd.Series]] = {name: [] for name in models}
    for seed in range(settings.n_seeds):
        data = make_series(50, length, family, seed)
        for name, options in models.items():
            table = _fit_series(data, family, **options).summary().coefficients.loc[truth.index]
            covered[name].append(truth.between(table["lower"], table["upper"]))
    rows = []
    for name, each in covered.items():
        shares = 100 * pd.DataFrame(each).mean()
        row = {"Family": family, "Model": name, "Data sets": settings.n_seeds}
        rows.append(row | {f"`{k}`": v for k, v in shares.items()} | {"Mean": shares.mean()})
    note = (
        "The share of 95% intervals that hold the truth, in %, for 50 series of 10 uneven times. "
        "`x` is skewed, drifts with the same correlation and is confounded with `arm`."
    )
    return Table(_COVERAGE, note, rows)


def _last_period(settings: Settings) -> Table:
    folder, rows = settings.data / "groups", []
    for name, target, task in pd.read_csv(folder / "index.csv").to_numpy()[:, :3]:
        data = pd.read_csv(folder / f"{name}.csv")
        if (time := next((each for each in _TIMES if each in data), None)) is None:
            continue
        first, last = (data.groupby(task)[time].transform(each) for each in ("min", "max"))
        is_test = (data[time] == last) & (first < last)
        train, test = data[~is_test], data[is_test]
        latest = train[train[time] == train.groupby(task)[time].transform("max")]
        naive = test[task].map(latest.groupby(task)[target].mean())
        row: dict[str, Any] = {"Data": name, "Groups": test[task].nunique()}
        for label, given in (("", time), (", no `time`", None)):
            with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
                model = AdditiveRegressor(task, time=given)
                model.fit(train.drop(columns=target), train[target])
                errors, limits = model.predict(test) - test[target], model.predict_interval(test)
            row[f"Error{label}"] = np.mean(errors**2) / np.mean((naive - test[target]) ** 2)
            row[f"Cover{label}"] = 100 * test[target].between(*limits.T).mean()
        rows.append(row)
    table = pd.DataFrame(rows)
    mean = dict(table.filter(like="Cover").mean())
    mean |= dict(np.exp(np.log(table.filter(like="Error")).mean()))
    note = (
        "The default, on the sets of the grouped panel that have a time. The error is the mean "
        "squared error over that of the group's last value, and its mean is geometric. Cover is "
        "the share of rows within their 90% intervals, in %."
    )
    return Table(_LAST, note, [*rows, {"Data": "Mean", **mean}])


def _speed(settings: Settings) -> list[Table]:
    rows = []
    for case in CASES if installed("lme4") else []:
        ours = warm_seconds(partial(case.fit, data := case.read(settings)), 5)
        theirs = time_r(_R_SETUP, case.r_call(), "0", 1, None, data=data).warm
        row = {"Data": case.file.partition("/")[2], "Family": case.family, "Peer": case.peer}
        rows.append(row | {"Ours, s": ours, "R, s": theirs, "Ratio": ours / theirs})
    return [Table(_SPEED, "Warm fits of the models above, with standard errors.", rows)]


def _growth(settings: Settings) -> Table:
    rows, large = [], min(settings.max_rows, 10**5)
    for family, own in (("gaussian", "time"), ("poisson", "time"), ("gaussian", "noise")):
        options = {"smooth": [], "varying": [], own: "t" if own == "time" else ["arm", "t"]}
        for is_long in (False, True)[: 1 + (own == "time")]:
            shapes = [(5, n // 5) if is_long else (n // 10, 10) for n in (large // 10, large)]
            fits = [
                partial(_fit_series, make_series(*s, family), family, **options) for s in shapes
            ]
            few, many = warm_seconds(fits[0], 3), warm_seconds(fits[1], 1)
            row = {"Family": family, "Option": f"`{own}`"}
            row["Series"] = "5 long ones" if is_long else "of 10 rows"
            row |= {f"{large // 10:,} rows, s": few, f"{large:,} rows, s": many}
            rows.append(row | {"Growth": many / few})
    return Table(_GROWTH, "The plain model, on series simulated as above.", rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    mean, covers = tables[_LAST].iloc[-1], tables[_COVERAGE].query("Model == 'Default'")["Mean"]
    found = [
        Headline("Error in each group's next period", f"{mean['Error']:.2f}", "its last value, 1"),
        Headline(
            "95% intervals for coefficients cover, by family",
            f"{covers.min():.1f}% to {covers.max():.1f}%",
            "",
        ),
    ]
    if "Ratio" in tables[_SPEED]:
        ratio = np.exp(np.log(tables[_SPEED]["Ratio"]).mean())
        found.append(Headline("Time, geometric mean", f"{ratio:.2f}", "nlme or glmmTMB, 1"))
    return found


SECTION = Section(
    "Groups: serial correlation and noise by column",
    19,
    {
        "agreement": _agreement,
        **{
            family: partial(_coverage, family)
            for family in ("gaussian", "binary", "poisson", "gamma")
        },
        "last": _last_period,
        "speed": _speed,
        "growth": _growth,
    },
    _summary,
    threads=1,
)
