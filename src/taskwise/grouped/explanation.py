"""Each row's prediction on the link's scale, as a baseline plus a part for each column.

Every part of the model is a sum of products, with one factor for each column that it reads. A
grouping's effects have the grouping as one more factor: 1 for the row's level, and 0 for the
population. So a level's own slope is shared equally between the grouping and the column.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..inspection.explanations import Parts, background_terms, positions_of
from ..solvers.families import Family
from ..solvers.families.zeros import ExcessZeros
from ..solvers.shapley import gaussian_factors, product_shapley
from ..solvers.trees.shapley import tree_shapley
from ..tables.bases import RBFBasis
from ..tables.encoding import Encoding
from ..tables.profile import Profile
from ..tables.schema import Schema
from ..warnings import UNSEEN, expecting
from .model import GroupedModel
from .terms import Part
from .trees import TreeTerm

_CHUNK = 1_024  # rows
_LIMITS = {True: (1e-16, 1 - 1e-16), False: (1e-300, np.inf)}  # of a mean, bounded or not


class Products(NamedTuple):
    """Some of a part's features, as combinations of products of one factor for each player."""

    players: list[Hashable]  # columns of the encoding
    factors: np.ndarray  # (n_players, n_rows, n_products)
    features: np.ndarray | slice  # which of the part's
    projection: np.ndarray | None = None  # (n_products, n_features), unless those are the same


def explain_grouped(model: GroupedModel, frame: pd.DataFrame, profile: Profile | None) -> Parts:
    """Explain the prediction itself, its logarithm or its log odds, with no warning."""
    schema, reader = model.schema, model.reader
    x, levels = reader.x(frame, warn=False), reader.levels(frame, warn=False)
    background = background_terms(schema.encoding, profile)
    chunks = [
        _explain_eta(model, x[start : start + _CHUNK], levels[start : start + _CHUNK], background)
        for start in range(0, len(x), _CHUNK)
    ]
    baselines = [np.broadcast_to(each.baseline, len(each.values)) for each in chunks]
    eta = Parts(np.concatenate(baselines), np.vstack([each.values for each in chunks]))
    eta = eta.times(model.target.scale, model.target.center)
    size, family = reader.size(frame), model.family.given(x)
    sizes = family.exposure(size)
    if family.is_gaussian and not model.log_target:
        total = eta.total
    elif family.is_location and not model.log_target:
        with expecting(*UNSEEN):
            total = model.predict(frame) - reader.offset(frame)
    else:
        with expecting(*UNSEEN):
            means = (model.predict(frame) / sizes).clip(*_LIMITS[model.family.is_bounded])
        total = (
            np.log(means) - reader.offset(frame) if model.log_target else model.family.link(means)
        )
    if model.log_target:  # the mean of a lognormal is above its median in every row
        eta = eta.times(1.0, model.target.scale**2 * model.family.dispersion / 2)

    # A prediction is a mean over what is unknown of the effects, which is the groupings' doing.
    shares = np.zeros((len(x), len(schema.columns)))
    for index, covariance in zip(schema.groupings, model.variances.random, strict=False):
        shares[:, schema.columns.index(index.columns[-1])] += np.trace(covariance)
    if not family.mean_follows_link:
        eta = _through_mean(eta, family, model.family.given(background.mean(axis=0)), size)
    parts = eta.completed(total, shares)
    if isinstance(family, ExcessZeros):
        parts = _with_zeros(parts, family, schema, x, background.mean(axis=0))
    if (inputs := list(dict.fromkeys(reader.size_inputs))) and not model.family.is_bounded:
        offsets = np.log(size) + reader.offset(frame)
        parts.values[:, positions_of(inputs, schema)] += offsets[:, None] / len(inputs)
    return parts


def _through_mean(eta: Parts, family: Family, typical: Family, size: np.ndarray) -> Parts:
    """From η to the log of a truncated count's mean, for one unit of exposure."""
    one = np.ones(())
    baseline = np.log(typical.mean(one, one * eta.baseline) / typical.exposure(one))
    return eta.rescaled(baseline, np.log(family.mean(size, eta.total) / family.exposure(size)))


def _with_zeros(
    parts: Parts, family: ExcessZeros, schema: Schema, x: np.ndarray, typical: np.ndarray
) -> Parts:
    """Add log(1 − π). Its columns share its change as they do that of its log odds."""
    usual, own = (-np.logaddexp(0.0, family.given(each).log_odds) for each in (typical, x))
    moves = (x[:, list(family.terms)] - typical[list(family.terms)]) * family.shape[1:]
    total = moves.sum(axis=1)
    is_far = np.abs(total) > 1e-9
    slope = np.where(is_far, (own - usual) / np.where(is_far, total, 1.0), np.expm1(usual))
    for at, move in zip(family.terms, moves.T, strict=True):
        parts.values[:, schema.columns.index(schema.encoding.terms[at].column)] += slope * move
    return Parts(parts.baseline + float(usual), parts.values)


def _explain_eta(
    model: GroupedModel, x: np.ndarray, levels: np.ndarray, background: np.ndarray
) -> Parts:
    schema, n_rows = model.schema, len(x)
    both = np.vstack([x[:, : background.shape[1]], background])
    inputs = {source.column: source.inputs for source in schema.encoding.sources}
    baseline: float | np.ndarray = 0.0
    values = np.zeros((n_rows, len(schema.columns)))

    def add(part: Part, coefficients: np.ndarray, grouping: Hashable | None) -> float:
        """Add the part's values, and return its mean. ``coefficients`` may be one set a row."""
        mean = 0.0
        for players, factors, features, projection in _products(part, both, schema.encoding):
            heights = coefficients[..., features]
            heights = heights if projection is None else heights @ projection.T
            own, means = factors[:, :n_rows], factors[:, n_rows:].mean(axis=1, keepdims=True)
            owners = [inputs[player] for player in players]
            if grouping is None:
                mean += float(means.prod(axis=0)[0] @ heights)
            else:
                own = np.concatenate([own, np.ones((1, *own.shape[1:]))])
                means = np.concatenate([means, np.zeros((1, *means.shape[1:]))])
                owners.append((grouping,))
            if owners:
                for columns, each in zip(
                    owners, product_shapley(own, means, heights).T, strict=True
                ):
                    values[:, positions_of(columns, schema)] += each[:, None] / len(columns)
        return mean

    shared = model.effects.groupings[0].mean
    for at, part in enumerate(model.design.shared_parts):
        baseline += add(part, shared[model.design.shared_blocks == at], None)
    means = [each.random_mean for each in model.effects.groupings]
    if model.trees is not None:
        trees = _explain_trees(model, model.trees, x, levels, background, values)
        baseline, values = baseline + trees.baseline, values + trees.values
        means = list(map(np.add, means, model.trees.shifts)) or means
    for index, design, mean, codes in zip(
        schema.groupings, model.structure.designs, means, levels.T, strict=False
    ):
        for at, part in enumerate(design.task_parts):
            add(part, mean[codes][:, design.task_blocks == at], index.columns[-1])
    if around := model.neighbours(x, levels):
        owners = positions_of(_process_columns(model), schema)
        values[:, owners] += (around.mode + around.shift)[:, None] / len(owners)
    return Parts(baseline, values)


def _process_columns(model: GroupedModel) -> list[Hashable]:
    """Any that names the series of a process in time, and then the time."""
    if (process := model.residual.process) is None:
        return []
    series = [index.columns[-1] for index in model.schema.task_groupings[process.grouping :][:1]]
    return [*series, model.reader.residual.time]


def _explain_trees(
    model: GroupedModel,
    term: TreeTerm,
    x: np.ndarray,
    levels: np.ndarray,
    background: np.ndarray,
    of_shared: np.ndarray,
) -> Parts:
    """The shared prediction is one player, whose part the columns divide by their parts in it."""
    schema, inputs, rng = model.schema, term.inputs, np.random.default_rng(0)
    sources = {source.column: source.inputs[0] for source in schema.encoding.sources}
    columns = [
        sources[schema.encoding.terms[at].column] for at in inputs.terms[inputs.columns.spans[:, 0]]
    ]
    tasks = [index.columns[-1] for index in schema.groupings[: len(inputs.counts)]]
    last = len(schema.columns)
    local = _process_columns(model)[:1] * 2
    players = np.r_[positions_of(columns, schema), last, positions_of(local + 2 * tasks, schema)]
    spread = (np.arange(len(background)) + 0.5) / len(background)
    typical = np.column_stack(
        [rng.permutation(np.searchsorted(n.cumsum(), spread * n.sum())) for n in model.level_counts]
    )
    # The background has no time, and so no state of a process.
    others = np.pad(background, ((0, 0), (0, model.reader.residual.width)), constant_values=np.nan)
    sides = [(x, levels), (others, typical)]
    binned = [inputs.binned(a, model.tree_inputs(a, b), b) for a, b in sides]
    parts = Parts(0.0, np.zeros((len(x), last + 1)))
    for each in term.rounds:
        both = each.beside(binned[0], levels), each.beside(binned[1], typical)
        parts = parts.plus(Parts(*tree_shapley(each.trees, *both, players, last + 1)))
    return Parts(parts.baseline, parts.values[:, :last]).completed(parts.total, np.abs(of_shared))


def _products(part: Part, x: np.ndarray, encoding: Encoding) -> Iterator[Products]:
    columns = [encoding.terms[at].column for at in part.terms]
    if not part.width:
        return
    if part.kind == "constant":
        yield Products([], np.ones((0, len(x), 1)), slice(None))
    elif isinstance(part.basis, RBFBasis):
        players = list(dict.fromkeys(columns))
        masks = [np.array([each == player for each in columns]) for player in players]
        factors = gaussian_factors(part.inputs(x), part.basis.landmarks, part.basis.gamma, masks)
        yield Products(players, factors, slice(None), part.basis.projection)
    elif part.basis is not None:
        yield Products(columns[:1], part.features(x)[None], slice(None))
    else:
        for column in dict.fromkeys(columns):  # of an interaction, the tuple of its columns
            at = np.flatnonzero([each == column for each in columns])
            terms = [encoding.factors(term) for term in part.terms[at]]
            factors = np.array(
                [[each.values(x, encoding.terms) for each in term] for term in terms]
            )
            players = [encoding.terms[each.term].column for each in terms[0]]
            yield Products(players, factors.transpose(1, 2, 0), at)
