"""What a reader of the summary should know of a fit."""

import pandas as pd

from ..solvers.families import Family
from ..solvers.families.ordinal import Ordinal
from ..solvers.families.zeros import ExcessZeros
from ..solvers.mixed.grouping import MAX_CORRELATED
from ..solvers.mixed.optimizer import SOUND_VARIANCE
from ..tables.schema import Schema
from ..wording import count, quote
from .census import Census
from .identification import unused_part_notes
from .pooling import pooling_notes
from .search import State
from .specification import Specification

EXTREME_LEVELS = "There are only"  # opens the note of levels without a success or a failure


def specification_notes(spec: Specification, schema: Schema) -> list[str]:
    dropped = f"{count(spec.n_dropped, 'row')} with a missing value had to be left out."
    notes = [dropped] * bool(spec.n_dropped) + pooling_notes(spec, schema)
    return notes if spec.formula else notes + unused_part_notes(schema.groupings, spec.features)


def fit_notes(schema: Schema, census: Census, state: State) -> list[str]:
    fit, family = state.fit, state.fit.family
    notes = [
        note
        for g, index in enumerate(schema.task_groupings)
        for note in _level_notes(index.labels, census, g, family)
    ]
    if any(design.n_random_linear > MAX_CORRELATED for design in state.structure.designs):
        notes.append(
            f"With more than {MAX_CORRELATED} effects a level, some are taken as independent."
        )
    if fit.problem.is_iterative:
        notes.append(
            "The crossed groupings were solved by iteration, so the log likelihood, the variances "
            "and the levels' standard errors are estimates of their exact values. Typical errors "
            "are below 1 in the first and 1% in the others, and every run gives the same result."
        )
    if fit.problem.integration == "propagation":
        notes.append(
            "The effects are large and each rests on few rows, where Laplace's approximation is "
            "not sound, so they were integrated out by expectation propagation. For the figures "
            "of glmmTMB, glmer or clmm, use integration='laplace'."
        )
    elif fit.eta_variance > SOUND_VARIANCE:
        notes.append(
            "The effects are large and each rests on few rows, where Laplace's approximation is "
            "rough: variances and coefficients may be far off."
        )
    return notes


def _level_notes(labels: pd.Index, census: Census, g: int, family: Family) -> list[str]:
    if census.is_unidentified(g, family):
        cause = "one level" if len(labels) == 1 else "one row in each level"
        return [f"With {cause}, the variance of {labels.name!r} cannot be estimated."]
    ends = {"zeros": census.totals[g] == 0} if family.has_zeros else {}
    if isinstance(family, Ordinal):
        highest = census.totals[g] >= census.counts[g] * family.default_size * (1 - 1e-12)
        ends = {"rows of the lowest class": ends["zeros"], "rows of the highest class": highest}
    elif family.size_role == "trials":
        ends["successes"] = census.totals[g] >= census.informative[g]
    effects = "Such effects are finite because they are drawn towards the other levels'."
    if isinstance(family, ExcessZeros) and family.is_hurdle:
        effects = "Behind a hurdle zeros tell nothing of an effect, so those count as new levels."
    return [
        f"{EXTREME_LEVELS} {outcome} in {count(int(extreme.sum()), 'level')} of {labels.name!r} "
        f"({quote(labels[extreme], 3)}). {effects}"
        for outcome, extreme in ends.items()
        if extreme.any()
    ]
