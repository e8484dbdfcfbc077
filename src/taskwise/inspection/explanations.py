"""A prediction as a baseline plus one part for each of the user's columns.

The parts are Shapley values. A column that is left out takes its values from its own training
distribution, independently of the others, so the baseline is the mean prediction for such rows.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..tables.encoding import Encoding, column_name
from ..tables.profile import Profile
from ..tables.schema import Schema
from ..warnings import UNSEEN, expecting
from ..wording import number, spell
from .unfamiliar import find_unfamiliar

BASELINE = "(baseline)"

_BACKGROUND_ROWS = 200
_ORDERS = 16  # of the columns, each taken forwards and backwards from its own background row
_CELLS = 2_000_000  # predicted at once


class Parts(NamedTuple):
    """Each row's score is its ``baseline`` plus the sum of its ``values``."""

    baseline: float | np.ndarray  # one for all rows, or one a row
    values: np.ndarray  # (n_rows, n_columns), in the order of the schema's columns

    @property
    def total(self) -> np.ndarray:
        return self.baseline + self.values.sum(axis=1)

    def plus(self, other: "Parts") -> Self:
        return type(self)(self.baseline + other.baseline, self.values + other.values)

    def times(self, factor: float, shift: float = 0.0) -> Self:
        return type(self)(shift + factor * self.baseline, factor * self.values)

    def spread_over(self, own: Schema, wider: Schema) -> Self:
        """Lay out the parts of a model with its ``own`` columns among those of a ``wider`` one."""
        values = np.zeros((len(self.values), len(wider.columns)))
        values[:, positions_of(own.columns, wider)] = self.values
        return type(self)(self.baseline, values)

    def rescaled(self, baseline: float | np.ndarray, total: np.ndarray) -> Self:
        """Carry the parts through a link, which takes their two ends to ``baseline`` and ``total``.

        They are scaled in proportion. Where they cancel, what is left goes to them by their sizes.
        """
        sums, sizes = self.values.sum(axis=1), np.abs(self.values)
        scaled = np.abs(sums) > 1e-6 * sizes.sum(axis=1)
        factor = np.divide(total - baseline, sums, out=np.ones(len(sums)), where=scaled)
        return type(self)(baseline, self.values * factor[:, None]).completed(total, sizes)

    def completed(self, total: np.ndarray, shares: np.ndarray) -> Self:
        """Reach ``total``, by adding to the columns in proportion to their ``shares``.

        In a row that has none, the baseline takes it.
        """
        rest, sums = total - self.total, shares.sum(axis=1)
        each = np.divide(rest, sums, out=np.zeros(len(sums)), where=sums > 0)
        return type(self)(self.baseline + rest * (sums == 0), self.values + each[:, None] * shares)


def explanation_frame(
    parts: Parts, schema: Schema, X: Any, total: str = "the prediction"
) -> pd.DataFrame:
    """Return the result of ``explain``, on the index of ``X``. ``total`` names the sum of a row."""
    table = np.column_stack([np.broadcast_to(parts.baseline, len(parts.values)), parts.values])
    index = X.index if isinstance(X, pd.DataFrame) else None
    frame = pd.DataFrame(table + 0.0, index, [BASELINE, *map(column_name, schema.columns)])
    frame.attrs["sum"] = total
    return frame


def reasons(
    explanation: pd.DataFrame, frame: pd.DataFrame, most: int, totals: Sequence[str] | None = None
) -> list[list[str]]:
    """Put the largest parts of each row of ``frame`` in words. The result is one list a rank.

    ``totals`` name each row's sum, in place of the explanation's one name for all.
    """
    parts, cells = explanation.to_numpy()[:, 1:], frame.astype(object).to_numpy()
    names, totals = (
        explanation.columns[1:].tolist(),
        totals or [explanation.attrs["sum"]] * len(parts),
    )

    def reason(row: int, at: int) -> str:
        if not (part := float(parts[row, at])):
            return ""
        change = f"{'raises' if part > 0 else 'lowers'} {totals[row]} by {number(abs(part))}"
        if at >= cells.shape[1]:  # a part that is no column of the user's, such as a lag
            return f"{names[at]} {change}"
        cell = cells[row, at]
        return f"{names[at]} is {'empty' if pd.isna(cell) else spell(cell)}, which {change}"

    ranked = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :most]
    return [[reason(row, at) for row, at in enumerate(rank)] for rank in ranked.T]


def background_terms(encoding: Encoding, profile: Profile | None) -> np.ndarray:
    """Return encoded rows that stand for the training rows; without a profile, just their mean."""
    if profile is None:
        return np.array([[(term.mean - term.center) / term.scale for term in encoding.terms]])
    return encoding.transform(profile.typical_rows(_BACKGROUND_ROWS), warn=False)


def positions_of(columns: Sequence[Hashable], schema: Schema) -> np.ndarray:
    place = {label: at for at, label in enumerate(schema.columns)}
    return np.array([place[label] for label in columns], dtype=np.int64)


def sum_by_owner(values: np.ndarray, owners: np.ndarray, n_owners: int) -> np.ndarray:
    """Add up the columns of ``values`` that have the same owner."""
    return values @ (owners[:, None] == np.arange(n_owners))


def settle(
    parts: Parts,
    total: np.ndarray,
    schema: Schema,
    frame: pd.DataFrame,
    profile: Profile | None,
    *,
    far: bool = False,
) -> Parts:
    """Reach ``total``. What pooling over an unfamiliar cell has changed is that cell's doing."""
    shares = np.abs(parts.values)
    if profile is not None:
        marks = find_unfamiliar(profile, frame, far=far).T
        rows = marks.any(axis=1)
        shares[rows] = 0.0
        shares[np.ix_(rows, positions_of([each.column for each in profile.columns], schema))] = (
            marks[rows]
        )
    return parts.completed(total, shares)


def sampled_parts(
    score: Callable[[pd.DataFrame], np.ndarray],
    frame: pd.DataFrame,
    schema: Schema,
    profile: Profile | None,
) -> Parts:
    """Explain any ``score`` of a frame, by changing its columns one by one in a few orders.

    The parts sum to the score, and are the Shapley values if the score is additive. Otherwise they
    estimate them.
    """
    if profile is None:
        raise ValueError(
            "This model was saved by an earlier release, which kept no summary of the training "
            "rows to explain it by. Fit it again."
        )
    typical, random = profile.typical_rows(_ORDERS), np.random.default_rng(0)
    for index in (part for each in schema.groupings for part in each.parts or (each,)):
        drawn = random.permutation((np.arange(_ORDERS) + 0.5) * len(index) / _ORDERS)
        typical[index.labels.name] = index.labels[drawn.astype(int)]
    own = {each.column: each for each in profile.columns if each.levels is None}
    frame = frame.astype(dict.fromkeys(set(typical) - set(own), object))
    for label, column in own.items():  # in the types of the typical rows
        frame[label] = column.write(column.read(frame))
    places = positions_of(list(typical), schema)
    orders = [random.permutation(len(places)) for _ in range(_ORDERS)]
    baseline, values = np.zeros(len(frame)), np.zeros(frame.shape)
    step = max(_CELLS // frame.shape[1] // (len(places) + 1), 1)
    for start in range(0, len(frame), step):
        rows = slice(start, start + step)
        for at, order in [*enumerate(orders), *enumerate(each[::-1] for each in orders)]:
            with expecting(*UNSEEN):
                scores = score(_stages(frame[rows], typical.iloc[at : at + 1, order]))
            scores = scores.reshape(len(order) + 1, -1) / (2 * _ORDERS)
            changes = np.diff(scores, axis=0)
            # A matrix product may round equal rows differently, which is no column's doing.
            changes[np.abs(changes) <= 1e-13 * np.abs(scores[1:])] = 0.0
            baseline[rows] += scores[0]
            values[rows, places[order]] += changes.T
    return Parts(baseline, values)


def _stages(frame: pd.DataFrame, typical: pd.DataFrame) -> pd.DataFrame:
    """Stack copies of ``frame``, of which the k-th has the ``typical`` row from column k on."""
    n_stages = typical.shape[1] + 1
    stacked = frame.iloc[np.tile(np.arange(len(frame)), n_stages)].reset_index(drop=True)
    for at, (label, value) in enumerate(typical.items(), 1):
        stacked[label] = stacked[label].mask(stacked.index < at * len(frame), value.iloc[0])
    return stacked
