"""Each task's curve along one column, against the curve that all tasks share."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted

from ..estimator import model_of
from ..grouped.estimator import GroupedEstimator
from ..grouped.specification import find_groupings
from ..tables.inputs import find_column
from ..tables.options import check_count
from ..tables.tasks import TaskIndex
from ..warnings import UNSEEN, expecting
from ._base import Display, find_tasks
from ._style import BLUE, INK, PALETTE, label_axes, legend_below, name_of, shorten
from ._sweep import Sweep, candidates, coordinates, most_telling, read_rows, typical_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNSEEN = "\0 no task has this label"


@dataclass(eq=False, repr=False)
class TaskCurvesDisplay(Display):
    """How the prediction follows one column in each task, with the other columns held fixed.

    Parameters
    ----------
    curves : DataFrame
        Indexed by the values of the column, with one column a task; NaN beyond a task's own rows.
    shared : Series
        The curve of a task not seen in fit, on the same index.
    highlight : label or list of labels, optional
        Tasks to colour and name. Five tasks or fewer are all named.
    target_name : str, optional
        What to call y.
    """

    curves: pd.DataFrame
    shared: pd.Series
    _: KW_ONLY
    highlight: Any = None
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator,
        X: Any,
        *,
        feature: Any = None,
        highlight: Any = None,
        max_tasks: int = 200,
        sample_weight: Any = None,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the curves of a fitted regressor with a ``task``, over the rows ``X``.

        An ``AdditiveClassifier`` gives its probabilities. Of several groupings, the first is drawn.

        ``feature`` is by default the column that moves the prediction most within tasks. The other
        columns are held at their median, or commonest category, over all rows. Of more than
        ``max_tasks`` tasks, that many are drawn, evenly spaced from the lowest to the highest.
        """
        curves, shared = find_curves(model, X, feature, highlight, max_tasks, sample_weight)
        return cls(curves, shared, highlight=highlight, target_name=target_name).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.collections import LineCollection
        from matplotlib.lines import Line2D

        tasks, table = self.curves.columns, self.curves.to_numpy(dtype=float).T
        named = find_tasks(tasks, self.highlight)
        colors: tuple[str, ...] = PALETTE[1:]
        if not len(named) and len(tasks) <= len(PALETTE):
            named, colors = np.arange(len(tasks)), PALETTE
        x = coordinates(ax, self.curves.index)
        marker = "o" if self.curves.index.dtype == "category" else ""
        dots: dict[str, Any] = {"marker": marker, "ms": 4.5}

        (shared,) = ax.plot(x, self.shared, color=INK, linewidth=2.4, zorder=4, **dots)
        entries = [(shared, "shared")]
        if len(others := np.delete(table, named, axis=0)):
            faint = float(np.clip(2.6 / np.sqrt(len(others)), 0.08, 0.55))
            lines = [np.column_stack([x, curve]) for curve in others]
            ax.add_collection(LineCollection(lines, color=BLUE, alpha=faint, linewidth=0.9))
            key = Line2D([], [], color=BLUE, alpha=0.5, linewidth=1)
            entries.append((key, f"each {name_of(tasks.name, 'task')}"))
        for rank, at in enumerate(named):
            dashes = ("-", "--", ":")[rank // len(colors) % 3]
            color = colors[rank % len(colors)]
            (line,) = ax.plot(x, table[at], color=color, ls=dashes, lw=1.7, zorder=3, **dots)
            entries.append((line, shorten(tasks[at])))
        ax.autoscale_view()
        target = name_of(self.target_name, "target")
        label_axes(ax, name_of(self.curves.index.name, ""), f"predicted {target}")
        legend_below(ax, entries)


def find_curves(
    model: BaseEstimator, X: Any, feature: Any, highlight: Any, max_tasks: int, sample_weight: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the tasks' curves and the shared one."""
    is_additive = isinstance(model, GroupedEstimator)
    if getattr(model, "task", None) is None or not (is_additive or is_regressor(model)):
        raise ValueError(
            f"This picture needs a regressor with a task column, and this {type(model).__name__} "
            "is not one."
        )
    check_is_fitted(model)
    check_count("max_tasks", max_tasks)
    frame, weights, _ = read_rows(model, X, sample_weight)
    (task, *more), *others = find_groupings(frame, model.task)
    if more:
        raise ValueError("This picture needs a first grouping that is a single column.")
    tasks = TaskIndex.learn(frame[task])
    codes, named = tasks.codes(frame[task]), find_tasks(tasks.labels, highlight)
    row = typical_row(frame, weights, getattr(model, "categorical", None))
    # Every other grouping stands at a level not seen in fit, and trials or exposure at 1.
    held: dict[Any, Any] = {column: _UNSEEN for each in others for column in each if column != task}
    if size := getattr(model, "trials", None) or getattr(model, "exposure", None):
        held[find_column(frame, size, "size")] = 1

    def predict(rows: pd.DataFrame, labels: Any) -> np.ndarray:
        rows = rows.reset_index(drop=True)
        for column, values in (held | {task: labels}).items():
            rows[column] = values
        with expecting(*UNSEEN):
            means = (model_of(model) if is_additive else model).predict(rows)
        return means if getattr(model, "order_", None) is None else means + 1  # ranks

    def predict_shared(rows: pd.DataFrame) -> np.ndarray:
        return predict(rows, _UNSEEN)

    if feature is not None:
        if (label := find_column(frame, feature, "feature")) in (task, *held):
            raise ValueError(
                f"feature={feature!r} is the task column, or no feature. Name another column."
            )
        sweep = Sweep.of(model, frame, label, weights)
    elif sweeps := candidates(model, frame.drop(columns=list(held)), weights, task):
        merits = [_share_within_tasks(each.place, codes) for each in sweeps]
        sweep = most_telling(sweeps, row, predict_shared, merits)
    else:
        raise ValueError("No column of X but the task varies, so there is no curve to draw.")

    shown = np.arange(len(tasks))
    if len(tasks) > max_tasks:
        order = np.argsort(predict(row.loc[[0] * len(tasks)], tasks.labels), kind="stable")
        shown = np.union1d(order[np.linspace(0, len(tasks) - 1, max_tasks).astype(int)], named)
    steps = np.arange(len(sweep.grid))
    rows = sweep.move(row.loc[[0] * len(steps) * len(shown)], np.tile(steps, len(shown)))
    table = predict(rows, tasks.labels[shown].repeat(len(steps))).reshape(len(shown), -1)
    if not sweep.is_category:
        reach = pd.Series(sweep.place).groupby(codes).agg(["min", "max"]).to_numpy()[shown]
        # A step more on each side gives even a task of one row a stroke.
        table = np.where((reach[:, :1] - 1 <= steps) & (steps <= reach[:, 1:] + 1), table, np.nan)
    shared = pd.Series(predict_shared(rows[: len(steps)]), sweep.grid, name="shared")
    return pd.DataFrame(table.T, sweep.grid, tasks.labels[shown]), shared


def _share_within_tasks(place: np.ndarray, codes: np.ndarray) -> float:
    """How much of a column's spread lies within tasks: none, if it describes the task itself."""
    column = pd.Series(place)
    within = column - column.groupby(codes).transform("mean")
    return 1e-3 + float(within.std() / (column.std() or 1.0))
