"""How much of a gain to keep. Series share their shocks, so one from a few periods says little."""

import numpy as np

_PERIODS = 12  # of time, over which a gain has to be steady
_DOUBT = 2.0  # a gain of z standard errors keeps z² / (z² + this)


def share_to_keep(gains: np.ndarray, times: np.ndarray) -> float:
    """Return a share from 0 to 1 of the change that gave forecasts of these ``times`` ``gains``."""
    if len(np.unique(times)) < 2:
        return 0.0
    signal = max(gains.sum(), 0) ** 2
    noise = np.sum(np.bincount(time_blocks(times, _PERIODS), gains - gains.mean()) ** 2)
    return float(signal / (signal + _DOUBT * noise + 1e-300))


def time_blocks(times: np.ndarray, n_blocks: int) -> np.ndarray:
    """Number consecutive blocks of about as many rows. Two different times give at least two."""
    cuts = np.quantile(times, np.arange(1, n_blocks) / n_blocks, method="lower")
    return np.unique(np.searchsorted(cuts.clip(max=times.max() - 1), times), return_inverse=True)[1]
