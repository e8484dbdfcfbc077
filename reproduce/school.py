"""What the scripts for Miller and Zhang share: the School data and the model of section 4.2."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks import harness
from taskwise import MultiTaskSVR, task_influence

from .figures import add_output_option

# λ and γ for the three models of Table 1. The paper gives no C or γ; these come close to it.
TABLE_1_GAMMAS = {0.0: 0.03, 0.01: 0.01, 0.1: 0.002}


def read_school(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """The school and the paper's 26 unscaled predictors, and the scores."""
    data = pd.read_csv(folder / "school.csv")
    X = pd.get_dummies(data.drop(columns="score"), dtype=float).drop(columns="gender_male")
    return X, data["score"]


def as_fractions(X: pd.DataFrame) -> pd.DataFrame:
    """The predictors of Table 1, with the two percentages divided by 100."""
    return X.assign(fsm_pct=X["fsm_pct"] / 100, vr1_pct=X["vr1_pct"] / 100)


def table_1_svr(coupling: float) -> MultiTaskSVR:
    gamma = TABLE_1_GAMMAS[coupling]
    return MultiTaskSVR(
        "school", coupling=coupling, gamma=gamma, C=1, epsilon=0.5, standardize=False
    )


def section_4_2_svr() -> MultiTaskSVR:
    return MultiTaskSVR("school", coupling=0.1, gamma=0.1, C=100, epsilon=0.1, standardize=False)


def ev_drops(folder: Path) -> pd.Series:
    """Each school's D of section 4.2, in per cent."""
    X, y = read_school(folder)
    return 100 * task_influence(section_4_2_svr().fit(X, y), X, y, tests=False).table["ev_drop"]


def figure_options(description: str | None) -> argparse.Namespace:
    return add_output_option(harness.options(description)).parse_args()
