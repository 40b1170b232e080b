"""Why a reply ended. Providers translate their vendors' reasons into these."""

from collections.abc import Sequence

from .messages import Message, Role
from .replies import GenerateResponse

PAUSED = "pause_turn"
GO_ON = "Your reply was paused. Go on from where it stopped."
"""The user message that follows a paused reply. A provider that needs none leaves it out."""

_WHOLE = (None, "stop", "tool_calls")
_CAUSES = {
    "length": "the reply was cut off by the output limit",
    "content_filter": "the reply was cut off by the provider's content filter",
    PAUSED: "the provider paused the reply before its end",
}


def why_unfinished(reply: GenerateResponse) -> str | None:
    """Why a reply is not to be acted on, as a clause to follow "because". None if it is whole.

    A finish reason that is not known to be an ordinary end counts as a cut.
    """
    reason = reply.finish_reason
    if reason not in _WHOLE:
        return _CAUSES.get(reason or "", f"the provider ended the reply with the reason {reason!r:.80}")
    if reply.refusal:
        return "the model refused to answer"
    if reason == "tool_calls" and not reply.tool_calls:
        return "the model set out to call a tool, and its reply holds no call"
    return None


def with_paused_text(text: str, earlier: Sequence[Message]) -> str:
    """A reply's text after that of the paused replies which it goes on from, each as a paragraph."""
    at = len(earlier)
    while at > 1 and earlier[at - 1].content == GO_ON and earlier[at - 2].role is Role.ASSISTANT:
        at -= 2
        text = "\n\n".join(filter(None, [earlier[at].text.rstrip(), text]))
    return text
