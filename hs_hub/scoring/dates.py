"""From a cell with a date to its day, week, month or year."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

PERIODS = ("day", "week", "month", "year")
ORDERS = ("dmy", "mdy")
MONTHS = {
    name: number
    for names in ("gen feb mar apr mag giu lug ago set ott nov dic", "jan feb mar apr may jun jul aug sep oct nov dec")
    for number, name in enumerate(names.split(), start=1)
}
UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3})?(?:[.,]\d+)?")  # in seconds or milliseconds
YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)(?!\d)")
YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)(?!\d)")
NAMED_MONTH = (
    re.compile(r"(?<![\d:])(?P<day>\d\d?)[°º]?[ -]+(?P<month>[a-z]{3})[a-z]*[ .,-]+(?P<year>\d{4}|\d\d)(?![\d:])"),
    re.compile(r"\b(?P<month>[a-z]{3})[a-z]*[ .]+(?P<day>\d\d?),? (?P<year>\d{4})"),
)

# A date under each of ORDERS; `None` where that order makes none.
Readings = tuple[date | None, date | None]


@lru_cache(maxsize=1 << 14)
def _day(year: str, month: int | str, day: str) -> date | None:
    with suppress(ValueError):
        return date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return None


def _moment(text: str) -> datetime | None:
    if found := UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(found[1]), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text.removesuffix(" UTC") + "Z" * text.endswith(" UTC"))
    if re.search(r"\d:\d\d (?:[+-]\d{4}|GMT|UTC)", text):  # as Twitter and feeds write it
        with suppress(ValueError):
            return parsedate_to_datetime(text)
    return None


def _written_day(text: str) -> date | None:
    if found := YEAR_FIRST.match(text):
        return _day(*found.groups())
    for pattern in NAMED_MONTH:
        if (found := pattern.search(text.casefold())) and found["month"] in MONTHS:
            return _day(found["year"], MONTHS[found["month"]], found["day"])
    return None


def readings_of(cell: Any, zone: tzinfo | None = None) -> Readings:
    """The day as written or, for a time that names its offset, in `zone`. Unix time is in UTC."""
    text = str(cell).strip()
    if found := YEAR_LAST.match(text):
        return _day(found[3], found[2], found[1]), _day(found[3], found[1], found[2])
    if (moment := _moment(text)) and moment.tzinfo and zone:
        moment = moment.astimezone(zone)
    day = moment.date() if moment else _written_day(text)
    return day, day


@lru_cache(maxsize=1 << 14)
def period_of(day: date | None, period: str) -> str | None:
    """As ISO 8601 writes it, so that periods sort."""
    if day is None:
        return None
    if period == "week":
        return "{}-W{:02}".format(*day.isocalendar())
    return day.isoformat()[: {"day": 10, "month": 7, "year": 4}[period]]


def start_of(period: str) -> date:
    """The first day of what `period_of` gave."""
    return date.fromisoformat(period if "W" in period else f"{period}-01-01"[:10])
