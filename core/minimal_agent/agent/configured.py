"""An agent's arguments from the settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.kernel import AgentSettings
from ..config.layers import Config
from ..errors import ConfigError
from ..plugins.selection import select_configured
from .prompt import read_prompt


def configured_arguments(config: Config, plugins: Sequence[str] | None) -> dict[str, Any]:
    settings = config.table("", AgentSettings)
    return {
        "tools": (),
        "name": config.agent or "default",
        "prompt": _prompt(config, settings),
        "max_turns": settings.max_turns,
        "workspace_root": config.workspace,
        "plugins": select_configured(config, plugins),
        "config": config,
    }


def _prompt(config: Config, settings: AgentSettings) -> str | None:
    layer, inline = config.origin("prompt_file"), config.origin("prompt")
    if layer is not None and layer is inline:
        raise ConfigError(f"{layer.name} sets both prompt and prompt_file. Keep one.")
    overridden = layer and inline and config.layers.index(inline) > config.layers.index(layer)
    if not layer or not settings.prompt_file or overridden:
        return settings.prompt
    folder = layer.directory or Path.cwd()
    path = (folder / Path(settings.prompt_file).expanduser()).resolve()
    # The file's text goes to the model's host, which the same settings can choose.
    inside = path.is_relative_to(folder) and not any(
        part.startswith(".") for part in path.relative_to(folder).parts
    )
    if not layer.trusted and not inside:
        raise ConfigError(
            f"{layer.name}: prompt_file is hidden or outside the workspace. Read the file, then "
            "run: minimal-agent trust"
        )
    return read_prompt(path)
