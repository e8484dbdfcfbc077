"""The cost path beside logistic regression and support vector machines."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from taskwise import CostPathClassifier
from taskwise.metrics import total_cost
from taskwise.metrics.scores import COSTS

from .harness import options, print_table, seconds, warm_seconds
from .tables import BINARY_SETS, read_classes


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


def accuracy(folder: Path, n_seeds: int) -> None:
    rows = []
    for name in BINARY_SETS:
        X, y = read_classes(folder, name)
        totals, bases, longest, gap = [], [], 0.0, 0.0
        for seed in range(n_seeds):
            X_train, X_test, y_train, y_test = train_test_split(
                X, y, train_size=2 / 3, stratify=y, random_state=seed
            )
            model = CostPathClassifier()
            longest = max(longest, seconds(lambda: model.fit(X_train, y_train)))  # noqa: B023
            decisions = {"taskwise": model.predict(X_test, COSTS)}
            for peer, probability in peer_probabilities(X_train, y_train, X_test).items():
                decisions[peer] = model.classes_[(probability[:, None] > COSTS).astype(int)]
            totals.append({who: total_cost(y_test, made) for who, made in decisions.items()})
            bases.append(model.basis_)
            gap = max(gap, model.gap_)
        mean = pd.DataFrame(totals).mean()
        ratio = (mean["taskwise"] + 1) / (mean.drop("taskwise").min() + 1)
        basis = max(bases, key=bases.count)
        extras = {
            "Ratio": ratio,
            "Usual basis": basis,
            "Largest gap": gap,
            "Longest fit, s": longest,
        }
        rows.append({"Data": name, **mean, **extras})
    overall = float(np.exp(np.mean([np.log(row["Ratio"]) for row in rows])))
    rows.append({"Data": "geometric mean", "Ratio": overall})
    print_table("Total test cost over θ = 0.1, ..., 0.9", rows)


def speed(folder: Path) -> None:
    rows = []
    for name in ("german_numer", "landmine"):
        X, y = read_classes(folder, name)
        model = CostPathClassifier(alpha=1, share=None, basis="linear", cost_range=(0.05, 0.95))
        ours = warm_seconds(lambda: model.fit(X, y))  # noqa: B023
        negative, positive = model.classes_

        def machines(X: pd.DataFrame = X, y: pd.Series = y) -> None:
            for cost in np.arange(1, 20) / 20:
                weights = {negative: cost, positive: 1 - cost}  # noqa: B023
                # libsvm minimises C × loss + ½‖β‖², so α = 1 is C = ½.
                machine = SVC(kernel="linear", C=0.5, class_weight=weights)
                make_pipeline(StandardScaler(), machine).fit(X, y)

        theirs = seconds(machines)
        rows.append(
            {"Data": name, "taskwise, s": ours, "19 SVC fits, s": theirs, "Ratio": ours / theirs}
        )
    print_table("The whole cost continuum", rows)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    speed(arguments.data)
    accuracy(arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
