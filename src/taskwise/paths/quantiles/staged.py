"""The default first stage: a location and a scale for each row, over which the path is curved."""

from dataclasses import dataclass

import numpy as np

from ..first_stage.kept import Kept
from ..first_stage.location_scale import LocationScale, Placed
from .location import Location


@dataclass(frozen=True, eq=False)
class Staged:
    ensembles: LocationScale
    base: Location | None  # the additive model of the tasks, which the ensembles correct
    limits: np.ndarray  # (2, 2): the path is not extrapolated beyond these inputs
    kept: Kept | None

    def inputs(self, placed: Placed) -> np.ndarray:
        """Return what the path sees of each row."""
        return np.clip(path_inputs(placed), *self.limits)


def path_inputs(placed: Placed) -> np.ndarray:
    return np.column_stack([placed.location, np.log(placed.scale)])


def no_base(n_rows: int) -> Placed:
    return Placed(np.zeros(n_rows), np.ones(n_rows))
