"""Learning from forecasts as their targets arrive: how to blend them, and what a margin is worth.

The blend is ML-Poly (Gaillard, Stoltz and van Erven, 2014). A candidate's weight is its regret over
the sum of its squared regrets, so there is no learning rate and the target's scale is immaterial.
As in regret matching+, a regret cannot fall far below zero, so a candidate that was useless leads
soon after it starts to do better.

Rows are in time order, and those of time j are ``edges[j]:edges[j + 1]``. What is known after time
j depends on no later row.
"""

from typing import NamedTuple, Self

import numpy as np

from .compiling import compiled, inner

_MEMORY = 3_000  # times, over which regrets are forgotten
# A regret may fall this many of its standard deviations below zero, so that a poor candidate has no
# weight at all: any would pass on a wild forecast. Classes, which that cannot ruin, need none.
_MOST_BEHIND = 0.25
_AVERAGED = 20  # delays, for the weights of classifiers; and times, for the sizes of their margins
_SCALE_MEMORY = 50  # the same for the typical loss
_JUMP = 8.0  # typical losses; a larger one is a jump in level, or a wild target
_ROUNDING = 1e-5  # typical losses; smaller differences must not decide the weights

FIRST_SLOPE, FIRST_INFORMATION = 1.5, 4.0  # of the log odds on the margin, before any row
_SLOPE_MEMORY = 1_000  # rows


class Regrets(NamedTuple):
    """The record of the candidates so far, and the weights that it gives them."""

    sums: np.ndarray
    squares: np.ndarray
    weights: np.ndarray
    scale: np.ndarray  # the blend's typical loss, and the number of times behind it
    means: np.ndarray  # of classifiers: their recent weights, and the sizes of their margins

    @classmethod
    def none(cls, n_candidates: int) -> Self:
        zeros, even = np.zeros(n_candidates), np.full(n_candidates, 1 / n_candidates)
        return cls(zeros, zeros, even, np.zeros(2), np.array([even, zeros + 1]))


def aggregate(
    regrets: Regrets,
    forecasts: np.ndarray,
    undelayed: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    delays: np.ndarray,
    classifies: bool,
) -> tuple[Regrets, np.ndarray]:
    """Return the regrets after these times, and the weight of each candidate after each.

    ``forecasts`` has shape (n_rows, n_candidates). ``delays`` counts, for each time, the earlier
    ones whose targets had not arrived, or is −1 if none had. The ``undelayed`` forecasts knew them
    all. They could not have been used, but are the first to show which candidates have followed a
    jump. Classes are ±1.
    """
    after = Regrets(*map(np.copy, regrets))
    # Margins are judged as in their probabilities, since a short window's can be in the hundreds.
    judged = np.arcsinh(forecasts) if classifies else forecasts
    blend = np.empty((len(edges) - 1, len(after.weights)))
    _aggregate(
        *after[:4], judged, undelayed, target, weights, edges, delays >= 0, classifies, blend
    )
    if classifies:
        sizes = np.add.reduceat(weights[:, None] * np.abs(forecasts), edges[:-1])
        _steady(blend, after.means, sizes / np.add.reduceat(weights, edges[:-1])[:, None], delays)
    return after, blend


@compiled(nogil=True)
def _steady(blend: np.ndarray, means: np.ndarray, sizes: np.ndarray, delays: np.ndarray) -> None:
    """Turn the weights of classifiers into those of their margins.

    Weights are used a delay after they are learned, when a run of luck is over, so most of each is
    its mean over several delays. Dividing by a margin's size gives the classifier no more say than
    its weight.
    """
    for time in range(len(blend)):
        total = 0.0
        for k in range(blend.shape[1]):
            means[0, k] += (blend[time, k] - means[0, k]) / max(_AVERAGED * delays[time], 1)
            means[1, k] += (sizes[time, k] - means[1, k]) / _AVERAGED
            blend[time, k] = (blend[time, k] + 2 * means[0, k]) / (means[1, k] + _ROUNDING)
            total += blend[time, k]
        for k in range(blend.shape[1]):
            blend[time, k] /= total


@inner()
def _loss(forecast: float, target: float, classifies: bool) -> float:
    return np.logaddexp(0.0, -2 * target * forecast) / 2 if classifies else abs(forecast - target)


@inner()
def _mean(values: np.ndarray, shares: np.ndarray) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * shares[k]
    return total


@inner()
def _regrets(
    forecasts: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    typical: float,
    classifies: bool,
    regret: np.ndarray,
) -> None:
    """Find by how much each candidate did better than the blend, on the rows of one time.

    The regret of the losses finds the best candidate quickly, and that of the gradient finds the
    best mixture. Each is a bound on the blend's own regret, and so is their mean.
    """
    regret[:] = 0.0
    for row in range(len(target)):
        made, y = _mean(forecasts[row], shares), target[row]
        slope = min(max((made - y) / (_ROUNDING * typical), -1.0), 1.0)
        if classifies:
            slope = -y / (1 + np.exp(2 * y * made))
        for k in range(len(shares)):
            loss = _loss(forecasts[row, k], y, classifies)
            regret[k] -= weights[row] * (loss + slope * (forecasts[row, k] - made)) / 2
    regret -= _mean(regret, shares)


@inner()
def _reweigh(
    sums: np.ndarray,
    squares: np.ndarray,
    shares: np.ndarray,
    regret: np.ndarray,
    missed: np.ndarray,
    unit: float,
    most_behind: float,
) -> None:
    """Add one time's ``regret``, in which ``unit`` is a typical loss, and renew the ``shares``.

    A candidate that has ``missed`` the newest rows by far more than another gets no weight. If the
    blend itself has, the level has jumped, and all records start again.
    """
    keep, limit = 1 - 1 / _MEMORY, missed.min() + _JUMP * unit
    is_restart = _mean(missed, shares) > limit
    total = 0.0
    for k in range(len(shares)):
        if is_restart:
            sums[k], squares[k] = 0.0, 0.0
        elif missed[k] > limit:
            sums[k] = min(sums[k], 0.0)
        else:
            # One wild forecast must not fill the sums of squares for good.
            clipped = min(max(regret[k], -_JUMP * unit), _JUMP * unit)
            squares[k] = keep * squares[k] + clipped * clipped
            sums[k] = max(keep * sums[k] + clipped, -most_behind * np.sqrt(squares[k]))
        regret[k] = max(sums[k] - _ROUNDING * unit, 0.0) / (squares[k] + unit * unit)
        total += regret[k]
    if total == 0:
        for k in range(len(shares)):
            regret[k] = (1.0 if is_restart else shares[k]) * (missed[k] <= limit)
            total += regret[k]
    for k in range(len(shares)):
        shares[k] = regret[k] / total


@compiled(nogil=True)
def _aggregate(
    sums: np.ndarray,
    squares: np.ndarray,
    shares: np.ndarray,
    scale: np.ndarray,
    forecasts: np.ndarray,
    undelayed: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    is_forecast: np.ndarray,
    classifies: bool,
    blend: np.ndarray,
) -> None:
    n_candidates = len(shares)
    regret, missed = np.empty(n_candidates), np.empty(n_candidates)
    for time in range(len(is_forecast)):
        mass, loss = 0.0, 0.0
        for row in range(edges[time], edges[time + 1]):
            mass += weights[row]
            loss += weights[row] * _loss(_mean(forecasts[row], shares), target[row], classifies)
        loss /= mass
        is_jump = not classifies and scale[1] > 5 and _JUMP * scale[0] < loss < 1e6 * scale[0]
        if is_forecast[time]:
            scale[1] = min(scale[1] + 1, _SCALE_MEMORY)
            scale[0] += ((2 * scale[0] if is_jump else loss) - scale[0]) / scale[1]
        typical = scale[0]
        if is_forecast[time] and typical > 1e-100:
            rows, unit = slice(edges[time], edges[time + 1]), mass * typical
            y, mass_of = target[rows], weights[rows]
            # Forecasts from before a jump all miss alike.
            judged = undelayed[rows] if is_jump else forecasts[rows]
            _regrets(judged, y, mass_of, shares, typical, classifies, regret)
            missed[:] = 0.0
            for row in range(0 if classifies else len(y)):
                for k in range(n_candidates):
                    missed[k] += mass_of[row] * abs(undelayed[rows][row, k] - y[row])
            _reweigh(
                sums, squares, shares, regret, missed, unit, 0.0 if classifies else _MOST_BEHIND
            )
        for k in range(n_candidates):
            blend[time, k] = shares[k]


@compiled(nogil=True)
def track_slope(
    scores: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    states: np.ndarray,
) -> None:
    """Follow the slope of a logistic regression of ``signs`` on ``scores``, by Newton steps.

    ``states[0]`` holds the slope and its information so far, and ``states[j + 1]`` receives them
    after time j. There is no intercept, so the likelier class is always the one predicted.
    """
    for time in range(len(edges) - 1):
        slope, information = states[time, 0], states[time, 1]
        pull, gained, mass = 0.0, 0.0, 0.0
        for row in range(edges[time], edges[time + 1]):
            margin = signs[row] * scores[row]
            wrong = 1 / (1 + np.exp(slope * margin))
            pull += weights[row] * wrong * margin
            gained += weights[row] * wrong * (1 - wrong) * margin * margin
            mass += weights[row]
        information += gained - (information - FIRST_INFORMATION) * (
            1 - (1 - 1 / _SLOPE_MEMORY) ** mass
        )
        step = min(max(pull / information, -slope / 2), 1.0)
        states[time + 1, 0], states[time + 1, 1] = min(max(slope + step, 0.01), 20.0), information
