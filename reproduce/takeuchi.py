"""What the scripts for Takeuchi et al. share: solver options, and a count of unfinished fits."""

import argparse
import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning


def add_solver_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-iter", type=int, default=1000, help="most paths in one fit")
    parser.add_argument("--solver", choices=["auto", "alternate"], default="auto")


class Tally:
    """Fits models, and counts those that stop short of ``tol`` instead of warning of each."""

    def __init__(self) -> None:
        self.n_fits = 0
        self.gaps: list[float] = []  # of those that stopped short

    def fit(self, model: Any, X: Any, y: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(X, y)
        self.count(model)
        return model

    def count(self, model: Any) -> None:
        self.n_fits += 1
        if model.gap_ > model.tol:
            self.gaps.append(model.gap_)

    def __str__(self) -> str:
        worst = f", gap up to {max(self.gaps):.2g}" if self.gaps else ""
        return f"{len(self.gaps)} of {self.n_fits}{worst}"
