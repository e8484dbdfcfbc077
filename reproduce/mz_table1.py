"""Miller and Zhang, Table 1: explained variance on the test rows of School, over 100 splits."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import harness
from benchmarks.school import as_fractions, read_school, table_1_svr
from taskwise import AdditiveRegressor, BackfitRegressor, BlendRegressor, MultiTaskSVR
from taskwise.metrics import explained_variance
from taskwise.tables.tasks import held_out

LINEAR = "Linear mean-regularised SVR"
ON_TEST_ROWS = "weights chosen on the test rows (the paper's protocol)"
PAPER = {
    LINEAR: "34.8 ± 0.5",
    f"λ in {{0, 0.01}}, {ON_TEST_ROWS}": "38.86 ± 1.07",
    f"λ in {{0, 0.1}}, {ON_TEST_ROWS}": "39.07 ± 1.06",
}


def one_loop(coupling: float) -> BackfitRegressor:
    """Section 4.1's model: school means, then an SVR on scores standardised within schools."""
    smoother = table_1_svr(coupling)
    return BackfitRegressor("school", smoother=smoother, task_variance="standardize", stop=2)


def blend_on_test_rows(
    first: np.ndarray, second: np.ndarray, y: np.ndarray, schools: np.ndarray
) -> np.ndarray:
    """Algorithm 4 as printed, which looks at the answers: each school's best θ in hundredths."""
    thetas = np.linspace(0, 1, 101)
    blends = np.outer(first, thetas) + np.outer(second, 1 - thetas)
    best = pd.DataFrame((blends - y[:, None]) ** 2).groupby(schools).sum().idxmin(axis="columns")
    return blends[np.arange(len(y)), best[schools].to_numpy()]


def score_split(X: pd.DataFrame, raw: pd.DataFrame, y: np.ndarray, seed: int) -> dict[str, float]:
    test = held_out(len(y), seed, X["school"])
    train = ~test
    linear = MultiTaskSVR("school", kernel="linear", standardize=False).fit(X[train], y[train])
    singles, papers, honest = {}, {}, {}
    for coupling in (0.01, 0.1):
        blend = BlendRegressor([one_loop(0.0), one_loop(coupling)], "school")
        first, second = (m.predict(X[test]) for m in blend.fit(X[train], y[train]).estimators_)
        singles |= {"One loop, λ = 0": first, f"One loop, λ = {coupling}": second}
        pair, schools = f"λ in {{0, {coupling}}}", X["school"][test].to_numpy()
        papers[f"{pair}, {ON_TEST_ROWS}"] = blend_on_test_rows(first, second, y[test], schools)
        honest[f"{pair}, weights chosen out of fold (BlendRegressor)"] = blend.predict(X[test])
    additive = AdditiveRegressor("school").fit(raw[train], y[train])
    predictions = {LINEAR: linear.predict(X[test]), **singles, **papers, **honest}
    predictions["AdditiveRegressor, defaults"] = additive.predict(raw[test])
    return {name: 100 * explained_variance(y[test], p) for name, p in predictions.items()}


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    X, y = read_school(options.data)
    raw = pd.read_csv(options.data / "school.csv").drop(columns="score")
    scores = pd.DataFrame(
        Parallel(n_jobs=options.jobs, verbose=5)(
            delayed(score_split)(as_fractions(X), raw, y.to_numpy(float), seed)
            for seed in range(options.splits)
        )
    )
    rows = [
        {"Method": name, "Here": f"{ev.mean():.2f} ± {ev.std():.2f}", "Paper": PAPER.get(name, "")}
        for name, ev in scores.items()
    ]
    harness.print_table(f"Table 1: EV in per cent, mean ± s.d. of {options.splits} splits", rows)


if __name__ == "__main__":
    main()
