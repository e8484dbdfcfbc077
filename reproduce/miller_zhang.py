"""What the scripts for Miller and Zhang's figures share."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks import harness
from benchmarks.school import read_school, section_4_2_svr
from taskwise import task_influence

from .figures import add_output_option


def ev_drops(folder: Path) -> pd.Series:
    """Each school's D of section 4.2, in per cent."""
    X, y = read_school(folder)
    return 100 * task_influence(section_4_2_svr().fit(X, y), X, y, tests=False).table["ev_drop"]


def figure_options(description: str | None) -> argparse.Namespace:
    return add_output_option(harness.options(description)).parse_args()
