"""The additive model's coefficients and variances, in the user's names and units."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ..solvers.gaussian.system import Fit
from ..tables.encoding import Encoding
from ..wording import printable, printable_table
from .design import Design, Part

# A term is aliased when the terms before it leave less than this share of its information.
_ALIASED = 1e-8


class TargetScale(NamedTuple):
    """The solver sees ``(y - center) / scale``."""

    center: float
    scale: float

    def restore(self, values: np.ndarray) -> np.ndarray:
        return self.center + self.scale * values


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A fitted additive model as two tables.

    Attributes
    ----------
    coefficients : DataFrame
        For each linear term, ``estimate``, ``se``, ``p_value`` and, for a category's level, the
        ``reference`` level that it is compared with.
    variances : DataFrame
        For each component, its ``part`` (shared, task or noise), prior ``variance``, ``sd`` and
        effective degrees of freedom ``dof``. A slope's ``sd`` is per unit of its column.
    """

    coefficients: pd.DataFrame
    variances: pd.DataFrame

    @property
    def unidentified(self) -> list[str]:
        """The terms that are constant, or a combination of earlier ones; their rows are NaN."""
        return self.coefficients.index[self.coefficients["estimate"].isna()].tolist()

    def __repr__(self) -> str:
        references = ["" if level is None else str(level) for level in self.coefficients.reference]
        tables = {
            "Coefficients": self.coefficients.assign(reference=references),
            "Variances": self.variances,
        }
        sections = [
            f"{title}\n{printable_table(table).rename_axis(None).to_string(float_format='{:.4g}'.format)}"
            for title, table in tables.items()
        ]
        if self.unidentified:
            sections.append(
                "Not identified (constant, or a combination of the terms above): "
                + printable(", ".join(self.unidentified))
            )
        return "\n\n".join(sections)


class LinearPart(NamedTuple):
    coefficients: pd.DataFrame
    direction: np.ndarray  # on the intercept and linear features, with the trend of g moved in


def linear_part(
    fit: Fit, design: Design, encoding: Encoding, columns: Sequence[Hashable], target: TargetScale
) -> LinearPart:
    """Generalised least squares on the linear terms, as in a mixed model.

    Any linear trend in the smooth part g is moved to the linear part. That leaves g orthogonal
    to it under the tasks' covariance, so g drops out of these estimates.
    """
    information, linear = fit.system.information, design.linear.terms
    contrasts = 1 + np.flatnonzero([not encoding.terms[at].is_reference for at in linear])
    kept = np.r_[0, contrasts]
    kept = kept[_identified(information[np.ix_(kept, kept)])]
    covariance = np.linalg.inv(information[np.ix_(kept, kept)])
    n_linear = design.n_linear
    direction = fit.shared.mean[:n_linear].copy()
    direction[kept] += covariance @ information[kept, n_linear:] @ fit.shared.mean[n_linear:]

    positions = linear[kept[1:] - 1]
    to_units = np.diag([1.0, *(1 / encoding.terms[at].scale for at in positions)])
    to_units[0, 1:] = [-encoding.terms[at].center / encoding.terms[at].scale for at in positions]
    to_units *= target.scale
    estimate = to_units @ covariance @ fit.system.score[kept]
    estimate[0] += target.center
    se = np.sqrt(np.maximum(np.sum(to_units @ covariance * to_units, axis=1), 1e-300))

    listed = {
        at: term
        for at, term in enumerate(encoding.terms)
        if term.column in columns and not term.is_reference
    }
    table = pd.DataFrame(
        {"estimate": estimate, "se": se, "p_value": 2 * ndtr(-np.abs(estimate / se))},
        index=[-1, *positions],
    ).reindex([-1, *listed])
    table.index = pd.Index(["intercept", *(term.name for term in listed.values())], name="term")
    references = [
        encoding.reference_level(term.column) if term.kind == "level" else None
        for term in listed.values()
    ]
    table["reference"] = pd.Series([None, *references], index=table.index, dtype=object)
    return LinearPart(table, direction)


def variance_table(
    fit: Fit, random_dof: np.ndarray, design: Design, encoding: Encoding, target: TargetScale
) -> pd.DataFrame:
    """One row for each part of the design, then the noise."""

    def per_unit(part: Part) -> float:
        is_slope = len({encoding.terms[at].column for at in part.terms}) == 1 and not part.basis
        return encoding.terms[part.terms[0]].scale ** -2 if is_slope else 1.0

    shared_dof = np.bincount(design.shared_blocks, fit.shared.dof, len(design.shared_parts))
    task_dof = np.bincount(design.task_blocks, random_dof, len(design.task_parts))
    task_total = np.bincount(
        design.task_blocks, np.diag(fit.random_covariance), len(design.task_parts)
    )
    records = [
        (part.name, "shared", fit.variances.shared[at] if part.width else 0.0, shared_dof[at])
        for at, part in enumerate(design.shared_parts)
        if at > 0
    ]
    records += [
        (part.name, "task", task_total[at] / max(part.width, 1) * per_unit(part), task_dof[at])
        for at, part in enumerate(design.task_parts)
    ]
    residual_dof = max(fit.problem.counts.sum() - shared_dof.sum() - task_dof.sum(), 0.0)
    noise = np.average(fit.task_noise, weights=fit.problem.counts)
    records.append(("noise", "noise", noise, residual_dof))
    table = pd.DataFrame(records, columns=["component", "part", "variance", "dof"])
    table["variance"] *= target.scale**2
    table.insert(3, "sd", np.sqrt(table["variance"]))
    return table.set_index("component")


def _identified(information: np.ndarray) -> np.ndarray:
    """Cholesky in the given order, so that of two equal terms it is the later that is dropped."""
    factor = np.zeros_like(information)
    for at, row in enumerate(information):
        rest = row[at:] - factor[:at, at] @ factor[:at, at:]
        if rest[0] > _ALIASED * row[at] > 0:
            factor[at, at:] = rest / np.sqrt(rest[0])
    return np.diag(factor) > 0
