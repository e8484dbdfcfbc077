"""Estimators for a set of tasks (Miller and Zhang 2023)."""
