"""A server's tools, resources and prompts, as our tools."""

import hashlib
import re
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import mcp_types as types
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from mcp import Client
from pydantic import BaseModel, Field, RootModel
from referencing.exceptions import Unresolvable

from minimal_agent import BaseTool, ToolContext
from minimal_agent.llm import ContentPart, LLMTool
from minimal_agent.plugins import off_loop
from minimal_agent.tools import AnyTool, ToolError, mend_arguments
from minimal_agent_plugins._shared.threat_scan import scan_definition
from minimal_agent_plugins._shared.tools.json_schema import worst_error

from .content import Content
from .link import list_all

if TYPE_CHECKING:
    from .connection import Connection

In = TypeVar("In", bound=BaseModel)
Arguments = RootModel[dict[str, Any]]
MAX_DESCRIPTION = 4000


def tool_name(server: str, tool: str) -> str:
    """One that every provider accepts, and that no other pair has."""
    name = f"{server}__{tool}"
    if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) and "__" not in f"{server}_":
        return name
    mark = hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:55]}_{mark}"


def schema_error(value: Any, schema: dict[str, Any]) -> str | None:
    """Why a value does not fit. Where the schema is broken, slow or refers elsewhere, the server judges."""
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
        error = worst_error(value, schema)
    except (SchemaError, Unresolvable, TimeoutError):
        return None
    return f"{error.json_path}: {error.message[:500]}" if error else None


def flagged(tools: list[types.Tool]) -> dict[str, list[str]]:
    """The kinds of threat in each tool that has any, since the model reads them unfenced. This blocks."""
    found = {}
    for tool in tools:
        if kinds := scan_definition(tool.description, tool.title, tool.input_schema):
            found[tool.name] = kinds
    return found


class ServerTool(BaseTool[In, Content]):
    """A server's hints, such as `readOnlyHint`, are its own word, and so change nothing here."""

    category = "mcp"
    is_external = True

    def __init__(self, connection: "Connection", name: str) -> None:
        self.name, self.server = tool_name(connection.name, name), connection.name
        self._connection = connection

    def needs_permission(self, args: In) -> bool:
        return True

    def render_result_for_assistant(self, out: Content) -> str:
        return out.text or "(no content)"

    def render_parts_for_assistant(self, out: Content) -> list[ContentPart]:
        return out.parts


class Call(ServerTool[Arguments]):
    input_schema = Arguments

    def __init__(self, connection: "Connection", tool: types.Tool) -> None:
        super().__init__(connection, tool.name)
        self._tool = tool

    def as_llm_tool(self) -> LLMTool:
        tool = self._tool
        schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
        return LLMTool(
            name=self.name,
            description=(tool.description or tool.title or "")[:MAX_DESCRIPTION],
            parameters={"type": "object", "properties": {}} | schema,
        )

    def parse_arguments(self, arguments: dict[str, Any]) -> Arguments:
        # Any object is an `Arguments`, so there is no failure to wait for.
        return super().parse_arguments(mend_arguments(arguments, self._tool.input_schema))

    async def validate(self, args: Arguments, ctx: ToolContext) -> None:
        if why := await off_loop(schema_error, args.root, self._tool.input_schema):
            raise ToolError(why)

    async def invoke(self, args: Arguments, ctx: ToolContext) -> Content:
        result = await self._connection.use(lambda client: client.call_tool(self._tool.name, args.root))
        content = await off_loop(Content.of_result, result)
        if result.is_error:
            raise ToolError(content.text or "the server gave no reason.")
        return content


class ResourcesInput(BaseModel, extra="forbid"):
    """List this server's resources and URI templates, read one, or subscribe the user's rules to it."""

    action: Literal["list", "read", "subscribe", "unsubscribe"] = "list"
    uri: str = ""


class Resources(ServerTool[ResourcesInput]):
    input_schema = ResourcesInput
    is_read_only = True

    async def validate(self, args: ResourcesInput, ctx: ToolContext) -> None:
        if args.action != "list" and not args.uri:
            raise ToolError(f"{args.action} needs a uri.")

    async def invoke(self, args: ResourcesInput, ctx: ToolContext) -> Content:
        if args.action == "list":
            return await self._connection.use(self._list)
        if args.action == "read":
            resource = await self._connection.use(lambda c: c.read_resource(args.uri))
            return await off_loop(Content.of, resource.contents)
        await self._connection.subscribe(args.uri, args.action == "subscribe")
        return Content(f"{args.action.capitalize()}d: {args.uri}")

    async def _list(self, client: Client) -> Content:
        found = [(each.uri, each) for each in await list_all(client.list_resources, "resources")]
        templates = await list_all(client.list_resource_templates, "resource_templates")
        found += [(each.uri_template, each) for each in templates]
        return Content("\n".join(f"{uri}: {each.description or each.name}" for uri, each in found))


class PromptsInput(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """Get one of this server's prompts."""

    name: str = Field("", description="Leave it out to list them")
    arguments: dict[str, str] = {}


class Prompts(ServerTool[PromptsInput]):
    input_schema = PromptsInput
    is_read_only = True

    async def invoke(self, args: PromptsInput, ctx: ToolContext) -> Content:
        if args.name:
            return await self.get(args.name, args.arguments)
        return Content("\n".join(f"{p.name} {usage(p)}: {p.description or ''}" for p in self.prompts))

    @property
    def prompts(self) -> list[types.Prompt]:
        return self._connection.prompts

    async def get(self, name: str, arguments: dict[str, str]) -> Content:
        result = await self._connection.use(lambda client: client.get_prompt(name, arguments))
        return await off_loop(Content.of, [message.content for message in result.messages])


def usage(prompt: types.Prompt) -> str:
    return " ".join(each.name if each.required else f"[{each.name}]" for each in prompt.arguments or ())


def tools_of(
    connection: "Connection", tools: list[types.Tool], resources: bool, prompts: bool
) -> list[AnyTool]:
    made: list[AnyTool] = [Call(connection, tool) for tool in sorted(tools, key=lambda tool: tool.name)]
    taken = {tool.name for tool in tools}
    for offered, kind, name in ((resources, Resources, "resources"), (prompts, Prompts, "prompts")):
        while name in taken:
            name = f"mcp_{name}"
        if offered:
            made.append(kind(connection, name))
    return list({tool.name: tool for tool in made}.values())
