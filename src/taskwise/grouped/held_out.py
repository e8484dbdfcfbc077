"""Scores of training rows that are each left out of the fit, which ``check`` compares against."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from ..inspection.scores import COVERAGE, RowScores, score_points, score_probabilities
from ..tables.data import Data
from ..warnings import TaskwiseWarning, expecting
from .model import GroupedModel
from .support import UNBOUNDED

_ROWS = 2_000
_LEAST_COVERAGE = 0.8  # widening errs on the wide side, so a smaller shortfall is left


@expecting(TaskwiseWarning)  # the fit has said what there is to say of these rows
def score_left_out(model: GroupedModel, training: Data) -> RowScores:
    """A Gaussian default's intervals are scored too, by moving each with its row's prediction.

    Those of other models would take a large part of the time of their fit.
    """
    # A sample would part a row from its copies, which must be left out with it.
    rows = training
    if model.reader.copies == 1:  # and then each row is known to be a unit of its own
        rows = replace(sample := training.sample(_ROWS), groups=np.arange(len(sample)))
    fitted = model.numeric(rows).y - model.leave_one_out(rows)
    if model.order is not None:
        size = model.reader.size(rows.frame)
        eta = model.family.predictor(size, fitted)
        return score_probabilities(
            rows, np.exp(model.family.kernel(model.outcome(rows), size, eta))
        )
    if model.classes is not None:
        return score_probabilities(rows, np.where(model.outcome(rows), fitted, 1 - fitted))
    if not model.family.is_gaussian or (model.is_flat and not model.log_target):
        return score_points(rows, fitted)
    moves = fitted - replace(model, log_target=False).predict(rows.frame)
    limits = replace(model, bounds=UNBOUNDED).predict_interval(rows.frame, COVERAGE, "observation")
    if model.log_target:
        fitted, limits = model.predict(rows.frame) * np.exp(moves), limits * np.exp(moves)[:, None]
    else:
        limits = (limits + moves[:, None]).clip(*model.bounds)
    return _with_uncovered_gaps(score_points(rows, fitted, limits))


def errors_beside_process(model: GroupedModel, rows: Data) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian model's predictions, and their errors in standard deviations.

    A process in time follows a training row closely, so one at a fitted time is left out.
    """
    x, levels = model.encode(rows.frame)
    eta, around = model.predictor(x, levels), model.neighbours(x, levels)
    assert around is not None
    noise = model.family.dispersion * model.noise.of(levels, x)
    if rows.weight_kind == "precision":
        noise = noise * rows.weights.mean() / rows.weights
    variance = eta.effect_variance + eta.shared_variance
    is_fitted = (around.bridge == 0) & (variance < noise)
    errors = np.where(is_fitted, model.leave_one_out(rows), rows.y - model.predict(rows.frame))
    total = np.divide(noise**2, noise - variance, out=noise + variance, where=is_fitted)
    return rows.y - errors, errors / (model.target.scale * np.sqrt(total))


def _with_uncovered_gaps(scores: RowScores) -> RowScores:
    """The noise does not follow the columns, so the fit cannot learn that a gap adds to it."""
    assert scores.covered is not None
    gaps = scores.rows.frame.isna()
    chances = bdtr(scores.covered.astype(int) @ gaps.to_numpy(), gaps.sum(), _LEAST_COVERAGE)
    return scores._replace(uncovered_gaps=tuple(gaps.columns[chances < 0.01]))
