from minimal_agent._agent.forgetting import (
    ForgetRequest as ForgetRequest,
    forget_owner as forget_owner,
    owner_key as owner_key,
)
from minimal_agent._agent.hookspecs import (
    Background as Background,
    Backgrounds as Backgrounds,
    BudgetGates as BudgetGates,
    Commands as Commands,
    Consumers as Consumers,
    ContextSources as ContextSources,
    Forgetters as Forgetters,
    HookSpecs as HookSpecs,
    Middlewares as Middlewares,
    Projections as Projections,
    Providers as Providers,
    Resources as Resources,
    Services as Services,
    States as States,
    ToolGuards as ToolGuards,
    Tools as Tools,
    TurnSteps as TurnSteps,
)
from minimal_agent._engine.injection import with_services as with_services
from minimal_agent._plugins.container import Component as Component
from minimal_agent._plugins.discovery import installed_plugins as installed_plugins, is_base as is_base
from minimal_agent._plugins.injection import call_needs as call_needs, resolved as resolved
from minimal_agent._plugins.loading import PluginSet as PluginSet
from minimal_agent._plugins.markers import (
    API_VERSION as API_VERSION,
    hookimpl as hookimpl,
    hookspec as hookspec,
)
from minimal_agent._plugins.needs import (
    Need as Need,
    is_marked as is_marked,
    kinds_of as kinds_of,
    plugin_of as plugin_of,
)
from minimal_agent._plugins.resources import (
    ResourceFolder as ResourceFolder,
    configured_folders as configured_folders,
    load_config as load_config,
    packaged_agents as packaged_agents,
    resource_folders as resource_folders,
)
from minimal_agent._plugins.runtime import Runtime as Runtime
from minimal_agent._plugins.selection import (
    Selection as Selection,
    select as select,
    select_configured as select_configured,
)
from minimal_agent._plugins.service import Service as Service
from minimal_agent._values.importing import importing as importing
from minimal_agent._values.loops import (
    PerLoop as PerLoop,
    finish as finish,
    in_own_thread as in_own_thread,
    off_loop as off_loop,
)
from minimal_agent._values.prefix import catch_up as catch_up, shared_prefix as shared_prefix
