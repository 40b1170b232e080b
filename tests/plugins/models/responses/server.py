"""A scripted Responses endpoint."""

from openai.types.responses.response_create_params import ResponseCreateParams

from minimal_agent_plugins.models.chat_completions.api import tool_alias
from tests.plugins.models.responses.support import TypedServer, conforms, fragments

SUMMARY = [{"type": "summary_text", "text": text} for text in ("Look first.", "Then say.")]
OUTPUT = [
    {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "SEALED"},
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": "Café\u2028time 🙂", "annotations": []}],
    },
    {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "a",
        "name": tool_alias("cal.list"),
        "arguments": '{"day":"mon"}',
    },
    {"type": "function_call", "id": "fc_2", "call_id": "b", "name": "now", "arguments": "{}"},
]
USAGE = {
    "input_tokens": 100,
    "output_tokens": 20,
    "total_tokens": 120,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
    "output_tokens_details": {"reasoning_tokens": 5},
}
REPLY = {"id": "resp_1", "object": "response", "status": "completed", "output": OUTPUT, "usage": USAGE}


def events(reply):
    made = [{"type": "response.created", "response": {**reply, "status": "in_progress", "output": []}}]
    for index, item in enumerate(reply["output"]):
        empty = {"summary": [], "content": [], "arguments": "", "encrypted_content": "SEA"}
        start = {key: empty.get(key, value) for key, value in item.items()}
        made.append({"type": "response.output_item.added", "output_index": index, "item": start})
        place = {"output_index": index, "item_id": item["id"]}
        runs = [("function_call_arguments", {}, item.get("arguments", ""))]
        runs += [
            ("reasoning_summary_text", {"summary_index": at}, part["text"])
            for at, part in enumerate(item.get("summary", ()))
        ]
        for at, part in enumerate(item.get("content", ())):
            made.append(
                {
                    "type": "response.content_part.added",
                    **place,
                    "content_index": at,
                    "part": {**part, "text": ""},
                }
            )
            runs.append(
                (part["type"], {"content_index": at, "logprobs": []}, part.get("text") or part["refusal"])
            )
        for kind, more, text in runs:
            made += [
                {"type": f"response.{kind}.delta", **place, **more, "delta": each} for each in fragments(text)
            ]
        made.append({"type": "response.output_item.done", "output_index": index, "item": item})
    made.append({"type": f"response.{reply['status']}", "response": reply})
    return [{**event, "sequence_number": number} for number, event in enumerate(made)]


def responses_server():
    return TypedServer(lambda body: conforms(ResponseCreateParams, body), events, REPLY)
