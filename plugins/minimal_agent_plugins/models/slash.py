"""`/model` and `/ceiling`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def _model(live: "LiveSession", name: str) -> str:
    from minimal_agent.llm import Models

    from .api import Ceiling, LLMSettings

    models = await live.session.provide(Models)
    assert models
    if name:
        to = None if name.lower() == "default" else name
        ceiling = await live.session.provide(Ceiling)
        async with live.session.held():
            if to and ceiling and (problem := ceiling.refuses(models.named(to))):
                raise ConfigError(problem)
            llm = await models.switch(to)
        return f"From the next run on, the model is {markdown_code(llm.model)}."
    lines = [
        f"The model is {markdown_code(models.current.model)}, on {markdown_text(models.current.backend)}."
    ]
    if classes := live.agent.runtime.config.table("llm", LLMSettings).models:
        lines.append(f"Classes: {', '.join(map(markdown_code, classes))}.")
    return "\n\n".join([*lines, "`/model NAME` switches, and `/model default` goes back to the agent's own."])


async def _ceiling(live: "LiveSession", name: str) -> str:
    from minimal_agent.llm import Models

    from .api import Ceiling

    ceiling, models = await live.session.provide(Ceiling), await live.session.provide(Models)
    if not ceiling or not models:
        raise ConfigError("The 'models' plugin is not selected.")
    if name:
        async with live.session.held():
            ceiling.tighten(None if name.lower() == "default" else name)
    if not (max_class := ceiling.get()):
        return "There is no ceiling on model classes. Set one for this session: `/ceiling standard`."
    text = f"The ceiling, `llm.max_class`, is {markdown_code(max_class)}."
    if problem := ceiling.refuses(models.current):
        return f"{text}\n\n{markdown_text(problem)} Switch with `/model NAME`."
    return text


COMMANDS = [
    SlashCommand("model", "Show or switch the model.", _model, "[NAME]"),
    SlashCommand("ceiling", "Show or lower the most expensive class of model allowed.", _ceiling, "[CLASS]"),
]
