import json


def test_indexing_keeps_out_of_session_records(cli, workspace):
    record = workspace / ".minimal_agent/sessions/one"
    record.mkdir(parents=True)
    (record / "messages.jsonl").write_text("private")
    (workspace / "notes.jsonl").write_text("public")
    (workspace / "minimal_agent.toml").write_text(
        '[search.sources]\nall = {path = ".", glob = "*.jsonl"}\none = {path = ".minimal_agent/sessions/one"}'
    )
    everything, one = json.loads(cli("index", "--json").stdout)
    assert everything["changed"] == 1 and "records are kept from the model" in one["error"]
