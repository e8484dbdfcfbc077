"""AIC and BIC from the same statistic as the p-value, so that the three tell one story."""

import numpy as np
from scipy.special import betaincinv, chdtri

from ..solvers.linearised.components import Test


def with_criteria(test: Test, n_rows: float) -> tuple[float, float, float, float]:
    """The statistic, its p-value, and the rise in AIC and in BIC when the part is left out.

    The deviance is that of the general linear F test with the same p-value. A part of k
    directions may be fitted freely, with k parameters, or shrunk under one variance, which is one
    parameter; the better of the two counts. So AIC favours a part whenever p < 0.05, and never
    when p > 0.2, however large k is.
    """
    statistic, p_value, k, dof = test
    if np.isnan(statistic):
        return np.nan, np.nan, np.nan, np.nan
    k, dof = max(k, 1.0), max(dof, 1.0)
    unexplained = betaincinv(dof / 2, k / 2, p_value) if p_value > 1e-100 else 0.0
    misfit = -np.log(unexplained) if unexplained > 0 else np.log1p(k * statistic / dof)
    deviance = (dof + k + 1) * misfit
    if p_value > 1e-100:  # with few residual degrees of freedom, that overstates the evidence
        deviance = min(deviance, chdtri(k, p_value**1.05))
    shrunk = deviance - k - k * np.log(deviance / k) if deviance > k else -np.inf
    aic, bic = (max(deviance - k * cost, shrunk - cost) for cost in (2.0, np.log(n_rows)))
    return float(statistic), float(p_value), float(aic), float(bic)
