"""The paths that are off limits by their name alone."""

import re

from attrs import frozen


@frozen
class Rule:
    name: str
    reason: str
    pattern: re.Pattern[str]


def _rule(name: str, reason: str, names: str) -> Rule:
    return Rule(name, reason, re.compile(f"/(?:{names})", re.IGNORECASE | re.VERBOSE))


_ASK = "Ask the user to do this."
ENV_FILES = _rule(
    "env-files",
    f".env files hold secrets (.env.example is allowed). {_ASK}",
    r"(?![^/]*[._-](example|sample|template|dist)(\.env)?$)(\.envrc|[^/]*\.env|\.env[._~-][^/]*)$",
)
KEYS = _rule(
    "keys",
    f"it is a private key or a file of passwords. {_ASK}",
    r"""(id_(rsa|dsa|ecdsa|ed25519)(_[^/.]*)?|[^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)
    |\.(netrc|pgpass|pypirc|npmrc|git-credentials|vault-token)|\.cargo/credentials(\.toml)?
    |\.docker/config\.json|\.minimal_agent/(config\.toml|token|mcp\.json|mcp-auth(/.*)?)
    |huggingface/(token|stored_tokens))$""",
)
CREDENTIALS = _rule(
    "credential-folders",
    f"that folder holds credentials. {_ASK}",
    r"""(\.(ssh|gnupg|aws|azure|kube|password-store)|\.minimal_agent/search|\.config/(gcloud|gh)
    |\.local/share/keyrings
    |Library/Keychains)(/|$)""",
)
SETTINGS = _rule(
    "settings",
    f"the agent may not change its own settings. {_ASK}",
    r"(minimal_agent\.toml|\.minimal_agent|\.mcp\.json)(/|$)",
)
GIT = _rule(
    "git-internals",
    "git runs what its hooks and configuration say. Use git commands, or ask the user.",
    r"(\.git|\.gitconfig|\.config/git)(/|$)",
)
NEVER_READ = (ENV_FILES, KEYS, CREDENTIALS)
NEVER_WRITTEN = (SETTINGS, GIT)


def holds_secrets(path: str, is_folder: bool) -> bool:
    """Whether an absolute path's name marks it as one that the model may never read."""
    return any(rule.pattern.search(path) and (rule is CREDENTIALS or not is_folder) for rule in NEVER_READ)
