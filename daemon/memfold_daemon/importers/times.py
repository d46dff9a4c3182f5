"""Reads a time however it is spelled, as long as it can mean only one."""

import re
from datetime import UTC, datetime, timedelta

from dateutil import parser, tz

from memfold_sync import markdown
from memfold_sync.errors import InvalidInput

_EPOCH = datetime.fromtimestamp(0, UTC)
# Smaller numbers are years, spreadsheet days or 20260501 sooner than they are seconds before 1973.
_MIN_SECONDS = 1e8
_MIN_MILLISECONDS = 1e11
_MAX_LENGTH = 100
_NUMBER = re.compile(r"\d{9,}(\.\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}")
# dateutil reads "GMT+2" as POSIX does, two hours behind. JavaScript and people mean two ahead.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?([+-][\d:]+)(?: \(.*\))?$", re.I)
# Whatever a text leaves out, or could mean in two orders, comes out differently in these.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def parse(value: object) -> datetime:
    """ISO 8601, seconds or milliseconds since 1970, or a written date. One without a zone is in UTC."""
    try:
        if isinstance(value, datetime):
            return _in_utc(value)
        if isinstance(value, str) and len(text := value.strip()) <= _MAX_LENGTH:
            if _NUMBER.fullmatch(text):
                return _since_epoch(float(text))
            return markdown.parse_time(text) or _written(text)
        if isinstance(value, int | float):
            return _since_epoch(value)
    except (ValueError, ArithmeticError):
        pass
    raise InvalidInput("is not a date")


def _since_epoch(number: float) -> datetime:
    if number < _MIN_SECONDS:
        raise ValueError(number)
    return _EPOCH + timedelta(milliseconds=number if number >= _MIN_MILLISECONDS else number * 1000)


def _written(text: str) -> datetime:
    text = _NAMED_OFFSET.sub(r"\1", text)
    orders = [(False, True)] if _YEAR_FIRST.match(text) else [(False, False), (True, False), (False, True)]
    readings = {
        _in_utc(parser.parse(text, default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=_zone))
        for day_first, year_first in orders
        for default in _DEFAULTS
    }
    if len(readings) > 1:
        raise InvalidInput("can mean more than one date")
    return readings.pop()


def _zone(name: str | None, offset: int | None) -> tz.tzoffset:
    if name and offset is None:
        raise InvalidInput(f"names its zone as {name}, which is not one offset everywhere")
    return tz.tzoffset(None, offset or 0)


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
