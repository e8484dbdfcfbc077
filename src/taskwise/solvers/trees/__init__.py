"""Gradient-boosted trees on binned columns, fitted fold by fold and held as plain arrays."""

from .binning import Bins
from .boosting import Growth, Trees, boost

__all__ = ["Bins", "Growth", "Trees", "boost"]
