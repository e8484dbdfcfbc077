"""The full and reduced models behind the component tests, as linear smoothers."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .layouts import Layout
from .quadratic import (
    Noise,
    Smoother,
    by_task,
    f_test,
    noise_beside,
    principal,
    projection,
    ridge,
    whitening,
)

MAX_TASK_MEANS = 1_000
# The test of f = 0 weighs alike the kernel's directions down to this share of the largest.
FLATTENING = 0.01
# The share of the rows' freedom that fitting those directions may take from the noise estimate.
ROOM = 0.75
UNTESTED = (np.nan,) * 4


class Model(NamedTuple):
    """A penalised least-squares fit, on rows from which the tasks' effects have been removed."""

    effects: Smoother
    hat: Smoother
    penalty: float
    residuals: np.ndarray


class Study:
    """The full model as a linear smoother, and the reduced models that it is compared with."""

    def __init__(
        self, layout: Layout, y: np.ndarray, weights: np.ndarray, codes: np.ndarray
    ) -> None:
        self.layout, self.codes, self.counts = layout, codes, np.bincount(codes, weights)
        self.n, self.n_tasks, self.weights = weights.sum(), len(self.counts), weights
        self.root = (np.sqrt(weights) / layout.noise_sd)[:, None]
        self.ones = self.root / np.linalg.norm(self.root)
        self.y = self._centred(y[:, None])[:, 0]
        centred = self._centred(layout.linear)
        self.lengths = np.where(np.ptp(layout.linear, axis=0) > 0, _lengths(centred), np.inf)
        self.x = centred / self.lengths
        # The straight line of a column in both parts belongs to the linear one.
        lines = projection(np.hstack([self.ones, self.x[:, layout.also_smooth]]))
        self.features = lines.leave(self.root * layout.smooth)

        self.nothing = self.random = Smoother(np.zeros((len(y), 0)), np.zeros(0))
        if layout.effects.size and self.n_tasks > 1:
            self.random = whitening(self.root * layout.effects, codes, self.n_tasks)
        self.levels = by_task(np.sqrt(weights / self.counts[codes])[:, None], codes, self.n_tasks)
        self.means = Smoother(self.levels, np.ones(self.n_tasks))
        effects = self.means if layout.task_means else self.random
        self.full = self._fit(effects, self.x, self.features)
        self.noise = self._estimate_noise(self.full)

    def linear(self) -> tuple[float, ...]:
        smoother, y = self._partial_smoother(), self.random.leave(self.y)
        if self.layout.task_means:
            test = f_test(self.levels, smoother.twice(), y, self.noise)
        else:
            basis = projection(smoother.leave(self.random.leave(self.x))).basis
            if not basis.size:
                return UNTESTED
            test = f_test(basis, smoother, y, self.noise, self._between(basis).mean())
        return self._row(test, self._fit(self.random, self.x[:, :0], self.features), self.full)

    def smooth(self) -> tuple[float, ...]:
        # Tasks at different levels must not pass for a curve, even where the model ignores them.
        if self.full.effects is self.nothing and 1 < self.n_tasks <= self.n / 2:
            within = self._fit(self.means, self.x, self.features)
            if len(within.hat.shares) > np.sum(within.hat.shares == 1):
                return self._smooth_test(within)
        return self._smooth_test(self.full)

    def _smooth_test(self, full: Model) -> tuple[float, ...]:
        effects = full.effects
        reduced = self._fit(effects, self.x, self.features[:, :0])
        reference = float(np.sum((self.root * self.layout.smooth) ** 2))
        basis, sizes = principal(reduced.hat.leave(effects.leave(self.features)), reference)
        if not len(sizes):
            return UNTESTED
        y, flat = effects.leave(self.y), FLATTENING * sizes.max()
        weights = sizes / (sizes + flat)
        # Residuals that held the directions under test would rise with the statistic, and the test
        # would reject too seldom. So the noise is what is left once they are fitted, if rows allow.
        wide, hat = full, reduced.hat.joined(Smoother(basis, weights))
        if flat < full.penalty and hat.twice().shares.sum() < ROOM * self._rows_left(effects):
            wide = Model(effects, hat, flat, hat.leave(y))
        test = f_test(basis * np.sqrt(weights), reduced.hat, y, self._estimate_noise(wide))
        return self._row(test, reduced, full)

    def tasks(self) -> tuple[float, ...]:
        if self.n_tasks < 2:
            return UNTESTED
        layout, codes = self.layout, self.codes
        reduced = self._fit(self.nothing, self.x, self.root * layout.pooled)
        # Back in the units of y: weights estimated for each task would inflate this statistic.
        sd = layout.noise_sd[:, None]
        fixed, y = sd * np.hstack([self.ones, self.x]), layout.noise_sd * self.y
        hat, _ = ridge(fixed / _lengths(fixed), sd * self.root * layout.pooled, y, self.n, None)
        task_sd = np.bincount(codes, layout.noise_sd) / np.bincount(codes)
        noise = self.noise._replace(variances=self.noise.variances * task_sd**2)
        # Half of the weight is on the tasks' levels, and half is shared among their slopes.
        level = np.sqrt(self.weights)[:, None]
        total = _lengths(sd * self._centred(layout.varying))
        within = self.means.leave(level * layout.varying)
        moving = (np.ptp(layout.varying, axis=0) > 0) & (_lengths(within, 0.0) > 1e-8 * total)
        slopes = within[:, moving] / _lengths(within[:, moving])
        features = np.hstack([level, slopes * np.sqrt(self.n / max(1, moving.sum()))])
        directions = by_task(features / np.sqrt(self.counts[codes])[:, None], codes, self.n_tasks)
        test = f_test(
            directions, hat.twice(), y, noise_beside(features, hat, y, self.counts, noise)
        )
        # A model with no part of its own for each task is compared with one that has their means.
        alike = self.full.effects is self.nothing and layout.pooled is layout.smooth
        full = self._fit(self.means, self.x, self.features) if alike else self.full
        return self._row(test, reduced, full)

    def coefficients(self, labels: pd.Index) -> pd.DataFrame:
        """Eq. 7, with Speckman's covariance in place of Eq. 8."""
        names = pd.Index([term.name for term in self.layout.terms], name="term")
        x, units = self.x, self.lengths * [term.scale for term in self.layout.terms]
        if self.layout.task_means:
            if self.n_tasks > MAX_TASK_MEANS:
                raise ValueError(
                    f"Task means are tested one by one for at most {MAX_TASK_MEANS:,} tasks, and "
                    f"there are {self.n_tasks:,}. Use AdditiveRegressor and its task_effects()."
                )
            names, units = labels, np.full(self.n_tasks, np.sqrt(self.n))
            x = self.levels.toarray() * np.sqrt(self.counts / self.n)
        smoother = self._partial_smoother()
        left, sizes, right = np.linalg.svd(smoother.leave(self.random.leave(x)), False)
        kept = sizes > 1e-8 * max(1.0, sizes.max(initial=0.0))
        # Each column of ``loadings`` is the weights that one estimate puts on the rows.
        loadings = smoother.leave(left[:, kept] / sizes[kept] @ right[kept]) / units
        if not self.layout.task_means:
            loadings[:, np.sum(right[kept] ** 2, axis=0) < 1 - 1e-6] = np.nan
        estimate = self.random.leave(self.y) @ loadings
        se = np.sqrt(self.noise.variances[self.codes] @ loadings**2)
        dof = np.array([self.noise.satterthwaite(column**2) for column in loadings.T])
        dof = 1 / (1 / dof + self._between(loadings / _lengths(loadings)))
        statistic = estimate / np.where(se > 0, se, np.nan)
        table = {"estimate": estimate, "se": se, "statistic": statistic}
        return pd.DataFrame({**table, "p_value": 2 * stats.t.sf(abs(statistic), dof)}, names)

    def _centred(self, columns: np.ndarray) -> np.ndarray:
        return self.root * (columns - self.weights @ columns / self.n)

    def _fit(self, effects: Smoother, x: np.ndarray, features: np.ndarray) -> Model:
        y, fixed = effects.leave(self.y), effects.leave(np.hstack([self.ones, x]))
        n = self._rows_left(effects)
        hat, penalty = ridge(fixed, effects.leave(features), y, n, self.layout.penalty)
        return Model(effects, hat, penalty, hat.leave(y))

    def _rows_left(self, effects: Smoother) -> float:
        return self.n - np.sum(effects.shares == 1)

    def _partial_smoother(self) -> Smoother:
        """S of Eq. 7: the smooth part and an intercept, at the full model's penalty."""
        ones, features = self.random.leave(self.ones), self.random.leave(self.features)
        return ridge(ones, features, self.y, self.n, self.full.penalty)[0]

    def _estimate_noise(self, model: Model) -> Noise:
        effects, hat, _, residuals = model
        used = hat.basis**2 @ hat.twice().shares
        dof = self.counts - (effects is self.means) - np.bincount(self.codes, used)
        squares = np.bincount(self.codes, residuals**2)
        if dof.sum() < 1 or squares.sum() < 1e-20 * (self.y @ self.y):
            raise ValueError(
                "The model fits these rows exactly, so nothing is left from which to estimate "
                "the noise. Use more rows or fewer columns."
            )
        # A task with hardly any residual freedom has no variance of its own to speak of.
        free = dof > min(0.5, dof.max() / 2)
        pooled = squares.sum() / dof.sum()
        variances = np.where(free, squares / np.where(free, dof, 1.0), pooled)
        return Noise(self.codes, variances, dof * free)

    def _between(self, directions: np.ndarray) -> np.ndarray:
        """What the random effects add to 1 / dof: their variances rest on m tasks, not n rows."""
        share = self.random.twice().shares @ (self.random.basis.T @ directions) ** 2
        return share**2 / max(1, self.n_tasks - 1)

    def _row(self, test: tuple[float, float], reduced: Model, full: Model) -> tuple[float, ...]:
        if np.isnan(test[0]):
            return UNTESTED
        misfit, dof = np.subtract(self._criterion(reduced), self._criterion(full))
        return (*test, misfit + 2 * dof, misfit + np.log(self.n) * dof)

    def _criterion(self, model: Model) -> tuple[float, float]:
        """The deviance given the fitted effects, and the trace of the hat matrix."""
        effects, hat, _, residuals = model
        deviance = self.n * np.log(max(np.sum(effects.leave(residuals) ** 2), 1e-300))
        shared = hat.shares @ np.sum(effects.leave(hat.basis) ** 2, axis=0)
        return deviance, effects.twice().shares.sum() + shared


def _lengths(columns: np.ndarray, if_zero: float = 1.0) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths == 0, if_zero, lengths)
