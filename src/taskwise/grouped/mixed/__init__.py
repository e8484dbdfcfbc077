"""The additive model on ``solvers.mixed``: any family, any groupings, and lme4's plain model."""
