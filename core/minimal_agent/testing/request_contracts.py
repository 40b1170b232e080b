"""The test suites that any middleware or projection must pass."""

import asyncio
import os
from typing import ClassVar

from .. import Agent, AskResult, Message, Role, tool
from .._model.repair import NO_RESULT
from ..audit import verify_session
from ..llm import BadRequestError, ModelRequest
from ..plugins import Middlewares
from ..tools import AnyTool
from .contracts import _WithPlugins
from .inprocess import ScriptedModel
from .script import Answer, Call, Raw, call
from .server import ModelServer, sse


def _mark() -> str:
    """A word that no cache has seen."""
    return "n" + os.urandom(4).hex()


class MiddlewareContract(_WithPlugins):
    """Set `middleware`, or `plugins` that register some. It must let harmless questions through."""

    middleware: ClassVar[Middlewares] = ()

    def _agent(self, model: ScriptedModel | ModelServer, *tools: AnyTool) -> Agent:
        agent = Agent(
            model.llm(),
            tools,
            plugins=self.plugins,
            config=self.config,
            middleware=self.middleware,
        )
        assert self.middleware or self._registers(agent, "register_middleware"), "there is no middleware"
        return agent

    def test_a_tool_runs_once_and_the_model_reads_its_result(self) -> None:
        word = _mark()
        calls: list[str] = []

        @tool
        def look_up(term: str) -> str:
            """Look a term up."""
            calls.append(term)
            return f"Found {word}."

        def answer(request: ModelRequest) -> Answer:
            results = [each.text for each in request.messages if each.role is Role.TOOL]
            return results[-1] if results else call("look_up", term="tea")

        async def play() -> None:
            agent = self._agent(ScriptedModel(answer), look_up)
            result = await agent.ask(f"Look up {_mark()}.")
            assert calls == ["tea"], "the model's call must run, once"
            assert result.status == "completed" and word in result.text, "the tool's result was lost"
            assert verify_session(await agent.load_session(result.session_id)).problems == []

        asyncio.run(play())

    def test_each_session_gets_its_own_answer(self) -> None:
        words = [_mark() for _ in range(4)]

        def echo(request: ModelRequest) -> str:
            return "Heard " + " ".join(w for w in words if any(w in each.text for each in request.messages))

        async def play() -> list[AskResult[str]]:
            agent = self._agent(ScriptedModel(echo))
            together = await asyncio.gather(*(agent.ask(f"Say {word}.") for word in words[:-1]))
            return [*together, await agent.ask(f"Say {words[-1]}.")]

        heard = [[word for word in words if word in result.text] for result in asyncio.run(play())]
        assert heard == [[word] for word in words], "sessions got each other's answers, or none"

    def test_a_failure_does_not_become_an_empty_answer(self) -> None:
        def fail(request: ModelRequest) -> str:
            raise BadRequestError("No.")

        agent = self._agent(ScriptedModel(fail))
        try:
            result = asyncio.run(agent.ask(f"Say {_mark()}."))
        except BadRequestError:
            return
        assert result.text, "it swallowed the error. Raise it, or yield an answer"

    def test_nothing_is_kept_of_a_stream_that_broke(self) -> None:
        async def play(agent: Agent) -> str:
            events = [event async for event in agent.stream(f"Say {_mark()}.")]
            assert isinstance(events[-1], AskResult)
            return events[-1].text

        half = sse({"choices": [{"index": 0, "delta": {"content": "Broken "}}]})
        steps = [Raw(half, headers={"content-type": "text/event-stream"})]
        with ModelServer(lambda request: steps.pop() if steps else "Whole.") as model:
            text = asyncio.run(play(self._agent(model))).lower()
        assert "whole" in text and "broken" not in text, "drop what you hold back at chunk.void"


class ProjectionContract(_WithPlugins):
    """Set `plugins` that register a projection, and a `sample` of text that it acts on."""

    sample: ClassVar[str] = "Some text."
    """It is put in the user's messages, and in tools' arguments and results."""

    def _talk(self, *words: str) -> list[tuple[list[ModelRequest], list[Message]]]:
        """A session of three runs for each word, on one agent: its requests, and its transcript."""

        @tool
        def look_up(term: str) -> str:
            """Look a term up."""
            return f"Found. {term}"

        async def talk(word: str) -> tuple[list[ModelRequest], list[Message]]:
            start = len(model.requests)
            session = await agent.create_session()
            for turn in range(3):
                steps[:] = [Call("look_up", {"term": f"{word} {self.sample}"}, f"c{turn}"), "Done."]
                await agent.ask(f"{word}-{turn} {self.sample}", session=session)
            return model.requests[start:], list(session.context.store)

        async def play() -> list[tuple[list[ModelRequest], list[Message]]]:
            return [await talk(word) for word in words]

        steps: list[Answer] = []
        model = ScriptedModel(lambda request: steps.pop(0) if request.tools else "A summary.")
        agent = self.agent(model, look_up)
        assert self._registers(agent, "register_projections"), "these plugins have no projection"
        return asyncio.run(play())

    def test_the_transcript_stays_as_it_was(self) -> None:
        [(_, transcript)] = self._talk("alpha")
        arguments = [each.arguments for message in transcript for each in message.tool_calls or ()]
        assert arguments == [{"term": f"alpha {self.sample}"}] * 3, "copy a message to change it"

    def test_what_is_unchanged_is_the_same_object(self) -> None:
        [(requests, transcript)] = self._talk("alpha")
        kept = [each for each in requests[-1].messages if each in transcript]
        same = all(any(each is stored for stored in transcript) for each in kept)
        assert same, "it copied a message that it did not change, which is then encoded again"

    def test_the_model_sees_the_question_and_each_call_with_its_result(self) -> None:
        [(requests, _)] = self._talk("alpha")
        assert any("alpha-2" in each.text for each in requests[-1].messages), "the last question is gone"
        texts = [each.text for request in requests for each in request.messages]
        assert NO_RESULT not in texts, "it dropped a result and kept its call"

    def test_a_conversation_is_shown_alike_each_time_with_nothing_of_another(self) -> None:
        first, other, again = (
            [[each for each in request.messages if each.role is not Role.SYSTEM] for request in requests]
            for requests, _ in self._talk("alpha", "bravo", "alpha")
        )
        assert "alpha" not in repr(other), "it shows one session's text in another"
        assert first == again, "it depends on more than the conversation, so a replay would differ"
