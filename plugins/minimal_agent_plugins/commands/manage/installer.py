"""Changing the environment that this command runs in, with whichever tool manages it."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from packaging.utils import canonicalize_name

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.cli import echo
from minimal_agent.plugins import installed_plugins
from minimal_agent_plugins.environment.api import for_a_command

from .survey import Row


def install_packages(packages: Sequence[str], editable: bool, upgrade: bool) -> None:
    for package in packages:
        if package.startswith("-"):
            raise ConfigError(f"{package!r} is not a package.")
    targets = [_target(each) for each in packages]
    before = listing_before()
    if pipx := _pipx():
        flags = ["--editable"] * editable + ["--force"] * upgrade
        _run([pipx, "inject", *flags, Path(sys.prefix).name, *targets])
    else:
        arguments = [f"--editable={each}" for each in targets] if editable else targets
        _run([*_pip("install"), *(["--upgrade"] if upgrade else []), *arguments])
        wheels = [each for each in targets if each.partition("[")[0].endswith(".whl")]
        if wheels and find_spec("pip"):
            # Unlike uv, pip passes over a wheel that was built again under the same version.
            _run([*_pip("install"), "--quiet", "--force-reinstall", "--no-deps", *wheels])
    report_install(before)


def install_requirements(file: Path) -> None:
    _run([*_pip("install"), "--requirement", str(file)])


def listing_before() -> dict[str, Row]:
    try:
        # Loading them also notes which ones protect, in case this install breaks one.
        return _listing()
    except MinimalAgentError:
        return {}  # this install may be what mends it


def report_install(before: dict[str, Row]) -> None:
    if (Path(sys.prefix) / "uv-receipt.toml").exists():
        echo(
            "`uv tool upgrade` drops what was added this way. To keep it, reinstall the tool with --with.",
            err=True,
        )
    _report(before)


def distributions_of(names: Sequence[str]) -> list[str]:
    installed = installed_plugins()
    packages = {name: each.entry.dist.name if each.entry.dist else "" for name, each in installed.items()}
    found = []
    for name in names:
        plugin = next(
            (each for each in packages if same_name(name, each) or same_name(name, packages[each])), None
        )
        if plugin is None:
            raise ConfigError(f"No plugin {name!r} is installed. List them with: minimal-agent plugins list")
        if installed[plugin].first_party:
            raise ConfigError(
                f'{name!r} is part of minimal-agent itself. Leave it out with: plugins = ["-{plugin}"]'
            )
        found.append(packages[plugin])
    return list(dict.fromkeys(found))


def uninstall_distributions(distributions: Sequence[str]) -> None:
    if pipx := _pipx():
        _run([pipx, "uninject", Path(sys.prefix).name, *distributions])
    else:
        _run([*_pip("uninstall", "--yes"), *distributions])
    echo(f"Uninstalled {', '.join(distributions)}. Remove any settings that name it.")


def _which(program: str) -> str | None:
    return shutil.which(program, path=for_a_command()["PATH"])


def _pipx() -> str | None:
    return _which("pipx") if (Path(sys.prefix) / "pipx_metadata.json").exists() else None


def _pip(action: str, *for_pip: str) -> list[str]:
    if find_spec("pip"):
        # -P keeps a pip.py in the workspace from standing in for the real one.
        return [sys.executable, "-P", "-m", "pip", action, "--disable-pip-version-check", *for_pip]
    if uv := _which("uv"):
        return [uv, "pip", action, "--python", sys.executable]
    raise ConfigError(
        "This environment has no pip, and uv is not on the PATH outside the workspace. "
        f"Run: {sys.executable} -m ensurepip"
    )


def _run(command: Sequence[str]) -> None:
    # uv, which pipx may use too, would take its index from a uv.toml or pyproject.toml in the workspace.
    folder = None if command[0] == sys.executable else Path(sys.prefix).anchor
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=for_a_command(), cwd=folder, check=False
    )
    if status := done.returncode:
        raise MinimalAgentError(f"The installer failed with status {status}. Its own message is above.")


def _listing() -> dict[str, Row]:
    # In a new process, which sees an editable install and has none of the old code loaded.
    command = [sys.executable, "-P", "-m", "minimal_agent", "plugins", "list", "--all", "--json"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    try:
        return {row["name"]: Row(**row) for row in json.loads(listing.stdout)}
    except ValueError:
        raise MinimalAgentError(f"The plugins cannot be listed. {listing.stderr.strip()}") from None


def _report(before: dict[str, Row]) -> None:
    """An install can break any plugin, by changing a package that it imports."""
    try:
        after = _listing()
    except MinimalAgentError as error:
        raise MinimalAgentError(f"Installed, but now something is broken. {error}") from None
    changed = [row for row in after.values() if row != before.get(row.name)]
    for row in changed:
        old = before.get(row.name)
        if old is None or old.version != row.version:
            verb = "Upgraded" if old else "Installed"
            echo(f"{verb} the plugin {row.name} ({row.distribution} {row.version}), now {row.state}.")
    if not changed:
        echo("Installed. It added no new plugin.")
    for row in after.values():
        if row.error and row not in changed:
            echo(f"As before: {row.error}", err=True, fg="yellow")
    if errors := [row.error for row in changed if row.error]:
        raise MinimalAgentError(" ".join(errors))


def _target(package: str) -> str:
    """A path in full. To pip, a bare word is a name on an index, which would be a stranger's package."""
    name, extras = (package, "") if Path(package).exists() else re.split(r"(?=\[)|$", package, maxsplit=1)
    path = Path(name)
    is_project = any((path / each).exists() for each in ("pyproject.toml", "setup.py"))
    is_archive = path.is_file() and name.endswith((".whl", ".zip", ".gz", ".tgz"))
    return f"{path.resolve()}{extras}" if is_project or is_archive or name.startswith(".") else package


def same_name(a: str, b: str) -> bool:
    return canonicalize_name(a) == canonicalize_name(b)
