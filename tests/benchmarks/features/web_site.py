"""A loopback site: `GET /LENGTH` is a page, and anything may be posted to it."""

import threading
from functools import cache
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .inputs import text


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        paragraphs = text(int(self.path[1:])).split("\n\n")
        body = "".join(f'<p>{escape(each)} <a href="/{n}">more</a></p>' for n, each in enumerate(paragraphs))
        self.answer(f"<h1>The heading</h1>{body}".encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer(b"")

    def answer(self, body):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@cache
def address():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
