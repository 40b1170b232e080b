"""The Messages and Responses providers pass the providers' contract."""

import json

from minimal_agent.testing import Raw
from minimal_agent.testing.fixtures import ProviderContract
from minimal_agent_plugins.models import anthropic, responses


def answer(body, document, events):
    if not json.loads(body).get("stream"):
        return Raw(json.dumps(document).encode())
    text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Raw(text.encode(), headers={"content-type": "text/event-stream"})


class TestMessages(ProviderContract):
    provider = anthropic.register_providers()[0]()

    def response(self, reply, body):
        blocks = [{"type": "text", "text": reply.text}] if reply.text else []
        blocks += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.calls
        ]
        stop = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}[reply.finish]
        usage = {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]}
        message = {"type": "message", "role": "assistant", "content": [], "usage": usage}
        delta = {"type": "text_delta", "text": reply.text}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]
        return answer(body, message | {"content": blocks, "stop_reason": stop}, events)


class TestResponses(ProviderContract):
    provider = responses.register_providers()[0]()

    def response(self, reply, body):
        content = [{"type": "output_text", "text": reply.text}]
        output = (
            [{"type": "message", "id": "m", "role": "assistant", "content": content}] if reply.text else []
        )
        output += [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments_json}
            for c in reply.calls
        ]
        sent, got = reply.usage
        usage = {"input_tokens": sent, "output_tokens": got, "total_tokens": sent + got}
        whole = {"object": "response", "status": "completed", "output": output, "usage": usage}
        if reply.finish == "length":
            whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        events = [
            {"type": "response.output_text.delta", "item_id": "m", "output_index": 0, "delta": reply.text},
            {"type": f"response.{whole['status']}", "response": whole},
        ]
        return answer(body, whole, events)
