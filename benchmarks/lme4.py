"""The peer lme4, through Rscript. Its times leave out starting R and reading the data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .harness import run_r


def formula(
    data: pd.DataFrame, target: str, task: str, slopes: Sequence[str], *, correlated: bool = True
) -> str:
    """Every other column as a fixed effect, with a random intercept and random ``slopes``."""
    fixed = " + ".join(data.columns.drop([target, task]))
    return (
        f"{target} ~ {fixed} + ({' + '.join(['1', *slopes])} {'|' if correlated else '||'} {task})"
    )


def predict(model: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    # One frame keeps a category's levels the same on both sides.
    data = pd.concat([train.assign(is_test=0), test.assign(is_test=1)])
    code = f"""
        fit <- suppressWarnings(suppressMessages(lme4::lmer({model}, data[data$is_test == 0, ])))
        cat(predict(fit, data[data$is_test == 1, ], allow.new.levels = TRUE))
    """
    return np.array(run_r(code, data=data).split(), dtype=float)


def fit_seconds(model: str, data: pd.DataFrame, repeats: int = 3) -> float:
    """The median time of one fit."""
    code = f"""
        suppressMessages(library(lme4))
        fit <- function() suppressWarnings(suppressMessages(lmer({model}, data)))
        cat(median(replicate({repeats}, system.time(fit())[["elapsed"]])))
    """
    return float(run_r(code, data=data))


def influence_seconds(model: str, data: pd.DataFrame, task: str) -> float:
    """The time of a fit and of ``influence()``, which refits without each task."""
    code = f"""
        suppressMessages(library(lme4))
        work <- function() influence(lmer({model}, data = data), groups = "{task}", data = data)
        cat(system.time(suppressWarnings(suppressMessages(work())))[["elapsed"]])
    """
    return float(run_r(code, data=data).split()[-1])
