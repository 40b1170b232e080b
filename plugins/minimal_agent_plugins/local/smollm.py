"""What SmolLM2 needs in order to call tools: a short prompt, few tools, and turns to imitate."""

from collections.abc import Sequence
from importlib.resources import files
from itertools import takewhile
from pathlib import Path

from minimal_agent.llm import Message, ModelProfile, Role, ToolCall

CONTEXT_WINDOW = 8192
# It can repeat itself without end.
MAX_REPLY_TOKENS = 1024


def is_smollm(model: Path) -> bool:
    return "smollm2" in model.name.lower()


def template() -> str:
    return files(__package__).joinpath("smollm.jinja").read_text(encoding="utf-8")


def _example(
    number: int, question: str, tool: str, result: str, answer: str, **arguments: str
) -> list[Message]:
    call = ToolCall(id=f"example_{number}", name=tool, arguments=arguments)
    return [
        Message(role=Role.USER, content=question),
        Message(role=Role.ASSISTANT, tool_calls=[call]),
        Message(role=Role.TOOL, tool_call_id=call.id, content=result),
        Message(role=Role.ASSISTANT, content=answer),
    ]


PROFILE = ModelProfile(
    prompt="You answer questions about the user's project. Always call a tool first, then answer briefly.",
    tools=frozenset({"read_file", "glob", "grep", "run_shell"}),
    examples=[
        _example(
            1,
            "List the images.",
            "glob",
            "img/logo.png\nbanner.png",
            "The images are img/logo.png and banner.png.",
            pattern="**/*.png",
        ),
        _example(2, "Run `uname -s`.", "run_shell", "Linux", "It printed Linux.", command="uname -s"),
        _example(
            3,
            "Where is parse_date used?",
            "grep",
            "lib/dates.js",
            "It is in lib/dates.js.",
            pattern="parse_date",
        ),
        _example(
            4,
            "Who is the owner in app/team.yaml?",
            "read_file",
            "1\tsize: 4\n2\towner: billing",
            "The owner is billing.",
            file_path="app/team.yaml",
        ),
    ],
)


def fixed_opening(messages: Sequence[Message]) -> int:
    """How many leading messages are the profile's own, and so hold nothing of the user's."""
    own = [Message(role=Role.SYSTEM, content=PROFILE.prompt)]
    own += [message for example in PROFILE.examples for message in example]
    return len(list(takewhile(own.__contains__, messages)))
