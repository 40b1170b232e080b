"""Writing a new plugin package from the templates."""

import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

from minimal_agent import ConfigError
from minimal_agent.config import KERNEL_KEYS
from minimal_agent.plugins import API_VERSION, installed_plugins

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hooks.py": "src/$module/__init__.py",
    "py.typed": "src/$module/py.typed",
    "tools.py": "src/$module/tools.py",
    "tests.py": "tests/test_$name.py",
}


def scaffold(wanted: str, folder: Path | None) -> Path:
    name = wanted.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40:
        raise ConfigError(
            f"{wanted!r} cannot name a plugin. Use up to 40 letters, digits and hyphens, from a letter."
        )
    if name in (*installed_plugins(), *KERNEL_KEYS, "kernel", "base", "standard"):
        raise ConfigError(f"The name {name!r} is taken by a plugin, a set or a setting. Choose another.")
    folder = folder or Path(wanted)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists already. Choose another name, or pass --path.")
    values = {
        "name": name,
        "module": f"agent_{name}",
        "distribution": f"agent-{name.replace('_', '-')}",
        "Name": name.title().replace("_", ""),
        "NAME": name.upper(),
        "api_version": API_VERSION,
    }
    for template, target in _FILES.items():
        path = folder / Template(target).substitute(values)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = files(__package__).joinpath("templates", f"{template}.txt").read_text(encoding="utf-8")
        path.write_text(Template(text).substitute(values), encoding="utf-8")
    return folder


def next_steps(folder: Path) -> list[str]:
    """The commands that install a new package, try it and test it."""
    path = str(folder if folder.is_absolute() else f"./{folder}")
    return [
        shlex.join(["minimal-agent", "plugins", "install", "--editable", f"{path}[test]"]),
        'minimal-agent run "Greet the team"',
        # Under pipx or uv, the `python` on the PATH is not the one that has minimal-agent.
        shlex.join([sys.executable, "-m", "pytest", path]),
    ]
