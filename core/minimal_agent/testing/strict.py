"""The rules by which the strictest chat-completions servers refuse a request."""

import json
import re
from typing import Any

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def check_request(request: dict[str, Any]) -> None:
    """Raise `ValueError` with the first rule that the request breaks."""
    json.dumps(request, ensure_ascii=False).encode()  # refuses a lone surrogate
    if request.get("tools") == []:
        raise ValueError("tools is empty")
    for tool in request.get("tools", ()):
        if not _TOOL_NAME.fullmatch(tool["function"]["name"]):
            raise ValueError(f"illegal tool name {tool['function']['name']!r}")
    waiting: set[str] = set()
    seen: set[str] = set()
    for index, message in enumerate(request["messages"]):
        role = message["role"]
        if role == "tool":
            if message.get("tool_call_id") not in waiting:
                raise ValueError(f"message {index} answers no open tool call")
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            raise ValueError(f"message {index} comes before the results of {sorted(waiting)}")
        if role == "system" and index:
            raise ValueError(f"message {index} is a late system message")
        if message.get("tool_calls") == [] or not (message.get("content") or message.get("tool_calls")):
            raise ValueError(f"message {index} is empty")
        for call in message.get("tool_calls", ()):
            if not call["id"] or call["id"] in seen:
                raise ValueError(f"message {index} has an empty or repeated call id")
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                raise ValueError(f"message {index} has arguments that are not an object")
            waiting.add(call["id"])
            seen.add(call["id"])
    if waiting:
        raise ValueError(f"the calls {sorted(waiting)} have no result")
