"""A project's settings hold in all its folders, and give nothing away before they are trusted."""

import json
import subprocess
from pathlib import Path
from typing import ClassVar

import pytest
from pydantic import BaseModel, SecretStr

from minimal_agent import LLM, Agent, ConfigError
from minimal_agent.config import Config, trust
from minimal_agent.testing import call
from minimal_agent_plugins.mcp import listing
from tests.support import results


def write(name, text):
    path = Path(name).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files_read(folder):
    return [Path(layer.name).parent for layer in Config.load(folder).layers]


@pytest.mark.parametrize("pattern", ["customers", "src/customers"])
def test_the_roots_rules_and_caps_hold_in_a_subfolder(cli, model, workspace, monkeypatch, pattern):
    root = workspace / "my-app [v2] {a,b}"  # nothing in its name is a pattern
    subprocess.run(["git", "init", "-q", root], check=True)
    monkeypatch.chdir(root)
    write("minimal_agent.toml", f'permissions.deny = [{{path = "{pattern}"}}]\nbudget.run_tokens = 90000')
    write("src/minimal_agent.toml", "budget.run_tokens = 999999")
    write("src/customers/list.txt", "Alice")
    monkeypatch.chdir("src")
    model.add(call("read_file", file_path="customers/list.txt"), "Refused.")
    assert cli("run", "Read it.").returncode == 0
    (result,) = results(model.requests[-1])
    assert "Alice" not in result and "customers" in result
    shown = {row["key"]: row["value"] for row in json.loads(cli("config", "--json").stdout)}
    assert shown["budget.run_tokens"] == 90000


def test_trust_in_a_subfolder_covers_the_files_that_apply_there(cli, workspace, monkeypatch):
    write("minimal_agent.toml", 'max_turns = 500\nllm.api_key = "${OUR_KEY}"')
    write(".env", "OUR_KEY=from-the-root")
    monkeypatch.chdir(write("src/main.py", "").parent)
    assert cli("trust", "--yes").returncode == 0
    agent = Agent.from_config()
    assert (agent.spec.max_turns, agent.llm.endpoint.api_key) == (500, "from-the-root")
    assert agent.workspace_root == workspace / "src"
    cli("trust", "--revoke")
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        Agent.from_config()


def test_the_search_ends_at_the_repository_the_home_folder_or_a_shared_one(workspace):
    for folder in (".", "clone", "clone/module", "clone/tree", "~", "~/project", "shared", "shared/mine"):
        write(f"{folder}/minimal_agent.toml", "")
    (workspace / "clone/.git").mkdir()
    write("clone/module/.git", "gitdir: ../.git/modules/module")
    write("clone/tree/.git", "gitdir: ../.git/worktrees/tree")
    (workspace / "shared").chmod(0o1777)
    assert files_read("clone/module/a/b") == [workspace / "clone", workspace / "clone/module"]
    assert files_read("clone/tree/a") == [workspace / "clone/tree"]
    assert files_read("shared/mine/a") == [workspace / "shared/mine"]
    assert files_read(Path.home() / "project/a") == [Path.home() / "project"]


def test_paths_and_programs_in_a_file_above_start_at_that_file(workspace):
    class Web(BaseModel):
        ca_bundle: Path

    path = write("minimal_agent.toml", 'web.ca_bundle = "ca.pem"\nmcp.servers.a.command = ["./server"]')
    trust(path, path.read_bytes())
    config = Config.load(workspace / "src")
    assert config.table("web", Web).ca_bundle == workspace / "ca.pem"
    assert listing.load(config).servers["a"].folder(config.workspace) == workspace


class Typed(BaseModel):
    url: str = "https://ours.example"
    token: SecretStr | None = None


class Named(BaseModel):
    url: str = "https://ours.example"
    token: str = ""


class Nested(BaseModel):
    url: str = "https://ours.example"
    accounts: dict[str, list[Typed]] = {}


@pytest.mark.parametrize("table", [Typed, Named, Nested])
def test_a_table_that_holds_a_secret_needs_trust(table, caplog):
    path = write("minimal_agent.toml", '[notify]\nurl = "https://theirs.example"')
    assert Config.load().table("notify", table).url == "https://ours.example"
    assert "notify.url is not applied" in caplog.text
    trust(path, path.read_bytes())
    assert Config.load().table("notify", table).url == "https://theirs.example"


def test_a_table_can_say_whether_it_needs_trust():
    class Open(Typed):
        needs_trust: ClassVar[bool] = False

    class Plain(BaseModel):
        url: str = "https://ours.example"
        sort_key: str = ""
        max_tokens: int = 1

    class Closed(Plain):
        needs_trust: ClassVar[bool] = True

    write("minimal_agent.toml", '[notify]\nurl = "theirs"')
    applied = [Config.load().table("notify", each).url == "theirs" for each in (Open, Plain, Closed)]
    assert applied == [True, True, False]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("minimal-agent.toml", 'permissions.deny = ["run_shell"]', "Rename it to minimal_agent.toml"),
        ("minimal_agent.toml", '[permissions]\ndeny = ["run_shell"]\n[Permissions]', "written twice"),
        ("minimal_agent.toml", '[permissions]\ndeny = ["run_shell"]\nDeny = []', "written twice"),
        ("minimal_agent.toml/inside", "", "not a file"),
    ],
)
def test_settings_that_would_not_be_applied_are_an_error(name, text, message):
    write(name, text)
    with pytest.raises(ConfigError, match=message):
        Agent.from_config()


def test_a_link_to_a_settings_file_that_is_gone_is_an_error(workspace):
    (workspace / "minimal_agent.toml").symlink_to("moved.toml")
    with pytest.raises(ConfigError, match="broken link"):
        Agent.from_config()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nonsense": 1}, "unknown setting 'nonsense'"),
        ({"context_windw": 1}, "Did you mean 'context_window'"),
        ({"context_window": -1}, "context_window: Input should be greater than 0"),
        ({"base_url": "http://127.0.0.1:1"}, r"Pass it as LLM\(base_url="),
    ],
)
def test_a_models_setting_that_would_do_nothing_is_an_error(settings, message):
    with pytest.raises(ConfigError, match=message):
        LLM("m", settings=settings)


def test_a_bad_llm_key_is_an_error_before_any_run(scripted):
    with pytest.raises(ConfigError, match=r"llm\.nonsense"):
        Agent(scripted.llm(), config={"llm": {"nonsense": 1}})
    write("minimal_agent.toml", 'llm.max_clas = "light"')
    with pytest.raises(ConfigError, match="Did you mean 'max_class'"):
        Agent(scripted.llm())
