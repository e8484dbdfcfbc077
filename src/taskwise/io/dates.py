"""Turn a column of cells into dates. One spelling must fit them all, and only one."""

import datetime
import re
from collections.abc import Callable
from functools import partial

import pandas as pd

from .cells import Notation, is_missing, point_at, refuse_errors, tidy_text
from .zones import find_zone, zone_with_offsets

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ]\d{{2,4}}|{_MONTH} \d\d? \d{{4}})(?:[ T].*)?",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"(?:T|\b)(\d\d?:\d\d)(:\d\d)?(?:([.,]\d{1,6})\d*)? ?([AP]M)? ?(?:UTC|GMT|Z)?([+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_OFFSET = r"(?i):\d\d(?:[.,]\d+)? ?(?:[AP]M)? ?(UTC|GMT|Z)? ?(?:([+-]\d\d):?(\d\d)?)?(?: \d{4})?$"
_ORNAMENT = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|,|(?<=[a-z])\.|\.(?= )|(?<=\d)(?:st|nd|rd|th)\b",
    re.IGNORECASE,
)
_YEARS, _NAMES = ("%Y", "%y"), ("%b", "%B")
# Nobody writes year, day, month.
_SPELLINGS = (
    *(mark.join(("%Y", month, "%d")) for mark in "-/. " for month in ("%m", *_NAMES)),
    *(mark.join(("%d", "%m", year)) for mark in "/.- " for year in _YEARS),
    *(mark.join(("%m", "%d", year)) for mark in "/.- " for year in _YEARS),
    *(mark.join(("%d", name, year)) for mark in (*" -/", "") for name in _NAMES for year in _YEARS),
    *(mark.join((name, "%d", "%Y")) for mark in " -/" for name in _NAMES),
    *(mark.join((month, "%Y")) for mark in " -/" for month in ("%m", *_NAMES)),
    *(mark.join(("%Y", name)) for mark in " -/" for name in _NAMES),
)
_QUARTER = re.compile(r"(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4})", re.IGNORECASE)
_WEEK = re.compile(r"(\d{4})[-/ ]?W(\d\d?)", re.IGNORECASE)
# Excel puts these years of two digits in the last century, and POSIX in this one.
_DISPUTED_YEARS = (2030, 2068)


def looks_like_dates(text: pd.Series, notation: Notation) -> bool:
    """Whether most of these cells, none of them missing, are dates."""
    sample = text.iloc[:: max(1, len(text) // 1000)]
    dates = sample.map(lambda cell: bool(_DAY.fullmatch(_day_of(cell)))).astype(bool)
    if notation.date_format:
        dates |= _parse_whole(sample, notation.date_format).notna()
    return bool(dates.mean() > 0.5)


def to_dates(column: pd.Series, notation: Notation) -> pd.Series:
    """The column as dates, NaT where one is missing. Times with an offset are moved to UTC."""
    if column.dtype.kind == "M":
        return column
    text = tidy_text(column)
    refuse_errors(text)
    text = text[~is_missing(text)]
    iso = _parse_iso(text)
    if given := notation.date_format:
        dates = _parse_whole(text, given)
        rest = text[dates.isna()]
        # The format may leave the time out, and a workbook's own dates are ISO whatever it is.
        dates = dates.fillna(_parse_in_parts(rest, [given])[given]).fillna(iso)
        return _only_reading(text, {given: dates})[1].reindex(column.index)
    if iso.notna().all():
        return iso.reindex(column.index)
    days = [_day_of(cell) for cell in text.iloc[:: max(1, len(text) // 10)]]
    likely = [each for each in _SPELLINGS if any(_parse_day(each, day) for day in days)]
    readings = {"ISO8601": iso} | _parse_in_parts(text, likely)
    if any(map(_start_of_period, days)):
        readings["periods"] = _each(text, _start_of_period, "datetime64[us]")
    spelling, dates = _only_reading(text, readings)
    if "%y" in spelling:
        _check_short_years(text, spelling, dates)
    return dates.reindex(column.index)


def in_own_zone(dates: pd.Series, cells: pd.Series) -> pd.Series:
    """Give the result of `to_dates` a zone with the offsets of its ``cells``, if they have any."""
    codes, distinct = pd.factorize(cells[dates.notna()])
    name, hours, minutes = (
        part for _, part in distinct.str.extract(_OFFSET).replace("", None).items()
    )
    if (name.isna() & hours.isna()).all():
        return dates
    sign = 1 - 2 * hours.str.startswith("-", na=False).astype(int)
    offsets = 3600 * hours.astype(float).fillna(0) + 60 * sign * minutes.astype(float).fillna(0)
    seconds = (dates.dropna() - pd.Timestamp(0, unit="s")).dt.total_seconds()
    zone = zone_with_offsets(seconds.to_numpy(), offsets.to_numpy()[codes])
    return dates.dt.tz_localize("UTC").dt.tz_convert(find_zone(zone))


def _only_reading(text: pd.Series, readings: dict[str, pd.Series]) -> tuple[str, pd.Series]:
    complete = {spelling: dates for spelling, dates in readings.items() if dates.notna().all()}
    if not complete:
        unread = min((dates.isna() for dates in readings.values()), key=pd.Series.sum)
        raise ValueError(
            f"{point_at(text, unread)} cannot be read as a date. Correct it, or give the "
            "column's format with --date-format, such as '%d/%m/%Y'."
        )
    (spelling, dates), *others = complete.items()
    for other, other_dates in others:
        if (differs := dates != other_dates).any():
            raise ValueError(
                f"{point_at(text, differs)} could have the day or the month first. "
                f"Pass --date-format '{spelling}' or --date-format '{other}'."
            )
    return spelling, dates


def _check_short_years(text: pd.Series, spelling: str, dates: pd.Series) -> None:
    # Most such dates can be read backwards too, but are then strewn over thirty years.
    backwards = spelling[2].join(("%y", "%m", "%d"))
    other = _parse_in_parts(text, [backwards])[backwards]
    if other.notna().all() and 2 * (other.max() - other.min()) < dates.max() - dates.min():
        raise ValueError(
            f"{point_at(text, dates != other)} could have the year first or last. "
            f"Pass --date-format '{backwards}' or --date-format '{spelling}'."
        )
    if (unsure := dates.dt.year.between(*_DISPUTED_YEARS)).any():
        year = dates[unsure].iloc[0].year
        raise ValueError(
            f"{point_at(text, unsure)} could be in {year - 100} or {year}. Write years with four "
            f"digits, or pass --date-format '{spelling}' for {year}."
        )


def _parse_iso(text: pd.Series) -> pd.Series:
    cells = text.where(text.str.match("[0-9]{4}[-/.0-9]"))  # a bare 1234 would pass for a year
    # pandas 2 would give a time without an offset that of the cell before it.
    has_offset = text.str.contains("[T ].*[+Z-]").astype(bool)
    plain, moved = (
        _parse_whole(cells.where(kind), "ISO8601") for kind in (~has_offset, has_offset)
    )
    return plain.fillna(moved)


def _parse_whole(text: pd.Series, spelling: str) -> pd.Series:
    # Under any format, pandas would read "now" and "today" from the clock.
    cells = text.mask(text.isin(["now", "today"]))
    try:
        dates = pd.to_datetime(cells, format=spelling, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(f"--date-format {spelling!r} is not a date format: {error}") from None
    return dates.dt.tz_localize(None).dt.as_unit("us")


def _parse_in_parts(text: pd.Series, spellings: list[str]) -> dict[str, pd.Series]:
    """The dates under each spelling of the day, with the time of day, if any, in any spelling."""
    days, times = _each(text, _day_of, object), _each(text, _time_of, "timedelta64[us]")
    return {
        spelling: _each(days, partial(_parse_day, spelling), "datetime64[us]") + times
        for spelling in spellings
    }


def _each(cells: pd.Series, convert: Callable[[str], object], dtype: object) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    values = pd.Series([convert(cell) for cell in distinct.tolist()], dtype=dtype)
    return values.take(codes).set_axis(cells.index)


def _day_of(cell: str) -> str:
    return " ".join(_ORNAMENT.sub(" ", _TIME.sub(" ", " ".join(cell.split()), count=1)).split())


def _parse_day(spelling: str, day: str) -> datetime.datetime | None:
    try:
        return datetime.datetime.strptime(day, spelling).replace(tzinfo=None)
    except ValueError:
        return None


def _start_of_period(cell: str) -> datetime.datetime | None:
    """The first day of a quarter or of an ISO week, which no format of strftime's can read."""
    if found := _QUARTER.fullmatch(cell):
        return _parse_day("%Y %m", f"{found[1] or found[4]} {3 * int(found[2] or found[3]) - 2}")
    if found := _WEEK.fullmatch(cell):
        day = _parse_day("%G %V %u", f"{found[1]} {found[2]} 1")
        return day if day and day.isocalendar().week == int(found[2]) else None
    return None


def _time_of(cell: str) -> datetime.timedelta | None:
    """The time since midnight in UTC; ``None`` if it is no time, such as 25:00."""
    if not (found := _TIME.search(" ".join(cell.split()))):
        return datetime.timedelta()
    codes = ("%I:%M" if found[4] else "%H:%M", ":%S", ".%f", "%p", "%z")
    spelling = "".join(code for code, part in zip(codes, found.groups(), strict=True) if part)
    try:
        time = datetime.datetime.strptime("".join(found.groups("")).replace(",", "."), spelling)
    except ValueError:
        return None
    return time - datetime.datetime(1900, 1, 1, tzinfo=time.tzinfo and datetime.UTC)
