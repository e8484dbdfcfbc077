"""What the residuals say is wrong with a model, each with the option that cures it."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..solvers.families import FAMILIES
from ..solvers.mixed.fit import Fit
from ..tables.data import Data, RowSource
from ..wording import percent
from .autocorrelation import find_autocorrelation
from .deferred import DeferredNotes
from .model import GroupedModel
from .residuals import CLEAR, FEWEST_ROWS, Observed, check_counts, check_tails, observe
from .search import Search, State
from .support import Support, find_grades

# Each opens a note.
OVERDISPERSION, UNDERDISPERSION, ZEROS = "Overdispersion:", "Underdispersion:", "Excess zeros:"
TAILS, SERIAL, GRADES = "Heavy tails:", "Serial correlation:", "Ordered values:"
MISFITS = (OVERDISPERSION, UNDERDISPERSION, ZEROS, TAILS, SERIAL, GRADES)

# No model is exactly right, so a departure must also be large enough to matter.
_MORE_VARIANCE, _LESS_VARIANCE, _MORE_ZEROS, _CORRELATION = 1.15, 0.75, 1.05, 0.1
_TAILS = 1.025  # as for Student's t on about 11 degrees of freedom
_SHORT_LEVEL = 10  # rows
_MOST_HELD = 250_000  # cells
_SKEW, _MANY_ZEROS, _NO_DISPERSION = 0.15, 0.05, 1e-3


def with_misfits(
    model: GroupedModel, search: Search, state: State, source: RowSource
) -> GroupedModel:
    """Add the notes and, to a Gaussian default, the bounds of its target.

    ``state`` is the model's own, and ``source`` has its rows with the target that was fitted.
    """
    if model.family.is_gaussian and not (model.is_flat or model.log_target):
        model = replace(model, bounds=Support.of(source).bounds(model.reader.copies))
    notes = *model.inference.notes, *_misfit_notes(model, search, state, source)
    model = replace(model, inference=model.inference._replace(notes=notes))
    return model if model.reader.residual.has_time else _with_serial_check(model, source)


def _with_serial_check(model: GroupedModel, source: RowSource) -> GroupedModel:
    """It would be a fifth of a small fit, so there it waits for the summary with its own rows."""
    if not (isinstance(source, Data) and source.frame.size <= _MOST_HELD):
        return replace(model, serial_check=DeferredNotes(_serial_notes(model, source)))
    rows = replace(source, frame=source.frame.copy(), y=source.y.copy())
    rows = replace(rows, weights=source.weights.copy())
    return replace(model, serial_check=DeferredNotes(partial(_serial_notes, model, rows)))


def _unsaturated(search: Search, state: State) -> Fit:
    """A level's curves with as many features as it has rows would stand in for any misfit.

    Its slopes stay, since what they leave would look like heavy tails or overdispersion.
    """
    structure = state.structure
    for g, (design, counts) in enumerate(zip(structure.designs, search.census.counts, strict=True)):
        if design.n_random_linear < len(design.task_blocks) >= counts.mean() < _SHORT_LEVEL:
            structure = structure.with_design(g, replace(design, task_kernel=None, task_curves=()))
    return state.fit if structure is state.structure else search(structure, state).fit


def _misfit_notes(
    model: GroupedModel, search: Search, state: State, source: RowSource
) -> list[str]:
    family, notes = model.family, []
    is_count = family.is_discrete and family.size_role is not None
    if family.is_gaussian and not model.log_target and (grades := find_grades(source)):
        notes.append(_grades_note(grades))
    elif family.is_gaussian or (is_count and (not family.is_bounded or model.size_column)):
        seen = observe(_unsaturated(search, state), whole=model.reader.rows_are_observations)
        if len(seen.y) >= FEWEST_ROWS:
            notes += (_tail_notes if family.is_gaussian else _count_notes)(model, seen)
    return notes


def _serial_notes(model: GroupedModel, source: RowSource) -> tuple[str, ...]:
    found = find_autocorrelation(model, source)
    if not (found and found.score > CLEAR and found.strength > _CORRELATION):
        return ()
    result = "than the model allows, so tests of what changes over time may mislead"
    if found.has_curves:
        result = "than others. Each level's curve follows that, but does not fade in forecasts"
    return (
        f"{SERIAL} within a level of {found.grouping!r}, rows that are close in {found.time!r} "
        f"are more alike {result}. Use time={found.time!r} (--time), or ar1() in a formula.",
    )


def _grades_note(grades: list[int]) -> str:
    return (
        f"{GRADES} the target takes only whole values from {grades[0]} to {grades[-1]}, and was "
        "fitted as an amount. If they are ratings, AdditiveClassifier with "
        f"order={grades} (--order {','.join(map(str, grades))}) gives the probability of each."
    )


def _tail_notes(model: GroupedModel, seen: Observed) -> list[str]:
    (ratio, score), skew = check_tails(model.family, seen)
    if not (score > CLEAR and ratio > _TAILS):
        return []
    remedy = "Use family='student_t' (--family student-t)."
    y = seen.y + model.target.center / model.target.scale
    if y.min() > -1e-9 and not model.log_target:
        zeros, instead = np.mean(y < 1e-9), " family; else family='student_t' (--family student-t)."
        if zeros > _MANY_ZEROS or (zeros and skew > _SKEW):
            remedy = "The target stops at 0, so use the Tweedie or the negative binomial" + instead
        elif skew > _SKEW:
            remedy = "They lie mostly above the fit, so use log_target=True (--log-target) or the "
            remedy += "gamma" + instead
    return [
        f"{TAILS} there are more large errors than Gaussian noise gives, and they sway the fit. "
        + remedy
    ]


def _count_notes(model: GroupedModel, seen: Observed) -> list[str]:
    family, notes = model.family, []
    dispersion, zeros, share = check_counts(family, seen)
    varies = f"the counts vary {dispersion.ratio:.2g} times as much as the model expects, so"
    harm = "its standard errors and intervals" if model.is_flat else "its intervals for new rows"
    if dispersion.score > CLEAR and dispersion.ratio > _MORE_VARIANCE and not family.has_dispersion:
        name = "beta_binomial" if family.is_bounded else "negative_binomial"
        remedy = f"Use family={name!r} (--family {name.replace('_', '-')})."
        notes.append(f"{OVERDISPERSION} {varies} {harm} are too narrow. {remedy}")
    # A dispersion that is still above zero could have fallen. Rare events cannot vary much less.
    is_narrowest = not family.has_dispersion or family.dispersion < _NO_DISPERSION
    can_tell = is_narrowest and np.median(seen.y) > 0
    if can_tell and dispersion.score < -CLEAR and dispersion.ratio < _LESS_VARIANCE:
        notes.append(
            f"{UNDERDISPERSION} {varies} its standard errors and intervals are too wide. Use "
            "family='gaussian' (--family gaussian), whose variance is free"
            + ("." if family.is_bounded else "; or 'binomial' with trials, if they have a maximum.")
        )
    can_inflate = not family.is_bounded and family.name in FAMILIES and family.mean_follows_link
    if can_inflate and zeros.score > CLEAR and zeros.ratio > _MORE_ZEROS:
        notes.append(
            f"{ZEROS} {percent(share)} of the counts are 0, where the model expects "
            f"{percent(share / zeros.ratio)}. Use zeros='inflated' (--zeros inflated), or 'hurdle'"
            + (", if the negative binomial family still leaves them." if notes else ".")
        )
    return notes
