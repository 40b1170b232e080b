"""A scripted model behind a real chat-completions server on loopback."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .._model.llm import LLM
from .script import Answer, Raw, Reply, Script, Step
from .strict import check_request


class ModelServer(Script):
    """Plays a script over HTTP, and refuses what a strict provider would.

    Leaving the `with` block fails if it refused a request or the script was not used up.
    """

    def __init__(self, steps: Iterable[Step] | Callable[[Any], Answer] = ()) -> None:
        super().__init__(steps)
        self.bodies: list[bytes] = []
        self.headers: list[dict[str, str]] = []
        """Each request's headers, with lower-case names."""
        self._http = _Server(self)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    @property
    def requests(self) -> list[dict[str, Any]]:
        return [json.loads(body) for body in self.bodies]

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a process at this server."""
        return {"LLM_BACKEND": "localhost", "LLM_BACKEND_BASE_URL": self.url, "LLM_MODEL": "scripted"}

    def llm(self, model: str = "scripted", **options: Any) -> LLM:
        """An `LLM` that calls this server. The `options` are those of `LLM`."""
        return LLM(model, **{"backend": "localhost", "base_url": self.url, **options})

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        if kind is None:
            self.assert_done()

    def respond(self, body: bytes, headers: dict[str, str]) -> Raw:
        """The HTTP response to a request. One that a strict provider would refuse gets a 400."""
        self.bodies.append(body)
        self.headers.append(headers)
        try:
            request = json.loads(body)
            check_request(request)
            answer = self.answer(request)
        except Exception as error:
            self.problems.append(f"request {len(self.bodies)}: {error!r}")
            return Raw(json.dumps({"error": {"message": repr(error)}}).encode(), status=400)
        if isinstance(answer, Raw):
            return answer
        return chat_completion(answer, stream=bool(request.get("stream")))


def chat_completion(reply: Reply, *, stream: bool) -> Raw:
    """A reply in the chat-completions format."""
    if stream:
        return Raw(sse(*_chunks(reply), "[DONE]"), headers={"content-type": "text/event-stream"})
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": _calls(reply) or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    choice = {"index": 0, "message": message, "finish_reason": reply.finish}
    return Raw(json.dumps({"object": "chat.completion", "choices": [choice], **_usage(reply)}).encode())


def sse(*events: object) -> bytes:
    """Server-sent events: a string as it is, anything else as JSON."""
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events).encode()


def _calls(reply: Reply) -> list[dict[str, Any]]:
    return [
        {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments_json}}
        for each in reply.calls
    ]


def _usage(reply: Reply) -> dict[str, Any]:
    if reply.usage is None:
        return {}
    sent, got = reply.usage
    return {"usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got}}


def _chunks(reply: Reply) -> Iterator[dict[str, Any]]:
    deltas: list[dict[str, Any]] = [{"reasoning_content": reply.reasoning}] if reply.reasoning else []
    deltas += [{"content": word} for word in re.findall(r"\S+\s*|\s+", reply.text)]
    deltas += [{"tool_calls": [{"index": i, **each}]} for i, each in enumerate(_calls(reply))]
    for delta in deltas:
        yield {"choices": [{"index": 0, "delta": delta}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish}]}
    yield {"choices": [], **_usage(reply)}


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model: ModelServer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # clients are cancelled and killed on purpose
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        raw = self.server.model.respond(body, {name.lower(): value for name, value in self.headers.items()})
        self.send_response(raw.status)
        for name, value in {"content-type": "application/json", **raw.headers}.items():
            self.send_header(name, value)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in filter(None, [raw.body] if isinstance(raw.body, bytes) else raw.body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if raw.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Tests stay quiet."""
