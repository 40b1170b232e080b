"""Keeping secrets out of tool results, and marks out of files."""

from minimal_agent.tools import Deny, GuardedCall, ToolGuard, Verdict

from .patterns import MARK
from .scrubber import Scrubber


class ResultGuard(ToolGuard):
    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber

    async def check(self, call: GuardedCall) -> Verdict | None:
        # A model that rewrites a file it has read would put the mark in place of the real secret.
        if not call.tool.is_read_only and MARK in str(call.args.model_dump()):
            return Deny(
                f"{MARK} stands for a hidden secret, which this could overwrite. Work around that text."
            )
        return None

    async def reshape(self, call: GuardedCall, result: str) -> str:
        return await self._scrubber.clean(result)
