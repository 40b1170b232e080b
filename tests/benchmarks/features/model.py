"""The model of every feature. It runs in the benchmark's own process, so its CPU is not counted."""

import json
from collections import deque

from attrs import evolve

from minimal_agent.testing import ModelServer
from minimal_agent.testing.server import chat_completion

SIDE_TASK, SIDE_ANSWER = "Do a side task.", "It is done."


class Model(ModelServer):
    def __init__(self):
        super().__init__(self._reply)
        self.replies = deque()

    def _reply(self, request):
        asked = (each["content"] for each in request["messages"] if each["role"] == "user")
        if self.replies and "tools" in request and not any(SIDE_TASK in str(each) for each in asked):
            reply = self.replies.popleft()
            return reply(request) if callable(reply) else reply
        return SIDE_ANSWER  # to a sub-agent, an eval's case or a summary

    def respond(self, body, headers):
        request = json.loads(body)
        reply = evolve(self.answer(request), usage=(len(body) // 4, 20))
        return chat_completion(reply, stream=bool(request.get("stream")))
