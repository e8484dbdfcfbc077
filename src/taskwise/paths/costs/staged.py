"""A fitted first stage, and the probabilities of a cost model with or without one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ...solvers.threads import map_threads
from ..core.model import PathModel
from ..first_stage.ensemble import Ensemble
from ..first_stage.kept import Kept
from .family import Costs, flip_points
from .given import Given

_CHUNK = 16_384  # rows scored at once
_MOST_LOG_ODDS = 30.0  # beyond this a probability would round to 1


@dataclass(frozen=True, eq=False)
class Staged:
    scorer: Ensemble | Given  # gives the log odds of the positive class
    kind: str
    path_weight: float  # of the path's flip point in the probability
    kept: Kept | None

    @property
    def classifier(self) -> Any:
        return self.scorer.model if isinstance(self.scorer, Given) else None


def path_inputs(log_odds: np.ndarray) -> pd.DataFrame:
    """What the path sees of each row. On these two it can bend the calibration at either end."""
    log_odds = log_odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    return pd.DataFrame({"log odds": log_odds, "probability": expit(log_odds)})


def probability(model: PathModel[Costs], frame: pd.DataFrame) -> np.ndarray:
    """Return each row's probability of being positive."""
    if model.first_stage is None:
        return flip_points(model, frame)
    return probability_from(model, _log_odds(model, frame))


def probability_from(model: PathModel[Costs], log_odds: np.ndarray) -> np.ndarray:
    """Mix the first stage's probability with the flip point of the path."""
    inputs, weight = path_inputs(log_odds), model.first_stage.path_weight
    chance = inputs["probability"].to_numpy(copy=True)
    return chance + weight * (flip_points(model, inputs) - chance) if weight else chance


def margins(model: PathModel[Costs], frame: pd.DataFrame, costs: np.ndarray) -> np.ndarray:
    """Return the margins of the exact path's machines."""
    if model.first_stage is not None:
        frame = path_inputs(_log_odds(model, frame))
    return model.predict(frame, costs)


def _log_odds(model: PathModel[Costs], frame: pd.DataFrame) -> np.ndarray:
    scorer, x = model.first_stage.scorer, model.schema.encoding.transform(frame)
    if isinstance(scorer, Given):
        return scorer.log_odds(frame)
    chunks = [x[start : start + _CHUNK] for start in range(0, len(x), _CHUNK)]
    return np.concatenate(map_threads(scorer.predict, chunks))
