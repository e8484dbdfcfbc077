"""How the rows scatter about their effects, beyond one independent noise."""

from typing import NamedTuple

from .process import Process


class Residual(NamedTuple):
    """Its parameters are the process's two, and then the coefficients of the log noise variance."""

    process: Process | None = None
    noise_columns: tuple[int, ...] = ()  # of x, for the Gaussian family

    @property
    def n_process(self) -> int:
        """How many parameters the process has."""
        return 0 if self.process is None else 2

    @property
    def is_plain(self) -> bool:
        return self.process is None and not self.noise_columns
