"""A model of more than two classes. It is a first stage alone, since costs then have no path."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import softmax

from ...inspection.scores import RowScores, score_probabilities
from ...tables.data import Data
from ...tables.schema import Schema
from ..core.drivers import Probe, find_changes, held_out_scores, tabulate
from ..core.model import require_rows
from ..core.stage import FirstStage

MAX_CLASSES = 50


@dataclass(frozen=True, eq=False)
class ManyClassModel:
    schema: Schema
    first_stage: FirstStage[Any, Any]
    classes: np.ndarray

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("family", "features", "path", "representation"):
            raise AttributeError(only_for_two("A path over the costs, with its attributes,", self))
        raise AttributeError(name)

    def probabilities(self, frame: pd.DataFrame) -> np.ndarray:
        scores = self.first_stage.predict(frame, self.schema.encoding.transform(frame))
        return softmax(scores.T, axis=1)

    def probe(self) -> Probe:
        stored = require_rows(self.first_stage.stored, "Reading a model's drivers")
        scores = held_out_scores(self.first_stage, self.schema, stored)

        def predict(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return softmax(scores(table, rows).T, axis=1)

        def log_loss(chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return -np.log(chances[np.arange(len(rows)), stored.y[rows].astype(int)] + 1e-15)

        encoding = self.schema.encoding
        return Probe(encoding, stored.table, stored.weights, predict, log_loss, stored.groupings)

    def score_out_of_fold(self, training: Data) -> RowScores | None:
        """Score the stored rows, if the first stage has a model for each fold."""
        if self.first_stage.ensembles is None or (stored := self.first_stage.stored) is None:
            return None
        probe, rows = self.probe(), np.arange(len(stored.y))
        own = probe.predict(stored.table, rows)[rows, stored.y.astype(int)]
        return score_probabilities(stored.as_data(stored.y, training), own)

    def drivers(self, random_state: Any) -> pd.DataFrame:
        """Judge the columns by log loss. A column's change is that of the class it raises most."""
        probe = self.probe()
        changes = find_changes(probe, are_classes=True)
        largest = [each._replace(change=each.change.max(keepdims=True)) for each in changes]
        labels = {each.column.name: self.classes[each.change.argmax()] for each in changes}
        table = tabulate(probe, largest, random_state)
        return table.assign(label=table.index.map(labels))


def only_for_two(subject: str, model: ManyClassModel) -> str:
    return (
        f"{subject} has a meaning only for two classes, and this model has {len(model.classes)}. "
        "Decide with predict(X, costs=...), or fit one class against the rest."
    )
