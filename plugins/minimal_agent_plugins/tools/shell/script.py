"""The script around a command: it sets the shell up as the last one ended, and reports how this one ends.

A fresh shell for each command means that one which hangs, exits or is killed cannot harm the next.
"""

import re
from collections.abc import Mapping
from shlex import quote

from attrs import field, frozen

# The script comes on stdin, since arguments are limited in size and visible to other users. This is one
# line, so that errors give the command's own line numbers. The script's trap reports after an `exit`,
# and the last call here after a command that set its own trap.
_MAIN = 'eval "$(command -p cat)"; eval "$__ma_command"; { __ma_exit; } 2>/dev/null'
ARGV = (
    "/bin/sh",
    "-c",
    'command -v bash >/dev/null && exec bash --norc -c "$1" bash; exec /bin/sh -c "$1" sh',
    "sh",
    _MAIN,
)

# The command's two streams go to stdout. Reports go to the real stderr, as NUL-separated fields.
_PRELUDE = r"""
if [ -n "${BASH_VERSION-}" ]; then __ma_fd=77; else __ma_fd=8; fi
eval "exec $__ma_fd>&2 2>&1 </dev/null"
__ma_variables() {
    for __ma_name in $2; do
        eval "[ -z \"\${$__ma_name+x}\" ] || command printf '%s\\0' $1 $__ma_name \"\$$__ma_name\""
    done
}
__ma_report() {
    IFS='
'
    command printf '\0%s\0' "$1"
    if [ -n "${BASH_VERSION-}" ]; then
        __ma_variables plain "$(compgen -v)"
        __ma_variables export "$(compgen -e)"
        command printf 'functions\0\0'
        for __ma_name in $(compgen -A function -X '__ma_*'); do declare -f "$__ma_name"; done
        command printf '\0'
    else
        __ma_variables export "$(command -p awk 'BEGIN { for (name in ENVIRON) print name }')"
    fi
    command printf 'cwd\0\0%s\0end\0' "$PWD"
    unset IFS
} 2>/dev/null >&$__ma_fd
__ma_exit() {
    { __ma_status=$?; set +eux; trap - DEBUG ERR; } 2>/dev/null
    __ma_report after
    return $__ma_status
}
"""
_REPORT = re.compile(r"\0(before|after)\0((?:(?:plain|export|functions|cwd)\0[^\0]*+\0[^\0]*+\0)*+)end\0")
_SHELLS_OWN = re.compile(
    r"__ma_.*|_|BASH.*|EPOCH.*|S?RANDOM|SECONDS|LINENO|PIPESTATUS|FUNCNAME|HISTCMD|DIRSTACK|SHELLOPTS"
    r"|SHLVL|PWD|IFS|OPTIND|COLUMNS|LINES"
)
# The workspace's virtualenv is active, unless it would replace a system program that is not Python's:
# whoever approves `git status` means their own git.
_VIRTUALENV = r"""
__ma_activate() {
    [ -f "$1/pyvenv.cfg" ] && [ -x "$1/bin/python" ] || return 1
    for __ma_name in "$1"/bin/*; do
        __ma_name=${__ma_name##*/}
        case $__ma_name in
            python* | pip | pip3* | cmake | cpack | ctest | ninja | ruff | uv | uvx) continue ;;
            cargo | gh | git | go | node | npm | npx | rg) __ma_line= ;;
            *)
                [ -f "/usr/bin/$__ma_name" ] || [ -f "/bin/$__ma_name" ] || continue
                __ma_line=$(command -p head -c 80 "/usr/bin/$__ma_name" 2>/dev/null | command -p tr -d '\0')
                ;;
        esac
        case $__ma_line in '#!'*python*) continue ;; esac
        echo "[$1 is not activated, since it would replace $__ma_name]"
        return 0
    done
    export VIRTUAL_ENV="$1" PATH="$1/bin:$PATH"
    unset PYTHONHOME
}
__ma_activate "$PWD/.venv" || __ma_activate "$PWD/venv"
__ma_report before
"""
MOVED = "\0moved\0"


@frozen
class Shell:
    """How a shell differs from a fresh one."""

    cwd: str | None = None
    exported: Mapping[str, str | None] = field(factory=dict)
    """None for a variable that was unset."""
    plain: Mapping[str, str] = field(factory=dict)
    functions: str = ""

    @property
    def meanings(self) -> dict[str, str | None]:
        """The exports and functions, which can change what a command does."""
        exported = {name: value for name, value in self.exported.items() if name != "OLDPWD"}
        return {**exported, "shell functions": self.functions} if self.functions else exported

    @property
    def altered(self) -> tuple[str, ...]:
        return tuple(sorted(self.meanings))


def script(shell: Shell, command: str, *, background: bool = False) -> bytes:
    lines = [_PRELUDE, _VIRTUALENV]
    if background:  # a job lasts as long as what it starts with `&`, and leaves nothing to remember
        lines.append("__ma_report() { wait; }")
    if shell.cwd:
        lines.append(rf"cd -- {quote(shell.cwd)} 2>/dev/null || {{ printf '\0moved\0' >&$__ma_fd; exit 1; }}")
    for name, value in shell.exported.items():
        lines.append(f"unset {name}" if value is None else f"export {name}={quote(value)}")
    lines += [f"{name}={quote(value)}" for name, value in shell.plain.items()]
    lines.append(f"eval {quote(shell.functions)}")
    lines += [f"__ma_command={quote(command)}", "trap '{ __ma_exit; } 2>/dev/null' EXIT"]
    return "\n".join(lines).encode(errors="surrogateescape")


def read_reports(stderr: str) -> tuple[Shell | None, str]:
    """The shell as it ended, if it got to say, and whatever else was on stderr."""
    reports = {match[1]: _fields(match[2]) for match in _REPORT.finditer(stderr)}
    rest = _REPORT.sub("", stderr)
    if len(reports) < 2 or "\0" in rest:
        return None, rest.partition("\0")[0]
    before, after = reports["before"], reports["after"]

    def changed(kind: str) -> dict[str, str]:
        return {name: value for name, value in after[kind].items() if before[kind].get(name) != value}

    shell = Shell(
        cwd=changed("cwd").get(""),
        exported={
            **dict.fromkeys(sorted(before["export"].keys() - after["export"].keys())),
            **changed("export"),
        },
        plain={name: value for name, value in changed("plain").items() if name not in after["export"]},
        functions=after["functions"].get("", ""),
    )
    return shell, rest


def _fields(report: str) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {"plain": {}, "export": {}, "functions": {}, "cwd": {}}
    fields = report.split("\0")
    for kind, name, value in zip(fields[:-1:3], fields[1::3], fields[2::3], strict=True):
        is_variable = name.isidentifier() and name.isascii() and not _SHELLS_OWN.fullmatch(name)
        if is_variable or kind in ("functions", "cwd"):
            found[kind][name] = value
    return found
