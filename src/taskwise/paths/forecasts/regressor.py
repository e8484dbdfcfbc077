"""The estimator of many series at every step ahead and every quantile."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ...estimator import Estimator, Fitted, model_of, recorded
from ...inspection.explanations import explanation_frame
from ...inspection.scores import RowScores
from ...inspection.unfamiliar import warn_of_unfamiliar
from ...io.durations import Length
from ...solvers.threads import using_threads
from ...tables.data import Data
from ...tables.inputs import find_column, find_columns
from ...tables.options import check_choice, check_fraction, is_auto, read_levels
from ...tables.partitions import read_rows
from ...tables.profile import Profile
from ...tables.schema import Schema
from ...warnings import UnseenCategoryWarning, warn
from ...wording import count, quote
from ..core.folds import seed_of
from ..quantiles.stock import critical_levels
from .backtest import with_own_names
from .explanation import explain_medians
from .history import History, Roles
from .learner import Options
from .model import ForecastModel, Wanted
from .seasons import LEAST_CYCLES
from .updating import Update, score_later_rows, update_model, with_history

USUAL_QUANTILES = (0.1, 0.9)


@dataclass(eq=False, repr=False)
class ForecastRegressor(RegressorMixin, Estimator):
    """Every quantile of every series at every step up to a horizon, learned together.

    Exponential smoothing gives each series a forecast, and the size of its error. In those units,
    ridge models and boosted trees learn from all series how to correct both, from each one's own
    past and its columns. An exact path over the level then gives the quantiles, which never cross.
    A series that has only had whole numbers gets whole numbers, and one that has never been
    negative gets no negative forecast.

    Parameters
    ----------
    time : str or int
        The column of ``X`` that holds each row's time. The step is found from it: numbers, or
        seconds up to years by the calendar, business days and opening hours too.
    task : str or int, optional
        The column that tells series apart.
    horizon : int or duration
        How far to forecast: a number of steps, or for dates a length such as ``"2w"``.
    season : "auto", None, int, duration or a list of them
        The lengths of the seasons. ``"auto"`` takes the day, the week and the year as the step and
        the history allow, or another length that the series clearly repeat.
    past : list of columns
        Those that are known only once their time has come, such as the weather. All the others
        are known in advance, like a price, and are needed at prediction.
    absent : "missing" or "zero"
        What a time with no row means, after its series' first row. A target of NaN is missing.
    categorical : list of columns, optional
        Columns of numbers that are codes for categories.
    n_jobs : int, optional
        Threads; by default as many as numpy may use. The result does not depend on it.
    random_state : int
        Draws the forecasts that the model learns from.

    Attributes
    ----------
    backtest_ : DataFrame
        For each series and ``step``, over ``n`` forecasts from origins that the model had not
        seen: the ``loss``, the ``coverage`` of 80% intervals, the median's ``absolute_error``, and
        ``last_value_loss`` and ``last_season_loss``. A loss is the mean pinball loss at 0.1, ...,
        0.9, over the series' mean absolute change from one season to the next.
    backtest_forecasts_ : DataFrame
        Those forecasts, each with its ``origin`` and the ``actual`` value.
    origin_
        The latest time with a value, from which the forecasts start.
    step_ : str
        Such as ``"1 day"``.
    horizon_, seasons_
        In steps.
    """

    time: Hashable
    _: KW_ONLY
    task: Hashable | None = None
    horizon: Length = 1
    season: Any = "auto"
    past: Any = ()
    absent: str = "missing"
    categorical: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    backtest_ = Fitted(lambda model: with_own_names(model.backtest.scores, model.history.roles))
    backtest_forecasts_ = Fitted(
        lambda model: with_own_names(model.backtest.forecasts, model.history.roles)
    )
    origin_ = Fitted(lambda model: model.history.grid.moments([model.history.end])[0])
    step_ = Fitted(lambda model: model.history.grid.name())
    horizon_ = Fitted("options.horizon")
    seasons_ = Fitted("learner.design.periods.all")

    def fit(self, X: Any, y: Any) -> Self:
        """Backtest, and then learn from all rows. A Dask frame's series stay on its cluster.

        Rows may come in any order. One whose target is NaN is a gap, or lies in the future.
        """
        check_choice("absent", self.absent, ["missing", "zero"])
        rows = recorded(read_rows(X, y, None, as_given=True))
        roles = self._roles(rows.frame)
        with using_threads(self.n_jobs):
            history = History.learn(rows, roles)
            schema = Schema(
                tuple(rows.frame.columns.tolist()), time=roles.time, optional=roles.past
            )
            given = with_history(schema, history), rows.target, self._options(history), history
            self.model_ = model = ForecastModel.fit(*given)
        for season in sorted(set(model.options.seasons or ()) - {1, *self.seasons_}):
            warn(
                f"The season of {season:,} steps is left out, since it has hardly come round in "
                f"{history.end + 1:,} times. It needs {ceil(LEAST_CYCLES * season):,} times."
            )
        if (varying := model.varying_columns()) and history.shards.sum(lambda each: each.n_filled):
            warn(
                f"Absent rows count as zero, but have no {quote(varying)}, so each takes that of "
                "its series' last row. What those columns do to the chance of a zero cannot be "
                "learned. To learn it, give the rows of the zeros too."
            )
        return self

    def predict(
        self, X: Any, quantiles: Any = None, *, under: Any = None, over: Any = None
    ) -> np.ndarray:
        """Forecast the median, or one level, or a list of k levels as shape (n, k).

        Each row names a series and a time within the horizon, and has the known columns. A new
        series gets the pooled forecasts of the others.

        Parameters
        ----------
        under, over : float or one value a row, optional
            What a unit too few and a unit too many cost, in place of ``quantiles``. The result is
            the amount with the least expected cost, and a whole number if the series' values are.
        """
        is_order = under is not None or over is not None
        if is_order and quantiles is not None:
            raise ValueError("Give either quantiles, or under and over; not both.")
        levels = _levels(0.5 if quantiles is None else quantiles)
        with self._reading(X) as wanted:
            n_rows = len(wanted.series)
            asked = critical_levels(X, n_rows, under, over)[:, None] if is_order else levels.ravel()
            return self.model_.quantiles(wanted, asked).reshape(n_rows, *levels.shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return shape (n, 2): the central interval that holds ``coverage`` of new values."""
        check_fraction("coverage", coverage)
        return self.predict(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def forecast(self, quantiles: Any = None) -> pd.DataFrame:
        """Return all series at all steps, if no known column changes within a series.

        The columns are the task, the time, the median as ``prediction``, and ``quantile_0.1`` and
        so on for the ``quantiles``, by default 0.1 and 0.9.
        """
        model: ForecastModel = model_of(self)
        with using_threads(self.n_jobs):
            wanted = model.whole_horizon()
            return _tabulate(model, model.name_rows(wanted), wanted, quantiles)

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each row's median into ``(baseline)`` and one part for each column of ``X``.

        The baseline is the recent level of a typical series, and the task's part is how far the
        row's own lies from it. The time's part holds the season, the trend and the latest values.
        """
        with self._reading(X) as wanted:
            parts = explain_medians(self.model_, wanted)
        return explanation_frame(parts, self.model_.schema, X, "the forecast")

    def update(self, X: Any, y: Any, *, refit: bool = False, allow_gap: bool = False) -> Self:
        """Take in new, late and corrected rows, and return this estimator.

        A row is known by its series and time. Forecasts then start from the latest time. The model
        learns and backtests again only with ``refit``, or once the values have grown by half.
        A time that lies far from all the others is refused as mistyped, unless ``allow_gap``.
        """
        apply_update(self, X, y, refit=refit, allow_gap=allow_gap)
        return self

    def score_later_rows(self, rows: Data) -> RowScores | None:
        """For `taskwise.check`: score those of the rows that lie after ``origin_``, if any do."""
        with using_threads(self.n_jobs):
            return score_later_rows(model_of(self), rows)

    def _roles(self, frame: pd.DataFrame) -> Roles:
        time = find_column(frame, self.time, "time")
        task = None if self.task is None else find_column(frame, self.task, "task")
        if task == time:
            raise ValueError(f"Column {time!r} cannot be both the time and the task.")
        past = find_columns(frame, self.past, "past", exclude=[time, task])
        known = [label for label in frame.columns.tolist() if label not in (time, task, *past)]
        codes = find_columns(frame, self.categorical, "categorical")
        return Roles(time, task, tuple(known), tuple(past), tuple(codes), self.absent == "zero")

    def _options(self, history: History) -> Options:
        grid, seasons = history.grid, None
        if not is_auto(self.season):
            given = self.season if pd.api.types.is_list_like(self.season) else [self.season]
            seasons = tuple(
                grid.count_steps("season", each, 0) for each in given if each is not None
            )
        horizon = grid.count_steps("horizon", self.horizon, history.end)
        return Options(horizon, seasons, seed_of(self.random_state))

    @contextmanager
    def _reading(self, X: Any) -> Iterator[Wanted]:
        model: ForecastModel = model_of(self)
        frame, known = model.schema.read(X, type(self).__name__), model.history.roles.known
        wanted = model.read(frame)
        if self.profile_ is not None:
            columns = tuple(each for each in self.profile_.columns if each.column in known)
            for each in columns:
                if each.gap_trust < 1 and (n_gaps := int(frame[each.column].isna().sum())):
                    raise ValueError(
                        f"Column {each.column!r} is empty in {count(n_gaps, 'row')} to be "
                        "forecast. Fill it in, or fit with it in past, or --past, if it is not "
                        "known ahead."
                    )
            warn_of_unfamiliar(replace(self.profile_, columns=columns), frame)
        for source, codes in zip(model.history.sources, wanted.known.T, strict=False):
            if source.levels is not None and (codes < 0).any():
                unseen = quote(frame[source.column][codes < 0].unique())
                said = f"{unseen} in column {source.column!r}"
                warn(f"Categories not seen in fit count as average: {said}.", UnseenCategoryWarning)
        if model.history.tasks is not None and (wanted.series < 0).any():
            model.history.tasks.read(frame)  # which warns of them
        with using_threads(self.n_jobs):
            yield wanted

    def _profile(self, rows: Data) -> Profile:
        """New rows come a horizon at a time, in which a column such as the season hardly moves."""
        model: ForecastModel = self.model_
        rows = rows.take(~pd.isna(rows.y)) if pd.isna(rows.y).any() else rows
        blocks = model.history.locate(rows.frame)[1] // max(model.options.horizon, 7)
        profile = super()._profile(replace(rows, groups=blocks))
        thinning = model.learner.n_values / profile.n_rows
        columns = tuple(
            each._replace(design_effect=1 + (each.design_effect - 1) * max(thinning, 1))
            for each in profile.columns
        )
        held_out = model.backtest.held_out
        return replace(profile, columns=columns, held_out=held_out if held_out.loss >= 0 else None)


def apply_update(
    estimator: ForecastRegressor, X: Any, y: Any, *, refit: bool, allow_gap: bool
) -> Update:
    """Do the work of ``estimator.update``, and return an account of the rows."""
    model: ForecastModel = model_of(estimator)
    frame = replace(model.schema, optional=()).read(X, type(estimator).__name__)
    rows = Data.read(
        frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame, y, as_given=True
    )
    with using_threads(estimator.n_jobs):
        update = update_model(model, rows, refit=refit, allow_gap=allow_gap)
    estimator.model_ = update.model
    if update.has_refitted:
        whole = replace(update.model.history.rows(), target=model.target)
        estimator.profile_ = estimator._profile(whole)  # noqa: SLF001
    return update


def forecast_rows(estimator: ForecastRegressor, X: Any, quantiles: Any = None) -> pd.DataFrame:
    """Return the table of ``forecast`` for the rows of ``X``, or for all if it is None."""
    if X is None:
        return estimator.forecast(quantiles)
    with estimator._reading(X) as wanted:  # noqa: SLF001
        model: ForecastModel = estimator.model_
        names = model.name_rows(wanted)
        if (task := model.history.roles.task) is not None:  # which may name new series
            names[task] = model.schema.read(X)[task]
        return _tabulate(model, names, wanted, quantiles)


def _tabulate(
    model: ForecastModel, names: pd.DataFrame, wanted: Wanted, quantiles: Any
) -> pd.DataFrame:
    quantiles = USUAL_QUANTILES if quantiles is None else quantiles
    levels = _levels(quantiles).ravel().tolist() if np.size(quantiles) else []
    columns = ["prediction", *(f"quantile_{level:.10g}" for level in levels)]
    values = pd.DataFrame(model.quantiles(wanted, np.array([0.5, *levels])), columns=columns)
    return pd.concat([names, values], axis=1)


def _levels(quantiles: Any) -> np.ndarray:
    levels = read_levels("quantiles", quantiles, (-1e9, 1e9), "range")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must lie between 0 and 1, such as 0.9, not {quantiles!r}.")
    return levels
