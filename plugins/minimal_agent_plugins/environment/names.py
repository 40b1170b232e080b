"""The paths that are off limits by their name alone."""

import re
from collections.abc import Iterator
from functools import cached_property

from attrs import frozen


@frozen(slots=False)
class Rule:
    name: str
    reason: str
    source: str

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiled when first used, since that is slow and an agent with no file tools never needs it."""
        return re.compile(self.source, re.IGNORECASE | re.VERBOSE)


def _rule(name: str, reason: str, names: str) -> Rule:
    return Rule(name, reason, f"/(?:{names})")


# What people, editors, file managers and merge tools put after the name of a copy.
# No group here may capture: under `*+`, Python 3.11 can then raise SystemError.
_COPY = r"""[~\#]|\ [^/.]*+|\(\d++\)|___jb_\w++|[._-]~?\d++~?|[._-]?(?:bak|backup|old|orig)(?![a-z])\d*+
|[._-](?:original|bk|bkp|saved?|copy|new|prev|tmp|temp|rej|sw[a-p]|un~|kate-swp|disabled|txt|gz)(?![a-z])\d*+"""
_STAGE = r"""[._-](?:local|dev|development|prod|production|stage|staging|test|testing|qa|uat|ci|preview|live
|docker|secrets?|private)(?![a-z])\d*+"""
_VARIANT = f"(?:{_COPY}|{_STAGE})"
_BEFORE = r"(?:[.\#~_]|copy\ of\ )*"

_ASK = "Ask the user to do this."
ENV_FILES = _rule(
    "env-files",
    f".env files hold secrets (.env.example is allowed). {_ASK}",
    rf"""(?=({_BEFORE}\.(env|envrc|flaskenv|dev\.vars|renviron)([^a-z/][^/]*|{_VARIANT}*+)
    |([^/]*\.env|{_BEFORE}(_env|\.secrets?|(cypress|http-client\.private)\.env\.json)){_VARIANT}*+
    |{_BEFORE}(env|dotenv)(?![~\#]){_VARIANT}++|\.streamlit/{_BEFORE}secrets\.toml{_VARIANT}*+)$)
    (?![^/]*[._-](example|sample|template|dist)(\.env)?$)""",
)
KEYS = _rule(
    "keys",
    f"it is a private key or a file of passwords. {_ASK}",
    rf"""([^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)
    |{_BEFORE}(id_(rsa|dsa|ecdsa|ed25519)([_-][^/.]*+|\d++)?|_netrc
        |\.(netrc|pgpass|pypirc|npmrc|git-credentials|vault-token))
    |\.cargo/{_BEFORE}credentials(\.toml)?|\.docker/{_BEFORE}config\.json
    |\.minimal_agent/{_BEFORE}(config\.toml|token|mcp\.json|mcp-auth(/.*)?)
    |huggingface/(token|stored_tokens)){_VARIANT}*+$""",
)
_DATA = r"\.(json|ya?ml|toml|ini|cfg|conf|csv|xml|properties|tfvars|txt)"
CREDENTIAL_FILES = _rule(
    "credential-files",
    f"a file of that name holds credentials (an example, such as secrets.example.yaml, is allowed). {_ASK}",
    # A Helm chart's templates only say where secrets go. What rules out most names soonest comes first.
    rf"""(?<!/templates/)(?=(?:(?=[^/]*{_DATA}){_BEFORE}
        ((([^/]*[._-])?credentials|([^/]*\.)?secrets?|creds|passwords)(?:{_VARIANT})*{_DATA}
        |(client[_-]secret[^/]*|([^/]*[._-])?service[_-]?account([_-]?key)?|[^/]*firebase-adminsdk[^/]*|token)
            (?:{_VARIANT})*\.json
        |[^/]*accesskeys\.csv)
    |[^/]*\.tfstate|{_BEFORE}(kubeconfig(\.ya?ml)?|\.(htpasswd|my\.cnf|s3cfg|boto|dockercfg))){_VARIANT}*+$)
    (?![^/]*(example|sample|template|schema))""",
)
CREDENTIALS = _rule(
    "credential-folders",
    f"that folder holds credentials. {_ASK}",
    rf"""(\.(ssh|gnupg|aws|azure|kube|password-store)|\.minimal_agent/search|\.config/(gcloud|gh)
    |\.local/share/keyrings
    |Library/Keychains)(?:{_COPY})*+(/|$)""",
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
NEVER_READ = (ENV_FILES, KEYS, CREDENTIAL_FILES, CREDENTIALS)
NEVER_WRITTEN = (SETTINGS, GIT)
SECRET = Rule("secrets", "it may hold secrets.", "|".join(f"(?:{rule.source})" for rule in NEVER_READ))
TELLING_FOLDER = Rule(
    "telling-folders",
    "a rule that closes reading names it. Below any other folder, only a path's last name counts.",
    r"""/(\.(streamlit|cargo|docker|minimal_agent|config|local|ssh|gnupg|aws|azure|kube|password-store)
    |huggingface|Library)""",
)


def secret_rules(path: str) -> Iterator[Rule]:
    """Those of `NEVER_READ` that an absolute path matches. Most paths cost only one search."""
    folder, _, name = path.rpartition("/")
    if SECRET.pattern.search(path if TELLING_FOLDER.pattern.search(folder) else f"/{name}"):
        yield from (rule for rule in NEVER_READ if rule.pattern.search(path))


def holds_secrets(path: str, is_folder: bool) -> bool:
    """Whether an absolute path's name marks it as one that may hold secrets."""
    return any(rule is CREDENTIALS or not is_folder for rule in secret_rules(path))
