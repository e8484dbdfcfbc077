"""Format 2 had three values for grouped data: Gaussian with one grouping, any other, and log y."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ....grouped.calibration import Calibration
from ....grouped.curve_tests import curve_name
from ....grouped.model import GroupedModel
from ....grouped.reading import Reader
from ....grouped.terms import Design, Structure
from ....grouped.values import CurveTest, Inference
from ....solvers.families import Gaussian
from ....solvers.mixed.posterior import Effects
from ....solvers.mixed.problem import Variances
from ....solvers.mixed.table import Noise
from ....tables.schema import Schema

REFIT_NOTE = (
    "This model was saved by a release whose coefficients were not adjusted for the curves. Its "
    "predictions hold, but it must be refitted for inference."
)


def _calibration(factors: np.ndarray | None, **fields: Any) -> Calibration:
    return Calibration(factors=None if factors is None else Noise(((0, factors),)), **fields)


def _structure(designs: tuple[Design, ...], correlated: Any, restricted: bool) -> Structure:
    sizes = (each.n_random_linear * bool(c) for each, c in zip(designs, correlated, strict=True))
    return Structure(designs, tuple(sizes), restricted)


def _inference(linear: Any, design: Design, schema: Schema, log_evidence: float) -> Inference:
    refit = (REFIT_NOTE,) if design.smooth_parts else ()
    if (old := getattr(linear, "inference", None)) is None:
        return Inference(*_tables(linear.coefficients, schema), {}, log_evidence, refit)
    dofs = zip(design.smooth_parts, old.shared[2:, 1].tolist(), strict=False)
    curves = {curve_name(part): CurveTest(dof) for part, dof in dofs if part.basis is not None}
    # The summary now has the variances that predict, so a note of the difference is untrue.
    notes = [note for note in old.notes if not note.startswith("Predictions and effects move")]
    tables = old.listed, old.coefficients, old.tests
    return Inference(*tables, curves, old.log_likelihood, (*notes, *refit))


def _tables(table: pd.DataFrame, schema: Schema) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A model fitted under format 1 has no covariances, so a category has no joint test."""
    terms = schema.encoding.terms
    listed = [at for at, term in enumerate(terms) if term.name in table.index[1:]]
    coefficients = np.column_stack([table["estimate"], table["se"], np.full(len(table), np.inf)])
    tests = []
    for column in dict.fromkeys(terms[at].column for at in listed):
        estimate, se, _ = coefficients[1:][[terms[at].column == column for at in listed]].T
        tests.append(((estimate[0] / se[0]) ** 2 if len(se) == 1 else np.nan, len(se), np.inf))
    return np.array(listed, dtype=int), coefficients, np.reshape(tests, (-1, 3))


def _mixed_model(linear: Any, **fields: Any) -> GroupedModel:
    design, schema = fields["structure"].designs[0], fields["reader"].schema
    inference = _inference(linear, design, schema, fields["log_evidence"])
    return GroupedModel(direction=linear.direction, inference=inference, **fields)


def additive_model(**fields: Any) -> GroupedModel:
    """Format 1 had this value too, without the fields from ``averages`` on."""
    old, weighting = SimpleNamespace(**fields), fields.get("weighting")
    # The weights' mean was not kept. A diagnostic is given the same weights, scaled to a mean of 1.
    mean_precision = 1.0 if weighting and weighting.kind == "precision" else None
    copies = (weighting and weighting.copies) or 1.0
    family, posterior = Gaussian(float(old.noise[-1])), old.posterior
    by_level = ((0, old.noise / old.noise[-1]),) if np.ptp(old.noise[:-1]) > 0 else ()
    return GroupedModel(
        Reader(old.schema, old.target, family, None, mean_precision, copies),
        old.roles,
        old.standardize,
        Structure((old.design,), (0,), True),
        Variances(old.variances.shared, (posterior.random_covariance[-1],), family.dispersion),
        False,
        Effects((posterior,), (), (np.zeros_like(posterior.random_mean),)),
        (old.counts,),
        (old.population,),
        (fields.get("averages"),),
        old.linear.direction,
        _inference(old.linear, old.design, old.schema, old.log_evidence),
        typical_mean=0.0,
        log_evidence=old.log_evidence,
        n_iter=old.n_iter,
        noise=Noise(by_level),
        calibration=fields.get("calibration"),
    )


RECORDS: dict[str, Callable[..., Any]] = {
    "additive_calibration": _calibration,
    "additive_estimated": SimpleNamespace,
    "additive_inference": SimpleNamespace,
    "additive_linear_part": SimpleNamespace,
    "additive_model": additive_model,
    "additive_weighting": SimpleNamespace,
    "gaussian_variances": SimpleNamespace,
    "log_target_model": lambda inner, averages: replace(inner, averages=averages, log_target=True),
    "mixed_model": _mixed_model,
    "mixed_structure": _structure,
}
