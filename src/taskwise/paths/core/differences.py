"""Effects read from predictions for altered rows, and the terms whose effects cannot be told."""

import numpy as np

from ...progress import track
from ...warnings import DataWarning, warn
from ...wording import quote
from .drivers import Probe
from .model import PathModel
from .tuning import thin

_MOVED_CELLS = 30_000  # rows times terms


def term_differences(probe: Probe, terms: list[int], n_points: int) -> np.ndarray:
    """Return the effects of the terms at these positions, with shape (n_points, n_terms)."""
    rows = _moved_rows(probe, terms)
    differences = [
        np.average(_differences(probe, rows, rows, at), 0, probe.weights[rows])
        for at in track(terms, "Moving each term")
    ]
    return np.reshape(differences, (len(terms), n_points)).T


def with_model_errors(
    errors: np.ndarray, probe: Probe, terms: list[int], folds: np.ndarray, regress: np.ndarray
) -> np.ndarray:
    """Add to the ``errors`` of a linear correction those that it cannot see.

    The correction cancels the part of a model's noise that is linear: ``regress`` times its
    predictions. The rest is measured by the jackknife over the models of the ``folds``. And an
    effect that differs by row is an average over a sample of them.
    """
    rows, members = _moved_rows(probe, terms), np.unique(folds, return_index=True)[1]
    shares, n_folds = probe.weights[rows] / probe.weights[rows].sum(), len(members)
    moved, fitted_without = np.tile(rows, n_folds), np.repeat(members, len(rows))
    lines = np.array(
        [regress @ probe.predict(probe.table, np.full(len(folds), each)) for each in members]
    )
    variances = []
    for place, at in enumerate(track(terms, "Moving each term in each fold")):
        changes = _differences(probe, moved, fitted_without, at).reshape(n_folds, len(rows), -1)
        by_fold, by_row = shares @ changes, changes.mean(axis=0)
        jackknife = (n_folds - 1) * np.var(by_fold - lines[:, place], axis=0)
        sampling = shares**2 @ (by_row - by_fold.mean(axis=0)) ** 2
        variances.append(errors[:, place] ** 2 + jackknife + sampling)
    return np.sqrt(np.reshape(variances, errors.T.shape)).T


def _moved_rows(probe: Probe, terms: list[int]) -> np.ndarray:
    return thin(len(probe.table), int(np.clip(_MOVED_CELLS // max(len(terms), 1), 200, 1_000)))


def _differences(probe: Probe, rows: np.ndarray, unseen: np.ndarray, at: int) -> np.ndarray:
    """Return each row's slope in a term over about a standard deviation, or its step in a level.

    A row is predicted by a model that has not seen the one at its place in ``unseen``.
    """
    terms, weights = probe.encoding.terms, probe.weights[rows]
    term, lower, upper, step = terms[at], probe.table[rows], probe.table[rows], 1.0
    if term.kind == "numeric":
        values = np.unique(probe.table[:, at])
        # Trees know nothing between the values that they saw, so a step ends on one of those.
        half = max(probe.table[:, at].std() / 2, 1e-9)
        below = np.searchsorted(values, lower[:, at] - half, "right") - 1
        above = np.searchsorted(values, lower[:, at] + half)
        lower[:, at], upper[:, at] = (
            values.take(below, mode="clip"),
            values.take(above, mode="clip"),
        )
        step = term.scale * np.average(upper[:, at] - lower[:, at], weights=weights) or np.inf
    else:
        for index, other in enumerate(terms):
            if other.column == term.column and other.kind in (term.kind, "missing"):
                lower[:, index] = other.is_reference - other.center
                upper[:, index] = (index == at) - other.center
    after, before = np.split(probe.predict(np.vstack([upper, lower]), np.tile(unseen, 2)), 2)
    return (after - before) / step


def unidentified(design: np.ndarray, weights: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Mark the contrasts that other coefficients could stand in for, with the same fit."""
    centred = (design - np.average(design, 0, weights)) * np.sqrt(weights)[:, None]
    sizes = np.linalg.norm(centred, axis=0)
    sizes = np.where(np.ptp(design, axis=0) > 0, sizes, np.inf)
    values, axes = np.linalg.eigh((centred / sizes).T @ (centred / sizes))
    scaled = contrasts / np.where(np.isinf(sizes), 1.0, sizes)
    lost = np.linalg.norm(scaled @ axes[:, values < 1e-10], axis=1)
    return lost >= 1e-4 * np.linalg.norm(scaled, axis=1)


def unidentified_terms(model: PathModel) -> list[str]:
    """Name the terms that are constant, or a combination of others, in the stored rows."""
    terms, rows = model.schema.encoding.terms, model.stored_rows()
    shown = [at for at, term in enumerate(terms) if not term.is_reference]
    if rows is None or not shown:
        return []
    lost = unidentified(rows[0][:, shown], rows[1], np.eye(len(shown)))
    return [terms[at].name for at, is_lost in zip(shown, lost, strict=True) if is_lost]


def warn_unidentified(names: list[str]) -> None:
    if names:
        warn(
            f"Not identified: {quote(names)}. Each is constant or a combination of other columns, "
            "so the rows cannot tell its effect from theirs. Drop all but one of such columns.",
            DataWarning,
        )
