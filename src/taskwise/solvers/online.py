"""Learning from forecasts as their targets arrive: whom to trust, and what a margin is worth.

Rows are in time order, and those of time j are ``edges[j]:edges[j + 1]``. What is known after time
j depends on no later row.
"""

from typing import NamedTuple, Self

import numpy as np

from .compiling import compiled

# Two rules weigh the candidates by exp(−rate × discounted loss): one is steady, and one reacts
# within a few times. The rules are weighed in the same way, by the loss of their own blends.
_RATES = np.array([0.02, 0.4])
_KEEP = 1 - 1 / np.array([2000.0, 30.0])
_RULE_RATE, _RULE_KEEP = 0.05, 1 - 1 / 1000
# Nobody falls further behind than this, so that a window that was useless can soon lead again.
_MOST_BEHIND, _MOST_RULE_BEHIND = 12.0, 5.0
_NEGLIGIBLE = 1e-4  # a smaller weight is none: it could still be attached to a wild forecast
_GROSS = 8.0  # typical errors; a candidate that is so wrong about the newest rows is out of date

FIRST_SLOPE, FIRST_INFORMATION = 1.5, 4.0  # of the log odds on the margin, before any row
_ODDS_KEEP = 1 - 1 / 1000


class Standing(NamedTuple):
    """The record of the candidates so far."""

    losses: np.ndarray  # (n_rules, n_candidates), discounted
    rule_losses: np.ndarray
    error: np.ndarray  # the blend's typical absolute error, and the number of times behind it
    weights: np.ndarray  # (n_times, n_rules, n_candidates) at the latest times, oldest first

    @classmethod
    def even(cls, n_candidates: int) -> Self:
        shape = len(_RATES), n_candidates
        return cls(np.zeros(shape), np.zeros(len(_RATES)), np.zeros(2), np.zeros((0, *shape)))


def weigh(
    standing: Standing,
    forecasts: np.ndarray,
    fresh: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    known: np.ndarray,
    classifies: bool,
) -> tuple[Standing, np.ndarray]:
    """Return the standing after these times, and the weight of each candidate after each.

    ``forecasts``, of shape (n_rows, n_candidates), were made with the targets known up to
    ``known``: for each time, a position in ``standing.weights`` followed by these times, or −1 if
    none was known. ``fresh`` are the forecasts of one time ahead. With a delay they could not have
    been used, but they are the first to show that a level has jumped. Classes are ±1.
    """
    n_times, shape = len(edges) - 1, standing.losses.shape
    history = np.concatenate([standing.weights, np.empty((n_times, *shape))])
    after = Standing(*(field.copy() for field in standing[:3]), history)  # type: ignore[call-arg]
    blended = np.empty((n_times, shape[1]))
    _weigh(*after, forecasts, fresh, target, weights, edges, known, classifies, blended)
    return after, blended


@compiled(nogil=True)
def _loss(forecast: float, target: float, typical: float, classifies: bool) -> float:
    if classifies:  # Brier's score, reading a margin from −1 to 1 as a probability
        return (1 - target * min(max(forecast, -1.0), 1.0)) ** 2 / 2
    return abs(forecast - target) / typical


@compiled(nogil=True)
def _favour(losses: np.ndarray, most: float, weights: np.ndarray) -> None:
    """Measure the losses from the least, bound them, and turn them into weights."""
    least, total = np.inf, 0.0
    for loss in losses:
        least = min(least, loss)
    for k in range(len(losses)):
        losses[k] = min(losses[k] - least, most)
        weights[k] = max(np.exp(-losses[k]) - _NEGLIGIBLE, 0.0)
        total += weights[k]
    for k in range(len(losses)):
        weights[k] /= total


@compiled(nogil=True)
def _weigh(
    losses: np.ndarray,
    rule_losses: np.ndarray,
    error: np.ndarray,
    history: np.ndarray,
    forecasts: np.ndarray,
    fresh: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    known: np.ndarray,
    classifies: bool,
    blended: np.ndarray,
) -> None:
    n_rules, n_candidates = losses.shape
    trust = np.empty(n_rules)
    for time in range(len(known)):
        now, then = len(history) - len(known) + time, known[time]
        if then >= 0:
            mass, missed = 0.0, 0.0
            for row in range(edges[time], edges[time + 1]):
                mass += weights[row]
                for k in range(n_candidates):
                    share = weights[row] * history[then, -1, k]
                    missed += share * abs(forecasts[row, k] - target[row])
            missed, error[1] = missed / mass, min(error[1] + 1, 50.0)
            is_settled = error[1] > 5 and error[0] > 1e-6 * missed
            # Forecasts from before a jump all miss alike, so the fresh ones are judged instead.
            judged, most = forecasts, 3.0
            if is_settled and not classifies and then < now - 1 and missed > _GROSS * error[0]:
                judged, then, most = fresh, now - 1, 1.5
            # A running mean that one wild target cannot inflate. It grows even from zero.
            limit = most * error[0] if is_settled else missed
            error[0] += (min(missed, limit) - error[0]) / error[1]
            typical = max(error[0], 1e-300)

            # Rows of one time share their luck, so they count as the root of their number.
            evidence = np.sqrt(mass)
            for rule in range(n_rules):
                rule_losses[rule] *= _RULE_KEEP**evidence
                for k in range(n_candidates):
                    losses[rule, k] *= _KEEP[rule] ** evidence
            for row in range(edges[time], edges[time + 1]):
                share = weights[row] / evidence
                for rule in range(n_rules):
                    blend = 0.0
                    for k in range(n_candidates):
                        blend += history[then, rule, k] * judged[row, k]
                        loss = _loss(judged[row, k], target[row], typical, classifies)
                        gross = _loss(fresh[row, k], target[row], typical, classifies) - _GROSS
                        losses[rule, k] += share * (_RATES[rule] * loss + max(gross, 0.0) / _GROSS)
                    loss = _loss(blend, target[row], typical, classifies)
                    rule_losses[rule] += share * _RULE_RATE * loss
                    if rule == 0:  # after a jump, the steady rule's long memory misleads
                        rule_losses[0] += share * min(max(loss / _GROSS - 1, 0.0), 2.0)
        _favour(rule_losses, _MOST_RULE_BEHIND, trust)
        for k in range(n_candidates):
            blended[time, k] = 0.0
        for rule in range(n_rules):
            _favour(losses[rule], _MOST_BEHIND, history[now, rule])
            for k in range(n_candidates):
                blended[time, k] += trust[rule] * history[now, rule, k]


@compiled(nogil=True)
def track_odds(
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
        information += gained - (information - FIRST_INFORMATION) * (1 - _ODDS_KEEP**mass)
        step = min(max(pull / information, -slope / 2), 1.0)
        states[time + 1, 0], states[time + 1, 1] = min(max(slope + step, 0.01), 20.0), information
