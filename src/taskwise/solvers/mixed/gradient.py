"""The gradient of the log evidence in the variance parameters, and their Fisher information."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from . import kernels
from .expansion import Expansion, mode_after
from .factor import sandwich
from .fit import Fit
from .grouping import Grouping, Root
from .parameters import ParameterSums
from .residual_gradient import residual_terms
from .table import Table

_LEAST_SHARE = 1e-6  # of Fisher's information, where the average one stands in for it
_KNOWN_SHARE = 0.02  # of an effect's prior variance, that its rows have removed


class Gradient(NamedTuple):
    value: np.ndarray  # (k,), in the order of ``Problem.parameters``
    information: np.ndarray  # (k, k)
    precisions: list[np.ndarray]  # for each grouping, what its levels' rows tell of their effects
    dof: list[np.ndarray]  # for each grouping, each feature's effective degrees of freedom


def gradient_of(fit: Fit, *, information: bool = True) -> Gradient:
    """With P the rows' marginal precision and s = Zᵀ P y, a level adds (s sᵀ − Zᵀ P Z) / 2 to dG.

    The information leaves out pairs of levels that meet in no row, which is close enough to steer
    by. Without ``information``, that field is left at zero.
    """
    problem, groupings = fit.problem, fit.problem.groupings
    root = fit.shared.root if problem.restricted else None
    work = partial(level_sums, groupings, fit.roots, fit.mean - fit.origin, root, information)
    traces, *rest = problem.tables.sum(work, fit.expansions)
    observed, expected = rest[: len(groupings)], rest[len(groupings) :]
    gradient = random_gradient(groupings, fit.roots, observed, expected)
    precisions = [
        root.inverse_transposed @ each @ root.inverse_transposed.T
        for root, each in zip(fit.roots, expected, strict=True)
    ]
    dof = [
        np.vecdot(root.factor @ each, root.inverse_transposed)
        for root, each in zip(fit.roots, expected, strict=True)
    ]
    terms = None
    if not problem.residual.is_plain:
        each = zip(observed, expected, strict=True)
        ratios = [due.trace() / max(seen.trace(), 1e-300) for seen, due in each]
        terms = residual_terms(fit, ratios if information else None)
        # The average information is zero for effects that happen to be, but the rows tell of them.
        at = np.arange(len(traces))
        terms.information[at, at] += _LEAST_SHARE * traces.diagonal()
        gradient = np.concatenate([gradient, terms.process])
        traces = terms.information[: len(gradient), : len(gradient)]
    if terms and problem.is_gaussian:
        value, units = np.concatenate([gradient, terms.noise]), np.ones(len(terms.information))
        units[-1] = 1.0 if problem.residual.noise_columns else fit.variances.dispersion
        whole = terms.information / units / units[:, None]
        return Gradient(value / units - fit.penalty, whole, precisions, dof)
    if not problem.family.least:
        return Gradient(gradient - fit.penalty, traces, precisions, dof)

    # Scaling every variance at once has a known effect, which gives the noise's terms for free.
    shared_dof = problem.restricted * fit.shared.dof.sum()
    free = problem.mass - shared_dof - sum(each.sum() for each in dof)
    if problem.is_gaussian:
        squares = fit.sums.parameters[0] - 2 * fit.shared.gain - fit.mean @ (fit.mean / fit.prior)
        slope = np.array([squares - sum(each.trace() for each in observed) - free]) / 2
        known, aliased = np.full((1, 1), problem.mass / 2), np.zeros((1, 1))
    else:
        slope, precision, precision_slope, known, aliased, _ = ParameterSums.of(fit.sums.parameters)
        slope -= shared_dof * precision_slope / np.maximum(precision, 1e-300) / 2
    k, units = len(gradient), np.concatenate([np.ones(len(gradient)), fit.family.units])
    whole = np.zeros((len(units),) * 2)
    if information:
        known = _definite(known)
        whole[:k, :k], whole[k:, k:] = traces, known + aliased
        if problem.family.has_dispersion and known[-1, -1] > 0:
            # The effects take from the dispersion what they would from a Gaussian noise, and so
            # from each other parameter as far as it acts like the dispersion.
            if terms:
                mixed, left = terms.information[-1, :-1], terms.information[-1, -1]
            else:
                random = problem.parameters(fit.variances)[:k]
                totals = [g.contract(each) for g, each in zip(groupings, precisions, strict=True)]
                mixed = np.concatenate(totals) / 2 - traces @ random
                left = max(free / 2 - random @ mixed, free / 50, 1e-12)
            like = known[-1] * np.sqrt(2 / (known[-1, -1] * problem.mass))
            whole[:k, k:] = mixed[:, None] * like
            whole[k:, :k] = whole[:k, k:].T
            whole[k:, k:] += (left - problem.mass / 2) * like[:, None] * like
        whole = whole / units / units[:, None] + np.diag(fit.ridge)
    return Gradient(np.concatenate([gradient, slope]) / units - fit.penalty, whole, precisions, dof)


def _definite(information: np.ndarray) -> np.ndarray:
    """With any negative curvature reversed, as an observed one may have far from the optimum."""
    if len(information) == 1:
        return information
    unit = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-100))
    sizes, axes = np.linalg.eigh(information / unit / unit[:, None])
    return (axes * np.abs(sizes)) @ axes.T * unit * unit[:, None]


def random_gradient(
    groupings: Sequence[Grouping],
    roots: Sequence[Root],
    observed: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
) -> np.ndarray:
    """The gradient in each G's parameters, from the sums that ``level_sums`` gives."""
    slopes = [
        grouping.contract(root.inverse_transposed @ (seen - due) @ root.inverse_transposed.T)
        for grouping, root, seen, due in zip(groupings, roots, observed, expected, strict=True)
    ]
    return np.concatenate(slopes) / 2


def level_sums(
    groupings: Sequence[Grouping],
    roots: Sequence[Root],
    shift: np.ndarray | None,
    shared_root: np.ndarray | None,
    information: bool,
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, ...]:
    """The information, then each grouping's sum of v vᵀ, then each one's expected value of it."""
    split = table.layout.split
    mode = expansion.mode if shift is None else mode_after(expansion, shift)
    observed = []
    for v, skew in zip(split(mode), split(expansion.skew), strict=True):
        product = v[:, :, 0].T @ (v[:, :, 0] / 2 + skew[:, :, 0])
        observed.append(product + product.T)
    if expansion.corrections is not None:
        observed = [a + b for a, b in zip(observed, expansion.corrections, strict=True)]

    given, left = score_covariances(shared_root, table, expansion)
    ends = [0, *accumulate(grouping.member.shape[1] for grouping in groupings)]
    traces = np.zeros((ends[-1], ends[-1]))
    for at, (g, h, _, _) in enumerate(table.pairs if information else ()):
        outer, inner = roots[g].inverse_transposed, roots[h].inverse_transposed
        first = second = sandwich(outer, given[g] if g == h else expansion.covariances[at], inner)
        if g == h and left is not given:
            second = sandwich(outer, left[g], inner)
        total = np.zeros((len(groupings[g].entries), len(groupings[h].entries)))
        kernels.add_traces(first, second, groupings[g].entries, groupings[h].entries, total)
        if second is not first and groupings[g].n_correlated > 1:
            kernels.add_traces(second, first, groupings[g].entries, groupings[h].entries, total)
            total /= 2
        block = groupings[g].multiplicity.T @ total @ groupings[h].multiplicity / 4
        traces[ends[g] : ends[g + 1], ends[h] : ends[h + 1]] = block
        traces[ends[h] : ends[h + 1], ends[g] : ends[g + 1]] = block.T
    if table.layout.iterated:
        # Covariances between groupings are then estimates, whose errors swamp them for crossed
        # effects of a variance near zero. Those are left out.
        owner = np.repeat(np.arange(len(groupings)), np.diff(ends))
        shares = [each.diagonal(axis1=1, axis2=2).mean(axis=0) for each in given]
        pairs = zip(groupings, shares, strict=True)
        is_known = np.concatenate([g.parameters(np.diag(own)) > _KNOWN_SHARE for g, own in pairs])
        is_known |= ~np.isin(owner, table.nesting.crossed)
        traces *= (owner[:, None] == owner) | (is_known[:, None] & is_known)
    return traces, *observed, *(each.sum(axis=0) for each in left)


def score_covariances(
    shared_root: np.ndarray | None, table: Table, expansion: Expansion
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Lᵀ Zᵀ P Z L for each level: given θ, and then less what fitting θ has used up."""
    given = [np.eye(q) - expansion.covariances[g] for g, q in enumerate(table.layout.widths)]
    if shared_root is None:
        return given, given
    used = expansion.factor.squares(expansion.overlap @ shared_root)
    return given, [each - taken for each, taken in zip(given, used, strict=True)]
