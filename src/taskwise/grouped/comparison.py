"""Likelihood-ratio tests and information criteria for several models of the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from sklearn.base import clone, is_classifier

from ..estimator import model_of
from ..tables.data import Data
from ..tables.inputs import as_frame, read_weights
from ..warnings import warn
from ..wording import count
from .estimator import GroupedEstimator
from .model import GroupedModel


def compare(
    models: Sequence[GroupedEstimator] | Mapping[Any, GroupedEstimator],
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Refit models by maximum likelihood to the same rows, and test each against the one before.

    This is R's ``anova`` of several fits. A row that any model drops for a gap is left out of all.
    The models given are not changed, and need not be fitted.

    Parameters
    ----------
    models : list, or dict by name
        ``AdditiveRegressor`` or ``AdditiveClassifier`` objects, of one target.
    X, y, sample_weight
        As for ``fit``, in memory. Formulas with a left side need no ``y``.

    Returns
    -------
    DataFrame
        One row for each model, in the order given.

        - ``parameters``: its coefficients and variances. A curve counts its line and its variance.
        - ``log_likelihood``, with the groups' effects and the curves' bends integrated out.
        - ``aic``, ``bic``: lower is better.
        - ``statistic``, ``p_value``: twice what the larger of this model and the one before gains
          in log likelihood, against chi-squared on the difference in ``parameters``. The test holds
          if the smaller is a special case of the larger. For a variance, p is about doubled.
    """
    named = dict(models) if isinstance(models, Mapping) else dict(enumerate(models))
    if not named or not all(isinstance(each, GroupedEstimator) for each in named.values()):
        raise ValueError("compare needs a list of AdditiveRegressor or AdditiveClassifier models.")
    weights = read_weights(sample_weight, len(as_frame(X)))
    refits = [clone(each).set_params(reml=False) for each in named.values()]
    rows = [_fit(each, X, y, weights) for each in refits]
    common = np.all([each.mask for each in rows], axis=0)
    if n_dropped := max(map(len, rows)) - int(common.sum()):
        warn(f"Every model is compared without {count(n_dropped, 'row')} that one drops for a gap.")
        rows = [_fit(each, X, y, weights * common) for each in refits]
    values: list[GroupedModel] = list(map(model_of, refits))
    _check_alike(values, rows)

    sizes = np.array([each.inference.n_parameters for each in values])
    likelihood = np.array([*map(_log_likelihood, values, rows)])
    is_counted = values[0].reader.mean_precision is None
    n_rows = rows[0].weights.sum() if is_counted else len(rows[0])
    added = np.r_[np.nan, np.diff(sizes)]
    added[added == 0] = np.nan
    statistic = np.maximum(2 * np.sign(added) * np.r_[np.nan, np.diff(likelihood)], 0.0)
    table = {
        "parameters": sizes,
        "log_likelihood": likelihood,
        "aic": 2 * (sizes - likelihood),
        "bic": np.log(n_rows) * sizes - 2 * likelihood,
        "statistic": statistic,
        "p_value": chdtrc(np.abs(added), statistic),
    }
    return pd.DataFrame(table, index=pd.Index(list(named), name="model"))


def _fit(model: GroupedEstimator, X: Any, y: Any, weights: np.ndarray) -> Data:
    """Fit the model, and return the rows that it used."""
    schema = model_of(model.fit(X, y, weights)).schema
    return Data.read(X, y, weights, labels=is_classifier(model), schema=schema)


def _log_likelihood(model: GroupedModel, rows: Data) -> float:
    """Of y itself, also where the model is of its logarithm."""
    if not model.log_target:
        return model.inference.log_likelihood
    weights = rows.weights if model.reader.mean_precision is None else np.ones(len(rows))
    return model.inference.log_likelihood - float(weights @ np.log(rows.y))


def _check_alike(models: Sequence[GroupedModel], rows: Sequence[Data]) -> None:
    first = models[0]
    for model, own in zip(models[1:], rows[1:], strict=True):
        if not np.array_equal(own.y, rows[0].y):
            raise ValueError(
                f"The models are of different targets, {rows[0].target!r} and {own.target!r}, so "
                "their likelihoods cannot be compared. For log y beside y, use log_target=True."
            )
        if model.family.is_discrete != first.family.is_discrete:
            raise ValueError(
                f"The families {first.family.name!r} and {model.family.name!r} give a probability "
                "and a density, which cannot be compared."
            )
        weighing = [
            (each.reader.mean_precision is None, each.reader.copies) for each in (first, model)
        ]
        if weighing[0] != weighing[1]:
            raise ValueError(
                "The models count the rows differently, by their weight_kind or because one takes "
                "copies of a row as one observation. Write all as formulas, of one weight_kind."
            )
