"""What a summary says of a process in time, and of noise that follows columns."""

from typing import NamedTuple

import numpy as np

from ..solvers.mixed.problem import Variances
from ..solvers.mixed.process import log_correlation
from ..solvers.mixed.residual import Residual
from ..tables.encoding import column_name
from ..tables.schema import Schema
from .residual_columns import ResidualColumns

# Noise below this share of the process's innovations is at zero.
_ZERO = 1e-4


class ResidualSummary(NamedTuple):
    """Variances are on the solver's scale."""

    grouping: int | None = None  # whose series the process follows
    is_alone: bool = False  # whether that grouping has no effects beside it
    variance: float = 0.0
    autocorrelation: float = np.nan
    noise_factors: tuple[tuple[str, float], ...] = ()  # by level of the noise's categories
    notes: tuple[str, ...] = ()


def summarise_residual(
    schema: Schema, columns: ResidualColumns, residual: Residual, variances: Variances
) -> ResidualSummary:
    factors, notes = _noise_factors(columns, np.array(variances.noise))
    if (source := columns.time_source) is None:
        return ResidualSummary(noise_factors=factors, notes=notes)
    time = f"{column_name(source.column)!r}"
    if (process := residual.process) is None:
        note = f"No serial correlation in {time} is used in the predictions."
        return ResidualSummary(None, False, 0.0, 0.0, factors, (note, *notes))
    rate = log_correlation(variances.process) / process.unit
    unit = f"unit of {time}" if source.reading == "number" else "day"
    whose = ""
    if schema.task_groupings:
        whose = f" within {schema.groupings[process.grouping].labels.name!r}"
    digits = max(4, 2 - int(np.log10(-rate)))  # so that a slow decay is not shown as 1
    note = (
        f"Serial correlation{whose}: {np.exp(rate):.{digits}g} for one {unit}. It halves every "
        f"{np.log(0.5) / rate:.3g} {unit.split()[0]}s."
    )
    if variances.dispersion < _ZERO * variances.process[1]:
        note += " The noise beside the process is estimated at zero."
    fields = process.grouping, process.is_alone, sum(variances.process), float(np.exp(rate))
    return ResidualSummary(*fields, factors, (note, *notes))


def _noise_factors(
    columns: ResidualColumns, slopes: np.ndarray
) -> tuple[tuple[tuple[str, float], ...], tuple[str, ...]]:
    """Each category's factor with the other columns at their means, and a note for each number."""
    factors: list[tuple[str, float]] = []
    notes, terms = [], list(zip(columns.noise_terms, slopes, strict=True))
    for source in columns.noise.sources:
        name = column_name(source.column)
        own = [(term, slope) for term, slope in terms if term.column == source.column]
        if source.levels is None:
            unit = "unit" if source.reading == "number" else "day"
            notes.append(
                f"The noise's variance changes by a factor of "
                f"{np.exp(own[0][1] / own[0][0].scale):.4g} for each {unit} of {name!r}."
            )
            continue
        first = -sum(term.center * slope for term, slope in own)
        names = [f"{name}[{source.levels[0]}]", *(term.name for term, _ in own)]
        logs = first + np.array([0.0, *(slope for _, slope in own)])
        factors += zip(names, np.exp(logs).tolist(), strict=True)
    return tuple(factors), tuple(notes)
