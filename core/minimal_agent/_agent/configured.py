"""An agent's arguments from the settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._config.kernel import AgentSettings
from .._config.layers import Config
from .._model.llm import LLM
from .._plugins.selection import select_configured
from ..errors import ConfigError
from .prompt import read_prompt


def configured_arguments(config: Config, plugins: Sequence[object] | None) -> dict[str, Any]:
    settings = config.table("", AgentSettings)
    return {
        "tools": (),
        "name": config.agent or "default",
        "prompt": configured_prompt(config),
        "max_turns": settings.max_turns,
        "workspace_root": config.workspace,
        "plugins": select_configured(config, plugins),
        "config": config,
    }


def check_model_settings(given: Config, llm: LLM) -> None:
    """Refuse what `config=` says of a model that is made already, since it would do nothing."""
    table = given.flags.get("llm")
    if not isinstance(table, Mapping):
        return
    from .._model.model_settings import ModelSettings

    keys = {key.lower() for key in table}
    # Classes take their connection from `[llm]`.
    inherited = set(ModelSettings.model_fields) - {"model"} if "models" in keys else set()
    if unused := sorted(keys & ModelSettings.model_fields.keys() - inherited):
        raise ConfigError(
            f"config= sets llm.{unused[0]}, which cannot change the {llm!r} that the agent was given. "
            "Pass it to LLM(...), or use Agent.from_config(config=...)."
        )


def configured_prompt(config: Config) -> str | None:
    settings = config.table("", AgentSettings)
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
