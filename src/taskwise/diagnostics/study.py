"""The component tests of a backfitted model, as the linear smoother of Miller and Zhang."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..solvers.linearised.components import FLATTENING, Fitness, Test
from .layouts import Layout
from .quadratic import Noise, Smoother, by_task, f_test, noise_beside, principal, projection, ridge

MAX_TASK_MEANS = 1_000
# The share of the rows' freedom that fitting the kernel's directions may take from the noise.
ROOM = 0.75


class Model(NamedTuple):
    """A penalised least-squares fit, on rows from which any task means have been removed."""

    effects: Smoother
    hat: Smoother
    penalty: float
    residuals: np.ndarray


class BackfitStudy:
    """The full model as a linear smoother, and the reduced models that it is compared with."""

    def __init__(
        self,
        layout: Layout,
        y: np.ndarray,
        weights: np.ndarray,
        codes: np.ndarray,
        labels: pd.Index,
    ) -> None:
        self.layout, self.codes, self.counts = layout, codes, np.bincount(codes, weights)
        self.n_rows, self.n_tasks, self.weights = weights.sum(), len(self.counts), weights
        self.root, self.labels = np.sqrt(weights)[:, None], labels
        self.ones = self.root / np.linalg.norm(self.root)
        self.y = self._centred(y[:, None])[:, 0]
        centred = self._centred(layout.linear)
        self.lengths = np.where(np.ptp(layout.linear, axis=0) > 0, _lengths(centred), np.inf)
        self.x = centred / self.lengths
        # The straight line of a column in both parts belongs to the linear one.
        lines = projection(np.hstack([self.ones, self.x[:, layout.also_smooth]]))
        self.features = lines.leave(self.root * layout.smooth)

        self.nothing = Smoother(np.zeros((len(y), 0)), np.zeros(0))
        self.levels = by_task(np.sqrt(weights / self.counts[codes])[:, None], codes, self.n_tasks)
        self.means = Smoother(self.levels, np.ones(self.n_tasks))
        effects = self.means if layout.task_means else self.nothing
        self.full = self._fit(effects, self.x, self.features)
        self.noise = self._estimate_noise(self.full)

    def tests(self) -> dict[str, Test]:
        return {"linear": self._linear(), "smooth": self._smooth(), "tasks": self._tasks()}

    def fitness(self, part: str) -> tuple[Fitness, Fitness]:
        """Of the fit without the part ``"linear"``, ``"smooth"`` or ``"tasks"``, and with it."""
        effects, x, features, fits = self.full.effects, self.x, self.features, [self.full]
        if part == "smooth":
            without = self._fit(effects, x, features[:, :0])
        elif part == "linear":
            without = self._fit(self.nothing, x[:, :0], features)
        else:
            without = self._fit(self.nothing, x, self.root * self.layout.pooled)
            fits.append(self._fit(self.means, x, features))  # the model may ignore the tasks
        within = min(map(self._fitness, fits), key=lambda each: each.criteria(self.n_rows)[0])
        return self._fitness(without), within

    def _fitness(self, model: Model) -> Fitness:
        deviance = self.n_rows * np.log(max(model.residuals @ model.residuals, 1e-300))
        return Fitness(deviance, model.effects.shares.sum() + model.hat.shares.sum())

    def _linear(self) -> Test:
        smoother = self._partial_smoother()
        if self.layout.task_means:
            return f_test(self.levels, smoother.twice(), self.y, self.noise)
        basis = projection(smoother.leave(self.x)).basis
        return f_test(basis, smoother, self.y, self.noise) if basis.size else Test()

    def _smooth(self) -> Test:
        # Tasks at different levels must not pass for a curve, even where the model ignores them.
        if self.full.effects is self.nothing and 1 < self.n_tasks <= self.n_rows / 2:
            within = self._fit(self.means, self.x, self.features)
            if len(within.hat.shares) > np.sum(within.hat.shares == 1):
                return self._smooth_test(within)
        return self._smooth_test(self.full)

    def _smooth_test(self, full: Model) -> Test:
        effects = full.effects
        reduced = self._fit(effects, self.x, self.features[:, :0])
        reference = float(np.sum((self.root * self.layout.smooth) ** 2))
        basis, sizes = principal(reduced.hat.leave(effects.leave(self.features)), reference)
        if not len(sizes):
            return Test()
        y, flat = effects.leave(self.y), FLATTENING * sizes.max()
        weights = sizes / (sizes + flat)
        # Residuals that held the directions under test would rise with the statistic, and the test
        # would reject too seldom. So the noise is what is left once they are fitted, if rows allow.
        hat = reduced.hat.joined(Smoother(basis, weights))
        if flat < full.penalty and hat.twice().shares.sum() < ROOM * self._rows_left(effects):
            full = Model(effects, hat, flat, hat.leave(y))
        return f_test(basis * np.sqrt(weights), reduced.hat, y, self._estimate_noise(full))

    def _tasks(self) -> Test:
        if self.n_tasks < 2:
            return Test()
        layout, codes, y, n = self.layout, self.codes, self.y, self.n_rows
        hat, _ = ridge(np.hstack([self.ones, self.x]), self.root * layout.pooled, y, n, None)
        # Half of the weight is on the tasks' levels, and half is shared among their slopes.
        total = _lengths(self._centred(layout.varying))
        within = self.means.leave(self.root * layout.varying)
        moving = (np.ptp(layout.varying, axis=0) > 0) & (_lengths(within, 0.0) > 1e-8 * total)
        slopes = within[:, moving] / _lengths(within[:, moving])
        own = np.hstack([self.root, slopes * np.sqrt(n / max(1, moving.sum()))])
        directions = by_task(own / np.sqrt(self.counts[codes])[:, None], codes, self.n_tasks)
        return f_test(
            directions, hat.twice(), y, noise_beside(own, hat, y, self.counts, self.noise)
        )

    def coefficients(self) -> pd.DataFrame:
        """Eq. 7, with Speckman's covariance in place of Eq. 8."""
        names = pd.Index([term.name for term in self.layout.terms], name="term")
        x, units = self.x, self.lengths * [term.scale for term in self.layout.terms]
        if self.layout.task_means:
            if self.n_tasks > MAX_TASK_MEANS:
                raise ValueError(
                    f"Task means are tested one by one for at most {MAX_TASK_MEANS:,} tasks, and "
                    f"there are {self.n_tasks:,}. Use AdditiveRegressor and its task_effects()."
                )
            names, units = self.labels, np.full(self.n_tasks, np.sqrt(self.n_rows))
            x = self.levels.toarray() * np.sqrt(self.counts / self.n_rows)
        smoother = self._partial_smoother()
        left, sizes, right = np.linalg.svd(smoother.leave(x), False)
        kept = sizes > 1e-8 * max(1.0, sizes.max(initial=0.0))
        # Each column of ``loadings`` is the weights that one estimate puts on the rows.
        loadings = smoother.leave(left[:, kept] / sizes[kept] @ right[kept]) / units
        if not self.layout.task_means:
            loadings[:, np.sum(right[kept] ** 2, axis=0) < 1 - 1e-6] = np.nan
        estimate = self.y @ loadings
        se = np.sqrt(self.noise.variances[self.codes] @ loadings**2)
        dof = np.array([self.noise.satterthwaite(column**2) for column in loadings.T])
        statistic = estimate / np.where(se > 0, se, np.nan)
        table = {"estimate": estimate, "se": se, "statistic": statistic}
        return pd.DataFrame({**table, "p_value": 2 * stats.t.sf(abs(statistic), dof)}, names)

    def _centred(self, columns: np.ndarray) -> np.ndarray:
        return self.root * (columns - self.weights @ columns / self.n_rows)

    def _fit(self, effects: Smoother, x: np.ndarray, features: np.ndarray) -> Model:
        y, fixed = effects.leave(self.y), effects.leave(np.hstack([self.ones, x]))
        n = self._rows_left(effects)
        hat, penalty = ridge(fixed, effects.leave(features), y, n, self.layout.penalty)
        return Model(effects, hat, penalty, hat.leave(y))

    def _rows_left(self, effects: Smoother) -> float:
        return self.n_rows - np.sum(effects.shares == 1)

    def _partial_smoother(self) -> Smoother:
        """S of Eq. 7: the smooth part and an intercept, at the full model's penalty."""
        return ridge(self.ones, self.features, self.y, self.n_rows, self.full.penalty)[0]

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


def _lengths(columns: np.ndarray, if_zero: float = 1.0) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths == 0, if_zero, lengths)
