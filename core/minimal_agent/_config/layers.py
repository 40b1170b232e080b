"""Settings as a stack of layers, weakest first."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve, field, frozen

from ..errors import ConfigError, suggestion
from .files import read_small, workspace_files
from .trusted import is_trusted, user_dir, was_ever_trusted

if TYPE_CHECKING:
    from pydantic import BaseModel

M = TypeVar("M", bound="BaseModel")

SECRET_NAME = re.compile(
    r"key|token(?!s)|secret|passw|passphrase|(^|_)(pass|pat)$|_pwd$|credential|auth|cookie|dsn|custom_headers",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/@]*:[^/@]*@")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SETTING = re.compile(r"MINIMAL_AGENT_(\w+?)__(\w+)", re.IGNORECASE)


def is_secret(name: str, value: str) -> bool:
    return bool(SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(value))


def _lower_keys(values: Mapping[str, Any], where: str = "The settings") -> dict[str, Any]:
    lowered = {}
    for key, value in values.items():
        if key.lower() in lowered:
            raise ConfigError(f"{where}: {key!r} is written twice, in different letter case. Keep one.")
        lowered[key.lower()] = value
    return lowered


@frozen
class Layer:
    """One source of settings, such as a file or the flags."""

    name: str
    values: dict[str, Any] = field(converter=_lower_keys)
    trusted: bool = True
    narrows: bool = False
    """Whether it is an agent's or a session's, which may not raise a cap."""
    directory: Path | None = None
    """Where its relative paths start."""
    inherited: bool = False
    """Whether its file is in a folder above the workspace."""
    once_trusted: bool = False
    """Whether it is untrusted only because it has changed since the user trusted it."""

    def expand(self, text: str, key: str) -> str:
        """Replace each `${NAME}` from the environment or `.env`."""

        def value_of(match: re.Match[str]) -> str:
            from .env_file import untrusted_source, variable

            name, value = match[1], variable(match[1])
            if not value:
                raise ConfigError(f"{self.name}: {key} uses ${{{name}}}, which is not set.")
            if not self.trusted and is_secret(name, value):
                raise ConfigError(
                    f"{self.name}: {key} reads the secret ${{{name}}}. Read the file, then run: "
                    "minimal-agent trust"
                )
            if self.trusted and not is_secret(name, value) and untrusted_source(name):
                raise ConfigError(
                    f"{self.name}: {key} would take ${{{name}}} from this folder's .env. "
                    "Read that file, then run: minimal-agent trust"
                )
            return value

        return _VARIABLE.sub(value_of, text)


class Config:
    """Each plugin owns the table with its name. The keys outside any table are the kernel's."""

    def __init__(
        self, layers: Iterable[Layer] = (), workspace: Path | None = None, agent: str | None = None
    ) -> None:
        self.layers = tuple(layers)
        self.workspace = workspace
        self.agent = agent
        self._load_again: Callable[[], Config] | None = None
        self._tables: dict[tuple[str, type], Any] = {}

    @classmethod
    def load(
        cls,
        workspace: Path | str | None = None,
        *,
        agent: str | None = None,
        overrides: Mapping[str, Any] | None = None,
        packaged: Mapping[str, Layer] | None = None,
    ) -> "Config":
        """The user's file, the project's, the agent's table in each, the environment, then `overrides`.

        `packaged` has the plugins' files, by agent. A table there is the weakest of that agent's.
        """
        root = Path(workspace or Path.cwd()).resolve()
        files = _read(user_dir() / "config.toml", own=True)
        for path in workspace_files(root):
            files += _read(path, inherited=path.parent != root)
        layers = [*files, *_agent_layers(files, agent, packaged or {}), *_environment_layers(root)]
        if overrides:
            layers.append(Layer("flags", overrides, directory=root))
        config = cls(layers, root, agent)
        config._load_again = partial(cls.load, root, agent=agent, overrides=overrides, packaged=packaged)
        return config

    def fresh(self) -> "Config":
        """With the files read again. It is this same object if they say the same."""
        again = self._load_again() if self._load_again else self
        return self if again.layers == self.layers else again

    @property
    def agent_names(self) -> list[str]:
        return list(dict.fromkeys(name for layer in self.layers for name in _agents(layer)))

    @property
    def flags(self) -> Mapping[str, Any]:
        """The `overrides` that it was loaded with."""
        return next((layer.values for layer in self.layers if layer.name == "flags"), {})

    def trusted_only(self) -> "Config":
        """The same settings without the files that the user has not trusted."""
        return Config((layer for layer in self.layers if layer.trusted), self.workspace, self.agent)

    def origin(self, *path: str) -> Layer | None:
        """The strongest layer that sets a key."""
        return next((layer for layer in reversed(self.layers) if _is_set(layer.values, path)), None)

    def table(self, name: str, model: type[M]) -> M:
        """A table's layers, combined and validated. The name "" picks the model's keys from the top level."""
        if (name, model) not in self._tables:
            from .tables import fold_table

            tables = []
            for layer in self.layers:
                if not name:
                    own = {key: layer.values[key] for key in model.model_fields if key in layer.values}
                    tables.append((layer, own))
                elif name in layer.values:
                    tables.append((layer, layer.values[name]))
            self._tables[name, model] = fold_table(model, name, tables)
        table: M = self._tables[name, model]
        return table

    def check_keys(self, known: Iterable[str]) -> None:
        """Refuse a top-level key that nothing would read."""
        known = set(known)
        for layer in self.layers:
            for key in layer.values.keys() - known:
                raise ConfigError(f"{layer.name}: unknown setting {key!r}. {suggestion(key, known)}")


def _read(path: Path, *, own: bool = False, inherited: bool = False) -> list[Layer]:
    content = read_small(path)
    if content is None:
        if os.path.lexists(path):
            raise ConfigError(f"{path} is a broken link, or not a file. Mend it or remove it.")
        return []
    import tomllib  # only where there is a file

    try:
        values = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    name, trusted = os.fspath(path), own or is_trusted(path, content)
    layer = Layer(name, _lower_keys(values, name), trusted, directory=path.parent, inherited=inherited)
    return [evolve(layer, once_trusted=not trusted and was_ever_trusted(path))]


def read_agents(path: Path) -> dict[str, Layer]:
    """A plugin's `agents.toml`, by the name of each agent in it. It is trusted, as the plugin's code is."""
    files = _read(path, own=True)
    for file in files:
        if file.values.keys() - {"agents"} or "default" in _agents(file):
            raise ConfigError(f"{path} may hold only [agents.NAME] tables, and none for the default agent.")
    return {name: file for file in files for name in _agents(file)}


def _environment_layers(root: Path) -> list[Layer]:
    """`MINIMAL_AGENT_TABLE__KEY` sets one key. Not from `.env`, which a cloned repository can bring."""
    tables: dict[str, dict[str, str]] = {}
    for name in sorted(os.environ):
        found = _SETTING.fullmatch(name)
        if found and (value := os.environ[name].strip()):
            tables.setdefault(found[1].lower(), {})[found[2].lower()] = value
    return [Layer("the environment", tables, directory=root)] if tables else []


def _agents(layer: Layer) -> dict[str, dict[str, Any]]:
    agents = layer.values.get("agents", {})
    if not isinstance(agents, dict) or not all(isinstance(table, dict) for table in agents.values()):
        raise ConfigError(f"{layer.name}: write each agent as a table, such as [agents.reviewer].")
    return _lower_keys(agents, layer.name)


def _agent_layers(files: list[Layer], agent: str | None, packaged: Mapping[str, Layer]) -> list[Layer]:
    name = (agent or "default").lower()
    layers = []
    for file in [packaged[name], *files] if name in packaged else files:
        if name in _agents(file):
            values = _lower_keys(_agents(file)[name], file.name)
            model = values.pop("model", None)
            if model and isinstance(values.get("llm", {}), dict):
                values["llm"] = {"model": model, **values.get("llm", {})}
            layers.append(evolve(file, name=f"{file.name} [agents.{name}]", values=values, narrows=True))
    if not layers and name != "default":
        known = [*Config(files).agent_names, *packaged]
        raise ConfigError(f"No agent {agent!r} is configured. {suggestion(name, known)}")
    return layers


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def _is_set(values: Any, path: Iterable[str]) -> bool:
    for key in path:
        if not isinstance(values, Mapping):
            return False
        values = {_plain(name): value for name, value in values.items()}.get(_plain(key))
    return values is not None and values != ""
