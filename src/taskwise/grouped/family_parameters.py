"""What a summary says of a family's parameters: thresholds, the odds of a zero, and the rest."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..solvers.families import Family
from ..solvers.families.ordinal import Ordinal
from ..solvers.families.zeros import ExcessZeros
from ..tables.encoding import Encoding, Term
from .values import Estimates

# The log of a rare chance has about the standard error 1 / z, where z tests it against no chance.
_NEEDLESS_SE = 1 / 1.645
_UNDETERMINED_SE = 4.0  # of a coefficient of the zeros, for a standardised term


class Combinations(NamedTuple):
    """Further rows of the table of coefficients."""

    names: list[str]
    terms: list[Term | None]
    values: np.ndarray
    loadings: np.ndarray  # on the estimates' mean, and then on the family's parameters


def thresholds(
    family: Ordinal, classes: Sequence[Any], intercept: np.ndarray, mean: np.ndarray
) -> Combinations:
    """As in ``clmm``, they take the place of the ``intercept``, a combination of the ``mean``."""
    names = [f"{_label(a)}|{_label(b)}" for a, b in pairwise(classes)]
    sums = np.tri(len(names), len(family.shape), -1)
    loadings = np.hstack([np.tile(-intercept, (len(names), 1)), sums])
    return Combinations(names, [None] * len(names), family.thresholds - intercept @ mean, loadings)


def _label(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def zero_coefficients(family: ExcessZeros, encoding: Encoding, n_estimates: int) -> Combinations:
    terms = [encoding.terms[at] for at in family.terms]
    own = np.diag([1.0, *(1 / term.scale for term in terms)])
    own[0, 1:] = [-term.center / term.scale for term in terms]
    names = [f"zero:{name}" for name in ("intercept", *(term.name for term in terms))]
    loadings = np.pad(own, ((0, 0), (n_estimates, int(family.has_dispersion))))
    return Combinations(names, [None, *terms], own @ family.shape, loadings)


def parameter_table(estimates: Estimates | None, scale: float) -> pd.DataFrame:
    """The family's ``reported`` parameters, for a target that was divided by ``scale``."""
    rows = {}
    if estimates is not None and (family := estimates.family) is not None:
        for name, value in family.reported(scale).items():
            moved = [each.reported(scale)[name] for each in family.nudged()]
            slopes = (np.array(moved) - value) / family.nudges
            variance = slopes @ estimates.family_covariance[:, len(estimates.mean) :] @ slopes
            rows[name] = value, np.sqrt(variance) if variance > 0 else np.nan
    index = pd.Index(list(rows), dtype=object, name="parameter")
    return pd.DataFrame(np.reshape(list(rows.values()), (-1, 2)), index, ["estimate", "se"])


def parameter_notes(
    family: Family, estimates: Estimates, encoding: Encoding, scale: float, zeros: float
) -> list[str]:
    """``zeros`` is their share of the rows."""
    notes = family.describe(scale)
    if family.has_zeros and not family.is_discrete and not isinstance(family, ExcessZeros):
        notes += ["The target has no zeros, so family='gamma' may suit it."] * (not zeros)
    if not isinstance(fitted := estimates.family, ExcessZeros):
        return notes
    shape = np.array(fitted.shape)
    se = np.sqrt(estimates.family_covariance[:, len(estimates.mean) :].diagonal())[: len(shape)]
    is_constant = (np.abs(shape) < 2 * se)[1:].all()
    if not zeros or (not fitted.is_hurdle and is_constant and se[0] > _NEEDLESS_SE > shape[0]):
        cause = "no more zeros than the family gives by itself" if zeros else "no zeros"
        option = "hurdle" if fitted.is_hurdle else "inflation"
        return [
            *notes,
            f"These rows show {cause}, so they need no {option}, and the rows 'zero:' say little. "
            "Leave out `zeros`.",
        ]
    loose = [
        encoding.terms[fitted.terms[j]].name for j in np.flatnonzero(se[1:] > _UNDETERMINED_SE)
    ]
    if loose:
        notes.append(
            f"The chance of a zero is not determined along {', '.join(map(repr, loose))}: some "
            "rows need none or have nothing else, or the term repeats others. A weak prior keeps "
            "its coefficient finite. Merge rare levels, or take it out of zero_columns."
        )
    return notes
