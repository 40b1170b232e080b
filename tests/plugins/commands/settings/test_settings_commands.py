import json
from pathlib import Path


def test_init_writes_a_trusted_file_once(cli, workspace):
    assert cli("init").returncode == 0
    doctor = cli("doctor")
    assert doctor.returncode == 0 and "not trusted" not in doctor.stdout
    (workspace / "minimal_agent.toml").write_text("# mine")
    assert cli("init").returncode == 2
    assert (workspace / "minimal_agent.toml").read_text() == "# mine"


def test_config_shows_each_value_with_its_layer_and_no_secret(cli, workspace):
    (Path.home() / ".minimal_agent").mkdir()
    (Path.home() / ".minimal_agent/config.toml").write_text(
        'max_turns = 9\ndescription = "uses ${MY_TOKEN}"\n'
        '[llm.models.a]\nmodel = "m"\napi_key = "secret-1"\nbase_url = "http://u:secret-2@127.0.0.1/v1?k=secret-3"'
    )
    (workspace / "minimal_agent.toml").write_text('max_tool_calls = 3\n[permissions]\nmode = "auto"')
    (workspace / ".env").write_text("OPENAI_API_KEY=secret-4")
    done = cli("config", "--json", "--model", "x", env={"MY_TOKEN": "secret-5"})
    rows = {row["key"]: (row["value"], Path(row["layer"]).name) for row in json.loads(done.stdout)}
    assert "secret-" not in done.stdout
    assert rows["max_turns"] == (9, "config.toml")
    assert rows["max_tool_calls"] == (3, "minimal_agent.toml")
    assert rows["permissions.mode"] == ("ask", "default") and "minimal-agent trust" in done.stderr
    assert (rows["llm.model"], rows["llm.backend"]) == (("x", "flags"), ("localhost", "environment"))
    assert rows["OPENAI_API_KEY"] == ("********", ".env")
    assert cli("trust").returncode == 2 and cli("trust", "--yes").returncode == 0
    assert {
        "key": "permissions.mode",
        "value": "auto",
        "layer": str(workspace / "minimal_agent.toml"),
    } in json.loads(cli("config", "--json", env={"MY_TOKEN": "x"}).stdout)


def test_doctor_reports_every_problem_and_a_plugins_own_checks(cli, site, workspace):
    site.install("crash", "1 / 0")
    site.install(
        "checked",
        """
        from minimal_agent import hookimpl
        from minimal_agent_plugins._shared.checks import Finding

        @hookimpl(optionalhook=True)
        def register_checks():
            return [lambda runtime: [Finding("warning", "oil", "It is low.")]]
    """,
    )
    (workspace / "minimal_agent.toml").write_text("[agents.bad]\nmax_turnz = 1")
    done = cli("doctor", "--json", "--backend", "openai")
    problems = {each["subject"]: each["text"] for each in json.loads(done.stdout) if each["level"] != "ok"}
    assert done.returncode == 1
    assert "ZeroDivisionError" in problems["plugins"] and "OPENAI_API_KEY" in problems["model"]
    assert "max_turnz" in problems["agents.bad"] and problems["oil"] == "It is low."


def test_doctor_finds_a_constructor_and_a_command_hook_that_raise(cli, site):
    head = "from minimal_agent import hookimpl\n"
    site.install("commander", head + "@hookimpl\ndef register_commands(): 1 / 0")
    gate = "class Gate:\n def __init__(self): 1 / 0\n def reserve(self): ...\n"
    site.install("builder", head + gate + "@hookimpl\ndef register_budget_gates(): return [Gate]")
    done = cli("doctor", "--json")
    errors = {each["subject"]: each["text"] for each in json.loads(done.stdout) if each["level"] == "error"}
    assert done.returncode == 1
    assert "'commander' failed" in errors["commands"] and "'builder' failed to build" in errors["agent"]
