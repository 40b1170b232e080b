"""Bedrock, Vertex and their token services, on loopback."""

import json
import struct
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from zlib import crc32

from minimal_agent.testing import Raw
from tests.plugins.models.anthropic.server import REPLY, events
from tests.plugins.models.responses.support import stream


def frame(payload, **headers):
    """One message of AWS's event stream."""
    head = b""
    for name, value in headers.items():
        name = ":" + name.replace("_", "-")
        head += bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(data), len(head))
    message = prelude + struct.pack(">I", crc32(prelude)) + head + data
    return message + struct.pack(">I", crc32(message))


def frames(sent):
    chunks = ({"bytes": b64encode(json.dumps(each, indent=1).encode()).decode(), "p": "abc"} for each in sent)
    return b"".join(frame(each, message_type="event", event_type="chunk") for each in chunks)


def document(body, status=200):
    return Raw(json.dumps(body).encode(), status=status, headers={"content-type": "application/json"})


class Cloud(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.queued, self.replies = [], [], []
        self.tokens, self.token_life, self.token_refusal = 0, 3600, None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def respond(self, path, headers, body):
        if path == "/token":
            self.tokens += 1
            token = {"access_token": f"dummy-token-{self.tokens}", "expires_in": self.token_life}
            return self.token_refusal or document(token)
        self.seen.append(SimpleNamespace(path=path, headers=headers, body=body, json=json.loads(body)))
        if self.queued:
            return self.queued.pop(0)
        reply = self.replies.pop(0) if self.replies else REPLY
        if path.endswith("-with-response-stream"):
            data = frames(events(reply))
            return Raw([data[at : at + 331] for at in range(0, len(data), 331)])
        return stream(events(reply)) if path.endswith(":streamRawPredict") else document(reply)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        raw = self.server.respond(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.send_response(raw.status)
        for name, value in raw.headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [raw.body] if isinstance(raw.body, bytes) else raw.body:
            self.wfile.write(piece)

    def log_message(self, *_):
        pass
