"""Choose a drift model's window and α by forecasting rows from the rows before them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...io.durations import Duration
from ...progress import stage
from ...solvers.path import solve_path
from ...solvers.threads import map_jobs
from ...tables.options import is_auto
from ..core.family import Sample
from ..core.features import evaluate_each
from ..core.options import Options
from .family import Drift, Window

_STRETCHES = 12
_ROWS_PER_STRETCH = 800
_ROWS_PER_WINDOW = 2_500  # a longer window is thinned, and its weights raised to match


def select_window(
    family: Drift, stream: Sample, length: Duration | None, options: Options
) -> tuple[Window, float]:
    """Return the window and α, choosing each unless it is given.

    ``stream`` holds the rows in time order, with their features as ``x``.
    """
    design = stream.x
    windows = (
        [family.window._replace(length=length)]
        if length
        else [
            family.window.of_width(width)
            for width in _candidate_widths(stream.extra[0], design.shape[1]).tolist()
        ]
    )
    # Tuning takes D = I. A learned D has trace 1, so α is rescaled by the width of the basis.
    rescale = 1 if options.share is None else max(design.shape[1], 1)
    if is_auto(options.alpha):
        unit = (design.var(axis=0).mean() if design.size else 0.0) or 1.0
        alphas = unit / family.scale[1] * 4.0 ** np.arange(3, -4, -1)
    else:
        alphas = np.array([float(options.alpha) * rescale])
    window, alpha = windows[0], alphas[0]
    if len(windows) * len(alphas) > 1:
        window, alpha = _search(family, stream, windows, alphas)
    return window, float(alpha / rescale if is_auto(options.alpha) else options.alpha)


def _candidate_widths(times: np.ndarray, n_features: int) -> np.ndarray:
    """Return widths from four times the whole stream, as good as static, down to a few rows."""
    distinct = np.unique(times)
    if len(distinct) == 1:
        return np.ones(1)
    length = distinct[-1] - distinct[0]
    step = float(np.median(np.diff(distinct)))
    shortest = max(2 * step, step * min(8 + n_features, 24) * len(distinct) / len(times))
    count = int(np.clip(np.log2(4 * length / shortest), 1, 16))
    return 4 * length / 2.0 ** np.arange(count + 1)


def _search(
    family: Drift, stream: Sample, windows: Sequence[Window], alphas: np.ndarray
) -> tuple[Window, float]:
    """Return the window and the α (for D = I) with the least forecast loss, by a local search."""
    losses: dict[tuple[int, int], float] = {}

    def best_of(settings: Sequence[tuple[int, int]]) -> tuple[int, int]:
        fresh = [pair for pair in dict.fromkeys(settings) if pair not in losses]
        results = map_jobs(
            lambda at: _forecast_loss(family, stream, windows[at[0]], alphas[at[1]]), fresh
        )
        losses.update(zip(fresh, results, strict=True))
        advance()
        return min(sorted(losses), key=losses.__getitem__)  # ties go to the steadier model

    with stage("Choosing the window") as advance:
        best = best_of([(width, len(alphas) // 2) for width in range(0, len(windows), 2)])
        while True:
            width, alpha = best
            around = [(width + up, alpha + left) for up, left in ((1, 0), (-1, 0), (0, 1), (0, -1))]
            best = best_of(
                [(w, a) for w, a in around if 0 <= w < len(windows) and 0 <= a < len(alphas)]
            )
            if best == (width, alpha):
                return windows[width], float(alphas[alpha])


def _forecast_loss(family: Drift, stream: Sample, window: Window, alpha: float) -> float:
    """Return the loss on stretches spread over the stream's last four fifths.

    A past-only model forecasts each row as a backtest does. Any other is one that will be
    used past its data, so it forecasts blocks of a hundredth of the stream from their start.
    """
    asked = times = stream.extra[0]
    n, width, window = len(times), window.width, window._replace(past_only=True)
    delay = window.delay.nominal_days
    if not family.window.past_only:
        block = max(n // 100, 1)
        asked = times[np.arange(n) // block * block]
    n_stretches = 1 if n <= 3 * _ROWS_PER_STRETCH else _STRETCHES
    total = 0.0
    for part in np.array_split(np.arange(n // 5, n), n_stretches):
        test = part if n_stretches == 1 else part[:_ROWS_PER_STRETCH]
        first, last = asked[test[0]], asked[test[-1]]
        start, stop = np.searchsorted(times, [first - delay - width, last - delay])
        fits = np.zeros(len(test))
        if stop > start:
            # Drawn at random, since even steps could fall in with a daily or weekly cycle.
            size = _ROWS_PER_WINDOW + int(
                np.searchsorted(times, last) - np.searchsorted(times, first)
            )
            rows = start + np.sort(np.random.default_rng(0).permutation(stop - start)[:size])
            train = stream.take(rows, stream.weights[rows] * (stop - start) / len(rows))
            problem = replace(family, window=window).pose(train.x, train)
            margin = max(1e-9 * width, 16 * np.spacing(max(abs(first), abs(last))))
            path = solve_path(problem._replace(span=(first - margin, last + margin)), alpha).path
            fits = evaluate_each(stream.x[test], path(asked[test]))
        total += family.forecast_loss(stream.target[test], fits) @ stream.weights[test]
    return float(total)
