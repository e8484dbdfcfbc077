"""The plain model beside lmerTest and glmmTMB, and the default's held-out loss beside peers."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from . import catboost_peer
from .harness import Headline, Row, Section, Settings, Table, installed, run_r
from .mixed_data import CASES, Case
from .peers import peer_loss

Predict = Callable[[Case, pd.DataFrame, pd.DataFrame], np.ndarray]  # from training and test rows

_ORTHODONT = Case("orthodont", "distance", ["subject"])
_SLEEP = Case("sleepstudy", "reaction", ["subject"])
_HSB = Case("hsb82", "m_ach", ["school"], dropped=["ses"])
_SIMULATED = Case("simulated", "y", ["group"])
_GAUSSIAN = [
    _ORTHODONT,
    _ORTHODONT._replace(slopes=["age"], interactions=[("age", "sex")]),
    _SLEEP,
    _SLEEP._replace(slopes=["days"]),
    _HSB,
    _HSB._replace(slopes=["cses"], interactions=[("cses", "meanses"), ("cses", "sector")]),
    _SIMULATED,
    _SIMULATED._replace(slopes=["x"]),
    _SIMULATED._replace(slopes=["x", "dose"], interactions=[("x", "arm"), ("arm", "dose")]),
]
# The least held-out loss of lme4, glmmTMB and GPBoost's GPModel, each with random intercepts, and
# of tuned LightGBM, as recorded on the same splits.
_BEST_PEERS = {
    "contraception": ("LightGBM", 0.6188),
    "landmine": ("LightGBM", 0.1843),
    "verbagg": ("lme4", 0.51),
    "grouseticks": ("lme4", 3.216),
    "mmmec": ("GPBoost", 1.743),
    "salamanders": ("LightGBM", 2.119),
    "egsingle": ("lme4", 0.4829),
    "chem97": ("LightGBM", 5.393),
}
_CATBOOST_SPLITS = 2
_HELD_OUT = CASES | {
    "landmine": Case("landmine", "label", ["field"], "binary"),
    "chem97": Case("chem97", "score", ["lea", "school"], dropped=["student", "gcsecnt"]),
}

_R = """
suppressMessages({{library(lmerTest); library(glmmTMB)}})
for (name in c({groupings})) data[[name]] <- factor(data[[name]])
fit <- suppressWarnings(suppressMessages({call}))
part <- function(x) if (inherits(fit, "glmmTMB")) x$cond else x
show <- function(x) {{ write.csv(as.data.frame(x)); cat("@") }}
show(part(coef(summary(fit))))
show(c(unlist(lapply(part(VarCorr(fit)), attr, "stddev")), if (isLMM) sigma(fit)))
show(as.numeric(logLik(fit)))
if (isLMM) show(anova(fit))
"""
# lmer's own stopping rule leaves variances wrong in the fourth digit.
_TIGHT = ', control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))'


def _unbalanced() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(40), rng.integers(1, 30, 40))
    x, dose = rng.normal(3, 2, len(group)), rng.integers(3, size=len(group))
    effects = rng.normal(size=(40, 4)) @ np.triu(rng.normal(0.3, 0.3, (4, 4)) + np.eye(4) / 2)
    z = np.column_stack([np.ones(len(x)), x / 2, dose == 1, dose == 2])
    y = 2 + x / 3 + np.vecdot(z, effects[group]) + rng.normal(size=len(x))
    arm, dose = np.array(list("abc"))[group % 3], np.array(["high", "low", "none"])[dose]
    return pd.DataFrame({"group": group, "x": x, "arm": arm, "dose": dose, "y": y})


def _worst(ours: object, theirs: object, unit: object = None) -> str:
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    return f"{np.max(np.abs(ours - theirs) / np.abs(theirs if unit is None else unit)):.0e}"


def _against_r(case: Case, settings: Settings) -> Row:
    data = _unbalanced() if case.file == "simulated" else case.read(settings.data)
    summary, is_lmm = case.fit(data, plain=True).summary(), case.family == "gaussian"
    call = case.r_call(data, "lme4")[:-1] + _TIGHT if is_lmm else case.r_call(data, "glmmTMB")
    names = ", ".join(f'"{name}"' for columns in case.columns() for name in columns)
    code = f"isLMM <- {str(is_lmm).upper()}" + _R.format(groupings=names, call=call)
    texts = run_r(code, data=data).split("@")[:-1]
    table, sd, log_likelihood, *tests = (pd.read_csv(io.StringIO(t), index_col=0) for t in texts)

    def in_order(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
        def key(name: str) -> str:
            return ":".join(sorted(name.lower().translate(dict.fromkeys(b"[]()")).split(":")))

        return theirs.rename(index=key).loc[ours.index.map(key)]

    ours, components = summary.coefficients, summary.components["sd"][: None if is_lmm else -1]
    table = in_order(ours, table)
    row = {"Data": case.file, "Slopes": ", ".join(case.slopes)}
    row["Interactions"] = ", ".join(map(":".join, case.interactions))
    row["Estimates"] = _worst(ours["estimate"], table["Estimate"], table["Std. Error"].to_numpy())
    row["Standard errors"] = _worst(ours["se"], table["Std. Error"])
    row["Standard deviations"] = _worst(np.sort(components), np.sort(sd.iloc[:, 0]))
    row["Log likelihood"] = _worst(summary.log_likelihood, log_likelihood, 1.0)
    row["df"] = _worst(ours["df"], table["df"]) if is_lmm else ""
    row["F and its df"] = ""
    if is_lmm and len(summary.terms):
        theirs = in_order(summary.terms, tests[0])[["F value", "DenDF"]]
        row["F and its df"] = _worst(summary.terms[["statistic", "df"]], theirs)
    return row


def _agreement(cases: list[Case], settings: Settings) -> Table:
    note = (
        "The largest difference from lmerTest (Gaussian) or glmmTMB (other families): in standard "
        "errors for the estimates, absolute for the log likelihood, and otherwise relative."
    )
    rows = [_against_r(case, settings) for case in cases if installed("lme4")]
    return Table("The plain model beside R", note, rows)


def _losses(name: str, settings: Settings, predict: Predict, most_splits: int = 10) -> np.ndarray:
    """On each split."""
    case, losses = _HELD_OUT[name], []
    data = case.read(settings.data)
    loss = {"binary": log_loss, "gaussian": mean_squared_error}.get(
        case.family, mean_poisson_deviance
    )
    for seed in range(10 if len(data) <= 5_000 else 3 if len(data) <= 20_000 else 1)[:most_splits]:
        test = np.random.default_rng(seed).random(len(data)) < 0.25
        losses.append(loss(data[case.target][test], predict(case, data[~test], data[test])))
    return np.array(losses)


def catboost_loss(name: str, settings: Settings) -> float:
    return peer_loss(
        "CatBoost",
        f"mixed_accuracy/{name}",
        settings,
        lambda: _losses(name, settings, catboost_peer.means, _CATBOOST_SPLITS).mean(),
    )


def _held_out(name: str, settings: Settings) -> Table:
    case, (peer, best) = _HELD_OUT[name], _BEST_PEERS[name]
    plain, default = (
        _losses(name, settings, partial(Case.means, plain=each)) for each in (True, False)
    )
    row = {"Data": name, "Family": case.family.replace("_", " "), "Best peer": peer}
    row |= {"Its loss": f"{best:.4g}", "Plain": f"{plain.mean():.4g}"}
    row |= {"Default": f"{default.mean():.4g}", "Ratio": f"{default.mean() / best:.3f}"}
    row["Over CatBoost"] = (
        f"{default[:_CATBOOST_SPLITS].mean() / catboost_loss(name, settings):.3f}"
    )
    note = (
        "Log loss, mean Poisson deviance or mean squared error on a random quarter of the rows, "
        "over 10, 3 or 1 splits as the data grow. The peer was recorded on the same splits: the "
        "best of lme4, glmmTMB and GPBoost's `GPModel` with random intercepts, and tuned LightGBM. "
        f"{catboost_peer.METHOD} That ratio is over the first {_CATBOOST_SPLITS} splits."
    )
    return Table("Held-out loss", note, [row])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    ratios = tables["Held-out loss"]["Ratio"].astype(float)
    ours = f"{np.exp(np.log(ratios).mean()):.3f} (at worst {ratios.max():.3f})"
    return [Headline("Held-out loss, other families and several groupings", ours, "best peer, 1")]


SECTION = Section(
    "Groups: families and groupings",
    16,
    {"lmer": partial(_agreement, _GAUSSIAN), "glmmTMB": partial(_agreement, list(CASES.values()))}
    | {name: partial(_held_out, name) for name in _BEST_PEERS},
    _summary,
    threads=1,
)
