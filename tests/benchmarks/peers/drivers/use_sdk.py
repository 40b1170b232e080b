"""The floor: the openai SDK's raw `post` on aiohttp, with no validation, hooks or records."""

import httpx2
import openai
import orjson
import scenarios as s

PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "integer"} for name in "xy"},
    "required": ["x", "y"],
}
client = openai.AsyncOpenAI(base_url=s.URL, api_key=s.KEY, http_client=openai.DefaultAioHttpClient())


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

    async def post(self, body, **options):
        return await client.post("/chat/completions", content=body, cast_to=httpx2.Response, **options)

    async def answer(self):
        pieces = [orjson.dumps(self.request).removesuffix(b"]}")]
        while True:
            reply = orjson.loads((await self.post(b",".join(pieces) + b"]}")).content)["choices"][0][
                "message"
            ]
            if reply["content"]:
                return reply["content"]
            (call,) = reply["tool_calls"]
            result = await self.tools[call["function"]["name"]](**orjson.loads(call["function"]["arguments"]))
            pieces += map(
                orjson.dumps, (reply, {"role": "tool", "tool_call_id": call["id"], "content": result})
            )

    async def chunks(self):
        response = await self.post(orjson.dumps(self.request | {"stream": True}), stream=True)
        count, tail = 0, b""
        async for block in response.aiter_bytes():
            *events, tail = (tail + block).split(b"\n\n")
            parsed = (orjson.loads(each[6:]) for each in events if each != b"data: [DONE]")
            count += sum(
                bool(choice["delta"].get("content")) for each in parsed for choice in each["choices"]
            )
        return count


s.run(Floor)
