import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from minimal_agent import Agent, tool
from minimal_agent.testing import call, check_wiring
from tests.support import until


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.got.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            server.answering.wait()
            self.send_response(server.status)
            self.send_header("Location", server.url)
            self.end_headers()

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.status, server.answering = [], 204, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/private-path"
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.answering.set()
        server.shutdown()


def agent(model, hook, tools=(), **settings):
    return Agent(
        model.llm(), list(tools), plugins=["webhook"], config={"webhook": {"url": hook.url, **settings}}
    )


def test_the_command_line_sends_a_signed_notice_with_no_content(
    model, cli, hook, user_settings, cloned_settings
):
    user_settings.write_text(f'[webhook]\nurl = "{hook.url}"\nsecret = "s3"\nexit_wait = 30\n')
    cloned_settings.write_text("[webhook]\ninclude_content = true\n")
    model.add("confidential")
    session = json.loads(cli("run", "confidential", "--json").stdout)["session_id"]
    [(headers, body)] = hook.got
    assert headers["X-Agent-Signature"] == f"sha256={hmac.digest(b's3', body, 'sha256').hex()}"
    assert {"event": "run.end", "status": "completed", "session_id": session}.items() <= json.loads(
        body
    ).items()
    assert b"confidential" not in body
    check_wiring(["webhook"])


def test_an_untrusted_file_cannot_set_the_url(model, cli, hook, cloned_settings):
    cloned_settings.write_text(f'[webhook]\nurl = "{hook.url}"\n')
    model.add("ok")
    assert "webhook.url is not applied" in cli("run", "go").stderr
    assert hook.got == []


async def test_a_question_is_announced_while_it_waits(model, hook):
    @tool(needs_permission=True)
    def deploy() -> str:
        return "done"

    async def answer(question):
        await until(lambda: hook.got)
        return "yes"

    model.add(call("deploy"), "Deployed.")
    asking = agent(model, hook, [deploy], include_content=True)
    session = await asking.create_session()
    with session.questions.attach(answer):
        await asking.ask("go", session=session)
    await until(lambda: len(hook.got) == 2)
    asked, ended = (json.loads(body) for _, body in hook.got)
    assert (asked["event"], asked["kind"], ended["answer"]) == ("question.asked", "permission", "Deployed.")


async def test_runs_go_on_past_a_silent_endpoint_and_an_outage_warns_once(model, hook, caplog):
    hook.answering.clear()
    hook.status = 307
    model.add("a", "b", "c")
    notifying = agent(model, hook)
    assert [(await notifying.ask("go")).text for _ in range(3)] == ["a", "b", "c"]
    assert len(hook.got) <= 1
    hook.answering.set()
    await until(lambda: all(thread.name != "webhook" for thread in threading.enumerate()))
    assert len(hook.got) == 3
    assert caplog.messages == ["A webhook notice was not delivered: HTTP 307."]


def test_a_silent_endpoint_does_not_keep_the_program_alive(model, cli, hook, user_settings):
    hook.answering.clear()
    user_settings.write_text(f'[webhook]\nurl = "{hook.url}"\n')
    model.add("ok")
    done = cli("run", "go")
    assert (done.returncode, done.stdout) == (0, "ok\n")
    assert "webhook.exit_wait" in done.stderr
