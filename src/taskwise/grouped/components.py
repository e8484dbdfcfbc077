"""A fitted model's variances as tables, in the user's names and units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..tables.encoding import Encoding
from ..tables.schema import Schema
from .inference import scales, uncentred
from .residual_summary import ResidualSummary
from .values import FittedGrouping

# A variance below this share of the noise, for a standardised feature, is reported as zero.
_ZERO = 1e-8


def component_tables(
    schema: Schema,
    groupings: Sequence[FittedGrouping],
    noise: float,
    scale: float,
    residual: ResidualSummary,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """lme4's ``VarCorr`` as variances and correlations. ``noise`` is on the link's scale."""
    variances: list[tuple] = []
    correlations = []
    for g, (index, grouping) in enumerate(zip(schema.groupings, groupings, strict=False)):
        if residual.is_alone and g == residual.grouping:
            continue
        name, prior = index.labels.name, grouping.posterior.random_covariance[-1]
        idle = prior.diagonal() < _ZERO * noise
        prior = prior * np.outer(~idle, ~idle)
        names, loadings = effect_loadings(schema.encoding, grouping)
        covariance = loadings @ prior @ loadings.T
        sd = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
        typical = float(grouping.population @ prior @ grouping.population)
        shares = [typical] + [np.nan] * (len(names) - 1)
        variances += zip([name] * len(names), names, sd**2, shares, strict=True)
        design = grouping.design
        for at, part in enumerate(design.task_parts):
            if part.basis is not None and part.width:
                # A basis has a mean square near 1, of which the intercept has taken its mean's.
                mine = design.task_blocks == at
                bend = max(1 - np.sum(grouping.population[mine] ** 2), 0.0)
                variance = prior.diagonal()[mine].mean() * bend
                variances.append((name, part.name.removeprefix("task "), variance, np.nan))
        for a, b in zip(*np.triu_indices(len(names), 1), strict=True):
            correlation = covariance[a, b] / (sd[a] * sd[b] or np.nan)
            correlations.append((name, names[a], names[b], np.clip(correlation, -1.0, 1.0)))
    if residual.grouping is not None:
        name = (
            schema.groupings[residual.grouping].labels.name if schema.task_groupings else "all rows"
        )
        variances.append((name, "ar1", residual.variance, residual.variance))
    variances.append(("residual", "residual", noise, noise))
    variances += [("residual", level, noise * by, np.nan) for level, by in residual.noise_factors]
    table = pd.DataFrame(variances, columns=["grouping", "term", "variance", "share"])
    table["variance"] *= scale**2
    table["share"] /= table["share"].sum()
    table.insert(3, "sd", np.sqrt(table["variance"]))
    pairs = pd.DataFrame(correlations, columns=["grouping", "term", "other", "correlation"])
    return table, pairs.astype({"correlation": float})


def effect_loadings(encoding: Encoding, grouping: FittedGrouping) -> tuple[list[str], np.ndarray]:
    """A level's intercept at x = 0 and its slopes, as combinations of its random effects."""
    order = grouping.design.effect_terms
    positions = [at for at in order if at is not None]
    terms, has_level = [encoding.terms[at] for at in positions], None in order
    places = [0 if at is None else 1 + positions.index(at) for at in order]
    loadings = np.zeros((1 + len(positions), len(grouping.population)))
    loadings[:, : len(order)] = (uncentred(encoding, positions) / scales(encoding, positions))[
        :, places
    ]
    loadings[0, len(order) :] = grouping.population[
        len(order) :
    ]  # a curve's mean belongs to the level
    for j, reference in enumerate(terms, 1):
        if reference.is_reference:
            others = [term.column == reference.column and term.kind == "level" for term in terms]
            effect = loadings[j].copy()
            loadings[0] += effect
            loadings[1:][others] -= effect
    shown = [term for term in terms if not term.is_reference]
    kept = [has_level, *(not term.is_reference for term in terms)]
    return ["intercept"] * has_level + [term.name for term in shown], loadings[kept]
