"""For `minimal-agent doctor`."""

from minimal_agent.plugins import Runtime, off_loop
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.checks import Finding

from .config import ContainerConfig
from .engine import Engine


async def check_container(runtime: Runtime) -> list[Finding]:
    config = runtime.service(ContainerConfig)
    if config.image is None:
        return []

    def try_out() -> str:
        engine = Engine(config, runtime.config.workspace)
        engine.start(["--network=none"]).stop()
        return engine.name

    try:
        name = await off_loop(try_out)
    except ToolError as error:
        return [Finding("error", "container", str(error))]
    return [Finding("ok", "container", f"commands run in {config.image}, through {name}")]
