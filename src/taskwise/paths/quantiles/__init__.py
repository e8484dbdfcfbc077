"""Every conditional quantile from one fit."""
