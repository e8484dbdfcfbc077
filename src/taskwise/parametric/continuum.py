"""The steps that all estimators of a continuum of tasks take: basis, tuning, path, effects."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..solvers.path import Path, Problem
from ..solvers.sharing import Tasks
from ..solvers.threads import map_threads, using_threads
from ..tables.encoding import Encoding, find_categories
from ..tables.inputs import Training, read_features
from ..tables.merging import Merged
from ..tables.options import check_choice, check_fraction, is_auto
from .base import SharingEstimator
from .effects import bootstrap_errors, effects_frame, find_contrasts
from .features import Features
from .tuning import Grid, Split, Trial, make_splits, split_rows, thin, tune

_CHUNK = 2_048  # rows predicted at once


class Sample(NamedTuple):
    """Training rows, kept for ``effects``."""

    x: np.ndarray  # encoded
    target: np.ndarray  # of the path
    weights: np.ndarray
    fraction: float  # of all the rows
    extra: tuple[np.ndarray, ...] = ()  # whatever else poses the problem, by row


class PathEstimator(SharingEstimator):
    """The steps of a fit, for a subclass that says how rows pose its path problem."""

    basis: Any
    cv: Any
    path_: Path
    _sample: Sample

    _GRID = Grid(top=0.5, ratio=4.0, size=7)
    _SAMPLE_ROWS = 4_000

    def _check_options(self) -> None:
        super()._check_options()
        if not (hasattr(self.basis, "fit") and hasattr(self.basis, "transform")):
            check_choice("basis", self.basis, ["auto", "linear", "spline", "rbf"])

    @abstractmethod
    def _pose(
        self, design: np.ndarray, target: np.ndarray, weights: np.ndarray, *extra: np.ndarray
    ) -> Problem:
        """Return the path problem of some rows."""

    def _kernels(self, curved: Features, x: np.ndarray, weights: np.ndarray) -> list[Features]:
        """Return the RBF bases to try; the first is used when nothing is tuned."""
        return [curved.with_kernel(x, weights, sharpness=1.0)]

    def _encode(
        self, given: pd.DataFrame, rows: Merged, columns: Sequence[Hashable]
    ) -> tuple[Encoding, np.ndarray]:
        # Whether a column looks like an id is judged on the rows as given, before merging.
        categories = find_categories(given, columns, self.categorical)
        encoding = Encoding.learn(
            rows.frame, columns, rows.weights, categorical=categories, standardize=self.standardize
        )
        return encoding, encoding.transform(rows.frame)

    def _bases(self, encoding: Encoding, x: np.ndarray, weights: np.ndarray) -> list[Features]:
        """Return the bases that ``basis`` allows, simplest first."""
        linear = Features(encoding)
        if not isinstance(self.basis, str):
            return [linear.with_transformer(x, weights, self.basis)]
        if self.basis == "linear" or not x.any():
            return [linear]
        curved = linear.with_curves(x, weights)
        if self.basis == "spline":
            return [curved]
        if self.basis == "rbf":
            return self._kernels(curved, x, weights)[: None if is_auto(self.alpha) else 1]
        # An RBF mixes the columns, so selecting among its features would select no variables.
        kernels = [] if self.share == "variables" else self._kernels(curved, x, weights)
        return [linear, *([curved] if curved.curves else []), *kernels]

    def _choose(
        self,
        bases: list[Features],
        x: np.ndarray,
        splits: Callable[[], list[Split]],
        trial: Callable[[Features, np.ndarray, Split], Trial],
    ) -> np.ndarray | None:
        """Set the basis and, if it is given or can be tuned, ``alpha_``. Return a first D."""
        self._features = bases[0]
        self.alpha_ = np.nan if is_auto(self.alpha) else float(self.alpha)
        folds = splits() if is_auto(self.alpha) or len(bases) > 1 else []
        if not folds:
            return None

        def trials(features: Features) -> list[Trial]:
            return [trial(features, x, split) for split in folds]

        candidates = map_threads(trials, bases)
        alphas = [
            self._GRID.values(candidate[0].tasks)
            if is_auto(self.alpha)
            else np.array([self.alpha_])
            for candidate in candidates
        ]
        test_weights = np.concatenate([split.test_weights for split in folds])
        choice = tune(candidates, test_weights, alphas, self.share)
        self._features, self.alpha_ = bases[choice.candidate], float(choice.alpha)
        return choice.factor

    def _splits(self, given: Training, place: np.ndarray, strata: np.ndarray) -> list[Split]:
        """Draw folds of the rows given, in the merged order so that their own does not matter."""
        order = np.argsort(place, kind="stable")
        masks = split_rows(self.cv, self.random_state, strata, given, order)
        return make_splits(masks, place, given.weights)

    def _finish(self, tasks: Tasks, start: np.ndarray | None) -> np.ndarray | None:
        """Solve on all rows and set the fitted attributes. Return the factor of D."""
        if np.isnan(self.alpha_):  # too few rows to hold any out
            self.alpha_ = float(self._GRID.values(tasks)[0])
        learned = self._learn(tasks, self.alpha_, start)
        self.path_, self.basis_ = learned.fit.path, self._features.kind
        return learned.factor

    def _keep_sample(
        self, x: np.ndarray, target: np.ndarray, weights: np.ndarray, *extra: np.ndarray
    ) -> None:
        rows = thin(len(x), self._SAMPLE_ROWS)
        fraction = float(weights[rows].sum() / weights.sum())
        kept = tuple(values[rows] for values in extra)
        self._sample = Sample(x[rows], target[rows], weights[rows], fraction, kept)

    def _read(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "path_")
        return read_features(self, X, reset=False)

    def _by_chunks(
        self, frame: pd.DataFrame, work: Callable[[np.ndarray, slice], np.ndarray]
    ) -> np.ndarray:
        """Apply ``work`` to the features of a few rows at a time, which bounds the memory."""
        x = self._features.encoding.transform(frame)
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)]
        with using_threads(self.n_jobs):
            return np.concatenate(
                map_threads(lambda rows: work(self._features.expand(x[rows]), rows), chunks)
            )

    def _effects(
        self,
        at: pd.Index,
        theta: np.ndarray,
        coverage: float | None,
        *,
        offset: np.ndarray | float = 0.0,
        bootstrap_alpha: float | None = None,
        least_errors: pd.Series | None = None,
    ) -> pd.DataFrame:
        """Tabulate the effects of ``path_(theta) + offset``, labelled by ``at``."""
        x, target, weights, fraction, extra = self._sample
        names, contrasts = find_contrasts(self._features, x, weights)
        errors = None
        if coverage is not None:
            check_fraction("coverage", coverage)
            design = self._features.expand(x)
            with using_threads(self.n_jobs):
                errors = np.sqrt(fraction) * bootstrap_errors(
                    lambda weights: self._pose(design, target, weights, *extra),
                    weights,
                    fraction * (bootstrap_alpha or self.alpha_),
                    contrasts,
                    self.directions_.to_numpy(),
                    theta,
                    (self.path_.knots[0], self.path_.knots[-1]),
                    self.random_state,
                )
            if least_errors is not None:
                errors = np.fmax(errors, least_errors.reindex(names).to_numpy())
        estimates = (self.path_(theta) + offset) @ contrasts.T
        return effects_frame(names, at, estimates, errors, coverage)


def evaluate(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the fit of each row under one set of coefficients, or under each of several."""
    return design @ coefficients[..., 1:].T + coefficients[..., 0]
