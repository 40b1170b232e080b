"""The plan that a person was last shown. It is kept on disk, as another process may get the answer."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from minimal_agent.plugins import off_loop


class PendingPlan(NamedTuple):
    target: dict[str, Any]
    """The arguments of `Rewinder.plan`."""
    plan_id: str


class PendingPlans:
    """Where one front end keeps one session's plan that waits for a yes."""

    def __init__(self, state_dir: Path, session_id: str, front_end: str) -> None:
        # With the id, since a fork copies the folder.
        self._file = state_dir / f"rewind.offer.{session_id}.{front_end}.json"

    async def put(self, target: dict[str, Any], plan_id: str) -> None:
        await self.clear()  # it may be a link, in a session that came with a clone
        await off_loop(self._file.write_text, json.dumps(PendingPlan(target, plan_id)))

    async def get(self) -> PendingPlan | None:
        try:
            return PendingPlan(*json.loads(await off_loop(self._file.read_bytes)))
        except (FileNotFoundError, ValueError):
            return None

    async def id_for(self, target: dict[str, Any]) -> str | None:
        """The id of the waiting plan, if it was made with these arguments."""
        plan = await self.get()
        return plan.plan_id if plan and plan.target == target else None

    async def clear(self) -> None:
        await off_loop(lambda: self._file.unlink(missing_ok=True))
