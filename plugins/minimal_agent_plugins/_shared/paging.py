"""Reading a long text in pages, and searching it."""

import re
from itertools import islice

AROUND = 100


def page(data: bytes, start: int, size: int) -> str:
    end = min(start + size, len(data))
    while start < end < len(data) and data[end] & 0xC0 == 0x80:  # within a character
        end -= 1
    more = f"Continue with offset={end}." if end < len(data) else "That is the end."
    return f"{data[start:end].decode(errors='ignore')}\n[{len(data):,} bytes in all. {more}]"


def search(data: bytes, wanted: str, start: int, size: int) -> str:
    pattern = re.compile(re.escape(wanted.encode(errors="backslashreplace")), re.IGNORECASE)
    most = max(1, size // (2 * AROUND + len(wanted) + 20))
    found = list(islice(pattern.finditer(data, start), most + 1))
    lines = []
    for match in found[:most]:
        begin = max(0, match.start() - AROUND)
        lines.append(f"offset {begin}: {data[begin : match.end() + AROUND].decode(errors='ignore')!r}")
    if len(found) > most:
        lines.append(f"[There are more. Continue with offset={found[most].start()}.]")
    return "\n".join(lines) or "No match."
