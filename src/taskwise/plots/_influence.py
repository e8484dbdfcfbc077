"""What the two pictures of influence have in common."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from ..diagnostics.cutoffs import kde_cutoff, t_cutoff
from ..diagnostics.influence import METHODS, TaskInfluence, task_influence
from ..tables.options import check_choice, check_fraction
from ._base import Display, find_tasks
from ._style import GREEN, PURPLE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FLAGS = {
    "test": "unlike the others",
    "harm": "hurts the others",
    "t": "below the t cutoff",
    "kde": "below the density cutoff",
}


@dataclass(eq=False, repr=False)
class InfluenceDisplay(Display):
    influence: TaskInfluence
    _: KW_ONLY
    method: str = "test"
    significance: float = 0.05
    kernel: str = "gaussian"

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator,
        X: Any,
        y: Any,
        *,
        task: Any = None,
        grouping: Any = None,
        method: str = "test",
        significance: float = 0.05,
        kernel: str = "gaussian",
        sample_weight: Any = None,
        n_jobs: int | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Run ``task_influence`` on a fitted model and its training rows, and draw the result.

        The result is kept as ``influence``, from which the other picture of it can be made.
        """
        check_choice("method", method, METHODS)
        check_fraction("significance", significance)
        tests = method in ("test", "harm")
        influence = task_influence(
            model,
            X,
            y,
            task=task,
            grouping=grouping,
            tests=tests,
            sample_weight=sample_weight,
            n_jobs=n_jobs,
        )
        return cls(influence, method=method, significance=significance, kernel=kernel).plot(ax)

    def _flagged(self) -> tuple[np.ndarray, str]:
        """The positions of the flagged tasks, and what to call them."""
        if not self.influence.is_complete:
            raise ValueError("The picture needs every task. Leave out thorough=False.")
        labels = self.influence.outliers(self.method, self.significance, kernel=self.kernel)  # type: ignore[arg-type]
        positions = find_tasks(self.influence.table.index, labels)
        return positions, f"{_FLAGS[self.method]} ({len(labels):,})"

    def _draw_cutoffs(self, line: Callable[..., Any]) -> list[tuple[Any, str]]:
        drop = self.influence.table["ev_drop"].to_numpy()
        cutoffs = [
            ("t", t_cutoff(drop, self.significance), PURPLE, (0, (5, 2.5))),
            ("density", kde_cutoff(drop, self.significance, self.kernel), GREEN, (0, (1.5, 1.5))),
        ]
        level = f"{100 * self.significance:g}%"
        return [
            (line(value, color=color, linestyle=dashes, linewidth=1.2), f"{level} {name} cutoff")
            for name, value, color, dashes in cutoffs
            if np.isfinite(value)
        ]
