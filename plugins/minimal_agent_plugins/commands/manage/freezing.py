"""The installed plugins as a requirements file."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import distribution, distributions
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from minimal_agent import ConfigError
from minimal_agent.cli import configured_selection
from minimal_agent.config import SECRET_NAME, is_trusted, read_small, trust, variables
from minimal_agent_plugins._shared.log import log

from .needs import bridged_packages, needed_extras
from .packages import OURS, find, origin, our_requirement, plugin_packages, with_dependencies, without_implied

HEADER = "# Install these with: minimal-agent plugins sync"
_BEGIN = "# --- `plugins freeze` rewrites this block. Put your own lines above it. ---"
_END = "# --- End of the block ---"
_INSTALLERS = {"pip", "setuptools", "uv", "wheel"}
_PLACEHOLDERS = re.compile(r"\$\{\w+\}(:\$\{\w+\})?")
_SHORTEST_TOKEN = 8


def frozen(folder: Path, everything: bool, typed: Sequence[str] = ()) -> str:
    """The text of a file in `folder`: what the plugins, the settings and the `typed` lines need, pinned."""
    config, selection = configured_selection()
    ours = our_requirement(without_implied(needed_extras(config, selection)))
    plugins, asked = plugin_packages(), list(_requirements(typed))
    bridged = bridged_packages(config, selection) - {OURS, *plugins}
    others = with_dependencies([ours, *asked, *map(Requirement, plugins | bridged)], portable=True)
    if everything:
        others |= {str(canonicalize_name(each.name)) for each in distributions()} - _INSTALLERS
    settled = _settled(asked)
    lines = [str(ours)]
    for heading, names in (
        ("# Plugins", plugins),
        ("# What the settings import", bridged),
        ("# Other packages" if everything else "# What those need", others - {OURS, *plugins, *bridged}),
    ):
        if names - settled:
            lines += [heading, *(_line(name, folder.resolve()) for name in sorted(names - settled))]
    lines = [line for line in lines if line not in typed]
    return "".join(f"{line}\n" for line in (HEADER, *typed, _BEGIN, *lines, _END))


def write_frozen(file: Path, everything: bool) -> bool:
    """Write it, keeping the lines outside its block. Returns whether it is now trusted."""
    old = read_small(file) or b""
    if old and HEADER.encode() not in old:
        raise ConfigError(f"{file} was not written by `plugins freeze`, and is left as it is. Name another.")
    try:
        typed, written = _split(old.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    # The kept lines may be anyone's, such as those of a cloned repository.
    trusted = not typed or is_trusted(file, old)
    content = frozen(file.parent, everything, typed).encode()
    file.write_bytes(content)
    now = content.decode().splitlines()
    if gone := [line for line in written if line not in now]:
        log.warning("No longer in %s: %s. Lines above the block are kept.", file.name, "; ".join(gone))
    if trusted:
        trust(file, content)
    return trusted


def _split(text: str) -> tuple[list[str], list[str]]:
    """The lines outside the block, and those in it. Without both its marks, all count as typed."""
    lines = [line.rstrip() for line in text.splitlines()]
    block = slice(0, 0)
    if _BEGIN in lines and _END in lines[lines.index(_BEGIN) :]:
        block = slice(lines.index(_BEGIN), lines.index(_END, lines.index(_BEGIN)))
    written = [line for line in lines[block][1:] if line]
    del lines[block]
    return [line for line in lines if line not in ("", HEADER, _BEGIN, _END)], written


def _requirements(lines: Sequence[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement):  # a comment, an option or a path
            yield Requirement(re.split(r"\s(?:#|--hash|\\$)", line)[0].strip())


def _settled(asked: Sequence[Requirement]) -> set[str]:
    """The packages that a typed line pins, or rules out as installed. A second line would clash with it."""
    settled = set()
    for each in asked:
        package = find(each.name)
        if not package or (each.marker and not each.marker.evaluate()):
            continue
        differs = not each.specifier.contains(package.version, prereleases=True)
        if differs:
            log.warning("Your line for %s is kept, but %s is installed.", each.name, package.version)
        if differs or each.url or any(part.operator == "==" for part in each.specifier):
            settled.add(str(canonicalize_name(each.name)))
    return settled


def _line(name: str, folder: Path) -> str:
    package = distribution(name)
    source = origin(package)
    if not source:
        return f"{name}=={package.version}"
    url, vcs = source["url"], source.get("vcs_info")
    if url.startswith("file:") and not vcs:
        path = _path(name, Path(url2pathname(urlsplit(url).path), source.get("subdirectory", "")), folder)
        return f"-e {shlex.quote(path)}" if source.get("dir_info", {}).get("editable") else path
    url = _without_credentials(name, url)
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := source.get("subdirectory"):
        url += f"#subdirectory={quote(subdirectory)}"
    return f"{name} @ {url}"


def _path(name: str, path: Path, folder: Path) -> str:
    path = path.resolve()
    if path.is_relative_to(folder) and not path.is_relative_to(Path(sys.prefix).resolve()):
        return f"./{path.relative_to(folder).as_posix()}"
    log.warning("%s is installed from %s, which another machine may not have.", name, path)
    return str(path)


def _without_credentials(name: str, url: str) -> str:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if not _PLACEHOLDERS.fullmatch(login):
        # Over SSH the name is an account, such as `git`. Over HTTP it is often the token itself.
        login = login.partition(":")[0] if parts.scheme == "ssh" else ""
    path = parts.path
    for variable, value in variables().items():
        if SECRET_NAME.search(variable) and len(value) >= _SHORTEST_TOKEN:
            path = re.sub(rf"(?<=/){re.escape(value)}(?=/)", f"${{{variable}}}", path)
    cleaned = f"{parts.scheme}://{login}{'@' if login else ''}{host}{path}"
    if cleaned != url:
        log.warning("The address of %s is written without its login, token or query.", name)
    return cleaned
