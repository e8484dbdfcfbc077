"""Which columns a model's predictions rest on, read from its stored rows out of fold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...progress import track
from ...solvers.path import Path, solve_path
from ...solvers.threads import map_threads
from ...tables.encoding import Encoding, Source, column_name
from ...tables.schema import Schema
from ...warnings import UNSEEN, expecting
from .family import Sample
from .features import evaluate
from .folds import assign_folds, seed_of
from .model import PathModel, require_rows
from .stage import FirstStage, StoredRows
from .tuning import thin

_SHUFFLED_CELLS = 120_000  # rows times columns: wide tables get fewer rows, narrow ones more rounds
_CHANGED_ROWS = 600
_MOST_LEVELS = 8  # the commonest categories, of which the two most different are compared


class Probe(NamedTuple):
    """Stored rows, and a way to ask the model about altered copies of them.

    ``predict(table, rows)`` gives shape (len(rows), k): each altered row's predictions at k points
    of the path, by a model that has not seen the stored row at that position in ``rows``.
    ``losses(predictions, rows)`` gives one loss for each of them.
    """

    encoding: Encoding
    table: np.ndarray  # the encoded terms, then the code of each of the ``groupings``
    weights: np.ndarray
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    losses: Callable[[np.ndarray, np.ndarray], np.ndarray]
    groupings: Sequence[pd.Index] = ()  # the labels of each task column, named after it


class Column(NamedTuple):
    """One of the user's columns, as it lies in a probe's table."""

    name: str
    terms: np.ndarray  # its positions in the table
    values: np.ndarray  # a number or a category's code for each row, and NaN for a gap
    is_category: bool
    show: Callable[[np.ndarray], Any]  # turns such values back into the user's


class Change(NamedTuple):
    """A column's two compared values, and the mean change in the predictions between them."""

    column: Column
    low: float
    high: float
    change: np.ndarray  # at each point of the path


def points_across(span: tuple[float, float]) -> np.ndarray:
    """Return the points of a path that stand for all of it: of (0, 1), 0.05, 0.10, ..., 0.95."""
    return np.linspace(span[0], span[1], 21)[1:-1]


def drivers_table(probe: Probe, random_state: Any) -> pd.DataFrame:
    """Return the table of ``drivers``, whose ``change`` is the mean over the probe's points."""
    return tabulate(probe, find_changes(probe), random_state)


def tabulate(probe: Probe, changes: Sequence[Change], random_state: Any) -> pd.DataFrame:
    """Shuffle each column, and list them with their ``changes``, the most important first."""
    cells = _SHUFFLED_CELLS // max(len(changes), 1)
    rows = thin(len(probe.table), max(cells, 1_000))
    n_rounds = int(np.clip(cells // (2 * len(rows)), 1, 5))
    table, shares = probe.table[rows], probe.weights[rows] / probe.weights[rows].sum()
    before = probe.losses(probe.predict(table, rows), rows)
    # Drawing donors by weight makes a row of weight k as likely as k copies of it.
    donors = np.random.default_rng(seed_of(random_state)).choice(
        len(rows), (n_rounds, len(rows)), p=shares
    )

    records = []
    for column, low, high, change in track(changes, "Shuffling each column"):
        altered, again = np.tile(table, (n_rounds, 1)), np.tile(rows, n_rounds)
        altered[:, column.terms] = table[donors.reshape(-1, 1), column.terms]
        after = probe.losses(probe.predict(altered, again), again)
        rises = after.reshape(n_rounds, -1).mean(axis=0) - before
        importance = shares @ rises
        se = np.linalg.norm(shares * (rises - importance)) if len(rows) > 1 else np.nan
        ends = pd.Series(column.show(np.array([low, high])), dtype=object)
        records.append((importance, se, change.mean(), *ends))
    names = pd.Index([each.column.name for each in changes], name="column")
    frame = pd.DataFrame(records, names, ["importance", "se", "change", "low", "high"])
    return frame.sort_values("importance", ascending=False, kind="stable")


def find_changes(probe: Probe, *, are_classes: bool = False) -> list[Change]:
    """Move each column from its 10th percentile to its 90th, or between two common categories.

    With ``are_classes`` the probe predicts probabilities that sum to 1, so their mean is no guide.
    """
    rows = thin(len(probe.table), _CHANGED_ROWS)

    def mean_at(column: Column, value: float) -> np.ndarray:
        altered = probe.table[rows]
        altered[:, column.terms] = probe.table[np.argmax(column.values == value), column.terms]
        return np.average(probe.predict(altered, rows), 0, probe.weights[rows])

    def change_of(column: Column) -> Change:
        values = _worth_comparing(column, probe.weights)
        means = np.array([mean_at(column, value) for value in values])
        low, high = 0, len(values) - 1
        if column.is_category and len(values) > 2:
            guide = means[:, np.ptp(means, axis=0).argmax()] if are_classes else means.mean(axis=1)
            low, high = guide.argsort(kind="stable")[[0, -1]]
        return Change(column, values[low], values[high], means[high] - means[low])

    return [change_of(column) for column in track(find_columns(probe), "Moving each column")]


def _worth_comparing(column: Column, weights: np.ndarray) -> np.ndarray:
    known = ~np.isnan(column.values)
    values, place = np.unique(column.values[known], return_inverse=True)
    if not len(values):
        return np.array([np.nan])
    shares = np.bincount(place, weights[known]) / weights[known].sum()
    if column.is_category:
        commonest = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
        n_common = max(2, int(np.sum(shares[commonest] >= shares.max() / 20)))
        return values[np.sort(commonest[:n_common])]
    # Where one value fills both percentiles, as in a rare flag, look further out.
    for tail in (0.1, 0.01, 0.0):
        ends = np.minimum(np.searchsorted(np.cumsum(shares), [tail, 1 - tail]), len(values) - 1)
        if ends[0] != ends[1]:
            break
    return values[ends]


def find_columns(probe: Probe) -> list[Column]:
    """Locate each of the user's columns in the probe's table."""
    columns = [_column(probe.encoding, source, probe.table) for source in probe.encoding.sources]
    for at, labels in enumerate(probe.groupings, start=len(probe.encoding.terms)):
        name = column_name(labels.name)
        codes = np.where(probe.table[:, at] < 0, np.nan, probe.table[:, at])
        columns.append(Column(name, np.array([at]), codes, True, _labelled(labels)))
    return columns


def decode(encoding: Encoding, groupings: Sequence[pd.Index], table: np.ndarray) -> pd.DataFrame:
    """Return a probe's rows as a frame again, for a model that reads the user's columns."""
    columns = {source.column: _column(encoding, source, table) for source in encoding.sources}
    frame = {label: column.show(column.values) for label, column in columns.items()}
    for at, labels in enumerate(groupings, start=len(encoding.terms)):
        frame[labels.name] = _labelled(labels)(table[:, at])
    return pd.DataFrame(frame, index=range(len(table)))


def _column(encoding: Encoding, source: Source, table: np.ndarray) -> Column:
    at = np.array([i for i, term in enumerate(encoding.terms) if term.column == source.column], int)
    terms = [encoding.terms[index] for index in at]
    block = table[:, at] * [term.scale for term in terms] + [term.center for term in terms]
    marks = block[:, : len(at) - source.flag_missing]
    show: Callable[[np.ndarray], Any]
    if source.levels is None:
        # Undoing the scaling leaves rounding error, which would show in a whole number.
        size = max(abs(terms[0].center), terms[0].scale)
        values = marks[:, 0].round(12 - int(np.log10(size))) + 0.0  # and never -0
        show = _READINGS[source.reading]
    else:
        values, show = np.zeros(len(table)), _labelled(source.levels)
        if len(source.levels) > 1:
            values += marks.argmax(axis=1) if len(source.levels) > 2 else marks[:, 0] > 0.5
    if source.flag_missing:
        values[block[:, -1] > 0.5] = np.nan
    return Column(column_name(source.column), at, values, source.levels is not None, show)


def _labelled(labels: pd.Index) -> Callable[[np.ndarray], Any]:
    def show(codes: np.ndarray) -> Any:
        return labels.to_series().reset_index(drop=True).reindex(codes).array

    return show


_READINGS: dict[str, Callable[[np.ndarray], Any]] = {
    "number": lambda values: values,
    "date": lambda days: pd.to_datetime(np.round(days * 86_400), unit="s"),
    "duration": lambda days: pd.to_timedelta(days, unit="D").round("us"),
}


def held_out_scores(
    stage: FirstStage[Any, Any], schema: Schema, stored: StoredRows
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function with the arguments of a probe's ``predict``, for a first stage's scores."""

    def as_frame(table: np.ndarray) -> pd.DataFrame:
        return decode(schema.encoding, stored.groupings, table)[list(schema.columns)]

    base = stage.base and stage.base.held_out(stored, as_frame(stored.table))

    @expecting(*UNSEEN)
    def scores(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        x = table[:, : len(schema.encoding.terms)]
        return stage.correct(x, base and base(as_frame(table), rows), stored.folds[rows])

    return scores


class Refits(NamedTuple):
    """A path with no first stage, fitted again without each fold of its stored rows."""

    rows: Sample
    folds: np.ndarray
    paths: list[tuple[Path, np.ndarray]]  # each with its offset

    def predictor(
        self, model: PathModel, read: Callable[[np.ndarray, Path, np.ndarray], np.ndarray]
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return a probe's ``predict``, given ``read(design, path, offset)`` of shape (n, k)."""

        def predict(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
            design, folds = model.features.expand(table), self.folds[rows]
            parts = [read(design[folds == fold], *self.paths[fold]) for fold in np.unique(folds)]
            return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]

        return predict


def refit_folds(model: PathModel, rows: Sample | None, random_state: Any) -> Refits:
    """Solve the path on each fold's other rows, with the basis, α and D held fixed."""
    rows = require_rows(rows, "Reading a model's drivers")
    if len(rows.x) < 2:
        raise ValueError("Reading a model's drivers needs at least 2 different rows.")
    split = assign_folds(rows.x, rows.target, rows.weights, seed_of(random_state), n_folds=4)
    rows = rows.take(split.rows, (rows.weights / np.bincount(split.rows))[split.rows])
    design, learned = model.features.expand(rows.x), model.representation

    def refit(fold: int) -> tuple[Path, np.ndarray]:
        train = np.flatnonzero(split.folds != fold)
        offset, rest = model.family.center(model.features, design[train], rows.take(train))
        problem = model.family.pose(design[train], rest)
        return solve_path(problem, learned.alpha * rest.fraction, learned.factor).path, offset

    return Refits(rows, split.folds, map_threads(refit, range(split.folds.max() + 1)))


def path_probe(model: PathModel, thetas: np.ndarray, random_state: Any) -> Probe:
    """Probe f at ``thetas``, under the family's own loss."""
    refits = refit_folds(model, model.sample, random_state)
    rows = refits.rows

    def losses(predictions: np.ndarray, at: np.ndarray) -> np.ndarray:
        problem = model.family.pose(np.empty((len(at), 0)), rows.take(at, np.ones(len(at))))
        total = np.zeros(len(at))
        inside = np.minimum(thetas, np.nextafter(problem.span[1], -np.inf))
        for theta, fitted in zip(inside, predictions.T, strict=True):
            row, low, high = problem.bounds.at(theta)  # a row for each kink of the loss
            errors = problem.target[row] - fitted[row % len(at)]
            total += np.bincount(row % len(at), np.maximum(low * errors, high * errors), len(at))
        return total / len(thetas)

    predict = refits.predictor(
        model, lambda design, path, offset: evaluate(design, path(thetas) + offset)
    )
    return Probe(model.schema.encoding, rows.x, rows.weights, predict, losses)
