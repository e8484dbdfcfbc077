"""The smooth losses of the first stage, as functions of a score."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax


class Loss(NamedTuple):
    """Huber's loss of a location, the log loss of log odds, or the gamma loss of a log scale.

    The gradient of the first and the last is at most ``clip``, so that no row has much influence.

    "multinomial" is the log loss of many classes. Its target holds their indicators and its scores
    their log probabilities up to a constant, each with shape (..., n_classes, n_rows).
    """

    kind: Literal["huber", "logistic", "gamma", "multinomial"]
    clip: float = np.inf

    def values(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.kind == "multinomial":
            return logsumexp(scores, axis=-2) - np.sum(target * scores, axis=-2)
        if self.kind == "logistic":
            return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - target * scores
        if self.kind == "huber":
            size = np.abs(target - scores)
            inner = np.minimum(size, self.clip)
            return inner * (size - inner / 2)
        log_ratio = np.log(target) - scores
        inner = np.minimum(log_ratio, np.log1p(self.clip))
        return np.exp(inner) * (1 + log_ratio - inner) - 1 - log_ratio

    def derivatives(self, target: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient in the score, and a positive curvature to divide it by."""
        if self.kind in ("logistic", "multinomial"):
            probability = expit(scores) if self.kind == "logistic" else softmax(scores, axis=-2)
            return probability - target, probability * (1 - probability) + 1e-12
        if self.kind == "gamma":
            return np.maximum(1 - target * np.exp(-scores), -self.clip), np.ones_like(scores)
        damping = 1 / np.maximum(np.abs(scores - target) / self.clip, 1)
        return (scores - target) * damping, damping

    def constant(self, target: np.ndarray, weights: np.ndarray) -> float | np.ndarray:
        """Return a good score for all rows alike."""
        if self.kind == "multinomial":
            return np.log((target @ weights + 0.5) / weights.sum())
        if self.kind == "logistic":  # half a row of each class keeps it finite
            return float(np.log((weights @ target + 0.5) / (weights @ (1 - target) + 0.5)))
        mean = np.average(target, weights=weights)
        return float(mean if self.kind == "huber" else np.log(mean))
