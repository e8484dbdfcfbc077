"""The effect of each term along a path, in the user's units, with bootstrap intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import ndtri
from sklearn.utils import check_random_state

from ...progress import track
from ...solvers.path import solve_path
from ...solvers.threads import map_jobs
from ...tables.options import check_fraction
from .family import Sample
from .features import Features
from .model import PathModel, require_rows
from .tuning import thin

_REPLICATES = 100
_AVERAGED_ROWS = 1_000


class Contrasts(NamedTuple):
    names: list[str]
    matrix: np.ndarray  # (n_effects, 1 + n_features): times (intercept, coefficients), the effects


def path_effects(
    model: PathModel, at: Any, theta: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    """Tabulate the effects at each ``theta``, labelled by ``at``."""
    names, contrasts = find_contrasts(model.features, model.sample)
    errors = None
    if coverage is not None:
        errors = bootstrap_errors(model, contrasts, theta, random_state)
    estimates = model.coefficients(theta) @ contrasts.T
    return effects_frame(names, pd.Index(at), estimates, errors, coverage)


def find_contrasts(features: Features, rows: Sample | None) -> Contrasts:
    """Give each term's effect, averaged over ``rows``.

    That is the slope per unit of a number, and the step from the reference level to another.
    """
    terms = features.encoding.terms
    off = np.array([-term.center / term.scale for term in terms])  # the encoded value of zero
    shown = [index for index, term in enumerate(terms) if not term.is_reference]
    x, weights = np.zeros((1, len(terms))), np.ones(1)
    if features.kind != "linear":  # where any row gives the same answer
        rows = require_rows(rows, "An effect on a curved basis")
        x, _, weights, *_ = rows.take(thin(len(rows.x), _AVERAGED_ROWS))

    matrix = []
    for index in shown:
        term, lower = terms[index], x.copy()
        if term.kind == "numeric":
            step = 0.1 * (x[:, index].std() or 1.0)
            lower[:, index] -= step / 2
        else:
            step = 1.0
            same = [(other.column, other.kind) == (term.column, term.kind) for other in terms]
            lower[:, same] = off[same]
        upper = lower.copy()
        upper[:, index] += step
        for at, other in enumerate(terms):
            lower[:, at] += other.is_reference and term.kind == "level" and same[at]
        change = np.average(features.expand(upper) - features.expand(lower), 0, weights)
        matrix.append(np.append(0.0, change / (step * term.scale)))
    names = [terms[index].name for index in shown]
    if features.kind == "linear":
        origin = off + [term.is_reference for term in terms]
        return Contrasts(["intercept", *names], np.array([np.append(1.0, origin), *matrix]))
    return Contrasts(names, np.array(matrix))


def bootstrap_errors(
    model: PathModel, contrasts: np.ndarray, at: np.ndarray, random_state: Any
) -> np.ndarray:
    """Return each effect's standard error at each θ, by the Bayesian bootstrap.

    Holding the learned D fixed would hide all the uncertainty in the directions that it dropped.
    So the replicates use D = I, on the directions used by the fit and those that carry an
    effect's variance.
    """
    rows = require_rows(model.sample, "An interval for an effect")
    design, alpha = model.features.expand(rows.x), rows.fraction * model.representation.alpha
    used, factor = model.representation.directions.to_numpy(), None
    if len(contrasts) + used.shape[1] < len(used):
        gram = np.cov(design, rowvar=False, bias=True)
        gram += 3e-3 * np.diag(gram).max() * np.eye(len(gram))  # the fit smooths roughness away
        carriers = np.linalg.solve(gram, contrasts[:, 1:].T)
        factor = orth(np.column_stack([carriers / np.abs(carriers).max(0, initial=1e-300), used]))
    start, stop = model.path.knots[[0, -1]]
    margin = max(1e-9 * (stop - start), 8 * np.spacing(max(abs(start), abs(stop))))
    groups = [at] if len(at) > 8 else np.split(at, len(at))

    def replicate(seed: int) -> np.ndarray:
        weights = np.random.default_rng(seed).gamma(rows.weights)
        problem, fits = model.family.pose(design, rows._replace(weights=weights)), []
        for group in groups:
            near = (max(group.min() - margin, start), min(group.max() + margin, stop))
            fits.append(solve_path(problem._replace(span=near), alpha, factor).path(group))
        return np.concatenate(fits) @ contrasts.T

    return np.sqrt(rows.fraction) * replicate_errors(replicate, random_state)


def replicate_errors(replicate: Callable[[int], np.ndarray], random_state: Any) -> np.ndarray:
    """Return the standard deviation of ``replicate(seed)`` over the bootstrap's seeds."""
    seeds = check_random_state(random_state).randint(2**31 - 1, size=(_REPLICATES // 10, 10))
    draws = [map_jobs(replicate, batch.tolist()) for batch in track(seeds, "Bootstrapping")]
    return np.concatenate(draws).std(axis=0, ddof=1)


def effects_frame(
    names: list[str],
    at: pd.Index,
    estimates: np.ndarray,
    errors: np.ndarray | None,
    coverage: float | None,
) -> pd.DataFrame:
    """Lay out arrays of shape (len(at), n_effects) with one row for each term and ``at``."""
    frame = pd.DataFrame(
        {
            "term": np.repeat(names, len(at)),
            "at": at.take(np.tile(np.arange(len(at)), len(names))),
            "estimate": estimates.T.ravel(),
        }
    )
    if errors is None or coverage is None:
        return frame
    check_fraction("coverage", coverage)
    margin = ndtri((1 + coverage) / 2) * errors.T.ravel()
    return frame.assign(lower=frame["estimate"] - margin, upper=frame["estimate"] + margin)
