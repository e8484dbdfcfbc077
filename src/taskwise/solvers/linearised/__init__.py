"""Diagnostics on the Gaussian model that stands in for a fit of any family, near that fit.

    z = Φ θ + Σ_g Z_g v_g + ε,    v_g ~ N(0, I) for each level of grouping g,    ε ~ N(0, W⁻¹).

Here z is the working response and W the working precision. For the Gaussian family they are y and
its precision, and the model is the fit itself. V = W⁻¹ + Z Zᵀ is the covariance of z given θ.
"""
