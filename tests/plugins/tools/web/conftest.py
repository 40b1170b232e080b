import pytest
from aiohttp import web

from minimal_agent import Agent
from minimal_agent.testing import call
from minimal_agent.tools.builtin import WebExtract, WebFetch, WebSearch


class Origin:
    """A web server on loopback, which notes what it is asked for."""

    def __init__(self):
        self.routes, self.seen = {}, []
        self.runner = web.ServerRunner(
            web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.1
        )

    async def handle(self, request):
        await request.read()
        self.seen.append(request)
        route = self.routes.get(request.path)
        return await route(request) if route else web.Response(status=404)

    async def listen(self, host="127.0.0.1", port=0, tls=None):
        await web.TCPSite(self.runner, host, port, ssl_context=tls).start()
        return self.runner.addresses[-1][1]

    def add(self, path, body=b"", kind="text/html", status=200, **headers):
        async def answer(request):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return web.Response(body=body, status=status, headers={"Content-Type": kind, **named})

        return self.route(path, answer)

    def route(self, path, handler):
        self.routes[path] = handler
        return self.url + path


@pytest.fixture
async def origin():
    server = Origin()
    await server.runner.setup()
    server.port = await server.listen()
    server.url = f"http://127.0.0.1:{server.port}"
    yield server
    await server.runner.cleanup()


@pytest.fixture
def use(scripted, workspace, origin):
    """Has the model call one tool, and returns the result that it reads."""

    async def run(name, web=(), permissions=None, **args):
        table = {"allow_private": ["127.0.0.1"], "tavily_url": origin.url, **dict(web)}
        config = {"web": table, "permissions": {"allow": ["web_*"]} if permissions is None else permissions}
        tools = [WebFetch(), WebSearch(), WebExtract()]
        agent = Agent(scripted.llm(), tools, config=config, workspace_root=workspace)
        scripted.add(call(name, **args), "done")
        await agent.ask("go")
        return next(each.text for each in scripted.requests[-1].messages if each.role == "tool")

    return run
