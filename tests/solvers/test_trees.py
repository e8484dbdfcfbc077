from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.tree import DecisionTreeRegressor

from taskwise.solvers.losses import Loss
from taskwise.solvers.ridge import fit_ridge
from taskwise.solvers.trees import Bins, TreeOptions, boost, kernel

SQUARES = Loss("huber")


def fit(values, is_category, y, options, loss=SQUARES, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    bins, folds = Bins.learn(values, weights, np.array(is_category)), np.arange(len(y)) % 3
    binned = bins.transform(values)
    return binned, folds, *boost(bins, binned, y, weights, folds, np.zeros(1), loss, options, 0)


def mixed_rows(n=900):
    """A step in a number, a subset of eight categories, and gaps that act like high values."""
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=n), rng.integers(8, size=n), rng.normal(size=n)])
    values[rng.random(n) < 0.15, 0] = np.nan
    truth = 2.0 * ~(values[:, 0] < 0.5) + 3.0 * np.isin(values[:, 1], [1, 4, 6])
    return values, truth, truth + 0.3 * rng.normal(size=n)


def test_the_first_tree_is_the_one_that_scikit_learn_grows():
    rng = np.random.default_rng(0)
    values, weights = rng.integers(6, size=(300, 3)).astype(float), rng.uniform(1, 2, 300)
    y = np.sin(values[:, 0]) * values[:, 1] + values[:, 2] + 0.1 * rng.normal(size=300)
    exact = TreeOptions(
        7, 1.0, 10, min_hessian=0.5, penalty=0.0, row_share=1.0, column_share=1.0, noise=0.0
    )
    binned, folds, trees, _ = fit(values, [False] * 3, y, exact, weights=weights)
    first = replace(trees, splits=trees.splits[:, :1].copy(), values=trees.values[:, :1].copy())
    seen = folds != 1
    oracle = DecisionTreeRegressor(max_leaf_nodes=7).fit(values[seen], y[seen], weights[seen])
    assert_allclose(first.predict(binned, 1)[seen], oracle.predict(values[seen]), atol=1e-5)


def test_trees_learn_subsets_and_gaps_and_the_arrays_mean_what_the_layout_says():
    values, truth, y = mixed_rows()
    binned, folds, trees, held_out = fit(values, [False, True, False], y, TreeOptions(leaves=4))
    assert np.abs(held_out - truth).mean() < 0.12

    total = np.zeros(len(y))
    for splits, leaf_values in zip(trees.splits[2], trees.values[2], strict=True):
        leaves = np.zeros(len(y), int)
        for new, (leaf, column, cut, kind) in enumerate(splits, start=1):
            moves = np.where(binned[column] == 0, kind == kernel.GAPS_MOVE, binned[column] > cut)
            if kind == kernel.SUBSET:
                moves = np.unpackbits(trees.subsets[cut], bitorder="little")[binned[column]] == 1
            leaves[(leaves == leaf) & moves & (kind != kernel.UNUSED)] = new
        total += leaf_values[leaves]
    assert {kernel.SUBSET, kernel.GAPS_MOVE} <= set(trees.splits[2, :, :, 3].ravel())
    assert_allclose(trees.predict(binned, 2), total)
    assert_allclose(held_out[folds == 2], total[folds == 2])


def test_a_folds_trees_do_not_depend_on_its_own_targets():
    values, _, y = mixed_rows()
    short = TreeOptions(leaves=4, max_trees=10)
    _, folds, trees, _ = fit(values, [False, True, False], y, short)
    other = fit(values, [False, True, False], y + (folds == 0), short)[2]
    assert_array_equal(trees.values[0], other.values[0])
    assert not np.array_equal(trees.values[1], other.values[1])


def test_noise_gets_no_tree_and_damaged_arrays_are_refused():
    values, _, y = mixed_rows()
    noise = np.random.default_rng(1).normal(size=len(y))
    assert fit(values, [False, True, False], noise, TreeOptions())[2].values.size == 0
    binned, _, trees, _ = fit(values, [False, True, False], y, TreeOptions(leaves=4, max_trees=10))
    with pytest.raises(ValueError, match="do not fit together"):
        replace(trees, subsets=trees.subsets[:0])
    with pytest.raises(ValueError, match="a column that the rows do not have"):
        trees.predict(binned[:1])


@pytest.mark.parametrize("loss", [Loss("huber", 1.0), Loss("logistic"), Loss("gamma", 4.0)])
def test_ridge_nears_each_folds_optimum_and_shrinks_a_useless_block(loss):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(3000), rng.normal(size=(3000, 12))])
    score, weights = design[:, :3] @ [0.3, 1.0, -0.5], rng.uniform(0.5, 1.5, 3000)
    target = {
        "huber": score + rng.standard_t(3, 3000),
        "logistic": 1.0 * (score > rng.logistic(size=3000)),
        "gamma": np.exp(score) * rng.gamma(2, 0.5, 3000),
    }[loss.kind]
    folds, blocks = np.arange(3000) % 2, np.array([0, 0, 0] + [1] * 10)
    fitted = fit_ridge(design, blocks, np.array([0, 1]), target, weights, folds, loss)
    for fold in (0, 1):
        kept = weights * (folds != fold)
        free = minimize(lambda b, w=kept: w @ loss.values(target, design @ b), np.zeros(13)).x
        assert_allclose(fitted[fold, :3], free[:3], atol=0.03)
        assert np.abs(fitted[fold, 3:]).sum() < 0.6 * np.abs(free[3:]).sum()
