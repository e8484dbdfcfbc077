"""The coefficients that the tuned default reports, and their covariance."""

import numpy as np

from ...solvers.mixed.climb import Tuned
from ...solvers.mixed.curvature import information_slopes, observed_information
from ...solvers.mixed.fit import Fit, evaluate
from ...solvers.mixed.slopes import slopes_of
from ..inference import Estimates, estimable, least_squares
from .features import Structure
from .plain import Trained
from .reading import Surveyed
from .separation import SEPARATED_VARIANCE, separated_columns, separation_note, subject

# The observed curvature takes a pass over the rows for each coefficient.
_MAX_ROWS_TIMES_COEFFICIENTS = 250_000


def conclude(structure: Structure, tuned: Tuned, given: Surveyed) -> Trained:
    """The unpenalised linear part is one step of least squares from the penalised fit."""
    fit, design, encoding = tuned.fit, structure.designs[0], given.reader.schema.encoding
    linear, information = design.linear.terms, fit.sums.information
    coefficients = fit.mean[1 : design.n_linear]
    separated = separated_columns(
        given.shards, fit.likelihood, encoding.terms, linear, coefficients
    )
    kept = estimable(information, design, encoding)
    score = (fit.sums.score + information @ fit.origin)[kept]
    if separated:
        prior = np.zeros(len(information))
        prior[1 : design.n_linear] = [subject(encoding.terms[at]) in separated for at in linear]
        information = information + np.diag(prior / SEPARATED_VARIANCE)
    covariance, direction = least_squares(information, fit.mean, design, kept)
    mean, slopes = covariance @ score, None
    if fit.problem.is_gaussian:
        slopes = information_slopes(fit, tuned.slopes, kept, observed=False)
    elif fit.likelihood.link == "logit" and not separated:
        covariance = _observed_covariance(fit, kept, covariance)
    estimates = Estimates(linear[kept[1:] - 1], mean, covariance, slopes, True)
    dof = np.bincount(design.shared_blocks, fit.shared.dof, len(design.shared_parts))
    shared = np.column_stack([fit.variances.shared, dof])
    notes = [separation_note(separated)] if separated else []
    return Trained(
        structure, tuned, estimates, direction, fit.shared.root, shared, fit.log_evidence, notes
    )


def _observed_covariance(fit: Fit, kept: np.ndarray, working: np.ndarray) -> np.ndarray:
    """Allow for the variances being estimated, and for the precisions moving with the effects.

    With a few binary rows in each level, the ``working`` standard errors are about 5% too small.
    """
    if fit.problem.n_rows * len(kept) > _MAX_ROWS_TIMES_COEFFICIENTS:
        return working
    exact = evaluate(fit.problem.unrestricted(), fit.variances, fit.mean, tol=1e-12)
    information = observed_information(exact, slopes_of(exact), kept)
    return np.linalg.inv(information) if np.linalg.eigvalsh(information)[0] > 0 else working
