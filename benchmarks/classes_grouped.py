"""The cost classifier with a task, and with many classes, beside the peers of each."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler

import taskwise
from taskwise.warnings import expecting

from . import catboost_peer, classes
from .harness import Headline, Section, Settings, Table
from .peers import peer_loss

# The target, the groupings, and the columns left out.
SETS: dict[str, tuple[str, list[str], list[str]]] = {
    "contraception": ("use", ["district"], []),
    "landmine": ("label", ["field"], []),
    "verbagg": ("r2", ["id", "item"], []),
    "studies/obesity": ("obese", ["id"], []),
    "vowel": ("label", [], ["speaker"]),
    "studies/job_classes": ("class", [], []),
}
_BY_TASK, _MANY = "Costs by task: log loss", "Many classes: cost and log loss"

# Fits rows, their class codes and the groupings, and gives the probabilities of new rows.
Method = Callable[[pd.DataFrame, np.ndarray, list[str], pd.DataFrame], np.ndarray]


def read(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    target, task, dropped = SETS[name]
    frame = pd.read_csv(folder / f"{name}.csv").drop(columns=dropped)
    y = np.unique(frame.pop(target), return_inverse=True)[1]
    categories = [*task, *frame.select_dtypes(exclude="number")]
    return frame.astype(dict.fromkeys(categories, "category")), y, task


def ours(X: pd.DataFrame, y: np.ndarray, task: list[str], new: pd.DataFrame) -> np.ndarray:
    return taskwise.CostPathClassifier(task=task or None).fit(X, y).predict_proba(new)


def additive(X: pd.DataFrame, y: np.ndarray, task: list[str], new: pd.DataFrame) -> np.ndarray:
    return taskwise.AdditiveClassifier(task).fit(X, y).predict_proba(new)


def catboost(X: pd.DataFrame, y: np.ndarray, task: list[str], new: pd.DataFrame) -> np.ndarray:
    chance = catboost_peer.probabilities(X, y, new)
    return np.column_stack([1 - chance, chance])


def multinomial(X: pd.DataFrame, y: np.ndarray, task: list[str], new: pd.DataFrame) -> np.ndarray:
    known, unknown = (pd.get_dummies(each, dtype=float) for each in (X, new))
    scaler, grid = StandardScaler().fit(known), {"C": np.logspace(-3, 2, 6)}
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(max_iter=2000), grid, scoring="neg_log_loss", cv=folds)
    return search.fit(scaler.transform(known), y).predict_proba(scaler.transform(unknown))


def lightgbm(X: pd.DataFrame, y: np.ndarray, task: list[str], new: pd.DataFrame) -> np.ndarray:
    return classes.lightgbm(X, y, y.max() + 1)(new)


def losses(method: Method, folder: Path, name: str) -> np.ndarray:
    """Return the log loss, the error rate and the cost a row, each as a mean over the splits.

    The cost is a mean over 20 matrices, whose errors cost from 1 to 10 at random.
    """
    X, y, task = read(folder, name)
    size, scores = y.max() + 1, []
    matrices = np.random.default_rng(0).uniform(1, 10, (20, size, size)) * (1 - np.eye(size))
    for seed in range(5 if len(y) <= 5_000 else 3):
        test = np.random.default_rng(seed).random(len(y)) < 0.25
        with expecting(taskwise.TaskwiseWarning):
            chances, truth = method(X[~test], y[~test], task, X[test]), y[test]
        cost = np.mean([each[truth, (chances @ each).argmin(axis=1)] for each in matrices])
        log_loss = -np.log(chances[np.arange(len(truth)), truth]).mean()
        scores.append([log_loss, np.mean(chances.argmax(axis=1) != truth), cost])
    return np.mean(scores, axis=0)


_SPLITS = "Means over five random quarters of the rows, or three above 5,000 rows."


def by_task(name: str, settings: Settings) -> Table:
    methods = {"taskwise": ours, "AdditiveClassifier": additive}
    found = {who: losses(method, settings.data, name)[0] for who, method in methods.items()}
    found["CatBoost"] = peer_loss(
        "CatBoost",
        f"classes_grouped/{Path(name).name}",
        settings,
        lambda: losses(catboost, settings.data, name)[0],
    )
    ratio = found["taskwise"] / min(found["AdditiveClassifier"], found["CatBoost"])
    row = {who: f"{loss:.4f}" for who, loss in found.items()} | {"Ratio": f"{ratio:.3f}"}
    note = (
        f"{_SPLITS} CatBoost has the task as a category, and is the mean of three folds' models, "
        "each stopped early at rate 0.06. The ratio is to the better peer."
    )
    return Table(
        _BY_TASK, note, [{"Data": Path(name).name, "Task": ", ".join(SETS[name][1]), **row}]
    )


def many(name: str, settings: Settings) -> Table:
    methods = {"taskwise": ours, "Multinomial": multinomial, "LightGBM": lightgbm}
    found = {who: losses(method, settings.data, name) for who, method in methods.items()}
    ratios = found["taskwise"] / np.minimum(found["Multinomial"], found["LightGBM"])
    row = {who: ", ".join(f"{value:.3f}" for value in each) for who, each in found.items()}
    row |= {"Log loss ratio": f"{ratios[0]:.3f}", "Cost ratio": f"{ratios[2]:.3f}"}
    note = (
        f"Log loss, error rate, and cost a row. {_SPLITS} The cost is a mean over 20 matrices "
        "whose errors cost from 1 to 10 at random, and every model picks the least expected cost. "
        "Four folds tune the peers, as in the class panel. The ratios are to the better peer."
    )
    return Table(_MANY, note, [{"Data": Path(name).name, **row}])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    def described(ratios: pd.Series) -> str:
        return f"{ratios.astype(float).min():.3f} to {ratios.astype(float).max():.3f}"

    wanted = [
        (_BY_TASK, "Ratio", "Log loss with a task", "AdditiveClassifier, CatBoost"),
        (_MANY, "Cost ratio", "Cost with many classes", "multinomial regression, tuned LightGBM"),
    ]
    return [
        Headline(f"{measure}, over the better peer's", described(tables[title][column]), peers)
        for title, column, measure, peers in wanted
        if title in tables
    ]


SECTION = Section(
    "Costs by task, and many classes",
    31,
    {Path(name).name: partial(by_task if SETS[name][1] else many, name) for name in SETS},
    _summary,
    threads=1,
)
