"""What a run's input adds to the session. A client sends its whole conversation each time."""

import json
from hashlib import sha256
from itertools import takewhile
from typing import Any

from ag_ui import core
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from minimal_agent import ConfigError
from minimal_agent.llm import ContentPart
from minimal_agent_plugins.server.api import MAX_TEXT, MEDIA_TYPES, Attachment, message_content
from minimal_agent_plugins.server.live.api import SessionDriver, answer_for_client


class Input:
    def __init__(self, body: bytes) -> None:
        try:
            self.run = core.RunAgentInput.model_validate_json(body)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        talk = [each for each in self.run.messages if each.role in ("user", "assistant", "tool")]
        last = list(takewhile(lambda each: each.role == "user", reversed(talk)))[::-1]
        self._new = {sha256(each.id.encode()).hexdigest()[:32]: _content(each.content) for each in last}
        self._earlier = "\n".join(
            f"{each.role}: {each.content}"
            for each in talk[: len(talk) - len(last)]
            if isinstance(each.content, str)
        )
        self._context = "\n".join(f"{each.description}: {each.value}" for each in self.run.context or ())
        if len(self._context) > MAX_TEXT:
            raise ConfigError(f"The limit is {MAX_TEXT:,} characters for the context.")

    async def answer(self, live: SessionDriver) -> None:
        for entry in self.run.resume or ():
            text = _answer(entry.payload) if entry.status == "resolved" else None
            # False for a question that timed out or was answered elsewhere: the run then shows what followed.
            await answer_for_client(live, entry.interrupt_id, text)

    async def post(self, live: SessionDriver) -> None:
        inbox = live.session.inbox
        new = [id for id in self._new if not inbox.was_posted(id)]
        if not new:
            live.resume()  # a retry, perhaps of a turn that could not start
            return
        if self._earlier and not live.session.view.transcript:
            note = f"The conversation so far, as the client has it:\n{self._earlier[-MAX_TEXT:]}"
            await live.post(note, origin="agent", wake=False, id="ag-ui-earlier")
        if self._context:
            note = f"The application's context:\n{self._context}"
            await live.post(note, wake=False, id=f"context-{new[-1]}")
        for id in new:
            await live.post(self._new[id], id=id, wake=id == new[-1])


def _answer(payload: Any) -> str:
    match payload:
        case bool(approved) | {"approved": bool(approved)}:
            return "yes" if approved else "no"
        case str(text) | {"answer": str(text)}:
            return text
        case None:
            raise ConfigError("A resolved interrupt needs a payload: the answer, or true or false.")
    return json.dumps(payload, ensure_ascii=False)


def _content(content: Any) -> str | list[ContentPart]:
    if isinstance(content, str):
        return message_content(content, [])
    text = "\n".join(each.text for each in content if each.type == "text")
    files = [_file(getattr(each, "source", None)) for each in content if each.type != "text"]
    return message_content(text, files)


def _file(source: object) -> ContentPart:
    if not isinstance(source, core.DataSource) or source.mime_type.lower() not in MEDIA_TYPES:
        raise ConfigError(f"Send an attachment as data, of one of these types: {', '.join(MEDIA_TYPES)}.")
    return Attachment(data=source.value, mime_type=source.mime_type).part()
