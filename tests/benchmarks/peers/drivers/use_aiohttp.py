"""The floor: a bare loop on aiohttp, with no validation, hooks or records."""

import aiohttp
import orjson
import scenarios as s

PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "integer"} for name in "xy"},
    "required": ["x", "y"],
}
HEADERS = {"authorization": f"Bearer {s.KEY}", "content-type": "application/json"}


class Floor(s.Contender):
    def __init__(self, model, folder):
        self.tools = {each.__name__: each for each in s.functions()}
        schemas = [
            {
                "type": "function",
                "function": {"name": name, "description": s.DESCRIPTION, "parameters": PARAMETERS},
            }
            for name in self.tools
        ]
        messages = [{"role": "system", "content": s.PROMPT}, {"role": "user", "content": s.TASK}]
        self.request = {"model": model, "tools": schemas, "messages": messages}

    async def open(self):
        self.client = aiohttp.ClientSession(headers=HEADERS, connector=aiohttp.TCPConnector(limit=0))
        return self

    async def close(self):
        await self.client.close()

    def post(self, body):
        return self.client.post(f"{s.URL}/chat/completions", data=body, raise_for_status=True)

    async def answer(self):
        pieces = [orjson.dumps(self.request).removesuffix(b"]}")]
        while True:
            async with self.post(b",".join(pieces) + b"]}") as response:
                reply = orjson.loads(await response.read())["choices"][0]["message"]
            if reply["content"]:
                return reply["content"]
            (call,) = reply["tool_calls"]
            result = await self.tools[call["function"]["name"]](**orjson.loads(call["function"]["arguments"]))
            pieces += map(
                orjson.dumps, (reply, {"role": "tool", "tool_call_id": call["id"], "content": result})
            )

    async def chunks(self):
        count, tail = 0, b""
        async with self.post(orjson.dumps(self.request | {"stream": True})) as response:
            async for block in response.content.iter_any():
                *events, tail = (tail + block).split(b"\n\n")
                parsed = (orjson.loads(each[6:]) for each in events if each != b"data: [DONE]")
                count += sum(
                    bool(choice["delta"].get("content")) for each in parsed for choice in each["choices"]
                )
        return count


s.run(Floor)
