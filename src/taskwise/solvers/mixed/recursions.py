"""The compiled loops of a process in time. Each makes one pass over the cells, in ``order``.

Coefficients are in that order, and columns in the cells' own. A series starts where its
coefficient on the cell before is zero.
"""

import numpy as np

from ..compiling import compiled

_kernel = compiled(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def accumulate(decay: np.ndarray, values: np.ndarray) -> None:
    """values[k] += decay[k] × values[k − 1], from the first on."""
    for k in range(1, len(values)):
        values[k] += decay[k] * values[k - 1]


@_kernel
def predict_variances(decay: np.ndarray, precision: np.ndarray, variances: np.ndarray) -> None:
    """Turn the innovations' variances into those of each state given the cells before it."""
    for k in range(1, len(variances)):
        before = variances[k - 1]
        variances[k] += decay[k] ** 2 * before / (1 + precision[k - 1] * before)


@_kernel
def innovate(
    order: np.ndarray, decay: np.ndarray, kept: np.ndarray, scale: np.ndarray, columns: np.ndarray
) -> None:
    """Replace each cell by ``scale`` times its error of prediction from the cells before it.

    Of that error, the filtered state leaves the share ``kept``.
    """
    state = np.zeros(columns.shape[1])
    for k in range(len(order)):
        cell, carried, left, factor = columns[order[k]], decay[k], kept[k], scale[k]
        for j in range(len(state)):
            error = cell[j] - carried * state[j]
            state[j] = cell[j] - left * error
            cell[j] = factor * error


@_kernel
def smooth(
    order: np.ndarray,
    decay: np.ndarray,
    own: np.ndarray,
    later: np.ndarray,
    weight: np.ndarray,
    columns: np.ndarray,
) -> None:
    """From the last cell back: own × the cell − later × the sum of weight × the later results."""
    total = np.zeros(columns.shape[1])
    for k in range(len(order) - 1, -1, -1):
        cell, carried, a, b, c = columns[order[k]], decay[k], own[k], later[k], weight[k]
        for j in range(len(total)):
            cell[j] = a * cell[j] - b * total[j]
            total[j] = carried * (total[j] + c * cell[j])


@_kernel
def correlation_forms(
    order: np.ndarray, decay: np.ndarray, gaps: np.ndarray, weight: np.ndarray, columns: np.ndarray
) -> tuple[float, float]:
    """Σ xᵀ R x over x = weight × each column, and its derivative in log φ."""
    earlier, slope = np.zeros(columns.shape[1]), np.zeros(columns.shape[1])
    form = change = 0.0
    for k in range(len(order)):
        cell, carried, gap, factor = columns[order[k]], decay[k], gaps[k], weight[k]
        for j in range(len(earlier)):
            value = factor * cell[j]
            slope[j] = carried * (slope[j] + gap * earlier[j])
            form += value * (value + 2 * carried * earlier[j])
            change += 2 * value * slope[j]
            earlier[j] = carried * earlier[j] + value
    return form, change
