"""The time after which no wave starts: a duration, a timestamp or a time of day."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from .._common.errors import CpuManagerError
from .._common.wording import shown

# A run that starts this late has missed its window. It must not take tomorrow's, and work through the day.
_LATE_START = timedelta(hours=6)

_DURATION = re.compile(r"(?:([0-9]{1,4}) ?h)? ?(?:([0-9]{1,6}) ?m(?:in)?)? ?(?:([0-9]{1,7}) ?s)?", re.IGNORECASE)
_MOMENT = re.compile(
    r"(?:([0-9]{4}-[0-9]{2}-[0-9]{2})[Tt ])?([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.[0-9]+)?)? ?(.*)"
)
_OFFSET = re.compile(r"([+-])([01][0-9])(?::?([0-5][0-9]))?")
_FORMS = 'Give a duration such as "90m", a time such as "05:30 Europe/Berlin", or one such as "2027-01-09T05:30Z".'


@dataclass(frozen=True)
class Deadline:
    after: timedelta | None = None
    day: date | None = None
    at: time | None = None  # with its zone

    def for_start(self, started: float) -> float:
        """Both in epoch seconds."""
        if self.at is None:
            return started + (self.after or timedelta()).total_seconds()
        if self.day:
            return datetime.combine(self.day, self.at).timestamp()
        earliest = started - _LATE_START.total_seconds()
        first_day = datetime.fromtimestamp(earliest, self.at.tzinfo).date()
        moments = (datetime.combine(first_day + timedelta(days), self.at).timestamp() for days in (0, 1))
        return next(moment for moment in moments if moment >= earliest)


def parse_deadline(value: Any) -> Deadline:
    text = " ".join(str(value).split())
    if duration := _DURATION.fullmatch(text):
        hours, minutes, seconds = (int(part or 0) for part in duration.groups())
        return Deadline(after=timedelta(hours=hours, minutes=minutes, seconds=seconds))
    moment = _MOMENT.fullmatch(text)
    if not moment:
        hint = " It has no unit; YAML also makes such a number of an unquoted time." if text.isdigit() else ""
        raise CpuManagerError(f"{shown(value)} is neither a duration nor a time.{hint}", _FORMS)
    day, hour, minute, second, zone = moment.groups()
    if not zone:
        raise CpuManagerError(f"{shown(value)} has no time zone, and the controller's may not be yours.", _FORMS)
    try:
        at = time(int(hour), int(minute), int(second or 0), tzinfo=_zone(zone))
        return Deadline(day=date.fromisoformat(day) if day else None, at=at)
    except ValueError as error:
        raise CpuManagerError(f"{shown(value)} is not a time: {error}.", _FORMS) from None


def _zone(name: str) -> tzinfo:
    if name.upper() in ("Z", "UTC", "GMT"):
        return timezone.utc
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0"))))
    try:
        if "/" in name:  # an abbreviation such as EST or IST does not say which zone or season is meant
            return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise CpuManagerError(
        f"{shown(name)} is not a time zone that the controller knows.",
        "Give UTC, an offset such as +02:00, or a name such as Europe/Berlin.",
    )
