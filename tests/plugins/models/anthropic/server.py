"""A scripted Messages endpoint."""

import json
from itertools import pairwise

from anthropic.types.beta.message_create_params import MessageCreateParams as BetaParams
from anthropic.types.message_create_params import MessageCreateParams

from minimal_agent_plugins.models.chat_completions.api import tool_alias
from tests.plugins.models.responses.support import TypedServer, conforms, fragments

CONTENT = [
    {"type": "thinking", "thinking": "Look 🙂 first.", "signature": "SIGNED"},
    {"type": "redacted_thinking", "data": "HIDDEN"},
    {"type": "text", "text": "Café\u2028time"},
    {"type": "tool_use", "id": "a", "name": tool_alias("cal.list"), "input": {"day": "mon"}},
    {"type": "thinking", "thinking": "And now.", "signature": "SIGNED2"},
    {"type": "text", "text": " too"},
    {"type": "tool_use", "id": "b", "name": "now", "input": {}},
]
USAGE = {
    "input_tokens": 10,
    "cache_read_input_tokens": 60,
    "cache_creation_input_tokens": 30,
    "output_tokens": 20,
}
REPLY = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": CONTENT,
    "stop_reason": "tool_use",
    "usage": USAGE,
}


def events(reply):
    start = {**reply, "content": [], "stop_reason": None, "usage": {**USAGE, "output_tokens": 1}}
    made = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(reply["content"]):
        empty = {"text": "", "thinking": "", "signature": "", "input": {}}
        made.append(
            {
                "type": "content_block_start",
                "index": index,
                "content_block": {k: empty.get(k, v) for k, v in block.items()},
            }
        )
        deltas = [
            {"type": f"{k}_delta", k: each}
            for k in ("text", "thinking")
            for each in fragments(block.get(k, ""))
        ]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            parts = fragments(json.dumps(block["input"])) if block["input"] else [""]
            deltas += [{"type": "input_json_delta", "partial_json": each} for each in parts]
        made += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
        made.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": 20}
    made.append({"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage})
    return [*made, {"type": "message_stop"}]


def check(body):
    conforms(BetaParams if "block_binding" in body.get("thinking", {}) else MessageCreateParams, body)
    assert json.dumps(body).count('"cache_control"') <= 4
    for one, other in pairwise(body["messages"]):
        calls = [block["id"] for block in one["content"] if block["type"] == "tool_use"]
        assert one["role"] != other["role"]
        assert [block["tool_use_id"] for block in other["content"][: len(calls)]] == calls


def messages_server():
    return TypedServer(check, events, REPLY)
