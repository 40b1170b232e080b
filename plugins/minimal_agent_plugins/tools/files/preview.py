"""The diff that a person approves."""

import re
from difflib import unified_diff
from itertools import islice

from .changes import shared_ends
from .content import as_text

MAX_DIFF_LINES = 1000
MAX_DIFF_CHARACTERS = 100_000
_CONTEXT = 3


def diff(before: str | bytes, after: str | bytes) -> str:
    """Unified hunks for a person to approve. It says so if it leaves anything out."""
    old, new = ((as_text(side) if isinstance(side, bytes) else side).split("\n") for side in (before, after))
    if not old[-1] and not new[-1]:
        del old[-1], new[-1]
    head, tail = (max(count - _CONTEXT, 0) for count in shared_ends(old, new))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > MAX_DIFF_LINES:  # matching lines up takes quadratic time
        old_part, new_part = old[: MAX_DIFF_LINES // 2], new[: MAX_DIFF_LINES // 2]
        lines = [f"@@ -{head + 1},{len(old)} +{head + 1},{len(new)} @@"]
        lines += [f"-{line}" for line in old_part] + [f"+{line}" for line in new_part]
        lines.append(
            f"[{len(old) - len(old_part):,} old and {len(new) - len(new_part):,} new lines not shown]"
        )
    else:
        hunks = islice(unified_diff(old, new, n=_CONTEXT, lineterm=""), 2, None)
        lines = [_shifted(line, head) if line.startswith("@@") else line for line in hunks]
    text = "\n".join(lines)
    if (excess := len(text) - MAX_DIFF_CHARACTERS) > 0:
        return f"{text[:MAX_DIFF_CHARACTERS]}\n[{excess:,} more characters not shown]"
    return text


def _shifted(header: str, lines: int) -> str:
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + lines), header)
