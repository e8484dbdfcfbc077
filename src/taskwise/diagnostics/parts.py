"""An additive model of any family, laid out for the tests of its parts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.utils import gen_batches

from ..grouped.candidates import learn_smooth
from ..grouped.model import GroupedModel
from ..solvers.families import Gaussian
from ..solvers.linearised.components import Components, Fitness, Outcomes, Test
from ..solvers.linearised.effects import Effects
from ..solvers.linearised.smoother import Columns
from ..tables.bases import distinct_rows
from ..tables.data import Data
from ..tables.encoding import Term
from .independent_rows import with_independent_rows
from .layouts import linear_terms, slope_terms


class Fitted(NamedTuple):
    """A model on some of its training rows, in the solver's units."""

    x: np.ndarray
    outcomes: Outcomes
    eta: np.ndarray
    groupings: list[Effects]


def fitted_on(model: GroupedModel, data: Data) -> Fitted:
    if model.states is not None:
        model = with_independent_rows(model, model.shards(data))
    x, levels, y, frequency, size = model.reader.rows(model.numeric(data))
    eta = model.predictor(x, levels, variances=0)
    each = zip(levels.T, model.structure.designs, model.variances.random, strict=True)
    groupings = [_effects(codes, design.task_features(x), G) for codes, design, G in each]
    noise = model.noise.of(levels, x)
    outcomes = Outcomes(model.family.given(x), y, size, frequency / noise)
    if model.family.is_gaussian:  # where the size is a precision
        outcomes = Outcomes(Gaussian(), y, size / noise / model.family.dispersion, frequency)
    return Fitted(x[:, : len(model.schema.encoding.terms)], outcomes, eta.mode, groupings)


class AdditiveStudy:
    """The tests of an additive model. ``grouping`` is the position of the one under test."""

    def __init__(self, model: GroupedModel, data: Data, grouping: int) -> None:
        x, outcomes, eta, groupings = fitted_on(model, data)
        terms, self.scale = model.schema.encoding.terms, model.target.scale
        chosen, also_smooth = linear_terms(terms, model.roles.linear, model.roles.smooth)
        self.terms: list[Term] = [terms[at] for at in chosen]
        self.n_rows = outcomes.frequency.sum()
        columns = Columns(_features(model, x, chosen, outcomes.frequency), also_smooth)
        varying = x[:, slope_terms(terms, model.roles.varying)]
        self.components = Components(outcomes, eta, columns, groupings, grouping, varying)

    def tests(self) -> dict[str, Test]:
        parts = self.components
        return {"linear": parts.linear(), "smooth": parts.smooth(), "tasks": parts.tasks()}

    def fitness(self, part: str) -> tuple[Fitness, Fitness]:
        return self.components.fitness(part)

    def coefficients(self) -> pd.DataFrame:
        estimate, se, dof = self.components.coefficients()
        units = self.scale / np.array([term.scale for term in self.terms])
        statistic = estimate / np.where(se > 0, se, np.nan)
        table = {"estimate": estimate * units, "se": se * units, "statistic": statistic}
        table["p_value"] = 2 * stdtr(dof, -np.abs(statistic))
        return pd.DataFrame(table, pd.Index([term.name for term in self.terms], name="term"))


def _effects(codes: np.ndarray, features: np.ndarray, covariance: np.ndarray) -> Effects:
    """A sample of the rows may lack some levels, so those that it holds are numbered afresh."""
    return Effects.of(np.unique(codes, return_inverse=True)[1], features, covariance)


def _features(
    model: GroupedModel, x: np.ndarray, linear: np.ndarray, frequency: np.ndarray
) -> np.ndarray:
    """The constant, the linear terms and each smooth part at unit size, all centred.

    The fitted design has lost the curves that did not help, and a test must not be chosen by y.
    So the smooth parts are laid out again.
    """
    first, row = distinct_rows(x)
    terms, mass = model.schema.encoding.terms, np.bincount(row, frequency)
    trends, curves, kernel = learn_smooth(x[first], mass, terms, model.roles, model.standardize)
    parts = [part for part in (trends, *curves, kernel) if part is not None]
    ends = np.cumsum([1 + len(linear), *(part.width for part in parts)])
    values, chunks = np.empty((len(x), ends[-1])), list(gen_batches(len(x), 2048))
    for at in chunks:
        pieces = [x[at][:, linear], *(part.features(x[at]) for part in parts)]
        values[at, 1:] = np.hstack(pieces)
    values[:, 0], moves = 1.0, np.ptp(values[:, 1:], axis=0) > 0
    values[:, 1:] -= frequency @ values[:, 1:] / frequency.sum()
    values[:, 1:] *= moves
    for start, end in pairwise(ends):
        block = values[:, start:end]
        block /= np.sqrt(np.einsum("ij,ij,i->", block, block, frequency) / frequency.sum()) or 1.0
    return values
