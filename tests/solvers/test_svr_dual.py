import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.svm import SVR

from taskwise.solvers.svr.dual import DualSolver, Limits, Loss
from taskwise.solvers.svr.kernel import Kernel, KernelColumns, Points

LIMITS = Limits(tol=1e-4, max_iter=10**7, megabytes=100)


def explicit_kernel(kernel, points):
    """The kernel from the paper's feature map, with one shared block and one for each task."""
    coupling, n_tasks, gamma = kernel
    own = [points.features * (points.tasks == task)[:, None] for task in range(n_tasks)]
    mapped = np.hstack([np.sqrt(1 - coupling) * points.features, *own])
    mapped[:, points.features.shape[1] :] *= np.sqrt(coupling * n_tasks)
    return linear_kernel(mapped) if gamma is None else rbf_kernel(mapped, gamma=gamma)


def problem(seed, n_points, n_tasks=5):
    """Repeated rows, tied targets and uneven weights."""
    random = np.random.default_rng(seed)
    points = Points(
        random.normal(size=(n_points, 3)), np.sort(random.integers(0, n_tasks, n_points))
    )
    point_of = np.r_[np.arange(n_points), random.integers(0, n_points, n_points)]
    signal = np.sin(points.features[:, 0]) + 0.3 * points.tasks * points.features[:, 1]
    y = np.round(signal[point_of] + random.normal(size=len(point_of)), 1)
    return points, point_of, y, random.choice([0.5, 1.0, 3.0], len(y))


@pytest.mark.parametrize("gamma", [None, 0.05, 3.0])
@pytest.mark.parametrize("coupling", [0.0, 0.3, 1.0])
def test_closed_form_matches_the_feature_map(coupling, gamma):
    points = problem(0, 40)[0]
    points = points._replace(features=points.features + 0.5)
    kernel = Kernel(coupling, 5, gamma)
    closed = KernelColumns(kernel, points).rows(points)
    assert_allclose(closed, explicit_kernel(kernel, points), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("n_points", "kernel", "loss"),
    [
        (30, Kernel(0.2, 5, 0.1), Loss(10.0, 0.1)),
        (30, Kernel(0.0, 5, None), Loss(0.3, 0.0)),
        (60, Kernel(1.0, 5, 5.0), Loss(100.0, 0.5)),
        (400, Kernel(0.1, 5, 0.3), Loss(2.0, 0.3)),
        (400, Kernel(0.5, 5, None), Loss(0.05, 0.3)),
    ],
)
def test_dual_objective_matches_libsvm(n_points, kernel, loss):
    points, point_of, y, weights = problem(n_points, n_points)
    matrix = explicit_kernel(kernel, points.take(point_of))
    peer = SVR(kernel="precomputed", tol=1e-6, **loss._asdict()).fit(matrix, y, weights)
    beta = np.zeros(len(y))
    beta[peer.support_] = peer.dual_coef_[0]
    expected = beta @ matrix @ beta / 2 - y @ beta + loss.epsilon * np.abs(beta).sum()

    solver = DualSolver(kernel, points, point_of, LIMITS)
    solution = solver.solve(y, weights, loss)
    assert solution.converged
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    assert_allclose(solver.fitted(solution), peer.predict(matrix), atol=5e-3)


def test_a_small_cache_changes_nothing_but_the_work():
    points, point_of, y, weights = problem(1, 400)
    kernel, loss = Kernel(0.1, 5, 0.3), Loss(2.0, 0.3)
    roomy = DualSolver(kernel, points, point_of, LIMITS)
    tight = DualSolver(kernel, points, point_of, LIMITS._replace(megabytes=0.2))
    first, second = (solver.solve(y, weights, loss) for solver in (roomy, tight))
    assert tight.cache.store.nbytes <= 0.2 * 2**20
    assert roomy.cache.n_evaluations <= 400**2 < tight.cache.n_evaluations
    assert second.objective == pytest.approx(first.objective, rel=1e-7)


@pytest.mark.parametrize("change", ["deletion", "smaller C", "larger C", "target"])
def test_warm_start_reaches_the_cold_solution_sooner(change):
    points, point_of, y, weights = problem(2, 500, n_tasks=25)
    solver, loss = DualSolver(Kernel(0.05, 25, 0.3), points, point_of, LIMITS), Loss(2.0, 0.3)
    start = solver.solve(y, weights, loss)
    if change == "deletion":
        weights = weights * (points.tasks[point_of] != 3)
    elif change == "target":
        y = y + 0.001 * points.tasks[point_of]
    else:
        loss = Loss(1.9 if change == "smaller C" else 2.1, 0.3)
    warm, cold = solver.solve(y, weights, loss, start), solver.solve(y, weights, loss)
    assert warm.objective == pytest.approx(cold.objective, rel=1e-7)
    assert abs(warm.multipliers.sum()) < 1e-8
    assert warm.n_iter < cold.n_iter


def test_a_tube_that_holds_every_row_is_centred():
    points, point_of, y, weights = problem(3, 20)
    solution = DualSolver(Kernel(0.1, 5, 1.0), points, point_of, LIMITS).solve(
        y, weights, Loss(1.0, 100.0)
    )
    assert not solution.multipliers.any()
    assert solution.intercept == pytest.approx((y.min() + y.max()) / 2)
