"""A test for each shared curve: the likelihood ratio of its variance against zero.

Its null distribution has over half its mass at zero (Crainiceanu and Ruppert 2004). Taking
exactly half, with the rest a chi-squared, errs on the safe side.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import fdtrc

from ..solvers.mixed.fit import Fit, inverse_root
from .multiplicity import MANY_DOF
from .terms import Design, Part
from .values import CurveTest, Estimates

JOINT_CURVE = "all columns together"  # what a reader is told of the kernel


def curve_name(part: Part) -> str:
    name = part.name.removeprefix("curve of ")
    return JOINT_CURVE if part.kind == "kernel" else name if name == part.name else f"s({name})"


def curve_tests(
    fit: Fit, design: Design, estimates: Estimates, lines: Mapping[str, int]
) -> dict[str, CurveTest]:
    """``lines`` has the linear term that belongs to a curve, where it has no coefficient.

    The curve is then tested against no effect, and otherwise against a straight line.
    """
    information = fit.sums.information
    score = fit.sums.score + information @ fit.origin
    tests, known = {}, estimates.design.linear.terms.tolist()
    for block, part in enumerate(design.shared_parts):
        if part.basis is None or not part.width:
            continue
        bends = np.flatnonzero(design.shared_blocks == block)
        line, listed = _line(design, part, lines.get(part.name), known)
        has_line = bool(line)
        own, left = _given_the_rest(information, score, fit.prior, np.array([*line, *bends]))
        statistic = 0.0
        if has_line:
            statistic = left[0] ** 2 / own[0, 0]
            share = own[1:, 0] / own[0, 0]
            own, left = own[1:, 1:] - np.outer(share, own[0, 1:]), left[1:] - share * left[0]
        statistic += _likelihood_ratio(own, left)
        first = bends[0] - len(fit.mean) if listed is None else listed
        df = min(estimates.errors(np.eye(len(estimates.mean))[[first]])[1][0], MANY_DOF)
        tails = [
            fdtrc(k, df, statistic / k) if k else statistic <= 0 for k in (len(line), len(line) + 1)
        ]
        dof = float(fit.shared.dof[bends].sum()) + has_line
        tests[curve_name(part)] = CurveTest(dof, float(statistic), float(np.mean(tails)))
    return tests


def _line(
    design: Design, curve: Part, term: int | None, known: list[int]
) -> tuple[list[int], int | None]:
    """The feature, if any, that is a curve's own line, and its place in the ``known`` estimates."""
    if term is not None and term in known:
        return [1 + design.linear.terms.tolist().index(term)], 1 + known.index(term)
    trends = design.trends.terms.tolist() if design.trends and curve.kind == "curve" else []
    if curve.terms[0] not in trends:
        return [], None
    place = trends.index(curve.terms[0])
    return [design.n_linear + place], 1 + len(known) + place


def _given_the_rest(
    information: np.ndarray, score: np.ndarray, prior: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The information and score of some coefficients at zero, with the others integrated out."""
    rest = np.setdiff1d(np.arange(len(score)), own)
    precision = information[np.ix_(rest, rest)] + np.diag(1 / prior[rest])
    taken = information[np.ix_(own, rest)] @ (root := inverse_root(precision))
    return information[np.ix_(own, own)] - taken @ taken.T, score[own] - taken @ (
        score[rest] @ root
    )


def _likelihood_ratio(information: np.ndarray, score: np.ndarray) -> float:
    """Twice the most that the log evidence gains from one prior variance for these coefficients."""
    sizes, axes = np.linalg.eigh(information)
    if not (clear := sizes > max(1e-10 * sizes[-1], 1e-6)).any():
        return 0.0
    sizes, squares = sizes[clear], (score @ axes[:, clear]) ** 2 / sizes[clear]
    ratios = (
        np.geomspace(1e-2 / sizes[-1], max(squares.max(), 1.0) / sizes[0], 400)[:, None] * sizes
    )
    return max(float(np.max((squares * ratios / (1 + ratios) - np.log1p(ratios)).sum(axis=1))), 0.0)
