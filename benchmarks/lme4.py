"""The peer lme4, through Rscript. Its times leave out starting R and reading the data."""

from collections.abc import Sequence

import pandas as pd

from .harness import Timing, time_r

_SETUP = "suppressMessages(library(lme4))"


def formula(
    data: pd.DataFrame, target: str, task: str, slopes: Sequence[str], *, correlated: bool = True
) -> str:
    """Every other column as a fixed effect, with a random intercept and random ``slopes``."""
    fixed = " + ".join(data.columns.drop([target, task]))
    return (
        f"{target} ~ {fixed} + ({' + '.join(['1', *slopes])} {'|' if correlated else '||'} {task})"
    )


def predict(model: str, train: pd.DataFrame, test: pd.DataFrame) -> Timing:
    """Time one fit; its result is the predictions."""
    # One frame keeps a category's levels the same on both sides.
    data = pd.concat([train.assign(is_test=0), test.assign(is_test=1)])
    call = f"lmer({model}, data[data$is_test == 0, ])"
    result = "predict(value, data[data$is_test == 1, ], allow.new.levels = TRUE)"
    return time_r(_SETUP, call, result, 0, None, data=data)


def time_fit(model: str, data: pd.DataFrame, repeats: int, timeout: float | None = None) -> Timing:
    return time_r(_SETUP, f"lmer({model}, data)", "0", repeats, timeout, data=data)


def time_influence(model: str, data: pd.DataFrame, task: str, timeout: float) -> Timing:
    """A fit and ``influence()``, which refits without each task."""
    call = f'influence(lmer({model}, data = data), groups = "{task}", data = data)'
    return time_r(_SETUP, call, "0", 0, timeout, data=data)
