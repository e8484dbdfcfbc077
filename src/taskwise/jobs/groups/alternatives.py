"""Other families that the target's values allow, tried on the held-out rows beside the model."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import skew
from sklearn.base import clone, is_classifier

from ...estimator import model_of
from ...grouped import misfit
from ...grouped.classifier import AdditiveClassifier
from ...grouped.options import GroupedOptions
from ...grouped.support import find_grades
from ...progress import track
from ...tables.clustering import standard_error
from ...tables.data import Data
from ...warnings import TaskwiseWarning, expecting
from ..findings import listed, percent
from ..holdout import fit_afresh
from .scores import Scores

_TRAINING_ROWS, _TEST_ROWS = 20_000, 3_000
_COVERAGES = (0.2, 0.6, 0.9)  # the ends of these intervals are the quantiles that are scored
_LEVELS = np.array([(1 + side * coverage) / 2 for coverage in _COVERAGES for side in (-1, 1)])
_CLEAR_GAIN = 0.02  # of the loss, and by two standard errors too
_SKEWED = 0.5
_LARGEST_LOW_COUNT = 10  # prices and the like are whole numbers too, but far from zero


class Alternative(NamedTuple):
    option: str
    estimator: Any


def family_sentences(model: Any, scores: Scores) -> list[str]:
    """Name the options under which the held-out rows' quantiles are clearly better predicted."""
    whole, test = scores.holdout.splits[0][0], scores.test.sample(_TEST_ROWS)
    train = whole.sample(_TRAINING_ROWS)
    both = np.concatenate([train.y, scores.test.y])
    if not (alternatives := list(_alternatives(model, train, both))):
        return []
    gains = {}
    with expecting(TaskwiseWarning):
        # Both must learn from the same rows.
        trial = scores.trial if len(train) < _TRAINING_ROWS else fit_afresh(model, train)
        ours = _quantile_losses(trial, test)
        for option, estimator in track(alternatives, "Trying other families"):
            try:
                gain = ours - _quantile_losses(fit_afresh(estimator, train), test)
            except (ValueError, ArithmeticError):  # then it is no option to name
                continue
            if test.mean(gain) > max(_CLEAR_GAIN * test.mean(ours), 2 * standard_error(gain, test)):
                gains[option] = test.mean(gain) / test.mean(ours)
    if not gains:
        return []
    best, *others = sorted(gains, key=lambda option: -gains[option])
    more = listed(f"by {percent(gains[each])} with {each}" for each in others)
    return [
        f"Another model suits the values of {test.target} better. With {best}, the held-out "
        f"quantile loss falls by {percent(gains[best])}{f'; and {more}' if more else ''}."
    ]


def _alternatives(model: Any, train: Data, y: np.ndarray) -> Iterator[Alternative]:
    """Each costs a fit, so only those for which the values or the residuals give some reason."""

    def family(name: str, zeros: str | None = None) -> Alternative:
        option = f"--family {name.replace('_', '-')}" + (f" --zeros {zeros}" if zeros else "")
        return Alternative(option, clone(model).set_params(family=name, zeros=zeros, noise="auto"))

    def has(opening: str) -> bool:
        return any(note.startswith(opening) for note in model_of(model).inference.notes)

    if model.family == "binomial" and has(misfit.OVERDISPERSION):
        yield family("beta_binomial")
    if model.family == "negative_binomial" and has(misfit.ZEROS):
        yield family("negative_binomial", "inflated")
    if model.family != "gaussian" or not np.ptp(y):
        return
    is_skewed = y.min() >= 0 and skew(y) > _SKEWED
    if grades := find_grades(train):
        shared = {each.name: getattr(model, each.name) for each in fields(GroupedOptions)}
        ordered = AdditiveClassifier(**shared, order=grades)
        yield Alternative(f"--order {','.join(map(str, grades))}", ordered)
    if is_skewed and not (y % 1).any() and y.min() <= _LARGEST_LOW_COUNT:
        yield family("negative_binomial")
        if np.mean(y == 0) > np.mean(y == 1):
            yield family("negative_binomial", "inflated")
    elif is_skewed and y.min() == 0:
        yield family("tweedie")
        yield family("gamma", "hurdle")
    elif y.min() > 0 and y.max() < 1:
        yield family("beta")
    elif is_skewed:
        yield Alternative("--log-target", clone(model).set_params(log_target=True))
        yield family("gamma")
    elif has(misfit.TAILS):
        yield family("student_t")


def _quantile_losses(model: Any, test: Data) -> np.ndarray:
    """A proper score that, unlike a density, compares counts, classes and amounts alike."""
    if is_classifier(model):
        order = np.argsort(model.classes_)
        reached = model.predict_proba(test.frame)[:, order].cumsum(axis=1)
        quantiles = model.classes_[order][(reached[:, None, :-1] < _LEVELS[:, None]).sum(axis=2)]
    else:
        quantiles = np.hstack([model.predict_interval(test.frame, each) for each in _COVERAGES])
    errors = test.y[:, None] - quantiles
    return np.mean(errors * (_LEVELS - (errors < 0)), axis=1)
