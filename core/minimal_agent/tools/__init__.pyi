from minimal_agent._engine.tools.arguments import mend_arguments as mend_arguments
from minimal_agent._engine.tools.base import (
    Access as Access,
    AnyTool as AnyTool,
    BaseTool as BaseTool,
    LeftOut as LeftOut,
    PermissionCallback as PermissionCallback,
    ToolContext as ToolContext,
    ToolError as ToolError,
    ToolPresenter as ToolPresenter,
    ToolSource as ToolSource,
    ValidationErr as ValidationErr,
    ValidationOk as ValidationOk,
    ValidationResult as ValidationResult,
)
from minimal_agent._engine.tools.catalog import (
    Catalog as Catalog,
    fetches as fetches,
    plugin_tools as plugin_tools,
)
from minimal_agent._engine.tools.dispatcher import describe_failure as describe_failure, dispatch as dispatch
from minimal_agent._engine.tools.guards import (
    Allow as Allow,
    Ask as Ask,
    Deny as Deny,
    GuardedCall as GuardedCall,
    ToolGuard as ToolGuard,
    Verdict as Verdict,
)
from minimal_agent._engine.tools.origin import Origin as Origin, origin_of as origin_of
from minimal_agent._engine.tools.permission import refusal as refusal
from minimal_agent._engine.tools.results import MAX_YIELDED as MAX_YIELDED, first_values as first_values
from minimal_agent_plugins._shared.tools.bridge import (
    BridgeEntry as BridgeEntry,
    BridgeSource as BridgeSource,
    ImportedEntry as ImportedEntry,
)
from minimal_agent_plugins._shared.tools.from_schema import (
    SchemaTool as SchemaTool,
    tool_from_schema as tool_from_schema,
)
from minimal_agent_plugins._shared.tools.function import FunctionTool as FunctionTool, tool as tool
from minimal_agent_plugins._shared.tools.input import ToolInput as ToolInput
from minimal_agent_plugins.search.actions.api import Advertiser as Advertiser
