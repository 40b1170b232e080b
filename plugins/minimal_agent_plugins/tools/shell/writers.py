"""Commands that are known to write, which would waste a step if they ran read-only first.

A wrong guess costs a question or a step. The sandbox, not this, keeps a command from writing.
"""

import re

_LOOKED_AT = 4000
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_SEPARATOR = re.compile(r"&&|[;|\n(){}]")
_LEADING = re.compile(r"\s*(?:(?:\w+=\S*|time|env|then|do|else|timeout \S+|xargs)\s+)*(?:\S*/)?")
_WRITER = re.compile(
    r"""(git(\s+-[cC]\s+\S+)*\s+
        (add|am|apply|checkout|cherry-pick|clean|commit|init|merge|mv|rebase|reset|restore|revert|rm|switch
        |stash(?!\s+(list|show))|branch\s+-[dDmM]|bisect\s+(start|good|bad|run|reset))
    |(npm|pnpm|yarn|bun)\s+(install|i|ci|add|remove|uninstall|update|(run\s+)?build)
    |(pip3?|python[\d.]*\s+-m\s+pip|uv\s+pip|uv|poetry)\s+(install|uninstall|add|remove|sync|lock|venv)
    |python[\d.]*\s+-m\s+venv
    |cargo\s+(add|build|check|clippy|fix|fmt|run|test)
    |sed\s+(-\w+\s+)*-\w*i\S*
    |make|cmake|ctest|ninja|configure|autoreconf|patch|chmod|cp|ln|mkdir|mv|rm|rmdir|touch
    )(\s|$)""",
    re.VERBOSE,
)
_ONLY_TELLS = re.compile(r"\s(--(help|version|dry-run|check)\b|-n\b)")
# A read-only command may use the temporary folder.
_TEMPORARY = re.compile(r"/tmp\b|\$\{?TMPDIR|\bmktemp\b")
_REDIRECTION = re.compile(r"(?<![<>=-])>>?\s*(?![&(=>]|/dev/)\S")


def is_known_to_write(command: str) -> bool:
    command = command[:_LOOKED_AT]
    if _TEMPORARY.search(command):
        return False
    # A here-document's lines are data.
    start, marker, rest = _QUOTED.sub("_", command).partition("<<")
    text = start + marker + rest.partition("\n")[0]
    if _REDIRECTION.search(text) and "[[" not in text and "((" not in text:
        return True
    for part in _SEPARATOR.split(text):
        words = _LEADING.sub("", part, count=1)
        if _WRITER.match(words) and not _ONLY_TELLS.search(words):
            return True
    return False
