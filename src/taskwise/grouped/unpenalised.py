"""The fit with a flat prior on the linear part, from which every coefficient and test is read.

For a specification with nothing to select it is the whole model: lmer's by REML, and for other
families glmmTMB's by maximum likelihood.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..solvers.mixed.curvature import observed_information, sensitivity
from ..solvers.mixed.fit import NEARLY_FLAT, Fit, evaluate, inverse_root
from ..solvers.mixed.leverage import with_second_start
from ..solvers.mixed.optimizer import Tuned, optimize, optimize_from
from ..solvers.mixed.problem import Variances
from ..solvers.mixed.table import Noise
from ..tables.encoding import Term
from .inference import find_aliases
from .search import TOL, Search, State
from .separation import SEPARATED_VARIANCE, separated_columns, separation_note, subject
from .terms import Structure
from .values import Estimates

# Prior variances of standardised coefficients that change no printed digit, and that hold one at
# zero. Outside the Gaussian family, NEARLY_FLAT stops a likelihood that rises for ever.
_FLAT, _ABSENT = 1e9, 1e-20
# In log likelihood. REML's variances are then good to five digits, and Laplace's to three or four.
_REML_TOL, _LAPLACE_TOL = 1e-8, 1e-6


class Unpenalised(NamedTuple):
    state: State
    estimates: Estimates
    root: np.ndarray  # of θ's covariance
    log_likelihood: float  # of the standardised target, with the same units for REML's constant
    n_coefficients: int  # that have a flat prior
    n_variances: int
    is_saturated: bool  # whether the linear terms use up the rows, so that they needed a prior
    notes: list[str]


def fit_unpenalised(
    search: Search,
    structure: Structure,
    terms: Sequence[Term],
    before: State | None = None,
    noise: Noise | None = None,
    guess: Variances | None = None,
) -> Unpenalised:
    """The default gives the state that its search found, ``before``; a plain model has none.

    The variances start from any ``guess``.
    """
    family, design = search.family, structure.designs[0]
    linear, n_linear = design.linear.terms, design.n_linear
    is_tuned = before is not None or bool(design.smooth_parts)
    noise = before.fit.problem.noise._replace(by_level=()) if before else noise
    problem = search.problem(structure, before, noise)
    problem = problem if structure.restricted else problem.unrestricted()
    variances, mean = search.start(problem, structure, before)
    variances = guess._replace(shared=variances.shared) if guess else variances
    problem = problem.with_priors(structure.shared(flat=True), problem.groupings)
    flat = _FLAT if family.is_gaussian else NEARLY_FLAT
    mean = mean if structure.has_intercept else np.zeros(len(problem.shared.blocks))
    tol = _REML_TOL if family.is_gaussian else _LAPLACE_TOL
    tol = TOL if is_tuned else tol

    def begin(weak: Sequence[Hashable], present: np.ndarray, near: Fit | None = None) -> Fit:
        """The coefficients of the ``weak`` columns get a prior that keeps them finite."""
        prior = [
            flat,
            *(SEPARATED_VARIANCE if subject(terms[at]) in weak else flat for at in linear),
        ]
        shared = np.r_[np.where(present, prior, _ABSENT), variances.shared[2:]]
        if near is not None and family.is_gaussian:  # whose expansion does not depend on θ
            return near.with_prior(shared)
        return evaluate(problem, variances._replace(shared=shared), mean, tol=1e-2)

    def finish(start: Fit) -> Tuned:
        tuned = optimize_from(
            start, tol, search.max_iter, search.census.held(problem), search.advance
        )
        if is_tuned and family.has_zeros and tuned.fit.shared.gain > 1e-4:
            fit = tuned.fit  # so that coefficients that grow for ever have time to show it
            held = optimize(fit.problem, fit.variances, fit.mean, hold=True, tol=1e-4)
            tuned = tuned._replace(fit=held.fit)
        return tuned

    present = np.array([structure.has_intercept, *(not terms[at].is_reference for at in linear)])
    separated = separated_columns(search.shards, family, terms, linear)
    everything, n_rows = [subject(term) for term in terms], search.census.informative[0].sum()
    start = begin(everything if 1 < present.sum() >= n_rows - 1 else separated, present)
    kept, dropped, aliases = find_aliases(start.sums.information, np.flatnonzero(present))
    is_saturated = 1 < len(kept) >= n_rows - 1
    if len(dropped) or not present[1:].all():
        present = np.isin(np.arange(n_linear), kept)
        mean = None if mean is None else _without_aliased(mean, start, kept, n_linear)
        start = begin(everything if is_saturated else separated, present, start)
    tuned = finish(start)
    if family.has_zeros:
        # Several columns may separate together. Their information then drains away as they grow.
        first, last = (np.vecdot(fit.shared.root, fit.shared.root) for fit in (start, tuned.fit))
        if (drained := (last > np.maximum(NEARLY_FLAT / 1e3, 30 * first))[1:n_linear]).any():
            named = [*separated, *(subject(terms[at]) for at in linear[drained])]
            separated = list(dict.fromkeys(named))
            tuned = finish(begin(separated, present))
    # A curve can follow a far row without moving the others.
    elif family.is_location and not (family.is_log_concave or design.smooth_parts):
        tuned = with_second_start(tuned, finish, tol)

    fit, free, bends = tuned.fit, kept, np.arange(n_linear, len(tuned.fit.mean))
    kept = np.r_[np.union1d(0, free), bends]
    root, covariance, slopes, of_family = _uncertainty(tuned, kept, is_default=is_tuned)
    known = linear[present[1:]]
    estimates = Estimates(
        replace(design.without_effects(), linear=replace(design.linear, terms=known)),
        (fit.shared.mean if is_tuned else fit.mean)[kept],
        covariance,
        slopes,
        aliased=tuple(linear[dropped - 1].tolist()),
        aliases=np.pad(aliases, ((int(not structure.has_intercept), 0), (0, 0))),
        has_intercept=structure.has_intercept,
        family=None if family.is_gaussian else fit.family,
        family_covariance=of_family,
    )
    if structure.restricted:
        # REML's flat prior is on the coefficients in the user's units, as it is in lme4.
        log_likelihood = fit.log_evidence + np.log(2 * np.pi * fit.prior[free]).sum() / 2
        log_likelihood -= sum(np.log(terms[at].scale) for at in known)
    else:
        log_likelihood = _maximum_likelihood(without_overdispersion(fit), bends)
    n_variances = np.count_nonzero(~search.census.held(problem)) + len(design.smooth_parts)
    notes = [separation_note(separated)] if separated else []
    state = State(structure, tuned)
    return Unpenalised(
        state,
        estimates,
        root,
        log_likelihood,
        len(free),
        int(n_variances),
        bool(is_saturated),
        notes,
    )


def without_overdispersion(fit: Fit) -> Fit:
    """At the same estimates, with every row counted in full: a quasi-likelihood is no density."""
    if fit.problem.is_gaussian or fit.problem.noise.is_unit:
        return fit
    return evaluate(fit.problem.with_noise(Noise()), fit.variances, fit.mean, tol=1e-4)


def _maximum_likelihood(fit: Fit, bends: np.ndarray) -> float:
    """At the linear part's estimates, with the curves' ``bends`` integrated out."""
    shift, prior = fit.mean - fit.origin, fit.prior[bends]
    value = fit.sums.value + shift @ (fit.sums.score - fit.sums.information @ shift / 2)
    spread = np.eye(len(bends)) + fit.sums.information[np.ix_(bends, bends)] * prior
    return float(value - (fit.mean[bends] ** 2 @ (1 / prior) + np.linalg.slogdet(spread)[1]) / 2)


def _uncertainty(
    tuned: Tuned, kept: np.ndarray, *, is_default: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
    """A root of θ's covariance, that of θ[kept], its information's slopes, and the family's.

    A plain model has R's standard errors. The default's also allow for the variances being
    estimated: θ moves with them, and their errors add to its own (Wood, Pya and Säfken 2016).
    """
    fit, root = tuned.fit, tuned.fit.shared.root
    if not (fit.problem.restricted or fit.problem.is_gaussian):
        information, errors, moves = observed_information(fit, tuned.gradient, kept)
        own, root = inverse_root(information + np.diag(1 / fit.prior[kept])), np.zeros(root.shape)
        root[np.ix_(kept, kept)] = own
        moved = moves.T @ own
        of_family = np.hstack([moved @ own.T, moved @ moved.T + errors.T @ errors])
        return root, own @ own.T, None, of_family
    # With the noise alone the expected curvature is the observed one, and is known exactly.
    has_effects = any(each.any() for each in fit.variances.random)
    observed = has_effects and not (is_default or fit.problem.is_iterative)
    changes = sensitivity(fit, tuned.gradient, kept, observed=observed)
    covariance = root[kept] @ root[kept].T
    errors = changes.parameters[:, : 0 if fit.problem.is_gaussian else None]
    of_family = errors.T @ np.hstack([changes.score[:, kept] @ covariance, errors])
    if not is_default:
        return root, covariance, changes.information, of_family
    return root, *_widened(covariance, changes.score[:, kept], changes.information), of_family


def _widened(
    covariance: np.ndarray, score: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """C (I + SᵀS C), for the slopes S of the ``score``, and the information's ``slopes`` to match.

    Degrees of freedom follow from the relative change in a variance. To keep that as it was, the
    slopes shrink by (I + SᵀS C)^(−1/2) on either side.
    """
    moves = score @ covariance
    sizes, axes = np.linalg.eigh(moves @ score.T)
    growth = np.sqrt(1 + np.maximum(sizes, 0.0))
    taken = axes / (growth * (1 + growth)) @ axes.T @ moves
    slopes = slopes - score.T @ (taken @ slopes)
    return covariance + moves.T @ moves, slopes - slopes @ taken.T @ score


def _without_aliased(mean: np.ndarray, fit: Fit, kept: np.ndarray, n_linear: int) -> np.ndarray:
    """The same η, from the ``kept`` terms of the linear part alone."""
    information, result = fit.sums.information, np.r_[np.zeros(n_linear), mean[n_linear:]]
    target = information[kept, :n_linear] @ mean[:n_linear]
    result[kept] = np.linalg.solve(information[np.ix_(kept, kept)], target)
    return result
