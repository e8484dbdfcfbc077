"""Terms in their own units, and the range that each had reached by each time."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...tables.bases import round_outward
from ...tables.encoding import Encoding

_FAR = 10  # ranges beyond the known values of a term


def raw_terms(encoding: Encoding, frame: pd.DataFrame, *, warn: bool = False) -> np.ndarray:
    """Return the terms in their own units, with NaN for gaps: nothing learned enters them."""
    terms = tuple(term._replace(mean=np.nan, center=0.0, scale=1.0) for term in encoding.terms)
    return replace(encoding, terms=terms).transform(frame, warn=warn)


def standardize(encoding: Encoding, raw: np.ndarray) -> np.ndarray:
    """Turn `raw_terms` into what the encoding itself gives."""
    mean, center, scale = term_scales(encoding)
    return (np.where(np.isnan(raw), mean, raw) - center) / scale


def term_scales(encoding: Encoding) -> np.ndarray:
    return np.reshape([(term.mean, term.center, term.scale) for term in encoding.terms], (-1, 3)).T


class Ranges(NamedTuple):
    """The least and the greatest value of each term among the rows known at each time.

    A column that has hardly moved has a slope that is all noise. If it then moved by a million of
    its standard deviations, so would the forecast.
    """

    since: float  # the model was not scaled on rows after this time
    arrivals: np.ndarray  # the times after which a range was wider
    limits: np.ndarray  # (n_arrivals, 2, n_terms)

    @classmethod
    def empty(cls, since: float, n_terms: int) -> Self:
        return cls(since, np.array([-np.inf]), np.full((1, 2, n_terms), np.nan))

    def update(self, raw: np.ndarray, arrivals: np.ndarray) -> Self:
        """Take in rows in time order, in place of all that arrived with the first or later."""
        n_kept = int(np.searchsorted(self.arrivals, arrivals[0]))
        low = np.fmin.accumulate(np.vstack([self.limits[n_kept - 1, 0], raw]))
        high = np.fmax.accumulate(np.vstack([self.limits[n_kept - 1, 1], raw]))
        limits = np.stack([low, high], axis=1)
        wider = ((limits[1:] != limits[:-1]) & ~np.isnan(limits[1:])).any(axis=(1, 2))
        return self._replace(
            arrivals=np.append(self.arrivals[:n_kept], arrivals[wider]),
            limits=np.concatenate([self.limits[:n_kept], limits[1:][wider]]),
        )

    def winsorize(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Move each value that lies far outside the range known at its time to that range's end."""
        low, high = self.limits[np.searchsorted(self.arrivals, times) - 1].swapaxes(0, 1)
        reach = _FAR * (high - low)
        is_far = ((raw < low - reach) | (raw > high + reach)) & (times > self.since)[:, None]
        return np.where(is_far, np.clip(raw, low, high), raw)

    def rounded(self) -> Self:
        """Return the latest ranges alone, with no row's own value."""
        limits = round_outward(self.limits[-1:], self.limits[-1].mean(axis=0))
        return self._replace(arrivals=self.arrivals[:1], limits=limits)
