"""Reading "Mon-Fri 9am-5pm" and the like."""

import re
from dataclasses import dataclass
from datetime import datetime

DAY = 24 * 60
MAX_LENGTH = 200
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WORDS = {
    r"[\u2010-\u2015\u2212]|\b(to|through|thru|until)\b": "-",
    r"\bweek ?days?\b": "mon-fri",
    r"\bweekends?\b": "sat-sun",
    r"\b(daily|every ?day)\b": "mon-sun",
    r"\b(12 ?)?noon\b": "12pm",
    r"\b(12 ?)?midnight\b": "12am",
    r"\band\b|[&/;+]": ",",
    r"\b(from|on)\b": " ",
    r"\s*-\s*": "-",
}
_TIME = r"(\d\d?)(?:[:.](\d\d))?(?: ?([ap])\.?m\b\.?)?"
_RANGE = re.compile(rf"(?<![\d:]){_TIME}-{_TIME}(?!\d)", re.ASCII)


@dataclass(frozen=True)
class Window:
    day: int
    start: int
    """Minutes after midnight."""
    length: int

    def holds(self, local: datetime) -> bool:
        minute = (local.weekday() - self.day) * DAY + local.hour * 60 + local.minute
        return (minute - self.start) % (7 * DAY) < self.length


def parse(written: str) -> list[Window]:
    if len(written) > MAX_LENGTH:
        raise ValueError(f"an entry is over {MAX_LENGTH} characters")
    text = " ".join(written.lower().split())
    for pattern, plain in _WORDS.items():
        text = re.sub(pattern, plain, text)
    ranges = list(_RANGE.finditer(text))
    around = [part.strip(" ,:") for part in _RANGE.sub("\n", text).split("\n")]
    named = [part for part in around if part]
    try:
        if len(named) > 1 or any(around[1:-1]) or not (named or ranges):
            raise ValueError("give each entry one group of days and its times")
        days = _days(named[0]) if named else range(7)
        spans = [_span(match) for match in ranges] or [(0, DAY)]
    except ValueError as error:
        raise ValueError(f'{written!r}: {error}, as in "Mon-Fri 9am-5pm" or "Sat 22:00-06:00"') from None
    return [Window(day, *span) for day in days for span in spans]


def _days(text: str) -> list[int]:
    days = []
    for part in text.replace(",", " ").split():
        first, dash, last = part.partition("-")
        start, end = _day(first), _day(last if dash else first)
        days += [(start + step) % 7 for step in range((end - start) % 7 + 1)]
    return days


def _day(word: str) -> int:
    word = word.rstrip(".")
    stem = word.removesuffix("s") if len(word) > 3 else word
    matches = [number for number, name in enumerate(_DAYS) if name.startswith(stem)]
    if len(matches) != 1:
        raise ValueError(f"{word!r} is not one day or a range of times")
    return matches[0]


def _span(match: re.Match[str]) -> tuple[int, int]:
    opens, closes = match.groups("")[:3], match.groups("")[3:]
    start, end = _minute(*opens), _minute(*closes)
    # 9-5, 1-5 and 1-5pm could each be by day or by night.
    vague = [not half and hour[0] != "0" and int(hour) <= 12 for hour, _, half in (opens, closes)]
    mixed = any(vague) and (opens[2] or closes[2])
    if mixed or (vague[1] and start < 13 * 60 and (end <= start or (vague[0] and start < 6 * 60))):
        raise ValueError(f"{match[0]} is ambiguous. Add am and pm, or use two-digit 24-hour times")
    if start == DAY or start == end != 0:
        raise ValueError(f"{match[0]} is empty. For a whole day, leave the times out")
    return start, (end - start) % DAY or DAY


def _minute(hour: str, minute: str, half: str) -> int:
    hours, minutes = int(hour), int(minute or 0)
    if minutes > 59 or hours * 60 + minutes > DAY or (half and not 1 <= hours <= 12):
        raise ValueError(f"{hour}:{minutes:02}{half and half + 'm'} is not a time")
    return (hours % 12 + 12 * (half == "p") if half else hours) * 60 + minutes
