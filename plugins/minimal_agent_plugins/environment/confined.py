"""This machine's files, with commands in a sandbox where there is one."""

import os
import re
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from .host import Command, HostEnvironment
from .variables import scrubbed

if TYPE_CHECKING:
    from .covers import Covering
    from .job import Job
    from .sandbox.plan import Backend

_REPLACED = re.compile(
    r".*_CACHE_DIR|GOCACHE|NPM_CONFIG_(CACHE|USERCONFIG)|XDG_RUNTIME_DIR|DISPLAY", re.IGNORECASE
)
_opening = threading.Lock()


class ConfinedEnvironment(HostEnvironment):
    _sandbox: "Backend | None" = None

    def _kind(self) -> "type[Backend] | None":
        """Blocks."""
        if self._config.sandbox == "none":
            return None
        from .sandbox.choice import choose

        return choose(self._config.sandbox)

    async def sandboxed(self) -> bool:
        kind = await off_loop(self._kind)
        return bool(kind and kind.complete)

    async def enforces_read_only(self) -> bool:
        from .sandbox.choice import read_only_fault

        kind = await off_loop(self._kind)
        return kind is not None and not await off_loop(read_only_fault, kind)

    @property
    def no_commands(self) -> str | None:
        if self._config.sandbox in ("auto", "none"):
            return None
        from .sandbox.choice import known_fault

        why = known_fault(self._config.sandbox)
        return why and f'environment.sandbox is "{self._config.sandbox}", which does not work here: {why}.'

    async def __aexit__(self, *_: object) -> None:
        try:
            await super().__aexit__()
        finally:
            sandbox, self._sandbox = self._sandbox, None
            if sandbox:
                await off_loop(sandbox.close)

    def _start(self, job: "Job", command: Command) -> "Covering | None":
        kind = self._kind()
        if kind is None:
            if why := self.no_commands:
                raise ToolError(f"Nothing ran: {why}")
            return super()._start(job, command)
        with _opening:
            sandbox = self._sandbox = self._sandbox or kind()
        rules, argv = self._rules(command.workspace), command.argv
        inherited = {name: value for name, value in os.environ.items() if not _REPLACED.fullmatch(name)}
        variables = scrubbed(inherited, self._config.pass_env)
        readable = [*map(str, self._readable.folders), *self._config.sandbox_read]
        plan = sandbox.plan(
            rules, variables, readable, command.outside, network=command.network, read_only=command.read_only
        )
        if plan.throwaway:
            from .throwaway import VARIABLES

            job.cleanups.append(plan.throwaway.close)
            variables |= VARIABLES
        launch = sandbox.launch(plan)
        variables |= plan.covering.variables
        cache = f"{launch.temp}/.cache"
        variables |= {"TMPDIR": launch.temp, "XDG_CACHE_HOME": cache, "npm_config_cache": f"{cache}/npm"}
        if launch.prefix and (libraries := variables.pop("LD_LIBRARY_PATH", None)):
            # It can lead into the workspace, so the programs that set the sandbox up must not see it.
            argv = ["/bin/sh", "-c", 'export LD_LIBRARY_PATH="$1"; shift; exec "$@"', "sh", libraries, *argv]
        launch.around(partial(job.start, [*launch.prefix, *argv], Path(rules.root), variables, command.stdin))
        return plan.covering
