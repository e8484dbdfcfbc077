"""A drift model's error over time, beside that of plain rivals."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..paths.drift.backtest import run_backtest
from ..paths.drift.estimators import DriftPathClassifier, DriftPathRegressor
from ..tables.data import Data
from ..tables.options import check_fraction
from ._base import Display, require_model
from ._style import PALETTE, in_per_cent, label_axes, legend_below, name_of, place_along_x, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PERIODS, _FEWEST_ROWS = 30, 25


@dataclass(eq=False, repr=False)
class BacktestDisplay(Display):
    """The mean error of forecasts in each period of time.

    Parameters
    ----------
    errors : DataFrame
        Indexed by the time at the middle of each period, with one column a forecaster. The first is
        the model.
    classifies : bool
        Whether the errors are shares of wrong classes, rather than absolute errors.
    measure : str
        What any other errors are called.
    """

    errors: pd.DataFrame
    _: KW_ONLY
    classifies: bool = False
    measure: str = "mean absolute error"

    @classmethod
    def from_estimator(
        cls,
        model: DriftPathClassifier | DriftPathRegressor,
        X: Any,
        y: Any,
        *,
        test_size: float = 0.25,
        sample_weight: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Replay the latest ``test_size`` of the rows that a drift model was fitted on.

        The rivals are a sliding linear model, whose window adapts too, the last known target and,
        with lags, the target of the best of them.
        If the model has seen ahead of those rows, even only to tune, a copy is fitted that has not.
        """
        require_model(model, (DriftPathClassifier, DriftPathRegressor), "a drift model")
        check_fraction("test_size", test_size)
        classifies, schema = isinstance(model, DriftPathClassifier), model.model_.schema
        data = Data.read(
            X, y, sample_weight, labels=classifies, schema=schema, weight_kind=model.weight_kind
        )
        backtest = run_backtest(model, data, test_size)
        test = backtest.stream.history.take(slice(backtest.holdout.first, None))
        errors = backtest.errors().rename(columns=backtest.names)
        by_period = mean_by_period(errors, test.frame[schema.time], test.weights)
        return cls(by_period, classifies=classifies).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        x, entries = place_along_x(ax, self.errors.index), []
        for at, (name, errors) in enumerate(self.errors.items()):
            style: dict[str, Any] = {"lw": 2.4, "zorder": 3} if at == 0 else {"lw": 1.3}
            dots: dict[str, Any] = {"marker": "o", "ms": 4} if len(x) < 10 else {}
            (line,) = ax.plot(x, errors, color=PALETTE[at % len(PALETTE)], **style, **dots)
            entries.append((line, shorten(name)))
        values = self.errors.to_numpy(dtype=float)
        if not self.classifies and values.max() > 20 * np.median(values[:, 0]) > 0 < values.min():
            ax.set_yscale("log")  # or one jump would flatten all the rest
        else:
            ax.set_ylim(bottom=0)
        if self.errors.index.dtype.kind == "i":
            ax.locator_params(axis="x", integer=True)
        if self.classifies:
            in_per_cent(ax.yaxis)
        measure = "wrong classes" if self.classifies else self.measure
        label_axes(ax, name_of(self.errors.index.name, "time"), measure)
        legend_below(ax, entries)


def mean_by_period(errors: pd.DataFrame, times: pd.Series, weights: np.ndarray) -> pd.DataFrame:
    """Average the errors of rows in time order, in periods of about as many rows."""
    n_periods = int(np.clip(len(errors) // _FEWEST_ROWS, 4, _MOST_PERIODS))
    periods = np.array_split(np.arange(len(errors)), min(n_periods, len(errors)))
    means = [np.average(errors.iloc[each], 0, weights[each]) for each in periods]
    middles = pd.Index(times.iloc[[each[len(each) // 2] for each in periods]].tolist())
    return pd.DataFrame(means, middles.rename(times.name), errors.columns)
