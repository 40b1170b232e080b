"""`/model`."""

from typing import TYPE_CHECKING

from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def _model(live: "LiveSession", name: str) -> str:
    from minimal_agent.llm import Models

    models = await live.session.provide(Models)
    assert models
    if name:
        async with live.session.scope.held():
            llm = await models.switch(None if name.lower() == "default" else name)
        return f"From the next run on, the model is {markdown_code(llm.model)}."
    lines = [
        f"The model is {markdown_code(models.current.model)}, on {markdown_text(models.current.backend)}."
    ]
    if models.classes:
        lines.append(f"Classes: {', '.join(map(markdown_code, models.classes))}.")
    return "\n\n".join([*lines, "`/model NAME` switches, and `/model default` goes back to the agent's own."])


COMMANDS = [SlashCommand("model", "Show or switch the model.", _model, "[NAME]")]
