"""What the two pictures of the tasks' effects have in common."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..estimator import model_of
from ..grouped.estimator import GroupedEstimator
from ..solvers.families import FAMILIES
from ..solvers.families.links import Latent
from ._base import Display, find_tasks, require_model
from ._style import name_of, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class EffectsDisplay(Display):
    effects: pd.DataFrame
    _: KW_ONLY
    coverage: float = 0.9
    highlight: Any = None
    highlight_name: str | None = None
    term: Any = None
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: GroupedEstimator,
        *,
        coverage: float = 0.9,
        grouping: Any = None,
        term: Any = None,
        highlight: Any = None,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the ``task_effects`` of a fitted ``AdditiveRegressor`` or ``AdditiveClassifier``."""
        require_model(model, GroupedEstimator, "an AdditiveRegressor or an AdditiveClassifier")
        effects = model.task_effects(coverage, grouping=grouping, term=term)
        find_tasks(effects.index, highlight)  # refuse a wrong label before a figure is opened
        name = scale_name(model, target_name or "the target")
        return cls(
            effects, coverage=coverage, highlight=highlight, term=term, target_name=name
        ).plot(ax)


def scale_name(model: GroupedEstimator, target: str) -> str:
    family = getattr(value := model_of(model), "family", FAMILIES["gaussian"])
    if getattr(value, "order", None) is not None:
        return f"the latent score of {target}"
    if isinstance(family.link, Latent):
        return f"the {'log odds' if family.link.has_ratios else family.link.name} of {target}"
    is_logged = not family.is_location or getattr(value, "log_target", False)
    return f"the log of {target}" if is_logged else target


def effect_label(term: Any, target_name: str | None) -> str:
    if term is None:
        return f"effect on {name_of(target_name, 'the target')}"
    shared = "intercept" if term == "intercept" else f"slope of {shorten(term)}"
    return f"departure from the shared {shared}"


def highlight_entry(tasks: pd.Index, meaning: str | None) -> str:
    """What the legend says of the highlighted tasks: their names, if those are short."""
    names = ", ".join(shorten(task) for task in tasks)
    if len(tasks) > 1 and len(names) > 60:
        return f"{meaning or 'highlighted'} ({len(tasks):,})"
    return f"{meaning}: {names}" if meaning else names
