from starlette.testclient import TestClient

from minimal_agent import Agent, App
from minimal_agent.testing import call
from minimal_agent.tools.builtin import ReadFile, RunShell


def client(app):
    return TestClient(app, headers={"authorization": f"Bearer {app.token}"})


def test_the_quickstart_streams_and_its_sessions_outlive_a_restart(scripted, workspace):
    def app():
        tools = [ReadFile(workspace_root=workspace, read_timestamps={}), RunShell(workspace_root=workspace)]
        return App(agents=Agent(llm=scripted.llm(), tools=tools, workspace_root=workspace))

    (workspace / "note.txt").write_text("plums")
    scripted.add(call("read_file", file_path=str(workspace / "note.txt")), "Fruit.", "Still fruit.")
    with client(app()) as web:
        session = f"/api/sessions/{web.post('/api/sessions').json()['session_id']}"
        assert "plums" in web.post(f"{session}/chat", json={"message": "Read it."}).text
        assert web.get("/docs").status_code == 200
    with client(app()) as web:
        web.post(f"{session}/chat", json={"message": "And now?"})
        assert len(web.get(f"{session}/messages").json()["messages"]) == 6


def test_several_agents_are_served_by_name(scripted):
    web = client(App(agents={"swe": Agent(scripted.llm("a")), "research": Agent(scripted.llm("b"))}))
    assert web.post("/api/sessions", json={"agent": "research"}).json()["model"] == "b"
    config = web.get("/api/config").json()
    assert config["default_agent"] == "swe" and config["agents"] == web.get("/api/agents").json()["agents"]
    assert [(each["display_name"], each["tools"]) for each in config["agents"]] == [
        ("Swe", []),
        ("Research", []),
    ]
