"""Gradient-boosted trees on binned columns, fitted fold by fold and held as plain arrays."""

from .binning import Bins
from .boosting import TreeOptions, Trees, boost, out_of_fold

__all__ = ["Bins", "TreeOptions", "Trees", "boost", "out_of_fold"]
