"""What all series teach about the errors of smoothing: their location and their scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...solvers.losses import Loss
from ...solvers.trees import TreeOptions
from ...tables.encoding import Encoding, Source
from ..core.folds import Folds
from ..first_stage.ensemble import (
    Ensemble,
    Member,
    Rows,
    blend,
    combine,
    constant_member,
    ridge_members,
    tree_members,
)
from ..first_stage.location_scale import Moments
from .evidence import share_to_keep, time_blocks
from .features import HISTORY, Described
from .seasons import MOST_CATEGORIES

_FOLDS = 4
_BACKGROUND_ROWS = 100
_TREES = TreeOptions(leaves=12, rate=0.1, min_hessian=10.0, column_share=0.3, max_trees=300)
_OF_SCALE = TreeOptions(
    leaves=6, rate=0.1, min_hessian=20.0, penalty=20.0, column_share=0.3, max_trees=150
)


@dataclass(frozen=True, eq=False)
class Correction:
    """Two ensembles of the features, in the units that all series share."""

    encoding: Encoding
    owners: np.ndarray  # of each term: a column among the history's sources, or `HISTORY`
    limits: np.ndarray  # (2, n_terms): no term is extrapolated
    location: Ensemble
    log_scale: Ensemble
    log_limits: tuple[float, float]
    background: np.ndarray  # encoded rows, which explanations start from

    @classmethod
    def learn(
        cls,
        described: Described,
        sources: Sequence[Source],
        errors: np.ndarray,
        times: np.ndarray,
        weights: np.ndarray,
        seed: int,
    ) -> tuple[Self, Moments]:
        """Also return the moments of the ``errors`` out of fold, in blocks of their ``times``."""
        frame, owner_of = _as_frame(described, sources)
        categories = [label for label in frame if frame[label].dtype == "category"]
        for label in categories:
            common = frame[label].value_counts(sort=False).nlargest(MOST_CATEGORIES).index
            frame[label] = _within(frame[label], common)
        used = [label for label in frame if frame[label].nunique(dropna=False) > 1]
        categories = [label for label in categories if label in used]
        encoding = Encoding.learn(frame, used, weights, categorical=categories)
        x, folds = (
            encoding.transform(frame),
            Folds(np.arange(len(frame)), weights, time_blocks(times, _FOLDS)),
        )
        rows = Rows.prepare(encoding.terms, x, folds, seed, kernel=False)

        location, fitted = _fit_location(rows, errors, times)
        log_scale, logs = _fit_scale(rows, np.abs(errors - fitted))
        low, high = np.quantile(logs, [0.002, 0.998]).tolist()
        owners = np.array([owner_of[str(term.column)] for term in encoding.terms])
        limits, few = np.array([x.min(axis=0), x.max(axis=0)]), len(x) // _BACKGROUND_ROWS + 1
        learned = cls(encoding, owners, limits, location, log_scale, (low, high), x[::few].copy())
        return learned, Moments(fitted, np.exp(logs.clip(low, high)))

    def encode(self, described: Described, sources: Sequence[Source]) -> np.ndarray:
        frame, _ = _as_frame(described, sources)
        for source in self.encoding.sources:
            if source.levels is not None:
                frame[source.column] = _within(frame[source.column], source.levels)
        return self.encoding.transform(frame, warn=False).clip(*self.limits)

    def predict(self, x: np.ndarray) -> Moments:
        scale = np.exp(self.log_scale.predict(x).clip(*self.log_limits))
        return Moments(self.location.predict(x), scale)


def _fit_location(rows: Rows, errors: np.ndarray, times: np.ndarray) -> tuple[Ensemble, np.ndarray]:
    loss = Loss("huber", 1.5 * np.abs(errors).clip(max=5).mean() + 1e-9)
    members = ridge_members(rows, errors, loss)
    best = min(members, key=lambda member: rows.weights @ loss.values(errors, member.held_out))
    members += tree_members(rows, errors, loss, [(best, _TREES)], "Boosting the location")
    members.append(Member(np.zeros_like(best.coefficients), None, np.zeros(len(errors))))
    shares = blend(rows, members, errors, loss)
    blended = shares @ np.array([member.held_out for member in members])
    gains = loss.values(errors, members[-1].held_out) - loss.values(errors, blended)
    shares *= share_to_keep(gains, times)
    shares[-1] += 1 - shares.sum()
    return combine(rows, members, shares)


def _fit_scale(rows: Rows, sizes: np.ndarray) -> tuple[Ensemble, np.ndarray]:
    sizes, loss = sizes + 0.02 * sizes.mean() + 1e-9, Loss("gamma", 4.0)
    members = [constant_member(rows, sizes, loss), *ridge_members(rows, sizes, loss, plain=False)]
    members += tree_members(rows, sizes, loss, [(members[0], _OF_SCALE)], "Boosting the scale")
    return combine(rows, members, blend(rows, members, sizes, loss))


def _as_frame(
    described: Described, sources: Sequence[Source]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the features, the places in the seasons and the known columns, and their owners."""
    columns = [*described.features.T, *map(pd.Categorical, described.places.T)]
    for source, values in zip(sources, described.known.T, strict=False):
        if source.levels is not None:
            values = pd.Categorical.from_codes(
                np.nan_to_num(values, nan=-1).astype(int), source.levels
            )
        columns.append(values)
    n_places, n_known = described.places.shape[1], described.known.shape[1]
    owners = [*described.owners, *[HISTORY] * n_places, *range(n_known)]
    names = [f"(feature {at})" for at in range(len(columns))]
    return pd.DataFrame(dict(zip(names, columns, strict=True))), dict(
        zip(names, owners, strict=True)
    )


def _within(column: pd.Series, levels: pd.Index) -> pd.Series:
    return column.where(column.isin(levels))
