"""A provider that rejects something in the history, every time that it is sent."""

import json
import random
from base64 import b64decode, b64encode
from io import BytesIO

import pytest
from PIL import Image

from minimal_agent import Agent, Message, Role, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import (
    AudioPart,
    BadRequestError,
    ContextOverflowError,
    FileData,
    FilePart,
    ImagePart,
    ImageUrl,
    InputAudio,
    Models,
    TextPart,
)
from minimal_agent.testing import Call, ModelServer, Raw, Reply, call
from minimal_agent_plugins.compaction.api import context_use
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.models.anthropic import server as messages
from tests.plugins.models.responses import server as responses
from tests.support import read_lines


def picture(width=40, height=30, kind="PNG"):
    noise = random.Random(0).randbytes(width * height * 3)
    Image.frombytes("RGB", (width, height), noise).save(saved := BytesIO(), kind)
    return saved.getvalue()


def image(data):
    return ImagePart(image_url=ImageUrl(url=f"data:image/png;base64,{b64encode(data).decode()}"))


GOOD, WIDE = picture(), picture(9000, 9)
CUT = GOOD[:2000]
PDF = FilePart(file=FileData(file_data="data:application/pdf;base64,JVBERi0xLjQ=", filename="a.pdf"))
AUDIO = AudioPart(input_audio=InputAudio(data="UklGRg==", format="wav"))
LINK = ImagePart(image_url=ImageUrl(url="https://example.com/expired.png"))


def rejection(text, status=400):
    return Raw(json.dumps({"error": {"message": text}}).encode(), status=status)


def parts(request):
    return [p for each in request["messages"] if isinstance(each["content"], list) for p in each["content"]]


def images(request):
    urls = [part["image_url"]["url"] for part in parts(request) if part["type"] == "image_url"]
    return [b64decode(url.partition(",")[2]) for url in urls]


def like_anthropic(request):
    for data in images(request):
        try:
            (opened := Image.open(BytesIO(data))).load()
        except OSError:
            return rejection("Could not process image")
        if max(opened.size) > 8000:
            return rejection("At least one of the image dimensions exceed max allowed size: 8000 pixels")
        if opened.format != "PNG":
            return rejection("Image does not match the provided media type image/png")
    return None


class Picky(ModelServer):
    """Plays its script to the requests that `rule` does not reject."""

    def __init__(self, rule, *script):
        self.rule, self.left = rule, list(script)
        super().__init__(lambda request: self.rule(request) or (self.left.pop(0) if self.left else "ok"))


def without(marker, text, status=400):
    return lambda request: rejection(text, status) if marker in json.dumps(request) else None


@pytest.fixture(params=[[], ["media", "compaction"]], ids=["base", "media"])
def agent_of(request, workspace):
    return lambda server, *tools: Agent(
        server.llm(max_retries=0), tools, plugins=request.param, workspace_root=workspace
    )


def on_the_record(agent, session):
    assert verify_session(session.session_dir).ok
    assert_replays(agent, session.session_dir)


async def test_a_damaged_image_fails_its_own_message_and_is_then_left_out(agent_of, caplog):
    with Picky(like_anthropic) as server:
        agent = agent_of(server)
        session = await agent.create_session()
        await agent.ask([image(GOOD)], session=session)
        with pytest.raises(BadRequestError, match="Could not process image"):
            await agent.ask([TextPart(text="And this?"), image(CUT)], session=session)
        assert (await agent.ask("Never mind.", session=session)).status == "completed"
        sent = len(server.requests)
        await agent_of(server).ask("After a restart.", session=session.session_id)
    assert len(server.requests) == sent + 1
    assert images(server.requests[-1]) == [GOOD]
    assert b"An image was left out here, because its data is damaged" in server.bodies[-1]
    assert "1 damaged image(s) left out" in caplog.text
    assert [e["type"] for e in read_lines(session.session_dir / "events.jsonl")].count("history.mended") == 1
    assert isinstance(agent.session_manager.read_messages(session.session_id)[2].content[1], ImagePart)
    on_the_record(agent, session)


@pytest.mark.parametrize(
    ("data", "size"), [(WIDE, (2000, 2)), (picture(kind="BMP"), (40, 30))], ids=["wide", "bmp"]
)
async def test_an_image_that_can_be_made_to_fit_is_still_seen(agent_of, data, size):
    with Picky(like_anthropic) as server:
        agent = agent_of(server)
        session = await agent.create_session()
        assert (await agent.ask([image(data)], session=session)).status == "completed"
        await agent_of(server).ask("Again.", session=session.session_id)
    assert len(server.requests) == 3
    assert [Image.open(BytesIO(each)).size for each in images(server.requests[-1])] == [size]
    on_the_record(agent, session)


async def test_after_a_413_the_oldest_images_go_and_the_newest_stays(agent_of):
    def rule(request):
        return Raw(b"<h1>413</h1>", status=413) if len(images(request)) > 5 else None

    with Picky(rule) as server:
        agent = agent_of(server)
        session = await agent.create_session()
        for _ in range(12):
            await agent.ask([image(GOOD)], session=session)
            assert parts(server.requests[-1])[-1]["type"] == "image_url"
    assert len(server.requests) <= 16 and len(images(server.requests[-1])) >= 3
    assert "too large" in parts(server.requests[-1])[0]["text"]
    on_the_record(agent, session)


@pytest.mark.parametrize(
    ("part", "rule"),
    [
        (PDF, without("a.pdf", "The PDF specified was not valid.")),
        (AUDIO, without("input_audio", "This model does not support audio input.")),
        (LINK, without("expired", "Error while downloading the file.")),
        (PDF, without("a.pdf", "Request contains an invalid argument.")),
        (PDF, without("a.pdf", "prompt is too long: 900000 tokens > 200000 maximum")),
        (TextPart(text="x" * 50_000), without("x" * 9000, "Invalid content: string too long.")),
        (TextPart(text="x" * 50_000), without("x" * 9000, "The prompt is too long.")),
        (TextPart(text="Rude."), without("Rude.", "The prompt triggered the content management policy.")),
    ],
    ids=["pdf", "audio", "link", "no reason given", "long pdf", "long string", "huge message", "flagged"],
)
async def test_only_what_is_rejected_is_left_out(agent_of, part, rule):
    with Picky(rule) as server:
        agent = agent_of(server)
        session = await agent.create_session()
        await agent.ask([image(GOOD)], session=session)
        for _ in range(2):  # as people do
            with pytest.raises(BadRequestError):
                await agent.ask([part], session=session)
        assert (await agent.ask("Never mind.", session=session)).status == "completed"
    assert images(server.requests[-1]) == [GOOD] and b"left out" in server.bodies[-1]
    on_the_record(agent, session)


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("No endpoints found that support image input", 404),
        ("image input is not supported - hint: you may need to provide the mmproj", 500),
    ],
)
async def test_a_tool_shows_an_image_to_a_model_with_no_vision_and_later_to_one_with(workspace, said, status):
    def rule(request):
        return rejection(said, status) if images(request) and request["model"] != "seeing" else None

    (workspace / "a.png").write_bytes(GOOD)
    with Picky(rule, call("read_file", file_path="a.png")) as server:
        agent = Agent(server.llm(), plugins=["files", "media"], workspace_root=workspace)
        session = await agent.create_session()
        assert (await agent.ask("Look.", session=session)).status == "completed"
        assert len(server.requests) == 3 and b"provider rejected it" in server.bodies[-1]
        await (await session.provide(Models)).switch("seeing")
        await agent.ask("Look again.", session=session)
    assert images(server.requests[-1]) == [GOOD]
    on_the_record(agent, session)


async def test_a_rejection_for_another_cause_costs_nothing_of_the_history(agent_of, caplog):
    with Picky(lambda request: None) as server:
        agent = agent_of(server)
        session = await agent.create_session()
        await agent.ask([image(GOOD), PDF], session=session)
        server.rule = lambda request: rejection("Unsupported parameter: 'temperature'")
        for requests in (2, 6):
            with pytest.raises(BadRequestError, match="temperature"):
                await agent.ask("Hello?", session=session)
            assert len(server.requests) == requests
        server.rule = lambda request: None
        await agent.ask("Now?", session=session)
    assert parts(server.requests[-1]) == parts(server.requests[0]) and not caplog.text
    on_the_record(agent, session)


@pytest.mark.parametrize(
    ("module", "make", "api", "marker", "said"),
    [
        (
            messages,
            messages.messages_server,
            "messages",
            b"SIGNED",
            "Invalid `signature` in `thinking` block",
        ),
        (responses, responses.responses_server, "responses", b"SEALED", "The encrypted content is not valid"),
    ],
    ids=["messages", "responses"],
)
async def test_reasoning_that_the_provider_no_longer_takes_is_left_out(
    workspace, module, make, api, marker, said
):
    with make() as server:
        respond = server.respond
        server.respond = lambda body, headers: rejection(said) if marker in body else respond(body, headers)
        agent = Agent(server.llm(settings={"api": api}), workspace_root=workspace, max_turns=2)
        session = await agent.create_session()
        assert (await agent.ask("Go.", session=session)).status == "max_turns"
    assert "Café" in server.bodies[1].decode()
    on_the_record(agent, session)


async def test_audio_stops_no_session_in_a_format_that_has_none(workspace):
    with messages.messages_server() as server:
        server.reply = messages.REPLY | {
            "content": [{"type": "text", "text": "ok"}],
            "stop_reason": "end_turn",
        }
        agent = Agent(server.llm(settings={"api": "messages"}), workspace_root=workspace)
        session = await agent.create_session()
        with pytest.raises(BadRequestError, match="no audio"):
            await agent.ask([AUDIO], session=session)
        assert (await agent.ask("In words, then.", session=session)).text == "ok"
    on_the_record(agent, session)


async def test_odd_texts_and_a_bad_image_at_once(agent_of):
    @tool
    def dump(kind: str) -> str:
        """Dump."""
        return {"binary": "a\0b\ud83d", "nothing": ""}[kind]

    def rule(request):
        blank = any(isinstance(m["content"], str) and not m["content"].strip() for m in request["messages"])
        if blank or "\\u0000" in json.dumps(request):
            return rejection("text content blocks must be non-empty")
        return like_anthropic(request)

    calls = [Call("dump", {"kind": "binary"}), Call("dump", {"kind": "nothing"}), Call("", "[")]
    with Picky(rule, Reply(calls=calls)) as server:
        agent = agent_of(server, dump)
        session = await agent.create_session()
        session.context.add(Message(role=Role.USER, content=[image(CUT), image(GOOD)]))
        session.context.add(Message(role=Role.USER, content=" "))
        assert (await agent.ask("Dump \ud83d", session=session)).text == "ok"
    assert images(server.requests[-1]) == [GOOD] and "a␀b" in server.bodies[-1].decode()
    on_the_record(agent, session)


async def test_a_document_that_overflows_teaches_compaction_no_smaller_window(workspace):
    with Picky(without("a.pdf", "Your input exceeds the context window of this model.")) as server:
        llm = server.llm(settings={"context_window": 100_000})
        agent = Agent(llm, plugins=["compaction"], workspace_root=workspace)
        session = await agent.create_session()
        await agent.ask("word " * 4000, session=session)
        with pytest.raises(ContextOverflowError):
            await agent.ask([PDF], session=session)
        await agent.ask("Never mind.", session=session)
    assert (await context_use(agent, session)).window == 100_000


async def test_a_413_for_text_alone_is_compacted(workspace):
    with Picky(lambda request: rejection("", 413) if len(json.dumps(request)) > 20_000 else None) as server:
        agent = Agent(server.llm(), plugins=["compaction"], workspace_root=workspace)
        session = await agent.create_session()
        for n in range(12):
            assert (await agent.ask(f"word{n} " * 400, session=session)).status == "completed"
    assert (await context_use(agent, session)).summary == "ok"
    on_the_record(agent, session)


async def test_stored_media_is_sent_without_the_media_plugin_and_lost_media_is_a_note(workspace):
    with Picky(like_anthropic) as server:
        first = await Agent(server.llm(), plugins=["media"], workspace_root=workspace).ask([image(GOOD)])
        plain = Agent(server.llm(), workspace_root=workspace)
        await plain.ask("Again.", session=first.session_id)
        assert images(server.requests[-1]) == [GOOD]
        next(workspace.glob(".minimal_agent/sessions/*/data/*")).unlink()
        await Agent(server.llm(), workspace_root=workspace).ask("And now?", session=first.session_id)
    assert b"is missing" in server.bodies[-1]


def test_the_command_refuses_a_cut_image_and_shrinks_a_huge_one_before_any_request(cli, model, workspace):
    (workspace / "cut.png").write_bytes(CUT)
    (workspace / "wide.png").write_bytes(WIDE)
    model.add(call("read_file", file_path="cut.png"), "Seen.")
    refused = cli("run", "Look", "--image", "cut.png")
    assert refused.returncode == 2 and "cut.png is cut short" in refused.stderr
    assert cli("run", "Look", "--image", "wide.png").returncode == 0
    assert [Image.open(BytesIO(each)).size for each in images(model.requests[1])] == [(2000, 2)]
    assert "cut short" in model.requests[1]["messages"][-1]["content"]
