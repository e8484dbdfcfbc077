"""The additive model as a plain Gaussian process with an n × n kernel: the tests' oracle."""

import numpy as np
import pandas as pd


def mixed_tasks(seed=0, sizes=(1, 2, 3, 5, 8, 8, 9, 12, 20, 30, 45, 150)):
    """Interleaved tasks of very different sizes and noise, with repeated rows and a category."""
    rng = np.random.default_rng(seed)
    task = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    a, b = rng.normal(size=len(task)).round(1), rng.integers(0, 4, len(task)).astype(float)
    kind = rng.choice(["p", "q", "r"], len(task))
    level, bend = rng.normal(size=(2, len(sizes)))
    y = 10 + level[task] * (1 + 0.5 * a) + np.sin(2 * a) + 0.4 * a * b + (kind == "q")
    y += 0.3 * bend[task] * np.cos(a) + rng.normal(size=len(task)) * np.where(task % 2, 0.3, 0.6)
    return pd.DataFrame({"a": a, "task": task, "b": b, "kind": kind}), y


class DenseProcess:
    """The prior of a fitted model, in the units of y, conditioned on any rows."""

    def __init__(self, model):
        self.model = model = model.model_
        self.center, self.scale = model.target

    def kernel(self, left, right, shared=True):
        model, design = self.model, self.model.design
        a, b = (model.schema.encoding.transform(frame) for frame in (left, right))
        random = model.variances.random[0]
        same = left["task"].to_numpy()[:, None] == right["task"].to_numpy()
        result = same * (design.task_features(a) @ random @ design.task_features(b).T)
        if shared:
            prior = model.variances.shared[design.shared_blocks]
            result += design.shared_features(a) * prior @ design.shared_features(b).T
        return self.scale**2 * result

    def covariance(self, X):
        return self.kernel(X, X) + np.diag(self.model.noise_sd(X) ** 2)

    def predict(self, X, y, new):
        weights = np.linalg.solve(self.covariance(X), y - self.center)
        return self.center + self.kernel(new, X) @ weights

    def posterior_covariance(self, X, new, shared=True):
        cross = self.kernel(new, X, shared)
        return self.kernel(new, new, shared) - cross @ np.linalg.solve(self.covariance(X), cross.T)
