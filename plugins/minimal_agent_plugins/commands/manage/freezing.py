"""The installed plugins as a requirements file."""

import re
import shlex
import sys
from importlib.metadata import distribution, distributions
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from minimal_agent import ConfigError
from minimal_agent.config import SECRET_NAME, read_small, trust, variables
from minimal_agent_plugins._shared.log import log

from .packages import OURS, origin, our_extras, our_requirement, plugin_packages, with_dependencies

HEADER = "# Install these with: minimal-agent plugins sync"
_INSTALLERS = {"pip", "setuptools", "uv", "wheel"}
_PLACEHOLDERS = re.compile(r"\$\{\w+\}(:\$\{\w+\})?")
_SHORTEST_TOKEN = 8


def frozen(folder: Path, everything: bool) -> str:
    """The text of a file in `folder`. It pins the plugins, and what they need and minimal-agent does not."""
    ours, plugins = our_requirement(our_extras()), plugin_packages()
    if everything:
        others = {str(canonicalize_name(each.name)) for each in distributions()} - _INSTALLERS
    else:
        others = with_dependencies(map(Requirement, plugins), portable=True)
    others -= {OURS, *plugins, *with_dependencies([ours])}
    lines = [HEADER, str(ours), *(_line(name, folder.resolve()) for name in sorted(plugins))]
    if others:
        lines.append("# Other packages" if everything else "# What the plugins need")
        lines += [_line(name, folder.resolve()) for name in sorted(others)]
    return "".join(f"{line}\n" for line in lines)


def write_frozen(file: Path, everything: bool) -> None:
    old = read_small(file)
    if old and HEADER.encode() not in old:
        raise ConfigError(f"{file} was not written by `plugins freeze`, and is left as it is. Name another.")
    content = frozen(file.parent, everything).encode()
    file.write_bytes(content)
    trust(file, content)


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
