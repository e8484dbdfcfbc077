"""Fitting trees to what the other terms leave, and judging them on rows that they have not seen."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ..solvers.families import Family
from ..solvers.mixed.expansion import Expansion
from ..solvers.mixed.row_posterior import Absorption, RowPosterior, Solution
from ..solvers.mixed.table import Table
from ..solvers.shards import Shards
from ..solvers.trees import Bins, TreeOptions, boost
from .census import Census
from .reading import Reader
from .search import State
from .specification import Specification
from .tree_columns import Columns
from .tree_rows import Held, Sample, hold_out, refit_by_fold, score_and_precision
from .trees import Round, TreeInputs, TreeTerm, hash_values

_N_FOLDS = 3
# Each fold is split into this many cells. A row never sees its own cell in a level's mean.
_CELLS = 4
# Trees are kept if they lower the loss by this many standard errors, and by this share.
_CLEARLY, _LEAST_GAIN = 2.0, 0.002
# No gain could be clear in fewer distinct rows.
_FEWEST_ROWS = 100
# Past so many rows, a few trees must gain something before the fit is repeated for each fold.
_ROWS_TO_PROBE, _PROBE_TREES = 5_000, 10


class Boosted(NamedTuple):
    term: TreeTerm
    added: Shards[np.ndarray]  # to each training row's η, when it is left out
    added_to_forecast: Shards[np.ndarray]  # the same, where a process has seen only earlier rows
    state_shifts: Shards[np.ndarray] | None = None  # of a process in time, by cell


def fit_trees(spec: Specification, reader: Reader, census: Census, state: State) -> Boosted | None:
    """``None`` unless the trees clearly lower the loss, or the specification insists."""
    fit, insist = state.fit, spec.trees == "on"
    if spec.trees == "off" or (fit.problem.mass < _FEWEST_ROWS and not insist):
        return None
    keys = tuple(
        np.append(hash_values(np.column_stack(each)), np.uint64(0)).astype(np.uint32)
        for each in zip(census.counts, census.totals, strict=True)
    )
    held = hold_out(fit, keys, _N_FOLDS, reader.rows_are_observations)
    if held is None:
        return None
    sample = Sample.draw(held, fit.problem.n_rows)
    rows, outcomes = sample.rows, sample.rows.outcomes(fit.family)
    # A level may change a column's effect through the trees only if `varying` leaves that open.
    is_open = reader.schema.groupings and not any(
        each.is_named for each in spec.varying[: len(reader.schema.task_groupings)]
    )
    inputs = _learn_inputs(spec, reader, rows, census.counts if is_open else [])
    grower = Grower(state, held, rows, inputs, inputs.columns.binned(rows.x[:, inputs.terms]))
    scores = held.map(lambda own: np.zeros(len(own.y)))
    before = outcomes.values(rows.y, 0.0)
    if sample.is_whole:  # in more rows, the refits are not worth their passes
        if len(rows.y) > _ROWS_TO_PROBE and not insist:
            _, score = grower.round(scores, 0.0, insist=True, max_trees=_PROBE_TREES)
            if rows.weight @ outcomes.values(rows.y, score) >= rows.weight @ before:
                return None
        held = refit_by_fold(fit, held, _N_FOLDS, reader.rows_are_observations)
        fitted, offsets = (sample.of(held, held.map(attrgetter(n))) for n in ("fitted", "offsets"))
        rows = rows._replace(fitted=fitted, offsets=offsets)
        grower = grower._replace(held=held, rows=rows)
    first, score = grower.round(scores, 0.0, insist=insist)
    after = outcomes.values(rows.y, score)
    if not (insist or _is_clear(rows, before, after)):
        return None
    rounds, added = [first], held.map(partial(_out_of_fold, inputs, first), scores)

    work = partial(_beside_trees, Solution.of(fit), census.n_levels)
    refitted = fit.problem.tables.map(work, fit.expansions, held, added)
    moved, shifts = refitted.map(lambda each: each[1]), ()
    shifted = sample.of(held, moved)
    if _is_clear(rows, after, trial := outcomes.values(rows.y, shifted)):
        shifts = refitted.sum(lambda each: each[0])
        second, more = grower.round(added, shifted)
        added, score, after = moved, shifted, trial
        if _is_clear(rows, after, trial := outcomes.values(rows.y, score + more)):
            rounds, score, after = [first, second], score + more, trial
            added = held.map(partial(_out_of_fold, inputs, second), added)
    gain = float(1 - rows.weight @ after / max(rows.weight @ before, 1e-300))
    scatter = _scatter(fit.family, rows, score)
    term = TreeTerm(inputs, keys, tuple(rounds), shifts, gain, scatter)
    if not (shifts and fit.problem.residual.process):
        return Boosted(term, added, added)
    ahead = added.map(lambda own, each: own - each[1] + each[2].left_by_forecast, refitted)
    return Boosted(term, added, ahead, refitted.map(lambda each: each[2].states))


def _learn_inputs(
    spec: Specification, reader: Reader, rows: Held, counts: Sequence[np.ndarray]
) -> TreeInputs:
    """Trees see the ``smooth`` columns. Through the shared prediction they would bend the rest."""
    terms, smooth = reader.schema.encoding.terms, set(spec.roles.smooth)
    used = np.flatnonzero([term.column in smooth for term in terms])
    columns = Columns.learn([terms[at] for at in used], rows.x[:, used], rows.weight)
    padded = tuple(np.append(each, 0.0) for each in counts)
    inputs = TreeInputs(used, columns, smooth.issuperset(spec.roles.linear), padded, columns.bins)
    values = inputs.values(rows.own_fitted, rows.levels, rows.own)
    return inputs._replace(bins=Bins.learn(values, rows.weight, np.zeros(values.shape[1], bool)))


class Grower(NamedTuple):
    state: State
    held: Shards[Held]
    rows: Held  # the sample
    inputs: TreeInputs
    binned: np.ndarray  # its columns

    def round(
        self, earlier: Shards[np.ndarray], start: np.ndarray | float, **options: Any
    ) -> tuple[Round, np.ndarray]:
        """Also return what the trees add to the sample's scores, out of fold.

        ``earlier`` holds all rows' scores under the earlier trees, and ``start`` the sample's.
        """
        rows, inputs, outcomes = self.rows, self.inputs, self.rows.outcomes(self.state.fit.family)
        tables, means = self._level_means(earlier)
        mean_bins = Bins.learn(means[0], rows.weight, np.zeros(len(tables), bool))
        views = np.array(
            [
                np.vstack(
                    [
                        self.binned,
                        inputs.bins.transform(inputs.values(fitted, rows.levels, rows.own)),
                        mean_bins.transform(own),
                    ]
                )
                for fitted, own in zip(rows.fitted.swapaxes(0, 1), means, strict=True)
            ]
        )
        # The loss is scaled so that a row has a curvature of 1; a discrete one keeps a lower one.
        curvature = np.average(outcomes.derivatives(rows.y, 0.0)[1], weights=rows.weight)
        unit = max(curvature, 1.0 if outcomes.family.is_discrete else 1e-300)
        trees, added = boost(
            inputs.columns.bins.joined(inputs.bins).joined(mean_bins), views, rows.y,
            rows.weight / unit, rows.folds, rows.offsets.T + start, outcomes,
            _options(views.shape[1], len(rows.y), curvature / unit)._replace(**options), 0,
        )  # fmt: skip
        return Round(trees, tables, mean_bins), added

    def _level_means(
        self, earlier: Shards[np.ndarray]
    ) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Those of ``Round``, and those that each fold's model learns from: (folds, n, groupings).

        A mean without just the row itself falls as that row's y rises, so trees that can tell the
        levels apart would read y from it. Without the row's whole cell there is little to read,
        and without the model's fold nothing that could flatter it there.
        """
        rows, (structure, tuned, *_) = self.rows, self.state
        n_folds, sizes = rows.shared.shape[1], list(map(len, self.inputs.counts))
        tallies = self.held.sum(partial(_tallies, tuned.fit.family, sizes), earlier)
        cells, is_trained = (
            rows.hash % (n_folds * _CELLS),
            rows.folds != np.arange(n_folds)[:, None],
        )
        tables, seen = [], np.empty((n_folds, len(cells), len(sizes)), np.float32)
        for g, sums in enumerate(tallies):
            z, codes = (
                structure.designs[g].task_features(rows.x[:2_000]).mean(axis=0),
                rows.levels[:, g],
            )
            prior = max(z @ tuned.fit.variances.random[g] @ z, 1e-3 * tuned.fit.family.dispersion)
            total = sums.sum(axis=1, keepdims=True)
            rest = total - sums.reshape(2, _CELLS, n_folds, -1).sum(axis=1)
            seen[:, :, g] = _shrunk(
                rest[:, :, codes] - is_trained * sums[:, None, cells, codes], prior
            )
            tables.append(_shrunk(np.concatenate([rest, total], axis=1), prior))
        return tuple(tables), seen


def _options(n_columns: int, n_rows: int, curvature: float) -> TreeOptions:
    """Many rows afford larger trees and more shrinkage, and many columns can be sampled."""
    return TreeOptions(
        leaves=int(12 * np.clip(n_rows / 2_000, 1, 12) ** 0.4),
        rate=0.03,
        growth=0.003,
        min_hessian=3.9,  # a whole number would leave it to rounding whether four rows suffice
        penalty=float(np.clip(n_rows * curvature / 500, 4, 60)),
        column_share=max(0.35, min(0.6, 12 / n_columns)),
    )


def _is_clear(rows: Held, before: np.ndarray, after: np.ndarray) -> bool:
    gains = before - after
    total = rows.weight @ gains
    se = np.sqrt((rows.weight * rows.own) @ (gains - total / rows.weight.sum()) ** 2)
    return bool(total > max(_CLEARLY * se, _LEAST_GAIN * rows.weight @ before))


def _out_of_fold(inputs: TreeInputs, trees: Round, rows: Held, earlier: np.ndarray) -> np.ndarray:
    return earlier + trees.out_of_fold(rows.binned(inputs), rows.levels, rows.hash)


def _beside_trees(
    solution: Solution,
    n_levels: Sequence[int],
    table: Table,
    expansion: Expansion,
    rows: Held,
    scores: np.ndarray,
) -> tuple[tuple[np.ndarray, ...], np.ndarray, Absorption]:
    """How the effects move when ``scores`` join η, and how each row's η does if it is left out."""
    posterior, shifts = RowPosterior(solution, table, expansion), []
    moves = table.layout.split((absorbed := posterior.absorb(scores)).effects)
    for m, labels, own in zip(n_levels, table.labels, moves, strict=True):
        shifts.append(np.zeros((m + 1, own.shape[1])))
        shifts[-1][labels] = own[:, :, 0]
    leverage = rows.own / rows.weight * posterior.precision * posterior.variance
    return (
        tuple(shifts),
        absorbed.left / np.maximum(1 - leverage, posterior.least_freedom),
        absorbed,
    )


def _tallies(
    family: Family, sizes: Sequence[int], rows: Held, scores: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each grouping, the sums of the rows' scores and precisions, as (2, cells, size).

    They are taken where there are no effects, since those have seen every row.
    """
    eta, n_cells = rows.shared.mean(axis=1) + scores, rows.shared.shape[1] * _CELLS
    columns = rows.weight * np.array(
        score_and_precision(family.given(rows.x), rows.y, rows.size, eta)
    )
    tallies = []
    for codes, m in zip(rows.levels.T, sizes, strict=False):
        at = rows.hash % n_cells * m + codes
        tallies.append([np.bincount(at, each, n_cells * m).reshape(-1, m) for each in columns])
    return tuple(map(np.array, tallies))


def _shrunk(sums: np.ndarray, prior: float) -> np.ndarray:
    return (sums[0] / (sums[1] + 1 / prior)).round(5).astype(np.float32)


def _scatter(family: Family, rows: Held, scores: np.ndarray) -> float:
    """The dispersion that best fits the left-out rows with the trees, over that without."""
    if not (family.has_dispersion and family.mean_follows_link):
        return 1.0
    some = np.arange(0, len(scores), 1 + len(scores) // 10_000)
    rows, scores = rows.take(some), scores[some]
    outcomes = rows.outcomes(family)

    def loss(log_factor: float, eta: np.ndarray) -> float:
        trial = outcomes.family.with_dispersion(family.dispersion * np.exp(log_factor))
        return -float(rows.weight @ trial.log_density(rows.y, rows.size, eta))

    after, before = (
        minimize_scalar(loss, bounds=(-8, 4), args=(outcomes.eta(each),), options={"xatol": 1e-3}).x
        for each in (scores, 0.0)
    )
    return float(np.exp(min(after - before, 0.0)))
