"""Ratings, excess zeros, shares, claims and wild values: agreement with R, and held-out scores."""

import re
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor, TaskwiseWarning
from taskwise.estimator import model_of
from taskwise.tables.tasks import held_out

from .harness import Headline, Section, Settings, Table, installed, run_r
from .outcomes_data import CASES, Case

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
    for (name in rownames(table)) cat(name, format(table[name, 1:2], digits = 12), "\\n", sep = "\\t")
    for (name in names(sds)) cat(paste("sd", name), attr(sds[[name]], "stddev"), "\\n", sep = "\\t")
    cat("logLik", format(as.numeric(logLik(fit)), digits = 14), "\\n", sep = "\\t")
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
