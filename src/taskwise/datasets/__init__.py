"""Data to try taskwise on: two bundled samples, two generators and one download."""

from .bundled import load_engel, load_hsb82
from .generators import make_drift, make_sales
from .school import fetch_school

__all__ = ["fetch_school", "load_engel", "load_hsb82", "make_drift", "make_sales"]
