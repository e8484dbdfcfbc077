"""MultiTaskSVR on School against scikit-learn's SVR (libsvm) on the precomputed kernel."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVR

from taskwise import MultiTaskSVR, task_influence
from taskwise.tables.tasks import held_out

from . import harness
from .school import (
    TABLE_1_GAMMAS,
    as_fractions,
    read_school,
    section_4_2_svr,
    table_1_svr,
)


class Case(NamedTuple):
    model: MultiTaskSVR
    X: pd.DataFrame
    y: np.ndarray


def cases(X: pd.DataFrame, y: pd.Series) -> dict[str, Case]:
    train = ~held_out(len(y), 0, X["school"])
    groups = y[train].groupby(X["school"][train])
    scores = ((y[train] - groups.transform("mean")) / groups.transform("std")).to_numpy()
    table_1 = {
        f"Table 1, λ = {coupling:g}": Case(table_1_svr(coupling), as_fractions(X)[train], scores)
        for coupling in TABLE_1_GAMMAS
    }
    return {"Section 4.2": Case(section_4_2_svr(), X, y.to_numpy(float)), **table_1}


def kernel_matrix(case: Case) -> np.ndarray:
    schools, x = case.X["school"].to_numpy(), case.X.drop(columns="school").to_numpy()
    shared, own = 1 - case.model.coupling, case.model.coupling * len(set(schools))
    squares = np.sum(x**2, axis=1)
    matrix = euclidean_distances(x, squared=True)
    for row, distances in enumerate(matrix):
        apart = np.where(schools == schools[row], distances, squares + squares[row])
        matrix[row] = np.exp(-case.model.gamma * (shared * distances + own * apart))
    return matrix


def compare_fit(name: str, case: Case) -> dict[str, object]:
    model, X, y = case
    matrix, peer = kernel_matrix(case), SVR(kernel="precomputed", C=model.C, epsilon=model.epsilon)
    ours = harness.time_python(model.fit, X, y)
    theirs = harness.seconds(lambda: peer.fit(matrix, y))
    beta = np.zeros(len(y))
    beta[peer.support_] = peer.dual_coef_[0]
    objective = beta @ matrix @ beta / 2 - y @ beta + model.epsilon * np.abs(beta).sum()
    return {
        "Settings": name,
        **ours.cells(),
        "libsvm, s": theirs,
        "Ratio": ours.warm / theirs,
        "Objectives differ by": f"{abs(ours.result.objective_ / objective - 1):.0e}",
    }


def compare_deletions(case: Case, n_refits: int) -> dict[str, object]:
    model, X, y = case
    model.fit(X, y)
    ours = harness.seconds(lambda: task_influence(model, X, y, tests=False))
    matrix, peer = kernel_matrix(case), SVR(kernel="precomputed", C=model.C, epsilon=model.epsilon)
    schools = X["school"].unique()

    def refit_seconds(school: int) -> float:
        kept = np.flatnonzero(X["school"] != school)
        part = matrix[np.ix_(kept, kept)]
        return harness.seconds(lambda: peer.fit(part, y[kept]))

    timed = schools[np.linspace(0, len(schools) - 1, n_refits).astype(int)]
    theirs = len(schools) * float(np.mean([refit_seconds(school) for school in timed]))
    return {
        "taskwise, s": ours,
        f"libsvm, s, from {n_refits} of {len(schools)} refits": theirs,
        "Ratio": ours / theirs,
    }


def measure(settings: harness.Settings) -> list[harness.Table]:
    problems = cases(*read_school(settings.data))
    note = (
        "With the settings of Miller and Zhang, beside scikit-learn's `SVR` on the precomputed "
        "kernel. Our times include every kernel evaluation; its own leave out building the matrix."
    )
    fits = [compare_fit(name, case) for name, case in problems.items()]
    deletions = compare_deletions(problems["Section 4.2"], 3)
    return [
        harness.Table("One fit on School", note, fits),
        harness.Table("Leaving out each school, as in their section 4.2", "", [deletions]),
    ]


def _summary(tables: dict[str, pd.DataFrame]) -> list[harness.Headline]:
    fit = tables["One fit on School"].iloc[0]
    times = f"{fit['Warm, s']:.2g} s", f"libsvm, {fit['libsvm, s']:.2g} s"
    return [harness.Headline("One fit on School", *times)]


SECTION = harness.Section("The multi-task SVR", 55, {"school": measure}, _summary)
