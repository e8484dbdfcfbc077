"""Held-out probabilities of ordered classes, with a column for each in their order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...tables.data import Data
from ...tables.encoding import Encoding, column_name
from ...tables.tasks import TaskIndex
from ..baselines import class_probabilities
from .outcome import Outcome


def in_order(model: Any, frame: pd.DataFrame, order: Sequence[Any]) -> np.ndarray:
    return model.predict_proba(frame)[:, list(map(model.classes_.tolist().index, order))]


def ordered_baselines(
    train: Data, test: Data, outcome: Outcome, groups: TaskIndex | None, encoding: Encoding
) -> dict[str, np.ndarray]:
    y, n_classes = outcome.numbers(train).astype(int), len(outcome.order)
    known, new = (
        encoding.transform(rows.frame) if encoding.terms else np.zeros((len(rows), 1))
        for rows in (train, test)
    )
    pooled = np.zeros((len(test), n_classes))
    pooled[:, np.unique(y)] = class_probabilities(known, y, train.weights, new)
    if groups is None:
        return {"multinomial regression": pooled}
    found, codes = {"pooled multinomial regression": pooled}, groups.read(test.frame)
    if (codes >= 0).any():
        counts = np.zeros((len(groups) + 1, n_classes))
        np.add.at(counts, (groups.read(train.frame), y), train.weights)
        # One row for each class, at the overall shares, keeps a small group's shares off zero.
        counts += n_classes * counts.sum(axis=0) / counts.sum()
        name = f"shares per {column_name(groups.labels.name)}"
        found[name] = (counts / counts.sum(axis=1, keepdims=True))[codes]
    return found


def surprise(y: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(chances[np.arange(len(y)), y.astype(int)], 1e-15))


def ordered_scores(y: np.ndarray, test: Data, chances: dict[str, np.ndarray]) -> pd.DataFrame:
    """The error is in ranks."""
    rows = [
        {
            "model": name,
            "log_loss": test.mean(surprise(y, each)),
            "accuracy": test.mean(each.argmax(axis=1) == y),
            "rmse": np.sqrt(test.mean((each @ np.arange(each.shape[1]) - y) ** 2)),
        }
        for name, each in chances.items()
    ]
    return pd.DataFrame(rows)
