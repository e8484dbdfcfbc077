"""The sparse elimination against the dense posterior of all coefficients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from taskwise.solvers.linearised.effects import Absorbed, Effects
from taskwise.solvers.linearised.loading import Loading, NarrowLevels

N_ROWS = 90


@pytest.fixture
def model():
    """Pupils in classes with slopes, crossed with raters and days. Some rows have no weight."""
    rng = np.random.default_rng(0)
    pupil = rng.permutation(np.arange(N_ROWS) % 24)
    levels = [pupil // 6, rng.integers(0, 7, N_ROWS), pupil, rng.integers(0, 3, N_ROWS)]
    widths = [2, 2, 1, 1]
    groupings = [
        Effects(c, rng.normal(size=(N_ROWS, q))) for c, q in zip(levels, widths, strict=True)
    ]
    precision = rng.uniform(0.5, 2, N_ROWS) * (rng.random(N_ROWS) > 0.1)
    return groupings, precision, rng.normal(size=(N_ROWS, 3))


def covariance(features, precision):
    information = features.T * precision @ features + np.eye(features.shape[1])
    return features @ np.linalg.solve(information, features.T)


def test_solve_is_the_inverse_of_the_marginal_covariance(model):
    groupings, precision, columns = model
    z = np.hstack([each.matrix().toarray() for each in groupings])
    marginal = np.diag(1 / (precision + 0.1)) + z @ z.T
    solved = Absorbed.of(groupings, precision + 0.1).solve(columns)
    assert_allclose(solved, np.linalg.solve(marginal, columns), atol=1e-10)


@pytest.mark.parametrize("deleted", range(4))
@pytest.mark.parametrize(("most_rows", "most_effects"), [(160, 400), (1, 400), (1, 0)])
def test_a_deletion_matches_the_dense_one(model, deleted, most_rows, most_effects, monkeypatch):
    monkeypatch.setattr("taskwise.solvers.linearised.loading._MAX_ROWS", most_rows)
    monkeypatch.setattr("taskwise.solvers.linearised.loading._MAX_DENSE_EFFECTS", most_effects)
    groupings, precision, shared = model
    features = np.hstack([shared, *(each.matrix().toarray() for each in groupings)])
    information = shared.T @ Absorbed.of(groupings, precision).solve(shared) + np.eye(3)
    effects = Absorbed.of(groupings, precision)
    loading = Loading(
        effects, effects.leave(shared @ np.linalg.cholesky(np.linalg.inv(information)))
    )
    pull, weights = np.random.default_rng(1).normal(size=(2, N_ROWS))
    whole, form = covariance(features, precision), loading.form(weights)
    for batch in loading.levels(groupings[deleted].codes):
        found = batch.covariance(-batch.take(precision), batch.take(pull)[:, :, None])[:, :, 0]
        shift = batch.shift(batch.take(pull))
        squares = form.local(shift) + np.vecdot(shift.shared @ form.shared, shift.shared)
        for at, level in enumerate(batch.levels):
            inside = groupings[deleted].codes == level
            expected = covariance(features, precision * ~inside) @ (pull * inside)
            assert_allclose(found[at], expected[batch.rows[at]], atol=1e-9)
            assert squares[at] == pytest.approx(weights @ (whole @ (pull * inside)) ** 2)


def test_long_innermost_levels_match_the_dense_deletion():
    rng = np.random.default_rng(0)
    pupil = rng.permutation(np.repeat(np.arange(4), [20, 22, 23, 25]))
    levels = [pupil // 2, pupil, rng.integers(0, 3, N_ROWS)]
    groupings = [Effects(codes, rng.normal(size=(N_ROWS, 2))) for codes in levels]
    precision, pull = rng.uniform(0.5, 2, N_ROWS), rng.normal(size=N_ROWS)
    features = np.hstack([each.matrix().toarray() for each in groupings])
    batches = list(Loading(Absorbed.of(groupings, precision), np.zeros((N_ROWS, 1))).levels(pupil))
    assert {type(batch) for batch in batches} == {NarrowLevels}
    for batch in batches:
        added = -batch.take(precision)
        found = batch.covariance(added, batch.take(pull)[:, :, None])[:, :, 0]
        variances = batch.effect_variance(added, np.zeros(N_ROWS))
        for at, level in enumerate(batch.levels):
            without, rows = covariance(features, precision * (pupil != level)), batch.rows[at]
            assert_allclose(found[at], (without @ (pull * (pupil == level)))[rows], atol=1e-9)
            assert_allclose(variances[at], without.diagonal()[rows], atol=1e-9)
