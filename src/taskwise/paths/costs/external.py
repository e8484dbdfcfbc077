"""A classifier of the user's own as the first stage."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone

from ...progress import track
from ...tables.data import Data
from ...tables.encoding import Encoding
from ...tables.splits import make_splits
from ...warnings import UNSEEN, UnseenCategoryWarning, expecting
from ...wrappers.protocols import Learner
from ...wrappers.refit import table_for
from ...wrappers.weighting import fit_weighted
from ..core.options import Options
from ..core.stage import HeldOutScores, StoredRows
from ..first_stage.external import encoding_for, readable
from .stack import calibrate


@dataclass(frozen=True, eq=False)
class ExternalClassifier:
    """The classifier fitted on all rows and without each fold, with its Platt calibration."""

    model: Learner
    fold_models: tuple[Learner, ...]
    encoding: Encoding | None  # for a classifier that cannot read the table as it is
    labels: np.ndarray  # those that get a score: the positive one, or all of many
    floor: float = 1e-15  # stands in for a probability of zero
    slope: float = 1.0
    shift: float | np.ndarray = 0.0

    @classmethod
    def learn(
        cls,
        classifier: Learner,
        data: Data,
        labels: np.ndarray,
        tasks: list[Hashable],
        options: Options,
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """Fit clones of ``classifier``. Also return each row's fold, and its scores out of it."""
        target, folds = 1.0 * (data.y == labels[:, None]), np.full(len(data), -1)
        target, strata = target.squeeze(), (np.arange(1, len(labels) + 1) @ target).astype(int)
        for fold, (_, test) in enumerate(
            make_splits(options.cv, data, strata, options.random_state)
        ):
            folds[test] = fold
        folds = np.unique(folds, return_inverse=True)[1]
        trains = [np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)]
        if any(len(np.unique(strata[train])) < max(len(labels), 2) for train in trains):
            raise ValueError(
                "first_stage is calibrated out of fold, and without one of the folds a class has "
                "no rows left. Give more rows of the rarer class, or another cv."
            )
        encoding = encoding_for(classifier, data, tasks, options.categorical)
        table = readable(data.frame, encoding)

        def fitted(rows: Any) -> Any:
            X = table_for(classifier, table.iloc[rows])
            groups = None if data.groups is None else data.groups[rows]
            return fit_weighted(clone(classifier), X, data.y[rows], data.weights[rows], groups)

        whole = fitted(slice(None))  # a stack has neither method before it is fitted
        if not (hasattr(whole, "predict_proba") or hasattr(whole, "decision_function")):
            raise ValueError(
                "first_stage needs a classifier with predict_proba or decision_function, and "
                f"{type(classifier).__name__} has neither."
            )
        members = tuple(map(fitted, track(trains, "Fitting the first stage out of fold")))
        given = cls(whole, members, encoding, labels)
        scores = given._out_of_fold(data.frame, folds).squeeze()
        if hasattr(whole, "predict_proba"):
            # Where no tree of a forest votes for a class, it is about half as likely as with one.
            limit = np.abs(scores[np.abs(scores) < 30]).max(initial=2.0) + np.log(2)
            limit = min(limit, 14.0)
            given, scores = replace(given, floor=np.exp(-limit)), scores.clip(-limit, limit)
        slope, shift = calibrate(scores, target, data.weights / data.weights.mean(), 2.0)
        return replace(given, slope=slope, shift=shift), folds, slope * scores + shift[..., None]

    @expecting(UnseenCategoryWarning)  # the caller warns of them
    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self._score(self.model, frame)

    def held_out(self, stored: StoredRows, frame: pd.DataFrame) -> HeldOutScores:
        return lambda altered, rows: self._out_of_fold(altered, stored.folds[rows])

    @expecting(*UNSEEN)
    def _out_of_fold(self, frame: pd.DataFrame, folds: np.ndarray) -> np.ndarray:
        scores = np.empty((len(self.labels), len(frame)))
        for fold in np.unique(folds):
            scores[:, folds == fold] = self._score(self.fold_models[fold], frame[folds == fold])
        return scores

    def _score(self, model: Any, frame: pd.DataFrame) -> np.ndarray:
        """``model`` has ``predict_proba`` or ``decision_function``."""
        X = table_for(model, readable(frame, self.encoding))
        at = [list(model.classes_).index(label) for label in self.labels]
        if hasattr(model, "predict_proba"):
            chances, limit = np.clip(model.predict_proba(X).T[at], 0, 1), -np.log(self.floor)
            scores = logit(chances) if len(at) == 1 else np.log(chances + 1e-300)
            scores = scores.clip(-limit, limit)
        elif len(at) == 1:
            scores = np.reshape(model.decision_function(X), (1, -1)) * (1 if at[0] else -1)
        else:
            scores = model.decision_function(X).T[at]
        return self.slope * scores.astype(float) + np.reshape(self.shift, (-1, 1))
