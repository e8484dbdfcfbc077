"""Miller and Zhang, Table 2 and the figures quoted in section 4.2: outlying schools."""

import numpy as np
from scipy.stats import zscore

from benchmarks import harness
from benchmarks.school import read_school, section_4_2_svr
from taskwise import task_influence
from taskwise.diagnostics.cutoffs import KERNELS
from taskwise.metrics import total_explained_variance
from taskwise.wrappers.refit import predict_quietly, refit

# The schools that the paper deletes, and the total EV that it reports without them.
PAPER_DELETIONS = {(99,): "52.024", (14, 78, 83, 99, 109, 119, 138): "50.428"}


def main() -> None:
    X, y = read_school(harness.options(__doc__).parse_args().data)
    model = section_4_2_svr().fit(X, y)
    influence = task_influence(model, X, y, tests=False)
    drop = 100 * influence.table["ev_drop"]
    scores = zscore(drop, ddof=1)
    facts = [
        ("Total EV", f"{100 * influence.ev:.3f}", "52.605"),
        ("Mean and s.d. of D", f"{drop.mean():.3f}, {drop.std():.3f}", "0.38, 0.24"),
        ("Extremes of standardised D", f"{scores.min():.3f}, {scores.max():.3f}", "-1.45, 3.77"),
        ("Flagged by the t cutoff at 5%", str(len(influence.outliers("t"))), "0"),
    ]
    for schools, paper in PAPER_DELETIONS.items():
        kept = ~X["school"].isin(schools)
        reduced = refit(model, X[kept], y[kept].to_numpy(float), np.ones(kept.sum()))
        ev = 100 * total_explained_variance(y, predict_quietly(reduced, X))
        facts.append((f"Total EV without {', '.join(map(str, schools))}", f"{ev:.3f}", paper))
    rows = [dict(zip(("Quantity", "Here", "Paper"), fact, strict=True)) for fact in facts]
    harness.print_table("Section 4.2, in per cent", rows)

    def flagged(kernel: str, significance: float) -> str:
        schools = sorted(influence.outliers("kde", significance, kernel=kernel))
        return f"{len(schools)} ({', '.join(map(str, schools))})"

    rows = [{"Kernel": k, "5%": flagged(k, 0.05), "10%": flagged(k, 0.1)} for k in KERNELS]
    harness.print_table("Table 2: schools below the density cutoff (the paper: 1 and 7)", rows)


if __name__ == "__main__":
    main()
