"""The settings in an .npmrc, apart from its credentials."""

import re

from minimal_agent_plugins._shared.secret_names import looks_secret

_SETTING = re.compile(r"""((?:[@/][^\s=]+|[a-z_][a-z0-9_.-]*)(?:\[\])?)\s*=\s*("[^"]*"|'[^']*'|[^;#]*).*""")
_BARE = re.compile(r"[a-z]+(-[a-z]+)+|offline|\[[\w .-]+\]")
_CREDENTIAL = re.compile(r"//.*|_.*|username|email|otp|cert")
_NO_SECRET = re.compile(r"true|false|\$\{\w+\??\}")
# A login before the host, a query, and the token that some registries take as a part of the path.
_IN_URL = re.compile(
    r"(?<=://)[^\s/]*@|\?[^\s\"']*|(?<=/)((?=[\w-]*[A-Z])(?=[\w-]*\d)[\w-]{16,}|[0-9a-f]{32,})(?=[/\"']|$)"
)


def lines(content: bytes) -> list[str]:
    stripped = (line.strip() for line in content.decode("utf-8-sig", "replace").splitlines())
    return [line for line in stripped if line]


def settings(content: bytes) -> list[str]:
    """Comments go too, since old tokens are kept in them."""
    kept = []
    for line in lines(content):
        if _BARE.fullmatch(line):
            kept.append(line)
        elif match := _SETTING.fullmatch(line):
            name, value = match[1], match[2].strip()
            value = _IN_URL.sub("", value) if "://" in value else value
            # A scope may be called anything, such as @auth0.
            is_secret = _CREDENTIAL.fullmatch(name) or looks_secret(name.rpartition(":")[2], value)
            if _NO_SECRET.fullmatch(value) or not is_secret:
                kept.append(line[: match.start(2)] + value)
    return kept


def ignores_scripts(settings: list[str]) -> bool:
    found = [line for line in settings if re.match(r"ignore-scripts\s*(=|$)", line)]
    return bool(found) and "false" not in found[-1]
