"""Estimators with a learned shared representation (Takeuchi et al. 2013)."""
