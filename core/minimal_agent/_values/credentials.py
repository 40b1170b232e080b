"""Taking credentials out of an error's text, before it reaches a model, a client or a log."""

import os
import re
from collections.abc import Mapping
from functools import cache

MARK = "[redacted]"

_NAME = (
    r"(?:password|passwd|passphrase|(?<![a-z])pwd|secret|token|signature|(?<![a-z])sig"
    r"|(?:api|access|secret|private|account|subscription)[-_]?key)"
)
_QUOTE = r"""\\?["']"""
_QUOTED = r"""(?:(?<=")[^"\n]{1,4000}?(?=\\?")|(?<=')[^'\n]{1,4000}?(?=\\?'))"""
_WORD = r"""[^\s"'&;]+(?<![,.)\\])"""
# Each matches what leads up to a credential, and then the credential as its only group.
_PATTERNS = (
    # In an address. A password that was not escaped may hold "@" or "/", but ":80/" is a port.
    r"://[^\s/:]{0,200}:(?!\d{1,5}[/?#])(\S{1,300})@(?=[\w\[/%.-])",
    r"://([\w.~%-]{20,300})@",
    r"\w:([^\s:]{1,300})@(?:tcp|unix)\(",
    rf"[?&]key=({_WORD})",
    # In a connection string, a query, a repr, JSON or a command line.
    rf"{_NAME}(?: ?= ?|{_QUOTE}: ?)b?{_QUOTE}({_QUOTED})",
    rf"{_NAME}=(\{{[^}}\n]{{1,300}}\}}(?=;)|(?![=$<{{\\]|None\b){_WORD})",
    rf"(?<![\w-])--[\w-]{{0,30}}{_NAME}{_QUOTE}, {_QUOTE}({_QUOTED})",
    # "password: too short" is a sentence, so after a plain name the value must look like a credential.
    rf"""{_NAME}(?:: ?| = | (?=\S{{16}}))["']?(?=[a-z_-]{{0,100}}\d)(?=[^\s"'&;,(]{{6}})({_WORD})""",
    # In XML, which may have been cut short.
    rf"{_NAME}(?: [^<>]{{0,200}})?>\s{{0,40}}(?:<!\[CDATA\[)?([^\s<>\]]{{6,}})(?=\s{{0,40}}(?:</|\]\]>|$))",
    # In a header.
    rf"authorization(?:{_QUOTE})?[:=,] ?b?(?:{_QUOTE})?(?:bearer|basic|token) ({_WORD})",
    r"\bbearer (?=[\w.~+/-]{0,100}\d)([\w.~+/=-]{8,})",
    rf"""cookie(?:{_QUOTE})?: ?(?:{_QUOTE})?([\w.-]{{1,100}}=[^"'\n]+)""",
    # Known by their shape.
    r"(?<![\w-])((?-i:sk-(?=[\w-]{0,60}[A-Z\d])|[sr]k_(?:live|test)_|gh[opsur]_|github_pat_|glpat-|xox[a-z]-"
    r"|hf_(?=[a-z]{0,30}[A-Z])|AIza|A[KS]IA)[\w-]{16,})",
    r"(?<![\w-])(eyJ[\w-]{8,}\.[\w-]+\.[\w-]+)",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:[\w\s+/=\\:,]|-(?!-))+)",
)
_PLACEHOLDERS = ("PASSWORD", "TOKEN", "KEY", "SECRET")
_SECRET_VARIABLE = r"(?i)(?:_KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PASS|_PAT|_PWD)$"


def scrub_credentials(text: str, variables: Mapping[str, str] | None = None) -> str:
    """The text with a mark in place of each password, key or token that can be told from its surroundings.

    The values of environment variables with a secret's name are taken out wherever they stand.
    For many texts, pass `dict(os.environ)` as the `variables`, which is far quicker to go through.
    """
    for name, value in (os.environ if variables is None else variables).items():
        if len(value) >= 8 and value in text and re.search(_SECRET_VARIABLE, name):
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", MARK, text)
    for pattern in _compiled():
        text = pattern.sub(_marked, text)
    return text


@cache
def _compiled() -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE) for pattern in _PATTERNS]


def _marked(match: re.Match[str]) -> str:
    if match[1] in _PLACEHOLDERS:
        return match[0]
    return match.string[match.start() : match.start(1)] + MARK + match.string[match.end(1) : match.end()]
