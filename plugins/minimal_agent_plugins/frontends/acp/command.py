"""`minimal-agent acp`."""

from typing import Any

import click

from minimal_agent import MissingExtraError
from minimal_agent.cli import agent_options


@click.command()
@agent_options
def acp(**flags: Any) -> None:
    """Work for an editor, over the Agent Client Protocol on stdio."""
    import asyncio

    try:
        from .server import serve_stdio
    except ModuleNotFoundError as error:
        raise MissingExtraError("The Agent Client Protocol", "acp") from error
    asyncio.run(serve_stdio(flags))
