"""The part of the Hugging Face hub that downloads use, with faults to switch on."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.requests = []
        self.transfers = []  # (file, first byte sent)
        self.missing_status = 403
        self.honours_ranges = True
        self.claimed_size = None
        self.corrupts = False
        self.drops_at = None
        self.drops_after = None
        self.stalls_at = None
        self.stalled = threading.Event()
        self.carry_on = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.carry_on.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        repo, _, file = path.removeprefix("/api/models").lstrip("/").partition(f"/resolve/{COMMIT}/")
        if repo not in hub.repos:
            self.start(hub.missing_status, 0)
        elif not file:
            siblings = [{"rfilename": name} for name in hub.repos[repo]]
            body = json.dumps({"id": repo, "sha": COMMIT, "siblings": siblings}).encode()
            self.start(200, len(body))
            self.wfile.write(body)
        elif self.command == "HEAD":
            data = hub.repos[repo][file]
            self.start(200, hub.claimed_size or len(data), ETag=f'"{hashlib.sha256(data).hexdigest()}"')
        else:
            self.transfer(file, hub.repos[repo][file])

    do_HEAD = do_GET

    def transfer(self, file, data):
        hub = self.server
        first = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if hub.honours_ranges else 0
        hub.transfers.append((file, first))
        self.start(206 if hub.honours_ranges else 200, len(data) - first)
        if hub.corrupts:
            data = data[::-1]
        if hub.stalls_at and not hub.stalled.is_set():
            self.wfile.write(data[first : hub.stalls_at])
            hub.stalled.set()
            hub.carry_on.wait()
            first = hub.stalls_at
        self.wfile.write(data[first : first + hub.drops_after if hub.drops_after else hub.drops_at])

    def start(self, status, length, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
