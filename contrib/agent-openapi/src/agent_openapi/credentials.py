"""Putting the operator's secrets into a request, and taking them out of what comes back."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from html import escape

from openapi_pydantic import SecurityScheme

from .document import Document, DocumentError, Node

Placed = dict[tuple[str, str], str]
"""Values by their place (header, query or cookie) and name."""

_PLAIN_HEADER = re.compile(r"accept.*|content-.*|user-agent|.*version", re.IGNORECASE)


def place(document: Document, secrets: Mapping[str, str]) -> dict[str, Placed]:
    """Where each secret goes, by the name of its security scheme."""
    schemes = dict(document.root.get("components").get("securitySchemes").items())
    placed = {}
    for name, secret in secrets.items():
        if name not in schemes:
            known = ", ".join(schemes) or "none, so use `headers`"
            raise DocumentError(f"it has no security scheme {name!r}. It has {known}")
        scheme = SecurityScheme.model_validate({**document.follow(schemes[name]).value, "flows": None})
        kind = (scheme.scheme or "").lower() if scheme.type == "http" else scheme.type
        if kind == "apiKey" and scheme.name and scheme.security_scheme_in in ("header", "query", "cookie"):
            placed[name] = {(scheme.security_scheme_in, scheme.name): secret}
        elif kind == "basic":
            if ":" not in secret:
                raise DocumentError(f"write the credential for {name} as user:password")
            placed[name] = {("header", "Authorization"): f"Basic {_base64(secret)}"}
        elif kind in ("bearer", "oauth2", "openIdConnect"):
            placed[name] = {("header", "Authorization"): f"Bearer {secret.removeprefix('Bearer ')}"}
        else:
            raise DocumentError(f"the security scheme {name} ({kind}) is not supported. Use `headers`")
    return placed


def choose(security: Node, placed: Mapping[str, Placed]) -> Placed:
    """The first of an operation's alternatives that the secrets can meet. With none, the server decides."""
    for alternative in security.elements():
        names = [name for name, _ in alternative.items()]
        if names and all(name in placed for name in names):
            return {key: value for name in names for key, value in placed[name].items()}
    return {}


class Scrubber:
    """Servers echo credentials, in errors, in links to the next page and on debugging pages."""

    def __init__(self, secrets: Iterable[str], headers: Mapping[str, str]) -> None:
        values = set(secrets)
        values |= {value for name, value in headers.items() if not _PLAIN_HEADER.fullmatch(name)}
        values |= {_base64(value) for value in values if ":" in value}
        # The token of "Bearer TOKEN", the password of "user:password", the key of "key:".
        values |= {value.split()[-1] for value in values if value.strip()}
        values |= {value.partition(":")[2] or value.rstrip(":") for value in values}
        ordered = sorted((value for value in values if len(value) >= 4), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_spellings, ordered)) or "(?!)")
        self._longest = 6 * len(ordered[0]) if ordered else 0

    def __call__(self, text: str, *, is_cut: bool = False) -> str:
        text = self._pattern.sub("[redacted]", text)
        # A cut may have left the start of a secret, which the pattern does not match.
        return text[: max(len(text) - self._longest, 0)] if is_cut else text


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _spellings(secret: str) -> str:
    """A pattern for the secret as it is, and as a URL, JSON or HTML would escape it."""
    parts = []
    for char in secret:
        if char.isascii() and char.isalnum():
            parts.append(char)
            continue
        percent = "".join(f"%{byte:02x}" for byte in char.encode())
        forms = {char, percent, f"\\{char}", f"\\u{ord(char):04x}", escape(char), char.replace(" ", "+")}
        parts.append(f"(?i:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})")
    pattern = "".join(parts)
    return pattern if len(secret) >= 8 else rf"(?<!\w){pattern}(?!\w)"
