"""Renders one job for each line of its input. It runs as a script, with none of our variables."""

import json
import resource
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_OUTPUT = 256_000
MAX_RESULT = 16 << 20
MAX_MEMORY = 512 << 20


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # In JSON, `order.items` means the key and not the method.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


ENVIRONMENT = _Environment(undefined=StrictUndefined, keep_trailing_newline=True)


def _work(how: str, text: str, values: dict[str, Any]) -> str:
    if how == "evaluate":
        expression = ENVIRONMENT.compile_expression(text, undefined_to_none=False)
        result = json.dumps(expression(values), default=_plain)
        if len(result) > MAX_RESULT:
            raise ValueError("its result is over 16 MiB")
        return result
    pieces, size = [], 0
    for piece in ENVIRONMENT.from_string(text).generate(values):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_OUTPUT:
            raise ValueError(f"it was stopped at the limit of {MAX_OUTPUT:,} characters")
    return json.dumps("".join(pieces))


def _plain(value: Any) -> list[Any]:
    if isinstance(value, Iterable):
        return list(value)  # which for an undefined name raises the error that names it
    raise TypeError(f"a {type(value).__name__} is not data")


def main() -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    print(flush=True)
    for line in sys.stdin.buffer:
        signal.alarm(10)  # in case whoever would stop it has died
        try:
            reply = f"[false,{_work(*json.loads(line))}]"
        except MemoryError:
            reply = json.dumps([True, "It was stopped at the limit of 512 MiB of memory."])
        except Exception as error:
            reply = json.dumps([True, f"It failed: {str(error)[:500]}."])
        signal.alarm(0)
        print(reply, flush=True)


if __name__ == "__main__":
    main()
