"""Version ranges, `show`, `freeze`, `sync`, tables left behind, and a change of store."""

import json
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, ConfigError
from minimal_agent.cli import configured_agent, configured_runtime, main
from minimal_agent.config import trust
from minimal_agent_plugins.commands.manage import survey, syncing

DICE = '''
from pydantic import BaseModel, Field, SecretStr
from minimal_agent import hookimpl, tool

class Table(BaseModel):
    seats: int = Field(4, description="How many may play")

class DiceConfig(BaseModel):
    pin: SecretStr
    """Opens the box."""
    token: str = ""
    sides: int = 6
    tables: dict[str, Table] = {}

@tool
def roll(*, config: DiceConfig) -> str:
    """Roll the die."""

@hookimpl
def register_tools(): return [roll]
'''
ACME = """
from minimal_agent import hookimpl
from minimal_agent.llm import CompatibleProvider

class Acme(CompatibleProvider):
    backends = ("acme",)
    base_url = "https://api.acme.example/v1"

@hookimpl
def register_providers(): return [Acme]
"""
GUARD = """
from minimal_agent import hookimpl
from minimal_agent.tools import ToolGuard

class Quiet(ToolGuard):
    def hides(self, tool): ...

@hookimpl
def register_tool_guards(): return [Quiet]
"""
STORE = """
from minimal_agent import hookimpl
from minimal_agent.plugins import Service
from minimal_agent.session import Store
from minimal_agent_plugins.store.files import FileStore

class Vault(FileStore):
    def create(self, base, id): return super().create(base.with_name("vault"), id)
    def open(self, base, id): return super().open(base.with_name("vault"), id)
    def ids(self, base): return super().ids(base.with_name("vault"))

@hookimpl
def register_services(): return [Service(Store, Vault)]
"""


def run(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)


def write(text, name="minimal_agent.toml"):
    path = Path(name).absolute()
    path.write_bytes(text.encode())
    trust(path, text.encode())
    return path


def declare(site, name, *, plugin=True, needs=(), source=None):
    info = site.folder / f"{name}-1.0.dist-info"
    info.mkdir()
    requires = "".join(f"Requires-Dist: {each}\n" for each in needs)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}")
    if plugin:
        (info / "entry_points.txt").write_text(f"[minimal_agent]\n{name} = {name}\n")
    if source:
        (info / "direct_url.json").write_text(json.dumps(source))


@pytest.mark.parametrize("flag", ["dice>=1", "Dice >= 0.5, <2,files", "dice==1.*", "dice>5,-dice"])
def test_a_version_in_range_loads(site, flag):
    site.install("dice", "")
    assert ("dice" in configured_runtime(plugins=flag).plugins.names) == ("-dice" not in flag)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("dice>=0.5,<1", r"has version 1.0, and >=0.5,<1 is asked for"),
        ("ours", "has version 1.0, and >=2 is asked for"),
        ("dice=1", "bad version range"),
        ("ours>=1", "only a plugin that is selected"),
        ("-dice>=1", "only a plugin that is selected"),
        (">=1", "needs a plugin's name"),
        ("dcie>=1", "Did you mean 'dice'"),
    ],
)
def test_a_version_out_of_range_is_refused_before_it_is_imported(site, entry, message):
    site.install("dice", "raise SystemExit('imported')")
    write(f'plugins = ["{entry}"]\nplugin_sets.ours = ["dice>=2"]')
    with pytest.raises(ConfigError, match=message):
        configured_runtime()


def test_an_untrusted_file_cannot_lift_the_users_range(site):
    site.install("dice", "")
    (Path.home() / ".minimal_agent").mkdir()
    (Path.home() / ".minimal_agent/config.toml").write_text('plugins = ["dice>=2"]')
    Path("minimal_agent.toml").write_text('plugins = ["dice"]')
    with pytest.raises(ConfigError, match=r"has version 1\.0"):
        configured_runtime()
    assert "dice" not in configured_runtime(plugins="-dice").plugins.names


def test_a_table_left_behind_is_a_warning(caplog):
    write("[dice]\nsides = 8")
    assert "files" in configured_runtime().plugins.names
    assert "[dice] is ignored, because no plugin of that name is installed" in caplog.text


@pytest.mark.parametrize("text", ["[permisions]", "[budgte]", "[lmm]", "[mpc]", "[agent.a]", "dice = 1"])
def test_a_near_miss_or_a_plain_key_stays_an_error(text):
    write(text)
    with pytest.raises(ConfigError, match="unknown setting"):
        configured_runtime()


def test_a_table_given_in_code_needs_its_plugin(scripted):
    with pytest.raises(ConfigError, match="unknown setting 'dice'"):
        Agent(scripted.llm(), config={"dice": {"sides": 8}})


def test_the_table_of_a_plugin_that_protected_stops_the_start(site):
    module = site.install("keeper", GUARD)
    configured_runtime()
    (site.folder / f"{module}-1.0.dist-info").rename(site.folder / "removed")
    site.install("other", "")
    write("[keeper]\nstrict = true")
    with pytest.raises(ConfigError, match="protected you, and is not installed"):
        configured_runtime()


def test_show_has_tools_and_settings_and_hides_secrets(site):
    site.install("dice", DICE)
    write('[dice]\npin = "hunter2"\ntoken = "hunter3"\nsides = 8')
    shown = run("plugins", "show", "dice").stdout
    for text in ("roll", "Roll the die.", "dice.sides = 8 (int)", "Opens the box.", "How many may play"):
        assert text in shown
    assert "dice.tables.NAME.seats = 4" in shown
    assert "hunter" not in shown + run("plugins", "show", "dice", "--json").stdout


def test_show_says_what_a_plugin_that_is_not_set_up_needs(site):
    site.install("dice", DICE)
    shown = run("plugins", "show", "dice").stdout
    assert "dice.pin (secret, required)" in shown and "Roll the die." in shown
    assert "Did you mean 'dice'" in run("plugins", "show", "dcie").stderr


def test_a_mistake_in_the_settings_is_named_and_no_state_is_made_up(site):
    site.install("dice", DICE)
    for settings, cause, state in [
        ('[dice]\npin = "${NO_SUCH_PIN}"', "dice.pin uses ${NO_SUCH_PIN}", "selected"),
        ("[dice", "not valid TOML", "unknown"),
    ]:
        write(settings)
        listed = run("plugins", "list", "--json")
        states = {row["name"]: row["state"] for row in json.loads(listed.stdout)}
        assert (states["dice"], states["shell"], listed.exit_code) == (state, state, 2)
        assert cause in listed.stderr
    write('[dice]\npin = "${NO_SUCH_PIN}"')
    assert json.loads(run("plugins", "show", "dice", "--json").stdout)["state"] == "selected"


def test_show_has_the_content_and_doctor_gives_its_agents_the_flags(site, monkeypatch):
    files = {
        "skills/tally/SKILL.md": "---\nname: tally\ndescription: Count.\n---\nCount.",
        "commands/month/close.md": "Close $1.",
        "commands/README.md": "No command.",
        "pipelines/double.yaml": "steps:\n  - transform: 21 * 2",
        "agents.toml": '[agents.clerk]\nprompt = "Keep books."',
    }
    folder = site.folder / "content"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    source = "import pathlib, minimal_agent\n@minimal_agent.hookimpl\n"
    site.install("books", f"{source}def register_resources(): return [pathlib.Path({str(folder)!r})]")
    shown = run("plugins", "show", "books").stdout
    for line in ("Skills: tally", "Command files: month/close.md", "Pipelines: double.yaml", "Agents: clerk"):
        assert line in shown.splitlines()
    monkeypatch.delenv("LLM_MODEL", raising=False)
    site.install("acme", ACME)
    write("[agents.own]\nmax_turns = 2")
    monkeypatch.setenv("LLM_BACKEND", "acme")
    monkeypatch.setenv("ACME_API_KEY", "test")
    assert "agents.clerk: No model" in run("doctor").stdout
    said = run("doctor", "--model", "MODEL").stdout
    assert "No model" not in said and "1 command file(s)" in said


def test_a_clash_breaks_nothing_and_show_has_the_final_names(site):
    for name in ("one", "two"):
        site.install(name, DICE.replace("*, config: DiceConfig", ""))
    assert "broken" not in run("plugins", "list").stdout
    assert json.loads(run("plugins", "show", "one", "--json").stdout)["tools"][0]["name"] == "one_roll"


def test_list_points_at_a_slow_import(site, monkeypatch):
    site.install("slow", "from minimal_agent_plugins.commands.manage import survey\nsurvey.now += 2")
    site.install("quick", "")
    monkeypatch.setattr(survey, "now", 0, raising=False)
    monkeypatch.setattr(survey, "perf_counter", lambda: survey.now)
    said = run("plugins", "list").stderr
    assert "'slow' took 2.0 s to import" in said and "quick" not in said


def test_a_change_of_store_says_where_the_old_sessions_are(site, caplog):
    site.install("vault", STORE)
    write('plugins = ["-vault"]')
    old = configured_agent().session_manager.create_session(model="m", backend="b").session_id
    assert not run("sessions", "list").stderr
    write("")
    configured_agent()
    assert caplog.text.count("1 earlier session(s) are in files in") == 1
    configured_agent()
    assert caplog.text.count("earlier session(s)") == 1
    for command in (["sessions", "list"], ["sessions", "show", old], ["run", "--continue", "Go."]):
        assert str(Path(".minimal_agent/sessions").absolute()) in run(*command).stderr
    write('plugins = ["-vault"]')
    assert "has used the store of the plugin 'vault'" in run("sessions", "list").stderr


def test_freeze_pins_each_source_and_writes_no_credential(site, workspace, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "hunter2hunter2")
    git = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}
    declare(site, "plain", needs=["helper", "pydantic", 'local_only; sys_platform != "x"'])
    declare(site, "helper", plugin=False)
    declare(site, "local_only", plugin=False)
    declare(site, "a", source={"url": "https://hunter2@git.example/a", "subdirectory": "sub", **git})
    declare(site, "b", source={"url": "ssh://git:hunter2@git.example/b", **git})
    declare(site, "c", source={"url": "https://files.example/hunter2hunter2/c.whl?sig=hunter2"})
    declare(site, "d", source={"url": (workspace / "my d").as_uri(), "dir_info": {"editable": True}})
    site.install("last", "")
    frozen = run("plugins", "freeze").stdout
    assert set(frozen.splitlines()) >= {
        "plain==1.0",
        "helper==1.0",
        "a @ git+https://git.example/a@abc#subdirectory=sub",
        "b @ git+ssh://git@git.example/b@abc",
        "c @ https://files.example/${INDEX_TOKEN}/c.whl",
        "-e './my d'",
    }
    assert not any(word in frozen for word in ("hunter", "local-only"))
    assert "\npydantic==" in frozen


def test_freeze_pins_what_the_bridge_entries_load(site, workspace, monkeypatch, caplog):
    for name in ("teamtools", "sql", "helper", "edited", "unused"):
        declare(site, name, plugin=False, needs=["helper"])
        (site.folder / f"{name}.py").touch()
        listed = "edited.pth" if name == "edited" else f"{name}.py"
        (site.folder / f"{name}-1.0.dist-info/RECORD").write_text(f"{listed},,\n")
    (site.folder / "edited.py").rename(workspace / "edited.py")
    (site.folder / "edited.pth").write_text(str(workspace))
    monkeypatch.syspath_prepend(workspace)
    site.install("bridge", "def needed_modules(name, entry): return [name]")
    write("""
        bridge.tools.a.object = "teamtools.wiki:LC"
        bridge.tools.b.object = "loose:tools"
        bridge.tools.sql = {}
        agents.other.bridge.tools.c.object = "edited:tools"
    """)
    lines = set(run("plugins", "freeze").stdout.splitlines())
    assert lines >= {"teamtools==1.0", "sql==1.0", "helper==1.0", "edited==1.0"}
    assert not any(line.startswith(("unused", "pytest")) for line in lines)
    assert "[bridge.tools.b] imports 'loose', which no installed package provides" in caplog.text


@pytest.mark.parametrize(
    ("settings", "extras", "pinned"),
    [
        ("", "", "certifi"),
        ("[server]\n[triggers]", "[server]", "jinja2"),
        ('llm.model = "local:MODEL"', "[local]", "gguf"),
    ],
)
def test_freeze_names_only_the_needed_extras_and_pins_what_they_need(site, settings, extras, pinned):
    declare(site, "plain", needs=["requests"])
    site.install("last", "")
    write(f'plugins = ["base"]\n{settings}')
    frozen = run("plugins", "freeze").stdout
    assert f"\nminimal-agent{extras}==" in frozen and f"\n{pinned}==" in frozen


def test_freeze_keeps_what_was_typed_and_does_not_trust_it(site):
    for name in ("gone", "held"):
        declare(site, name)
    declare(site, "mine", plugin=False, needs=["helper"])
    declare(site, "helper", plugin=False)
    site.install("last", "")
    file = Path("agent-plugins.txt").absolute()
    run("plugins", "freeze", file.name)
    typed = ["# Ours", "--pre", "mine>=1  # why", "minimal-agent[chat]"]
    file.write_text("held==0.9\n" + file.read_text() + "\r\n".join(typed))
    (site.folder / "gone-1.0.dist-info/entry_points.txt").unlink()
    site.install("newer", "")
    assert "kept the lines" in run("plugins", "freeze", file.name).stdout
    text = file.read_text()
    assert set(text.splitlines()) >= {*typed, "held==0.9", "mine==1.0", "helper==1.0"}
    assert "gone==" not in text and "held==1.0" not in text and "\nrich==" in text
    with pytest.raises(ConfigError, match="not trusted"):
        syncing.read_wanted(file)
    trust(file, file.read_bytes())
    run("plugins", "freeze", file.name)
    assert file.read_text() == text and "held==0.9" in syncing.read_wanted(file).lines


def test_freeze_does_not_overwrite_another_file():
    Path("requirements.txt").write_text("flask\n")
    assert run("plugins", "freeze", "requirements.txt").exit_code == 2
    assert Path("requirements.txt").read_text() == "flask\n"


def test_sync_needs_trust_in_the_present_content():
    write("dice\n", "agent-plugins.txt").write_text("other\n")
    done = run("plugins", "sync", "--yes")
    assert done.exit_code == 2 and "is not trusted" in done.stderr
    assert run("trust", "--yes").exit_code == 0
    assert syncing.read_wanted(Path("agent-plugins.txt").absolute()).lines == ["other"]


@pytest.mark.parametrize(
    "text",
    ["-r more.txt", "-cmore.txt", "--pre -r more.txt", "--requirem=more.txt", "./gone", "a b", "# none"],
)
def test_sync_refuses_other_files_and_bad_lines(text):
    with pytest.raises(ConfigError, match=r"line that begins|lists no package"):
        syncing.read_wanted(write(text, "agent-plugins.txt"))


def test_sync_reads_a_file_as_people_save_it_and_never_replaces_itself(workspace, caplog):
    (workspace / "my d").mkdir()
    text = "\ufeffdice==1 \\\r\n  --hash=sha256:0 # why\r\n\r\n-e './my d'\r\nMinimal_Agent[web]==99\r\n"
    dice, folder, ours = syncing.read_wanted(write(text, "agent-plugins.txt")).lines
    assert dice.split() == ["dice==1", "--hash=sha256:0"] and folder == f"-e {(workspace / 'my d').as_uri()}"
    assert ours.startswith("minimal-agent[web]==0.") and "which stays" in caplog.text


def test_sync_installs_with_pip_and_removes_the_other_plugins(site, monkeypatch):
    with zipfile.ZipFile("dice-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("dice.py", "")
        archive.writestr("dice-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dice\nVersion: 1.0\n")
        archive.writestr("dice-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("dice-1.0.dist-info/entry_points.txt", "[minimal_agent]\ndice = dice\n")
        archive.writestr("dice-1.0.dist-info/RECORD", "")
    extra, removed = site.install("extra", "").replace("_", "-"), []
    monkeypatch.setenv("PIP_TARGET", str(site.folder))
    # The environment that runs the tests keeps its packages, and listing it costs two more processes.
    monkeypatch.setattr(syncing, "uninstall_distributions", removed.extend)
    monkeypatch.setattr(syncing, "listing_before", dict)
    monkeypatch.setattr(syncing, "report_install", lambda before: None)
    write("--no-index\n./dice-1.0-py3-none-any.whl\n", "agent-plugins.txt")
    assert "Pass --yes" in run("plugins", "sync").stderr and not (site.folder / "dice.py").exists()
    syncing.sync_with(Path("agent-plugins.txt").absolute(), yes=True)
    assert extra in removed and "dice" not in removed
    assert "./dice-1.0-py3-none-any.whl" in run("plugins", "freeze").stdout.splitlines()


def test_freeze_names_what_goes_from_its_block_and_keeps_all_if_a_mark_is_lost(caplog):
    file = Path("agent-plugins.txt")
    run("plugins", "freeze", file.name)
    clean = file.read_text()
    file.write_text(clean.replace("# --- End", "inside==1\n# --- End"))
    run("plugins", "freeze", file.name)
    assert file.read_text() == clean and "No longer in agent-plugins.txt: inside==1." in caplog.text
    file.write_text(clean.replace("# --- End of the block ---", "mine==1"))
    run("plugins", "freeze", file.name)
    assert "mine==1" in file.read_text().splitlines()


@pytest.mark.parametrize("settings", ["[zzqq.tools.shop]\nrequired = true", 'plugins = ["zzqq"]'])
def test_an_absent_plugin_that_is_needed_points_to_sync_which_works_from_a_subfolder(
    workspace, monkeypatch, settings
):
    write(settings)
    with pytest.raises(ConfigError, match=r"zzqq.* is installed\. To install it, run"):
        configured_agent()
    file = workspace / "agent-plugins.txt"
    file.write_text("zzqq\n")
    (workspace / "sub").mkdir()
    monkeypatch.chdir(workspace / "sub")
    done = run("plugins", "graph")
    assert done.exit_code == 2 and "plugins sync" in done.stderr and "shell" not in done.stderr
    read = []
    monkeypatch.setattr(syncing, "sync_with", lambda file, yes: read.extend(syncing.read_wanted(file).lines))
    assert run("trust", "--yes").exit_code == run("plugins", "sync").exit_code == 0
    assert read == ["zzqq"]
