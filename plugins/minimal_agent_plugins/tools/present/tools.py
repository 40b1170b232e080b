"""The two tools."""

import json
from typing import Any, get_args

from attrs import define
from pydantic import Field

from minimal_agent import BaseTool, Role, ToolContext
from minimal_agent.bus import Event
from minimal_agent.cli import markdown_text, one_line
from minimal_agent.plugins import off_loop
from minimal_agent.session import Blobs
from minimal_agent.tools import Access, AnyTool, ToolError, ToolInput
from minimal_agent_plugins._shared.extras import has_extra
from minimal_agent_plugins._shared.fencing import fence, is_fenced, unfenced
from minimal_agent_plugins._shared.templates.api import TemplateError, render
from minimal_agent_plugins.compaction.offload.api import Offloaded, whole
from minimal_agent_plugins.context.media.api import MAX_BYTES, media_type
from minimal_agent_plugins.environment.api import Environment

from .config import Kind, NamedViews, View
from .views import as_markdown, parsed


@define
class Presented(Event):
    type = "present"
    title: str
    markdown: str
    image: str | None = None
    """Its address, below a server's root."""


class PresentInput(ToolInput):
    """Show data to the user without retyping it. Give one of result, file or data."""

    result: str | None = Field(None, description='A tool call\'s id, or "last"')
    file: str | None = None
    data: Any = Field(None, json_schema_extra={"anyOf": [{}]})
    view: str = Field("text", description=f"{', '.join(get_args(Kind))}, or a named view")
    title: str = Field("", max_length=200)


class Present(BaseTool[PresentInput, str]):
    name = "present"
    input_schema = PresentInput
    is_read_only = True

    def accesses(self, args: PresentInput, ctx: ToolContext) -> list[Access]:
        return [Access("read", args.file, ctx.session.workspace_root)] if args.file else []

    async def invoke(
        self,
        args: PresentInput,
        ctx: ToolContext,
        *,
        views: NamedViews,
        environment: Environment,
        offloaded: Offloaded,
        blobs: Blobs,
    ) -> str:
        named = views.get() or {}
        if args.view not in (known := [*get_args(Kind), *named]):
            raise ToolError(f"there is no view {args.view!r}. Use one of: {', '.join(known)}.")
        if sum(given is not None for given in (args.result, args.file, args.data)) != 1:
            raise ToolError("give exactly one of result, file and data.")
        suffix = (args.file or "").rpartition(".")[2]
        view = named.get(args.view) or View.model_validate({"view": args.view, "language": suffix})
        title = one_line(args.title or view.title or args.file or args.view.capitalize(), 200)
        content = await _file(args.file, ctx, environment) if args.file else None
        if view.view == "image":
            if not content or not (media_type(content) or "").startswith("image/"):
                raise ToolError("an image view needs a PNG, JPEG, GIF or WebP file.")
            address = f"api/sessions/{ctx.session.id}/media/{blobs.put(content)}"
            ctx.session.root.events.emit(
                Presented(title, f"Image: {markdown_text(args.file or '')}", address)
            )
            return "Shown to the user: an image."
        data = args.data if content is None else content.decode("utf-8-sig", "replace")
        if args.result is not None:
            data = unfenced(await _result(args.result, ctx, offloaded, blobs))
        if view.template:
            data = await _rendered(view.template, {"data": await off_loop(parsed, data)})
        text = data if isinstance(data, str) else json.dumps(data, indent=2, ensure_ascii=False)
        # Redacted before it is escaped, which would hide a secret from whatever looks for one.
        markdown, summary = await off_loop(as_markdown, ctx.session.redact(text), view)
        ctx.session.root.events.emit(Presented(title, markdown))
        return f"Shown to the user as {view.view}: {summary}. Don't repeat it."


class RenderTemplateInput(ToolInput):
    """Render a Jinja template. It sees `data`, and `result` if you name one."""

    template: str
    data: dict[str, Any] = Field(default_factory=dict)
    result: str | None = Field(None, description='A tool call\'s id, or "last"')


class RenderTemplate(BaseTool[RenderTemplateInput, str]):
    name = "render_template"
    input_schema = RenderTemplateInput
    is_read_only = True

    async def invoke(
        self, args: RenderTemplateInput, ctx: ToolContext, *, offloaded: Offloaded, blobs: Blobs
    ) -> str:
        values = {**args.data, "data": args.data}
        if args.result is None:
            return await _rendered(args.template, values)
        stored = await _result(args.result, ctx, offloaded, blobs)
        text = await _rendered(args.template, values | {"result": await off_loop(parsed, unfenced(stored))})
        return fence(text, "an earlier result") if is_fenced(stored) else text


TOOLS: tuple[AnyTool, ...] = (Present(), RenderTemplate()) if has_extra("automation") else (Present(),)


async def _file(path: str, ctx: ToolContext, environment: Environment) -> bytes:
    if ctx.session.workspace_root is None:
        raise ToolError("this session has no workspace.")
    content = await environment.read(ctx.session.workspace_root, path, size=MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ToolError(f"{path} is over the limit of 16 MB.")
    return content


async def _result(wanted: str, ctx: ToolContext, offloaded: Offloaded, blobs: Blobs) -> str:
    for message in reversed(ctx.session.transcript):
        if message.role is Role.TOOL and wanted in ("last", message.tool_call_id):
            return await whole(message.text, offloaded, blobs)
    raise ToolError(f"there is no result {wanted!r} in this conversation.")


async def _rendered(template: str, values: dict[str, Any]) -> str:
    try:
        return await render(template, values)
    except TemplateError as error:
        raise ToolError(f"the template was not rendered. {error}") from None
