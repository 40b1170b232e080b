"""Delivery, in a thread that outlasts the event loop and that no run waits for."""

import atexit
import hmac
import json
import logging
import threading
from collections import deque
from collections.abc import Mapping

from .config import WebhookConfig

MAX_WAITING = 1000
TIMEOUT_SECONDS = 10


class Outbox:
    lifetime = "process"

    def __init__(self, config: WebhookConfig) -> None:
        self._config = config
        self._waiting: deque[bytes] = deque(maxlen=MAX_WAITING)
        self._lock = threading.Lock()
        self._sender: threading.Thread | None = None
        self._failing = False

    def post(self, notice: Mapping[str, object]) -> None:
        with self._lock:
            if len(self._waiting) == MAX_WAITING:
                self._failed(f"{MAX_WAITING} notices are waiting, and the oldest are dropped")
            self._waiting.append(json.dumps(notice).encode())
            if self._sender is None:
                self._sender = threading.Thread(target=self._send_all, name="webhook", daemon=True)
                self._sender.start()
                atexit.register(self._linger)

    def _linger(self) -> None:
        if (sender := self._sender) and not self._failing:
            sender.join(self._config.exit_wait)
            if sender.is_alive():
                self._failed(f"no reply came within webhook.exit_wait ({self._config.exit_wait:g} s)")

    def _send_all(self) -> None:
        while body := self._next():
            try:
                self._send(body)
            except Exception as error:
                # Only its kind: the text may quote the URL, which is often the credential.
                self._failed(type(error).__name__)

    def _next(self) -> bytes | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._sender = None
            atexit.unregister(self._linger)
            return None

    def _send(self, body: bytes) -> None:
        import httpx2

        url, headers = str(self._config.url), {"Content-Type": "application/json"}
        if secret := self._config.secret:
            digest = hmac.digest(secret.get_secret_value().encode(), body, "sha256")
            headers["X-Agent-Signature"] = f"sha256={digest.hex()}"
        # Streamed, so that the reply's body is never read.
        with httpx2.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
            if reply.is_success:
                self._failing = False
            else:
                self._failed(f"HTTP {reply.status_code}")

    def _failed(self, cause: str) -> None:
        if not self._failing:
            self._failing = True
            logging.getLogger("minimal_agent").warning("A webhook notice was not delivered: %s.", cause)
