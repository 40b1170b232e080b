"""What a restart needs."""

from collections.abc import Mapping
from typing import Any

from minimal_agent.session import State

PipelinePlan = dict[str, Any]
"""`input`, and `files`: the text, name and source of a pipeline and of all that it calls.

`admitted` is set if the guards have passed it already, as a tool call, and `outside` if the input
holds external text.
"""


class Progress(State):
    """One pipeline's steps, in the journal of its own scope."""

    name = "pipelines.step"

    def reset(self) -> None:
        self.plan: PipelinePlan = {}
        self.refusals: dict[str, str | None] = {}
        """The guards' word on each pipeline that was entered."""
        self.started: set[str] = set()
        self.ended: dict[str, Mapping[str, Any]] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        if "plan" in data:
            self.plan = data["plan"]
        elif "entered" in data:
            self.refusals[data["entered"]] = data["refused"]
        elif "started" in data:
            self.started.add(data["started"])
        else:
            self.ended[data["ended"]] = data


class LatestRequest(State):
    """The latest `pipeline run` on this branch, so that it can go on after its turn has ended early."""

    name = "pipelines.request"

    def reset(self) -> None:
        self.latest: Mapping[str, Any] = {}

    def apply(self, data: Mapping[str, Any]) -> None:
        self.latest = data


class Launches(State):
    """The session's pipelines in the background."""

    name = "pipelines.launch"
    rewinds = False

    def reset(self) -> None:
        self.open: dict[str, Mapping[str, Any]] = {}
        self.by_hooks = 0
        """How many hooks have started since the person last spoke."""

    def apply(self, data: Mapping[str, Any]) -> None:
        if "plan" in data:
            self.open[data["id"]] = data
            self.by_hooks += data["origin"] == "hook" and not data.get("paced")
        elif "ended" in data:
            self.open.pop(data["ended"], None)
        else:
            self.by_hooks = 0
