"""Telling a secret by its name or its shape."""

import re

_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTH(?!OR_)|(^|_)(PASS|PAT|PWD|DSN)($|_)",
    re.IGNORECASE,
)
_SIGNATURE = re.compile("sig|code", re.IGNORECASE)
_VALUE = re.compile(r"://[^/\s@]+@|PRIVATE KEY-----|(?<![\w/-])(sk-|gh[opsu]_|github_pat_|xox.-)[\w-]{16}")


def looks_secret(name: str, value: str) -> bool:
    """Whether a variable or a setting seems to hold a secret."""
    return bool(_NAME.search(name) or _VALUE.search(value))


def is_secret_parameter(name: str) -> bool:
    """Whether an HTTP header or query parameter of this name may carry a secret."""
    return bool(_NAME.search(name) or _SIGNATURE.search(name))
