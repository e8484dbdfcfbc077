"""The probabilities of a cost model, with or without a first stage."""

import numpy as np
import pandas as pd
from scipy.special import expit

from ...wrappers.protocols import Learner
from ..core.model import PathModel
from .external import ExternalClassifier
from .family import Costs, flip_points
from .many import ManyClassModel

_MOST_LOG_ODDS = 30.0  # beyond this a probability would round to 1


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
    inputs, weight = path_inputs(log_odds), model.family.path_weight
    chance = inputs["probability"].to_numpy(copy=True)
    return chance + weight * (flip_points(model, inputs) - chance) if weight else chance


def margins(model: PathModel[Costs], frame: pd.DataFrame, costs: np.ndarray) -> np.ndarray:
    """Return the margins of the exact path's machines."""
    if model.first_stage is not None:
        frame = path_inputs(_log_odds(model, frame))
    return model.predict(frame, costs)


def _log_odds(model: PathModel[Costs], frame: pd.DataFrame) -> np.ndarray:
    assert model.first_stage is not None
    return model.first_stage.predict(frame, model.schema.encoding.transform(frame))[0]


def first_stage_kind(model: PathModel[Costs] | ManyClassModel) -> str | None:
    if (stage := model.first_stage) is None:
        return None
    return stage.ensembles.kind if stage.ensembles else "classifier"


def first_stage_classifier(model: PathModel[Costs] | ManyClassModel) -> Learner | None:
    base = model.first_stage and model.first_stage.base
    return base.model if isinstance(base, ExternalClassifier) else None
