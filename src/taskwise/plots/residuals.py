"""Residuals against the fit, and against the normal quantiles that they should follow."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import is_classifier

from ..estimator import model_of, weight_kind_of
from ..grouped.estimator import GroupedEstimator
from ..grouped.held_out import errors_beside_process
from ..grouped.model import GroupedModel, on_fitted_scale
from ..tables.data import Data
from ._base import Display, require_model
from ._style import BLUE, MUTED, ORANGE, divide, inches, label_axes, legend_below, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 5_000
_NARROW = 5.0  # inches, below which the panels are stacked
_FARTHEST = 1e-12  # of a probability from 0 or 1


@dataclass(eq=False, repr=False)
class ResidualDisplay(Display):
    """Whether the noise is as the model takes it: even along the fit, and of the assumed shape.

    The two panels divide the room of ``ax`` between them.

    Parameters
    ----------
    residuals : DataFrame
        One row a row of data: ``fitted``, and a ``residual`` that is standard normal if the model
        is right.
    target_name : str, optional
        What the fitted values are of.

    Attributes
    ----------
    axes_ : list of Axes
        The residuals against the fit, and the quantile plot.
    """

    residuals: pd.DataFrame
    _: KW_ONLY
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: GroupedEstimator,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        random_state: int = 0,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a fitted ``AdditiveRegressor`` or ``AdditiveClassifier`` on these rows.

        Gaussian residuals are divided by their standard deviation. Other families get quantile
        residuals, which for counts and classes are randomised with ``random_state``.
        """
        require_model(model, GroupedEstimator, "an AdditiveRegressor or an AdditiveClassifier")
        value, labels, kind = model_of(model), is_classifier(model), weight_kind_of(model)
        rows = Data.read(X, y, sample_weight, labels=labels, schema=value.schema, weight_kind=kind)
        residuals, name = find_residuals(
            value, replace(rows, target=target_name or rows.target), random_state
        )
        return cls(residuals, target_name=name).plot(ax)

    def height(self, width: float) -> float:
        return 6.2 if width < _NARROW else 3.7

    def _draw(self, ax: "Axes") -> None:
        shape = (2, 1) if inches(ax)[0] < _NARROW else (1, 2)
        self.axes_ = along, quantiles = divide(ax, *shape, 2)
        table = self.residuals.sort_values("fitted", kind="stable")
        fitted, residual = table["fitted"].to_numpy(), table["residual"].to_numpy()
        order, n_rows = np.argsort(residual), len(residual)
        # A sample of a crowd, but always with the rows that lie farthest out.
        shown = np.random.default_rng(0).permutation(n_rows)[:_MOST_DOTS]
        ranks = np.unique([*shown, *range(min(n_rows, 50)), *range(max(n_rows - 50, 0), n_rows)])
        crowd = np.sqrt(len(ranks))
        style: dict[str, Any] = {"color": BLUE, "mew": 0, "ms": np.clip(55 / crowd, 1.8, 4)}
        style["rasterized"] = len(ranks) > 500

        if fitted[0] > 0 and fitted[-1] > 5 * np.median(fitted):  # most would crowd the left edge
            along.set_xscale("log")
            along.xaxis.set_major_formatter("{x:,.12g}")
            along.tick_params(axis="x", which="minor", labelbottom=False)
        along.axhline(0, color=MUTED, linewidth=0.8)
        faint = float(np.clip(14 / crowd, 0.2, 0.7))
        along.plot(fitted[order[ranks]], residual[order[ranks]], "o", alpha=faint, **style)
        bins = np.array_split(np.arange(n_rows), int(np.clip(n_rows // 40, 1, 12)))
        middles = [np.median(fitted[each]) for each in bins]
        bands = np.array([np.quantile(residual[each], [0.1, 0.5, 0.9]) for each in bins])
        lines = along.plot(middles, bands, color=ORANGE, linewidth=1.2) if len(bins) > 2 else []
        label_axes(along, f"fitted {name_of(self.target_name, 'value')}", "standardised residual")
        legend_below(along, [(line, "10%, 50% and 90% of rows") for line in lines[:1]])

        expected = ndtri((ranks + 0.5) / n_rows)
        (ideal,) = quantiles.plot(
            expected[[0, -1]], expected[[0, -1]], color=MUTED, lw=1.1, ls=(0, (5, 2.5))
        )
        quantiles.plot(expected, residual[order[ranks]], "o", **style)
        label_axes(quantiles, "normal quantile", "residual, in order")
        legend_below(quantiles, [(ideal, "if the model is right")])


def find_residuals(model: GroupedModel, rows: Data, seed: int) -> tuple[pd.DataFrame, str]:
    """Return the fitted values with their residuals, and what the former are of."""
    inner, rows = on_fitted_scale(model, rows)
    fitted, family = inner.predict(rows.frame), getattr(inner, "family", None)
    if getattr(inner, "states", None) is not None and inner.family.is_gaussian:
        fitted, residual = errors_beside_process(inner, rows)
    elif family is None or family.is_gaussian:
        precision = rows.weights if rows.weight_kind == "precision" else 1.0
        residual = (rows.y - fitted) * np.sqrt(precision) / inner.noise_sd(rows.frame)
    else:
        family, scale = inner.reader.family_of(rows.frame), inner.target.scale
        at = inner.outcome(rows) / scale, inner.reader.size(rows.frame), fitted / scale
        level = family.cdf(*at)
        if family.has_zeros:  # anywhere in the step of the distribution function at y
            step = level - family.cdf_below(*at)
            level = level - step * np.random.default_rng(seed).random(len(step))
        residual = ndtri(np.clip(level, _FARTHEST, 1 - _FARTHEST))
    name = rows.target if inner is model else f"log {rows.target}"
    if getattr(inner, "order", None) is not None:
        fitted, name = fitted + 1, f"rank of {name}"
    return pd.DataFrame({"fitted": fitted, "residual": residual}), name
