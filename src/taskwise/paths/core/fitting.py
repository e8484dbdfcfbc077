"""The steps from rows to a `PathModel`: encode them, choose the basis and α, solve the path."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...solvers.sharing import path_tasks
from ...solvers.threads import map_threads
from ...tables.data import Data
from ...tables.encoding import Encoding, find_categories
from ...tables.merging import Merged, merge_rows
from ...tables.options import is_auto
from ...tables.schema import Schema
from .family import Sample, TaskFamily
from .features import Features
from .model import Family, PathModel
from .options import Options
from .representation import solve_tasks
from .tuning import Grid, Trial, merged_splits, thin, tune

_GRID = Grid(top=0.5, ratio=4.0, size=7)
_STORED_ROWS = 4_000


class Encoded(NamedTuple):
    """Training rows, ready for any family."""

    schema: Schema
    rows: Sample
    data: Data  # as given
    place: np.ndarray  # of each of those among ``rows``
    apart: np.ndarray | None = None  # for each of the ``rows``, a number for its unencoded columns


def encode_rows(
    data: Data,
    options: Options,
    *,
    exclude: Sequence[Hashable] = (),
    by: np.ndarray | None = None,
    extra: Sequence[np.ndarray] = (),
    encoding: Encoding | None = None,
) -> Encoded:
    """Merge and encode all columns but ``exclude``, learning the ``encoding`` unless given.

    Rows are sorted ``by`` a number, which must also tell apart those whose ``extra`` differ.
    """
    columns = [label for label in data.frame.columns if label not in exclude]
    merged = merge_rows(data.frame[columns], data.y, data.weights, by=by)
    encoding = encoding or learn_encoding(data, merged, columns, options)
    member = np.empty(len(merged.y), dtype=np.intp)
    member[merged.place] = np.arange(len(data))
    stored = tuple(values[member] for values in extra)
    rows = Sample(encoding.transform(merged.frame), merged.y, merged.weights, extra=stored)
    schema = Schema(tuple(data.frame.columns.tolist()), encoding)
    return Encoded(schema, rows, data, merged.place, None if by is None else by[member])


def members(encoded: Encoded) -> np.ndarray:
    """Return for each merged row the position of one of the rows given that it stands for."""
    member = np.empty(len(encoded.rows.x), dtype=np.intp)
    member[encoded.place] = np.arange(len(encoded.place))
    return member


def learn_encoding(data: Data, merged: Merged, columns: list[Hashable], how: Options) -> Encoding:
    # Whether a column looks like an id is judged on the rows as given, before merging.
    categories = find_categories(data.frame, columns, how.categorical)
    return Encoding.learn(
        merged.frame,
        columns,
        merged.weights,
        categorical=categories,
        standardize=how.standardize,
        seasonal=how.seasonal,
    )


def fit_path(family: Family, encoded: Encoded, options: Options) -> PathModel[Family]:
    """Choose whatever is ``"auto"`` on held-out rows, then solve every task on all rows."""
    schema, rows, data, place, _ = encoded
    bases = candidate_bases(family, encoded, options)
    alpha = None if is_auto(options.alpha) else float(options.alpha)
    splits = []
    if alpha is None or len(bases) > 1:
        splits = merged_splits(options, data, family.strata(data.y), place)
    if not splits:
        return fit_at(family, schema, bases[0], rows, alpha, options)

    def trials(features: Features) -> list[Trial]:
        return [family.trial(features, rows, split) for split in splits]

    candidates = map_threads(trials, bases)
    alphas = [np.array([alpha]) if alpha else _GRID.values(each[0].tasks) for each in candidates]
    test_weights = np.concatenate([split.test_weights for split in splits])
    best = tune(candidates, test_weights, alphas, options.share)
    return fit_at(family, schema, bases[best.candidate], rows, best.alpha, options, best.factor)


def fit_at(
    family: Family,
    schema: Schema,
    features: Features,
    rows: Sample,
    alpha: float | None,
    options: Options,
    start: np.ndarray | None = None,
) -> PathModel[Family]:
    """Solve every task on one basis. With too few rows to tune, ``alpha`` is None: the largest."""
    design = features.expand(rows.x)
    offset, rows = family.center(features, design, rows)
    tasks = path_tasks(family.pose(design, rows))
    alpha = float(alpha or _GRID.values(tasks)[0])
    representation, fit = solve_tasks(tasks, features, alpha, start, options)
    sample = rows.take(thin(len(rows.x), _STORED_ROWS))
    return PathModel(schema, None, representation, fit.path, family, features, offset, sample)


def candidate_bases(family: TaskFamily, encoded: Encoded, options: Options) -> list[Features]:
    """Return the bases that ``options.basis`` allows, simplest first."""
    linear, rows, basis = Features(encoded.schema.encoding), encoded.rows, options.basis
    if not isinstance(basis, str):
        return [linear.with_transformer(rows.x, rows.weights, basis)]
    if basis == "linear" or not rows.x.any():
        return [linear]
    curved = linear.with_curves(rows.x, rows.weights)
    if basis == "spline":
        return [curved]
    if basis == "rbf":
        return family.kernels(curved, rows)[: None if is_auto(options.alpha) else 1]
    # An RBF mixes the columns, so selecting among its features would select no variables.
    kernels = [] if options.share == "variables" else family.kernels(curved, rows)
    return [linear, *([curved] if curved.curves else []), *kernels]
