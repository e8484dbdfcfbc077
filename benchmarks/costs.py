"""The cost classifier beside logistic regression and support vector machines."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from taskwise import CostPathClassifier
from taskwise.metrics import total_cost
from taskwise.metrics.scores import COSTS

from .harness import Headline, Section, Settings, Table, installed, time_python
from .tables import BINARY_SETS, read_classes

N_SEEDS = 3
_LEVELS = np.arange(1, 20) / 20


def peer_probabilities(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return each cross-validated peer's probability of the later class."""
    scaler = StandardScaler().fit(X)
    x, new = scaler.transform(X), scaler.transform(new)
    logistic = GridSearchCV(
        LogisticRegression(max_iter=2000), {"C": np.logspace(-3, 3, 10)}, scoring="neg_log_loss"
    )
    grid = {"C": [0.3, 3, 30, 300], "gamma": np.array([0.1, 0.3, 1, 3]) / x.shape[1]}
    machine = GridSearchCV(SVC(), grid).fit(x, y).best_estimator_
    platt = CalibratedClassifierCV(machine, ensemble=False)
    peers = {"logistic": logistic, "RBF SVM": platt}
    return {name: peer.fit(x, y).predict_proba(new)[:, 1] for name, peer in peers.items()}


def accuracy(name: str, settings: Settings) -> Table:
    X, y = read_classes(settings.data, name)
    totals, kinds = [], []
    for seed in range(N_SEEDS):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, train_size=2 / 3, stratify=y, random_state=seed
        )
        model = CostPathClassifier().fit(X_train, y_train)
        decisions = {"taskwise": model.predict(X_test, COSTS)}
        for peer, probability in peer_probabilities(X_train, y_train, X_test).items():
            decisions[peer] = model.classes_[(probability[:, None] > COSTS).astype(int)]
        totals.append({who: total_cost(y_test, made) for who, made in decisions.items()})
        kinds.append(model.first_stage_kind_)
    mean = pd.DataFrame(totals).mean()
    ratio = (mean["taskwise"] + 1) / (mean.drop("taskwise").min() + 1)
    extras = {"Ratio": ratio, "Usual first stage": max(kinds, key=kinds.count)}
    note = (
        f"Summed over θ = 0.1, ..., 0.9, and averaged over {N_SEEDS} splits that train on two "
        "thirds. The peers are cross-validated, and their probabilities cut at θ; the SVM's are "
        "Platt's. The ratio is to the better peer, with 1 added to both totals."
    )
    return Table("Total cost on test rows", note, [{"Data": name, **mean, **extras}])


def _continuum(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    model = CostPathClassifier(alpha=1, share=None, basis="linear", cost_range=(0.05, 0.95))
    return model.fit(x, y).path_(_LEVELS)


def _machines(name: str, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    # Both minimise C × loss + ½‖β‖², so α = 1 is C = ½.
    machine = SVC(kernel="linear", C=0.5)
    if name == "ReHLine":
        from rehline import plq_Ridge_Classifier

        machine = plq_Ridge_Classifier({"name": "svm"}, C=0.5)
    lines = []
    for cost in _LEVELS:
        with warnings.catch_warnings(action="ignore"):
            machine.fit(x, y, sample_weight=np.where(y > 0, 1 - cost, cost))
        lines.append(np.r_[machine.intercept_, machine.coef_.ravel()])
    return lines


def _objective(x: np.ndarray, y: np.ndarray, lines: np.ndarray) -> float:
    hinges = np.maximum(1 - y[:, None] * (lines[:, 0] + x @ lines[:, 1:].T), 0.0)
    weights = np.where(y[:, None] > 0, 1 - _LEVELS, _LEVELS)
    return float(np.sum(weights * hinges) + np.sum(lines[:, 1:] ** 2))


def speed(folder: Path) -> Table:
    rows = []
    for name in ("german_numer", "landmine"):
        X, labels = read_classes(folder, name)
        x, y = StandardScaler().fit_transform(X), np.where(labels == labels.max(), 1, -1)
        timings = {"taskwise": time_python(_continuum, x, y)}
        for peer in ["SVC", *["ReHLine"] * installed("rehline")]:
            timings[peer] = time_python(_machines, peer, x, y, repeats=int(len(y) < 5000))
        for who, timing in timings.items():
            ratio = "" if who == "taskwise" else timings["taskwise"].warm / timing.warm
            objective = f"{_objective(x, y, np.array(timing.result)):.2f}"
            rows.append(
                {"Data": name, "Fit": who, **timing.cells(), "Ratio": ratio, "Objective": objective}
            )
    note = (
        'taskwise fits every cost with `alpha=1, share=None, basis="linear"`; the peers fit 19. '
        "The objective is summed over those, and lower is better. ReHLine also penalises its "
        "intercept."
    )
    return Table("The whole cost continuum", note, rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    ratios = tables["Total cost on test rows"]["Ratio"]
    ours, peer = (row for _, row in tables["The whole cost continuum"][:2].iterrows())
    return [
        Headline(
            f"Total cost over the better peer's, geometric mean of {len(ratios)} small tables",
            f"{np.exp(np.log(ratios).mean()):.2f}, from {ratios.min():.2f} to {ratios.max():.2f}",
            "logistic regression, RBF SVM",
        ),
        Headline(
            f"Every cost on {ours['Data']}",
            f"{ours['Warm, s']:.2g} s",
            f"{peer['Fit']} at 19 costs, {peer['Warm, s']:.2g} s",
        ),
    ]


SECTION = Section(
    "Costs on small tables, and the exact path",
    31,
    {"speed": lambda settings: speed(settings.data)}
    | {name: partial(accuracy, name) for name in BINARY_SETS},
    _summary,
)
