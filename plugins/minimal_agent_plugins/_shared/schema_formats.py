"""Checking a JSON Schema's `format`, which a validator passes over unless it is given a checker."""

import re
from datetime import datetime, time, timedelta
from functools import partial

from jsonschema import FormatChecker
from pydantic import AnyUrl, TypeAdapter

FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
_TIME = r"\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"
# Pydantic judges the values. It also takes other spellings, such as a timestamp, so the shape is checked too.
_PARSED = {
    "date-time": (rf"\d{{4}}-\d\d-\d\d[Tt]{_TIME}", datetime),
    "time": (_TIME, time),
    "duration": (r"P\w+", timedelta),
    "uri": (r"[!-~]+", AnyUrl),
}


def _parses(shape: str, kind: type, value: object) -> bool:
    if not isinstance(value, str):
        return True
    TypeAdapter(kind).validate_python(value)
    return bool(re.fullmatch(shape, value, re.ASCII))


for _name, (_shape, _kind) in _PARSED.items():
    FORMATS.checks(_name, raises=ValueError)(partial(_parses, _shape, _kind))
