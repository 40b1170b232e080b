"""An agent's settings, and the arguments that come from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._config.kernel import AgentSettings
from .._config.layers import Config
from .._engine.spec import PromptFunction
from .._model.chooser import chooser
from .._model.llm import LLM
from .._plugins.leftovers import check_required_selected
from .._plugins.selection import select_configured
from .._values.provider_tools import ProviderTool, as_option
from ..errors import ConfigError


def configured_arguments(config: Config, plugins: Sequence[object] | None) -> dict[str, Any]:
    settings = config.table("", AgentSettings)
    selection = select_configured(config, plugins)
    check_required_selected(config, selection)
    return {
        "tools": (),
        "name": config.agent or "default",
        "prompt": configured_prompt(config),
        "max_turns": settings.max_turns,
        "workspace_root": config.workspace,
        "plugins": selection,
        "config": config,
    }


def options_with_tools(
    options: dict[str, Any] | None, tools: Sequence[object], given: Config, llm: LLM
) -> dict[str, Any] | None:
    """An agent's options, with the provider tools that are among its tools, or else in its settings."""
    listed = [each for each in tools if isinstance(each, ProviderTool)]
    own = as_option([*listed, *((options or {}).get("provider_tools") or ())])
    if not own and given.origin("provider_tools"):
        own = as_option(given.table("", AgentSettings).provider_tools or ())
    if not own:
        return options
    names = {getattr(each, "name", None) for each in tools} - {None}
    for each in own:
        if (name := each["definition"].get("name")) in names:
            raise ConfigError(f"A tool and a provider tool are both named {name!r}. Rename the tool.")
        if each.get("backend", llm.backend) != llm.backend:
            LLM(llm.model, backend=each["backend"])  # a misspelt one would never be offered
    return {**(options or {}), "provider_tools": own}


def named_llm(name: str) -> LLM:
    """The model of "backend:model". Only the first colon divides them, since a model's name may have more."""
    if not isinstance(name, str):
        raise ConfigError(f'An agent needs an LLM or a "backend:model" string, not a {type(name).__name__}.')
    backend, _, model = (part.strip() for part in name.partition(":"))
    if not backend or not model:
        raise ConfigError(f'Name the model as "backend:model", not {name!r}. Or pass an LLM.')
    return LLM(model, backend=backend)


def load_settings(
    config: Config | Mapping[str, Any] | None, root: Path | None, llm: LLM
) -> tuple[Config, Config]:
    """All of an agent's settings, and those of them that its caller gave."""
    if isinstance(config, Config):
        given = config
    else:
        config = Config.load(root, overrides=config)
        # A settings file that happens to be here does not change a program's prompt or turns.
        given = Config(layer for layer in config.layers if layer.name == "flags")
        chooser().check_given(given, llm)
    chooser().check_table(config)  # else a mistake would show only at the first call
    return config, given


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


def checked_prompt(prompt: str | Path | PromptFunction | None) -> str | PromptFunction | None:
    if isinstance(prompt, Path):
        return read_prompt(prompt)
    if prompt is None or isinstance(prompt, str) or callable(prompt):
        return prompt
    raise ConfigError(f"A prompt is text, a Path or a function, not a {type(prompt).__name__}.")


def read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(f"Cannot read the prompt {path}: {cause}.") from None
