"""From the options and the target to a family of outcomes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..solvers.families import FAMILIES, Family
from ..solvers.families.links import LINKS, Latent
from ..solvers.families.zeros import ExcessZeros
from ..tables.data import RowSource
from ..tables.encoding import Term
from ..tables.inputs import find_columns
from ..tables.options import check_choice
from ..wording import quote
from .options import AdditiveOptions
from .values import TargetScale

_TAKE_ZEROS = {
    "inflated": ("poisson", "negative_binomial"),
    "hurdle": ("poisson", "negative_binomial", "gamma"),
}
# Each coefficient of the zeros costs a pass over the rows in every step of a fit.
_MOST_ZERO_TERMS = 100
_SCALE_ROWS = 20_000


def find_family(options: AdditiveOptions) -> Family:
    if options.family == "ordinal":
        raise ValueError(
            "Ordered classes take no family. Use AdditiveClassifier, and list them from lowest to "
            "highest in `order`."
        )
    check_choice("family", options.family, list(FAMILIES))
    check_choice("link", options.link, [None, *LINKS])
    check_choice("zeros", options.zeros, [None, *_TAKE_ZEROS])
    family: Any = FAMILIES[options.family]
    for role in ("exposure", "trials"):
        if getattr(options, role) is not None and role != family.size_role:
            fitting = [name for name, kind in FAMILIES.items() if kind.size_role == role]
            raise _misfit(role, options.family, fitting)
    if options.link is not None:
        fitting = [name for name, kind in FAMILIES.items() if isinstance(kind.link, Latent)]
        if options.family not in fitting:
            raise _misfit(f"link={options.link!r}", options.family, fitting)
        family = replace(family, link=LINKS[options.link])
    if options.zeros is None:
        return family
    if options.family not in _TAKE_ZEROS[options.zeros]:
        if options.family == "gamma":
            raise ValueError("A gamma amount is never 0 by itself, so use zeros='hurdle'.")
        raise _misfit(f"zeros={options.zeros!r}", options.family, _TAKE_ZEROS[options.zeros])
    return ExcessZeros(family, options.zeros == "hurdle")


def _misfit(option: str, family: str, fitting: Sequence[str]) -> ValueError:
    return ValueError(
        f"{option} does not apply to family={family!r}. Leave it out, or choose among the "
        f"families {quote(fitting, 8)}."
    )


def find_zero_columns(
    options: AdditiveOptions,
    frame: pd.DataFrame,
    features: Sequence[Hashable],
    groupings: Sequence[Sequence[Hashable]],
) -> tuple[Hashable, ...]:
    """``"all"`` stands for the model's ``features``."""
    is_all = isinstance(options.zero_columns, str) and options.zero_columns == "all"
    found = features if is_all else find_columns(frame, options.zero_columns, "zero_columns")
    if found and options.zeros is None:
        raise ValueError(
            "zero_columns says what the chance of a zero follows, so it needs zeros='inflated' or "
            "zeros='hurdle'."
        )
    if tasks := [label for label in found if (label,) in map(tuple, groupings)]:
        raise ValueError(
            f"zero_columns lists the grouping {quote(tasks)}, but the chance of a zero has no "
            "effects by group. For a coefficient for each level, list a copy of it as text."
        )
    return tuple(found)


def with_zero_terms(
    family: Family, columns: Sequence[Hashable], terms: Sequence[Term], moving: np.ndarray
) -> Family:
    """The family, with the chance of a zero following these ``columns``."""
    if not isinstance(family, ExcessZeros):
        return family
    own = [
        at
        for label in columns
        for at, term in enumerate(terms)
        if term.column == label and term.kind != "product" and moving[at] and not term.is_reference
    ]
    if len(own) > _MOST_ZERO_TERMS:
        raise ValueError(
            f"The zero_columns {quote(columns)} make {len(own):,} terms, and the limit is "
            f"{_MOST_ZERO_TERMS}. Drop columns or merge rare categories."
        )
    return replace(family, terms=tuple(own), shape=(0.0,) * (1 + len(own)))


def robust_scale(source: RowSource, offset: Any, fallback: TargetScale) -> TargetScale:
    """The median, and the spread of the middle rows: a few wild ones decide a mean and an s.d.

    ``offset`` gives that of a frame's rows.
    """
    sample = source.sample(_SCALE_ROWS)
    values = sample.y - offset(sample.frame)
    low, middle, high = np.quantile(
        values, [0.16, 0.5, 0.84], weights=sample.weights, method="inverted_cdf"
    )
    return TargetScale(float(middle), float(high - low) / 2 or fallback.scale)


def remedy(family: Family, refused: np.ndarray) -> str:
    """For values of the target that the family does not allow."""
    if family.is_bounded and not family.is_discrete:
        if refused.min() >= 0 and refused.max() <= 1:
            return (
                "If they are counts out of a total, use family='beta_binomial' with the trials. "
                "Otherwise move all n shares inwards, to (y × (n − 1) + 0.5) / n."
            )
        if refused.min() >= 0 and refused.max() <= 100:
            return "If they are percentages, divide them by 100."
    elif not family.has_zeros and not refused.any():
        return "For amounts with zeros, add zeros='hurdle', or use family='tweedie'."
    return "Correct or drop those rows, or choose another family."
