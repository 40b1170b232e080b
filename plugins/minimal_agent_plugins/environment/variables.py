"""Which of our environment variables a command may see."""

import os
import re
import sysconfig
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from minimal_agent_plugins._shared.secret_names import looks_secret

# A secret can have any name, so only names that ordinary tools need get through.
_ORDINARY = re.compile(
    r"""HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|TZ|TMPDIR|CI|CC|CXX|MAKEFLAGS|VIRTUAL_ENV|DISPLAY
    |TERM|COLORTERM|(NO|FORCE)_COLOR|CLICOLOR(_FORCE)?
    |(C|CXX|CPP|LD|RUST|GO)FLAGS|GO(BIN|PROXY|PRIVATE|SUMDB|CACHE|MODCACHE|TOOLCHAIN)
    |.*(PATH|_HOME|ROOT|_DIR|_PREFIX|_PROXY|_CA_BUNDLE|_CA_CERTS)
    |(LC|XDG|SSL_CERT|PIP|UV|CONDA|MAMBA|PYENV|NODE|NVM|NPM_CONFIG|CARGO|RUSTUP|NIX)_.*|PYTHON.*
    |GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)""",
    re.VERBOSE | re.IGNORECASE,
)

# Only what keeps a program from waiting. Any other, such as NO_COLOR, would change its results.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    # An editor that changes nothing accepts the message that git proposes, as for `rebase --continue`.
    "GIT_EDITOR": "true",
    "EDITOR": "true",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "GIT_TERMINAL_PROMPT": "0",
    # Or a server's log would come late, and a timeout would lose what was printed.
    "PYTHONUNBUFFERED": "1",
}


def is_ordinary(name: str) -> bool:
    """Whether a variable of this name is one that commands get by default."""
    return bool(_ORDINARY.fullmatch(name))


def scrubbed(variables: Mapping[str, str], passed: Sequence[str]) -> dict[str, str]:
    """Ordinary variables, and those that a pattern in `passed` names. Only its exact name passes a secret."""
    kept = dict(_UNATTENDED)
    for name, value in variables.items():
        wanted = is_ordinary(name) or any(fnmatchcase(name, pattern) for pattern in passed)
        if name in passed or (wanted and not looks_secret(name, value)):
            kept[name] = value
    return kept


def for_the_host(variables: Mapping[str, str], workspace: Path | None) -> dict[str, str]:
    """For a program outside the sandbox, which may load nothing that a command could have written. Blocks."""
    kept = dict(variables)
    root = workspace and workspace.resolve()
    for name in ("PATH", "LD_LIBRARY_PATH"):
        folders = [
            folder
            for folder in kept.pop(name, "").split(os.pathsep)
            if Path(folder).is_absolute() and not (root and Path(folder).resolve().is_relative_to(root))
        ]
        if folders:  # an empty value would mean the current folder
            kept[name] = os.pathsep.join(folders)
    return kept


def for_a_command() -> dict[str, str]:
    """The same for what a command of ours starts in the current folder. Our own environment is trusted."""
    here = Path.cwd()
    # From the home folder, the workspace would take in ~/.local/bin.
    variables = for_the_host(os.environ, None if Path.home().resolve().is_relative_to(here) else here)
    folders = variables.get("PATH"), sysconfig.get_path("scripts")
    return variables | {"PATH": os.pathsep.join(filter(None, folders))}
