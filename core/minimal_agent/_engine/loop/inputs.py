"""What a request was made from besides the log, recorded so that it can be made again offline."""

from typing import TYPE_CHECKING, Any

from attrs import asdict

from ..._storage.log import Position
from ..._values.output import OutputRequest
from ..._values.provider import ModelRequest

if TYPE_CHECKING:
    from ..._model.llm import LLM
    from .run import Run

SOURCE = "source:"


class CallInputs:
    """One run's. A call's record names only those that changed since the call before."""

    def __init__(self) -> None:
        self.sides: list[str] = []
        """The side calls since the assembly began."""
        self.output: OutputRequest | None = None
        self._start: Position | None = None
        self._wrapping_up = False
        self._fixed: dict[str, Any] = {}
        self._fixed_for: tuple[object, ...] = ()

    def begin(self, start: Position, wrapping_up: bool, output: OutputRequest | None) -> None:
        self._start, self._wrapping_up, self.sides = start, wrapping_up, []
        if output != self.output:  # an equal one is kept, so that its tool stays the same object
            self.output, self._fixed = output, {}

    def side_call(self, call_id: str, replaces: str | None) -> None:
        self.sides = [*(each for each in self.sides if each != replaces), call_id]

    def place(self) -> dict[str, Any]:
        """Empty for a request that is sent again without being assembled again."""
        start, self._start = self._start, None
        if start is None:
            return {}
        return {"at": start, "sides": self.sides} if self.sides else {"at": start}

    def values(self, run: "Run", request: ModelRequest) -> dict[str, Any]:
        if not self._fixed or self._fixed_for != (run.spec, run.llm):
            self._fixed, self._fixed_for = _fixed(run, self.output), (run.spec, run.llm)
        return {
            **self._fixed,
            **{SOURCE + key: text for key, text in run.scope.gathered.items()},
            "options": options_of(request),
            "fetched_tools": run.wiring.catalog.fetched or None,
            "last_words": self._wrapping_up or None,
        }


def options_of(request: ModelRequest) -> dict[str, Any] | None:
    return {**request.options, **request.extra} or None


def _fixed(run: "Run", output: OutputRequest | None) -> dict[str, Any]:
    return {
        "output": output and asdict(output, recurse=False),
        "run_options": run.options.options,
        "model": _model(run.spec.llm),
        "switched": None if run.llm is run.spec.llm else _model(run.llm),
    }


def _model(llm: "LLM") -> dict[str, Any]:
    profile, reasoning = llm.profile, llm.reasoning_config
    return {
        "name": llm.model,
        "backend": str(llm.backend),
        "reasoning": reasoning and reasoning.model_dump(),
        "profile": profile
        and {
            "prompt": profile.prompt,
            "tools": None if profile.tools is None else sorted(profile.tools),
            "hidden_tools": sorted(profile.hidden_tools),
        },
    }
