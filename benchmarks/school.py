"""The School data as Miller and Zhang use them, and the settings of their SVRs."""

from pathlib import Path

import pandas as pd

from taskwise import MultiTaskSVR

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
