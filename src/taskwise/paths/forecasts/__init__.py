"""Forecasts as a family of tasks: series × step ahead × quantile.

`history` lays the rows on a grid of times. `features` describes each forecast from its origin's
past, `learner` fits one model to a sample of them, and `model` holds it beside the history.
"""
