"""The model of the mean that is fitted before the quantiles (Takeuchi et al., section 5)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import clone

from ...grouped.regressor import AdditiveRegressor
from ...progress import track
from ...solvers.evidence import mackay_update
from ...tables.copies import FEWEST_DISTINCT
from ...tables.data import Data
from ...tables.encoding import Encoding
from ...tables.splits import make_folds, make_splits
from ...warnings import OF_THE_ROWS, UNSEEN, UnseenCategoryWarning, expecting
from ...wrappers.protocols import Learner
from ...wrappers.refit import predict_quietly, refit, table_for
from ...wrappers.weighting import fit_weighted
from ..core.features import Features
from ..core.options import Options
from ..core.stage import HeldOutScores, StoredRows
from ..first_stage.external import encoding_for, readable
from ..first_stage.grouped import pooled_scales
from ..first_stage.location_scale import Moments


def least_squares(
    features: Features, design: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the intercept and coefficients, and the residuals that the path is to be fitted to.

    This is ordinary least squares on a narrow basis of plain terms. Curves, kernels and a wide
    basis get a ridge penalty, and their residuals are those of leaving the row out, since the
    residuals in sample would make intervals too narrow.
    """
    origin, level = np.average(design, 0, weights), np.average(y, weights=weights)
    centred, target = design - origin, y - (level if np.ptp(y) else y[0])
    n, blocks = weights.sum(), features.blocks(design.shape[1])
    weighted = centred * weights[:, None]
    gram = weighted.T @ centred
    plain = (blocks == 0) | (features.transformer is not None)
    free = plain & (n >= 4 * (plain.sum() + 1))
    if free.all():
        scale = np.sqrt(np.diag(gram))
        scale[scale <= 1e-14 * np.sqrt(n) * np.abs(origin)] = np.inf  # a constant column
        inverse = np.linalg.pinv(gram / scale / scale[:, None], 1e-12, hermitian=True)
        slopes = inverse @ (target @ weighted / scale) / scale
        residuals = target - centred @ slopes
    else:
        slopes, inverse = _ridge(gram, target @ weighted, weights @ target**2, n, blocks, free)
        leverage = np.minimum(weights, 1) * (1 / n + np.sum(centred @ inverse * centred, axis=1))
        residuals = (target - centred @ slopes) / np.maximum(1 - leverage, 0.02)
    if np.abs(residuals).max() <= 1e-12 * np.abs(target).max():  # nothing left but rounding
        residuals = np.zeros(len(y))
    return np.append(level - origin @ slopes, slopes), residuals


def _ridge(
    gram: np.ndarray, moment: np.ndarray, total: float, n: float, blocks: np.ndarray, free: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return ridge coefficients and (XᵀX + Λ)⁻¹, with a penalty a block set by the evidence."""
    information = np.bincount(blocks, np.diag(gram))[blocks] + 1e-300
    least = 1e-9 * np.where(free, np.diag(gram), information) + 1e-12 * information + 1e-100
    penalty = np.where(free, least, 1e-3 * information + least)
    for _ in range(12):  # the predictions have settled long before the penalties
        inverse = cho_solve(cho_factor(gram + np.diag(penalty)), np.eye(len(gram)))
        slopes = inverse @ moment
        used = 1 - penalty * np.diag(inverse)
        error = max(total - slopes @ (2 * moment - gram @ slopes), 1e-14 * total)
        noise = error / max(n - 1 - used.sum(), 1.0)
        squares, dof = np.bincount(blocks, slopes**2) / (noise + 1e-300), np.bincount(blocks, used)
        variances = mackay_update(squares[blocks], dof[blocks], 1 / (1e4 * information + least))
        penalty = np.where(free, least, np.maximum(1 / variances, least))
    return slopes, inverse


def location_regressor(location: Any, task: Any, options: Options) -> Learner | None:
    """Return the regressor that the ``location`` option stands for, if it stands for one."""
    if hasattr(location, "fit"):
        return location
    if task is None:
        return None
    if location is None:
        raise ValueError(
            f"task={task!r} acts through the location, so location=None would ignore it. "
            "Leave out one of the two."
        )
    return grouped_regressor(task, options)


def grouped_regressor(
    task: Any,
    options: Options,
    columns: list[Hashable] | Literal["all"] = "all",
    pooled: Sequence[Hashable] = (),
) -> AdditiveRegressor:
    return AdditiveRegressor(
        task,
        linear=columns,
        smooth=[] if options.basis == "linear" else columns,
        trees=False,
        categorical=options.categorical,
        pooled=list(pooled),
        standardize=options.standardize,
    )


@dataclass(frozen=True, eq=False)
class Location:
    """Any regressor as the location."""

    model: Learner
    encoding: Encoding | None  # for a model that cannot read the table as it is
    typical_spread: float = 1.0
    projection: np.ndarray | None = None  # of its shared part on the path's basis, for effects
    is_given: bool = True  # by the user, rather than as the least squares of tasks
    scales: tuple[np.ndarray, ...] = ()  # of an additive model: each level's factor on its spread

    @classmethod
    def learn(
        cls,
        model: Learner,
        data: Data,
        tasks: list[Hashable],
        options: Options,
        folds: np.ndarray | None = None,
    ) -> tuple[Self, Moments, np.ndarray]:
        """Fit a clone of ``model``. An additive one is judged on these ``folds``, if any.

        Also return each row's mean and spread out of fold, and the part of its fitted value that
        does not come from its task.
        """
        frame, y, weights = data.arguments
        encoding = encoding_for(model, data, tasks, options.categorical)
        table = readable(frame, encoding)

        def fitted(at: Any) -> Any:
            X, groups = table_for(model, table.iloc[at]), data.groups
            groups = None if groups is None else groups[at]
            return fit_weighted(clone(model), X, y[at], weights[at], groups)

        with expecting(*OF_THE_ROWS):  # the caller speaks of those that bear on quantiles
            whole = fitted(slice(None))
        if isinstance(whole, AdditiveRegressor):
            mean, spread = _out_of_fold(whole, replace(data, frame=table), options, folds)
            typical = float(np.average(spread, weights=weights)) or 1.0
            scales, spread = _learn_scales(whole, table, y - mean, spread / typical, weights)
            parts = whole.decompose(table)
            common = parts.filter(["linear", "shared", "trees"]).sum(axis="columns")
            common += np.average(parts["task"], weights=weights)
            return (
                cls(whole, None, typical, scales=scales),
                Moments(mean, spread),
                common.to_numpy(),
            )

        in_sample = predict_quietly(whole, table)
        held_out = in_sample.copy()
        strata = pd.factorize(frame[tasks[0]])[0] if tasks else np.zeros(len(y), int)
        splits = make_splits(options.cv, data, strata, options.random_state)
        for train, test in track(splits, "Fitting the location out of fold"):
            held_out[test] = predict_quietly(fitted(train), table.iloc[test])
        return cls(whole, encoding), Moments(held_out, np.ones(len(y))), in_sample

    @expecting(UnseenCategoryWarning)  # the path warns of them
    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's mean, its spread relative to the training rows', and its levels."""
        table = readable(frame, self.encoding)
        if isinstance(self.model, AdditiveRegressor):
            mean, spread = self.model.predict(table, return_std=True)
            spread = spread / self.typical_spread
            levels = _levels(self.model, table)
            for factors, codes in zip(self.scales, levels, strict=False):
                spread *= np.append(factors, 1.0)[codes]
            return np.vstack([mean, spread, levels])
        mean = np.ravel(self.model.predict(table_for(self.model, table)))
        return np.array([mean, np.ones(len(frame))])

    def held_out(self, stored: StoredRows, frame: pd.DataFrame) -> HeldOutScores:
        """An additive model knows each row's influence on its own fit; any other is refitted."""

        def without_influence(altered: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
            scores = self.predict(altered)
            scores[:2] -= stored.self_influence[:, rows]
            scores[1] = np.maximum(scores[1], 1e-9)
            return scores

        if isinstance(self.model, AdditiveRegressor):
            return without_influence
        table, refits = table_for(self.model, readable(frame, self.encoding)), {}
        for fold in np.unique(stored.folds):
            train = stored.folds != fold
            rows = table[train], stored.y[train], stored.weights[train], stored.folds[train]
            refits[fold] = replace(self, model=fit_weighted(clone(self.model), *rows))

        def by_fold(altered: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
            scores, folds = np.empty((2, len(rows))), stored.folds[rows]
            for fold in np.unique(folds):
                scores[:, folds == fold] = refits[fold].predict(altered[folds == fold])
            return scores

        return by_fold


def _levels(model: AdditiveRegressor, frame: pd.DataFrame) -> np.ndarray:
    schema = model.model_.schema
    return schema.levels(schema.read(frame), warn=False).T


def base_folds(n_rows: int) -> int:
    return 10 if n_rows < 20_000 else 5


@expecting(*UNSEEN)
def _out_of_fold(
    model: AdditiveRegressor, data: Data, options: Options, folds: np.ndarray | None
) -> np.ndarray:
    """Return each row's mean and standard deviation without its fold, at the same variances.

    A model with rough curves passes through its rows, so its spread at them says nothing.
    """
    moments = np.array(model.predict(data.frame, return_std=True))
    if len(np.unique(np.column_stack([moments[0], data.y]), axis=0)) < FEWEST_DISTINCT:
        # Folds of so few rows would part a row from its copies.
        return np.array([data.y - model.model_.leave_one_out(data), moments[1]])
    if folds is None:
        rows, strata = replace(data, groups=None), _levels(model, data.frame)[0]
        folds = make_folds(base_folds(len(data)), rows, strata, options.random_state)
    for fold in track(np.unique(folds) if np.ptp(folds) else [], "Fitting the groups out of fold"):
        others = refit(model, *data.take(folds != fold).arguments)
        moments[:, folds == fold] = others.predict(data.frame[folds == fold], return_std=True)
    return moments


def _learn_scales(
    model: AdditiveRegressor,
    frame: pd.DataFrame,
    errors: np.ndarray,
    spread: np.ndarray,
    weights: np.ndarray,
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Return a factor on the ``spread`` for each level of each grouping, and the rows' new spread.

    The model's own noise by task has seen each row's error, so dividing by it would hide a long
    tail. The factors take it out, and put in one that is pooled without the row.
    """
    levels, spread, scales = _levels(model, frame), np.maximum(spread, 1e-9), []
    total, of_mean = (
        model.model_.predict_with_std(frame, kind)[1] for kind in ("observation", "mean")
    )
    noise = np.sqrt(np.maximum(total**2 - of_mean**2, 1e-12 * total**2)) + 1e-300
    noise /= np.average(noise, weights=weights)
    for codes in levels:
        scales.append(np.bincount(codes, weights) / np.bincount(codes, weights * noise))
        noise, spread = noise * scales[-1][codes], spread * scales[-1][codes]
    for codes, scale in zip(levels, scales, strict=True):
        factors, own = pooled_scales(codes, errors / spread, weights)
        scale *= factors
        spread = spread * own
    return tuple(scales), spread
