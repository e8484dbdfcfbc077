"""What all displays have in common: the way to draw one, and the checks of what it is given."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..tables.levels import match_levels
from ..wording import quote
from ._style import tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH = 7.0  # inches


class Display:
    """Subclasses give ``_draw``, and ``height`` if their content sets it."""

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure of a fitting size. Sets ``ax_`` and ``figure_``."""
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(figsize=(_WIDTH, self.height(_WIDTH)), layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        tidy(ax)
        self._draw(ax)
        return self

    def _draw(self, ax: "Axes") -> None:
        raise NotImplementedError

    def height(self, width: float) -> float:
        """The height, in inches, that suits a figure so wide."""
        return 3.2 + width / 7


def require_model(model: object, kinds: type | tuple[type, ...], needed: str) -> None:
    if not isinstance(model, kinds):
        raise ValueError(f"This picture needs {needed}, not {type(model).__name__}.")
    check_is_fitted(model)


def find_tasks(tasks: pd.Index, labels: Any) -> np.ndarray:
    """Return the positions of one label or several among ``tasks``."""
    several = isinstance(labels, Iterable) and not isinstance(labels, str)
    asked = [] if labels is None else list(labels) if several else [labels]
    codes, unknown = match_levels(tasks, pd.Series(asked, dtype=object))
    if unknown:
        raise ValueError(f"highlight holds {quote(unknown)}; the tasks are {quote(tasks)}.")
    return codes


def target_name_of(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None
