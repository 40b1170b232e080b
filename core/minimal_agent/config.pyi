from minimal_agent._config.current import Current as Current, Loader as Loader
from minimal_agent._config.env_file import (
    EnvFile as EnvFile,
    untrusted_source as untrusted_source,
    variable as variable,
    variables as variables,
)
from minimal_agent._config.files import (
    WORKSPACE_FILE as WORKSPACE_FILE,
    plugins_file as plugins_file,
    read_small as read_small,
    workspace_files as workspace_files,
)
from minimal_agent._config.kernel import KERNEL_KEYS as KERNEL_KEYS, AgentSettings as AgentSettings
from minimal_agent._config.layers import SECRET_NAME as SECRET_NAME, Config as Config, Layer as Layer
from minimal_agent._config.tables import (
    ADD as ADD,
    AFRESH as AFRESH,
    NEEDS_TRUST as NEEDS_TRUST,
    PER_LAYER as PER_LAYER,
    Narrow as Narrow,
    RelativePath as RelativePath,
    invalid_setting as invalid_setting,
)
from minimal_agent._config.trusted import is_trusted as is_trusted, trust as trust, user_dir as user_dir
from minimal_agent_plugins.models.environment import Settings as Settings, settings as settings
