"""Making the installed plugins those of a requirements file."""

import re
import shlex
import tempfile
from importlib import invalidate_caches
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote

from attrs import Factory, define
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from minimal_agent import ConfigError
from minimal_agent.cli import confirm, echo
from minimal_agent.config import is_trusted, read_small
from minimal_agent_plugins._shared.log import log

from .installer import install_requirements, listing_before, report_install, uninstall_distributions
from .packages import OURS, origin, our_requirement, plugin_packages, with_dependencies

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_URL = re.compile(r"[\w+.-]+://")
_WITH_VALUE = ("-i", "--index-url", "--extra-index-url", "--only-binary", "--no-binary")


@define
class Wanted:
    """What a file asks for."""

    folder: Path
    lines: list[str] = Factory(list)
    """For the installer, with paths that mean the same from anywhere."""
    named: list[Requirement] = Factory(list)
    urls: list[str] = Factory(list)
    """Of the packages that it gives no name."""

    def add(self, line: str) -> None:
        if option := _OPTION.fullmatch(line):
            self._add_option(option[1], shlex.split(option[2]))
        elif _URL.match(line) or line.startswith((".", "/")) or self._is_path(line):
            self.lines.append(self._unnamed(line))
        else:
            requirement = Requirement(re.split(r"\s--hash", line)[0])
            self.named.append(requirement)
            is_ours = canonicalize_name(requirement.name) == OURS
            self.lines.append(_as_running(requirement) if is_ours else line)

    def unlisted_plugins(self) -> set[str]:
        """The plugins' distributions that it neither lists nor needs."""
        urls = [re.sub(r"^\w+\+|(?<=//)[^/]*@", "", unquote(each)) for each in self.urls]
        listed = [each for each in self.named if not each.marker or each.marker.evaluate()]
        for package in distributions():
            source = re.sub(r"(?<=//)[^/]*@", "", unquote(origin(package).get("url", "")))
            if source and any(re.fullmatch(rf"{re.escape(source)}/?([@#].*)?", url) for url in urls):
                listed.append(Requirement(package.name))
        return plugin_packages() - with_dependencies(listed)

    def _add_option(self, name: str, values: list[str]) -> None:
        if name in ("-e", "--editable") and len(values) == 1:
            self.lines.append(f"-e {self._unnamed(values[0])}")
        elif name in ("-f", "--find-links") and len(values) == 1:
            self.lines.append(f"--find-links {self._url(values[0])}")
        elif name in _WITH_VALUE and len(values) == 1:
            self.lines.append(f"{name} {shlex.quote(values[0]) if ' ' in values[0] else values[0]}")
        elif name in ("--no-index", "--pre") and not values:
            self.lines.append(name)
        else:
            # Above all -r and -c: trust covers this file's content, and not that of the files it names.
            raise ValueError(f"{name} is not supported here. List the packages in this file, one on a line")

    def _is_path(self, line: str) -> bool:
        return "@" not in line and ("/" in line or line.endswith((".whl", ".zip", ".tar.gz")))

    def _unnamed(self, target: str) -> str:
        place, extras = re.split(r"(?=\[[\w,. -]*\]$)|$", target, maxsplit=1)
        self.urls.append(self._url(place))
        return (
            f"{self.folder / place}{extras}" if extras and not _URL.match(place) else self.urls[-1] + extras
        )

    def _url(self, place: str) -> str:
        if _URL.match(place):
            return place
        path = (self.folder / place).resolve()
        if not path.exists():
            raise ValueError(f"there is no {path}")
        return path.as_uri()


def sync_with(file: Path, yes: bool) -> None:
    wanted = read_wanted(file)
    unlisted = wanted.unlisted_plugins()
    if unlisted:
        confirm(f"Uninstall {', '.join(sorted(unlisted))}, which {file.name} does not list?", yes)
    before = listing_before()
    # A copy, so that what is installed is what was trusted, even if the file changes meanwhile.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "requirements.txt")
        copy.write_text("".join(f"{line}\n" for line in wanted.lines), encoding="utf-8")
        install_requirements(copy)
    invalidate_caches()
    if unlisted := unlisted & wanted.unlisted_plugins():  # a new package may need one of them
        uninstall_distributions(sorted(unlisted))
    report_install(before)
    echo(f"The plugins are those of {file.name}.")


def read_wanted(file: Path) -> Wanted:
    content = read_small(file)
    if content is None:
        raise ConfigError(f"There is no file {file}. Write it with: minimal-agent plugins freeze {file.name}")
    if not is_trusted(file, content):
        raise ConfigError(
            f"{file} is not trusted, and the packages in it would run with all your rights. "
            f"Read it, then run: minimal-agent trust {shlex.quote(str(file))}"
        )
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    wanted = Wanted(file.parent)
    uncommented = "\n".join(_COMMENT.sub("", line) for line in text.splitlines())
    for line in filter(None, map(str.strip, uncommented.replace("\\\n", " ").splitlines())):
        try:
            wanted.add(line)
        except ValueError as error:
            # Only its start, and only the error's first line, since an address may hold a token.
            start, cause = re.split(r"[:@]", line)[0], str(error).splitlines()[0]
            raise ConfigError(f"{file}: in the line that begins {start!r}: {cause}.") from None
    if not wanted.named and not wanted.urls:
        raise ConfigError(f"{file} lists no package. To have no plugins, list only {OURS}.")
    return wanted


def _as_running(asked: Requirement) -> str:
    """The command never replaces itself, and only adds its own extras."""
    running = our_requirement(asked.extras)
    version = next(iter(running.specifier)).version
    if not asked.specifier.contains(version, prereleases=True):
        log.warning("The file is for %s%s, and this is %s, which stays.", OURS, asked.specifier, version)
    return str(running)
