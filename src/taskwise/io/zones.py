"""Time zones by name, their offsets from UTC, and the zone behind a column of offsets."""

import datetime
import re
from collections.abc import Iterator
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

_OFFSET = re.compile(r"(?:UTC)?([+-])(\d\d):(\d\d)")
_RANGE = 9e9  # seconds either side of 1970 that every release of pandas can convert
# Many zones share their rules. These stand for the commonest, and are tried first.
_USUAL = (
    "Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York", "America/Chicago",
    "America/Denver", "America/Los_Angeles", "Australia/Sydney",
)  # fmt: skip


def find_zone(name: str) -> datetime.tzinfo | str:
    """Return what pandas takes for the zone "Europe/Berlin" or "UTC+01:00".

    A name is only checked, since pandas 2 and 3 turn it into the zones of different libraries.
    """
    if found := _OFFSET.fullmatch(name):
        offset = datetime.timedelta(hours=int(found[2]), minutes=int(found[3]))
        return datetime.timezone(offset if found[1] == "+" else -offset)
    return datetime.UTC if name == "UTC" else ZoneInfo(name).key


def zone_name(zone: datetime.tzinfo) -> str | None:
    """Name a zone of zoneinfo, pytz, dateutil or datetime for `find_zone`, if it has a name."""
    if (offset := zone.utcoffset(None)) is not None:
        return _fixed(offset.total_seconds())
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or name_in_tzfile(repr(zone))


def name_in_tzfile(text: str) -> str | None:
    """dateutil tells only the file that it read, as in "tzfile('/usr/share/zoneinfo/CET')"."""
    found = re.fullmatch(r"tzfile\('(?:.*zoneinfo[^/]*/)?([^/].*)'\)", text)
    return found[1] if found else None


def zone_of(column: pd.Series | pd.Index) -> str | None:
    """Name the zone of a column of dates, whatever its type; ``None`` if they have none."""
    if isinstance(column.dtype, pd.ArrowDtype):
        name = getattr(column.dtype.pyarrow_dtype, "tz", None)
        return f"UTC{name}" if name and name[0] in "+-" else name
    holders = column.tolist() if column.dtype == object else []
    zones = {id(zone): zone for each in holders if (zone := getattr(each, "tzinfo", None))}
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        zones = {0: column.dtype.tz}
    names = set(map(zone_name, zones.values()))
    if len(names) < 2 and None not in names:
        return next(iter(names), None)
    moments = [each for each in column.dropna() if each.tzinfo]
    offsets = np.array([each.utcoffset().total_seconds() for each in moments])
    return zone_with_offsets(np.array([each.timestamp() for each in moments]), offsets)


def offsets_at(zone: str, seconds: np.ndarray) -> np.ndarray:
    """Return the zone's offset from UTC, in seconds, at these seconds since 1970."""
    distinct, place = np.unique(np.round(seconds).clip(-_RANGE, _RANGE), return_inverse=True)
    utc = pd.DatetimeIndex(distinct.astype(np.int64).astype("datetime64[s]"))
    local = utc.tz_localize("UTC").tz_convert(find_zone(zone)).tz_localize(None)
    return (local - utc).total_seconds().to_numpy()[place]


def zone_with_offsets(seconds: np.ndarray, offsets: np.ndarray) -> str:
    """Name a zone that has these offsets at these seconds since 1970, or UTC if none does."""
    if len(np.unique(offsets)) < 2:
        return _fixed(offsets[0] if len(offsets) else 0)
    order = np.argsort(seconds)
    first_change = np.argmax(np.diff(offsets[order]) != 0)
    few = order[first_change : first_change + 2]
    for name in _all_zones():
        if all((offsets_at(name, seconds[at]) == offsets[at]).all() for at in (few, order)):
            return name
    return "UTC"


def _all_zones() -> Iterator[str]:
    yield from _USUAL
    yield from sorted(available_timezones() - {"localtime", "Factory"})


def _fixed(seconds: float) -> str:
    return str(datetime.timezone(datetime.timedelta(minutes=round(seconds / 60))))
