"""The plain model: lmer's by REML, and for other families glmmTMB's by maximum likelihood."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...solvers.mixed.climb import Tuned, climb_from
from ...solvers.mixed.curvature import information_slopes, observed_information
from ...solvers.mixed.fit import Fit, evaluate, inverse_root
from ...tables.encoding import Term, column_name
from ..design import Design, Part
from ..formula import Formula
from ..inference import Estimates, identified
from .features import MAX_CORRELATED, NO_TERMS, Census, Structure
from .reading import Surveyed
from .separation import SEPARATED_VARIANCE, separated_columns, separation_note, subject

# Prior variances of standardised coefficients that change no printed digit. The lower one lets
# Newton's method stop where the likelihood rises for ever.
_FLAT, _NEARLY_FLAT = 1e9, 1e5
# In log likelihood. REML's variances are then good to five digits, and Laplace's to three or four.
_REML_TOL, _LAPLACE_TOL = 1e-8, 1e-6


class Trained(NamedTuple):
    structure: Structure
    tuned: Tuned
    estimates: Estimates
    direction: np.ndarray  # on the intercept and the linear features
    root: np.ndarray  # of the covariance of θ
    shared: np.ndarray  # as in ``Inference``
    log_likelihood: float  # of the standardised target, with the same units for REML's constant
    notes: list[str]


def slope_parts(
    terms: Sequence[Term], usable: np.ndarray, columns: Sequence[Hashable]
) -> list[Part]:
    """One part for each of the columns that has a ``usable`` term."""
    parts = [
        Part(
            f"slope of {column_name(column)}",
            "linear",
            np.flatnonzero(usable & [term.column == column for term in terms]),
        )
        for column in columns
    ]
    return [part for part in parts if part.width]


def linear_terms(terms: Sequence[Term], moving: np.ndarray, formula: Formula) -> np.ndarray:
    wanted = {*formula.roles.linear, *formula.interactions}
    return np.flatnonzero(moving & np.array([term.column in wanted for term in terms], dtype=bool))


def train_plain(
    formula: Formula, given: Surveyed, census: Census, max_iter: int, advance: Callable[[], None]
) -> Trained | None:
    """``None`` if the linear terms use up the rows, so that they need a penalty."""
    terms, likelihood, notes = given.reader.schema.encoding.terms, formula.likelihood, []
    contrast = given.moving & np.array([not term.is_reference for term in terms], dtype=bool)
    observed = np.array([term.kind != "missing" for term in terms], dtype=bool)
    designs = [
        Design(NO_TERMS, random_slopes=tuple(slope_parts(terms, contrast & observed, each.columns)))
        for each in formula.varying
    ]
    correlated = tuple(1 < design.n_random_linear <= MAX_CORRELATED for design in designs)
    if any(design.n_random_linear > MAX_CORRELATED for design in designs):
        notes.append(
            f"With more than {MAX_CORRELATED} effects a level, they are taken as independent."
        )
    structure = Structure(tuple(designs), correlated, likelihood.link == "identity")
    linear = linear_terms(terms, given.moving, formula)
    separated = separated_columns(given.shards, likelihood, terms, linear)
    flat = _FLAT if structure.restricted else _NEARLY_FLAT

    def begin(linear: np.ndarray) -> tuple[Structure, Fit]:
        design = replace(designs[0], linear=replace(NO_TERMS, terms=linear))
        chosen = structure.with_design(0, design)
        problem = chosen.problem(given.shards, likelihood, flat=True)
        prior = [SEPARATED_VARIANCE if subject(terms[at]) in separated else flat for at in linear]
        return chosen, evaluate(problem, census.start(problem, np.array([flat, *prior])), tol=1e-2)

    def finish(start: Fit) -> Tuned:
        hold = census.held(start.problem)
        tol = _REML_TOL if start.problem.restricted else _LAPLACE_TOL
        return climb_from(start, tol=tol, max_iter=max_iter, hold=hold, advance=advance)

    linear = linear[contrast[linear]]
    structure, start = begin(linear)
    kept = identified(start.sums.information)[1:]
    if 1 < 1 + kept.sum() >= census.informative[0].sum() - 1:
        return None
    if not kept.all():
        structure, start = begin(linear := linear[kept])
    tuned = finish(start)
    if likelihood.is_discrete:
        # Several columns may separate together. Their information then drains away as they grow.
        before, after = (np.vecdot(fit.shared.root, fit.shared.root) for fit in (start, tuned.fit))
        drained = (after > np.maximum(_NEARLY_FLAT / 1e3, 100 * before))[1:]
        if drained.any():
            separated = list(
                dict.fromkeys([*separated, *(subject(terms[at]) for at in linear[drained])])
            )
            tuned = finish(begin(linear)[1])
    notes += [separation_note(separated)] if separated else []
    return _conclude(structure, tuned, terms, notes)


def _conclude(
    structure: Structure, tuned: Tuned, terms: Sequence[Term], notes: list[str]
) -> Trained:
    fit, linear = tuned.fit, structure.designs[0].linear.terms
    everything = np.arange(len(fit.mean))
    if structure.restricted:
        root = fit.shared.root
        slopes = information_slopes(fit, tuned.slopes, everything, observed=True)
        # REML's flat prior is on the coefficients in the user's units, as it is in lme4.
        log_likelihood = fit.log_evidence + np.log(2 * np.pi * fit.prior).sum() / 2
        log_likelihood -= sum(np.log(terms[at].scale) for at in linear)
    else:
        information = observed_information(fit, tuned.slopes, everything)
        root = inverse_root(information + np.diag(1 / fit.prior))
        slopes, log_likelihood = None, fit.sums.value
    estimates = Estimates(linear, fit.mean, root @ root.T, slopes)
    spread = float(fit.mean[1:] @ fit.mean[1:]) / max(len(linear), 1)
    shared = np.array([[fit.prior[0], 1.0], [spread, fit.shared.dof[1:].sum()]])
    return Trained(structure, tuned, estimates, fit.mean, root, shared, log_likelihood, notes)
