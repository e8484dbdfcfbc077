"""One Display class a picture.

``from_estimator`` computes and draws, the constructor only stores, and ``plot(ax=None)`` draws
again. Matplotlib is imported when something is drawn, and showing or saving is left to the caller.
"""

from .backtest import BacktestDisplay
from .calibration import CalibrationDisplay
from .cost_curve import CostCurveDisplay
from .drivers import DriversDisplay
from .effect_path import EffectPathDisplay
from .explanation import ExplanationDisplay
from .forecast import ForecastDisplay
from .funnel import FunnelDisplay
from .gains import GainsDisplay
from .influence_density import InfluenceDensityDisplay
from .means import MeansDisplay
from .quantile_fan import QuantileFanDisplay
from .representation import RepresentationDisplay
from .residuals import ResidualDisplay
from .shift import ShiftDisplay
from .task_curves import TaskCurvesDisplay
from .task_effects import TaskEffectsDisplay
from .task_influence import TaskInfluenceDisplay

__all__ = [
    "BacktestDisplay",
    "CalibrationDisplay",
    "CostCurveDisplay",
    "DriversDisplay",
    "EffectPathDisplay",
    "ExplanationDisplay",
    "ForecastDisplay",
    "FunnelDisplay",
    "GainsDisplay",
    "InfluenceDensityDisplay",
    "MeansDisplay",
    "QuantileFanDisplay",
    "RepresentationDisplay",
    "ResidualDisplay",
    "ShiftDisplay",
    "TaskCurvesDisplay",
    "TaskEffectsDisplay",
    "TaskInfluenceDisplay",
]
