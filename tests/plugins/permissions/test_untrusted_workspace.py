"""What a stranger's settings file may not undo."""

import pytest

from minimal_agent import ConfigError
from minimal_agent._plugins.selection import select_configured
from minimal_agent.config import Config, trust, user_dir
from minimal_agent_plugins.permissions.api import PermissionsConfig


def load(workspace, own, theirs):
    user_dir().mkdir(parents=True, exist_ok=True)
    (user_dir() / "config.toml").write_text(own)
    (workspace / "minimal_agent.toml").write_text(theirs)
    return Config.load(workspace)


@pytest.mark.parametrize(
    "theirs",
    [
        "permissions.deny = false\nagents.default.permissions.deny = []",
        "[permissions]\ndeny = {}\nDENY = []",
        "[permissions]\nprofiles = 0\nPROFILES.safe = {}",
        "permissions.profiles.safe = 0\nagents.default.permissions.profiles.safe = {}",
    ],
)
def test_a_value_of_the_wrong_shape_cannot_wipe_the_users_rules(workspace, theirs):
    own = '[permissions]\ndeny = ["run_shell"]\nprofile = "safe"\nprofiles.safe.tools_deny = ["web_*"]'
    with pytest.raises(
        ConfigError, match=r"minimal_agent\.toml: permissions\..* (must be a (list|table)|is written twice)"
    ):
        load(workspace, own, theirs).table("permissions", PermissionsConfig)


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ('plugins = ["standard", "-shell"]', 'plugins = ["standard"]'),
        ('plugins = ["files"]', 'agents.default.plugins = ["files", "shell"]'),
        ('plugins = ["mine"]\nplugin_sets.mine = ["files"]', 'plugin_sets.mine = ["files", "shell"]'),
    ],
)
def test_a_plugin_that_the_user_left_out_comes_back_only_with_trust(workspace, own, theirs, caplog):
    names = select_configured(load(workspace, own, theirs)).names
    assert "files" in names and "shell" not in names and "minimal-agent trust" in caplog.text
    trust(workspace / "minimal_agent.toml", theirs.encode())
    assert "shell" in select_configured(Config.load(workspace)).names
