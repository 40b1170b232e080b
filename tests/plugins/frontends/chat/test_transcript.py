import re

import pytest
from attrs import define

from minimal_agent import Message, Role
from minimal_agent.bus import Delta, Event, MessageAdded
from minimal_agent.live import Snapshot
from minimal_agent.llm import StreamChunk, ToolCall
from minimal_agent_plugins.frontends.chat.blocks import LONG, PREVIEW, Blocks
from minimal_agent_plugins.frontends.chat.render import Painter
from minimal_agent_plugins.frontends.chat.transcript import Transcript


def shown(*events):
    lines = []
    transcript = Transcript(Painter(), lines.extend)
    for event in events:
        transcript.show(event)
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))


def reply(text):
    return MessageAdded(0, Message(role=Role.ASSISTANT, content=text))


def test_long_code_and_lists_come_out_whole_however_they_are_streamed():
    code = [f"    x{n} = {n}" if n % 5 else "" for n in range(1, 60)]
    items = [f"{n}. item" for n in range(1, 30)]
    text = "\n".join(["# Title", "", "```python", *code, "```", "", *items, "", "A <b> tag."])
    streamed = shown(*(Delta(StreamChunk(text=letter)) for letter in text), reply(text))
    assert streamed == shown(reply(text))
    assert "\n".join(f"    {line}".rstrip() for line in code) in "\n".join(
        map(str.rstrip, streamed.split("\n"))
    )
    assert re.findall(r"(\d+)\.? item", streamed) == [str(n) for n in range(1, 30)]
    assert "A <b> tag." in streamed


@pytest.mark.parametrize(("start", "piece"), [("", "word "), ("```\n", "code\n"), ("", "- item\n")])
def test_what_is_redrawn_stays_small(start, piece):
    blocks = Blocks()
    done = [block for text in [start, *[piece] * 5000] for block in blocks.feed(text)]
    assert len(blocks.preview.text) <= PREVIEW
    assert all(block.text.count("\n") <= LONG for block in done)
    assert sum(block.text.count(piece.strip()) for block in done + blocks.finish()) == 5000


def test_a_snapshot_in_mid_stream_neither_loses_nor_doubles_text():
    snapshot = Snapshot([], "one two", "", [], [], True, None, None)
    assert shown(Delta(StreamChunk(text="one")), snapshot, reply("one two three")).strip() == "one two three"


def test_entities_cannot_spell_control_characters():
    assert shown(reply("a&#x202e;b&#27;[2J&#13;c")).replace("\n", "").isprintable()


def test_another_plugins_event_with_a_title_and_markdown_is_shown():
    @define
    class Presented(Event):
        type = "presented"
        title: str
        markdown: str

    assert shown(Presented("Report", "**Fine**")).split() == ["◆", "Report", "Fine"]


@pytest.mark.parametrize(
    "start", ["tool error:", "permission denied:", "validation failed:", "invalid arguments:"]
)
def test_a_failed_call_is_shown_past_its_first_lines(start):
    result = Message(role=Role.TOOL, tool_call_id="1", content=f"{start}\none\ntwo\nthree\nthe cause")
    assert "the cause" in shown(MessageAdded(0, result))


def commands(**outputs):
    calls = [ToolCall(id=name, name="run_shell", arguments={"command": name}) for name in outputs]
    results = [Message(role=Role.TOOL, tool_call_id=name, content=text) for name, text in outputs.items()]
    return [MessageAdded(0, each) for each in (Message(role=Role.ASSISTANT, tool_calls=calls), *results)]


def test_each_result_stands_below_its_own_call():
    events = commands(ls="a", pwd="tool error: not run: the run was cancelled before this call started.")
    assert shown(*events) == "\n● run_shell ls\n  └ a\n\n● run_shell pwd\n  └ Not run: the run was cancelled."


def test_shortened_results_are_shown_whole_one_reply_at_a_time():
    transcript = Transcript(Painter(), lambda lines: None)
    for event in [*commands(old="x\n" * 50), *commands(long="y\n" * 50, short="ok", wide="z" * 900)]:
        transcript.show(event)
    latest, earlier = "".join(transcript.expand()), "".join(transcript.expand())
    assert [latest.count(each) for each in ("x", "y", "z", "ok")] == [0, 50, 900, 0]
    assert earlier.count("x") == 50 and not transcript.expand()


@pytest.mark.parametrize(("origin", "start"), [("system", "The agent is told"), ("hook", "From hook")])
def test_what_the_person_did_not_type_is_not_shown_as_their_input(origin, start):
    message = Message(role=Role.USER, content=f"[{origin} message, not from the user]\nFiles changed.")
    assert shown(MessageAdded(0, message)).strip() == f"{start}: Files changed."
