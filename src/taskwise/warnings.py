"""The classes of taskwise's warnings, and the one function that gives them."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sklearn import exceptions


class TaskwiseWarning(UserWarning):
    """The base of every warning that taskwise gives."""


class DataWarning(TaskwiseWarning):
    """The data had to be interpreted, or cannot support the answer that was asked for."""


class WeightWarning(DataWarning):
    """Weights that are taken as frequencies do not look like counts."""


class EmptyTargetWarning(DataWarning):
    """Rows of a file have no target, and are not learned from."""


class WildTargetWarning(DataWarning):
    """A few targets are so far from the rest that they decide a model of the mean."""


class DesignWarning(DataWarning):
    """The groups have too few rows, or are too few, to be told apart from noise."""


class UnseenTaskWarning(TaskwiseWarning):
    """Rows belong to a task not seen in fit, and get the prediction that all tasks share."""


class UnseenCategoryWarning(TaskwiseWarning):
    """Rows hold a category not seen in fit, which counts as average."""


class UnseenValueWarning(DataWarning):
    """Rows have a gap in a column that had none in fit, or a value far outside its range."""


class BaselineWarning(TaskwiseWarning):
    """Out of fold, the model did clearly worse than ignoring the columns."""


class ConvergenceWarning(TaskwiseWarning, exceptions.ConvergenceWarning):
    """A solver stopped short of its tolerance. It is scikit-learn's class of that name too."""


UNSEEN = (UnseenTaskWarning, UnseenCategoryWarning, UnseenValueWarning)
# What a fit says of its rows. A model that fits others on parts of them says it once, itself.
OF_THE_ROWS = (WeightWarning, WildTargetWarning, DesignWarning, BaselineWarning)

_expected: ContextVar[tuple[type[Warning], ...]] = ContextVar("expected", default=())


@contextmanager
def expecting(*categories: type[TaskwiseWarning]) -> Iterator[None]:
    """Keep these warnings back, in this thread alone: Python's own filters are global."""
    token = _expected.set((*_expected.get(), *categories))
    try:
        yield
    finally:
        _expected.reset(token)


def warn(message: str, category: type[TaskwiseWarning] = DataWarning) -> None:
    """Warn, pointing at the first line outside taskwise that led here."""
    if issubclass(category, _expected.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("taskwise."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
