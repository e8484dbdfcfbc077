"""One model of all series, steps and quantiles, learned from the values up to one origin."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ...tables.clustering import design_effect
from ..first_stage.location_scale import Moments
from .correction import Correction
from .features import Anchors, Described, Design
from .history import History, Panel
from .past import Tasks
from .seasons import find_periods
from .shape import Shape, settle

_FEWEST_TASKS, _MOST_TASKS = 12_000, 80_000  # sampled, from small histories and from large ones
_SAMPLE_CELLS = 200_000  # from which the seasons and the design are learned
_DRAWN_CELLS, _FEWEST_DRAWN = 1_500_000, 200  # bound the series that the examples come from
_FEWEST_TARGETS = 30  # below which smoothing is left as it is
_CHUNK = 50_000  # forecasts made at once


class Options(NamedTuple):
    horizon: int
    seasons: tuple[int, ...] | None  # in steps; None to find them
    seed: int


class _Examples(NamedTuple):
    """Forecasts whose targets are known."""

    described: Described
    tasks: Tasks
    y: np.ndarray


@dataclass(frozen=True, eq=False)
class Learner:
    design: Design
    correction: Correction | None
    shape: Shape
    n_values: int  # that it learned from

    @classmethod
    def learn(cls, history: History, end: int, options: Options) -> Self:
        """Learn from the values up to the position ``end``, as if there were no later ones."""
        random, counts = np.random.default_rng(options.seed), history.count_values(end)
        order = random.permutation(np.flatnonzero(counts))
        sample = history.fetch(order[: max(_SAMPLE_CELLS // (end + 1), 5)], end)
        periods = find_periods(history.grid, sample.values, options.seasons)
        design = Design.learn(sample, history, options.horizon, periods)
        # Each series that is drawn from has to be smoothed from its start, so not all are.
        drawn = np.isin(
            np.arange(len(counts)), order[: max(_DRAWN_CELLS // (end + 1), _FEWEST_DRAWN)]
        )
        described, tasks, y = _sample(history, design, counts * drawn, end, random)

        anchors, times = described.anchors, tasks.origins + tasks.steps
        errors = ((y - anchors.base) / anchors.unit).clip(-30, 30)
        n_targets = len(np.unique(tasks.series * (end + 1) + times))
        # The forecasts of one value from several origins share much of their error.
        weights = np.full(len(y), n_targets / max(len(y), 1))
        correction, moments = None, Moments(anchors.base, anchors.unit)
        if n_targets >= _FEWEST_TARGETS and np.ptp(times):
            weights = _weights(errors, anchors.unit, tasks, weights[0])
            given = described, history.sources, errors, times, weights
            correction, held_out = Correction.learn(*given, options.seed)
            moments = _in_own_units(held_out, anchors)
        shape = Shape.learn(y, anchors, moments, times, weights, options.horizon, random)
        return cls(design, correction, shape, int(counts.sum()))

    def quantiles(
        self, history: History, panel: Panel, tasks: Tasks, known: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """Return shape (n, k) for k levels, or for each task's own, given with shape (n, 1)."""
        found = []
        for start in range(0, len(known), _CHUNK):
            rows = slice(start, start + _CHUNK)
            described = self.design.describe(history, panel, tasks.take(rows), known[rows])
            anchors = described.anchors
            moments = Moments(anchors.base, anchors.unit)
            if self.correction is not None:
                x = self.correction.encode(described, history.sources)
                moments = _in_own_units(self.correction.predict(x), anchors)
            own = levels[rows] if levels.ndim == 2 else levels
            quantiles = self.shape.quantiles(anchors, moments, own)
            found.append(settle(quantiles, anchors.is_nonnegative, anchors.is_whole))
        return np.vstack(found)


def _sample(
    history: History, design: Design, counts: np.ndarray, end: int, random: np.random.Generator
) -> _Examples:
    """Draw targets and steps here, and have each block describe those that are its own."""
    ends = np.cumsum(counts)
    total, size = int(ends[-1]) * design.horizon, np.clip(ends[-1] // 4, _FEWEST_TASKS, _MOST_TASKS)
    drawn = np.sort(random.choice(total, min(total, size), replace=False))
    targets, steps = np.divmod(drawn, design.horizon)
    series = np.searchsorted(ends, targets, "right")
    work = partial(_describe_examples, design, end)
    parts, _ = history.on_blocks(work, series, ends[series] - targets, steps + 1)
    described, tasks, y = zip(*parts, strict=True)
    joined = Tasks(*map(np.concatenate, zip(*tasks, strict=True)))
    return _Examples(Described.join(described), joined, np.concatenate(y))


def _describe_examples(
    design: Design,
    end: int,
    history: History,
    panel: Panel,
    series: np.ndarray,
    back: np.ndarray,
    steps: np.ndarray,
) -> _Examples:
    """Each target is so many values ``back`` from the end of its series."""
    is_known, rows = np.isfinite(panel.values[:, : end + 1]), np.searchsorted(panel.series, series)
    targets = np.nonzero(is_known)[1][np.cumsum(is_known.sum(axis=1))[rows] - back]
    has_past = targets - steps >= is_known.argmax(axis=1)[rows]
    tasks, cells = (
        Tasks(series, targets - steps, steps).take(has_past),
        (rows[has_past], targets[has_past]),
    )
    known = panel.columns[: design.n_known, *cells].T
    return _Examples(design.describe(history, panel, tasks, known), tasks, panel.values[cells])


def _weights(errors: np.ndarray, units: np.ndarray, tasks: Tasks, most: float) -> np.ndarray:
    """Count the examples in independent ones, of which each is worth at ``most`` so much.

    Within a series they count by the size of their errors, as they do in the loss, and those at
    the end of the history four times as much as those at its start.
    """
    times = tasks.origins + tasks.steps
    usual = np.bincount(tasks.series, units)[tasks.series] / np.bincount(tasks.series)[tasks.series]
    weights = (units / usual).clip(0.3, 3) * 4.0 ** (times / times.max())
    # A shock that all series share hides a mean fully, and differences between series not at all.
    worth = min(most, design_effect(errors.clip(-3, 3), times) ** -0.5)
    return worth * weights / weights.mean()


def _in_own_units(moments: Moments, anchors: Anchors) -> Moments:
    return Moments(anchors.base + anchors.unit * moments.location, anchors.unit * moments.scale)
