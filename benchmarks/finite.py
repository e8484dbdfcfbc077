"""Shared features for finitely many tasks, beside pooled and separate linear models."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from taskwise import SharedFeatureClassifier, SharedFeatureRegressor
from taskwise.metrics import explained_variance
from taskwise.tables.tasks import held_out, task_folds

from . import groups
from .harness import Headline, Section, Settings, Table, installed

# Rows are a frame of ``task``, ``y``, ``weight`` and then the features.
ROLES = ["task", "y", "weight"]
Peer = Callable[[Any, pd.DataFrame, pd.DataFrame], np.ndarray]
Score = Callable[[pd.DataFrame, np.ndarray], float]


def pooled(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Return one model's predictions, or its margins if it classifies."""
    x, new = (rows.to_numpy(float)[:, len(ROLES) :] for rows in (train, test))
    model = clone(model).fit(x, train["y"].to_numpy(), sample_weight=train["weight"].to_numpy())
    return getattr(model, "decision_function", model.predict)(new)


def separate(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    fits = np.empty(len(test))
    for task, rows in test.groupby("task").indices.items():
        fits[rows] = pooled(model, train[train["task"] == task], test.iloc[rows])
    return fits


def together(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    model = clone(model).fit(train.drop(columns=["y", "weight"]), train["y"], train["weight"])
    return getattr(model, "decision_function", model.predict)(test)


def tuned(
    peer: Peer, models: list[Any], score: Score, train: pd.DataFrame, strata: pd.Series
) -> Any:
    """Return the best of the models in five folds of the training rows, drawn within strata."""
    folds = task_folds(pd.factorize(strata)[0], 5, 0)

    def validated(model: Any) -> float:
        fits = np.empty(len(train))
        for fold in range(5):
            fits[folds == fold] = peer(model, train[folds != fold], train[folds == fold])
        return score(train, fits)

    return max(models, key=validated)


def explained(rows: pd.DataFrame, fits: np.ndarray) -> float:
    return explained_variance(rows["y"], fits)


def mean_auc(rows: pd.DataFrame, fits: np.ndarray) -> float:
    by_task = rows.groupby("task").indices.values()
    return float(np.mean([roc_auc_score(rows["y"].iloc[at], fits[at]) for at in by_task]))


def as_rows(frame: pd.DataFrame, task: str, target: str) -> pd.DataFrame:
    rows = frame.rename(columns={task: "task", target: "y"}).assign(weight=1.0)
    return rows[[*ROLES, *rows.columns.drop(ROLES)]]


def survey_scores(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    survey = groups.DATA_SETS["computer_survey"]
    scores = {
        name: explained_variance(test["rating"], groups.predict_lme4(survey, name, train, test))
        for name in groups.LME4_MODELS
        if installed("lme4")
    }
    train, test = (as_rows(part, "person", "rating") for part in (train, test))
    for share in "subspace", "variables":
        model = SharedFeatureRegressor("task", share=share)
        scores[f"taskwise, {share}"] = explained(test, together(model, train, test))
    ridges = [Ridge(alpha) for alpha in np.logspace(-0.5, 2.5, 7)]
    for name, peer in {"pooled ridge": pooled, "ridge per person": separate}.items():
        best = tuned(peer, ridges, explained, train, train["task"])
        scores[name] = explained(test, peer(best, train, test))
    return scores


def landmine_scores(rows: pd.DataFrame, seed: int) -> dict[str, float]:
    # Mines are rare, so each field is split within its classes, and has some on either side.
    strata = 2 * rows["task"] + rows["y"]
    is_test = held_out(len(rows), seed, strata)
    features = rows.columns.drop(ROLES)
    rows = rows.copy()
    rows[features] = StandardScaler().fit(rows.loc[~is_test, features]).transform(rows[features])
    train, test, strata = rows[~is_test], rows[is_test], strata[~is_test]
    sizes = train.groupby("task")["y"].transform("size")
    train = train.assign(weight=sizes / 2 / strata.groupby(strata).transform("size"))

    default = together(SharedFeatureClassifier("task"), train, test)
    scores = {"taskwise": mean_auc(test, default)}
    costs = np.logspace(-3, 1, 5)
    # libsvm is quadratic in the rows, so the pooled machine is liblinear's, with a squared hinge.
    peers = {
        "pooled SVM": (pooled, [LinearSVC(C=C, dual=False) for C in costs]),
        "SVM per field": (separate, [SVC(kernel="linear", C=C) for C in costs]),
    }
    for name, (peer, machines) in peers.items():
        best = tuned(peer, machines, mean_auc, train, strata)
        scores[name] = mean_auc(test, peer(best, train, test))
    return scores


def _ranked(scores: list[dict[str, float]]) -> list[dict[str, object]]:
    means = 100 * pd.DataFrame(scores).mean().sort_values(ascending=False)
    return [{"Model": name, "Per cent": f"{mean:.2f}"} for name, mean in means.items()]


_HOW = "Means over three splits; the peers' penalties are cross-validated."


def _survey(settings: Settings) -> Table:
    scores = [survey_scores(*split) for split in groups.splits("computer_survey", settings.data)]
    note = f"`SharedFeatureRegressor`. {_HOW}"
    return Table("computer_survey: explained variance", note, _ranked(scores))


def _landmine(settings: Settings) -> Table:
    mines = as_rows(pd.read_csv(settings.data / "landmine.csv"), "field", "label")
    mines["y"] = (mines["y"] == "mine").astype(int)
    scores = [landmine_scores(mines, seed) for seed in range(3)]
    note = f"`SharedFeatureClassifier`, with the classes weighted equally. {_HOW}"
    return Table("landmine: mean AUC over the fields", note, _ranked(scores))


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    lines = []
    for title, table in tables.items():
        is_ours = table["Model"].str.startswith("taskwise")
        ours, peer = table[is_ours].iloc[0], table[~is_ours].iloc[0]
        lines.append(Headline(title, f"{ours['Per cent']}%", "{}, {}%".format(*peer)))
    return lines


SECTION = Section("Finitely many tasks", 50, {"survey": _survey, "landmine": _landmine}, _summary)
