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


# A question, the tool to call, its arguments, its result and the answer. The model copies what it
# sees, so each kind of call comes in more than one shape.
_EXAMPLES = [
    (
        "Save hi as note.txt.",
        "write_file",
        {"file_path": "note.txt", "content": "hi"},
        "Created note.txt (2 bytes).",
        "I saved note.txt.",
    ),
    (
        "List the images.",
        "glob",
        {"pattern": "**/*.png"},
        "img/a.png\nb.png",
        "They are img/a.png and b.png.",
    ),
    (
        "Who is the owner in app/team.yaml?",
        "read_file",
        {"file_path": "app/team.yaml"},
        "1\tsize: 4\n2\towner: billing",
        "The owner is billing.",
    ),
    (
        "Find me a file that talks about refunds.",
        "grep",
        {"pattern": "refund"},
        "terms.html",
        "It is terms.html.",
    ),
    ("Run `uname -s`.", "run_shell", {"command": "uname -s"}, "Linux", "It printed Linux."),
    ("Got any .sql scripts?", "glob", {"pattern": "**/*.sql"}, "db/init.sql", "Yes: db/init.sql."),
    (
        "What compiler does the Makefile set?",
        "read_file",
        {"file_path": "Makefile"},
        "1\tCC = clang",
        "The compiler is clang.",
    ),
    ("In what file does parseDate live?", "grep", {"pattern": "parseDate"}, "dates.js", "It is in dates.js."),
]


def _exchange(number: int) -> list[Message]:
    question, tool, arguments, result, answer = _EXAMPLES[number]
    call = ToolCall(id=f"example_{number}", name=tool, arguments=arguments)
    return [
        Message(role=Role.USER, content=question),
        Message(role=Role.ASSISTANT, tool_calls=[call]),
        Message(role=Role.TOOL, tool_call_id=call.id, content=result),
        Message(role=Role.ASSISTANT, content=answer),
    ]


PROFILE = ModelProfile(
    prompt=(
        "You answer questions about the user's project. Call a tool first, then answer briefly. "
        "Copy paths exactly as the user wrote them. To find which file has some word or code, use grep."
    ),
    tools=frozenset(tool for _, tool, *_ in _EXAMPLES),
    examples=[_exchange(number) for number in range(len(_EXAMPLES))],
)


def fixed_opening(messages: Sequence[Message]) -> int:
    """How many leading messages are the profile's own, and so hold nothing of the user's."""
    own = [Message(role=Role.SYSTEM, content=PROFILE.prompt)]
    own += [message for example in PROFILE.examples for message in example]
    return len(list(takewhile(own.__contains__, messages)))
