"""What a drift model takes from the past of its stream: lags of the target, and ranges."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...tables.data import Data
from ...tables.encoding import Encoding
from ..core.model import require_rows
from .times import TimeAxis, Window

_WILD = 10  # ranges beyond the known values of a term


@dataclass(frozen=True, eq=False)
class Lags:
    """Columns that hold the target of so long before or, if that has not arrived, the latest."""

    names: tuple[str, ...] = ()
    lengths: tuple[float, ...] = ()
    # The distinct times, and the sums of the weights and of the weighted targets at each. None in a
    # file saved without rows.
    history: np.ndarray | None = None

    @classmethod
    def read(cls, given: Any, axis: TimeAxis, columns: Sequence[Hashable]) -> Self:
        listed = [] if given is None else given if np.ndim(given) else [given]
        lengths = tuple(dict.fromkeys(axis.length("lags", each) for each in listed))
        if 0 in lengths:
            raise ValueError("lags must be above zero: a lag of 0 is the target itself.")
        names = tuple(f"lag {axis.spell(length)}" for length in lengths)
        for at, name in enumerate(names):
            if name in columns or name in names[:at]:
                raise ValueError(f"Two columns would be called {name!r}. Rename or drop one.")
        return cls(names, lengths, np.zeros((3, 0)))

    def remembering(self, data: Data, times: np.ndarray) -> Self:
        """Add the targets of rows that are no earlier than those already held."""
        if not self.names:
            return self
        past = require_rows(self.history, "A model with lags")
        new = np.column_stack([past[:, -1:], [times, data.weights, data.weights * data.y]])
        distinct, place = np.unique(new[0], return_inverse=True)
        sums = [distinct, np.bincount(place, new[1]), np.bincount(place, new[2])]
        return replace(self, history=np.column_stack([past[:, :-1], sums]))

    def add(self, frame: pd.DataFrame, times: np.ndarray, delay: float) -> pd.DataFrame:
        """Return the frame with a column for each lag."""
        if not self.names:
            return frame
        past, mass, total = require_rows(self.history, "A model with lags")
        arrived = np.searchsorted(Window(np.nan, True, delay).peaks(past), times)
        columns = {}
        for name, length in zip(self.names, self.lengths, strict=True):
            rounding = 4 * np.spacing(np.abs(times) + length)
            old_enough = np.searchsorted(past, times - length + rounding, "right")
            # The first target stands in for earlier ones. Until it arrives, no slope is fitted.
            at = np.maximum(np.minimum(arrived, old_enough) - 1, 0)
            columns[name] = total[at] / mass[at]
        return frame.assign(**columns)

    def hidden_in(self, encoding: Encoding) -> Encoding:
        """Return the encoding of the user's own columns. The lags are last, with a term each."""
        end = -len(self.names) or None
        return Encoding(encoding.sources[:end], encoding.terms[:end])


def raw_terms(encoding: Encoding, frame: pd.DataFrame, *, warn: bool = False) -> np.ndarray:
    """Return the terms in their own units, with NaN for gaps: nothing learned enters them."""
    terms = tuple(term._replace(mean=np.nan, center=0.0, scale=1.0) for term in encoding.terms)
    return replace(encoding, terms=terms).transform(frame, warn=warn)


def encode_raw(encoding: Encoding, raw: np.ndarray) -> np.ndarray:
    """Finish what `raw_terms` began."""
    mean, center, scale = term_scales(encoding)
    return (np.where(np.isnan(raw), mean, raw) - center) / scale


def term_scales(encoding: Encoding) -> np.ndarray:
    return np.reshape([(term.mean, term.center, term.scale) for term in encoding.terms], (-1, 3)).T


class Ranges(NamedTuple):
    """The least and the greatest value of each term among the rows known at each time.

    A column that has hardly moved has a slope that is all noise. Were it then to leap, by a million
    of its standard deviations, so would the forecast.
    """

    since: float  # the model was not scaled on rows after this time
    arrivals: np.ndarray  # the times after which a range was wider
    limits: np.ndarray  # (n_arrivals, 2, n_terms)

    @classmethod
    def empty(cls, since: float, n_terms: int) -> Self:
        return cls(since, np.array([-np.inf]), np.full((1, 2, n_terms), np.nan))

    def widened(self, raw: np.ndarray, arrivals: np.ndarray) -> Self:
        """Take in rows that arrive no earlier than those already held."""
        order = np.argsort(arrivals, kind="stable")
        low = np.fmin.accumulate(np.vstack([self.limits[-1, 0], raw[order]]))
        high = np.fmax.accumulate(np.vstack([self.limits[-1, 1], raw[order]]))
        limits = np.stack([low, high], axis=1)
        wider = ((limits[1:] != limits[:-1]) & ~np.isnan(limits[1:])).any(axis=(1, 2))
        return self._replace(
            arrivals=np.append(self.arrivals, arrivals[order][wider]),
            limits=np.concatenate([self.limits, limits[1:][wider]]),
        )

    def tame(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Move each value that lies far outside the range known at its time to that range's end."""
        low, high = self.limits[np.searchsorted(self.arrivals, times) - 1].swapaxes(0, 1)
        reach = _WILD * (high - low)
        wild = ((raw < low - reach) | (raw > high + reach)) & (times > self.since)[:, None]
        return np.where(wild, np.clip(raw, low, high), raw)
