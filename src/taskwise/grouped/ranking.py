"""The league table of one grouping: each level's effect, its means, and its rank."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from ..solvers.mixed.posterior import Posterior
from ..tables.encoding import Encoding, column_name
from ..warnings import DesignWarning, warn
from ..wording import quote
from .averages import curved_terms
from .components import effect_loadings
from .terms import Design
from .values import FittedGrouping

# Ranks are simulated: this many times, or fewer if that would take more effects than the second.
_DRAWS, _MOST_VALUES, _LEAST_DRAWS = 2_000, 1_000_000, 100

OutcomeMean = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of η's mean and variance


def league_table(
    fitted: FittedGrouping,
    labels: pd.Index,
    encoding: Encoding,
    coverage: float,
    term: Any = None,
    scale: float = 1.0,
    mean: OutcomeMean | None = None,
) -> pd.DataFrame:
    """``scale`` takes the posterior to the user's units, and ``mean`` undoes a link."""
    features = fitted.population if term is None else _features(fitted, encoding, term, labels.name)
    effect, variance = fitted.posterior.random_part(features)
    effect, se = scale * effect, scale * np.sqrt(variance)
    if np.abs(effect).max() <= se.max() < 1e-4 * scale:
        warn(
            f"The variance between the levels of {labels.name!r} is estimated at zero, so their "
            "effects and limits are all 0. That does not show that they are equal: these rows "
            "cannot tell them apart.",
            DesignWarning,
        )
    reach = ndtri((1 + coverage) / 2) * se
    table = {"n": whole_if_possible(fitted.counts), "effect": effect, "se": se}
    table |= {"lower": effect - reach, "upper": effect + reach}
    if term is None:
        table["raw_mean"], table["adjusted_mean"] = _means(fitted, effect, scale, mean)
    ranks = _ranks(fitted.posterior, features, coverage)
    table |= dict(zip(["rank", "rank_lower", "rank_upper"], ranks, strict=True))
    return pd.DataFrame(table, index=labels)


def whole_if_possible(counts: np.ndarray) -> np.ndarray:
    """Sums of weights, as integers if they all are."""
    return counts.astype(int) if np.all(counts == np.round(counts)) else counts


def varying_terms(design: Design, encoding: Encoding) -> list[str]:
    """The names of the terms whose effect may differ by level."""
    positions = sorted({at for part in design.task_parts for at in part.terms})
    return [encoding.terms[at].name for at in positions if not encoding.terms[at].is_reference]


def _means(
    fitted: FittedGrouping, effect: np.ndarray, scale: float, mean: OutcomeMean | None
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    if (averages := fitted.averages) is None:
        return np.full((2, len(effect)), np.nan)
    if mean is None:
        return averages.raw_means, averages.mass @ averages.baseline + effect
    # Predictions average over what is unknown of an effect. Here every level gets the same
    # variance, so that the adjusted means stand in the order of the effects.
    variances = fitted.population @ fitted.posterior.random_covariance[:-1] @ fitted.population
    variance = np.full(len(effect), scale**2 * np.average(variances, weights=fitted.counts))
    outcomes = np.array([mean(baseline + effect, variance) for baseline in averages.baseline])
    return averages.raw_means, averages.mass @ outcomes


def _features(fitted: FittedGrouping, encoding: Encoding, term: Any, grouping: Any) -> np.ndarray:
    """The contrast of a level's coefficients that is its departure in this ``term``."""
    design, terms = fitted.design, encoding.terms
    trends = np.zeros((len(terms), len(fitted.population)))  # of each feature, along each term
    for j, at in enumerate(design.effect_terms):
        if at is not None:
            trends[at, j] = 1.0
    if any(terms[at].kind == "product" for part in design.random_slopes for at in part.terms):
        effects, loadings = effect_loadings(encoding, fitted)
        if term not in effects:
            raise ValueError(f"term={term!r} is not among the effects {quote(effects, 12)}.")
        return loadings[effects.index(term)]
    if fitted.averages is not None:
        trends[curved_terms(design), design.n_random_linear :] = fitted.averages.trends

    known = varying_terms(design, encoding)
    own = [each for each in terms if each.name in known]
    named = [each for each in own if each.name == term] or [
        each for each in own if each.column == term and each.kind != "missing"
    ]
    if not named and term == "intercept":  # where numbers are 0, and categories at the reference
        origin = np.array([(each.is_reference - each.mean) / each.scale for each in terms])
        return fitted.population + origin @ trends
    if len(named) > 1:
        names = quote(each.name for each in named)
        raise ValueError(f"Column {term!r} has several terms. Give one of {names} as term.")
    if not named:
        choices = f"Give one of {quote(['intercept', *known], 12)}, or name" if known else "Name"
        raise ValueError(
            f"term={term!r} has no slope for each {column_name(grouping)} in this model. "
            f"{choices} its column in varying and fit again."
        )
    (chosen,) = named
    # A level is set against its column's reference level, as in the coefficients.
    against = [each.is_reference and each.column == chosen.column for each in terms]
    step = np.array([each is chosen for each in terms], float)
    return (step - np.multiply(against, chosen.kind == "level")) / chosen.scale @ trends


def _ranks(
    posterior: Posterior, features: np.ndarray, coverage: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each level's rank, with 1 the highest, and the limits of its rank among posterior draws.

    The draws are joint: an error in the shared intercept moves all levels alike, and no rank.
    """
    effect, n_levels = posterior.random_mean[:-1] @ features, len(posterior.random_mean) - 1
    variance = np.maximum(features @ posterior.random_covariance[:-1] @ features, 0.0)
    rank = rankdata(-effect, "min").astype(int)
    if not variance.any():  # the levels were found not to differ, so no order is known
        return rank, np.ones(n_levels, dtype=int), np.full(n_levels, n_levels)

    # Drawing in the order of the effects keeps the result free of how the levels are labelled.
    order, generator = np.argsort(rank, kind="stable"), np.random.default_rng(0)
    n_draws = int(np.clip(_MOST_VALUES // n_levels, _LEAST_DRAWS, _DRAWS))
    draws = generator.standard_normal((n_draws, n_levels)) * np.sqrt(variance[order])
    if posterior.coupling is not None:
        loadings = (features @ posterior.coupling[:-1])[order]
        draws += generator.standard_normal((n_draws, loadings.shape[1])) @ loadings.T
    drawn = np.empty(draws.shape, dtype=np.int32)
    places = np.argsort(-effect[order] - draws, axis=1)
    np.put_along_axis(drawn, order[places], np.arange(1, n_levels + 1), axis=1)
    drawn, numbers = np.sort(np.ascontiguousarray(drawn.T)), np.arange(n_draws)
    lower = drawn[:, int(np.quantile(numbers, (1 - coverage) / 2, method="lower"))]
    upper = drawn[:, int(np.quantile(numbers, (1 + coverage) / 2, method="higher"))]
    return rank, np.minimum(lower, rank), np.maximum(upper, rank)
