"""Who may veto a tool call."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import field, frozen
from pydantic import BaseModel

from .base import AnyTool, ToolContext


@frozen
class GuardedCall:
    """A tool call whose arguments are valid, for the guards to rule on."""

    tool: AnyTool
    args: BaseModel
    ctx: ToolContext
    needs_permission: bool
    """What the tool says of this call. If it does and no guard rules, the person is asked."""
    arguments: Mapping[str, Any] = field(factory=dict, eq=False)
    """`args` as they were sent."""
    note: str = ""
    """What the model reads before the result, if the person changed the call or said something."""
    is_approved: bool = False
    """Whether a person, their earlier grant or the program's callback agreed to it."""

    @property
    def agent(self) -> str | None:
        """The name of the agent that makes the call, which may be a sub-agent."""
        spec = self.ctx.session._scope.wiring.agent
        return spec.name if spec else None


@frozen
class Allow:
    """Go ahead without asking, unless another guard objects."""


@frozen
class Ask:
    """Ask the person first, unless another guard denies."""

    reason: str = ""
    """Shown under the tool's description of the call."""
    lifted_by: str = ""
    """What to do about it when nobody can be asked."""
    granted: bool = False
    """The person agreed to this before. A program's own callback is still asked."""
    remember: Callable[[str], object] | None = None
    """If given, the `lasting` answers are offered beside "yes", and this is called with the one chosen."""
    lasting: tuple[str, ...] = ("session", "always")
    covers: str = ""
    """Shown with those answers, if they allow more than this same call."""
    labels: Mapping[str, str] = field(factory=dict, hash=False)
    """What each of those answers means, in a few words."""
    waived: bool = False
    """If nobody has agreed, it runs unasked with `ctx.read_only`. A program's own callback is still asked."""
    read_only: bool = False
    """It runs with `ctx.read_only`, whoever agrees."""


@frozen
class Deny:
    """Refuse the call, whatever other guards say."""

    reason: str
    """The model reads it. Name the rule, and what lifts it."""


Verdict = Allow | Ask | Deny


class ToolGuard:
    """Hides tools, rules on calls and reshapes results. A guard that raises denies."""

    knows_origins: bool = False
    """If not, it is also asked about a renamed tool under its declared name, and an objection holds."""

    @property
    def hiding_inputs(self) -> object:
        """All that `hides` reads besides the tool. While it stays equal, the offer is not worked out again.

        With None, `hides` is asked before every model call. It is asked about each tool call in any case.
        """
        return None

    def hides(self, tool: AnyTool) -> str | None:
        """Why this tool is neither offered nor run, if it isn't."""
        return None

    async def check(self, call: GuardedCall) -> Verdict | None:
        """Rule on a call, or return None to leave it to the others."""
        return None

    async def reshape(self, call: GuardedCall, result: str) -> str:
        """The text to keep as the result, which may be an error's."""
        return result

    def as_answer(self, result: str) -> str:
        """The text of a `Finish` as the run's answer, without what `reshape` added only for the model."""
        return result
